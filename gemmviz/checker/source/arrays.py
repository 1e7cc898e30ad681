"""Arrays as a kernel sees them: declaring them, indexing them, and their attributes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmviz.checker.machine import Buffer, Source
from gemmviz.checker.report import Stop, say, unsupported
from gemmviz.checker.source.arithmetic import INT64, Number, apply, convert, number, register
from gemmviz.checker.source.writer import Name, out
from gemmviz.families import STATIC_SHARED_LIMIT

LOCAL_LIMIT = 512 * 1024


@dataclass(frozen=True, eq=False)
class Array:
    """A strided view of a buffer. `start` and `steps` count cells."""

    dtype: np.dtype
    access: str  # the prefix of the runtime's functions for its memory
    buffer: Any
    start: Any
    shape: tuple[Any, ...]
    steps: tuple[Any, ...]

    size = property(lambda self: math.prod(self.shape))
    ndim = property(lambda self: len(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    strides = property(lambda self: tuple(step * self.itemsize for step in self.steps))

    def transpose(self) -> "Array":
        return replace(self, shape=self.shape[::-1], steps=self.steps[::-1])

    def reshape(self, *given: Any) -> "Array":
        sides = [number(side, whole=True) for side in (given[0] if isinstance(given[0], tuple) else given)]
        known = math.prod(side for side in sides if side.value != -1)
        shape = tuple(number(self.size) // known if side.value == -1 else side for side in sides)
        sizes = {number(self.size).value, number(math.prod(shape)).value} - {None}
        if number(self.steps[-1]).value != 1 or len(sizes) > 1:
            raise TypeError("its cells do not lie in that shape")
        return replace(self, shape=shape, steps=_steps(shape))

    def ravel(self) -> "Array":
        return self.reshape(-1)

    T, flat = property(transpose), property(ravel)

    def __getattr__(self, name: str) -> Any:
        if hasattr(np.ndarray, name) and name[0] != "_":
            raise unsupported(f"an array's .{name}")
        raise AttributeError(f"an array has no .{name}")

    def select(self, key: Any, verb: str) -> "Array":
        """The view that a key names. One with no axes is a cell."""
        parts = list(key) if isinstance(key, tuple) else [key]
        if Ellipsis in parts:
            parts[(at := parts.index(Ellipsis)) : at + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
        if len(parts) > self.ndim:
            raise IndexError(f"the array has {self.ndim} dimensions, and gets {len(parts)} indices")
        start, shape, steps = self.start, list(self.shape), list(self.steps)
        for axis, part in reversed(list(enumerate(parts))):
            if isinstance(part, slice):
                first, shape[axis], step = _taken(part, shape[axis])
                start, steps[axis] = start + first * steps[axis], step * steps[axis]
            else:
                del shape[axis], steps[axis]
        indices = tuple(None if isinstance(part, slice) else number(part, whole=True) for part in parts)
        if any(indices):
            place = out().new_site(), verb, self.buffer, start, indices, self.shape, self.steps
            start = out().call("locate", *place, into=register(INT64, number(start), *filter(None, indices)))
        return replace(self, start=start, shape=tuple(shape), steps=tuple(steps))

    def __getitem__(self, key: Any) -> Any:
        view = self.select(key, "reads")
        return view if view.shape else view.use("load", into=register(self.dtype, Source.DATA))

    def use(self, function: str, *values: Any, into: Any = None) -> Any:
        """Loads, stores or updates the one cell of this view. An update's first value is its function."""
        if values and self.dtype.kind != "f" and number(values[-1]).dtype.kind != "f":
            for loop in out().loops:
                loop.period = 0  # skipping passes would leave a count in memory behind
        buffer = out().buffers[self.buffer] if isinstance(self.buffer, int) else None
        blame = (f"{buffer.name} holds", buffer.site) if buffer else ()
        operands = [x if isinstance(x, Name) else convert(x, self.dtype, *blame) for x in values]
        site = out().new_site()
        if out().is_guarded and not self.access:
            out().program.guards.add(site)
            out().is_guarded = False
        is_plain = buffer and not buffer.is_dynamic and self.dtype.kind == "f"
        prefix = self.access or ("machine." if is_plain else "")  # the quickest way
        return out().call(prefix + function, site, self.buffer, self.start, *operands, into=into)


