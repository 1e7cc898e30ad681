"""Which cases a dataset already holds, and which of its rows no longer stand."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from gemmviz.gpu.case import Case
from gemmviz.problem import Problem

_OPERATION = (*(field.name for field in fields(Problem)), "config")
_STALE = "the kernel's compiled code has changed since this was measured"


def _operation(case: Case) -> tuple[Any, ...]:
    return (*vars(case.problem).values(), case.config.name)


def resume(runs: xr.Dataset, hashes: Mapping[Case, str]) -> tuple[xr.Dataset, list[Case]]:
    """The runs, with those of changed kernels marked stale, and the cases that are still to measure."""
    current = {_operation(case): kernel_hash for case, kernel_hash in hashes.items()}
    operations = zip(*(runs[name].values.tolist() for name in _OPERATION), strict=True)
    columns = (runs[name].values for name in ("experiment", "power_method", "kernel_hash", "status"))
    finished, changed = set(), np.zeros(runs.sizes["run"], bool)
    for row, (operation, experiment, method, old, status) in enumerate(
        zip(operations, *columns, strict=True)
    ):
        if status == "stale":
            continue
        # No hash now means that the kernel cannot be built here, which says nothing against the row.
        changed[row] = current.get(operation, "") not in ("", old)
        if not changed[row]:
            finished.add((operation, experiment, bool(method)))
    if changed.any():
        runs = runs.copy(deep=True)
        runs.status.values[changed], runs.reason.values[changed] = "stale", _STALE
    return runs, [case for case in hashes if (_operation(case), case.experiment, case.power) not in finished]
