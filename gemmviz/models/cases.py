"""Runs and queries in the one form that the models read: equally long columns, a row for each case."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from gemmviz.datasets.schema import CONFIG_PARAMETERS, COUNTERS, holds_runs, upgraded
from gemmviz.datasets.selection import doubtful_power, energy_of, plainly_measured, well_measured
from gemmviz.dtypes import DTYPES, item_bytes, on_tensor_cores
from gemmviz.families import Family, has_trait
from gemmviz.problem import IDENTITY

Columns = dict[str, Any]

PROBLEM_COLUMNS = ("m", "n", "k", "dtype", "layout", "alpha", "beta", "batch", "cache")
QUERY_COLUMNS = (*PROBLEM_COLUMNS, "config")
COUNTS = ("instructions", "shared_wavefronts", "global_wavefronts", "l2_bytes", "dram_bytes")
BUSY = ("issue_busy", "shared_busy", "global_busy", "l2_busy", "dram_busy", "tensor_busy")
MEASURED = ("time", "sustained_time", "power", "energy", *COUNTS, *BUSY)
KERNEL_NUMBERS = (*CONFIG_PARAMETERS, "registers", "spill_bytes")
# Alpha changes no work, beta only whether C is read, and an unknown layout counts as nn.
_STAND_INS = {"alpha": (), "beta": ("reads_c",), "layout": ("a_transposed", "b_transposed")}


def take(columns: Columns, rows: np.ndarray | list[int]) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def joined(*parts: Columns) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number, and the different keys. A single prediction would spend a third of its time here."""
    if len(keys) == 1:
        return np.zeros(1, int), keys
    codes, different = pd.factorize(keys)  # giving a missing key a number takes twice as long
    return pd.factorize(keys, use_na_sentinel=False) if (codes < 0).any() else (codes, different)


def look_up(keys: np.ndarray, value_of: Callable[..., object], dtype: DTypeLike = float) -> np.ndarray:
    """`value_of` each key, asked only once for each different one."""
    codes, different = factorize(keys)
    return np.array([value_of(key) for key in different], dtype)[codes]


def marked(names: np.ndarray, where: np.ndarray, mark: str) -> np.ndarray:
    names = names.astype(object)
    names[where] = look_up(names[where], lambda name: f"{name} {mark}", object)
    return names


def with_trait(cases: Columns, trait: Callable[[Family], bool]) -> np.ndarray:
    """Whether each case's family has the trait."""
    return look_up(cases["kernel"], lambda kernel: has_trait(kernel, trait), bool)


def usable(runs: xr.Dataset) -> xr.Dataset:
    """The runs that a model learns from: the successful ones on random matrices."""
    if not holds_runs(runs):
        raise ValueError("A model is fitted to a dataset of runs: get one from gemmviz.load or gemmviz.read.")
    runs = upgraded(runs.expand_dims("run") if runs.time.ndim == 0 else runs)
    return runs.isel(run=np.flatnonzero(well_measured(runs)))


def plain_runs(runs: xr.Dataset) -> xr.Dataset:
    """Of those, the single products with a warm cache, on all SMs."""
    runs = usable(runs)
    return runs.isel(run=np.flatnonzero(plainly_measured(runs)))


def cases_of(runs: xr.Dataset) -> Columns:
    texts = ("dtype", "layout", "inputs", "cache", "kernel", "config")
    cases = {name: runs[name].values.astype(object) for name in texts}
    for name in ("m", "n", "k", "alpha", "beta", "batch", "sm_partition", *KERNEL_NUMBERS, "time", "power"):
        cases[name] = runs[name].values.astype(float)
    powered = np.isfinite(cases["power"]) & (cases["power"] > 0)
    cases["power_doubted"] = powered & doubtful_power(runs)
    cases["power"][~powered] = np.nan
    cases["energy"] = np.where(powered, energy_of(runs), np.nan)
    cases["sustained_time"] = cases["energy"] / cases["power"]
    cases |= {name: runs[name].values for name in (*COUNTS, *BUSY) if name in COUNTERS}
    of_a_wavefront = runs.l1_busy.values / (cases["shared_wavefronts"] + cases["global_wavefronts"])
    cases |= {
        f"{space}_busy": of_a_wavefront * cases[f"{space}_wavefronts"] for space in ("shared", "global")
    }
    return with_storage(cases)


def with_trusted_power(cases: Columns) -> Columns:
    return cases | {
        name: np.where(cases["power_doubted"], np.nan, cases[name])
        for name in ("power", "energy", "sustained_time")
    }


def with_storage(cases: Columns) -> Columns:
    """Adds how the matrices lie in memory. An unknown layout counts as nn, and an unknown beta as 0."""
    a_transposed = look_up(cases["layout"], lambda layout: layout[:1] == "t", bool)
    b_transposed = look_up(cases["layout"], lambda layout: layout[1:] == "t", bool)
    item = look_up(cases["dtype"], item_bytes)
    result_item = look_up(
        cases["dtype"], lambda name: item_bytes(DTYPES[name].result if name in DTYPES else name)
    )
    return cases | {
        "item": item,
        "result_item": result_item,
        "cold": cases["cache"] == "cold",
        "tensor": look_up(cases["dtype"], on_tensor_cores, bool),
        "a_transposed": a_transposed,
        "b_transposed": b_transposed,
        "a_alignment": alignment_of(np.where(a_transposed, cases["m"], cases["k"]) * item),
        "b_alignment": alignment_of(np.where(b_transposed, cases["k"], cases["n"]) * item),
        "c_alignment": alignment_of(cases["n"] * result_item),
        "reads_c": np.abs(cases["beta"]) > 0,
    }


def alignment_of(size: np.ndarray) -> np.ndarray:
    """The largest power of two that divides a size in bytes."""
    whole = size.astype(np.int64)
    return (whole & -whole).astype(float)


def identity(cases: Columns) -> list[np.ndarray]:
    """What makes two runs repeats of one operation."""
    return [cases[column] for name in IDENTITY for column in _STAND_INS.get(name, (name,))]


def distinct(cases: Columns) -> Columns:
    """Each operation once, with the medians of its runs, so that repeats do not pass for more evidence."""
    table = pd.DataFrame({name: cases[name] for name in MEASURED})
    operation = (
        table.groupby([pd.Series(column) for column in identity(cases)], sort=False).ngroup().to_numpy()
    )
    medians = table.groupby(operation).median()
    return take(cases, np.unique(operation, return_index=True)[1]) | {
        name: medians[name].to_numpy() for name in table.columns
    }


def shape_codes(cases: Columns) -> np.ndarray:
    """One number for all shapes whose m, n and k each round to the same half power of two."""
    m, n, k = (np.round(2 * np.log2(cases[size])).astype(np.int64) for size in "mnk")
    return (m * 256 + n) * 256 + k


def shape_groups(cases: Columns) -> np.ndarray:
    """Those numbers, counted from 0."""
    return np.unique(shape_codes(cases), return_inverse=True)[1]


def families(cases: Columns) -> np.ndarray:
    """Such as "cublas float16": the kernels that share coefficients."""
    kernel_codes, kernels = factorize(cases["kernel"])
    dtype_codes, dtypes = factorize(cases["dtype"])
    names = np.array([[_family_name(kernel, dtype) for dtype in dtypes] for kernel in kernels], object)
    return names[kernel_codes, dtype_codes]


def _family_name(kernel: str, dtype: str) -> str:
    """Our kernels run the same code in both 16-bit types."""
    same_code = dtype == "bfloat16" and has_trait(kernel, lambda family: family.in_numba)
    return f"{kernel} {'float16' if same_code else dtype}"
