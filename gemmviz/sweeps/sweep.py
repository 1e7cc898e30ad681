"""`gemmviz.sweep`: from what a user asks for to cases, and on to the GPU."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from gemmviz.configs import Config, parse_config
from gemmviz.datasets.files import PathLike
from gemmviz.dtypes import DTYPES, parse_dtype
from gemmviz.gpu.case import Case
from gemmviz.gpu.estimate import expected_seconds
from gemmviz.problem import Problem, parse_cache
from gemmviz.shapes import Shape, parse_shapes, parse_typed_size
from gemmviz.sweeps.plans import read_plan
from gemmviz.sweeps.presets import PRESETS, reference_cases
from gemmviz.sweeps.runner import TIME_CAP, run_cases
from gemmviz.sweeps.worker import gpu_meter

if TYPE_CHECKING:
    from distributed import Client

    from gemmviz.gpu.own import Launcher


def sweep(
    shapes: object = None,
    configs: object = None,
    path: PathLike | None = None,
    *,
    kernels: Mapping[str, tuple[object, "Launcher"]] | None = None,
    dtype: object = None,
    layouts: str | Iterable[str] | None = None,
    batch: object = None,
    cache: object = None,
    sms: object = None,
    power: bool = False,
    counters: bool = False,
    preset: PathLike | None = None,
    experiments: str | Iterable[str] | None = None,
    budget: float | None = None,
    time_cap: float = TIME_CAP,
    client: "Client | str | None" = None,
) -> xr.Dataset:
    """Measures each config on each shape into a file, and gives all the runs in it. Needs a GPU.

    What the file already holds is not measured again, so the same call resumes an unfinished sweep.

    Parameters
    ----------
    shapes, configs
        Lists of shapes and of configs' names. A shape is (m, n, k), or one size for a cube.
    path
        The dataset to write or to add to.
    kernels
        Your own, as {name: (kernel, launch)}, where `launch(m, n, k)` gives (grid, block).
    dtype
        The number type. By default each config runs in its own.
    layouts, batch, cache, sms
        One value or several each: "nn", "nt", "tn" or "tt"; the products in a launch; "warm" or "cold"; and
        how many of the GPU's SMs to run on.
    power, counters
        Whether to read the power, and Nsight Compute's counters, too.
    preset, experiments
        In place of shapes and configs: "calibrate", "quick", "paper", "full" or the path of a plan's file,
        and the names of its experiments if only some are wanted.
    budget, time_cap
        The most seconds for the whole call, and for one launch.
    client
        A Dask client or a scheduler's address, with one worker for each GPU.

    Examples
    --------
    >>> runs = gv.sweep([256, (64, 64, 4096)], ["tiled-16", "cublas"], "runs.nc")
    >>> runs.sizes["run"]
    4
    """
    deadline = time.monotonic() + (math.inf if budget is None else _seconds("budget", budget))
    time_cap = _seconds("time_cap", time_cap)
    if path is None:
        raise ValueError('A sweep needs a file to write: pass path="runs.nc".')
    references: list[Case] = []
    if preset is None:
        if experiments is not None:
            raise ValueError("experiments selects from a preset: name one, or leave experiments out.")
        cases = list(_grid(_pairs(shapes, configs, kernels), dtype, layouts, batch, cache, sms, bool(power)))
    elif power or any(
        given is not None for given in (shapes, configs, kernels, dtype, layouts, batch, cache, sms)
    ):
        raise ValueError("A preset fixes its shapes, configs and how each is run: leave them out.")
    else:
        cases, references = _preset(preset, experiments), reference_cases()
    cases = [replace(case, counters=case.counters or bool(counters)) for case in cases]
    if any(case.counters and case.sm_partition for case in cases):
        raise ValueError("Counters are shares of the whole GPU, so they cannot be read on a part of its SMs.")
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


def _seconds(name: str, value: object) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {value!r}.")
    return float(value)


def _several(given: object) -> list[object]:
    if isinstance(given, str):
        return [*given.replace(",", " ").split()]
    return list(given) if isinstance(given, Iterable) else [] if given is None else [given]


def _pairs(shapes: object, configs: object, kernels: object) -> list[tuple[Shape, Config]]:
    sizes = [] if shapes is None else parse_shapes(shapes)
    pairs = list(product(sizes, map(parse_config, _several(configs))))
    if kernels is not None:
        pairs += _own_launches(kernels, sizes)
    if not pairs:
        raise ValueError("Nothing to measure: give shapes and configs, or a preset such as quick.")
    return pairs


def _own_launches(kernels: object, sizes: list[Shape]) -> list[tuple[Shape, Config]]:
    from gemmviz.gpu.own import launched_on, own_kernel

    form = 'kernels must be like {"mine": (kernel, launch)}, where launch(m, n, k) gives (grid, block).'
    if not isinstance(kernels, Mapping):
        raise ValueError(form)
    pairs: list[tuple[Shape, Config]] = []
    for name, given in kernels.items():
        if not (isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])):
            raise ValueError(form)
        own = own_kernel(name, given[0])
        pairs += [(shape, launched_on(own, shape, given[1])) for shape in sizes]
    return pairs


def _grid(
    pairs: list, dtype: object, layouts: object, batch: object, cache: object, sms: object, power: bool
) -> Iterator[Case]:
    batches = [parse_typed_size("batch", count) for count in _several(batch)] or [1]
    caches = [parse_cache(state) for state in _several(cache)] or ["warm"]
    partitions = [parse_typed_size("sms", count) for count in _several(sms)] or [0]
    for shape, config in pairs:
        name = config.usual_dtype if dtype is None else parse_dtype(dtype)
        if (typed := config.in_dtype(name)).dtype not in (None, name):
            raise ValueError(f"{typed} computes in {typed.dtype}, not {name}: leave out the config or dtype.")
        stored = _several(layouts) or ["nt" if DTYPES[name].cublas_lt else "nn"]
        for layout, count, state, part in product(stored, batches, caches, partitions):
            problem = Problem(shape[0], shape[1], shape[2], name, str(layout), batch=count)
            yield Case(problem, typed, power, cache=state, sm_partition=part)


def _preset(name: PathLike, experiments: object) -> list[Case]:
    path = Path(str(name)).expanduser()
    if name in PRESETS:
        cases = PRESETS[str(name)]()
    elif path.suffix == ".py" and path.is_file():
        cases = read_plan(path)
    else:
        raise ValueError(
            f"Unknown preset {str(name)!r}: use one of {', '.join(PRESETS)}, or the path of a plan's file, "
            "such as studies/layers.py in a clone of gemmviz."
        )
    known = {case.experiment for case in cases}
    wanted = set(map(str, _several(experiments))) or known
    if unknown := wanted - known:
        raise ValueError(f"Preset {name} has no experiment {min(unknown)!r}: use {', '.join(sorted(known))}.")
    return [case for case in cases if case.experiment in wanted]
