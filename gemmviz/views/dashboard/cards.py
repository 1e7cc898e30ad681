"""The dashboard's time, power and energy: predicted beside measured, here and along one control."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from markupsafe import Markup

from gemmviz.configs import own_config
from gemmviz.dtypes import DTYPES
from gemmviz.models import Model
from gemmviz.models.wording import TARGETS
from gemmviz.views.case import Case, problem_of, sizes_of
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.markup import INK, MEASURED, PREDICTED, Content, quantity, tag
from gemmviz.views.measurements import SHAPE

ALONG = ("tile", "unused", "size", "m", "n", "k")
SIZES = tuple(sorted({lead << power for lead in (2, 3) for power in range(3, 14)} - {24576}))
UNUSED_STEP = 8192
_MAX_POINTS = 48
_MAX_RATIO = 5


@dataclass(frozen=True)
class Series:
    """Cases that differ from the chosen one in one thing, and their places on an axis."""

    axis: Axis
    xs: list[float]
    cases: list[Case]
    ranked: bool = False  # the places are still to be given, by predicted time


def refusal(model: Model, case: Case) -> str | None:
    config = own_config(case["config"])
    if config is None or model.device is None or case["dtype"] not in DTYPES:
        return None
    return config.refusal(problem_of(case), model.device)


def _series(source: Source, model: Model, case: Case, along: str) -> Series:
    config, own = own_config(case["config"]), source.of_config(case["config"])
    tiled = config if config and config.family.has_square_tile else None
    if tiled and along == "tile":
        names = {t: replace(tiled, tile_m=t, tile_n=t, tile_k=t).name for t in range(1, 33)}
        names = {tile: name for tile, name in names.items() if own_config(name)}
        axis = Axis("Tile", 0, 33, marks=(1, 8, 16, 24, 32))
        return Series(axis, list(names), [case | {"config": name} for name in names.values()])
    if tiled and along == "unused":
        most = model.device.architecture.shared_per_block if model.device else 48 * 1024
        steps = {*range(0, most, UNUSED_STEP // 2), *source.unused_amounts(tiled.tile_k), tiled.unused}
        names = {unused: replace(tiled, unused=unused).name for unused in sorted(steps)}
        names = {unused: name for unused, name in names.items() if own_config(name)}
        axis = Axis("Unused shared memory (KiB)", 0, max(steps) / 1024)
        return Series(axis, [u / 1024 for u in names], [case | {"config": name} for name in names.values()])
    if along in ("tile", "unused"):
        kernel, table = source.kernel_of(case["config"]), source.configs
        family = table.config[(table.kernel == kernel) & (table.dtype == case["dtype"])].tolist()
        family = list(dict.fromkeys([case["config"], *family[:: len(family) // _MAX_POINTS + 1]]))
        if len(family) > 1:
            axis = Axis("Configs, by predicted time", 0, len(family) + 1, marks=(1, len(family)))
            return Series(
                axis, [0.0] * len(family), [case | {"config": name} for name in family], ranked=True
            )
    sizes = sizes_of(case)
    if along in SHAPE:
        fixed = [size for size in SHAPE if size != along]
        measured = own[along][
            (own[fixed[0]] == sizes[fixed[0]]) & (own[fixed[1]] == sizes[fixed[1]])
        ].unique()
        xs = sorted({*SIZES, sizes[along], *measured[:_MAX_POINTS].tolist()})
        return Series(_size_axis(along, xs), xs, [_resized(case, sizes | {along: size}) for size in xs])
    xs = sorted({*SIZES, case["m"]})
    scaled = [{size: max(1, round(sizes[size] * m / case["m"])) for size in SHAPE} for m in xs]
    return Series(_size_axis("m, with n and k in step", xs), xs, [_resized(case, shape) for shape in scaled])


def _resized(case: Case, sizes: dict[str, int]) -> Case:
    return case | {"m": sizes["m"], "n": sizes["n"], "k": sizes["k"]}


def _size_axis(label: str, sizes: list[int]) -> Axis:
    return Axis(label, sizes[0] / 1.3, sizes[-1] * 1.3, log=True, marks=(16, 128, 1024, 8192))


def cards(source: Source, model: Model, case: Case, along: str) -> tuple[Content, xr.Dataset]:
    """The three cards, and the prediction for the chosen case."""
    if reason := refusal(model, case):
        raise ValueError(reason)
    series = _series(source, model, case, along)
    kept = [i for i, other in enumerate(series.cases) if not refusal(model, other)]
    cases, xs = [series.cases[i] for i in kept], np.array(series.xs)[kept]
    query = pd.DataFrame(cases).to_dict("list")
    predicted, measured, here = model.predict(**query), model.measured(**query), cases.index(case)
    if series.ranked:
        xs = 1 + predicted.time.values.argsort().argsort()
    drawn = [_card(target, series.axis, xs, here, predicted, measured) for target in TARGETS]
    return tag("div", drawn, class_="gv-cards"), predicted.isel(case=here)


def _card(
    target: str, x: Axis, xs: np.ndarray, here: int, predicted: xr.Dataset, measured: xr.Dataset
) -> Markup:
    unit, title = TARGETS[target], target.capitalize()
    middle, low, high = (predicted.variables[target + end].values for end in ("", "_low", "_high"))
    found, names = measured.variables[target].values, predicted.variables["config"].values
    if np.isnan(middle[here]):
        words = f"{title} is not predicted: these runs have too few power readings."
        return tag("div", tag("b", title), tag("p", words), class_="gv-card")
    least, most = quantity(low[here], unit), quantity(high[here], unit)
    interval = f"90%: {least.removesuffix(most[most.find(' ') :])}–{most}"
    if np.isnan(found[here]):
        beside = _figure("measured", "–", "not run here", MEASURED)
    else:
        miss = f"fit off by {middle[here] / found[here] - 1:+.1%}"
        beside = _figure("measured", quantity(found[here], unit), miss, MEASURED)
    values = np.concatenate([middle, found])
    log = x.log and target != "power"
    if not log:  # tile 1 is hundreds of times slower than the best, and would flatten all the rest
        values = np.minimum(values, np.nanmax([_MAX_RATIO * np.nanmin(values), middle[here], found[here]]))
    chart, order = Chart(x, Axis.around("", values, unit, log), 330, 180, left=64), xs.argsort()
    return tag(
        "div",
        tag("b", title),
        tag("div", _figure("predicted", quantity(middle[here], unit), interval, PREDICTED), beside),
        chart.draw(
            chart.band(xs[order], low[order], high[order], PREDICTED),
            chart.curve(xs[order], middle[order], PREDICTED),
            [
                chart.dot(at, value, MEASURED, name, 3.8)
                for at, value, name in zip(xs, found, names, strict=True)
            ],
            chart.ring(xs[here], middle[here], INK),
        ),
        class_="gv-card",
    )


def _figure(source: str, value: str, detail: str, colour: str) -> Markup:
    label = tag("span", tag("i", style=f"background:{colour}"), source, class_="gv-legend")
    return tag("div", label, tag("strong", value), tag("small", detail))
