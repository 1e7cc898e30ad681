"""Axes with units, and the marks that go between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from gemmviz.views.drawing.colours import FAINT, MUTED, PAPER
from gemmviz.views.drawing.markup import Content, line, svg, tag, text
from gemmviz.views.words import UNITS, label, quantity

_TOP, _BOTTOM = 12, 48


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    unit: str = ""  # an SI unit, which each tick shows with its prefix; or "%" for fractions
    log: bool = False
    marks: Sequence[float] = ()  # where the ticks go, if not at round numbers

    @classmethod
    def around(cls, label: str, values: ArrayLike, unit: str = "", log: bool = False) -> "Axis":
        """An axis with room for the values that are known. A linear one starts at zero."""
        known = np.asarray(values, float)
        known = known[np.isfinite(known) & (known > 0)]
        low, high = (float(known.min()), float(known.max())) if known.size else (1.0, 1.0)
        margin = max(1.1, (high / low) ** 0.06)
        return cls(label, low / margin if log else 0.0, high * (margin if log else 1.1), unit, log)

    @classmethod
    def of(cls, figure: str, values: ArrayLike, log: bool = False) -> "Axis":
        """Around the values of a figure such as "time", with its usual label and unit."""
        return cls.around(label(figure), values, UNITS.get(figure, ""), log)

    def fraction(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        if len(self.marks):
            return list(self.marks)
        if self.log and self.high > 8 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leads = (1, 2, 5) if self.high < 60 * self.low else (1, 3) if self.high < 600 * self.low else (1,)
            ticks = [lead * 10.0**power for power in powers for lead in leads]
            ticks = [tick for tick in ticks if self.low <= tick <= self.high]
            return ticks[:: math.ceil(len(ticks) / 6)]
        least = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(least))
        step = next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least)
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)]

    def show(self, value: float) -> str:
        return quantity(value, self.unit) if self.unit else f"{value:,.10g}"


@dataclass(frozen=True)
class Chart:
    """Its methods take data values and give marks, which `draw` puts inside the axes."""

    x: Axis
    y: Axis
    width: float = 760
    height: float = 340
    left: float = 88  # room for the y axis's ticks and label
    right: float = 28

    def px(self, x: float) -> float:
        return self.left + self.x.fraction(x) * (self.width - self.left - self.right)

    def py(self, y: float) -> float:
        return self.height - _BOTTOM - self.y.fraction(y) * (self.height - _TOP - _BOTTOM)

    def curve(self, xs: Iterable[float], ys: Iterable[float], colour: str, **style: object) -> Markup:
        pairs = zip(map(float, xs), map(float, ys), strict=True)  # NumPy's scalars are slower
        points = " ".join(f"{self.px(x):.1f},{self.py(y):.1f}" for x, y in pairs if math.isfinite(x + y))
        return tag("polyline", points=points, stroke=colour, **{"fill": "none", "stroke_width": 3} | style)

    def band(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, colour: str) -> Markup:
        """The area between two curves. The picture's upper edge cuts it off."""
        xs, ys = np.r_[xs, np.flip(xs)], np.maximum(np.r_[lows, np.flip(highs)], self.y.low)
        return self.curve(xs, ys, "none", fill=colour, opacity=0.22)

    def dot(self, x: float, y: float, colour: str, tip: str = "", r: float = 5.5, **style: object) -> Markup:
        if not math.isfinite(x + y):
            return Markup()
        tooltip = tag("title", tip) if tip else None
        style = {"fill": colour, "stroke": PAPER} | style
        return tag("circle", tooltip, cx=self.px(x), cy=self.py(y), r=r, **style)

    def rule(self, x: float, colour: str, **style: object) -> Markup:
        """An upright line across the chart."""
        return self.curve([x, x], [self.y.low, self.y.high], colour, **style)

    def whisker(self, x: float, low: float, high: float, colour: str) -> Markup:
        """An interval, as an upright line."""
        return self.curve([x, x], [low, high], colour)

    def ring(self, x: float, y: float, colour: str) -> Markup:
        """Marks the point that the controls have chosen."""
        return self.dot(x, y, "none", r=10, stroke=colour, stroke_width=2.5)

    def draw(self, *marks: Content) -> Markup:
        right, bottom = self.width - self.right, self.height - _BOTTOM
        frame = []
        for tick in self.y.ticks():
            y = self.py(tick)
            frame += [
                line(self.left, y, right, y, FAINT),
                text(self.left - 7, y, self.y.show(tick), "end", MUTED),
            ]
        for tick in self.x.ticks():
            x = self.px(tick)
            frame += [
                line(x, bottom, x, bottom + 5),
                text(x, bottom + 17, self.x.show(tick), "middle", MUTED),
            ]
        frame += [
            line(self.left, bottom, right, bottom),
            text((self.left + right) / 2, self.height - 10, self.x.label, "middle"),
            text(0, 0, self.y.label, "middle", transform=f"translate(10,{(_TOP + bottom) / 2}) rotate(-90)"),
        ]
        spoken = f"{self.y.label or self.y.unit} against {self.x.label}"
        return svg(self.width, self.height, frame, marks, label=spoken)
