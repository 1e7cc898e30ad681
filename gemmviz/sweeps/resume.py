"""Which cases a dataset already holds, and which of its rows no longer stand."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from gemmviz.gpu.case import Case
from gemmviz.problem import IDENTITY, Row

_STALE = "the kernel's compiled code has changed since this was measured"


def _operation(case: Case) -> tuple[str | float, ...]:
    identity = case.identity
    return tuple(identity[name] for name in IDENTITY)


def _operations(runs: xr.Dataset) -> list[tuple[str | float, ...]]:
    return list(zip(*(runs[name].values.tolist() for name in IDENTITY), strict=True))


def note_cap(row: Row, time_cap: float) -> Row:
    """A skipped row says under which cap, so that a sweep with a higher one measures it."""
    if row.get("status") != "skipped":
        return row
    return row | {"reason": f"{row.get('reason', '')} (time_cap={time_cap})"}


def _cap(reason: str) -> float:
    noted = re.search(r"\(time_cap=([\d.e+-]+)\)$", reason)
    return float(noted[1]) if noted else math.inf


def resume(runs: xr.Dataset, hashes: Mapping[Case, str], time_cap: float) -> tuple[xr.Dataset, list[Case]]:
    """The runs, with those of changed kernels marked stale, and the cases that are still to measure."""
    current = {_operation(case): kernel_hash for case, kernel_hash in hashes.items()}
    columns = (runs[name].values for name in ("experiment", "power_method", "kernel_hash", "status"))
    reasons = runs.reason.values
    asked = {(_operation(case), case.experiment, case.power): case for case in hashes}
    finished, (changed, retried) = set(), np.zeros((2, runs.sizes["run"]), bool)
    for row, (operation, experiment, method, old, status) in enumerate(
        zip(_operations(runs), *columns, strict=True)
    ):
        if status == "stale":
            continue
        # No hash now means that the kernel cannot be built here, which says nothing against the row.
        changed[row] = current.get(operation, "") not in ("", old)
        identity = (operation, experiment, bool(method))
        over_a_lower_cap = status == "skipped" and _cap(reasons[row]) < time_cap
        never_built = status == "failed" and not old  # the compiler may be there now
        retried[row] = identity in asked and (over_a_lower_cap or never_built)
        if not changed[row] and not retried[row]:
            finished.add(identity)
    changed &= ~retried
    if changed.any():
        runs = runs.copy(deep=True)
        runs.status.values[changed], runs.reason.values[changed] = "stale", _STALE
    if retried.any():
        runs = runs.isel(run=~retried)
    return runs, [case for identity, case in asked.items() if identity not in finished]


def uncounted(runs: xr.Dataset, cases: Sequence[Case]) -> dict[int, Case]:
    """The ok rows that still lack the counters which their cases ask for."""
    asked = {(_operation(case), case.experiment, case.power): case for case in cases if case.counters}
    lacking = np.flatnonzero((runs.status.values == "ok") & np.isnan(runs.instructions.values))
    rows = runs.isel(run=lacking)
    keys = zip(_operations(rows), rows.experiment.values, rows.power_method.values != "", strict=True)
    return {row: asked[key] for row, key in zip(lacking.tolist(), keys, strict=True) if key in asked}
