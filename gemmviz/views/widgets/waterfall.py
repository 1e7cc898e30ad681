"""The SHAP waterfall: from a reference to a prediction, one group of features at a time."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from markupsafe import Markup

from gemmviz.models import Model
from gemmviz.models.bundled import model_for
from gemmviz.models.cases import Columns
from gemmviz.models.queries import ARGUMENTS, names_of, rival_query
from gemmviz.models.wording import TARGETS
from gemmviz.views.case import Case
from gemmviz.views.drawing.markup import (
    INK,
    MUTED,
    PREDICTED,
    RED,
    SKY,
    Content,
    caption,
    columns,
    digits,
    heading,
    line,
    quantity,
    rect,
    svg,
    tag,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.measurements import natural_order
from gemmviz.views.versus import MOST_CONFIGS, Comparison, Versus, parse_versus, versus_menu, versus_name
from gemmviz.views.widgets.busy import Side, busy_units

if TYPE_CHECKING:
    import shap

_WIDTH, _ROW = 520, 39
_LABEL_LETTER, _BOLD_LETTER = 7.8, 9.2  # their usual widths


def waterfall(
    model: Model | None = None,
    size: int = 2048,
    config: str | None = None,
    versus: str | Mapping[str, object] | None = None,
    target: str = "time",
) -> Panel:
    """Why `config` differs from `versus`, or from the average run, when m, n and k are all `size`.

    `versus` is a config, or a dict of the arguments that differ.
    """
    model = model_for("H200") if model is None else model
    if not isinstance(model, Model):
        raise ValueError(f"waterfall takes a model from gemmviz.fit, not a {type(model).__name__}.")
    config = str(config or ("tiled-8" if "tiled-8" in model.configs else model.configs[0]))
    return _Waterfall(
        lambda size, config, versus, target: explained(model, _cube(config, size), versus, target),
        size=slider("m = n = k", sorted({*(2**power for power in range(4, 15)), size}), size),
        config=menu("Config", natural_order([*model.configs[:MOST_CONFIGS], config]), config),
        versus=versus_menu(model.configs, parse_versus(versus)),
        target=menu("Explain", TARGETS if model.has_power else ["time"], target),
    )


class _Waterfall(Comparison):
    @property
    def case(self) -> Case:
        return _cube(self.values["config"], self.values["size"])


def _cube(config: str, size: int) -> Case:
    return {"config": config, "m": size, "n": size, "k": size}


def explained(model: Model, case: Case, versus: Versus, target: str) -> Content:
    """The SHAP bars, beside how busy each unit is."""
    own, stand_in = model.predict(**case), None
    sides = [Side(case["config"], own, model.measured(**case))]
    if versus:
        query = rival_query(dict(case), _arguments(own), versus)
        try:
            rival = model.predict(**query)
        except ValueError as objection:
            stand_in, versus = (
                caption(f"The average run stands in for {versus_name(versus)}. {objection}"),
                "",
            )
        else:
            own_name, rival_name = names_of(_arguments(own), _arguments(rival))
            sides = [Side(own_name, own, sides[0].measured), Side(rival_name, rival, model.measured(**query))]
    explanation = model.explain(**case, versus=versus or None, target=target)
    blind = " This model's features cannot see occupancy, shared memory or instructions."
    why = [
        heading(f"Why this {target}?", f"SHAP, {model.kind} model"),
        _steps(explanation, sides[0].name, TARGETS[target]),
        caption(explanation.sentence, None if model.kind == "physics" else blind),
        stand_in,
    ]
    return columns(why, busy_units(sides))


def _arguments(answer: xr.Dataset) -> Columns:
    return {name: answer.variables[name].values.ravel() for name in ARGUMENTS}


def _steps(explanation: "shap.Explanation", subject: str, unit: str) -> Markup:
    """The axis is logarithmic, so each bar is a factor, and the factors multiply to the prediction."""
    levels = float(explanation.base_values) + np.cumsum([0, *explanation.values])
    middle, span = (levels.max() + levels.min()) / 2, max(np.ptp(levels), 0.1)
    longest = max(len(label) for label in explanation.display_data)
    left, right = max(215, _LABEL_LETTER * longest + 10), _WIDTH - 72
    xs = left + (right - left) * (0.5 + (levels - middle) / span)
    rows, bottom = [], _ROW * len(levels) + 4
    for row, (group, value) in enumerate(zip(explanation.feature_names, explanation.values, strict=True)):
        y, (low, high) = _ROW * (row + 1) + 8, sorted(xs[row : row + 2])
        factor = f"×{math.exp(value):.2f}" if abs(value) < 2 else f"×{digits(math.exp(value))}"
        label, moved = str(explanation.display_data[row]), factor != "×1.00"
        if label == "not known" and not value:
            factor = "?"
        rows.append(
            tag(
                "g",
                text(0, y - 8, group, font_weight="bold"),
                text(0, y + 8, label, fill=MUTED, font_size=14),
                line(xs[row], y - _ROW + 11, xs[row], y + 11),
                rect(low, y - 11, high - low, 22, RED if value > 0 else SKY, rx=2),
                text(
                    high + 7, y, factor, fill=INK if moved else MUTED, font_weight="bold" if moved else None
                ),
                data_group=group,
                data_value=float(value),
            )
        )

    def end(level: int, y: float, name: str, colour: str) -> Content:
        x, amount = xs[level], f": {quantity(math.exp(levels[level]), unit)}"
        before, after = (int((room - 10) / _BOLD_LETTER) - len(amount) for room in (x, _WIDTH - x))
        anchor, dx, letters = (
            ("start", 10, after) if after >= min(len(name), before) else ("end", -10, before)
        )
        words = _shortened(name, letters) + amount
        dot = tag("circle", cx=xs[level], cy=y, r=6, fill=colour)
        return dot, text(xs[level] + dx, y, words, anchor, font_weight="bold")

    ends = (
        end(0, 13, explanation.versus, MUTED),
        line(xs[-1], bottom - 22, xs[-1], bottom),
        end(-1, bottom, subject, PREDICTED),
    )
    return svg(_WIDTH, bottom + 14, rows, ends, label=explanation.sentence)


def _shortened(name: str, letters: int) -> str:
    """Two names differ most often at their ends."""
    return name if len(name) <= letters else f"{name[: letters // 2 - 1]}…{name[-(letters // 2) :]}"
