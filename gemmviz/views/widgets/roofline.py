"""Measured speeds under a GPU's roofline."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.analysis import roofline as analysis
from gemmviz.analysis.traffic import least_bytes
from gemmviz.configs import parse_config
from gemmviz.families import peak_flops
from gemmviz.shapes import Shape
from gemmviz.views.case import Case, case_of
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.colours import DERIVED, INK, MEASURED, MUTED, PREDICTED, SKY
from gemmviz.views.drawing.markup import WIDTH, Content, tag, text
from gemmviz.views.drawing.page import caption, heading, legend
from gemmviz.views.drawing.panel import Panel, menu, named, offer, slider
from gemmviz.views.measurements import SHAPE, Measurements, at_shape, offered_shapes, shapes_of, where
from gemmviz.views.predictions import Gpu, model_of, origin, predictions
from gemmviz.views.words import digits, quantity, shape_name, short_name, shortened, with_interval

if TYPE_CHECKING:
    from gemmviz.models import Model

_TAUGHT = "naive coalesced tiled-16 tiled-32 register pipelined cublas mma wgmma bf16x6".split()
_MOST_LISTED, _RANKING_WIDTH, _LONGEST_NAME = 9, 190, 12


def roofline(
    runs: xr.Dataset | None = None,
    shape: Sequence[int] | None = None,
    config: str | None = None,
    gpu: "Gpu | None" = None,
) -> Panel:
    """Draws one config's measured speeds under the GPU's roofs, and other configs' at one shape.

    Parameters
    ----------
    runs
        A dataset of one GPU's runs. By default it is the bundled H200's.
    shape
        (m, n, k), or one size for a cube.
    config
        A config's name, such as "tiled-16".
    gpu
        Another GPU, whose predictions are drawn too: a listed name, a `Device` or a model.

    Examples
    --------
    >>> from gemmviz import views
    >>> "under the compute roof" in views.roofline(shape=2048, config="tiled-32").text
    True
    """
    model, measured = None if gpu is None else model_of(gpu), Measurements(runs)
    # Layout nn and a beta of 0 come first, as in the other pictures.
    rows = measured.rows.sort_values(["layout", "reads_c"]).drop_duplicates([*SHAPE, "dtype", "config"])
    rows = rows.assign(speed=analysis.flops(rows.m, rows.n, rows.k) / rows.time)
    start = offered_shapes(rows, shape)[1]
    dtypes = rows.groupby("config").dtype.max().to_dict()  # float32, if the config ran in both
    labels, commonest = {name: short_name(name) for name in dtypes}, rows.config.value_counts().index
    taught = [parse_config(name).name for name in _TAUGHT]
    listed = [name for name in dict.fromkeys([*taught, *commonest]) if name in labels][:_MOST_LISTED]
    if config is None:
        config = next(c for c in commonest if len(at_shape(rows, start, config=c, dtype=dtypes[c])))
    config = str(config) if config in labels else {v: k for k, v in labels.items()}.get(str(config), config)

    @cache
    def spread(name: str) -> pd.DataFrame:
        return _spread(where(rows, config=name, dtype=dtypes[name]), measured.device.l2_bytes, start)

    def options(name: str, also: Shape) -> list[tuple[str, Shape]]:
        return named(sorted({*shapes_of(spread(name)), also}, key=_intensity), shape_name)

    def follow(moved: str, wishes: dict[str, Any]) -> None:
        if moved == "config":
            name, wish = wishes["config"], wishes["shape"]
            if at_shape(rows, wish, config=name, dtype=dtypes[name]).empty:
                wish = min(
                    shapes_of(spread(name)), key=lambda s: abs(math.log(_intensity(s) / _intensity(wish)))
                )
            offer(shapes, options(name, wish), wish)

    def draw(config: str, shape: Shape) -> Content:
        here, own = at_shape(rows, shape, dtype=dtypes[config]), spread(config)
        kernel, peak_of = own.kernel.iloc[0], partial(peak_flops, measured.device, dtypes[config])
        here = here[here.kernel.map(peak_of) <= peak_of(kernel)]  # the others have a higher roof
        rivals = {
            labels[row.config]: row.speed for row in here.itertuples() if row.config in (*listed, config)
        }
        cases = [case_of(config, each, dtypes[config]) for each in dict.fromkeys([shape, *shapes_of(own)])]
        return _draw(measured, own, shape, rivals, _Predicted(model, cases, kernel) if model else None)

    configs = menu("Config", named(listed, short_name), config, labels)
    every_shape = {each: shape_name(each) for each in set(shapes_of(rows))}
    shapes = slider("Shape", options(config, start), start, every_shape).add_class("gv-double")
    return Panel(draw, follow, config=configs, shape=shapes)


def _intensity(shape: Shape) -> float:
    return float(analysis.intensity(*shape))


def _spread(rows: pd.DataFrame, l2_bytes: float, start: Shape) -> pd.DataFrame:
    """For each doubling of intensity, a config's fastest shape. One too large for the cache comes first."""
    problems = rows.m, rows.n, rows.k, rows.dtype.iloc[0]
    rows = rows.assign(
        intensity=analysis.intensity(*problems),
        is_start=[shape == start for shape in shapes_of(rows)],
        uncached=least_bytes(*problems) > l2_bytes,
    ).sort_values(["is_start", "uncached", "speed"])
    return rows.groupby(np.log2(rows.intensity.to_numpy()).round()).tail(1)


