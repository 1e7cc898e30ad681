"""Measured speeds under a GPU's roofline."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.analysis import roofline as analysis
from gemmviz.analysis.traffic import least_bytes
from gemmviz.configs import parse_config
from gemmviz.datasets.schema import device_of
from gemmviz.devices import Device
from gemmviz.shapes import Shape
from gemmviz.views.case import Case
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.markup import (
    DERIVED,
    INK,
    MEASURED,
    MUTED,
    PREDICTED,
    SKY,
    WIDTH,
    Content,
    caption,
    digits,
    heading,
    legend,
    quantity,
    tag,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, offer, slider
from gemmviz.views.measurements import (
    SHAPE,
    all_cold,
    given_or_bundled,
    good_rows,
    offered_shapes,
    shape_name,
    short_name,
    with_cache_state,
)
from gemmviz.views.predictions import interval, model_of, origin, predictions
from gemmviz.views.widgets.linked import LinkedPanel

if TYPE_CHECKING:
    from gemmviz.models import Model
    from gemmviz.views.predictions import Gpu

_TAUGHT = ("naive", "coalesced", "tiled-16", "tiled-32", "register", "pipelined", "cublas", "mma", "wgmma")
_RANKING_WIDTH, _LONGEST_NAME = 190, 12

Speeds = dict[Shape, dict[str, float]]  # of each config that was measured at a shape, in FLOP/s


def roofline(
    runs: xr.Dataset | None = None,
    shape: Sequence[int] | None = None,
    config: str | None = None,
    gpu: "Gpu | None" = None,
) -> Panel:
    """One config at a shape for each doubling of intensity, and the lessons' other configs at one shape.

    `gpu` adds the roof and the predicted speeds of another GPU: a listed name, a Device or a Model.
    """
    model = None if gpu is None else model_of(gpu)
    runs = given_or_bundled(runs)
    device, rows = device_of(runs), good_rows(runs)
    device, is_cold = replace(device, name=with_cache_state(device.name, rows)), all_cold(rows)
    rows = rows.groupby([*SHAPE, "dtype", "config"], as_index=False)[["time"]].min()
    rows["speed"] = analysis.flops(rows.m, rows.n, rows.k) / rows.time
    start = offered_shapes(rows, shape)[1]
    dtypes = rows.groupby("config").dtype.max().to_dict()  # float32, if the config ran in both
    speeds = {dtype: _speeds(own) for dtype, own in rows.groupby("dtype")}
    taught = [parse_config(name).name for name in _TAUGHT]
    labels = {name: short_name(name) for name in dtypes}
    commonest = rows.config.value_counts().index.tolist()
    listed = [name for name in dict.fromkeys([*taught, *commonest]) if name in labels][: len(_TAUGHT)]
    if config is None:
        config = next(name for name in commonest if name in speeds[dtypes[name]].get(start, ()))
    if config not in labels:
        config = {label: name for name, label in labels.items()}.get(str(config), str(config))
    if config in labels and config not in listed:
        listed.append(config)

    @cache
    def shapes_of(name: str) -> list[Shape]:
        return _spread(device, speeds[dtypes[name]], name, dtypes[name], start)

    def options(shapes: set[Shape]) -> list[tuple[str, Shape]]:
        return [(shape_name(shape), shape) for shape in sorted(shapes, key=_intensity)]

    def offer_shapes() -> None:
        here, own = shapes.value, shapes_of(configs.value)
        if configs.value not in speeds[dtypes[configs.value]].get(here, ()):
            here = min(own, key=lambda shape: abs(math.log(_intensity(shape) / _intensity(here))))
        offer(shapes, options({*own, here}), here)

    def draw(config: str, shape: Shape) -> Content:
        measured = speeds[dtypes[config]]
        rivals = {
            labels[name]: speed
            for name, speed in measured.get(shape, {}).items()
            if name in (*listed, config)
        }
        own = {shape: measured[shape][config] for shape in shapes_of(config)}
        chosen_first = list(dict.fromkeys([shape, *own]))
        other = _Predicted(model, config, dtypes[config], chosen_first) if model else None
        return _draw(device, dtypes[config], labels[config], own, shape, rivals, other, is_cold)

    configs = menu("Config", [(labels[name], name) for name in listed], config)
    shapes = slider("Shape", options({*shapes_of(config), start}), start).add_class("gv-double")
    every_shape = {shape: shape_name(shape) for measured in speeds.values() for shape in measured}
    return LinkedPanel(
        draw, offer_shapes, {"config": labels, "shape": every_shape}, config=configs, shape=shapes
    )


def _speeds(rows: pd.DataFrame) -> Speeds:
    speeds: Speeds = {}
    for m, n, k, config, speed in zip(
        *(rows[name].tolist() for name in (*SHAPE, "config", "speed")), strict=True
    ):
        speeds.setdefault((m, n, k), {})[config] = speed
    return speeds


def _intensity(shape: Shape) -> float:
    return float(analysis.intensity(*shape))


def _spread(device: Device, speeds: Speeds, config: str, dtype: str, start: Shape) -> list[Shape]:
    """For each doubling of intensity, the config's fastest shape. One too large for the cache comes first."""
    shapes = [shape for shape, measured in speeds.items() if config in measured]
    m, n, k = np.array(shapes).T
    doublings = [round(math.log2(value)) for value in analysis.intensity(m, n, k, dtype)]
    uncached = least_bytes(m, n, k, dtype) > device.l2_bytes
    merits = [
        (shape == start, large, speeds[shape][config]) for shape, large in zip(shapes, uncached, strict=True)
    ]
    best = {doublings[i]: shapes[i] for i in sorted(range(len(shapes)), key=merits.__getitem__)}
    return [best[doubling] for doubling in sorted(best)]


