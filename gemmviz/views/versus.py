"""What an explanation compares with: the average run, a config, or the case with some arguments changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from ipywidgets import Button, Dropdown, ValueWidget

from gemmviz.dtypes import parse_dtype
from gemmviz.models.model import AVERAGE
from gemmviz.models.queries import config_in_words
from gemmviz.problem import parse_cache, parse_layout, parse_scalar
from gemmviz.shapes import parse_size
from gemmviz.views.case import Case
from gemmviz.views.drawing.panel import Panel, menu, named, offer
from gemmviz.views.measurements import SHAPE, natural_order
from gemmviz.views.words import shape_name

MOST_CONFIGS = 300  # in a menu

Versus = str | dict[str, object]  # "" is the average run, since a menu shows None as a blank


def parse_versus(versus: object) -> Versus:
    """As plain values, so that the copied line needs no imports."""
    if isinstance(versus, Mapping) and versus:
        return {name: parse_argument(name, value) for name, value in versus.items()}
    return str(versus or "")


def parse_argument(name: str, value: object) -> object:
    match name:
        case "m" | "n" | "k" | "batch":
            return parse_size(name, value)
        case "alpha" | "beta":
            return parse_scalar(name, value)
        case "config":
            return str(value)
        case "dtype":  # imported runs can hold types that are not ours
            return str(value) if isinstance(value, str) else parse_dtype(value)
        case "layout":
            return parse_layout(value)
        case "cache":
            return parse_cache(value)
    raise ValueError(f"versus cannot change {name!r}: use any of {', '.join(Case.__annotations__)}.")


def versus_name(versus: Versus) -> str:
    if isinstance(versus, str):
        return config_in_words(versus) or AVERAGE
    if {"config", *SHAPE} <= versus.keys():
        return f"{config_in_words(versus['config'])} at {shape_name([versus[size] for size in SHAPE])}"
    return ", ".join(f"{name}={value}" for name, value in versus.items())


def versus_menu(configs: Sequence[str], versus: Versus) -> Dropdown:
    names = ["", *natural_order(configs[:MOST_CONFIGS])]
    control = menu("Versus", named(names, versus_name), "")
    _choose(control, versus)
    return control


def _choose(control: Dropdown, versus: Versus) -> None:
    """A rival that the menu lacks goes second in it, in place of any changed arguments before it."""
    options = list(control.options)
    if all(versus != value for _, value in options):
        average, *configs = (option for option in options if isinstance(option[1], str))
        options = [average, (versus_name(versus), versus), *configs]
    offer(control, options, versus)


class Comparison(Panel):
    """A panel with a `versus` menu, and a button that makes the present position the rival."""

    def __init__(self, *draw_and_follow: Any, **controls: ValueWidget) -> None:
        super().__init__(*draw_and_follow, **controls)
        self.pin = Button(description="Pin this as Versus", tooltip="Then move any control to compare")
        self.pin.on_click(lambda _: self._pin())
        self.bar.children += (self.pin,)

    @property
    def case(self) -> Case:
        raise NotImplementedError

    def set(self, **values: Any) -> None:
        """Moves several controls. `versus` takes None, any config, or a dict of changed arguments."""
        with self.moving():
            if "versus" in values:
                _choose(self.controls["versus"], parse_versus(values.pop("versus")))
            super().set(**values)

    def _pin(self) -> None:
        if self.error is None:  # an impossible position is no rival
            self.set(versus=self.case)
