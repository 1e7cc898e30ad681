"""A student's attempts at one answer, and which of them counts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gemmviz.checker.machine import Dim3
from gemmviz.compiling.kernels import Function
from gemmviz.course.marking.rows import Row, error


class Array(NamedTuple):
    shape: tuple[int, ...]
    is_cleared: bool  # it holds zeros, or another kernel has had it, which may have cleared it


@dataclass(frozen=True)
class OwnLaunch:
    """One of the student's own launches, as far as it is known."""

    block: Dim3 | None = None
    grid: Dim3 | None = None
    shared_bytes: int | None = None
    arguments: tuple[object, ...] = ()  # with an `Array` for each array

    @property
    def size(self) -> int:
        """The largest launch counts, since a smaller one may only be there to compile the kernel."""
        return sum(math.prod(each.shape) for each in self.arguments if isinstance(each, Array))


@dataclass
class Attempt:
    """One definition of an answer, or one more grading of it."""

    function: Function | None  # None if it could not be defined, and then `row` says why
    cell: int | None = None  # of a notebook, counting its code cells from 1
    is_template: bool = False
    is_graded: bool = False
    row: Row | None = None
    launch: OwnLaunch = field(default_factory=OwnLaunch)
    # As they were when it was first used, or else at the end of its cell.
    names: dict[str, object] | None = None
    doubts: dict[str, Row] = field(default_factory=dict)


def counting_row(all_attempts: Sequence[Attempt], judge: Callable[[Attempt], Row]) -> Row:
    """Of the best attempt that was graded, or else of the last. A template counts only if it is alone."""
    attempts = [attempt for attempt in all_attempts if not attempt.is_template] or all_attempts
    defined = [attempt for attempt in attempts if attempt.function]
    graded = [attempt for attempt in defined if attempt.is_graded] or (defined or attempts)[-1:]
    rows = [(attempt, attempt.row or judge(attempt)) for attempt in reversed(graded)]
    chosen, row = min(
        rows, key=lambda pair: (pair[1]["status"] != "passed", pair[1].get("predicted_time", 0))
    )
    row = row | {"cell": chosen.cell}
    if len(attempts) == 1:
        return row
    if row["status"] == "failed" and chosen is not defined[-1] and judge(defined[-1])["status"] == "passed":
        return error("several-attempts", "The graded attempt is wrong, and a later one is right.")
    note = f"This is attempt {[each is chosen for each in attempts].index(True) + 1} of {len(attempts)}."
    warnings = f"{row.get('warnings', '')} several-attempts".strip()
    return row | {"warnings": warnings, "message": f"{row.get('message', '')} {note}".strip()}
