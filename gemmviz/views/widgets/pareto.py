"""Time against energy for the configs measured at one shape, and those that no other beats in both."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from ipywidgets import IntSlider

from gemmviz.analysis.pareto import pareto_front
from gemmviz.dtypes import parse_dtype
from gemmviz.families import FAMILIES
from gemmviz.shapes import Shape, parse_shape
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.markup import (
    INK,
    MUTED,
    SERIES,
    WIDTH,
    Content,
    caption,
    count,
    heading,
    legend,
    line,
    quantity,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, move, offer, slider
from gemmviz.views.measurements import (
    SHAPE,
    given_or_bundled,
    good_rows,
    offered_shapes,
    shape_name,
    short_name,
    with_cache_state,
)
from gemmviz.views.widgets.linked import LinkedPanel

_CONTENDERS = 4  # shapes are chosen by their configs within this many times the best time
_MOST_SHAPES = 20
_LETTER = 9.5  # about its width
_EVERY_TIME = 10_000
_ZOOMS = [*((f"{zoom}× best", zoom) for zoom in (1.2, 2, 4, 10, 100)), ("all", _EVERY_TIME)]


class _Point(NamedTuple):
    config: str
    kernel: str
    layout: str
    time: float
    power: float
    energy: float

    def __str__(self) -> str:
        figures = quantity(self.time, "s"), quantity(self.power, "W"), quantity(self.energy, "J")
        return f"{self.config}: {', '.join(figures)}"


def pareto(
    runs: xr.Dataset | None = None,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    family: str = "all",
    power_cap: int | None = None,
) -> Panel:
    """The time-energy Pareto front of the measured configs that stay under a power cap."""
    rows = _rows_with_energy(runs)
    gpu, settings = with_cache_state(rows.gpu.iloc[0], rows), _settings(rows)
    dtypes = sorted(set(rows.dtype), reverse=True)
    dtype_menu = menu(
        "Precision", [(name, name) for name in dtypes], parse_dtype(dtype) if dtype else dtypes[0]
    )
    kernels = set(rows.kernel)
    families = [
        name for name in dict.fromkeys([*sorted(kernels - set(FAMILIES)), *FAMILIES]) if name in kernels
    ]

    @cache
    def shapes_of(dtype: str, wanted: Shape | None) -> tuple[list[Shape], Shape]:
        typed = rows[rows.dtype == dtype]
        contenders = typed[typed.time <= _CONTENDERS * typed.groupby(SHAPE).time.transform("min")]
        return offered_shapes(contenders, wanted, _MOST_SHAPES)

    def families_of(dtype: str, also: str = "all") -> list[tuple[str, str]]:
        present = {"all", also, *rows.kernel[rows.dtype == dtype].unique()}
        return [(name, name) for name in ("all", *families) if name in present]

    @cache
    def points(shape: Shape, dtype: str, family: str) -> list[_Point]:
        """By time, at the layout and beta at which the most configs were measured."""
        measured = settings.get((*shape, dtype), {}).values()
        chosen = ([point for point in setting if family in ("all", point.kernel)] for setting in measured)
        return max(chosen, key=len, default=[])

    def follow_dtype() -> None:
        here, dtype = shapes.value, dtype_menu.value
        offered, start = shapes_of(dtype, here if (*here, dtype) in settings else None)
        offer(shapes, [(shape_name(shape), shape) for shape in offered], start)
        options = families_of(dtype)
        offer(kernel_menu, options, kernel_menu.value if kernel_menu.value in dict(options) else "all")

    def draw(dtype: str, shape: Shape, family: str, power_cap: int, zoom: float) -> Content:
        here = points(shape, dtype, family)
        if not here:
            kernels = "No kernel" if family == "all" else f"No {family} kernel"
            raise ValueError(
                f"{kernels} was measured with power at {shape_name(shape)} in {dtype}: choose others."
            )
        # The last families are the fastest, and get the clearest colours.
        present = [name for name in reversed(families) if any(point.kernel == name for point in here)]
        colours = {name: SERIES[i % len(SERIES)] for i, name in enumerate(present)}
        fronts = [_front(points(other, dtype, family), power_cap) for _, other in shapes.options]
        source = f"measured on {gpu} at {shape_name(shape)} {here[0].layout}"
        return [_draw(here, colours, power_cap, zoom, source), caption(_across_shapes(fronts))]

    offered, start = shapes_of(dtype_menu.value, None if shape is None else parse_shape(shape))
    shapes = slider("Shape", [(shape_name(shape), shape) for shape in offered], start).add_class("gv-double")
    kernel_menu = menu("Kernels", families_of(dtype_menu.value, family), family)
    top = 50 * math.ceil(rows.power.max() / 50)
    cap = IntSlider(top, 0, top, 10, description="Power cap (W)")
    move(cap, "power_cap", top if power_cap is None else min(power_cap, top))
    unlisted: dict[str, dict] = {
        "shape": {key[:3]: shape_name(key[:3]) for key in settings},
        "family": {name: name for name in families},
    }
    zoom = slider("Time shown", _ZOOMS, _EVERY_TIME)
    return LinkedPanel(
        draw,
        follow_dtype,
        unlisted,
        dtype=dtype_menu,
        shape=shapes,
        family=kernel_menu,
        power_cap=cap,
        zoom=zoom,
    )


def _rows_with_energy(runs: xr.Dataset | None) -> pd.DataFrame:
    rows = good_rows(given_or_bundled(runs)).dropna(subset="energy")
    if rows.empty:
        raise ValueError("These runs have no power readings, so no energy: sweep with power, or load h200.")
    if rows.gpu.nunique() > 1:
        raise ValueError(
            "These runs come from several GPU models: select one with runs.isel(run=runs.gpu == name)."
        )
    rows["time"] = rows.power_time.fillna(rows.time)  # time and energy must come from the same window
    # Among the plain tiles, copies of one tile with unused shared memory would win or lose by noise.
    rows["kernel"] = rows.kernel.mask(rows.config.str.contains(r"-unused\d"), rows.kernel + "-unused")
    return rows


def _settings(rows: pd.DataFrame) -> dict[tuple, dict[tuple, list[_Point]]]:
    """Each config's medians, fastest first: by shape and type, then by layout and beta."""
    names = [*SHAPE, "dtype", "beta", "config", "kernel", "layout"]
    medians = rows.groupby(names, as_index=False, dropna=False)[["time", "power", "energy"]].median()
    found: dict[tuple, dict[tuple, list[_Point]]] = defaultdict(lambda: defaultdict(list))
    for m, n, k, dtype, beta, *figures in medians.sort_values(["time", "energy"]).itertuples(index=False):
        point = _Point(*figures)
        found[m, n, k, dtype][point.layout, str(beta)].append(point)
    return found


