"""A checked launch as a series of steps, in each of which a block's threads run one line together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.checker import Report
from gemmviz.checker.machine import READ


@dataclass(frozen=True)
class Step:
    block: int
    line: int  # 0 at a barrier whose line cannot be told
    start: int  # its rows in `Replay.accesses`
    stop: int


@dataclass(frozen=True)
class Replay:
    report: Report
    source: Sequence[str]  # the lines of the kernel's file
    body: range  # the numbers of the kernel's own
    accesses: Any  # in the order of the steps
    origin: np.ndarray  # for each shared write, the array that its thread read in that step; -1 if none
    steps: list[Step]


def replay(report: Report, source: Sequence[str], body: range, helper: range = range(0)) -> Replay:
    """Puts the threads' n-th visits to a line side by side, a block at a time.

    `body` and `helper` hold line numbers. A helper's read counts on the line that stores its result.
    """
    table = pd.DataFrame(report.accesses).sort_values(["block", "phase", "thread"], kind="stable")
    table["line"] = table.line.mask(table.line.isin(helper)).bfill().astype(int)
    barriers = [line for line in body if "syncthreads(" in source[line - 1].partition("#")[0]]
    turn = ["block", "phase", "thread"]
    table["visit"] = table.groupby([*turn, "line", "site"]).cumcount()
    table["order"] = table.groupby(turn).cumcount()
    # A thread at a matrix's edge skips accesses, so the busiest thread sets the order.
    table["order"] = table.groupby(["block", "phase", "line", "visit"]).order.transform("max")
    table["step"] = table.groupby(["block", "phase", "order", "line", "visit"]).ngroup()
    table = table.sort_values("step", kind="stable")
    read = table.array.where(~table.shared & (table.operation == READ))
    origin = read.groupby([table.step, table.thread]).ffill().fillna(-1).to_numpy(int)

    accesses = report.accesses[table.index]
    starts = np.flatnonzero(np.diff(table.step, prepend=-1)).tolist()
    lines, steps = table.line.tolist(), []
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
        first, previous = accesses[start], accesses[start - 1]
        phase, last_line = 0, 0
        if start and previous.block == first.block:
            phase, last_line = previous.phase, lines[start - 1]
        for line in _barriers_passed(barriers, last_line, lines[start], first.phase - phase):
            steps.append(Step(int(first.block), line, start, start))
        steps.append(Step(int(first.block), lines[start], start, stop))
    return Replay(report, source, body, accesses, origin, steps)


def _barriers_passed(barriers: list[int], before: int, after: int, passed: int) -> list[int]:
    """The lines of the barriers between two accesses. The checker records only how many there were."""
    between = [line for line in barriers if before < line < after]
    if after <= before:  # a loop went round
        between = [line for line in barriers if line > before] + [line for line in barriers if line < after]
    return between if len(between) == passed else [0] * passed
