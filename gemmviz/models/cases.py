"""Runs and queries in the one form that the models read: equally long columns, a row for each case."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.datasets.schema import CONFIG_PARAMETERS, VARIABLES
from gemmviz.problem import ITEM_BYTES

Columns = dict[str, Any]

PROBLEM_COLUMNS = ("m", "n", "k", "dtype", "layout", "alpha", "beta")
KERNEL_NUMBERS = (*CONFIG_PARAMETERS, "registers", "spill_bytes")
_ITEM_BYTES = ITEM_BYTES | {"bfloat16": 2, "float64": 8, "int8": 1}  # imported runs can have others


def take(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def look_up(keys: Any, value_of: Any, dtype: Any = float) -> Any:
    """`value_of` each key, asked only once for each different one."""
    codes, different = pd.factorize(keys, use_na_sentinel=False)
    return np.array([value_of(key) for key in different], dtype)[codes]


def usable(runs: xr.Dataset) -> xr.Dataset:
    """The runs that a model learns from: successful single products of random matrices, on one GPU model."""
    if not isinstance(runs, xr.Dataset) or not set(VARIABLES) <= set(runs.variables):
        raise ValueError("A model is fitted to a dataset of runs: get one from gemmviz.load or gemmviz.read.")
    if runs.time.ndim == 0:
        runs = runs.expand_dims("run")
    time, sizes = runs.time.values, np.minimum.reduce([runs[size].values for size in "mnk"])
    keep = (runs.status.values == "ok") & (runs.inputs.values == "random") & (runs.batch.values == 1)
    return runs.isel(run=np.flatnonzero(keep & np.isfinite(time) & (time > 0) & (sizes > 0)))


def cases_of(runs: xr.Dataset) -> Columns:
    cases = {name: runs[name].values.astype(object) for name in ("dtype", "layout", "kernel", "config")}
    for name in ("m", "n", "k", "alpha", "beta", *KERNEL_NUMBERS, "time", "power"):
        cases[name] = runs[name].values.astype(float)
    cases["power"][~(np.isfinite(cases["power"]) & (cases["power"] > 0))] = np.nan
    # Near the power limit the clock drops, so a launch can take longer in the power window than when timed.
    window_time = runs.power_time.values
    cases["energy"] = cases["power"] * np.where(window_time > 0, window_time, cases["time"])
    return with_storage(cases)


def with_storage(cases: Columns) -> Columns:
    """Adds how the matrices lie in memory. An unknown layout counts as nn, and an unknown beta as 0."""
    a_transposed = look_up(cases["layout"], lambda layout: layout[:1] == "t", bool)
    b_transposed = look_up(cases["layout"], lambda layout: layout[1:] == "t", bool)
    item = look_up(cases["dtype"], lambda dtype: _ITEM_BYTES.get(dtype, 4))
    return cases | {
        "item": item,
        "a_transposed": a_transposed,
        "b_transposed": b_transposed,
        "a_alignment": _alignment(np.where(a_transposed, cases["m"], cases["k"]) * item),
        "b_alignment": _alignment(np.where(b_transposed, cases["k"], cases["n"]) * item),
        "c_alignment": _alignment(cases["n"] * item),
        "reads_c": np.abs(cases["beta"]) > 0,
    }


def _alignment(row_bytes: Any) -> Any:
    """The largest power of two that divides the bytes in a stored row."""
    whole = row_bytes.astype(np.int64)
    return (whole & -whole).astype(float)


def identity(cases: Columns) -> list[Any]:
    """What makes two runs the same operation. Alpha does not, and of beta only whether C is read."""
    return [
        cases[name] for name in ("m", "n", "k", "config", "dtype", "a_transposed", "b_transposed", "reads_c")
    ]


def distinct(cases: Columns) -> Columns:
    """Each operation once, with the medians of its runs, so that repeats do not pass for more evidence."""
    table = pd.DataFrame({name: cases[name] for name in ("time", "power", "energy")})
    operation = (
        table.groupby([pd.Series(column) for column in identity(cases)], sort=False).ngroup().to_numpy()
    )
    medians = table.groupby(operation).median()
    return take(cases, np.unique(operation, return_index=True)[1]) | {
        name: medians[name].to_numpy() for name in table.columns
    }


def shape_groups(cases: Columns) -> Any:
    """One number for all shapes whose m, n and k each round to the same half power of two."""
    m, n, k = (np.round(2 * np.log2(cases[size])).astype(np.int64) for size in "mnk")
    return np.unique((m * 256 + n) * 256 + k, return_inverse=True)[1]


def families(cases: Columns) -> Any:
    """Such as "cublas float16": the kernels that share coefficients."""
    kernel_codes, kernels = pd.factorize(cases["kernel"])
    dtype_codes, dtypes = pd.factorize(cases["dtype"])
    names = np.array([[f"{kernel} {dtype}" for dtype in dtypes] for kernel in kernels], object)
    return names[kernel_codes, dtype_codes]
