"""What every widget is: some controls, and one picture that is a function of their values."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from gemmviz.views.drawing.markup import Content, join, words_of
from gemmviz.views.drawing.output import Output, Snapshot
from gemmviz.views.drawing.page import alert
from gemmviz.views.drawing.styles import CSS

_SCRIPTS = ("still.js", "full_screen.js", "picture.js")


class Picture(anywidget.AnyWidget):
    _esm = "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in _SCRIPTS)
    _css = CSS
    markup = traitlets.Unicode().tag(sync=True)
    draws = traitlets.Int().tag(sync=True)  # a move may leave the markup as it was
    still_id = traitlets.Unicode().tag(sync=True)


class Panel(ipywidgets.VBox):
    """Shows `draw(**values)` under the controls, whose keywords name the values.

    `draw` raises ValueError at an impossible position, and its message takes the picture's place.
    `follow(moved, wishes)` brings the other controls in line with one that moved. `wishes` holds what the
    user last chose for each, so that a control returns there as soon as it can.
    """

    def __init__(
        self,
        draw: Callable[..., Content],
        follow: Callable[[str, dict[str, Any]], None] = lambda moved, wishes: None,
        /,
        **controls: ipywidgets.ValueWidget,
    ) -> None:
        self.controls = controls
        self._follow, self._wishes, self._following = follow, self.values, False
        self.picture = Picture(still_id=f"gv-{secrets.token_hex(8)}")
        self._output = Output(self.picture, self._snapshot)
        self.error: Exception | None = None
        self._draw = draw
        self._moving = False
        self.bar = ipywidgets.Box(list(controls.values())).add_class("gv-controls")
        super().__init__([self.bar, self.picture])
        self.add_class("gv-panel")
        for name, control in controls.items():
            control.observe(partial(self._changed, name), "value")
        self._redraw()

    @property
    def values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    @property
    def text(self) -> str:
        """The words and numbers in the picture."""
        return words_of(self.picture.markup)

    def set(self, **values: object) -> None:
        """Moves several controls, and draws once."""
        if unknown := values.keys() - self.controls.keys():
            raise ValueError(f"There is no control {min(unknown)!r}: use {', '.join(self.controls)}.")
        with self.moving():
            for name in filter(values.__contains__, self.controls):  # a leader stands before its followers
                move(self.controls[name], name, values[name])
                self._wishes[name] = self.controls[name].value

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Draws none of the positions that the controls pass through, only the last."""
        outer, self._moving = self._moving, True
        try:
            yield
        finally:
            self._moving = outer
            self._redraw()

    @contextmanager
    def following(self) -> Iterator[None]:
        """The controls that are moved here lead no others."""
        self._following = True
        try:
            yield
        finally:
            self._following = False

    def _changed(self, name: str, change: traitlets.Bunch) -> None:
        if not self._following:
            self._wishes[name] = change.new
            with self.moving(), self.following():
                self._follow(name, self._wishes)

    def _redraw(self) -> None:
        if self._moving:
            return
        try:
            content, self.error = join(self._draw(**self.values)), None
        except Exception as error:  # Jupyter would hide it in a log, and leave the last picture standing
            fault = "" if isinstance(error, ValueError) else f"Drawing failed. {type(error).__name__}: "
            content, self.error = alert(fault + str(error)), error
        with self.picture.hold_sync():
            self.picture.markup = str(content)
            self.picture.draws += 1

    def close(self) -> None:
        """Closes every widget of the panel. Its still stays in the notebook."""
        self._output.close()
        _close(self)

    def _ipython_display_(self) -> None:
        self._output.show(self)

    def _snapshot(self) -> Snapshot:
        settings = " · ".join(
            _in_words(name, control) for name, control in self.controls.items() if _in_use(control)
        )
        return Snapshot(self.picture.markup, settings, tuple(self._dom_classes), repr(self))

    def __repr__(self) -> str:
        return f"Panel({', '.join(f'{name}={value!r}' for name, value in self.values.items())})"


def _close(item: object) -> None:
    """With its children, layout and style, which ipywidgets would leave open."""
    if isinstance(item, tuple | list):
        for each in item:
            _close(each)
    elif isinstance(item, ipywidgets.Widget) and item.comm is not None:
        ipywidgets.Widget.close(item)
        _close([getattr(item, name) for name in item.keys])


def _in_use(control: ipywidgets.ValueWidget) -> bool:
    return not getattr(control, "disabled", False) and control.layout.display != "none"


def _in_words(name: str, control: ipywidgets.ValueWidget) -> str:
    value = getattr(control, "label", None) or control.value
    shown = f"{value:g}" if isinstance(value, float) else value
    return f"{getattr(control, 'description', '') or name}: {shown}"


def move(control: ipywidgets.ValueWidget, name: str, value: object) -> None:
    """Sets a control, or says what it takes: ipywidgets alone would clamp a number in silence."""
    if hasattr(control, "min") and not control.min <= value <= control.max:
        raise ValueError(f"{name} must be from {control.min:,} to {control.max:,}, not {value!r}.")
    try:
        for known, words in getattr(control, "unlisted", {}).items():
            if known == value and (words, known) not in control.options:
                offer(control, [*control.options, (words, known)], known)
        control.value = value
    except (traitlets.TraitError, TypeError):  # ipywidgets fails to format its own error for a tuple
        options = ", ".join(str(o[1] if isinstance(o, tuple) else o) for o in getattr(control, "options", ()))
        remedy = f"use one of {options}" if options else f"use a value like {control.value!r}"
        raise ValueError(f"{name} cannot be {value!r}: {remedy}.") from None


def offer(
    control: ipywidgets.Dropdown | ipywidgets.SelectionSlider,
    options: Sequence[tuple[str, object]],
    value: object,
) -> None:
    """Changes a menu's or a slider's options, and then its value."""
    is_new, is_slider = tuple(options) != control.options, isinstance(control, ipywidgets.SelectionSlider)
    if is_new:
        with control.hold_sync():
            control.options = options
            control.value = options[0][1] if is_slider else value
    if is_new and is_slider:
        # In the browser a slider keeps its old stops and readout, and pulls a value back into their range,
        # until turning it makes it anew.
        control.orientation = "vertical"
        control.orientation = "horizontal"
    control.value = value


def slider(
    label: str, options: Iterable[object], value: object, unlisted: Mapping[Any, str] | None = None
) -> ipywidgets.SelectionSlider:
    """Over values, or over (name, value) pairs. `unlisted` names other values that `set` takes."""
    return _chooser(ipywidgets.SelectionSlider(description=label, options=list(options)), value, unlisted)


def menu(
    label: str, options: Iterable[object], value: object, unlisted: Mapping[Any, str] | None = None
) -> ipywidgets.Dropdown:
    return _chooser(ipywidgets.Dropdown(description=label, options=list(options)), value, unlisted)


def _chooser(control: Any, value: object, unlisted: Mapping[Any, str] | None) -> Any:
    control.unlisted = unlisted or {}
    move(control, control.description, value)
    return control


def named(values: Iterable[Any], name: Callable[[Any], str] = str) -> list[tuple[str, Any]]:
    """As the options of a menu or a slider."""
    return [(name(value), value) for value in values]
