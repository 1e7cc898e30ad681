"""The dashboard's picture: a heading and the time, which are always shown, beside one of several tabs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from markupsafe import Markup

from gemmviz.configs import own_config
from gemmviz.devices import Device
from gemmviz.models.queries import config_in_words
from gemmviz.views.case import Case, problem_of, shortened
from gemmviz.views.dashboard.cards import power_cards, time_card
from gemmviz.views.dashboard.inside import inside_an_sm
from gemmviz.views.dashboard.series import Curves
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.markup import Content, alert, caption, heading, quantity, tag
from gemmviz.views.measurements import shape_name
from gemmviz.views.versus import Versus
from gemmviz.views.widgets.busy import busy_key, busy_units
from gemmviz.views.widgets.waterfall import Explained

TABS = {"why": "Why", "power": "Power", "busy": "Busy units", "sm": "One SM", "summary": "Summary"}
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


def with_model(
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
    speed = quantity(1e12 * p["tflops"], "FLOP/s")
    outside = tag("span", "outside the measured range", class_="gv-flag") if p["outside"] else None
    origin = (
        f"predicted for {model.gpu} ({case['dtype']}, {case['cache']} cache): {speed}, {p['bound']} bound "
    )
    return Overview(heading(_title(case), [origin, outside]), time_card(curves, here), tabs)


def without_model(device: Device, home: Source, case: Case, code: Callable[[], str]) -> Overview:
    """What the rules alone say of a GPU that was not measured. Registers are those of the measured one."""
    config, model = own_config(case["config"]), home.model("physics")
    if config and (reason := config.refusal(problem_of(case), device)):
        raise ValueError(reason)
    p = {str(name): values for name, values in model.predict(**case).variables.items()}
    inside = inside_an_sm(device, home, case, p)
    words = caption(
        f"There are no runs of {device.name} here, so time, power and energy are not predicted. "
        f"The registers are those of the kernel on {model.gpu}. To get a model of your own GPU, "
        "run gemmviz sweep on it, and pass the runs to gv.explore."
    )
    tabs = dict.fromkeys(TABS, lambda: inside) | {"summary": lambda: _copyable(code())}
    title = heading(_title(case), f"on {device.name} ({case['dtype']})")
    return Overview(title, tag("div", words, class_="gv-card"), tabs)


def _title(case: Case) -> str:
    name = shortened(config_in_words(case["config"]), 36)
    title = f"{name} at {shape_name([case['m'], case['n'], case['k']])}"
    return title if case["batch"] == 1 else f"{title}, batch of {case['batch']:,}"


def _copyable(code: str) -> Content:
    return (
        heading("Reopen it here", "after import gemmviz as gv"),
        tag("div", tag("code", code), tag("button", "Copy"), class_="gv-code"),
    )
