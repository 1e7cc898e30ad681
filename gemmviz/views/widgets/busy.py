"""How long each of the GPU's units is busy in a launch: predicted as bars, and measured as marks.

The axis is time, not a share, so a bar that is longer than its rival's stands for more work.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from markupsafe import Markup

from gemmviz.models.cases import BUSY
from gemmviz.views.drawing.chart import Axis
from gemmviz.views.drawing.markup import (
    FAINT,
    INK,
    MEASURED,
    MUTED,
    PREDICTED,
    SKY,
    Content,
    caption,
    heading,
    line,
    quantity,
    rect,
    svg,
    tag,
    text,
)

# Each unit's job, and the shares that add up in it.
_UNITS = {
    "Issue slots": ("start instructions", ("issue_busy",)),
    "L1 pipe": ("", ("shared_busy", "global_busy")),
    "L2 cache": ("serves all the SMs", ("l2_busy",)),
    "DRAM": ("is the main memory", ("dram_busy",)),
    "Tensor cores": ("multiply small matrices", ("tensor_busy",)),
}
_WIDTH, _LEFT, _RIGHT = 520, 92, 342
_PREDICTED_END, _MEASURED_END = 426, 519
_ROW, _TITLE = 18, 22
_LONGEST_LABEL = 9


@dataclass(frozen=True)
class Side:
    """One case, as `Model.predict` and `Model.measured` give it."""

    name: str
    predicted: xr.Dataset
    measured: xr.Dataset


def busy_units(sides: Sequence[Side]) -> Content:
    """For the chosen case, and then its rival if it has one."""
    answers = [answer for side in sides for answer in (side.predicted, side.measured)]
    title = heading("How busy is each unit?", f"on {answers[0].gpu}")
    if all(np.isnan(_values(answer, BUSY)).all() for answer in answers):
        return title, caption(
            "Not known: this model does not count the work, and these runs have no counters."
        )
    axis = Axis("", 0, float(np.nanmax([_seconds(answer) for answer in answers])), "s")
    labels, rows, y = _labels(sides), [], 10
    for unit, (job, names) in _UNITS.items():
        rows.append(_title(y, unit, job))
        for side, label in zip(sides, labels, strict=True):
            y += _ROW
            rows.append(tag("g", _row(y, side, label, names, axis), data_unit=unit, data_side=side.name))
        y += _TITLE
    columns = (
        text(_PREDICTED_END, 10, "predicted", "end", PREDICTED, font_size=14, font_weight="bold"),
        _mark(_MEASURED_END - 79, 10),
        text(_MEASURED_END, 10, "measured", "end", font_size=14),
    )
    launches = [
        f"{quantity(_seconds(side.predicted), 's')} for {side.name}"
        + ("" if label in side.name else f" (“{label}”)")
        for side, label in zip(sides, labels, strict=True)
    ]
    uncounted = any(np.isnan(_values(side.measured, BUSY)).all() for side in sides)
    return [
        title,
        svg(_WIDTH, y + 14, columns, rows, _ticks(axis, y - 10), label="The time that each unit is busy"),
        caption(
            "A longer bar is more work. Its grey track is the whole launch, which is 100%: ",
            f"a predicted {' and '.join(launches)}.",
            " A dash means that no counters were read." if uncounted else None,
        ),
    ]


def _values(answer: xr.Dataset, names: Sequence[str]) -> np.ndarray:
    return np.array([answer.variables[name].values for name in names])


def _seconds(answer: xr.Dataset) -> float:
    return float(answer.variables["time"].values)


def _labels(sides: Sequence[Side]) -> list[str]:
    """What tells the sides apart, if that is short enough to stand before a bar."""
    if len(sides) == 1:
        return [""]
    configs, settings = zip(*(side.name.partition(" at ")[::2] for side in sides), strict=True)
    labels = [each.removeprefix("cache=") for each in settings] if configs[0] == configs[1] else list(configs)
    roles = zip(labels, ("this", "versus"), strict=True)
    return [label if 0 < len(label) <= _LONGEST_LABEL else role for label, role in roles]


def _x(axis: Axis, seconds: float) -> float:
    return _LEFT + (_RIGHT - _LEFT) * axis.fraction(seconds)


def _title(y: float, unit: str, job: str) -> Content:
    if job:
        return tag("text", tag("tspan", unit, font_weight="bold", fill=INK), f" {job}", x=0, y=y, fill=MUTED)
    key = ((_LEFT, PREDICTED, "shared +"), (_LEFT + 90, SKY, "global memory"))
    return text(0, y, unit, font_weight="bold"), [
        (rect(x, y - 6, 12, 12, colour, rx=2), text(x + 16, y, words, fill=MUTED)) for x, colour, words in key
    ]


def _row(y: float, side: Side, label: str, names: Sequence[str], axis: Axis) -> Content:
    predicted, measured = _values(side.predicted, names), _values(side.measured, names)
    launch = _seconds(side.predicted)
    edges = [_x(axis, launch * share) for share in np.cumsum([0, *predicted])]
    bars = [
        rect(start, y - 7, end - start, 14, colour, data_predicted=name)
        for name, start, end, colour in zip(names, edges, edges[1:], (PREDICTED, SKY), strict=False)
        if math.isfinite(end)
    ]
    # An empty grey track would pass for an idle unit.
    fill, outline = (FAINT, None) if bars else ("none", MUTED)
    marks = [
        tag("g", _mark(_x(axis, _seconds(side.measured) * share), y), data_measured=name)
        for name, share in zip(names, np.cumsum(measured), strict=True)
        if math.isfinite(share)
    ]
    return [
        text(_LEFT - 10, y, label, "end", font_size=14),
        rect(
            _LEFT,
            y - 7,
            _x(axis, launch) - _LEFT,
            14,
            fill,
            stroke=outline,
            stroke_dasharray="3 3",
            data_launch=launch,
        ),
        bars,
        marks,
        _percent(_PREDICTED_END, y, predicted, "not known"),
        _percent(_MEASURED_END, y, measured, "–"),
    ]


def _mark(x: float, y: float) -> Markup:
    return tag("circle", cx=x, cy=y, r=5, fill=MEASURED, stroke=INK)


def _percent(x: float, y: float, shares: np.ndarray, unknown: str) -> Markup:
    if np.isnan(shares).any():
        return text(x, y, unknown, "end", MUTED, font_size=14)
    return text(x, y, "+".join(f"{100 * share:.0f}" for share in shares) + "%", "end")


def _ticks(axis: Axis, y: float) -> Content:
    ticks = axis.ticks()
    return line(_LEFT, y, _RIGHT, y), [
        (
            line(_x(axis, tick), y, _x(axis, tick), y + 5),
            text(_x(axis, tick), y + 15, axis.show(tick), "middle", MUTED),
        )
        for tick in ticks[:: 2 if len(ticks) > 4 else 1]
    ]
