"""Closing a widget with all that it holds, which ipywidgets leaves open in the kernel and the browser."""

from collections.abc import Iterable, Mapping

from ipywidgets import Widget
from ipywidgets.widgets import widget as registry
from ipywidgets.widgets.widget_link import Link


def parts(roots: Iterable[object]) -> list[Widget]:
    """The widgets among `roots`, their children, layouts and styles, and the links from or to any."""
    found: dict[int, Widget] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if isinstance(item, tuple | list):
            waiting += item
        elif isinstance(item, Widget) and id(item) not in found:
            found[id(item)] = item
            waiting += [getattr(item, name) for name in item.keys]
    links = [
        w
        for w in open_widgets().values()
        if isinstance(w, Link) and {id(w.source[0]), id(w.target[0])} & {*found}
    ]
    return [*links, *found.values()]


def open_widgets() -> Mapping[str, Widget]:
    return registry._instances if hasattr(registry, "_instances") else Widget.widgets  # as in ipywidgets 7