class _Predicted:
    """Another GPU's roof, and its speeds with one config. The first case is the chosen one."""

    def __init__(self, model: "Model", cases: list[Case], kernel: str) -> None:
        dtype = cases[0]["dtype"]
        assert model.device
        table, (m, n, k) = predictions(model, cases), pd.DataFrame(cases)[SHAPE].to_numpy().T
        table["intensity"] = analysis.intensity(m, n, k, dtype)
        for speed, time in (("speed", "time"), ("speed_low", "time_high"), ("speed_high", "time_low")):
            table[speed] = analysis.flops(m, n, k) / table[time]
        self._table, self._origin = table, origin(model, table)
        self._peak, self._bandwidth = peak_flops(model.device, dtype, kernel), model.device.bandwidth
        self.key = {f"{model.gpu}: roof, derived": SKY} if self._peak > 0 else {}
        if table.time.notna().any():
            self.key[f"{model.gpu}: {short_name(cases[0]['config'])}, predicted"] = PREDICTED

    def extremes(self, least_intensity: float) -> list[float]:
        roof_ends = least_intensity * self._bandwidth, self._peak
        return [*self._table.speed_low, *self._table.speed_high, *roof_ends]

    def marks(self, chart: Chart) -> Content:
        return [
            _roof(chart, self._peak, self._bandwidth, SKY),
            [
                (
                    chart.whisker(r.intensity, r.speed_low, r.speed_high, PREDICTED),
                    chart.dot(r.intensity, r.speed, PREDICTED),
                )
                for r in self._table.dropna(subset="speed").itertuples()
            ],
            chart.ring(self._table.intensity[0], self._table.speed[0], INK),
        ]

    def words(self) -> str:
        row = self._table.iloc[0]
        share = quantity(row.speed / min(self._peak, row.intensity * self._bandwidth), "%")
        return str(
            row.refusal or f"{with_interval(row, 'speed')}, {share} of its own roof, is {self._origin}."
        )


def _roof(chart: Chart, peak: float, bandwidth: float, colour: str) -> Content:
    xs = np.array([chart.x.low, min(peak / bandwidth, chart.x.high), chart.x.high])
    return chart.curve(xs, np.minimum(xs * bandwidth, peak), colour, stroke_width=4)


