"""Matrices for measuring: filled once, shared by every problem, and checked after a first launch."""

import math
from dataclasses import dataclass
from functools import cache

import cupy as cp
import ml_dtypes
import numpy as np

from gemmviz.dtypes import DTYPES
from gemmviz.gpu.accuracy import compare, sampled_lines
from gemmviz.gpu.driver import Launch
from gemmviz.kernels.variant import Operands, packed_operands
from gemmviz.problem import Problem

SMALLEST_POOL = 2**24
ALIGNMENT = 256  # elements: each matrix starts as cudaMalloc's do
# Bytes to fill C with, which show an element that was never written.
NAN_BYTE = 0xFF
HUGE_BYTE = 0x7B  # a float32 of 1.3e36, which a beta of 0 may multiply away


def require_memory(problem: Problem, needed: int) -> None:
    if needed > cp.cuda.runtime.memGetInfo()[1]:
        raise too_large(problem, needed)


def too_large(problem: Problem, needed: int) -> ValueError:
    free = cp.cuda.runtime.memGetInfo()[0] + cp.get_default_memory_pool().free_bytes()
    return ValueError(
        f"{problem} needs at least {needed / 1e9:,.1f} GB of GPU memory and {free / 1e9:,.1f} GB are free: "
        "use a smaller problem."
    )


def _host_type(dtype: str) -> np.dtype:
    name = DTYPES[dtype].stored_as
    return np.dtype(getattr(ml_dtypes, name, name))


def _gpu_type(dtype: str) -> np.dtype:
    """CuPy holds a type that NumPy lacks as its bits."""
    held = _host_type(dtype)
    return np.dtype(f"u{held.itemsize}") if hasattr(ml_dtypes, held.name) else held


@cache
def _meaning_of_bits(dtype: str, gpu: int) -> cp.ndarray:
    bits = np.arange(256 ** DTYPES[dtype].bytes).astype(_gpu_type(dtype))
    return cp.asarray(bits.view(_host_type(dtype)).astype("float32"), blocking=True)


def _numbers(matrix: cp.ndarray, dtype: str) -> cp.ndarray:
    if matrix.dtype == _host_type(dtype):
        return matrix
    return _meaning_of_bits(dtype, matrix.device.id).take(matrix)


@dataclass(frozen=True)
class Workload:
    """A is batch×m×k and B is batch×k×n, as views of how they are stored."""

    problem: Problem
    a: cp.ndarray
    b: cp.ndarray
    c: cp.ndarray
    c_before: cp.ndarray | None  # None when beta is 0

    @property
    def operands(self) -> Operands:
        return packed_operands(self.problem, self.a.data.ptr, self.b.data.ptr, self.c.data.ptr)

    def run_and_verify(self, launch: Launch, filling: int = NAN_BYTE) -> tuple[bool, float, float]:
        """Launches once. Gives whether the result is right, its relative error, and roughly its seconds."""
        stream = cp.cuda.get_current_stream()
        if self.c_before is None:
            self.c.data.memset_async(filling, self.c.nbytes, stream)
        else:
            self.c.data.copy_from_device_async(self.c_before.data, self.c.nbytes, stream)
        start = stream.record()
        launch(stream.ptr)
        end = stream.record()

        batch = self.problem.batch
        rights, errors = zip(*map(self._compare, {0, batch // 2, batch - 1}), strict=True)
        seconds = cp.cuda.get_elapsed_time(start, end) / 1e3
        return all(rights) and self._all_written(filling), float(np.max(errors)), seconds

    def _compare(self, member: int) -> tuple[bool, float]:
        problem, generator = self.problem, np.random.default_rng(0)
        rows, cols = (cp.asarray(sampled_lines(count, generator)) for count in (problem.m, problem.n))
        a = _numbers(self.a[member].take(rows, axis=0), problem.dtype).astype("float64")
        b = _numbers(self.b[member].take(cols, axis=1), problem.dtype).astype("float64")

        def sample(matrix: cp.ndarray) -> np.ndarray:
            cells: np.ndarray = matrix[member].take(rows, axis=0).take(cols, axis=1).get()
            return cells.view(_host_type(problem.element.result)).astype(float)

        before = None if self.c_before is None else sample(self.c_before)
        return compare(problem, sample(self.c), (a @ b).get(), (abs(a) @ abs(b)).get(), before)

    def _all_written(self, filling: int) -> bool:
        cells = _numbers(self.c.ravel(), self.problem.element.result)
        return bool((abs(cells) < 1e30).all() if filling == HUGE_BYTE else cp.isfinite(cells).all())


class Pools:
    """Seeded standard normal values, or ones. A problem takes the start of each pool."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, str, str], cp.ndarray] = {}

    def workloads(self, problem: Problem, count: int = 1) -> list[Workload]:
        """`count` sets of matrices that share no memory."""
        require_memory(problem, count * problem.bytes)
        for least in (SMALLEST_POOL, 1):
            try:
                return self._workloads(problem, count, least)
            except cp.cuda.memory.OutOfMemoryError:
                self._pools.clear()  # other problems' pools may be in the way
        raise too_large(problem, count * problem.bytes)

    def _workloads(self, problem: Problem, count: int, least: int) -> list[Workload]:
        def matrices(role: str, dtype: str, stored: tuple[int, int], letter: str = "n") -> list[cp.ndarray]:
            key, size = (role, dtype, problem.inputs), problem.batch * math.prod(stored)
            step = size + -size % ALIGNMENT
            if key not in self._pools or self._pools[key].size < count * step:
                self._pools.pop(key, None)
                self._pools[key] = cp.resize(cp.asarray(_block_of_values(*key)), max(count * step, least))
            pool, starts = self._pools[key], range(0, count * step, step)
            each = [pool[start : start + size].reshape(problem.batch, *stored) for start in starts]
            return [matrix.transpose(0, 2, 1) for matrix in each] if letter == "t" else each

        result, shape = problem.element.result, (problem.m, problem.n)
        sets = zip(
            matrices("a", problem.dtype, problem.stored_a, problem.layout[0]),
            matrices("b", problem.dtype, problem.stored_b, problem.layout[1]),
            matrices("result", result, shape),
            matrices("c", result, shape) if problem.beta else [None] * count,
            strict=True,
        )
        return [Workload(problem, *one) for one in sets]


@cache
def _block_of_values(role: str, dtype: str, inputs: str) -> np.ndarray:
    """A pool repeats it, so that a problem's inputs do not depend on the pool's size."""
    count = 2**22 - 3  # a prime, so that rows do not repeat
    generator = np.random.default_rng(ord(role[0]))
    values = generator.standard_normal(count, "float32") if inputs == "random" else np.ones(count, "float32")
    return values.astype(_host_type(dtype)).view(_gpu_type(dtype))
