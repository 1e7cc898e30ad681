"""Compares what a kernel leaves in C with NumPy's product, and names the usual causes of a difference."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import READ, WRITE, Access, Run
from gemmviz.checker.operands import Operands
from gemmviz.checker.report import Finding, finding

_LONGEST_DIAGNOSED = 1024  # among more partial sums, one would match by chance
_WHAT_TO_COMPARE = (
    "The mistake may be on any line that feeds this one: C[row, col] needs A[row, i] * B[i, col] once for "
    "every i, so follow that thread through the loops and the indices."
)


def writes_to_c(run: Run) -> list[Access]:
    return [access for access in run.accesses if access.operation != READ and access.pattern.number == 2]


def unwritten_result(run: Run, unwritten: np.ndarray) -> Finding:
    c, writes = run.buffers[2], run.table(writes_to_c(run))
    message = (
        f"No thread writes {c.cell_name(unwritten[0])}: {len(unwritten):,} of C's {c.size:,} cells are never "
        f"written. {_blocks_overlap(writes) or coverage_hint(run, len(writes) > 0)}"
    )
    return finding("unwritten-result", run.program.sites[writes.site[0] if len(writes) else 0], message)


def wrong_result(run: Run, operands: Operands, wrong: np.ndarray, write: np.record) -> Finding:
    """`write` is the last one to the first wrong cell."""
    c, got, is_whole = run.buffers[2], operands.got, operands.got.size == run.buffers[2].size
    among = f"C's {c.size:,} cells" if is_whole else "the cells that were compared"
    message = (
        f"Thread {run.who(write.thread, write.block)} writes {got[wrong][0]:g} to {c.cell_name(write.cell)}, "
        f"which should be {operands.expected()[wrong][0]:g}. {wrong.sum():,} of {among} are wrong. "
        + (_diagnosis(wrong, operands) or (is_whole and _unread_input(run)) or _WHAT_TO_COMPARE)
    )
    return finding("wrong-result", run.program.sites[write.site], message)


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


def coverage_hint(run: Run, any_written: bool) -> str:
    if not any_written:
        return "Store each thread's result in C, as in C[row, col] = total."
    (m, n), (across, down) = run.buffers[2].shape, (run.grid[axis] * run.block[axis] for axis in (0, 1))
    return (
        f"C has {m} rows and {n} columns, and the launch has {across} threads in x and {down} in y. Is the "
        "grid rounded up, are x and y the right way round, and is the guard right?"
    )


def _diagnosis(wrong: np.ndarray, operands: Operands) -> str:
    """Names the mistake if a usual one gives exactly these values."""
    excess = (operands.got - operands.expected())[wrong]
    for cause, values in _usual_mistakes(operands):
        if (abs(operands.got - values)[wrong] <= operands.tolerance).all():
            return cause
    if len(excess) > 1 and np.ptp(excess) < 2 * operands.tolerance:
        return (
            f"All are off by {excess[0]:.4g}: start the sum at 0, and fill a tile with 0 where it hangs over "
            "the edge of its matrix."
        )
    return ""


def _unread_input(run: Run) -> str:
    for number, buffer in enumerate(run.buffers[:2]):
        unread = np.ones(buffer.size, bool)
        for access in (access for access in run.accesses if access.pattern.number == number):
            unread[access.cells] = False
        if unread.any():
            return (
                f"No thread reads {buffer.cell_name(int(unread.argmax()))}: {unread.sum():,} of {buffer.name}'s "
                f"{buffer.size:,} cells are never read, so look at its indices."
            )
    return ""


def _usual_mistakes(operands: Operands) -> Iterator[tuple[str, np.ndarray]]:
    a, b, c, p = operands.a, operands.b, operands.c, operands.problem
    yield "They leave out alpha and beta.", a @ b
    yield "They leave out alpha.", a @ b + p.beta * c
    yield "They leave out beta * C.", p.alpha * a @ b
    if len(a) == b.shape[1]:
        yield "They hold the transpose: row and column are swapped.", operands.expected((a @ b).T)
    if b.shape[1] == p.k:
        yield "B's two indices are swapped.", operands.expected(a @ b.T)
    if len(a) == p.k:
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
