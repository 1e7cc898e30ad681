"""The dashboard's picture: a heading and the time, which are always shown, beside one of several tabs."""

from collections.abc import Callable
from functools import cache
from typing import Any

from gemmviz.models.evidence import RUNS
from gemmviz.models.queries import config_in_words
from gemmviz.views.case import Case
from gemmviz.views.dashboard.cards import power_cards, time_card
from gemmviz.views.dashboard.inside import inside_an_sm
from gemmviz.views.dashboard.limit import under_lower_limits
from gemmviz.views.dashboard.series import Curves
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.markup import Content, tag
from gemmviz.views.drawing.page import alert, caption, heading
from gemmviz.views.predictions import evidence_of
from gemmviz.views.widgets.busy import busy_key, busy_units
from gemmviz.views.widgets.waterfall import Explained
from gemmviz.views.words import quantity, shape_name, shortened

TABS = {
    "why": "Why",
    "power": "Power",
    "limit": "Limit",
    "busy": "Busy units",
    "sm": "One SM",
    "summary": "Summary",
}
_ROOMY_TITLE = 28  # letters: after a longer title the words run on, to keep to two lines
_WIDTH = 480  # of a tab's drawings


def overview(
    source: Source, case: Case, curves: Curves, values: dict[str, Any], code: Callable[[], str], *shown: str
) -> Content:
    """Only the tabs that are `shown` are computed. `values` are the controls', and `code` reopens them."""
    model, here = source.model(values["kind"]), curves.cases.index(case)
    p = {name: column[here] for name, column in curves.predicted.items()}
    explained = cache(lambda: Explained(model, case, values["versus"], values["target"]))
    draw: dict[str, Callable[[], Content]] = {
        "why": lambda: _why(explained()),
        "power": lambda: power_cards(curves, here),
        "limit": lambda: under_lower_limits(model, case, _WIDTH),
        "busy": lambda: (busy_units(sides := explained().sides(), _WIDTH), busy_key(sides)),
        "sm": lambda: inside_an_sm(model.device, source, case, p),
        "summary": lambda: (
            heading("In words"),
            _or_alert(lambda: caption(f"{explained().sentence} {explained().stand_in}")),
            heading("Reopen it here", "after import gemmviz as gv"),
            tag("div", tag("code", code()), tag("button", "Copy"), class_="gv-code"),
        ),
    }
    tabs = (tag("div", _or_alert(draw[name])) for name in shown)
    return _heading(model.gpu, case, p), tag("div", time_card(curves, here), tabs, class_="gv-overview")


def _or_alert(draw: Callable[[], Content]) -> Content:
    try:
        return draw()
    except ValueError as error:  # the rest still holds
        return alert(str(error))


def _why(found: Explained) -> Content:
    stand_in = "The average run stands in for Versus: see Summary." if found.stand_in else ""
    return found.bars(_WIDTH), [
        caption(note) for note in (found.blind_spots, stand_in or "".join(found.remarks[-1:])) if note
    ]


def _heading(gpu: str, case: Case, p: dict[str, Any]) -> Content:
    is_outside = p["outside"] and p["basis"] == RUNS  # any other basis has its own warning
    outside = tag("span", "outside the measured range", class_="gv-flag") if is_outside else None
    title = _title(case, 36 if p["basis"] == RUNS else 20)  # any other basis takes more words
    roomy = len(title) <= _ROOMY_TITLE
    speed = f"{quantity(1e12 * p['tflops'], 'FLOP/s')}, " if roomy or p["basis"] == RUNS else ""
    bound = "mostly waiting" if p["bound"] == "waiting" else f"{p['bound']} bound"
    facts = f"({case['dtype']}, {case['cache']} cache): {speed}{bound}{'' if roomy else ';'} "
    evidence = tag(
        "span", evidence_of(p), class_=None if p["basis"] == RUNS and p["fits_in_memory"] else "gv-evidence"
    )
    origin = f"predicted for {shortened(gpu, 32)} ", evidence, " ", outside
    return heading(title, (facts, tag("span", origin, class_="gv-line" if roomy else None)))


def _title(case: Case, letters: int) -> str:
    name = shortened(config_in_words(case["config"]), letters)
    title = f"{name} at {shape_name([case['m'], case['n'], case['k']])}"
    return title if case["batch"] == 1 else f"{title}, batch of {case['batch']:,}"
