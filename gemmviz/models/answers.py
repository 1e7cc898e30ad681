"""From an estimator's logs to the labelled dataset that a user gets."""

import numpy as np
import xarray as xr

from gemmviz.analysis.occupancy import occupancy
from gemmviz.devices import Device
from gemmviz.models.cases import BUSY, COUNTS, QUERY_COLUMNS, Columns
from gemmviz.models.evidence import RUNS

UNITS = {
    "time": "s",
    "sustained_time": "s",
    "quantising_time": "s",
    "power": "W",
    "energy": "J",
    "tflops": "TFLOP/s",
    "l2_bytes": "B",
    "dram_bytes": "B",
}


def predictions(cases: Columns, found: Columns, distance: np.ndarray) -> Columns:
    """`distance` is the margin that lying outside the runs adds."""
    unknown = np.full(len(distance), np.nan)
    time, margin = found["time"], np.hypot(found["time_margin"], distance)
    fastest = np.maximum(time - margin, found.get("least_time", -np.inf))
    power, low, high, sustained = (
        found.get(name, unknown) for name in ("power", "power_low", "power_high", "sustained_time")
    )
    sustained_margin = np.hypot(margin, found.get("stretch_margin", 0))
    energy_margin = np.hypot(sustained_margin, np.maximum(high - power, power - low))
    work = np.log(2e-12 * cases["batch"] * cases["m"] * cases["n"] * cases["k"])
    logs = {
        "time": (time, fastest, time + margin),
        "power": (power, low, high),
        "energy": (sustained + power, sustained + power - energy_margin, sustained + power + energy_margin),
        "tflops": (work - time, work - time - margin, work - fastest),
    }
    table = {
        name + suffix: np.exp(value)
        for name, values in logs.items()
        for suffix, value in zip(("", "_low", "_high"), values, strict=True)
    }
    table |= {"sustained_time": np.exp(sustained), "correction": np.exp(found.get("correction", unknown))}
    # The paper's models rest on runs, and predict nothing that those do not test.
    usual = {
        "quantising_time": np.zeros(len(time)),
        "basis": np.full(len(time), RUNS, object),
        "time_tested": np.isfinite(time),
        "power_tested": np.isfinite(power),
    }
    table |= {name: found.get(name, value) for name, value in usual.items()}
    return table | {"bound": found["bound"]} | {name: found.get(name, unknown) for name in (*COUNTS, *BUSY)}


def resources(cases: Columns, device: Device | None) -> Columns:
    table = {name: cases[name] for name in ("registers", "shared_bytes")}
    table["registers_estimated"] = cases.get("registers_estimated", np.zeros(len(cases["m"]), bool))
    launch = np.array([cases[name] for name in ("threads", "registers", "shared_bytes")])
    known = (launch[0] > 0) & (launch >= 0).all(0)
    table["blocks_per_sm"], table["occupancy"] = np.full((2, len(known)), np.nan)
    if device and known.any():
        resident = occupancy(device, *np.ceil(launch[:, known]))
        table["blocks_per_sm"][known], table["occupancy"][known] = resident.blocks_per_sm, resident.fraction
    return table


def dataset(
    cases: Columns, table: Columns, shape: tuple[int, ...], grid: xr.DataArray | None = None
) -> xr.Dataset:
    dims: tuple[object, ...] = (
        ("case",) if len(shape) == 1 else tuple(f"case_{axis}" for axis in range(len(shape)))
    )
    labels = {}
    if grid is not None and grid.shape == shape:
        dims, labels = grid.dims, {name: grid[name].variable for name in grid.indexes}
    query = {name: cases[name] for name in QUERY_COLUMNS}
    query |= {size: cases[size].astype(np.int64) for size in ("m", "n", "k", "batch")}
    variables = {
        name: xr.Variable(dims, values.reshape(shape), fastpath=True)
        for name, values in (query | table).items()
    }
    for name in query.keys() & dims:  # such a coordinate labels its dimension, and so has no other
        variables[name] = variables[name].isel({dim: 0 for dim in dims if dim != name})
    coords = {name: variables.pop(name) for name in query}
    return xr.Dataset(variables, coords | labels)


def labelled(answer: xr.Dataset, **attrs: str) -> xr.Dataset:
    for name, variable in answer.variables.items():
        if unit := UNITS.get(str(name).removeprefix("total_").removesuffix("_low").removesuffix("_high")):
            variable.attrs["units"] = unit
    answer.attrs |= attrs
    return answer
