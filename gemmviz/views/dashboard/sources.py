"""The GPUs that the dashboard offers, with their runs and models, each made when first asked for."""

import operator
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.configs import Config, own_config, parse_config
from gemmviz.devices import listed_device
from gemmviz.dtypes import DEFAULT_DTYPE
from gemmviz.models import Model, fit, model_for
from gemmviz.models.bundled import STUDIES
from gemmviz.shapes import Shape
from gemmviz.views.measurements import MOST_SHAPES, SHAPE, at_shape, given_or_bundled, whole_gpu_rows

RUN = (*SHAPE, "dtype", "layout", "beta", "batch", "cache")  # what tells the runs of one config apart
Run = tuple[int, int, int, str, str, float, int, str]  # the values of RUN
USUAL: Run = (2048, 2048, 2048, DEFAULT_DTYPE, "nn", 0.0, 1, "warm")


class Source:
    """One GPU's measurements."""

    def __init__(self, get_runs: Callable[[], xr.Dataset], *models: Model) -> None:
        self._get_runs = get_runs
        self.models = {model.kind: model for model in models}
        self.notable_runs = cache(self._notable_runs)

    @cached_property
    def runs(self) -> xr.Dataset:
        return self._get_runs()

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = whole_gpu_rows(self.runs)
        return rows.assign(layout=rows.layout.replace("", "nn"), beta=rows.beta.fillna(0.0))

    @cached_property
    def configs(self) -> pd.DataFrame:
        """A row for each config and dtype, the most measured first, and of those the fastest."""
        groups = self.rows.groupby(["config", "dtype"], as_index=False)
        table = groups.agg(
            kernel=("kernel", "first"),
            threads=("threads", "first"),
            runs=("time", "size"),
            time=("time", "median"),
        )
        return table.sort_values(["runs", "time"], ascending=[False, True])

    def family(self, kernel: str, dtype: str) -> list[str]:
        """The kernel's configs that were measured in this type."""
        table = self.configs
        return list(table.config.values[(table.kernel.values == kernel) & (table.dtype.values == dtype)])

    @cached_property
    def dtypes(self) -> dict[str, list[str]]:
        """The types that each kernel was measured in, the usual one first."""
        return {
            kernel: sorted(set(dtypes), key=lambda name: (name != DEFAULT_DTYPE, name))
            for kernel, dtypes in self.configs.groupby("kernel", sort=False)["dtype"]
        }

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
        rows = self.of_config(config)
        columns = {name: rows[name].values for name in (*RUN, "power")}
        kept = np.ones(len(rows), bool)
        for name, value in wanted.items():
            kept &= columns[name] == value
        powered = np.isfinite(columns["power"][kept]).tolist()
        runs = zip(*(columns[name][kept].tolist() for name in RUN), strict=True)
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
        rows = at_shape(self.rows, shape)
        configs = rows.config[(rows.kernel == self.kernel_of(config)) & (rows.dtype == dtype)]
        return set(configs) == {config} and len(self.runs_of(config)) > 1

    def model(self, kind: str) -> Model:
        if kind not in self.models:
            self.models[kind] = fit(self.runs, kind)
        return self.models[kind]


class _Bundled(Source):
    """Its physics model is the one that `gemmviz.model_for` gives."""

    def __init__(self, gpu: str) -> None:
        super().__init__(lambda: self.model("physics").runs)
        self._gpu = gpu

    def model(self, kind: str) -> Model:
        if kind == "physics":
            self.models[kind] = model_for(self._gpu)
        return super().model(kind)


def _is_cube(run: Run) -> bool:
    return run[0] == run[1] == run[2]


def _work(run: Run) -> int:
    return run[0] * run[1] * run[2]


def gpu_name(name: str) -> str:
    """A listed GPU's name in the list, and any other as it is."""
    return device.name if (device := listed_device(name)) else name or "an unnamed GPU"


def sources_of(given: xr.Dataset | Model | None) -> dict[str, Source]:
    if isinstance(given, Model):
        return {gpu_name(given.gpu): Source(lambda: given.runs, given)}
    if given is None:
        return {gpu: _Bundled(gpu) for gpu in STUDIES}
    runs = given_or_bundled(given)
    whole_gpu_rows(runs)  # refuses runs with nothing to show
    names = pd.unique(runs.gpu.values[runs.status.values == "ok"])
    return {gpu_name(name): Source(partial(runs.isel, run=runs.gpu.values == name)) for name in names}
