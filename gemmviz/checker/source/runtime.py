"""The functions that a translated kernel calls as it runs.

Every integer is held in 64 bits. A float is a NumPy number, or an array with an element for each thread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gemmviz.checker.machine import Comparison, Machine, barriers, garbage
from gemmviz.checker.machine.memory import recut
from gemmviz.checker.machine.threads import Integer, Lanes, Mask, Vector, integer, values_of
from gemmviz.checker.report import Stop, say
from gemmviz.devices import WARP_SIZE


@dataclass(frozen=True, eq=False)
class Formula:
    function: Callable[..., Any]
    dtype: np.dtype  # of the operands
    result: np.dtype

    def __call__(self, *operands: Any) -> Any:
        typed = (values_of(operand).astype(self.dtype, copy=False) for operand in operands)
        return register_of(np.asarray(self.function(*typed)).astype(self.result, copy=False))


def register_of(values: np.ndarray) -> Any:
    return values if values.dtype.kind == "f" else integer(values)


def _wrapped(value: int) -> int:
    return value if -(2**63) <= value < 2**63 else (value + 2**63) % 2**64 - 2**63


_WHOLE, _new = np.dtype(np.int64), tuple.__new__  # that is twice as quick as a named tuple's own
_SUM, _PRODUCT, _LESS, _REST = (Formula(f, _WHOLE, _WHOLE) for f in (np.add, np.multiply, np.less, np.mod))


class Runtime:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.buffers, self.sites = machine, machine.run.buffers, machine.run.program.sites
        self.branch, self.barrier = machine.branch, machine.barrier
        self.enter, self.again, cached = machine.enter, machine.again, machine.cached
        thread, block, run = machine.threads.thread, machine.threads.block, machine.run
        places: dict = {"threadIdx": run.block.unravel(thread), "blockIdx": run.grid.unravel(block)}
        places |= {"blockDim": run.block, "gridDim": run.grid, "laneid": [thread % WARP_SIZE]}
        places["size"] = [buffer.size for buffer in self.buffers]  # the launch gives that of dynamic memory
        self.place = cached(lambda name, axis: integer(np.asarray(places[name][axis])))
        self.compute, self.along = cached(Formula.__call__), cached(self._along)
        uses = machine.load, machine.store, machine.update
        self.load, self.store, self.update = (partial(self._use, each) for each in uses)
        # Dynamic shared arrays all start at one address, so that of the narrowest type holds them all.
        dynamic = {at: b.dtype for at, b in enumerate(self.buffers) if b.is_dynamic}
        self.holder = min(dynamic, key=lambda at: (dynamic[at].itemsize, dynamic[at].kind == "f"), default=0)
        self.locals: list[Any] = [[None] * b.size if b.space == "local" else [] for b in self.buffers]

    def add(self, a: Any, b: Any) -> Integer:
        if type(a) is int:
            return _wrapped(a + b) if type(b) is int else self.add(b, a)
        if type(b) is int:
            return _new(Vector, (a.lanes, _wrapped(a.offset + b)))
        return self.add(self.compute(_SUM, Vector(a.lanes), Vector(b.lanes)), a.offset + b.offset)

    def mul(self, a: Any, b: Any) -> Integer:
        if type(a) is int:
            return _wrapped(a * b) if type(b) is int else self.mul(b, a)
        if type(b) is int:
            return self.add(self.compute(_PRODUCT, Vector(a.lanes), b), a.offset * b)
        return self.compute(_PRODUCT, a, b)

    def compared(self, site: int, a: Integer, b: Integer) -> None:
        if self.machine.shortener:
            self.machine.log.append(Comparison(site, a, b, self.machine.mask))

    def less(self, site: int, a: Any, b: Any) -> Integer:
        self.compared(site, a, b)
        if type(a) is type(b) is int:
            return int(a < b)
        (least, most), (low, high) = ((x, x) if type(x) is int else x.bounds() for x in (a, b))
        return int(most < low) if most < low or least >= high else self.compute(_LESS, a, b)

    def locate(self, site: int, verb: str, buffer: Any, cell: Any, key: Any, shape: Any, steps: Any) -> Any:
        """The cell that some indices name. A slice's index is None."""
        offset = 0
        for axis, index in enumerate(key):
            if index is not None:
                lanes, at = (None, index) if type(index) is int else (index.lanes, index.offset)
                length, step = shape[axis], steps[axis]
                low, high, moved = self.along(self.machine.mask, cell, lanes, step) if lanes else (0, 0, cell)
                if type(length) is type(step) is int and -low <= at < length - high:
                    cell, offset = moved, offset + at * step
                else:
                    self._check_index(site, verb, buffer, key, shape, axis)
                    cell = self.add(cell, self.mul(self.compute(_REST, index, length), step))
        return cell + offset if type(cell) is int else _new(Vector, (cell.lanes, cell.offset + offset))

    def _along(self, mask: Mask, cell: Integer, lanes: Lanes, step: Integer) -> tuple[int, int, Integer]:
        indices = mask.of(lanes.values)
        return int(indices.min()), int(indices.max()), self.add(cell, self.mul(Vector(lanes), step))

    def _check_index(self, site: int, verb: str, number: Integer, key: Any, shape: Any, axis: int) -> None:
        mask = self.machine.mask
        indices, lengths = mask.of(key[axis]), mask.of(shape[axis])
        outside = (indices >= lengths) | (indices < -lengths)
        if not (odd := np.flatnonzero(outside if outside.any() else indices < 0)).size:
            return
        key, shape = ((*(":" if x is None else int(mask.of(x)[odd[0]]) for x in xs),) for xs in (key, shape))
        buffer, index, length = self.buffers[mask.of(number)[odd[0]]], key[axis], shape[axis]
        name = buffer.name if shape == buffer.sides else f"(a view of {buffer.name})"
        access = f"{self.machine.who(mask.lanes[odd[0]])} {verb} {name}[{', '.join(map(str, key))}]"
        if not outside.any():
            message = say("index.negative", access, index, length + index)
            return self.machine.run.notice("negative-index", site, message)
        lone = ("row", "column")[axis] if len(shape) == 2 and length == 1 else "guard"
        cure = "tile" if buffer.space != "global" else "flat" if buffer.flat and name == buffer.name else lone
        message = say("index.outside", access=access, shape=shape, last=length - 1, index=index)
        raise Stop("out-of-bounds", message + say(f"index.{cure}", name=name, axis=axis), self.sites[site])

    def _use(self, access: Callable[..., Any], site: int, buffer: Any, *others: Any) -> Any:
        if type(buffer) is not int:
            return self._one_at_a_time((buffer,), lambda each: self._use(access, site, each, *others))
        if self.buffers[buffer].is_dynamic and buffer != self.holder:
            access = partial(self._overlapping, access)
        return None if (values := access(site, buffer, *others)) is None else register_of(values)

    def _overlapping(self, access: Callable[..., Any], site: int, buffer: int, cell: Any, *given: Any) -> Any:
        """A load, a store or an update of the holder's cells that lie under this one."""
        own, held = self.buffers[buffer].dtype, self.buffers[self.holder].dtype
        count = own.itemsize // held.itemsize
        cells = [self.add(self.mul(cell, count), part) for part in range(count)]
        operands = [recut([values_of(x).astype(own).ravel()], held) for x in given if not callable(x)]
        if len(given) > 1 and count > 1:
            self.halt("unsupported", site, say("numba.unsupported", "an atomic update of several types"))
        combine = [lambda *parts: given[0](*(part.view(own) for part in parts)).view(held)][: len(given) > 1]
        parts = [access(site, self.holder, at, *combine, *x) for at, *x in zip(cells, *operands, strict=True)]
        return None if len(given) == 1 else recut(parts, own)[0]

    def local_load(self, site: int, buffer: Any, cell: Any) -> Any:
        """Each cell of a local array is a register."""
        if not type(buffer) is type(cell) is int:
            return self._one_at_a_time((buffer, cell), partial(self.local_load, site))
        if (value := self.locals[buffer][cell]) is None:
            name = self.buffers[buffer].cell_name(cell)
            self.machine.run.notice("unwritten-local", site, say("unset.local", self.machine.who(), name))
        return self._garbage(buffer) if value is None else value

    def local_store(self, site: int, buffer: Any, cell: Any, value: Any) -> None:
        if not type(buffer) is type(cell) is int:
            return self._one_at_a_time((buffer, cell), partial(self.local_store, site, value=value))
        cells, mask = self.locals[buffer], self.machine.mask
        if mask.count < mask.threads.count:
            old = self._garbage(buffer) if cells[cell] is None else cells[cell]
            value = self.machine.blend(mask, value, old)
        cells[cell] = value

    def _garbage(self, buffer: int) -> Any:
        return register_of(np.asarray(garbage(self.buffers[buffer].dtype)))

    def _one_at_a_time(self, choices: tuple[Integer, ...], call: Callable[..., Any]) -> Any:
        """Calls with each set of values that some threads have chosen, and with only those threads on."""
        machine, result = self.machine, None
        for chosen in set(zip(*(machine.mask.of(each).tolist() for each in choices), strict=True)):
            agree = [values_of(each) == value for each, value in zip(choices, chosen, strict=True)]
            for new in (call(*chosen) for _ in machine.only(agree[0] & agree[-1])):
                result = new if result is None else machine.blend(machine.mask, new, result)
        return result

    def shuffle(self, value: Any, source: Callable[..., np.ndarray], argument: Integer) -> Any:
        lanes = source(self.machine.threads.thread % WARP_SIZE, values_of(argument))
        return register_of(barriers.shuffle(self.machine.mask, values_of(value), lanes))

    def ballot(self, test: Integer, members: Integer) -> Integer:
        return integer((barriers.ballot(self.machine.mask, test) & values_of(members)).astype(np.int32))

    def count_in_block(self, test: Integer) -> Integer:
        slot = self.machine.threads.slot
        return integer(np.bincount(slot, self.machine.mask.on * values_of(test))[slot])

    def halt(self, kind: str, site: int, message: str) -> None:
        raise Stop(kind.replace("exception", "crash"), message, self.sites[site])
