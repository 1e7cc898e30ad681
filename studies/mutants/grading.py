"""Grades every mutant, and lists those on which grading and the GPU disagree. It needs no GPU."""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from gemmviz.checker.launch import parse_kernel
from gemmviz.checker.report import Finding
from gemmviz.compiling.toolkit import BuildError
from gemmviz.course import Verdict
from gemmviz.course.grading import grade_as
from gemmviz.course.lessons import EXERCISES
from studies.mutants.in_c import CudaMutant, mutant_named
from studies.mutants.making import Mutant

STAGES = ["watched", "memcheck", "racecheck"]
_MISSED_GOALS = ("goal-missed", "uncoalesced", "bank-conflict")


def judged(file: str = "verdicts.csv") -> pd.Series:
    """For each mutant that has a verdict, "right" or the first thing that a judge found wrong."""
    table = pd.read_csv(Path(__file__).with_name(file), index_col="name")
    # The judge does not watch C's own variables, so a sum that is never set can be right by luck.
    is_lucky = (table.kind == "type") & table.change.str.endswith("-> ") & (table.watched == "right")
    table = table[~is_lucky].filter([*STAGES, "bounds"])
    first = table.apply(lambda row: next((found for found in row if found != "right"), "right"), axis=1)
    return first.dropna()


def graded(mutant: Mutant | CudaMutant) -> Verdict:
    try:
        original, kernel = mutant.original, mutant.kernel()
    except BuildError as error:
        return Verdict((Finding("will-not-compile", 0, str(error)),))
    if original.exercise:
        return grade_as(EXERCISES[f"exercise_{original.exercise}"], parse_kernel(kernel))
    return grade_as(EXERCISES["exercise_11"], lambda *shape: (kernel, *original.launch(*shape)))  # type: ignore[arg-type]


def disagreement(mutant: Mutant | CudaMutant, verdict: Verdict, on_gpu: str) -> str:
    """Empty if grading passes no wrong mutant, and finds no fault in a right one."""
    is_wasteful = "times the m·n·k products" in str(verdict)  # which the challenge's own rule refuses
    has_fault = not verdict.ok and verdict.faults[0].kind not in _MISSED_GOALS and not is_wasteful
    if has_fault if on_gpu == "right" else verdict.ok:
        return f"{mutant.name}, {mutant.original.name}, {mutant.change}. On the GPU: {on_gpu}.\n{verdict}"
    return ""


def _outcome(name: str, on_gpu: str) -> tuple[tuple[str, str], str]:
    verdict = graded(mutant_named(name))
    kind = "passed" if verdict.ok else verdict.faults[0].kind
    return (on_gpu, kind), disagreement(mutant_named(name), verdict, on_gpu)


def main(file: str = "verdicts.csv") -> int:
    counts: Counter[tuple[str, str]] = Counter()
    jobs = (delayed(_outcome)(name, on_gpu) for name, on_gpu in judged(file).items())
    disagreements = 0
    for pair, words in Parallel(-1, return_as="generator")(jobs):
        counts[pair] += 1
        disagreements += bool(words)
        print(words, end="\n" * bool(words), flush=True)
    print(pd.Series(counts).unstack(0, fill_value=0).to_string(), f"\n{disagreements} disagreements")
    return disagreements


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) > 0)