class _Predicted:
    """Another GPU's roof, and its speeds with one config. The first shape is the chosen one."""

    def __init__(self, model: "Model", config: str, dtype: str, shapes: list[Shape]) -> None:
        cases: list[Case] = [
            {"config": config, "m": m, "n": n, "k": k, "dtype": dtype, "layout": "nn"} for m, n, k in shapes
        ]
        self._model, self._table = model, predictions(model, cases)
        m, n, k = np.array(shapes).T
        self._intensities = analysis.intensity(m, n, k, dtype).tolist()
        times = self._table[["time", "time_high", "time_low"]].to_numpy()
        self._speeds = analysis.flops(m, n, k)[:, None] / times  # each with its interval
        self._peak = model.device.peak_flops(dtype) if model.device else math.nan
        self._bandwidth = model.device.bandwidth if model.device else math.nan
        self.key = {f"{model.gpu}: roof, derived": SKY} if self._peak > 0 else {}
        if np.isfinite(times).any():
            self.key[f"{model.gpu}: {short_name(config)}, predicted"] = PREDICTED

    def extremes(self, least_intensity: float) -> list[float]:
        return [*self._speeds.flat, least_intensity * self._bandwidth, self._peak]

    def marks(self, chart: Chart) -> Content:
        xs = np.array([chart.x.low, min(self._peak / self._bandwidth, chart.x.high), chart.x.high])
        return [
            chart.curve(xs, np.minimum(xs * self._bandwidth, self._peak), SKY, stroke_width=4),
            [
                (chart.whisker(at, low, high, PREDICTED), chart.dot(at, speed, PREDICTED))
                for at, (speed, low, high) in zip(self._intensities, self._speeds, strict=True)
                if speed > 0
            ],
            chart.ring(self._intensities[0], self._speeds[0, 0], INK),
        ]

    def words(self) -> Content:
        speed, low, high = self._speeds[0]
        if reason := self._table.refusal[0]:
            return f" {reason}"
        share = speed / min(self._peak, self._intensities[0] * self._bandwidth)
        return (
            f" {quantity(speed, 'FLOP/s')} ({interval(low, high, 'FLOP/s')}), "
            f"{_share(share)} of its own roof, is {origin(self._model, self._table)}."
        )


