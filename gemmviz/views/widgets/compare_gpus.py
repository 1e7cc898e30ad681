"""The bars of `compare` for two GPUs: one measured, and under each of its bars the other's prediction."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gemmviz.views.drawing.markup import (
    DERIVED,
    FAINT,
    INK,
    MEASURED,
    MUTED,
    PREDICTED,
    WIDTH,
    Content,
    caption,
    heading,
    legend,
    line,
    quantity,
    rect,
    svg,
    tag,
    text,
)
from gemmviz.views.predictions import origin, with_interval

if TYPE_CHECKING:
    from gemmviz.models import Model

_TOP, _LINE, _ROW = 22, 21, 48  # a row is a config, with a line for each GPU
_LETTER, _NUMBER = 9.5, 78  # widths


def both_gpus(
    gpu: str,
    measured: pd.DataFrame,
    model: "Model",
    predicted: pd.DataFrame,
    units: dict[str, str],
    where: str,
) -> Content:
    """Both tables have a row for each config. `units` holds the figures to draw."""
    names = measured.index.tolist()
    left = 12 + _LETTER * max(map(len, names))
    room = (WIDTH - left) / len(units)
    marks: list[Content] = []
    for row, name in enumerate(names):
        y = _TOP + _ROW * row
        marks += [line(0, y, WIDTH, y, FAINT), text(left - 12, y + _ROW / 2, name, "end")]
        if reason := predicted.refusal[name]:
            words = text(left, _middle(row, 1), f"{model.gpu} cannot run it", fill=MUTED)
            marks.append(tag("g", tag("title", reason), words))
    for column, (figure, unit) in enumerate(units.items()):
        marks.append(_column(figure, unit, measured, predicted, left + column * room, room - 10))
    title = f"{measured.time.idxmin()} is fastest on {gpu}"
    verdict = predicted.refusal.iloc[0]
    if predicted.time.notna().any():
        best = predicted.time.idxmin()
        verdict = f"On {model.gpu}, {best} should be fastest, at {with_interval(predicted.loc[best])}."
    return [
        heading(title, where),
        legend({f"measured on {gpu}": MEASURED, origin(model, predicted): PREDICTED}),
        svg(WIDTH, _TOP + _ROW * len(names), marks, label=title),
        caption(
            tag("b", verdict), " Thin lines are 90% intervals." if predicted.time.notna().any() else None
        ),
    ]


def _middle(row: int, place: int) -> float:
    return _TOP + _ROW * row + _ROW / 2 + _LINE * (place - 0.5)


def _column(
    figure: str, unit: str, measured: pd.DataFrame, predicted: pd.DataFrame, x: float, room: float
) -> Content:
    derived = figure == "occupancy"
    lows, highs = (predicted.get(figure + end, predicted[figure]).to_numpy() for end in ("_low", "_high"))
    most = 1 if derived else np.nanmax([*measured[figure], *highs, np.finfo(float).tiny])
    start, scale = x + _NUMBER, (room - _NUMBER) / most
    label = "Occupancy, derived" if derived else figure.capitalize()
    marks = [text(min(x, WIDTH - _LETTER * len(label) + 10), 10, label, fill=MUTED)]
    for place, (table, colour) in enumerate(
        ((measured, DERIVED if derived else MEASURED), (predicted, PREDICTED))
    ):
        for row, value in enumerate(table[figure]):
            y = _middle(row, place)
            if np.isnan(value):
                if table is measured:
                    marks.append(text(x, y, "not known" if derived else "not measured", fill=MUTED))
                continue
            best = figure in ("time", "energy") and value == table[figure].min()
            tip = with_interval(table.iloc[row], figure, unit) if place and not derived else ""
            marks += [
                text(
                    x,
                    y,
                    f"{value:.0%}" if derived else quantity(value, unit),
                    font_weight="bold" if best else None,
                ),
                rect(start, y - 8, max(scale * value, 2), 16, colour, tip, rx=2),
            ]
            if tip:
                marks.append(
                    line(start + scale * lows[row], y, start + scale * highs[row], y, INK, stroke_width=2)
                )
    return marks
