"""Skips the passes of a loop that repeat earlier ones, so that a launch of any size can be counted.

A loop is watched in rounds of a few passes. If two rounds move its integers and its comparisons by the same
amounts, the second stands for all that follow, up to the first comparison that would come out otherwise.
"""

import math

import numpy as np

from gemmviz.checker.machine.program import Comparison, Loop, Registers, Skip
from gemmviz.checker.machine.threads import Integer, Mask, Vector, integer, values_of

MOST_UNROLLED = 64  # passes. A constant loop runs in full up to this length, as the compiler may unroll it


class Shortener:
    def __init__(self, log: list) -> None:
        self.log = log
        self.marks: dict[Loop, list] = {}  # the mask, the registers and the log's length as rounds start

    def skip(self, loop: Loop, passes: int, mask: Mask, registers: Registers) -> tuple[Registers, int]:
        """The registers and the number of passes made, after any that are skipped."""
        if not passes:
            self.marks[loop] = []
        if not loop.period or passes % loop.period or (not loop.depends_on and passes < MOST_UNROLLED):
            return registers, passes
        marks = self.marks[loop] = [*self.marks[loop][-2:], (mask, registers, len(self.log))]
        masks, states, logged = zip(*marks, strict=True)
        if masks != (mask, mask, mask):
            return registers, passes
        histories = list(zip(*states, strict=True))
        integers = [history for history in histories if isinstance(history[0], int | Vector)]
        if any(np.any(_difference(b, a, mask) != _difference(c, b, mask)) for a, b, c in integers):
            return registers, passes
        rounds = self._rounds_alike(loop, *logged)
        if not 0 < rounds < math.inf:
            return registers, passes
        self.log.append(Skip(loop.sites.start, loop, logged[1], int(rounds)))
        self.marks[loop] = []
        moved = [_moved(b, c, int(rounds)) if isinstance(c, int | Vector) else c for _, b, c in histories]
        return moved, passes + int(rounds) * loop.period

    def _rounds_alike(self, loop: Loop, start: int, middle: int, end: int) -> float:
        logs = self.log[start:middle], self.log[middle:end]
        first, second = ([x for x in log if type(x) is Comparison and x.site in loop.sites] for log in logs)
        if [(each.site, each.mask) for each in first] != [(each.site, each.mask) for each in second]:
            return 0
        rounds = math.inf
        for before, after in ((a, b) for a, b in zip(first, second, strict=True) if a != b):
            margin = np.asarray(_difference(after.left, after.right, after.mask))
            rate = margin - _difference(before.left, before.right, after.mask)
            closing = (rate != 0) & (np.sign(margin) != np.sign(rate))
            if closing.any():
                rounds = min(rounds, int(((abs(margin[closing]) - 1) // abs(rate[closing])).min()))
        return rounds


def _difference(a: Integer, b: Integer, mask: Mask) -> int | np.ndarray:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return 0 if a == b else mask.of(a) - mask.of(b)


def _moved(before: Integer, now: Integer, rounds: int) -> Integer:
    if isinstance(before, Vector) and isinstance(now, Vector) and before.lanes is now.lanes:
        return Vector(now.lanes, now.offset + rounds * (now.offset - before.offset))
    return integer(values_of(now) + rounds * (values_of(now) - values_of(before)))
