"""The matrices that a kernel is checked on, and what C should then hold."""

from functools import cache

import numpy as np

from gemmviz.checker.machine import Buffer
from gemmviz.problem import Problem

MOST_CELLS = 2**28  # of a C whose sampled cells are compared
_PERIOD = 65_521  # a prime. Values repeat after so many cells, so that a matrix of any size needs no memory
_FLOAT32 = np.dtype(np.float32)
_MEAN_PRODUCT = 5


@cache
def _values(seed: int) -> np.ndarray:
    """From 0.5 to 4, of either sign, so a missing term shows. All 24 bits are used, so a narrow type does."""
    random = np.random.default_rng(seed)
    values = np.tile(random.uniform(0.5, 4, _PERIOD) * random.choice((-1, 1), _PERIOD), 2).astype(_FLOAT32)
    values.flags.writeable = False
    return values


def matrices(problem: Problem, flat: bool, is_sampled: bool) -> list[Buffer]:
    """A, B and C. If only some blocks run, C starts as zeros, which take no memory until they are used."""
    m, n, k = problem.m, problem.n, problem.k
    a, b = (
        Buffer(name, "global", shape, _FLOAT32, _values(seed), _PERIOD, transposed=letter == "t", flat=flat)
        for seed, (name, shape, letter) in enumerate(zip("AB", ((m, k), (k, n)), problem.layout, strict=True))
    )
    c = Buffer("C", "global", (m, n), _FLOAT32, flat=flat)
    if is_sampled:
        c.period = _PERIOD if m * n > MOST_CELLS else 0
        c.cells = np.zeros(2 * c.period or m * n, _FLOAT32)
    elif problem.beta:
        c.cells = np.resize(_values(2), m * n)
    else:
        c.cells, c.unset = np.full(m * n, np.nan, _FLOAT32), np.ones(m * n, bool)
    return [a, b, c]


class Operands:
    """The rows and columns that hold the written cells of a finished launch, in float64."""

    def __init__(self, problem: Problem, buffers: list[Buffer], written: np.ndarray, zeroed: bool) -> None:
        self.problem, depth = problem, np.arange(problem.k)
        rows, columns = (np.flatnonzero(np.bincount(side)) for side in np.divmod(written, problem.n))
        self.a, self.b = _part(buffers[0], rows, depth), _part(buffers[1], depth, columns)
        self.cells, self.product = rows[:, None] * problem.n + columns, self.a @ self.b
        self.c = _values(2)[self.cells % _PERIOD].astype(float) * (not zeroed)
        self.got = buffers[2].cells[self.cells].astype(float)
        # Summing in float32, in any order, stays far inside this. Inputs cut to 16 bits do not.
        of_sum = _MEAN_PRODUCT * (problem.k * 2**-21 + problem.k**0.5 * 2**-18)
        self.tolerance = abs(problem.alpha) * of_sum + abs(problem.beta) * 2**-16
        is_close = abs(self.got - self.expected()) <= self.tolerance  # which NaN never is
        self.wrong = ~is_close & (self.cells.size == len(written) or np.isin(self.cells, written))

    def expected(self, product: np.ndarray | None = None) -> np.ndarray:
        product = self.product if product is None else product
        return self.problem.alpha * product + self.problem.beta * self.c


def _part(matrix: Buffer, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    down, across = (1, matrix.shape[0]) if matrix.transposed else (matrix.shape[1], 1)
    return matrix.cells.take(rows[:, None] * down % _PERIOD + columns * across % _PERIOD).astype(float)
