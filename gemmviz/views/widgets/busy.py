"""How long each of the GPU's units is busy in a launch: predicted as bars, and measured as marks.

The axis is time, not a share, so a bar that is longer than its rival's stands for more work.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from gemmviz.models.runs import BUSY
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.colours import FAINT, INK, MEASURED, MUTED, PREDICTED, SKY
from gemmviz.views.drawing.markup import Content, line, rect, svg, tag, text
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.words import telling_apart

# Each unit's job, and the shares that add up in it.
_UNITS = {
    "Issue slots": ("start instructions", ("issue_busy",)),
    "L1 pipe": ("", ("shared_busy", "global_busy")),
    "L2 cache": ("serves all the SMs", ("l2_busy",)),
    "DRAM": ("is the main memory", ("dram_busy",)),
    "Tensor cores": ("multiply small matrices", ("tensor_busy",)),
}
_LEFT = 78
_COLUMN = 84  # of percentages
_NUMBERS = 2 * _COLUMN + 6
_ROW, _TITLE = 17, 20
_LONGEST_LABEL = 8


@dataclass(frozen=True)
class Side:
    """One case's `time`, and its BUSY shares of that."""

    name: str
    gpu: str
    predicted: Mapping[str, float]
    measured: Mapping[str, float]


def busy_units(sides: Sequence[Side], width: float) -> Content:
    """For the chosen case, and then its rival if it has one."""
    title = heading("How busy is each unit?", f"on {sides[0].gpu}")
    if not _any_known(sides):
        return title, caption(
            "Not known: this model does not count the work, and these runs have no counters."
        )
    longest = np.nanmax([answer["time"] for side in sides for answer in (side.predicted, side.measured)])
    axis, rows, y = Axis("", 0, float(longest), "s"), [], 9
    chart = Chart(axis, axis, width, left=_LEFT, right=_NUMBERS)  # only its x axis is used
    for unit, (job, names) in _UNITS.items():
        # Their counter reads up to 3% even in a kernel that has no use for them.
        if unit == "Tensor cores" and all(side.predicted["tensor_busy"] == 0 for side in sides):
            continue
        rows.append(_title(y, unit, job))
        for side, label in zip(sides, _labels(sides), strict=True):
            y += _ROW
            rows.append(tag("g", _row(y, side, label, names, chart), data_unit=unit, data_side=side.name))
        y += _TITLE
    columns = (
        text(width - _COLUMN, 9, "predicted", "end", PREDICTED, font_size=15),
        text(width, 9, "measured", "end", font_size=15),
    )
    ticks = _ticks(chart, y - 9)
    return title, svg(width, y + 15, columns, rows, ticks, label="The time that each unit is busy")


def busy_key(sides: Sequence[Side]) -> Content:
    if not _any_known(sides):
        return None
    uncounted = any(np.isnan(_values(side.measured, BUSY)).all() for side in sides)
    return caption(
        "Bars are predicted, dots measured. Grey is the whole launch (100%).",
        " A dash: no counters were read." if uncounted else None,
    )


def _any_known(sides: Sequence[Side]) -> bool:
    answers = (answer for side in sides for answer in (side.predicted, side.measured))
    return any(np.isfinite(_values(answer, BUSY)).any() for answer in answers)


def _values(answer: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    return np.array([answer[name] for name in names])


def _labels(sides: Sequence[Side]) -> list[str]:
    """What tells the sides apart, if that is short enough to stand before a bar."""
    if len(sides) == 1:
        return [""]
    labels = [
        name.partition(" at ")[0].removeprefix("cache=") for name in telling_apart(*(s.name for s in sides))
    ]
    roles = zip(labels, ("this", "versus"), strict=True)
    return [label if 0 < len(label) <= _LONGEST_LABEL else role for label, role in roles]


def _title(y: float, unit: str, job: str) -> Content:
    if job:
        return tag("text", tag("tspan", unit, font_weight="bold", fill=INK), f" {job}", x=0, y=y, fill=MUTED)
    key = ((_LEFT, PREDICTED, "shared +"), (_LEFT + 98, SKY, "global memory"))
    return text(0, y, unit, font_weight="bold"), [
        (rect(x, y - 6, 12, 12, colour, rx=2), text(x + 16, y, words, fill=MUTED)) for x, colour, words in key
    ]


def _row(y: float, side: Side, label: str, names: Sequence[str], chart: Chart) -> Content:
    predicted, measured = _values(side.predicted, names), _values(side.measured, names)
    launch = side.predicted["time"]
    edges = [chart.px(launch * share) for share in np.cumsum([0, *predicted])]
    bars = [
        rect(start, y - 7, end - start, 14, colour, data_predicted=name)
        for name, start, end, colour in zip(names, edges, edges[1:], (PREDICTED, SKY), strict=False)
        if math.isfinite(end)
    ]
    # An empty grey track would pass for an idle unit.
    fill, dashes = (FAINT, {}) if bars else ("none", {"stroke": MUTED, "stroke_dasharray": "3 3"})
    marks = [
        tag("g", _mark(chart.px(side.measured["time"] * share), y), data_measured=name)
        for name, share in zip(names, np.cumsum(measured), strict=True)
        if math.isfinite(share)
    ]
    return [
        text(_LEFT - 9, y, label, "end", font_size=15),
        rect(_LEFT, y - 7, chart.px(launch) - _LEFT, 14, fill, "", data_launch=launch, **dashes),
        bars,
        marks,
        _percent(chart.width - _COLUMN, y, predicted, "not known"),
        _percent(chart.width, y, measured, "–"),
    ]


def _mark(x: float, y: float) -> Markup:
    return tag("circle", cx=x, cy=y, r=5, fill=MEASURED, stroke=INK)


def _percent(x: float, y: float, shares: np.ndarray, unknown: str) -> Markup:
    if np.isnan(shares).any():
        return text(x, y, unknown, "end", MUTED, font_size=15)
    return text(x, y, "+".join(f"{100 * share:.0f}" for share in shares) + "%", "end", font_size=15)


def _ticks(chart: Chart, y: float) -> Content:
    axis, ticks = chart.x, chart.x.ticks()
    return line(_LEFT, y, chart.px(axis.high), y), [
        (
            line(chart.px(tick), y, chart.px(tick), y + 5),
            text(chart.px(tick), y + 14, axis.show(tick), "middle", MUTED, font_size=15),
        )
        for tick in ticks[:: math.ceil(len(ticks) / 3)]
    ]
