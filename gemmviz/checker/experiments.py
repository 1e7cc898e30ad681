"""Finds the line behind an error, by running the kernel again with one small edit at a time."""

from collections.abc import Sequence
from dataclasses import replace

from gemmviz.checker.edits import Edit, usual_edits
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import TooLargeError
from gemmviz.checker.report import Finding, finding
from gemmviz.checker.traffic import find_slow_accesses

_MENDABLE = {"wrong-result", "unwritten-result", "out-of-bounds", "unwritten-shared"}
# What all the trials together may cost, and what translating a kernel costs, in passes of loops.
_BUDGET, _TRANSLATING = 120_000, 1_000


def find_slip(failed: Execution, others: Sequence[Launch]) -> Finding | None:
    """The first error, moved to the line whose edit leaves this launch and the others with no error."""
    symptom, budget = failed.errors[0], _BUDGET
    if failed.is_sampled or any(error.kind not in _MENDABLE for error in failed.errors):
        return None
    for edits in usual_edits(failed.launch.program.codes):
        cures: list[tuple[int, Edit]] = []
        for edit in edits:
            if budget < failed.run.passes or (cures and not cures[-1][0]):
                break
            mended, budget = failed.launch.translated({edit.code: edit.compiled()}), budget - _TRANSLATING
            try:
                trial = Execution(mended)
                budget -= trial.run.passes
                if trial.is_right and all(
                    Execution(replace(each, program=mended.program)).is_right for each in others
                ):
                    cures.append((len(find_slow_accesses(trial.run)), edit))
            except TooLargeError:
                budget = 0
        if (
            cures
        ):  # a tile that is read the wrong way round is also mended by storing it so, but with conflicts
            _, edit = min(cures, key=lambda cure: cure[0])
            what_happens = symptom.message.partition(". ")[0]
            message = (
                f"{edit.advice} The check ran again with that one change, and C came out right. As it "
                f"stands, {what_happens[0].lower()}{what_happens[1:]}."
            )
            return finding(symptom.kind, edit.site, message)
    return None
