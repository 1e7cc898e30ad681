"""The cases that the dashboard's charts run through, with their predictions and measurements."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd

from gemmviz.configs import own_config
from gemmviz.models import Model
from gemmviz.views.case import Case
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.chart import Axis
from gemmviz.views.measurements import SHAPE, at_shape, where
from gemmviz.views.predictions import predictions, query_of, refusal
from gemmviz.views.words import label

ALONG = ("tile", "unused", "size", "m", "n", "k", "work")
SIZES = tuple(sorted({lead << power for lead in (2, 3) for power in range(3, 14)} - {24576}))
UNUSED_STEP = 8192
_MAX_POINTS = 48
_WORK_POINTS = 24
_ALIGNMENT = 16  # elements: some kernels refuse a size that loses it


@dataclass(frozen=True)
class Series:
    """Cases that differ from the chosen one in one thing, and their places on an axis."""

    axis: Axis
    xs: list[float] = field(hash=False)
    cases: list[Case] = field(hash=False)
    has_best: bool = False  # the cases are rival configs for one problem
    ranked: bool = False  # the places are still to be given, by predicted time
    by_work: bool = False  # runs of any shape have a place on the axis


class Curves:
    """The possible cases of a series, with a value for each in every column."""

    def __init__(self, source: Source, model: Model, unchanged: Model | None, series: Series) -> None:
        kept = [i for i, case in enumerate(series.cases) if not refusal(model, case)]
        self.axis, self.has_best = series.axis, series.has_best
        self.cases = cases = [series.cases[i] for i in kept]
        self.predicted = _columns(model.predict(**query_of(cases)).variables)
        self.measured = _columns(model.measured(**query_of(cases)).variables)
        # For a changed GPU, the predictions without the change.
        self.unchanged = _columns(predictions(unchanged, cases)) if unchanged else None
        ranks = 1 + self.predicted["time"].argsort().argsort()
        self.xs = ranks if series.ranked else np.array(series.xs)[kept]
        self.runs = _alike_runs(source, cases[0]) if series.by_work and len(source.rows) else None
        # The measured times include converting A to FP8, and the predicted ones do not.
        self.quantises = source.quantises and bool(self.predicted["quantising_time"].any())


_last_curves = lru_cache(maxsize=1)(Curves)  # a slider that moves along their axis does not change them


def curves_through(source: Source, model: Model, unchanged: Model | None, case: Case, along: str) -> Curves:
    if reason := refusal(model, case):
        raise ValueError(reason)
    return _last_curves(source, model, unchanged, _series(source, model, case, along))


def _columns(table: Any) -> dict[str, np.ndarray]:
    return {name: column.values for name, column in table.items()}


def _series(source: Source, model: Model, case: Case, along: str) -> Series:
    config = own_config(case["config"])
    tiled = config if config and config.family.has_square_tile else None
    if tiled and along == "tile":
        names = {t: replace(tiled, tile_m=t, tile_n=t, tile_k=t).name for t in range(1, 33)}
        names = {tile: name for tile, name in names.items() if own_config(name)}
        axis = Axis(label("tile"), 0, 33, marks=(1, 8, 16, 24, 32))
        return Series(axis, list(names), [case | {"config": name} for name in names.values()], has_best=True)
    if tiled and along == "unused":
        most = model.device.architecture.shared_per_block if model.device else 48 * 1024
        steps = {*range(0, most, UNUSED_STEP // 2), *source.unused_amounts(tiled.tile_k), tiled.unused}
        names = {unused: replace(tiled, unused=unused).name for unused in sorted(steps)}
        names = {unused: name for unused, name in names.items() if own_config(name)}
        axis = Axis("Unused shared memory (KiB)", 0, max(steps) / 1024)
        return Series(axis, [u / 1024 for u in names], [case | {"config": name} for name in names.values()])
    if along in ("tile", "unused") and (family := _along_configs(source, case)):
        return family
    if along == "work":
        return _along_work(source, case)
    sizes: dict[str, Any] = dict(case)
    own = source.of_config(case["config"])
    if along in SHAPE:
        measured = where(own, **{size: sizes[size] for size in SHAPE if size != along})[along].unique()
        xs = sorted({*SIZES, sizes[along], *measured[:_MAX_POINTS].tolist()})
        return Series(_size_axis(along, xs), xs, [cast(Case, {**case, along: size}) for size in xs])
    xs = sorted({*SIZES, case["m"]})
    return Series(_size_axis("m, with n and k in step", xs), xs, [_scaled(case, m / case["m"]) for m in xs])


def _along_configs(source: Source, case: Case) -> Series | None:
    """A large family is thinned out, but never by its best measured configs."""
    family = source.family(source.measured_as.kernel_of(case["config"]), case["dtype"])
    here = at_shape(source.rows, (case["m"], case["n"], case["k"]))
    medians = _alike(here[here.config.isin(family)], case).set_index("config")[["time", "energy"]]
    best = medians.dropna(axis="columns", how="all").idxmin().tolist() if len(medians) else []
    names = sorted({case["config"], *best, *family[:: len(family) // _MAX_POINTS + 1]})
    if len(names) == 1:
        return None
    shown = f"{len(names)} of {len(family):,} configs" if len(names) < len(family) else "Configs"
    axis = Axis(f"{shown}, by time", 0, len(names) + 1, marks=(1, len(names)))
    return Series(
        axis, [0.0] * len(names), [case | {"config": name} for name in names], has_best=True, ranked=True
    )


def _along_work(source: Source, case: Case) -> Series:
    """The chosen shape is scaled to span the config's runs."""
    own = _work(case)
    works = np.append(_alike_runs(source, case).work, [own / 10, own * 10])
    spanning = np.geomspace(works.min(), works.max(), _WORK_POINTS)
    scaled = [*(_scaled(case, float(work / own) ** (1 / 3), _ALIGNMENT) for work in spanning), case]
    cases = {_work(each): each for each in scaled}
    low, high = min(*cases, works.min()) / 2, max(*cases, works.max()) * 2
    thousands = tuple(tick for tick in 1e3 ** np.arange(8) if low <= tick <= high)
    axis = Axis("Work (FLOP)", low, high, " ", log=True, marks=thousands)
    return Series(axis, list(cases), list(cases.values()), by_work=True)


def _alike(rows: pd.DataFrame, case: Case) -> pd.DataFrame:
    """Those of the case's setting, whatever their shape and config."""
    same = {name: dict(case)[name] for name in ("dtype", "layout", "batch", "cache")}
    return where(rows, reads_c=case["beta"] != 0, **same)


def _alike_runs(source: Source, case: Case) -> pd.DataFrame:
    rows = _alike(source.of_config(case["config"]), case)
    return rows.assign(work=2.0 * rows.batch * rows.m * rows.n * rows.k)


def _work(case: Case) -> float:
    return 2.0 * case["batch"] * case["m"] * case["n"] * case["k"]


def _scaled(case: Case, factor: float, alignment: int = 1) -> Case:
    def scaled(size: int) -> int:
        unit = math.gcd(size, alignment)
        return unit * max(1, round(size * factor / unit))

    return case | {"m": scaled(case["m"]), "n": scaled(case["n"]), "k": scaled(case["k"])}


def _size_axis(words: str, sizes: list[int]) -> Axis:
    return Axis(words, sizes[0] / 1.3, sizes[-1] * 1.3, log=True, marks=(16, 128, 1024, 8192))
