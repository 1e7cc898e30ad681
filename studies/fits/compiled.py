"""Fits the coefficients and the trees for kernels whose machine code is counted.

It prints the errors with each style left out in turn. `scores` gives those of the styles that were set aside.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gemmviz.checker.profiling import trace_launch
from gemmviz.models import stored
from gemmviz.models.cases import COMPILED
from gemmviz.models.fits import features_of
from gemmviz.models.forest import Forest, grown
from gemmviz.models.known import KnownKernels
from gemmviz.models.runs import Runs
from gemmviz.models.traced import traced_case
from studies.fits.gpus import store_for_all_gpus
from studies.fits.measured import kernels, rows_of
from studies.fits.traced import H200, fits_for, fitted, formula, report, rung_runs, student_runs, values_of

FOLDS = 8
RUNS_OF_A_RUNG = 100


def _cases_of(name: str, shapes: list) -> list:
    student, cases = kernels()[name], []
    for shape in shapes:
        trace = trace_launch(
            student.kernel, shape, *student.launch(*shape), shared_bytes=student.shared_bytes
        )
        assert trace.counted_from == "machine code", name
        cases.append(traced_case(trace, H200, "warm"))
    return cases


def cases_of(rows: pd.DataFrame) -> list:
    jobs = (delayed(_cases_of)(name, own[[*"mnk"]].values.tolist()) for name, own in rows.groupby("config"))
    return [case for some in Parallel(-1)(jobs) for case in some]


def errors_with_trees(runs: Runs, styles: pd.Series) -> Callable[[Runs], np.ndarray]:
    """The errors in logs of a formula and trees that are fitted to these runs."""
    coefficients = values_of(fitted("time", Runs.joined(rung_runs(), runs)), "time")
    forest = forest_for(coefficients, runs, styles)
    return lambda other: forest(_features(coefficients, other))[0] - _residuals(coefficients, other)


def _features(coefficients: Any, runs: Runs) -> np.ndarray:
    kernels = KnownKernels(runs, H200)
    return features_of(kernels, coefficients, kernels.times(coefficients))


def _residuals(coefficients: Any, runs: Runs) -> np.ndarray:
    return np.log(runs.time) - formula("time", runs)(coefficients)


def forest_for(coefficients: Any, runs: Runs, styles: pd.Series) -> Forest:
    """Each tree leaves out whole styles, so its margins are those for a new one. Each rung is a style too."""
    rungs = rung_runs(None)
    kernels = pd.Series(rungs.kernel).groupby(rungs.kernel).head(RUNS_OF_A_RUNG)
    runs, styles = Runs.joined(rungs[kernels.index.to_numpy()], runs), pd.concat([kernels, styles])
    return grown(_features(coefficients, runs), _residuals(coefficients, runs), pd.factorize(styles)[0])


def store(runs: Runs, styles: pd.Series) -> None:
    time, power = fits_for(COMPILED, runs, styles).values()
    errors, folds = np.zeros(len(runs)), pd.factorize(styles)[0] % FOLDS
    for unseen in (folds == fold for fold in range(FOLDS)):
        errors[unseen] = errors_with_trees(runs[~unseen], styles[~unseen])(runs[unseen])
    report("Time with the trees, some styles left out in turn", errors, styles.to_numpy())
    forests = {f"{COMPILED} new": forest_for(values_of(time.coefficients, "time"), runs, styles)}
    gpu = stored.stored(H200.name).gpu
    time, power = replace(time, gpu=gpu, forests=forests), replace(power, gpu=gpu)
    store_for_all_gpus({f"{COMPILED} time": time, f"{COMPILED} power": power})


def main() -> None:
    rows = rows_of("h200-compiled", "h200-students")
    store(student_runs(cases_of(rows), rows), rows["style"])


if __name__ == "__main__":
    main()
