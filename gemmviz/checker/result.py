"""Makes the operands, and compares what a kernel leaves in C with NumPy's product."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gemmviz.checker.machine import READ, Machine
from gemmviz.checker.report import Finding, Site, finding
from gemmviz.problem import Problem

_TOLERANCE = 0.001  # sums are multiples of 1/256
_LONGEST_DIAGNOSED = 1024  # among more partial sums, one would match by chance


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
            f"{got.size:,} cells are never written. {coverage_hint(machine, bool(written.any()))}"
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
            + (_diagnosis(got, wrong, operands) or _unread_input(machine, table))
        )
        yield finding("wrong-result", machine.sites[write.site], message.strip())


def _close(got: np.ndarray, expected: np.ndarray, operands: Operands) -> np.ndarray:
    scale = abs(operands.problem.alpha) or 1
    return np.isclose(got, expected, rtol=1e-5, atol=_TOLERANCE * scale)  # NaN is never close


def coverage_hint(machine: Machine, any_written: bool) -> str:
    if not any_written:
        return "Store each thread's result in C."
    across, down = (machine.grid_dim[axis] * machine.block_dim[axis] for axis in (0, 1))
    return (
        f"C has {machine.shape[0]} rows and {machine.shape[1]} columns, and the launch has {across} threads "
        f"in x and {down} in y. Is the grid rounded up, are x and y the right way round, and is the guard "
        "right?"
    )


def _diagnosis(got: np.ndarray, wrong: np.ndarray, operands: Operands) -> str:
    """Names the mistake if a usual one gives exactly these values."""
    for cause, values in _usual_mistakes(operands):
        if values.shape == got.shape and _close(got, values, operands)[wrong].all():
            return cause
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
