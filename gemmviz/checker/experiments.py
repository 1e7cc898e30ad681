"""Finds the line behind an error, by running the kernel again with one small edit at a time."""

import ast
import math
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace

from gemmviz.checker.edits import Edit, usual_edits
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import TooLargeError
from gemmviz.checker.report import Finding, finding, say
from gemmviz.checker.traffic import find_slow_accesses

_MENDABLE = {"wrong-result", "unwritten-result", "out-of-bounds", "unwritten-shared"}
BUDGET = ContextVar("BUDGET", default=56_000)  # of all the trials together, in passes of loops
_TRANSLATING = 30  # what translating an instruction costs, in those passes


def find_slip(failed: Execution, others: Sequence[Launch]) -> Finding | None:
    """The first error, moved to the line whose edit leaves this launch and the others with no error."""
    symptom, budget = failed.errors[0], BUDGET.get()
    if failed.is_sampled or any(error.kind not in _MENDABLE for error in failed.errors):
        return None
    # Where the grid is at fault, an edit can fit the kernel to it, and so make it slow.
    most_slow = len(find_slow_accesses(failed.run)) if symptom.kind == "unwritten-result" else math.inf

    def may_cure(edit: Edit) -> bool:
        """An edit within `array[first, second]` moves no access but its own."""
        elsewhere = [old for old in edit.changes if type(old) is ast.Subscript and old.lineno != symptom.line]
        return not failed.run.stopped or len(elsewhere) < len(edit.changes) or ".shape[" in edit.advice

    with suppress(TooLargeError):
        for edits in usual_edits(failed.launch.program.codes):
            # A tile that is read the wrong way round is also mended by storing it so, but with conflicts.
            cures: dict[int, Edit] = {}
            for edit in (edit for edit in edits if budget > 0 and 0 not in cures and may_cure(edit)):
                program = failed.launch.translated({edit.code: edit.compiled()}).program
                trials = (Execution(replace(launch, given=program)) for launch in (failed.launch, *others))
                budget -= (trial := next(trials)).run.passes + _TRANSLATING * len(program.sites)
                if trial.is_right and all(each.is_right for each in trials):
                    cures.setdefault(len(find_slow_accesses(trial.run)), edit)
            if cures and min(cures) <= most_slow:
                edit, happens = cures[min(cures)], symptom.message.partition(". ")[0]
                message = say("wrong.mended", edit.advice, happens[0].lower() + happens[1:])
                return finding(symptom.kind, edit.site, message)
    return None
