"""Finds the line behind an error, by running the kernel again with one small edit at a time."""

from collections.abc import Iterable
from contextvars import ContextVar

from gemmviz.checker.edits import Edit, usual_edits
from gemmviz.checker.execution import Execution
from gemmviz.checker.machine import TooLargeError
from gemmviz.checker.report import Finding, finding

_MENDABLE = {"wrong-result", "unwritten-result", "out-of-bounds", "unwritten-shared"}
# What all the trials together may cost: so many runs of one block, kept between so many accesses.
_BLOCKS, _LEAST_ACCESSES = 20, 150_000
MOST_ACCESSES = ContextVar("MOST_ACCESSES", default=1_500_000)
_SETTING_UP = 2_000  # what starting a launch costs, in accesses


def find_slip(failed: Execution) -> Finding | None:
    """The first error, moved to the line whose edit leaves the whole launch with no error."""
    symptom = failed.errors[0]
    if any(error.kind not in _MENDABLE for error in failed.errors):
        return None
    block = failed.faulty_block()
    one_trial = int((failed.table.block == block).sum())
    budget = min(max(_BLOCKS * one_trial, _LEAST_ACCESSES), MOST_ACCESSES.get())
    if one_trial > budget:
        return None
    misplaced = {error.line for error in failed.errors if error.kind in ("out-of-bounds", "unwritten-result")}
    for edits in usual_edits(failed.codes):
        promising = []
        for edit in edits:
            if budget < 0:
                break
            if misplaced and not edit.can_move_an_access_on(misplaced):
                continue
            trial = _run(failed, edit, [block])
            budget -= _cost(trial)
            if trial and trial.wrote_only_right_cells():
                promising.append((len(trial.slow_accesses()), edit))
                if not promising[-1][0]:
                    break
        # A tile that is read the wrong way round is also mended by storing it so, but with bank conflicts.
        for _, edit in sorted(promising, key=lambda pair: pair[0]):
            trial = _run(failed, edit, range(failed.launch.grid.size))
            if trial and not trial.stopped and not trial.errors:
                what_happens = symptom.message.partition(". ")[0]
                message = (
                    f"{edit.advice} The check ran again with that one change, and C came out right. As it "
                    f"stands, {what_happens[0].lower()}{what_happens[1:]}."
                )
                return finding(symptom.kind, edit.site, message)
            budget -= _cost(trial)
            if budget < 0:
                return None
    return None


def _cost(trial: Execution | None) -> int:
    return max(len(trial.machine.log), trial.machine.steps) + _SETTING_UP if trial else MOST_ACCESSES.get()


def _run(failed: Execution, edit: Edit, blocks: Iterable[int]) -> Execution | None:
    try:
        return Execution(failed.launch, blocks, {edit.code: edit.compiled()})
    except TooLargeError:
        return None
