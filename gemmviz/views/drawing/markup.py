"""HTML and SVG for the pictures. A plain string is always escaped, so names from users' files stay text."""

import html
import math
import re
from collections.abc import Iterable

from markupsafe import Markup, escape

# Okabe and Ito's palette, which colour-blind readers can tell apart. picture.css sets it for each theme.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = (
    f"var(--gv-{name})" for name in ("blue", "orange", "green", "red", "purple", "sky", "yellow")
)
INK, MUTED, FAINT, CARD, PAPER = (f"var(--gv-{name})" for name in ("ink", "muted", "faint", "card", "paper"))
SERIES = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, YELLOW, MUTED, INK)
MEASURED, PREDICTED, DERIVED = ORANGE, BLUE, GREEN

WIDTH = 840  # of a drawing that fills its panel, at about a pixel a unit

Content = str | None | Iterable["Content"]

_BEFORE_UNIT = re.compile(r"(?<=\d) (?=[nµmkMGT]?(s|W|J|FLOP)\b)")
_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


def join(*content: Content) -> Markup:
    """Strings, markup and nested lists of them, in order. None is left out."""
    return Markup(_escaped(content))


def _escaped(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content)
    return "".join(map(_escaped, content)) if content is not None else ""


def words_of(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", str(markup))).split())


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """An element. `stroke_width` becomes `stroke-width` and `class_` becomes `class`; None is left out."""
    pairs = "".join(_attribute(key, value) for key, value in attributes.items() if value is not None)
    return Markup(f"<{name}{pairs}>{_escaped(content)}</{name}>")


def _attribute(key: str, value: object) -> str:
    shown = f"{value:.6g}" if isinstance(value, float) else value if type(value) is int else escape(value)
    return f' {key.rstrip("_").replace("_", "-")}="{shown}"'


def svg(width: float, height: float, *content: Content, label: str) -> Markup:
    """A drawing that scales with the notebook. Screen readers speak the label."""
    box, style = f"0 0 {width:g} {height:g}", f"max-width:{1.2 * width:.0f}px"
    return tag("svg", content, viewBox=box, style=style, role="img", aria_label=label)


def rect(
    x: float, y: float, width: float, height: float, fill: str, tip: str = "", **style: object
) -> Markup:
    tooltip = tag("title", tip) if tip else None
    return tag("rect", tooltip, x=x, y=y, width=width, height=height, fill=fill, **style)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = MUTED, **style: object) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **style)


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, **style: object) -> Markup:
    """Words centred on y, that start, end or have their middle at x."""
    return tag("text", words, x=x, y=y, text_anchor=anchor, fill=fill, **style)


def heading(words: str, source: Content = "") -> Markup:
    """A picture's title, and where its numbers come from, such as "measured on H200 SXM"."""
    return tag("div", tag("b", words), " ", tag("span", source, class_="gv-source"), class_="gv-heading")


def caption(*content: Content) -> Markup:
    return tag("p", Markup(_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", join(content))), class_="gv-caption")


def alert(words: str) -> Markup:
    return tag("p", words, class_="gv-error", role="alert")


def legend(entries: dict[str, str]) -> Markup:
    """A swatch for each name and its colour."""
    items = (tag("span", tag("i", style=f"background:{colour}"), name) for name, colour in entries.items())
    return tag("div", items, class_="gv-legend")


def columns(*content: Content) -> Markup:
    """Side by side where the notebook is wide enough."""
    return tag("div", (tag("div", part) for part in content if part is not None), class_="gv-columns")


def digits(value: float) -> str:
    """Three significant digits, never with an exponent where a person would write none."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e9 else f"{rounded:g}"


def quantity(value: float, unit: str) -> str:
    """0.00214 and "s" give "2.14 ms"."""
    if not math.isfinite(value):
        return "unknown"
    rounded = float(f"{value:.3g}")
    step = math.floor(math.log10(abs(rounded)) / 3) if rounded else 0
    step = max(min(step, 0 if unit == "s" else max(_PREFIXES)), min(_PREFIXES))
    return f"{digits(rounded / 1000**step)} {_PREFIXES[step]}{unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
