"""Arrays as a kernel sees them: every index is checked, and every global or shared access is logged."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from sys import _getframe
from typing import Any, NoReturn

from gemmviz.checker.machine import (
    ARRAY_SHIFT,
    ATOMIC,
    OPERATION_SHIFT,
    READ,
    SITE_SHIFT,
    WRITE,
    Buffer,
    Machine,
)
from gemmviz.checker.report import Stop, unsupported
from gemmviz.checker.scalars import Single

UNKNOWN = Single(math.nan)
_OUTSIDE = -1


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Array:
    """A strided view of a buffer. `steps` and `start` count cells."""

    __slots__ = ("machine", "buffer", "shape", "steps", "start", "dtype", "cells", "tag", "plane", "whole")

    def __init__(
        self,
        machine: Machine,
        buffer: Buffer,
        shape: tuple[int, ...] | None = None,
        steps: tuple[int, ...] = (),
        start: int = 0,
    ) -> None:
        self.whole = shape is None
        if shape is None:
            shape = buffer.shape
            steps = (1, shape[0]) if buffer.transposed else row_major(shape)
        self.machine, self.buffer, self.shape, self.steps, self.start = machine, buffer, shape, steps, start
        self.dtype, self.cells = buffer.scalar, buffer.cells
        self.tag = buffer.number << ARRAY_SHIFT  # negative where accesses are not logged
        self.plane = (*shape, *steps) if len(shape) == 2 else (0, 0, 0, 0)

    def __getitem__(self, key: object) -> "float | Array":
        cell = self._plain_cell(key)
        if cell is None:
            found = self._locate(key, "reads")
            if isinstance(found, Array):
                return found
            if found == _OUTSIDE:
                return self.dtype(UNKNOWN)
            cell = found
        if self.tag >= 0:
            machine, frame = self.machine, _getframe(1)
            first = machine.first_site.get(id(frame.f_code))
            if first is None:
                self._log(cell, READ)
            else:
                machine.log.append((first + frame.f_lasti) << SITE_SHIFT | self.tag | cell)
        value = self.cells[cell]
        return self._unwritten(cell) if value is None else value

    def __setitem__(self, key: object, value: object) -> None:
        cell: int | Array | None = self._plain_cell(key)
        if cell is None:
            cell = self._locate(key, "writes")
        if isinstance(cell, Array):
            cell._assign(value)
        elif cell != _OUTSIDE:
            self._store(cell, self.dtype(value), WRITE)

    def update(self, key: object, combine: Callable[[float, float], float], value: object) -> float:
        """An atomic operation. Gives the old value."""
        cell = self._locate(key, "updates")
        if isinstance(cell, Array) or self.buffer.space not in ("global", "shared"):
            raise TypeError("an atomic operation takes one cell of a global or shared array")
        if cell == _OUTSIDE:
            return self.dtype(UNKNOWN)
        old = self.cells[cell]
        if old is None and self.buffer.space == "global":
            message = (
                f"Thread {self.machine.who()} updates {self.buffer.cell_name(cell)} before anyone has set "
                "it. The check took C to start at zero: clear C before every launch."
            )
            self.machine.notice("needs-zeroed-c", message)
            old = self.dtype(0)
        old = self._unwritten(cell) if old is None else old
        self._store(cell, self.dtype(combine(old, self.dtype(value))), ATOMIC)
        return old

    def _store(self, cell: int, value: float, operation: int) -> None:
        if self.buffer.space == "constant":
            raise TypeError("a constant array cannot be written")
        if self.tag >= 0:
            self._log(cell, operation)
            self.machine.written.append(value)
            if self.buffer.label in ("A", "B"):
                self._notice_input_written(cell)
        self.cells[cell] = value

    def _notice_input_written(self, cell: int) -> None:
        message = (
            f"Thread {self.machine.who()} writes {self.buffer.cell_name(cell)}. A and B are inputs, "
            "which other threads and the caller still need: write only C."
        )
        self.machine.notice("input-written", message)

    def _log(self, cell: int, operation: int) -> None:
        machine, frame = self.machine, _getframe(2)
        while id(frame.f_code) not in machine.first_site and frame.f_back:
            frame = frame.f_back
        site = machine.first_site[id(frame.f_code)] + frame.f_lasti
        machine.log.append(site << SITE_SHIFT | self.tag | operation << OPERATION_SHIFT | cell)

    def _unwritten(self, cell: int) -> float:
        kind = {"shared": "unwritten-shared", "local": "unwritten-local"}.get(
            self.buffer.space, "wrong-result"
        )
        self.machine.read_unset_integer |= self.dtype.dtype.kind != "f"
        if (kind, self.machine.here().line) not in self.machine.noticed:
            advice = {
                "shared": (
                    "which no thread of the block has written. Shared memory starts as garbage: write "
                    "every cell that is read, with 0 where a tile hangs over the edge of its matrix."
                ),
                "local": "which it has not written. A local array starts as garbage: set it first.",
                "global": "before writing it, and the result is wrong. With no beta, or beta 0, C starts as "
                "garbage, perhaps NaN: sum in a variable, then assign to C.",
            }[self.buffer.space]
            self.machine.notice(
                kind, f"Thread {self.machine.who()} reads {self.buffer.cell_name(cell)}, {advice}"
            )
        return self.dtype(UNKNOWN)

    def _plain_cell(self, key: object) -> int | None:
        """The short way, which nearly every access takes: a cell inside an array of one or two axes."""
        if type(key) is tuple and len(key) == 2:
            i, j = key
            rows, columns, down, across = self.plane
            if type(i) is int and type(j) is int and 0 <= i < rows and 0 <= j < columns:
                return self.start + i * down + j * across
        elif type(key) is int and len(self.shape) == 1 and 0 <= key < self.shape[0]:
            return self.start + key * self.steps[0]
        return None

    def _locate(self, key: object, verb: str) -> "int | Array":
        """The cell that a key names, or _OUTSIDE, or a view if the key leaves axes open."""
        key = key if type(key) is tuple else (key,)
        if Ellipsis in key or len(key) > len(self.shape):
            key = self._spelt_out(key)
        cell, shape, steps = self.start, [], []
        for index, length, step in zip(key, self.shape, self.steps, strict=False):
            if isinstance(index, int):
                if not 0 <= index < length and not self._wraps(key, index, length, verb):
                    self.machine.count_stray()
                    return _OUTSIDE
                cell += index % length * step
            elif isinstance(index, slice):
                taken = range(length)[index]
                cell += taken.start * step
                shape.append(len(taken))
                steps.append(taken.step * step)
            else:
                self._refuse_index(index)
        if shape or len(key) < len(self.shape):
            rest = slice(len(key), None)
            return self._view((*shape, *self.shape[rest]), (*steps, *self.steps[rest]), cell)
        return cell

    def _spelt_out(self, key: tuple[Any, ...]) -> tuple[Any, ...]:
        if Ellipsis in key:
            at = key.index(Ellipsis)
            key = key[:at] + (slice(None),) * (len(self.shape) - len(key) + 1) + key[at + 1 :]
        if len(key) > len(self.shape):
            raise IndexError(f"{self._name} has {len(self.shape)} dimensions, and gets {len(key)} indices")
        return key

    def _refuse_index(self, index: object) -> NoReturn:
        if isinstance(index, float):
            raise TypeError(f"{self._name} gets the index {index}, which is a float: divide with //, not /")
        if isinstance(index, Array):
            raise unsupported("an array as an index")
        raise TypeError(
            f"{self._name} needs whole numbers as indices, and gets one of type {type(index).__name__}"
        )

    def _wraps(self, key: tuple[object, ...], index: int, length: int, verb: str) -> bool:
        wraps = -length <= index < 0
        kind = "negative-index" if wraps else "out-of-bounds"
        if (kind, self.machine.here().line) not in self.machine.noticed:
            indices = ", ".join(":" if isinstance(part, slice) else str(part) for part in key)
            advice = (
                f". Numba counts a negative index from the end, so {index} means {length + index}. If it "
                "was meant to be outside, guard it."
                if wraps
                else f", but its shape is {self.shape}. {self._keeping_inside(key, index, length)}"
            )
            self.machine.notice(kind, f"Thread {self.machine.who()} {verb} {self._name}[{indices}]{advice}")
        return wraps

    def _keeping_inside(self, key: tuple[object, ...], index: int, length: int) -> str:
        rule = (
            f"That index must be from 0 to {length - 1}, not {index}, and a GPU would use some other memory "
            "without a word."
        )
        if self.buffer.space != "global":
            return (
                f"{rule} Index this array by a place within it, such as cuda.threadIdx.x, not by a place in "
                "the matrix, and see that it is as large as the block and the loops that use it."
            )
        if self.whole and self.ndim == 1:
            return (
                f"{rule} Blocks and tiles can hang over the edge, so guard the access with an if that tests "
                "its row and its column. If it has that guard, write the index as row * width + column."
            )
        sides = [(str(part), str(side)) for part, side in zip(key, self.shape, strict=False)]
        axis = next((at for at, side in enumerate(sides) if side == (str(index), str(length))), 0)
        return (
            f"{rule} Blocks and tiles can hang over the edge, so guard the access with an if that tests "
            f"this index against {self._name}.shape[{axis}]. If it has that guard, the "
            "index itself is wrong."
        )

    def _view(self, shape: tuple[int, ...], steps: tuple[int, ...], start: int) -> "Array":
        return type(self)(self.machine, self.buffer, shape, steps, start)

    def as_stored(self) -> "Array":
        """The whole matrix as a 1-D array, in the order of its memory."""
        flat = self._view((self.size,), (1,), 0)
        flat.whole = True
        return flat

    def _indices(self) -> Iterator[tuple[int, ...]]:
        self.machine.spend(self.size)
        return product(*map(range, self.shape))

    def _assign(self, values: object) -> None:
        if isinstance(values, Array | tuple) and getattr(values, "shape", (len(values),)) != self.shape:
            raise TypeError(f"a slice of shape {self.shape} is assigned values of another shape")
        for index in self._indices():
            if isinstance(values, Array):
                self[index] = values[index]
            elif isinstance(values, tuple):
                self[index] = values[index[0]]
            else:
                self[index] = values

    @property
    def _name(self) -> str:
        return self.buffer.name if self.whole else f"(a view of {self.buffer.name})"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["float | Array"]:
        self.machine.spend(len(self))
        return (self[i] for i in range(len(self)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(step * self.itemsize for step in self.steps)

    @property
    def T(self) -> "Array":
        return self._view(self.shape[::-1], self.steps[::-1], self.start)

    def transpose(self) -> "Array":
        return self.T

    def reshape(self, *shape: Any) -> "Array":
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        shape = tuple(self.size // -math.prod(shape) if side == -1 else side for side in shape)
        if math.prod(shape) != self.size or self.steps != row_major(self.shape):
            raise TypeError(f"{self._name} of shape {self.shape} cannot be reshaped to {shape}")
        return self._view(shape, row_major(shape), self.start)

    def ravel(self) -> "Array":
        return self.reshape(-1)

    flat = property(ravel)

    def fill(self, value: object) -> None:
        self._assign(value)

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(f"an array's .{name}")

    def _whole_array_arithmetic(self, other: object) -> NoReturn:
        message = (
            f"Thread {self.machine.who()} computes with a whole array or row. A kernel must loop over its "
            "cells, and A, B and C each take two indices, as in A[row, i]."
        )
        raise Stop("crash", message)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _whole_array_arithmetic
