"""Says which cells of C are unwritten or wrong, and names the usual causes."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import READ, WRITE, Access, Run
from gemmviz.checker.operands import Operands
from gemmviz.checker.report import Finding, say

_LONGEST_DIAGNOSED = 1024  # among more partial sums, one would match by chance


def writes_to_c(run: Run) -> list[Access]:
    return [access for access in run.accesses if access.operation != READ and access.pattern.number == 2]


def unwritten_result(run: Run, symptom: str) -> Finding:
    writes = run.table(writes_to_c(run))
    plain = writes[writes.operation == WRITE]
    like_first = np.isin(plain.cell, plain.cell[plain.block == plain.block[:1].sum()])
    cause = "none" if not len(writes) else "grid" if len(set(plain.block[like_first])) < 2 else "overlap"
    sides = *run.buffers[2].shape, run.grid.x * run.block.x, run.grid.y * run.block.y
    advice = say(f"unwritten.{'same' if cause == 'overlap' and like_first.all() else cause}", *sides)
    return run.finding("unwritten-result", writes.site[:1].sum(), symptom + advice)


def wrong_result(run: Run, operands: Operands, wrong: np.ndarray, write: np.record) -> Finding:
    """`write` is the last one to the first wrong cell."""
    c, got, expected = run.buffers[2], operands.got[wrong], operands.expected()[wrong]
    among = f"C's {c.size:,} cells" if wrong.size == c.size else "the cells that were compared"
    name = c.cell_name(write.cell)
    message = say("wrong.found", run.who(write), got[0], name, expected[0], len(got), among)
    return run.finding("wrong-result", write.site, message + next(_causes(run, operands, wrong)))


def _causes(run: Run, operands: Operands, wrong: np.ndarray) -> Iterator[str]:
    """A usual mistake is named only if it gives exactly these values."""
    if np.isnan(operands.got[wrong]).all() and run.program.instructions:
        yield say("unset.variable")
    for cause, values in _usual_mistakes(operands):
        if (abs(operands.got - values)[wrong] <= operands.tolerance).all():
            yield cause
    if len(excess := (operands.got - operands.expected())[wrong]) > 1 and np.ptp(excess) < operands.tolerance:
        yield say("wrong.offset", excess[0])
    for buffer in run.buffers[:2] if wrong.size == run.buffers[2].size else ():
        unread = np.ones(buffer.size, bool)
        for access in (access for access in run.accesses if access.pattern.buffer is buffer):
            unread[access.cells] = False
        if unread.any():
            yield say("wrong.unread", buffer.cell_name(int(unread.argmax())), unread.sum(), buffer)
    yield say("wrong.other")


def _usual_mistakes(operands: Operands) -> Iterator[tuple[str, np.ndarray]]:
    a, b, c, p, whole = operands.a, operands.b, operands.c, operands.problem, operands.product
    yield "They leave out alpha and beta.", whole
    yield "They leave out alpha.", whole + p.beta * c
    yield "They leave out beta * C.", p.alpha * whole
    if len(a) == b.shape[1]:
        yield "They hold the transpose: row and column are swapped.", operands.expected(whole.T)
    if b.shape[1] == p.k:
        yield "B's two indices are swapped.", operands.expected(a @ b.T)
    if len(a) == p.k:
        yield "A's two indices are swapped.", operands.expected(a.T @ b)
    yield from ((say("wrong.times", times), operands.expected(times * whole)) for times in (2, 4))
    head = np.zeros_like(c)
    for count in range(1, p.k if p.k <= _LONGEST_DIAGNOSED else 0):
        head += np.outer(a[:, count - 1], b[count - 1])
        yield say("wrong.head", count, p.k), operands.expected(head)
        yield say("wrong.tail", p.k - count, p.k), operands.expected(whole - head)
