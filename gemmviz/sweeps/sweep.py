"""`gemmviz.sweep`: from what a user asks for to cases, and on to the GPU."""

import math
import re
import time
from collections.abc import Iterable
from itertools import product
from numbers import Real
from typing import Any

import xarray as xr

from gemmviz.configs import Config, parse_config
from gemmviz.datasets.files import PathLike
from gemmviz.gpu.case import Case
from gemmviz.problem import Problem, parse_dtype
from gemmviz.sweeps.runner import TIME_CAP, run_cases
from gemmviz.sweeps.worker import gpu_meter


def sweep(
    shapes: Any = None,
    configs: Any = None,
    path: PathLike | None = None,
    *,
    dtype: Any = None,
    layouts: str | Iterable[str] | None = None,
    power: bool = False,
    preset: str | None = None,
    experiments: str | Iterable[str] | None = None,
    budget: float | None = None,
    time_cap: float = TIME_CAP,
    client: Any = None,
) -> xr.Dataset:
    """Measures each config on each shape, or a preset, into `path`, and gives all the runs there.

    A shape is (m, n, k), or one size for a cube. A config runs in its own dtype, and cuBLAS in `dtype`.
    What `path` already holds is not measured again. `budget` is for the whole call and `time_cap` for a row,
    in seconds. `client` is a Dask client or a scheduler's address, with one worker for each GPU.
    """
    deadline = time.monotonic() + (math.inf if budget is None else _seconds("budget", budget))
    time_cap = _seconds("time_cap", time_cap)
    if path is None:
        raise ValueError('A sweep needs a file to write: pass path="runs.nc".')
    references: list[Case] = []
    if preset is None:
        if experiments is not None:
            raise ValueError("experiments selects from a preset: name one, or leave experiments out.")
        cases = _grid(shapes, configs, dtype, layouts, power)
    elif power or any(given is not None for given in (shapes, configs, dtype, layouts)):
        raise ValueError("A preset fixes its shapes, configs, dtype, layouts and power: leave them out.")
    else:
        cases, references = _preset(preset, experiments)

    from gemmviz.gpu.estimate import expected_seconds

    return run_cases(
        cases,
        path,
        gpu_meter,
        expected_seconds,
        references=references,
        deadline=deadline,
        time_cap=time_cap,
        client=client,
    )


def _seconds(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {value!r}.")
    return float(value)


def _several(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return list(given) if isinstance(given, Iterable) else [] if given is None else [given]


def _shape(shape: Any) -> list[Any]:
    if isinstance(shape, str):
        sizes = [int(size) if size.isdecimal() else size for size in re.split("[x×]", shape.lower())]
    else:
        sizes = _several(shape)
    if len(sizes) not in (1, 3):
        raise ValueError(f"A shape is (m, n, k), MxNxK or one size for a cube, not {shape!r}.")
    return sizes * (3 // len(sizes))


def _dtype(config: Config, asked: Any) -> str:
    dtype = (config.dtype or "float32") if asked is None else parse_dtype(asked)
    if config.dtype not in (None, dtype):
        raise ValueError(f"{config} computes in {config.dtype}, not {dtype}: leave out the config or dtype.")
    return dtype


def _grid(shapes: Any, configs: Any, dtype: Any, layouts: Any, power: bool) -> list[Case]:
    if isinstance(shapes, tuple) and len(shapes) == 3 and all(isinstance(size, Real) for size in shapes):
        shapes = [shapes]
    sizes = [_shape(shape) for shape in _several(shapes)]
    kernels = [parse_config(config) for config in _several(configs)]
    if not sizes or not kernels:
        raise ValueError("Nothing to measure: give shapes and configs, or a preset such as quick.")
    return [
        Case(Problem(m, n, k, _dtype(config, dtype), layout), config, bool(power))
        for (m, n, k), config, layout in product(sizes, kernels, _several(layouts) or ["nn"])
    ]


def _preset(name: str, experiments: Any) -> tuple[list[Case], list[Case]]:
    from gemmviz.sweeps.presets import PRESETS, reference_cases

    if name not in PRESETS:
        raise ValueError(f"Unknown preset {name!r}: use one of {', '.join(PRESETS)}.")
    cases = PRESETS[name]()
    known = {case.experiment for case in cases}
    wanted = set(_several(experiments)) or known
    if unknown := wanted - known:
        raise ValueError(f"Preset {name} has no experiment {min(unknown)!r}: use {', '.join(sorted(known))}.")
    return [case for case in cases if case.experiment in wanted], reference_cases()
