"""Finds the rows that are faster than their GPU can be."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.datasets.selection import well_measured
from gemmviz.devices import DEVICES
from gemmviz.dtypes import DTYPES, PEAKS
from gemmviz.families import FAMILIES, PARTS_PRODUCTS

_BOOST = 1.15  # a card may run above the clock of its rated figures
_GEFORCE_SUMS = 2  # with FP16 sums, its tensor cores are twice as fast as listed
_FOUR_BITS = 4  # times the best listed peak: the most that a type can reach of which we know no peak
_CAUSES = (
    "the timer did not wait for the GPU (synchronise before it is read); the unit of time is wrong; the type "
    "is not {dtype} (pass dtype=); or the GPU is another"
)


def mark_impossible_speeds(runs: xr.Dataset, name: str, lines: np.ndarray) -> None:
    m, n, k, batch, time = (runs[column].values.astype(float) for column in ("m", "n", "k", "batch", "time"))
    item = pd.Series(runs.dtype.values).map({name: dtype.bytes for name, dtype in DTYPES.items()}).values
    with np.errstate(all="ignore"):
        speed, peak = 2 * m * n * k * batch / time, _peak(runs)
        traffic = (item * k * (m + n) - runs.gpu_l2_bytes.values) / time  # a batch may share an operand
    too_fast, bandwidth = speed > _BOOST * peak, runs.gpu_bandwidth.values
    rows = np.flatnonzero(well_measured(runs) & (too_fast | (traffic > _BOOST * bandwidth)))
    for row in rows:
        excess = (
            f"{speed[row] / 1e12:,.0f} TFLOP/s, and the peak is {peak[row] / 1e12:,.0f}"
            if too_fast[row]
            else f"{traffic[row] / 1e9:,.0f} GB/s, and the peak is {bandwidth[row] / 1e9:,.0f}"
        )
        causes = _CAUSES.format(dtype=runs.dtype.values[row])
        runs.reason.values[row] = f"line {lines[row]}: it needs {excess}. Most likely {causes}"
    runs.status.values[rows] = "impossible"
    runs["flags"].values[rows] = [f"{flags},past-peak".lstrip(",") for flags in runs["flags"].values[rows]]
    if len(rows):
        warnings.warn(
            f"{len(rows):,} of {len(lines):,} rows of {name} are faster than the GPU's peak, so they get the "
            f'status "impossible" and no model learns from them. The others may share the cause. See '
            f"{runs.reason.values[rows[np.argmax(speed[rows])]]}.",
            stacklevel=5,
        )


def _peak(runs: xr.Dataset) -> np.ndarray:
    """FLOP/s in each row's type. An unlisted GPU is taken to be no faster than the fastest listed one."""
    unlisted = np.isnan(runs.gpu_fp32_flops.values)
    peaks = {
        peak: np.where(
            unlisted, np.nanmax([getattr(gpu, peak) for gpu in DEVICES.values()]), runs[f"gpu_{peak}"]
        )
        for peak in PEAKS
    }
    result = _FOUR_BITS * np.fmax.reduce(list(peaks.values()))
    result[np.isnan(peaks["fp16_flops"])] = np.nan
    geforce = pd.Series(runs.gpu.values).str.contains(r"RTX \d0[5-9]0").to_numpy(bool)
    for name, dtype in DTYPES.items():
        known = (runs.dtype.values == name) & (peaks.get(dtype.peak, np.nan) > 0)
        doubled = geforce & (name in ("float16", "float8_e4m3fn"))
        result[known] = (peaks.get(dtype.peak, np.nan) * np.where(doubled, _GEFORCE_SUMS, 1))[known]
    in_parts = pd.Series(runs.kernel.values).isin([name for name, x in FAMILIES.items() if x.splits_floats])
    return np.where(in_parts, peaks["bf16_flops"] / PARTS_PRODUCTS, result)
