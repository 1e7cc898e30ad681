"""Sliders that change a GPU's figures, and the GPU that they describe."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from ipywidgets import Button, SelectionSlider

from gemmviz.devices import Device, device
from gemmviz.views.drawing.panel import offer
from gemmviz.views.words import digits, quantity

_FACTORS = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.25, 1.5, 1.75, 2)  # of the GPU's own figure


@dataclass(frozen=True)
class _Figure:
    label: str
    step: float  # the slider's stops are multiples of it
    show: Callable[[float], str]


FIGURES = {
    "sms": _Figure("SMs", 1, lambda sms: f"{sms:,}"),
    "clock": _Figure("Clock", 1e6, lambda hertz: quantity(hertz, "Hz")),
    "bandwidth": _Figure("Bandwidth", 1e9, lambda rate: quantity(rate, "B/s")),
    "shared_per_sm": _Figure("Shared", 1024, lambda size: f"{digits(size / 1024)} KiB"),
    "power_limit": _Figure("Power limit", 1.0, lambda watts: quantity(watts, "W")),
}


class WhatIf:
    """A slider is disabled, and its value is 0, where the GPU's own figure is not known."""

    def __init__(self, gpu: Device | None) -> None:
        self.sliders = {
            name: SelectionSlider(description=figure.label, options=[0]) for name, figure in FIGURES.items()
        }
        self.reset = Button(description="Reset", tooltip="Back to the GPU's own figures")
        self.start_at(gpu)

    def start_at(self, gpu: Device | None) -> None:
        self._gpu = gpu
        for name in FIGURES:
            self.move(name, None)

    def move(self, name: str, value: object) -> None:
        """To any value, or with None to the GPU's own."""
        figure, own, control = FIGURES[name], self._own(name), self.sliders[name]
        control.disabled = not own
        if not own:
            if value:
                raise ValueError(f"This GPU's {name} is not known: describe it with gv.Device to change it.")
            offer(control, [("unknown", 0)], 0)
            return
        chosen = own if value is None else _parse(name, value)
        steps = (figure.step * max(1, round(own * factor / figure.step)) for factor in _FACTORS)
        offer(control, [(figure.show(stop), stop) for stop in sorted({own, chosen, *steps})], chosen)

    def _own(self, name: str) -> float:
        holder = self._gpu.architecture if self._gpu and name == "shared_per_sm" else self._gpu
        own = getattr(holder, name) if holder else math.nan
        return 0 if math.isnan(own) else own

    @property
    def changes(self) -> dict[str, float]:
        values = {name: control.value for name, control in self.sliders.items()}
        return {name: value for name, value in values.items() if value != self._own(name)}

    @property
    def gpu(self) -> Device | None:
        """The changed GPU, if any slider was moved."""
        if not (self._gpu and self.changes):
            return None
        return device(self._gpu, name=f"a changed {self._gpu.name}", **self.changes)


def _parse(name: str, value: object) -> float:
    """As a plain number, so that the copied line needs no imports."""
    whole = isinstance(FIGURES[name].step, int)
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not 0 < number < math.inf or (whole and not number.is_integer()):
        raise ValueError(f"{name} must be a positive {'whole ' * whole}number, not {value!r}.")
    return int(number) if whole else number
