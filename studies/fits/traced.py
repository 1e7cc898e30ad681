"""Fits the coefficients of kernels that are traced from their source to the students' runs.

It prints the errors with each style left out in turn, and then on the test set.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import gemmviz as gv
from gemmviz.analysis.profile import KernelProfile
from gemmviz.datasets.selection import on_one_board
from gemmviz.models import stored
from gemmviz.models.cases import TRACED, Cases
from gemmviz.models.coefficients import Coefficients, fit_coefficients
from gemmviz.models.counts import profile_of
from gemmviz.models.fits import Fit
from gemmviz.models.intervals import covering
from gemmviz.models.known import KnownKernels
from gemmviz.models.launch import Launch
from gemmviz.models.model import predict_trace
from gemmviz.models.power import PowerCoefficients, energies
from gemmviz.models.runs import Runs, runs_of
from gemmviz.models.throttling import board_of
from gemmviz.models.timing import TimeCoefficients
from gemmviz.models.traced import traced_case
from studies.fits.gpus import bundled_runs, store_for_all_gpus
from studies.fits.trace_counts import from_source, trace_all
from studies.student_kernels import students_set_aside

RUNG_RUNS = 300
OWN_KERNELS = (
    "h200-students",
    "h200-students-test",
    "h200-compiled",
    "h200-compiled-test",
    "h200-compiled-blind",
)
H200 = gv.device("H200")
STARTS: dict[str, Any] = {"time": TimeCoefficients(), "power": PowerCoefficients()}


def rung_runs(count: int | None = RUNG_RUNS) -> Runs:
    """Runs of the teaching rungs, which bring small shapes and low occupancy, with counts by formula."""
    runs = runs_of(on_one_board(bundled_runs(H200.name)))
    teaching = np.flatnonzero(runs.has(lambda family: family.teaching))
    runs = runs[np.random.default_rng(0).permutation(teaching)[:count]]
    launch = Launch(runs, H200)
    counts = np.array(list(vars(profile_of(launch)).values()))
    profiles = np.array([KernelProfile(*column[:, None]) for column in counts.T], object)
    return replace(runs, **Cases.columns(launch) | {"profile": profiles})


@cache
def board_scale(board: str) -> float:
    """What takes this board's power to that of the board which the H200's fit describes."""
    runs = xr.concat([gv.load(name) for name in ("h200", *OWN_KERNELS)], "run")
    return float((on_one_board(runs).power / runs.power).where(runs.board == board).median())


def student_runs(cases: list[Cases], rows: pd.DataFrame) -> Runs:
    rows = rows.assign(power=rows.power * rows.board.map(board_scale))
    measured = {
        "time": rows.time,
        "sustained_time": rows.power_time,
        "power": rows.power,
        "clock": rows.clock,
    }
    return Runs(
        **Cases.columns(Cases.joined(*cases)),
        **{name: column.to_numpy() for name, column in measured.items()},
    )


def of_the_rungs(target: str) -> Coefficients:
    coefficients = stored.stored(H200.name).fits[f"known {target}"].coefficients
    return Coefficients({"": 0}, coefficients.logs[[coefficients.rows["plain"]]])


def values_of(coefficients: Coefficients, target: str) -> Any:
    one = np.array([""], object)
    return coefficients.of(STARTS[target], one, one)


def formula(target: str, runs: Runs) -> Callable[[Any], np.ndarray]:
    """The rungs' runs alone can tell the time of a launch."""
    kernels, rungs = KnownKernels(runs, H200), values_of(of_the_rungs("time"), "time")
    if target == "time":
        return lambda c: np.log(kernels.times(replace(c, launch=rungs.launch)).total)
    times, board = kernels.times(rungs), board_of(H200, stored.stored(H200.name).idle)
    times = times.scaled(runs.time / times.total)
    return lambda c: np.log(energies(kernels, board, c).draw(runs.work, times).watts(board))


def fitted(target: str, runs: Runs) -> Coefficients:
    """They start from the teaching rungs'."""
    same, start = np.full(len(runs), "all", object), of_the_rungs(target)
    found, _ = fit_coefficients(
        formula(target, runs), values_of(start, target), np.log(getattr(runs, target)), same, same
    )
    return replace(start, logs=start.logs + found.logs[found.rows["all"]])


def left_out(target: str, runs: Runs, styles: np.ndarray) -> np.ndarray:
    """The errors in logs, with each style left out in turn."""
    errors = np.zeros(len(runs))
    for style in set(styles):
        own = styles == style
        coefficients = values_of(fitted(target, runs[~own]), target)
        errors[own] = formula(target, runs[own])(coefficients) - np.log(getattr(runs, target)[own])
    return errors


def report(title: str, errors: np.ndarray, styles: np.ndarray) -> None:
    percent = pd.Series(100 * np.abs(np.expm1(errors)))
    print(f"{title}: median {percent.median():.1f}%, mean {percent.mean():.1f}%")
    print(percent.groupby(styles).mean().round(1).to_dict())


def score_test_set(model: Any) -> None:
    """Kernels in other styles, on which nothing was fitted or chosen."""
    by_name, scored = {student.name: student for student in students_set_aside()}, []
    rows = gv.load("h200-students-test").to_dataframe().query("config in @by_name")
    rows["power"] *= rows.board.map(board_scale)
    for row in rows.itertuples():
        student, shape = by_name[row.config], (row.m, row.n, row.k)
        found = predict_trace(model, from_source(student, shape))
        wavefronts = found.shared_wavefronts + found.global_wavefronts
        ratios = {name: float(found[name]) / getattr(row, name) for name in ("time", "power", "instructions")}
        ratios["wavefronts"] = float(wavefronts) / (row.shared_wavefronts + row.global_wavefronts)
        scored.append(ratios | {"covered": bool(found.time_low <= row.time <= found.time_high)})
    errors = pd.DataFrame(scored)
    for name in ("time", "power", "instructions", "wavefronts"):
        report(f"Test set, {name}", np.log(errors[name].to_numpy()), rows.experiment.to_numpy())
    print(f"The time's interval covers {errors.covered.mean():.0%} of {len(errors)} rows.")


def fits_for(family: str, runs: Runs, styles: Any) -> dict[str, Fit]:
    """By name, with one row of coefficients."""
    runs, styles, fits = Runs.joined(rung_runs(), runs), np.append(["rungs"] * RUNG_RUNS, styles), {}
    for target in STARTS:
        # For power, the rungs only give the starting values.
        known = np.isfinite(getattr(runs, target)) & ((target == "time") | (styles != "rungs"))
        students = styles[known] != "rungs"
        errors = left_out(target, runs[known], styles[known])[students]
        report(f"{target.capitalize()}, each style left out", errors, styles[known][students])
        margins = dict.fromkeys(("", family), covering(errors))
        fits[f"known {target}"] = Fit(None, fitted(target, runs[known]), {}, margins, {family: 0.0}, {}, 0.0)
    return fits


def main() -> None:
    traced = trace_all()
    traced = traced[traced["style"] != "rungs"]
    cases = [traced_case(trace, H200, "warm") for trace in traced.trace]
    store_for_all_gpus(
        fits_for(TRACED, student_runs(cases, pd.DataFrame(traced.row.tolist())), traced["style"])
    )
    score_test_set(gv.model_for("H200"))


if __name__ == "__main__":
    main()
