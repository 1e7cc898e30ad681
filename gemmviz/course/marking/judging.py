"""From one function to its row."""

import re

from gemmviz.checker.experiments import BUDGET
from gemmviz.compiling.kernels import Function
from gemmviz.course.exercise import Exercise
from gemmviz.course.grading import grade_as
from gemmviz.course.marking.attempts import OwnLaunch
from gemmviz.course.marking.launches import check_kernel
from gemmviz.course.marking.rows import Assignment, Row, error
from gemmviz.course.verdict import Verdict, not_a_kernel

_SEARCH_BUDGET = 16_000  # for the line behind a fault, which changes no mark
# These say what this machine lacks, and the student's may have had it.
_LACKING = re.compile(
    r"\b(Import|ModuleNotFound|FileNotFound|Permission|Memory|EOF|Cuda\w*|Driver)Error\b|MagicMock"
)


def judge(
    exercise: Exercise | None, function: Function, assignment: Assignment, own: OwnLaunch, is_jitted: bool
) -> Row:
    BUDGET.set(_SEARCH_BUDGET)
    try:
        if exercise:
            verdict = grade_as(exercise, function, is_jitted)
        else:
            verdict = check_kernel(function, assignment, own) if is_jitted else not_a_kernel(function)
    except ValueError as refusal:
        return error("cannot-check", str(refusal))
    except (Exception, SystemExit) as crash:
        return error("crash", f"Marking it stopped with {crash!r}.")
    return _row(verdict)


def _row(verdict: Verdict) -> Row:
    row: Row = {"status": "passed", "launch": verdict.launch}
    if verdict.faults:
        first = verdict.faults[0]
        row |= {"kind": first.kind, "line": first.line, "source": first.source, "message": first.message}
        unknown = first.kind in ("unsupported", "cannot-check") or _LACKING.search(first.message)
        row["status"] = "error" if unknown else "failed"
    if verdict.report is not None:
        warnings = {found.kind for found in verdict.report.findings if found.severity == "warning"}
        counts = verdict.report.counts
        row["warnings"] = " ".join(sorted(warnings))
        if verdict.ok:
            row |= {"global_reads": counts.global_reads, "shared_reads": counts.shared_reads}
    if speed := verdict.speed:
        times = (float(f"{seconds:.4g}") for seconds in (speed.time, speed.time_low, speed.time_high))
        row["predicted_time"], row["predicted_time_low"], row["predicted_time_high"] = times
        row["counted_from"] = speed.counted_from
    return row
