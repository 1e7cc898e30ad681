"""Stores the predicted times that a student's score is compared with, and tests the counts of machine code.

The test is on the styles that were set aside, in both languages. Nothing is fitted here.
"""

import json
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import gemmviz as gv
from gemmviz.checker.launch import parse_launch
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.trace import estimated_trace, trace_of
from gemmviz.course.speed import TIMES_FILE
from gemmviz.models.model import predict_trace
from studies.fits.measured import kernels, rows_of
from studies.fits.traced import board_scale
from studies.notebook_kernels import CONTESTS, numba_in, start_and_solution

APART = 1.1  # times that differ by more must be put in the right order
COMPARED = ["instructions", "wavefronts", "time", "power"]


def lesson_times() -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    for contest, (name, kernel) in (
        (each, pair) for each in CONTESTS.values() for pair in start_and_solution(each).items()
    ):
        launch = contest.shape, kernel.grid(contest.shape), kernel.block
        sample = Sample(parse_launch(numba_in(kernel), *launch, layout=contest.layout))
        for trace in (trace_of(sample), estimated_trace(sample)):
            seconds = predict_trace(gv.model_for("H200"), trace).time.item()
            times.setdefault(trace.counted_from, {})[name] = float(f"{seconds:.6g}")
    return times


def _predicted(name: str, shapes: list) -> list[dict[str, Any]]:
    """With its verdict on a small shape. Every one of these kernels is right on the GPU."""
    student, records = kernels()[name], []
    side, options = getattr(student, "multiple", 1), {"shared_bytes": student.shared_bytes}
    small = (133, 70, 37) if side == 1 else (side, side, min(side, 128**3 // side**2))
    is_right = gv.check(student.kernel, small, *student.launch(*small), **options).ok
    for shape in shapes:
        found = gv.model_for("H200").predict_kernel(student.kernel, shape, *student.launch(*shape), **options)
        record = {x: found[x].item() for x in ("instructions", "time", "power", "time_low", "time_high")}
        wavefronts = (found.shared_wavefronts + found.global_wavefronts).item()
        runs = is_right and found.counted_from == "machine code"
        records.append(record | {"wavefronts": wavefronts, "runs": runs})
    return records


def _pairs_in_order(rows: pd.DataFrame, predicted: pd.Series) -> float:
    """Among the kernels of each shape."""
    right = []
    for _, own in rows.groupby([*"mnk"]):
        real, guess = own.time.to_numpy(), predicted[own.index].to_numpy()
        right += list((guess[:, None] > guess)[real[:, None] > APART * real])
    return float(np.mean(right))


def test_table() -> pd.DataFrame:
    """In percent, for each language, for both, and for the styles that no rule has seen."""
    rows = rows_of("h200-compiled-test", "h200-students-test", "h200-compiled-blind")
    rows["wavefronts"] = rows.shared_wavefronts + rows.global_wavefronts
    rows["power"] *= rows.board.map(board_scale)
    jobs = (delayed(_predicted)(name, own[[*"mnk"]].values.tolist()) for name, own in rows.groupby("config"))
    found, table = pd.DataFrame([record for some in Parallel(-1)(jobs) for record in some]), {}
    newest = set(rows_of("h200-compiled-blind").config)
    for language, own in (
        *rows.groupby("language"),
        ("both", rows),
        ("newest", rows[rows.config.isin(newest)]),
    ):
        ours = found.loc[own.index]
        errors = (ours[COMPARED] / own[COMPARED] - 1).abs()
        scores = {
            f"{name}, {how}": errors[name].agg(how) for name in COMPARED for how in ("median", "mean", "max")
        }
        scores |= {"run, and are right": ours.runs.mean(), "pairs in order": _pairs_in_order(own, ours.time)}
        table[language] = scores | {"covered": own.time.between(ours.time_low, ours.time_high).mean()}
    return 100 * pd.DataFrame(table)


def main() -> None:
    TIMES_FILE.write_text(json.dumps(lesson_times(), indent=1) + "\n")
    print(test_table().round(2).to_string())


if __name__ == "__main__":
    main()