def _draw(
    device: Device,
    dtype: str,
    config: str,
    own: dict[Shape, float],
    shape: Shape,
    rivals: dict[str, float],
    other: _Predicted | None,
    is_cold: bool,
) -> Content:
    roof, peak = analysis.roofline(device, *shape, dtype), device.peak_flops(dtype)
    chosen = rivals.get(config, math.nan)
    m, n, k = np.array(list(own)).T
    intensities = analysis.intensity(m, n, k, dtype).tolist()
    x = Axis.around("Arithmetic intensity (FLOP a byte)", [*intensities, roof.intensity, 0.5, 2000], log=True)
    slope = x.low * device.bandwidth
    speeds = [*own.values(), *rivals.values(), slope, 2 * peak, *(other.extremes(x.low) if other else ())]
    key = {"roof, derived": DERIVED, f"{config}, measured": MEASURED, "other configs, measured": MUTED}
    y = Axis.around("Speed", speeds, "FLOP/s", log=True)
    chart = Chart(x, y, WIDTH, 320 if other else 340, left=134, right=_RANKING_WIDTH + 20)
    fact = f"{config} was not measured at this shape."
    if config in rivals:
        fact = f"{config} measured {quantity(chosen, 'FLOP/s')}, {_share(chosen / roof.attainable)} of that."
    return [
        heading(f"{shape_name(shape)} in {dtype} is under the {roof.bound} roof", f"on {device.name}"),
        legend(key),
        legend(other.key) if other else None,
        chart.draw(
            chart.curve([x.low, roof.ridge, x.high], [slope, peak, peak], DERIVED, stroke_width=4),
            chart.curve([roof.intensity] * 2, [y.low, roof.attainable], MUTED, stroke_width=2),
            [chart.dot(roof.intensity, speed, MUTED, name) for name, speed in rivals.items()],
            other.marks(chart) if other else None,
            [
                chart.dot(at, own[shape], MEASURED, shape_name(shape), 6.5)
                for at, shape in zip(intensities, own, strict=True)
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
            other.words() if other else _cache_note(device, least_bytes(*shape, dtype), is_cold),
        ),
    ]


def _along_slope(chart: Chart, bandwidth: float, ridge: float) -> Content:
    (x1, y1), (x2, y2) = ((chart.px(x), chart.py(x * bandwidth)) for x in (chart.x.low, ridge))
    angle = math.degrees(math.atan2(y2 - y1, x2 - x1))
    turn = f"translate({(x1 + x2) / 2:.0f},{(y1 + y2) / 2:.0f}) rotate({angle:.0f})"
    return text(0, -15, f"memory roof: {quantity(bandwidth, 'B/s')}", "middle", transform=turn)


def _share(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "<1%"


def _ranking(rivals: dict[str, float], config: str, roof: float) -> Content:
    left = WIDTH - _RANKING_WIDTH
    marks = [text(left, 14, "Share of the roof,", fill=MUTED), text(left, 35, "best first", fill=MUTED)]
    for row, name in enumerate(sorted(rivals, key=rivals.__getitem__, reverse=True)):
        y, weight = 64 + 26 * row, "bold" if name == config else None
        marks += [
            text(
                left,
                y,
                name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…",
                font_weight=weight,
            ),
            text(WIDTH - 2, y, _share(rivals[name] / roof), "end", font_weight=weight),
        ]
    return marks


def _cache_note(device: Device, size: float, is_cold: bool) -> str:
    matrices = f" A, B and C take {quantity(size, 'B')}"
    if is_cold:
        return f"{matrices}. The cache was cold, so A and B came from memory."
    if math.isnan(device.l2_bytes):
        return f"{matrices}. The cache was warm, so they may not have come from memory."
    l2 = f"the {quantity(device.l2_bytes, 'B')} L2 cache"
    if size <= device.l2_bytes:
        return f"{matrices} and fit {l2}, which was warm, so memory need not limit this run."
    return f"{matrices}; {l2} was warm, and can hold {_share(device.l2_bytes / size)} of that."
