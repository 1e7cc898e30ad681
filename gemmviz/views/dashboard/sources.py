"""One GPU's runs, configs and models."""

import operator
from collections import Counter
from functools import cache, cached_property
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.configs import Config, own_config, parse_config
from gemmviz.datasets.schema import stated_device
from gemmviz.datasets.selection import includes_quantising
from gemmviz.dtypes import DEFAULT_DTYPE, DTYPES
from gemmviz.models import Model, fit
from gemmviz.shapes import Shape
from gemmviz.views.measurements import MOST_SHAPES, SHAPE, at_shape, operations, where

RUN = (*SHAPE, "dtype", "layout", "beta", "batch", "cache")  # what tells the runs of one config apart
Run = tuple[int, int, int, str, str, float, int, str]  # the values of RUN
USUAL: Run = (2048, 2048, 2048, DEFAULT_DTYPE, "nn", 0.0, 1, "warm")


class Source:
    """One GPU's measurements."""

    def __init__(self, runs: xr.Dataset, model: Model | None = None) -> None:
        self.runs, self.device = runs, model.device if model else stated_device(runs)
        self.models = {model.kind: model} if model else {}
        self.measured_as: Source = self  # for a changed GPU, the one whose runs describe its kernels
        self.notable_runs = cache(self._notable_runs)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return operations(self.runs)

    @property
    def has_power(self) -> bool:
        return bool(self.rows.power.notna().any())

    @cached_property
    def quantises(self) -> bool:
        return bool(includes_quantising(self.runs).any())

    @cached_property
    def configs(self) -> pd.DataFrame:
        """A row for each config and dtype, the most measured first, and of those the fastest."""
        groups = self.rows.groupby(["config", "dtype"], as_index=False)
        table = groups.agg(kernel=("kernel", "first"), runs=("time", "size"), time=("time", "median"))
        return table.sort_values(["runs", "time"], ascending=[False, True])

    def family(self, kernel: str, dtype: str) -> list[str]:
        """The kernel's configs in this type."""
        return list(where(self.configs, kernel=kernel, dtype=dtype).config)

    @cached_property
    def dtypes(self) -> dict[str, list[str]]:
        """The types of each kernel's configs, the usual one first."""
        return {
            kernel: sorted(set(dtypes), key=lambda name: (name != DEFAULT_DTYPE, name))
            for kernel, dtypes in self.configs.groupby("kernel", sort=False)["dtype"]
        }

    def dtypes_of(self, config: str) -> set[str]:
        return set(where(self.configs, config=config)["dtype"])

    def of_config(self, config: str) -> pd.DataFrame:
        return self.rows.iloc[self._rows_by_config.get(config, [])]

    @cached_property
    def _rows_by_config(self) -> dict[str, np.ndarray]:
        return self.rows.groupby("config").indices

    def name_of(self, config: str | Config) -> str:
        """A name from the runs as it is, and one of ours in full."""
        return str(config) if str(config) in self._rows_by_config else parse_config(config).name

    def kernel_of(self, config: str) -> str:
        rows = self._rows_by_config.get(config)
        return parse_config(config).kernel if rows is None else str(self.rows.kernel.iloc[rows[0]])

    def unused_amounts(self, tile: int) -> set[int]:
        """The unused shared bytes that this tile was measured with."""
        configs = (
            own_config(name) for name in self._rows_by_config if name.startswith(f"tiled-{tile}-unused")
        )
        return {config.unused for config in configs if config}

    def runs_of(self, config: str, **wanted: object) -> dict[Run, bool]:
        """The RUN of the config's rows that have the wanted values, and whether its power was read."""
        rows = where(self.of_config(config), **wanted)
        runs, powered = rows[list(RUN)].itertuples(index=False, name=None), rows.power.notna()
        return dict(sorted(zip(runs, powered, strict=True)))

    def _notable_runs(self, config: str, **wanted: object) -> list[Run]:
        """Those most worth a look: cubes first, then those with power, each from small to large."""
        runs = self.runs_of(config, **wanted)
        kept: list[Run] = []
        for kind in product((True, False), repeat=2):
            alike = sorted((run for run in runs if (_is_cube(run), runs[run]) == kind), key=_work)
            places = np.linspace(0, len(alike) - 1, min(len(alike), MOST_SHAPES - len(kept)))
            kept += [alike[round(place)] for place in places]
        return sorted(kept, key=lambda run: (not _is_cube(run), run))

    def typical_run(self, config: str, **wanted: object) -> Run | None:
        """In the most usual setting: the lessons' size if that was run, or else the middle of the sizes."""
        runs = list(self.runs_of(config, **wanted) or self.runs_of(config))
        if not runs:
            return None
        settings = Counter(run[3:] for run in runs)
        setting = max(settings, key=lambda s: (sum(map(operator.eq, s, USUAL[3:])), settings[s]))
        runs = [run for run in runs if run[3:] == setting]
        if usual := [run for run in runs if run[:3] == USUAL[:3]]:
            return usual[0]
        sizes = np.log([(*run[:3], float(_work(run))) for run in runs])
        return runs[np.square(sizes - np.median(sizes, axis=0)).sum(1).argmin()]

    def stands_alone(self, config: str, shape: Shape, dtype: str) -> bool:
        """Whether a chart of the kernel's configs at this shape would show just one of the config's runs."""
        configs = at_shape(self.rows, shape, kernel=self.kernel_of(config), dtype=dtype).config
        return set(configs) == {config} and len(self.runs_of(config)) > 1

    def model(self, kind: str) -> Model:
        if kind not in self.models:
            self.models[kind] = fit(self.runs, kind)
        return self.models[kind]


class SheetSource(Source):
    """A model that offers all of our configs, whatever runs it has."""

    @property
    def has_power(self) -> bool:
        return self.model("physics").has_power

    @cached_property
    def configs(self) -> pd.DataFrame:
        """Those that were measured, and then all others that the GPU can run."""
        dtypes = [name for name in DTYPES if self.device and self.device.peak_flops(name) > 0]
        possible = pd.DataFrame(
            [
                (config.name, dtype, config.kernel)
                for config in filter(None, map(own_config, self.model("physics").configs))
                for dtype in ([config.dtype] if config.dtype else dtypes)
            ],
            columns=["config", "dtype", "kernel"],
        )
        if self.rows.empty:
            return possible
        return pd.concat([super().configs, possible]).drop_duplicates(["config", "dtype"])

    def model(self, kind: str) -> Model:
        if kind != "physics" and self.rows.empty:
            raise ValueError(f"The {kind} model needs runs, and this GPU has none: choose the physics model.")
        return super().model(kind)


def _is_cube(run: Run) -> bool:
    return run[0] == run[1] == run[2]


def _work(run: Run) -> int:
    return run[0] * run[1] * run[2]
