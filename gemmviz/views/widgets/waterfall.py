"""The SHAP waterfall: from a reference to a prediction, one group of features at a time."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from ipywidgets import Dropdown
from markupsafe import Markup

from gemmviz.models import Model, fit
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
from gemmviz.views.measurements import given_or_bundled, natural_order

if TYPE_CHECKING:
    import shap

AVERAGE = "the average run"
MOST_CONFIGS = 300  # in a menu
_ROW = 37


def waterfall(
    model: Model | None = None,
    size: int = 2048,
    config: str | None = None,
    versus: str | None = None,
    target: str = "time",
) -> Panel:
    """Why `config` differs from `versus`, or from the average run, when m, n and k are all `size`."""
    model = fit(given_or_bundled(None)) if model is None else model
    if not isinstance(model, Model):
        raise ValueError(f"waterfall takes a model from gemmviz.fit, not a {type(model).__name__}.")
    config = str(config or ("tiled-8" if "tiled-8" in model.configs else model.configs[0]))
    return Panel(
        lambda size, config, versus, target: explained(model, _cube(config, size), versus, target, 760),
        size=slider("m = n = k", sorted({*(2**power for power in range(4, 15)), size}), size),
        config=menu("Config", natural_order([*model.configs[:MOST_CONFIGS], config]), config),
        versus=versus_menu(model.configs, str(versus) if versus else None),
        target=menu("Explain", TARGETS if model.has_power else ["time"], target),
    )


def _cube(config: str, size: int) -> Case:
    return {"config": config, "m": size, "n": size, "k": size}


def versus_menu(configs: Sequence[str], versus: str | None) -> Dropdown:
    names = natural_order([*configs[:MOST_CONFIGS], *([versus] if versus else [])])
    # Not None, which a menu shows as a blank.
    return menu("Versus", [(AVERAGE, ""), *zip(names, names, strict=True)], versus or "")


def explained(model: Model, case: Case, versus: str, target: str, width: float) -> Content:
    explanation = model.explain(**case, versus=versus or None, target=target)
    blind = " This model's features cannot see occupancy, shared memory or instructions."
    return [
        heading(f"Why this {target}?", f"SHAP, {model.kind} model"),
        _steps(explanation, versus or AVERAGE, case["config"], TARGETS[target], width),
        caption(explanation.sentence, None if model.kind == "physics" else blind),
    ]


def _steps(explanation: "shap.Explanation", reference: str, config: str, unit: str, width: float) -> Markup:
    """The axis is logarithmic, so each bar is a factor, and the factors multiply to the prediction."""
    levels = float(explanation.base_values) + np.cumsum([0, *explanation.values])
    middle, span = (levels.max() + levels.min()) / 2, max(np.ptp(levels), 0.1)
    left, right = 175, width - 78
    xs = left + (right - left) * (0.5 + (levels - middle) / span)
    rows, bottom = [], _ROW * len(levels) + 4
    for row, (group, value) in enumerate(zip(explanation.feature_names, explanation.values, strict=True)):
        y, (low, high) = _ROW * (row + 1) + 8, sorted(xs[row : row + 2])
        factor = f"×{math.exp(value):.2f}" if abs(value) < 2 else f"×{digits(math.exp(value))}"
        moved = factor != "×1.00"
        rows.append(
            tag(
                "g",
                text(0, y - 8, group, font_weight="bold"),
                text(0, y + 8, str(explanation.display_data[row]), fill=MUTED, font_size=14),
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
        anchor, dx = ("start", 10) if xs[level] < width / 2 + 30 else ("end", -10)
        words = f"{name if len(name) < 32 else name[:30] + '…'}: {quantity(math.exp(levels[level]), unit)}"
        dot = tag("circle", cx=xs[level], cy=y, r=6, fill=colour)
        return dot, text(xs[level] + dx, y, words, anchor, font_weight="bold")

    ends = (
        end(0, 13, reference, MUTED),
        line(xs[-1], bottom - 22, xs[-1], bottom),
        end(-1, bottom, config, PREDICTED),
    )
    return svg(width, bottom + 14, rows, ends, label=explanation.sentence)