def _front(points: list[_Point], power_cap: int) -> list[_Point]:
    allowed = [point for point in points if point.power <= power_cap]
    unbeaten = pareto_front([point.time for point in allowed], [point.energy for point in allowed])
    return [point for point, is_unbeaten in zip(allowed, unbeaten, strict=True) if is_unbeaten]


def _saving(front: list[_Point]) -> float:
    return 1 - front[-1].energy / front[0].energy


def _across_shapes(fronts: list[list[_Point]]) -> str:
    savings = [_saving(front) for front in fronts if len(front) > 1]
    most = f"; the greenest saves at most {max(savings):.0%}" if savings else ""
    shapes = count(sum(map(bool, fronts)), "shape")
    return f"The front has more than one config at {len(savings)} of {shapes}{most}."


def _draw(points: list[_Point], colours: dict[str, str], power_cap: int, zoom: float, source: str) -> Content:
    front = _front(points, power_cap)
    if not front:
        least = quantity(min(point.power for point in points), "W")
        raise ValueError(f"No config stays under the cap of {power_cap} W: raise it to {least} or more.")
    fastest, greenest = front[0], front[-1]
    shown = [p for p in points if zoom == _EVERY_TIME or p.time <= max(zoom * fastest.time, greenest.time)]
    energies = [point.energy for point in shown]
    room = max(max(energies) / min(energies), 1.5) ** 0.14  # for the two names
    chart = Chart(
        Axis.around("Time", [point.time for point in shown], "s", log=True),
        Axis.around("Energy", [min(energies) / room, max(energies) * room], "J", log=True),
        WIDTH,
        304,
        left=92,
        right=70,
    )
    dots = [
        chart.dot(
            p.time, p.energy, colours[p.kernel], str(p), 7, opacity=None if p.power <= power_cap else 0.2
        )
        for p in reversed(shown)
    ]
    verdict = f"The fastest is also the greenest. {fastest}."
    if len(front) > 1:
        verdict = (
            f"Fastest is {fastest}. Greenest is {greenest}, which saves {_saving(front):.1%} of the energy "
            f"for {greenest.time / fastest.time - 1:.1%} more time."
        )
    allowed, hidden = sum(point.power <= power_cap for point in points), len(points) - len(shown)
    powers = [point.power for point in shown]
    return [
        heading(f"{count(len(front), 'config')} of {allowed} on the front (ringed)", source),
        legend({name: colour for name, colour in colours.items() if any(p.kernel == name for p in shown)}),
        chart.draw(
            [
                _same_power(chart, watts)
                for watts in sorted({float(f"{watts:.1g}") for watts in (min(powers), max(powers))})
            ],
            chart.curve([point.time for point in front], [point.energy for point in front], INK),
            dots,
            [chart.ring(point.time, point.energy, INK) for point in front],
            _name(chart, fastest, "fastest", chart.py(chart.y.high) + 4),
            _name(chart, greenest, "greenest", chart.py(chart.y.low) - 12),
        ),
        caption(
            verdict,
            " Pale configs are over the cap." if allowed < len(points) else None,
            f" Off the chart: {count(hidden, 'slower config')}." if hidden else None,
        ),
    ]


def _same_power(chart: Chart, watts: float) -> Content:
    """Energy is power times time, so the configs that draw the same power lie on a line."""
    start, end = max(chart.x.low, chart.y.low / watts), min(chart.x.high, chart.y.high / watts)
    if start >= end:
        return None
    dashes = chart.curve(
        [start, end], [watts * start, watts * end], MUTED, stroke_width=2, stroke_dasharray="6 5"
    )
    # Rows of their own keep these labels clear of the two names.
    top, bottom = chart.py(chart.y.high) + 26, chart.py(chart.y.low) - 34
    y = chart.py(watts * end)
    if y > bottom or chart.py(watts * start) < top:
        return None
    if y >= top:
        return dashes, text(chart.px(end) + 6, y, quantity(watts, "W"), fill=MUTED)
    x = np.interp(top, [y, chart.py(watts * start)], [chart.px(end), chart.px(start)])
    return dashes, text(x - 24, top, quantity(watts, "W"), "end", MUTED, class_="gv-halo")


def _name(chart: Chart, point: _Point, title: str, y: float) -> Content:
    x, dot = chart.px(point.time), chart.py(point.energy)
    words = f"{title}: {short_name(point.config)}"
    anchor, dx = ("start", 6) if x + _LETTER * len(words) < WIDTH else ("end", -6)
    return [
        line(x, dot + math.copysign(10, y - dot), x, y, INK, stroke_width=2),
        text(x + dx, y, words, anchor, class_="gv-halo"),
    ]
