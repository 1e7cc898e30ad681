"""The GPUs that the dashboard offers, with their runs and models, each made when first asked for."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.configs import Config, own_config, parse_config
from gemmviz.devices import listed_device
from gemmviz.models import Model, fit
from gemmviz.models.bundled import STUDIES, model_for
from gemmviz.views.measurements import MOST_SHAPES, SHAPE, given_or_bundled, whole_gpu_rows

RUN = (*SHAPE, "dtype", "layout", "beta", "batch", "cache")  # what tells the runs of one config apart
Run = tuple[int, int, int, str, str, float, int, str]  # the values of RUN


class Source:
    """One GPU's measurements."""

    def __init__(self, get_runs: Callable[[], xr.Dataset], *models: Model) -> None:
        self._get_runs = get_runs
        self.models = {model.kind: model for model in models}

    @cached_property
    def runs(self) -> xr.Dataset:
        return self._get_runs()

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = whole_gpu_rows(self.runs)
        return rows.assign(layout=rows.layout.replace("", "nn"), beta=rows.beta.fillna(0.0))

    @cached_property
    def configs(self) -> pd.DataFrame:
        """A row for each config and dtype, the most measured first."""
        groups = self.rows.groupby(["config", "dtype"], as_index=False)
        table = groups.agg(kernel=("kernel", "first"), threads=("threads", "first"), runs=("time", "size"))
        return table.sort_values("runs", ascending=False, kind="stable")

    def of_config(self, config: str) -> pd.DataFrame:
        return self.rows.iloc[self._rows_by_config.get(config, [])]

    @cached_property
    def _rows_by_config(self) -> dict[str, np.ndarray]:
        return self.rows.groupby("config").indices

    def name_of(self, config: str | Config) -> str:
        """A name from the runs as it is, and one of ours in full."""
        return str(config) if str(config) in self._rows_by_config else parse_config(config).name

    def kernel_of(self, config: str) -> str:
        rows = self.of_config(config)
        return str(rows.kernel.iloc[0]) if len(rows) else parse_config(config).kernel

    def unused_amounts(self, tile: int) -> set[int]:
        """The unused shared bytes that this tile was measured with."""
        configs = (
            own_config(name) for name in self._rows_by_config if name.startswith(f"tiled-{tile}-unused")
        )
        return {config.unused for config in configs if config}

    def notable_runs(self, config: str, **wanted: object) -> list[Run]:
        """The RUN of the config's rows that are most worth a look: cubes first, then those with power.

        `wanted` gives the values that some of their columns must have.
        """
        rows = self.of_config(config)
        for name, value in wanted.items():
            rows = rows[rows[name] == value]
        runs = zip(*(rows[name].tolist() for name in RUN), strict=True)
        ranked = sorted(
            zip(runs, rows.power.isna(), strict=True), key=lambda r: (len(set(r[0][:3])) > 1, r[1])
        )
        kept = list(dict.fromkeys(run for run, _ in ranked))[:MOST_SHAPES]
        return sorted(kept, key=lambda run: (len(set(run[:3])) > 1, run))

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