def _draw(
    measured: Measurements,
    own: pd.DataFrame,
    shape: Shape,
    rivals: dict[str, float],
    other: _Predicted | None,
) -> Content:
    device, dtype, config = measured.device, own.dtype.iloc[0], short_name(own.config.iloc[0])
    kernel = own.kernel.iloc[0]
    roof, peak = analysis.roofline(device, *shape, dtype, kernel=kernel), peak_flops(device, dtype, kernel)
    chosen = rivals.get(config, math.nan)
    x = Axis.of("intensity", [*own.intensity, roof.intensity, 0.5, 2000], log=True)
    speeds = [*own.speed, *rivals.values(), x.low * device.bandwidth, 2 * peak]
    y = Axis.of("speed", speeds + (other.extremes(x.low) if other else []), log=True)
    chart = Chart(x, y, WIDTH, 320 if other else 340, left=134, right=_RANKING_WIDTH + 20)
    fact = f"{config} was not measured at this shape."
    if config in rivals:
        share = quantity(chosen / roof.attainable, "%")
        fact = f"{config} measured {quantity(chosen, 'FLOP/s')}, {share} of that."
    return [
        heading(f"{shape_name(shape)} in {dtype} is under the {roof.bound} roof", f"on {device.name}"),
        legend({"roof, derived": DERIVED, f"{config}, measured": MEASURED, "other configs, measured": MUTED}),
        legend(other.key) if other else None,
        chart.draw(
            _roof(chart, peak, device.bandwidth, DERIVED),
            chart.curve([roof.intensity] * 2, [y.low, roof.attainable], MUTED, stroke_width=2),
            [chart.dot(roof.intensity, speed, MUTED, name) for name, speed in rivals.items()],
            other.marks(chart) if other else None,
            [
                chart.dot(r.intensity, r.speed, MEASURED, shape_name((r.m, r.n, r.k)), 6.5)
                for r in own.itertuples()
            ],
            chart.dot(roof.intensity, chosen, MEASURED, shape_name(shape), 6.5),
            chart.ring(roof.intensity, chosen, INK),
            text(chart.px(x.high), chart.py(peak) - 15, f"compute roof: {quantity(peak, 'FLOP/s')}", "end"),
            _along_slope(chart, device.bandwidth, roof.ridge),
            _ranking(rivals, config, roof.attainable),
        ),
        caption(
            f"At {digits(roof.intensity)} FLOP a byte the roof is {quantity(roof.attainable, 'FLOP/s')}. ",
            tag("b", fact),
            " " + (other.words() if other else _cache_note(measured, least_bytes(*shape, dtype))),
        ),
    ]


def _along_slope(chart: Chart, bandwidth: float, ridge: float) -> Content:
    (x1, y1), (x2, y2) = ((chart.px(x), chart.py(x * bandwidth)) for x in (chart.x.low, ridge))
    angle = math.degrees(math.atan2(y2 - y1, x2 - x1))
    turn = f"translate({(x1 + x2) / 2:.0f},{(y1 + y2) / 2:.0f}) rotate({angle:.0f})"
    return text(0, -15, f"memory roof: {quantity(bandwidth, 'B/s')}", "middle", transform=turn)


def _ranking(rivals: dict[str, float], config: str, roof: float) -> Content:
    left = WIDTH - _RANKING_WIDTH
    marks = [text(left, 14, "Share of the roof,", fill=MUTED), text(left, 35, "best first", fill=MUTED)]
    for row, name in enumerate(sorted(rivals, key=rivals.__getitem__, reverse=True)):
        y, weight = 64 + 26 * row, "bold" if name == config else None
        marks += [
            text(left, y, shortened(name, _LONGEST_NAME), font_weight=weight),
            text(WIDTH - 2, y, quantity(rivals[name] / roof, "%"), "end", font_weight=weight),
        ]
    return marks


def _cache_note(measured: Measurements, size: float) -> str:
    matrices, l2_bytes = f"A, B and C take {quantity(size, 'B')}", measured.device.l2_bytes
    if measured.is_cold:
        return f"{matrices}. The cache was cold, so A and B came from memory."
    if math.isnan(l2_bytes):
        return f"{matrices}. The cache was warm, so they may not have come from memory."
    l2 = f"the {quantity(l2_bytes, 'B')} L2 cache"
    if size <= l2_bytes:
        return f"{matrices} and fit {l2}, which was warm, so memory need not limit this run."
    return f"{matrices}; {l2} was warm, and can hold {quantity(l2_bytes / size, '%')} of that."
