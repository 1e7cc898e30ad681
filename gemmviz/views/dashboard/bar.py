"""Where the dashboard's controls stand: two rows in sight, and the rest in folds of one row each."""

from collections.abc import Mapping

from ipywidgets import Box, Button, IntText, SelectionSlider, ToggleButton, ValueWidget, Widget
from traitlets import Bunch

from gemmviz.views.dashboard.series import SIZES
from gemmviz.views.dashboard.what_if import FIGURES
from gemmviz.views.measurements import SHAPE

_FOLDS = {
    "Compare": ("versus", "pin", "target", "along"),
    "Problem": ("dtype", "layout", "batch", "cache", "alpha", "beta"),
    "Setup": ("gpu", "kind", "run", "pad"),
    "What if": (*FIGURES, "reset"),
}


def rows(controls: Mapping[str, ValueWidget], **buttons: Button) -> list[Box]:
    widgets = {**controls, **buttons}
    for name, widget in widgets.items():
        widget.add_class(f"gv-control-{name}")
    for name in FIGURES:
        widgets[name].add_class("gv-figure")
    toggles = [ToggleButton(description=name, tooltip="Show or hide more controls") for name in _FOLDS]
    folds = [_row(*(widgets[name] for name in names)) for names in _FOLDS.values()]

    def toggled(change: Bunch) -> None:
        """Only one fold is open, so that the picture stays on the screen."""
        for toggle, fold in zip(toggles, folds, strict=True):
            if change.new and toggle is not change.owner:
                toggle.value = False
            fold.layout.display = None if toggle.value else "none"

    for toggle, fold in zip(toggles, folds, strict=True):
        fold.layout.display = "none"
        toggle.add_class("gv-fold").observe(toggled, "value")
    return [
        _row(*(_sliding(size, controls[size]) for size in SHAPE)),
        _row(*(controls[name] for name in ("kernel", "config", "tile", "unused"))),
        _row(controls["tab"], *toggles),
        *folds,
    ]


def _row(*widgets: Widget) -> Box:
    return Box(widgets).add_class("gv-row")


def _sliding(size: str, box: IntText) -> Box:
    """A slider over the usual sizes, beside a box that takes any."""

    def nearest() -> int:
        return min(SIZES, key=lambda step: abs(step - box.value))

    def slid(_: Bunch) -> None:
        if steps.value != nearest():
            box.value = steps.value

    steps = SelectionSlider(description=size, options=SIZES, value=nearest(), readout=False)
    steps.observe(slid, "value")
    box.observe(lambda _: setattr(steps, "value", nearest()), "value")
    return Box([steps, box]).add_class("gv-size")
