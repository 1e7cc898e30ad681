"""Fits the coefficients of kernels whose machine code is counted, and stores them beside those for source.

It prints the errors with each style left out in turn. `scores` gives those of the styles that were set aside.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gemmviz.checker.profiling import trace_launch
from gemmviz.models import stored
from gemmviz.models.cases import COMPILED
from gemmviz.models.coefficients import Coefficients
from gemmviz.models.traced import traced_case
from studies.fits.gpus import store_for_all_gpus
from studies.fits.measured import kernels, rows_of
from studies.fits.traced import H200, fits_for, student_runs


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


def main() -> None:
    rows = rows_of("h200-compiled", "h200-students")
    fits, both = fits_for(COMPILED, student_runs(cases_of(rows), rows), rows["style"]), {}
    for name, new in fits.items():
        old = stored.stored(stored.ALL_GPUS).fits[name]
        logs = np.stack([old.coefficients.logs[0], new.coefficients.logs[0]])
        margins, cold = old.margins | {COMPILED: new.margins[COMPILED]}, old.cold_shares | new.cold_shares
        both[name] = replace(
            old, coefficients=Coefficients({"": 0, COMPILED: 1}, logs), margins=margins, cold_shares=cold
        )
    store_for_all_gpus(both)


if __name__ == "__main__":
    main()
