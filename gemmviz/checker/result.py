"""Makes the operands, and compares what a kernel leaves in C with NumPy's product."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gemmviz.checker.machine import READ, WRITE, Machine
from gemmviz.checker.report import Finding, Site, finding
from gemmviz.problem import Problem

_TOLERANCE = 0.001  # sums are multiples of 1/256
_LONGEST_DIAGNOSED = 1024  # among more partial sums, one would match by chance
_WHAT_TO_COMPARE = (
    "The mistake may be on any line that feeds this one: C[row, col] needs A[row, i] * B[i, col] once for "
    "every i, so follow that thread through the loops and the indices."
)


@dataclass(frozen=True)
class Operands:
    problem: Problem
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray

    def expected(self, product: np.ndarray | None = None) -> np.ndarray:
        return (
            self.problem.alpha * (self.a @ self.b if product is None else product)
            + self.problem.beta * self.c
        )


def make_operands(problem: Problem) -> Operands:
    """Sixteenths from 0.5 to 4, of either sign: float32 sums them exactly, and a missing term shows."""
    random = np.random.default_rng(0)
    shapes = (problem.m, problem.k), (problem.k, problem.n), (problem.m, problem.n)
    return Operands(problem, *(random.integers(8, 65, s) / 16 * random.choice((-1, 1), s) for s in shapes))


def compare(machine: Machine, table: np.recarray, operands: Operands, kernel: Site) -> Iterator[Finding]:
    buffer, expected = machine.buffers[2], operands.expected()
    got = np.array(buffer.cells, float).reshape(expected.shape)
    writes = table[(table.array == 2) & (table.operation != READ)]
    written = np.isin(np.arange(got.size), writes.cell).reshape(got.shape)
    if not written.all():
        message = (
            f"No thread writes {buffer.cell_name(int(np.argmin(written)))}: {(~written).sum():,} of C's "
            f"{got.size:,} cells are never written. "
            + (_blocks_overlap(writes) or coverage_hint(machine, bool(written.any())))
        )
        yield finding("unwritten-result", machine.sites[writes.site[0]] if len(writes) else kernel, message)
    wrong = written & ~_close(got, expected, operands)
    if wrong.any():
        cell = int(np.argmax(wrong))
        write = writes[writes.cell == cell][-1]
        message = (
            f"Thread {machine.who(write.thread, write.block)} writes {got.flat[cell]:g} to "
            f"{buffer.cell_name(cell)}, which should be {expected.flat[cell]:g}. {wrong.sum():,} of C's "
            f"{got.size:,} cells are wrong. "
            + (_diagnosis(got, wrong, operands) or _unread_input(machine, table) or _WHAT_TO_COMPARE)
        )
        yield finding("wrong-result", machine.sites[write.site], message)


def wrong_cells(machine: Machine, operands: Operands) -> np.ndarray:
    """Whether each cell of C differs from the product."""
    return ~_close(np.array(machine.buffers[2].cells, float), operands.expected().ravel(), operands)


def _blocks_overlap(writes: np.recarray) -> str:
    plain = writes[writes.operation == WRITE]
    if len(set(plain.block)) < 2:
        return ""
    shared_with_first = np.isin(plain.cell, plain.cell[plain.block == plain.block[0]])
    if shared_with_first.all():
        return (
            "Every block writes the same cells. cuda.threadIdx counts only within a block: take a thread's "
            "place in the whole grid from col, row = cuda.grid(2)."
        )
    if (plain.block[shared_with_first] != plain.block[0]).any():
        return (
            "Other cells are written by several blocks. Each block must start a whole tile after the last: "
            "multiply cuda.blockIdx by the width of a block's tile."
        )
    return ""


def _close(got: np.ndarray, expected: np.ndarray, operands: Operands) -> np.ndarray:
    scale = abs(operands.problem.alpha) or 1
    return np.isclose(got, expected, rtol=1e-5, atol=_TOLERANCE * scale)  # NaN is never close


def coverage_hint(machine: Machine, any_written: bool) -> str:
    if not any_written:
        return "Store each thread's result in C, as in C[row, col] = total."
    across, down = (machine.grid_dim[axis] * machine.block_dim[axis] for axis in (0, 1))
    return (
        f"C has {machine.shape[0]} rows and {machine.shape[1]} columns, and the launch has {across} threads "
        f"in x and {down} in y. Is the grid rounded up, are x and y the right way round, and is the guard "
        "right?"
    )


def _diagnosis(got: np.ndarray, wrong: np.ndarray, operands: Operands) -> str:
    """Names the mistake if a usual one gives exactly these values."""
    excess = (got - operands.expected())[wrong]
    for cause, values in _usual_mistakes(operands):
        if values.shape == got.shape and _close(got, values, operands)[wrong].all():
            return cause
    if len(excess) > 1 and np.ptp(excess) < _TOLERANCE:
        return (
            f"All are off by {excess[0]:g}: start the sum at 0, and fill a tile with 0 where it hangs over "
            "the edge of its matrix."
        )
    return ""


def _unread_input(machine: Machine, table: np.recarray) -> str:
    for buffer in machine.buffers[:2]:
        unread = np.setdiff1d(np.arange(len(buffer.cells)), table.cell[table.array == buffer.number])
        if len(unread):
            return (
                f"No thread reads {buffer.cell_name(unread[0])}: {len(unread):,} of {buffer.name}'s "
                f"{len(buffer.cells):,} cells are never read, so look at its indices."
            )
    return ""


def _usual_mistakes(operands: Operands) -> Iterator[tuple[str, np.ndarray]]:
    a, b, c, p = operands.a, operands.b, operands.c, operands.problem
    yield "They leave out alpha and beta.", a @ b
    yield "They leave out alpha.", a @ b + p.beta * c
    yield "They leave out beta * C.", p.alpha * a @ b
    if p.m == p.n:
        yield "They hold the transpose: row and column are swapped.", operands.expected((a @ b).T)
    if p.n == p.k:
        yield "B's two indices are swapped.", operands.expected(a @ b.T)
    if p.m == p.k:
        yield "A's two indices are swapped.", operands.expected(a.T @ b)
    for times in (2, 4):
        cause = f"They are {times} times too large: each product is added {times} times, so divide the work."
        yield cause, operands.expected(times * a @ b)
    head, whole = np.zeros_like(c), a @ b
    for count in range(1, p.k if p.k <= _LONGEST_DIAGNOSED else 0):
        head += np.outer(a[:, count - 1], b[count - 1])
        yield (
            f"They sum only the first {count} of the {p.k} products: the loop ends early.",
            operands.expected(head),
        )
        cause = (
            f"They sum only the last {p.k - count} of the {p.k} products: the sum is reset, or starts late."
        )
        yield cause, operands.expected(whole - head)
