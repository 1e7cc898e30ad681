"""Arrays that take the indices of many threads at once. Global and shared ones store no data."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from gemmviz.checker.arrays import Array
from gemmviz.checker.machine import ATOMIC, READ, WRITE
from gemmviz.checker.profiling.integers import Integer, address, fixed, leading, spread
from gemmviz.checker.profiling.loops import Steps
from gemmviz.checker.profiling.path import Origin
from gemmviz.checker.profiling.reals import Real
from gemmviz.checker.profiling.tracer import Tracer


class TracedArray(Array):
    __slots__ = ()
    machine: Tracer

    def __getitem__(self, key: object) -> Any:
        cell = self._locate(key, "reads")
        if isinstance(cell, Array):
            return cell
        if self.tag < 0:
            value = self.cells[fixed(cell)]
            return self.dtype(1) if value is None else value
        return self.machine.access(self.buffer, READ, spread(cell), address(cell), self._contents(cell))

    def __setitem__(self, key: object, value: object) -> None:
        cell = self._locate(key, "writes")
        if isinstance(cell, Array):
            cell._assign(value)
        else:
            self._store(cell, self.dtype(value), WRITE)

    def update(self, key: object, combine: Callable[[float, float], float], value: object) -> Any:
        cell = self._locate(key, "updates")
        if isinstance(cell, Array) or self.tag < 0:
            raise TypeError("an atomic operation takes one cell of a global or shared array")
        old, operand = self._contents(cell), self.dtype(value)
        self._store(cell, operand if type(old) is Real else combine(old, operand), ATOMIC)
        return old

    def _contents(self, cell: Any) -> Any:
        if self.dtype.dtype.kind == "f":
            return Real(self.machine, 1, (Origin(self.buffer, spread(cell)),), self.itemsize == 8)
        self.machine.path.guessed = True
        return self.cells[leading(cell)] or 0

    def _store(self, cell: Any, value: Any, operation: int) -> None:
        if self.tag < 0:
            return super()._store(fixed(cell), value, operation)
        if self.buffer.label in ("A", "B"):
            self._notice_input_written(leading(cell))
        if self.dtype.dtype.kind != "f":
            self.cells[leading(cell)] = leading(value)
        self.machine.access(self.buffer, operation, spread(cell), address(cell), value)

    def _locate(self, key: Any, verb: str) -> Any:
        key = key if type(key) is tuple else (key,)
        if len(key) != len(self.shape):
            key = self._spelt_out(key)
        cell, shape, steps = self.start, [], []
        for index, length, step in zip(key, self.shape, self.steps, strict=False):
            if type(index) is int and type(length) is int and 0 <= index < length:
                cell += index * step
            elif isinstance(index, int) or (type(index) is Integer and type(index.offset) is int):
                cell += self._inside(key, index, length, verb) * step
            elif isinstance(index, slice) or index is Ellipsis:
                first, count, stride = _taken(slice(None) if index is Ellipsis else index, length)
                cell += first * step
                shape.append(count)
                steps.append(stride * step)
            else:
                self._refuse_index(leading(index))
        if shape or len(key) < len(self.shape):
            rest = slice(len(key), None)
            return self._view((*shape, *self.shape[rest]), (*steps, *self.steps[rest]), cell)
        return cell

    def _inside(self, key: tuple[Any, ...], index: Any, length: Any, verb: str) -> Any:
        """The index, counted from the start. A thread that is out of bounds leads the next path."""
        lanes, (lengths, size) = self.machine.lanes, spread(length)
        low, high = lanes.bounds(*spread(index))
        if low >= 0 and not lengths and high < size:
            return index
        departures = len(lanes.departures)
        beyond = lanes.branch(operator.ge, *spread(index - length))
        if len(lanes.departures) > departures:
            self.machine.suspect = int(lanes.departures[-1][1][0])
        if beyond or lanes.branch(operator.lt, *spread(index)):
            lanes.branch(operator.lt, *spread(index + length))
            self._wraps(key, leading(index), leading(length), verb)
            return index + length
        return index

    def items(self) -> Steps:
        return Steps(self.machine, self.shape[0], self.__getitem__)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())

    def _indices(self) -> Iterator[tuple[Any, ...]]:
        return indices(self.machine, self.shape)


def indices(tracer: Tracer, shape: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if not shape:
        yield ()
        return
    for first in Steps(tracer, shape[0], lambda at: at):
        for rest in indices(tracer, shape[1:]):
            yield first, *rest


def _taken(part: slice, length: Any) -> tuple[Any, Any, Any]:
    """The start, the length and the step of a slice."""
    if part.step is not None:
        taken = range(length)[part]
        return taken.start, len(taken), taken.step

    def clamped(bound: Any) -> Any:
        return max(bound + length, 0) if bound < 0 else min(bound, length)

    start = 0 if part.start is None else clamped(part.start)
    stop = length if part.stop is None else clamped(part.stop)
    return start, max(stop - start, 0), 1
