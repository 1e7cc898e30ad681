"""The variables of a dataset of runs, and how rows become one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gemmviz.configs import Config
from gemmviz.devices import ARCHITECTURES, FIGURES, Architecture, Device, as_listed
from gemmviz.families import OWN
from gemmviz.problem import CACHES, Row

FORMAT_VERSION = 2
NAN = math.nan
UNNAMED_CONFIG = "unknown"  # of a table that names no kernel


# Each variable with the value that stands for "not known"; that value's type is the variable's.
PROBLEM: Row = {
    "m": 0, "n": 0, "k": 0, "dtype": "float32", "layout": "", "alpha": NAN, "beta": NAN, "batch": 1,
    "inputs": "random", "cache": "warm", "sm_partition": 0,
}  # fmt: skip
CONFIG_PARAMETERS = (
    "tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "thread_m", "thread_n", "stages", "split_k", "threads",
    "shared_bytes",
)  # fmt: skip
KERNEL: Row = {
    "kernel": "", "config": "", **dict.fromkeys(CONFIG_PARAMETERS, NAN), "registers": NAN, "spill_bytes": NAN,
    "driver_blocks_per_sm": NAN, "kernel_hash": "",
}  # fmt: skip
MEASURED: Row = {
    "time": NAN, "time_spread": NAN, "repeats": NAN, "power": NAN, "power_counter": NAN, "power_time": NAN,
    "power_window": NAN, "power_method": "", "clock": NAN, "temperature": NAN, "throttle": "", "error": NAN,
}  # fmt: skip
COUNTERS: Row = dict.fromkeys(
    """instructions shared_wavefronts global_wavefronts bank_conflicts l2_bytes dram_bytes achieved_occupancy
    issue_busy fma_busy tensor_busy l1_busy l2_busy dram_busy counted_time""".split(),
    NAN,
)
OUTCOME: Row = {"status": "ok", "reason": "", "flags": "", "experiment": ""}
_LIMITS = tuple(field.name for field in fields(Architecture))
PROVENANCE: Row = {
    "gpu": "", "gpu_capability": "", **{f"gpu_{figure}": NAN for figure in (*FIGURES, *_LIMITS)},
    "idle_power": NAN, "board": "", "driver": "", "compiler": "", "method": "", "date": "", "source": "",
}  # fmt: skip
VARIABLES = PROBLEM | KERNEL | MEASURED | COUNTERS | OUTCOME | PROVENANCE
# Those that every dataset of runs has. `completed` supplies the rest.
FORMAT_1 = frozenset(
    """m n k dtype layout alpha beta batch inputs kernel config tile_m tile_n tile_k warp_m warp_n thread_m
    thread_n stages split_k threads shared_bytes registers spill_bytes driver_blocks_per_sm kernel_hash time
    time_spread repeats power power_counter power_time power_window power_method clock temperature throttle
    error status reason flags experiment gpu gpu_capability gpu_sms gpu_clock gpu_fp32_flops gpu_fp16_flops
    gpu_bandwidth gpu_l2_bytes gpu_power_limit idle_power board driver compiler method date source""".split()
)


def from_rows(rows: Iterable[Mapping[str, str | float]]) -> xr.Dataset:
    """A dataset along `run`. What a row leaves out is not known."""
    rows = list(rows)
    return from_columns({name: [row.get(name, blank) for row in rows] for name, blank in VARIABLES.items()})


def from_columns(columns: Mapping[str, ArrayLike]) -> xr.Dataset:
    """A dataset along `run` from equally long columns. A single value stands for every row."""
    shape = np.shape(columns["m"])
    variables = {
        name: ("run", _column(name, columns.get(name, blank), shape)) for name, blank in VARIABLES.items()
    }
    return xr.Dataset(variables, attrs={"format_version": FORMAT_VERSION})


def _column(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    blank = VARIABLES[name]
    column = np.empty(shape, object if isinstance(blank, str) else type(blank))
    column[...] = values
    return column


def holds_runs(dataset: object) -> bool:
    return isinstance(dataset, xr.Dataset) and FORMAT_1 <= set(dataset.variables)


def completed(runs: xr.Dataset) -> xr.Dataset:
    """The runs with the variables that came after format 1. Runs of that time had a warm cache."""
    dims, shape = runs.status.dims, runs.status.shape
    missing = [name for name in VARIABLES if name not in runs.variables]
    return runs.assign({name: (dims, _column(name, VARIABLES[name], shape)) for name in missing})


def upgraded(runs: xr.Dataset) -> xr.Dataset:
    """Completed, after any variable of the user's whose name the schema has since taken becomes own_NAME."""
    for name in VARIABLES.keys() - FORMAT_1:
        if name in runs.variables and not _means_ours(name, runs):
            own = f"own_{name}"
            while own in runs.variables:
                own = f"own_{own}"
            runs = runs.rename({name: own})
    return completed(runs)


def _means_ours(name: str, runs: xr.Dataset) -> bool:
    variable = runs.variables[name]
    if variable.dims != runs.status.dims:
        return False
    if name == "cache":
        return set(variable.values.flat) <= set(CACHES)
    return variable.dtype.kind in "iuf"


def config_fields(config: Config) -> Row:
    if config.family is OWN:  # its tiles are not known
        return {"kernel": config.kernel, "config": config.name, "threads": config.threads}
    known = {name: getattr(config, name) for name in CONFIG_PARAMETERS if not config.family.is_library}
    if not config.thread_m:
        known = {name: value for name, value in known.items() if value}
    elif not config.warp_m:
        del known["warp_m"], known["warp_n"]
    return {"kernel": config.kernel, "config": config.name, **known}


def device_fields(device: Device) -> Row:
    figures = {f"gpu_{figure}": float(getattr(device, figure)) for figure in FIGURES}
    if device.limits:
        figures |= {f"gpu_{limit}": float(value) for limit, value in asdict(device.limits).items()}
    return {"gpu": device.name, "gpu_capability": device.capability, **figures}


def device_of(runs: xr.Dataset) -> Device:
    """The one GPU model that ran all of these rows."""
    names = sorted(set(runs.gpu.values))
    if len(names) != 1:
        raise ValueError(
            f"These runs come from {len(names)} GPU models ({', '.join(names)}), and one is needed: "
            "select it with runs.isel(run=runs.gpu == name)."
        )
    runs = upgraded(runs)
    first = runs.isel(run=0)
    # Rows of format 1 lack the newer types' peaks, which later rows of the same GPU have.
    stated_figures = runs[[f"gpu_{figure}" for figure in FIGURES]].to_dataframe().bfill().iloc[0]
    figures = dict(zip(FIGURES, map(float, stated_figures), strict=True))
    capability, sms = str(first.gpu_capability.item()), figures.pop("sms")
    stated = [float(first[f"gpu_{limit}"]) for limit in _LIMITS]
    limits = None if math.isnan(sum(stated)) else Architecture(*map(int, stated))
    if (capability not in ARCHITECTURES and limits is None) or math.isnan(sms):
        raise ValueError(
            f"The limits of GPU {names[0]!r} are not known: pass gpu=gemmviz.Device(...) to read."
        )
    return Device(names[0], capability, int(sms), limits=limits, base=None, **figures)


def stated_device(runs: xr.Dataset) -> Device | None:
    """The one GPU that the runs describe, if they do, with the list's figures wherever they agree."""
    try:
        return as_listed(device_of(runs))
    except ValueError:
        if len(set(runs.gpu.values)) > 1:
            raise
        return None
