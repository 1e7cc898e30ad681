"""A student's attempts at one answer, and which of them counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType

from gemmviz.course.marking.rows import Row, error


@dataclass
class OwnLaunch:
    """What the student's own launches show."""

    block: tuple[int, ...] | None = None
    passes_zeros: bool = False  # an array of them, which is then C


@dataclass
class Attempt:
    """One definition of an answer, or one more grading of it."""

    function: FunctionType | None  # None if it could not be defined, and then `row` says why
    is_template: bool = False
    is_graded: bool = False
    row: Row | None = None
    launch: OwnLaunch = field(default_factory=OwnLaunch)
    # As they were when it was first used, or else at the end of its cell.
    names: dict[str, object] | None = None
    doubts: dict[str, Row] = field(default_factory=dict)


def counting_row(all_attempts: Sequence[Attempt], judge: Callable[[Attempt], Row]) -> Row:
    """Of the last attempt that was graded, or else defined. A template counts only if it is alone."""
    attempts = [attempt for attempt in all_attempts if not attempt.is_template] or all_attempts
    defined = [attempt for attempt in attempts if attempt.function]
    chosen = ([attempt for attempt in defined if attempt.is_graded] or defined or attempts)[-1]
    row = chosen.row or judge(chosen)
    if len(attempts) == 1:
        return row
    if row["status"] == "failed" and chosen is not defined[-1] and judge(defined[-1])["status"] == "passed":
        return error("several-attempts", "The graded attempt is wrong, and a later one is right.")
    note = f"This is attempt {[each is chosen for each in attempts].index(True) + 1} of {len(attempts)}."
    warnings = f"{row.get('warnings', '')} several-attempts".strip()
    return row | {"warnings": warnings, "message": f"{row.get('message', '')} {note}".strip()}
