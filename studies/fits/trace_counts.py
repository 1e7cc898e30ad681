"""Fits the instructions that each traced operation takes, and says how near a trace is to the counters."""

import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls

import gemmviz as gv
from gemmviz.checker.launch import parse_launch
from gemmviz.checker.machine.operations import COSTS_FILE, FITTED_INSTRUCTIONS, INSTRUCTIONS, Operation
from gemmviz.checker.profiling import LaunchTrace
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.trace import estimated_trace
from gemmviz.configs import parse_config
from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.naive import naive
from gemmviz.kernels.tiled import make_tiled
from studies.student_kernels import Student, students

FITTED = list(FITTED_INSTRUCTIONS)
# Launches of the rungs that no cost is fitted to, so that they test the costs.
UNFITTED = pd.read_csv(Path(__file__).with_name("unfitted_launches.csv"))


def from_source(student: Student, shape: tuple[int, int, int], **options: Any) -> LaunchTrace:
    """As it is traced where there is no compiler."""
    options = {"alpha": 1, "beta": 0, "shared_bytes": student.shared_bytes} | options
    return estimated_trace(Sample(parse_launch(student.kernel, shape, *student.launch(*shape), **options)))


def measured_launches() -> Iterator[tuple[Any, Student]]:
    """Each row that has counters, with its kernel."""
    by_name = {student.name: student for student in students()}
    by_name["loops-plain"] = Student("rungs", "", coalesced, (32, 32), (32, 32))
    for row in gv.load("h200-students").to_dataframe().itertuples():
        if row.config in by_name:
            yield row, by_name[row.config]
    rungs = (
        gv.load("h200").to_dataframe().query("kernel in ('naive', 'coalesced', 'tiled') and instructions > 0")
    )
    rungs = rungs[~rungs.config.str.contains("unused")].drop_duplicates(["config", "m", "n", "k", "layout"])
    for row in rungs.itertuples():
        config = parse_config(row.config)
        kernel = {"naive": naive, "coalesced": coalesced}.get(row.kernel)
        kernel = kernel or make_tiled(config.tile_k, config.pad, row.layout)
        sides = config.tile_m, config.tile_n
        yield (
            row,
            Student("rungs", "", kernel, sides if kernel is naive else sides[::-1], sides, kernel is naive),
        )


def trace_all() -> pd.DataFrame:
    records = []
    for row, student in measured_launches():
        shape, start = (row.m, row.n, row.k), time.perf_counter()
        options = {name: getattr(row, name) for name in ("alpha", "beta", "layout")}
        trace = from_source(student, shape, **options)
        seconds = time.perf_counter() - start
        records.append({"style": student.style, "row": row, "trace": trace, "seconds": seconds})
    return pd.DataFrame(records)


def shares(traced: pd.DataFrame) -> pd.DataFrame:
    """Each operation's count, over the instructions that were measured."""
    counts = pd.DataFrame(
        [{kind: trace.totals[kind] for kind in Operation} for trace in traced.trace], index=traced.index
    )
    return counts.div([row.instructions for row in traced.row], axis=0)


def fit(traced: pd.DataFrame) -> pd.Series:
    """Least squares of the relative errors. A style with many rows counts as the root of their number."""
    unfitted = set(UNFITTED.itertuples(index=False, name=None))
    traced = traced[[tuple(getattr(row, name) for name in UNFITTED) not in unfitted for row in traced.row]]
    counts = shares(traced)
    weights = traced.groupby("style").seconds.transform("size").to_numpy() ** -0.25
    costs = pd.Series(INSTRUCTIONS)
    rest = 1 - counts.drop(columns=FITTED) @ costs.drop(FITTED)
    costs[FITTED], _ = nnls(counts[FITTED].to_numpy() * weights[:, None], rest.to_numpy() * weights)
    return costs


def errors(traced: pd.DataFrame) -> pd.DataFrame:
    def ratio(counted: Sequence[str], measured: Sequence[str]) -> list[float]:
        return [
            sum(getattr(trace.profile, name)[0] for name in counted)
            / sum(getattr(row, name) for name in measured)
            for trace, row in zip(traced.trace, traced.row, strict=True)
        ]

    styles, wavefronts = traced["style"], ("shared_wavefronts", "global_wavefronts")
    left_out = [shares(traced[styles == style]) @ fit(traced[styles != style]) for style in styles.unique()]
    ratios = {
        "wavefronts": ratio(wavefronts, wavefronts),
        "instructions": ratio(["instructions"], ["instructions"]),
        "refitted": shares(traced) @ fit(traced),
        "style left out": pd.concat(left_out),
        "L2 bytes": ratio(["l2_read_bytes", "l2_write_bytes"], ["l2_bytes"]),
        "registers": ratio(["registers"], ["registers"]),
    }
    return pd.DataFrame(ratios, index=traced.index) - 1


def report(traced: pd.DataFrame) -> None:
    percent = 100 * errors(traced).abs()
    table = percent.groupby(traced["style"]).mean()
    table.loc["mean of styles"] = table.mean()
    table.loc["students' rows"] = percent[traced["style"] != "rungs"].mean()
    table.loc["all rows"], table.loc["median row"] = percent.mean(), percent.median()
    print(f"Mean errors in %, over {len(traced)} launches\n{table.round(1).to_string()}\n")
    print(
        f"A trace takes {np.median(traced.seconds):.2f} s (median), at most {traced.seconds.max():.1f} s.\n"
    )


def main() -> None:
    traced = trace_all()
    report(traced)
    costs = fit(traced)
    COSTS_FILE.write_text(json.dumps({each.name: round(costs[each], 2) for each in FITTED}, indent=1) + "\n")


if __name__ == "__main__":
    main()
