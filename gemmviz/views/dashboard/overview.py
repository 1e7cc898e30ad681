"""The dashboard's picture: a heading and the time, which are always shown, beside one of several tabs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from markupsafe import Markup

from gemmviz.models.evidence import RUNS
from gemmviz.models.queries import config_in_words
from gemmviz.views.case import Case, shortened
from gemmviz.views.dashboard.cards import power_cards, time_card
from gemmviz.views.dashboard.inside import inside_an_sm
from gemmviz.views.dashboard.series import Curves
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.markup import Content, alert, caption, heading, quantity, tag
from gemmviz.views.measurements import shape_name
from gemmviz.views.predictions import evidence_of
from gemmviz.views.versus import Versus
from gemmviz.views.widgets.busy import busy_key, busy_units
from gemmviz.views.widgets.waterfall import Explained

TABS = {"why": "Why", "power": "Power", "busy": "Busy units", "sm": "One SM", "summary": "Summary"}
_ROOMY_TITLE = 28  # letters: after a longer title the words run on, to keep to two lines
_WIDTH = 480  # of a tab's drawings


@dataclass(frozen=True)
class Overview:
    """A tab is computed only when it is asked for."""

    heading: Markup
    card: Markup
    tabs: dict[str, Callable[[], Content]]

    def showing(self, *tabs: str) -> Content:
        shown = (tag("div", _or_alert(draw)) for draw in dict.fromkeys(self.tabs[name] for name in tabs))
        return self.heading, tag("div", self.card, shown, class_="gv-overview")


def _or_alert(draw: Callable[[], Content]) -> Content:
    try:
        return draw()
    except ValueError as error:  # the rest still holds
        return alert(str(error))


def overview_of(
    source: Source,
    kind: str,
    case: Case,
    curves: Curves,
    versus: Versus,
    target: str,
    code: Callable[[], str],
) -> Overview:
    model, here = source.model(kind), curves.cases.index(case)
    p = {name: values[here] for name, values in curves.predicted.items()}
    explained = cache(lambda: Explained(model, case, versus, target))

    def why() -> Content:
        found = explained()
        stand_in = "The average run stands in for Versus: see Summary." if found.stand_in else ""
        return found.bars(_WIDTH), [caption(note) for note in (found.blind_spots, stand_in) if note]

    def busy() -> Content:
        sides = explained().sides()
        return busy_units(sides, _WIDTH), busy_key(sides)

    tabs: dict[str, Callable[[], Content]] = {
        "why": why,
        "power": lambda: power_cards(curves, here),
        "busy": busy,
        "sm": lambda: inside_an_sm(model.device, source, case, p),
        "summary": lambda: (
            heading("In words"),
            _or_alert(lambda: caption(f"{explained().sentence} {explained().stand_in}")),
            _copyable(code()),
        ),
    }
    is_outside = p["outside"] and p["basis"] == RUNS  # any other basis has its own warning
    outside = tag("span", "outside the measured range", class_="gv-flag") if is_outside else None
    title = _title(case, 36 if p["basis"] == RUNS else 20)  # any other basis takes more words
    roomy = len(title) <= _ROOMY_TITLE
    speed = f"{quantity(1e12 * p['tflops'], 'FLOP/s')}, " if roomy or p["basis"] == RUNS else ""
    facts = f"({case['dtype']}, {case['cache']} cache): {speed}{p['bound']} bound{'' if roomy else ';'} "
    evidence = tag("span", evidence_of(p), class_=None if p["basis"] == RUNS else "gv-evidence")
    origin = f"predicted for {shortened(model.gpu, 32)} ", evidence, " ", outside
    words = facts, tag("span", origin, class_="gv-line" if roomy else None)
    return Overview(heading(title, words), time_card(curves, here), tabs)


def _title(case: Case, letters: int) -> str:
    name = shortened(config_in_words(case["config"]), letters)
    title = f"{name} at {shape_name([case['m'], case['n'], case['k']])}"
    return title if case["batch"] == 1 else f"{title}, batch of {case['batch']:,}"


def _copyable(code: str) -> Content:
    return (
        heading("Reopen it here", "after import gemmviz as gv"),
        tag("div", tag("code", code), tag("button", "Copy"), class_="gv-code"),
    )
