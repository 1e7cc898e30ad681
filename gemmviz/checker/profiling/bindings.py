"""A copy of a kernel whose CUDA, builtins and arguments are the trace's."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gemmviz.checker.allocation import Allocator
from gemmviz.checker.arrays import row_major
from gemmviz.checker.execution import run_thread
from gemmviz.checker.intrinsics import first_axes, intrinsics
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import Buffer, Dim3
from gemmviz.checker.profiling.integers import Integer, fixed, maximum, minimum, unknown
from gemmviz.checker.profiling.loops import Steps
from gemmviz.checker.profiling.memory import TracedArray
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.reals import Cast, Real, argument
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.shortener import Shortener
from gemmviz.checker.profiling.tracer import Tracer
from gemmviz.checker.rebind import Rebinder
from gemmviz.checker.scalars import fma
from gemmviz.devices import WARP_SIZE


class TracedKernel(Rebinder):
    def __init__(self, tracer: Tracer, launch: Launch, sample: Sample) -> None:
        self.tracer, self.launch, self.shortener = tracer, launch, Shortener(tracer)
        self.allocator = Allocator(tracer)
        for dtype in map(np.dtype, "?bBhHiIlLqQefd"):
            tracer.scalar_types[dtype] = Cast(tracer, dtype)
        super().__init__(tracer, self._intrinsics(sample), self.shortener)
        self.builtins |= {"min": minimum, "max": maximum, "int": _whole, "len": _length}
        self.builtins |= {"zip": self._zip, "enumerate": self._enumerate}
        m, n, k = (unknown(tracer, size) for size in launch.sizes)
        shapes = (m, k), (k, n), (m, n)
        matrices = list(map(self._matrix, "ABC", shapes, launch.problem.layout + "n"))
        passed = [matrix.as_stored() for matrix in matrices] if launch.flat else matrices
        real, whole = partial(argument, tracer), partial(unknown, tracer)
        self.arguments = launch.arguments(passed, (m, n, k), real, whole)

    def run(self) -> None:
        kernel = self.function(self.launch.function)
        self.tracer.current.operations[
            self.tracer.first_site[id(kernel.__code__)], Operation.THREAD_START
        ] = 1
        self.shortener.resume()
        run_thread(kernel, self.arguments)
        self.tracer.await_loads()

    def _matrix(self, name: str, shape: tuple[Any, Any], letter: str) -> TracedArray:
        scalar, transposed = self.tracer.scalar_type(np.float32), letter == "t"
        buffer = Buffer("global", tuple(map(fixed, shape)), scalar, [], name, transposed=transposed)
        self.tracer.add_logged(buffer)
        matrix = TracedArray(self.tracer, buffer, shape, (1, shape[0]) if transposed else row_major(shape))
        matrix.whole = True
        return matrix

    def _intrinsics(self, sample: Sample) -> dict[str, object]:
        tracer = self.tracer

        def at_run_time(sides: Any) -> Any:
            return Dim3._make(unknown(tracer, side) for side in sides)

        thread = at_run_time(tracer.block_dim.unravel(sample.thread))
        block = at_run_time(tracer.grid_dim.unravel(sample.block))
        block_dim, grid_dim = at_run_time(tracer.block_dim), at_run_time(tracer.grid_dim)
        place = tuple(map(operator.add, map(operator.mul, block, block_dim), thread))
        names = intrinsics(tracer, tracer.wait)
        fused = {name: lambda a, b, c: a * b + c for name, meaning in names.items() if meaning is fma}
        return names | fused | {
            "threadIdx": thread,
            "blockIdx": block,
            "blockDim": block_dim,
            "gridDim": grid_dim,
            "laneid": unknown(tracer, sample.thread % WARP_SIZE),
            "grid": partial(first_axes, place),
            "gridsize": partial(first_axes, tuple(map(operator.mul, grid_dim, block_dim))),
            "shared.array": partial(self._allocate, self.allocator.shared),
            "local.array": partial(self._allocate, self.allocator.local),
            "popc": lambda bits: fixed(bits).bit_count(),
        }  # fmt: skip

    def _allocate(self, allocate: Callable[..., Any], shape: Any, *others: Any, **named: Any) -> TracedArray:
        shape = tuple(map(fixed, shape)) if isinstance(shape, tuple) else fixed(shape)
        buffer = allocate(shape, *others, **named).buffer
        if buffer.space == "local":
            self.tracer.path.local_cells[self.tracer.calls()] = (
                len(buffer.cells) * buffer.scalar.itemsize // 4
            )
        return TracedArray(self.tracer, buffer)

    def constant_array(self, buffer: Buffer) -> TracedArray:
        return TracedArray(self.tracer, buffer)

    def mathematical(self, function: Callable[..., object]) -> Callable[..., object]:
        plain = super().mathematical(function)

        def call(*numbers: Any) -> Any:
            if function in (math.ceil, math.floor, math.trunc) and type(numbers[0]) is Integer:
                return function(*numbers)
            result: Any = plain(*map(fixed, numbers))
            if any(type(number) is Integer for number in numbers):
                return unknown(self.tracer, float(result) if isinstance(result, float) else result)
            reals = [number for number in numbers if type(number) is Real]
            if not reals or not isinstance(result, float):
                return result
            self.tracer.count(Operation.FLOAT32)
            return Real(self.tracer, result, reals[0].origins, reals[0].wide)

        return call

    def _zip(self, *sequences: Any, **named: Any) -> Any:
        """One loop, not one for each sequence."""
        parts = [_steps(self.tracer, sequence) for sequence in sequences]
        length = minimum([part.length for part in parts])
        return Steps(self.tracer, length, lambda at: tuple(part.item(at) for part in parts))

    def _enumerate(self, sequence: Any, start: Any = 0) -> Any:
        steps = _steps(self.tracer, sequence)
        return Steps(self.tracer, steps.length, lambda at: (start + at, steps.item(at)))


def _steps(tracer: Tracer, sequence: Any) -> Steps:
    if isinstance(sequence, Steps | TracedArray):
        return sequence if isinstance(sequence, Steps) else sequence.items()
    items = tuple(sequence)
    return Steps(tracer, len(items), items.__getitem__)


def _whole(number: Any = 0) -> Any:
    return math.trunc(number)


def _length(sequence: Any) -> Any:
    return sequence.shape[0] if isinstance(sequence, TracedArray) else len(sequence)