def _steps(shape: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _taken(part: slice, length: Any) -> tuple[Any, Any, Any]:
    """The start, the length and the step of a slice."""
    if part == slice(None):
        return 0, length, 1
    step = number(1 if part.step is None else part.step, whole=True)
    ends = (part.start, step * -(2**40)), (part.stop, step * 2**40)
    start, stop = (apply(_clamped, INT64, b if a is None else number(a, True), length, step) for a, b in ends)
    return start, apply(range_length, INT64, start, stop, step), step


def _clamped(bound: np.ndarray, length: np.ndarray, step: np.ndarray) -> np.ndarray:
    return np.clip(np.where(bound < 0, bound + length, bound), 0 - (step < 0), length - (step < 0))


def range_length(start: np.ndarray, stop: np.ndarray, step: np.ndarray) -> np.ndarray:
    return np.maximum(-((start - stop) // step), 0)


def whole_array(index: int, shape: tuple[Number, ...]) -> Array:
    buffer = out().buffers[index]
    steps = _steps(shape[::-1])[::-1] if buffer.transposed else _steps(shape)
    return Array(buffer.dtype, "local_" if buffer.space == "local" else "", index, 0, shape, steps)


def declare(key: object, buffer: Buffer) -> Array:
    """One buffer for each place in the source, however often the code there runs."""
    if (index := out().declared.setdefault(key, len(out().buffers))) == len(out().buffers):
        out().buffers.append(buffer)
        out().program.buffers.append(buffer)
    if buffer.is_dynamic:
        return whole_array(index, (out().call("place", "size", index, into=register(INT64, Source.LAUNCH)),))
    return whole_array(index, tuple(map(number, buffer.shape)))


def dtype_of(value: Any) -> np.dtype | None:
    """Of `float32`, `np.int32`, `"float32"` and the like."""
    if type(value).__module__.startswith("numba") and type(value).__name__ in ("Float", "Integer", "Boolean"):
        value = str(value)
    is_type = isinstance(value, np.dtype | str) or (isinstance(value, type) and issubclass(value, np.generic))
    return np.dtype(value) if is_type and np.dtype(value).kind in "fiub" else None


def allocate(space: str, shape: Any, dtype: object = None, alignment: object = None) -> Array:
    """A shared array of size 0 is the memory whose size the launch gives."""
    given = shape if isinstance(shape, tuple) else (shape,)
    sides = tuple(number(side, whole=True).value for side in given)
    if (element := dtype_of(dtype)) is None:
        raise TypeError(f"a {space} array needs a tuple and a type")
    if None in sides or min(sides) < 0:
        raise Stop("crash", say("numba.shape"))
    if any(type(side) is not int for side in given):
        out().report("will-not-compile", say("numba.shape") + " The check went on as if you had.")
    buffer, key = Buffer(f"(a {space} array)", space, sides, element, site=out().site), out().statements[-1]
    if space == "shared" and sides == (0,):
        return declare(element, replace(buffer, is_dynamic=True, address=STATIC_SHARED_LIMIT))
    before = [each for each in out().buffers if each.space == space == "shared" and not each.is_dynamic]
    buffer.address = sum(each.size_in_bytes for each in before)
    limit, owner = (LOCAL_LIMIT, "thread") if space == "local" else (STATIC_SHARED_LIMIT, "block")
    if (size := buffer.address + buffer.size_in_bytes) > limit and (key, sides) not in out().declared:
        raise Stop("launch-limit", say("launch.arrays", space, size, limit, owner))
    return declare((key, sides), buffer)
