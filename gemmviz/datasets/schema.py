"""The variables of a dataset of runs, and how rows become one."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from gemmviz.configs import Config
from gemmviz.devices import ARCHITECTURES, Device

FORMAT_VERSION = 1
NAN = math.nan

# Each variable with the value that stands for "not known"; that value's type is the variable's.
PROBLEM: dict[str, Any] = {
    "m": 0, "n": 0, "k": 0, "dtype": "float32", "layout": "", "alpha": NAN, "beta": NAN, "batch": 1,
    "inputs": "random",
}  # fmt: skip
CONFIG_PARAMETERS = (
    "tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "thread_m", "thread_n", "stages", "split_k", "threads",
    "shared_bytes",
)  # fmt: skip
KERNEL: dict[str, Any] = {
    "kernel": "", "config": "", **dict.fromkeys(CONFIG_PARAMETERS, NAN), "registers": NAN, "spill_bytes": NAN,
    "driver_blocks_per_sm": NAN, "kernel_hash": "",
}  # fmt: skip
MEASURED: dict[str, Any] = {
    "time": NAN, "time_spread": NAN, "repeats": NAN, "power": NAN, "power_counter": NAN, "power_time": NAN,
    "power_window": NAN, "power_method": "", "clock": NAN, "temperature": NAN, "throttle": "", "error": NAN,
}  # fmt: skip
OUTCOME: dict[str, Any] = {"status": "ok", "reason": "", "flags": "", "experiment": ""}
DEVICE_FIGURES = ("sms", "clock", "fp32_flops", "fp16_flops", "bandwidth", "l2_bytes", "power_limit")
PROVENANCE: dict[str, Any] = {
    "gpu": "", "gpu_capability": "", **{f"gpu_{figure}": NAN for figure in DEVICE_FIGURES}, "idle_power": NAN,
    "board": "", "driver": "", "compiler": "", "method": "", "date": "", "source": "",
}  # fmt: skip
VARIABLES = PROBLEM | KERNEL | MEASURED | OUTCOME | PROVENANCE


def from_rows(rows: Iterable[Mapping[str, Any]]) -> xr.Dataset:
    """A dataset along `run`. What a row leaves out is not known."""
    rows = list(rows)
    return from_columns({name: [row.get(name, blank) for row in rows] for name, blank in VARIABLES.items()})


def from_columns(columns: Mapping[str, Any]) -> xr.Dataset:
    """A dataset along `run` from equally long columns. A single value stands for every row."""
    count = len(columns["m"])
    variables = {}
    for name, blank in VARIABLES.items():
        values = np.empty(count, object if isinstance(blank, str) else type(blank))
        values[:] = columns.get(name, blank)
        variables[name] = ("run", values)
    return xr.Dataset(variables, attrs={"format_version": FORMAT_VERSION})


def config_fields(config: Config) -> dict[str, Any]:
    known = {name: getattr(config, name) for name in CONFIG_PARAMETERS if config.kernel != "cublas"}
    if not config.thread_m:
        known = {name: value for name, value in known.items() if value}
    elif not config.warp_m:
        del known["warp_m"], known["warp_n"]
    return {"kernel": config.kernel, "config": config.name, **known}


def device_fields(device: Device) -> dict[str, Any]:
    figures = {f"gpu_{figure}": float(getattr(device, figure)) for figure in DEVICE_FIGURES}
    return {"gpu": device.name, "gpu_capability": device.capability, **figures}


def device_of(runs: xr.Dataset) -> Device:
    """The one GPU model that ran all of these rows."""
    names = sorted(set(runs.gpu.values))
    if len(names) != 1:
        raise ValueError(
            f"These runs come from {len(names)} GPU models ({', '.join(names)}), and one is needed: "
            "select it with runs.isel(run=runs.gpu == name)."
        )
    figures = {figure: float(runs[f"gpu_{figure}"].values[0]) for figure in DEVICE_FIGURES}
    capability, sms = str(runs.gpu_capability.values[0]), figures.pop("sms")
    if capability not in ARCHITECTURES or math.isnan(sms):
        raise ValueError(
            f"The limits of GPU {names[0]!r} are not known: pass gpu=gemmviz.Device(...) to read."
        )
    return Device(names[0], capability, int(sms), **figures)
