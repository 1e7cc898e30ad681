"""What a panel leaves in a notebook: the live widget, and after it a still that outlasts the kernel.

They are two outputs because JupyterLab, given both in one, chooses the widget even when its model is gone.
"""

from collections.abc import Callable
from typing import NamedTuple

import anywidget
import ipywidgets
from IPython import get_ipython
from IPython.core.events import EventManager
from IPython.display import display, update_display

from gemmviz.views.drawing.still import still

_WIDGET = "application/vnd.jupyter.widget-view+json"
# Until picture.js says that the widget works, it is hidden, and with it any message that it does not.
_HIDE_DEAD_WIDGET = ".jp-OutputArea-child:has(+ * > * > .gv-still):not(:has(.gv-live)) {display: none}"
_AS_WIDE_AS_THE_WIDGET = ".jp-RenderedHTMLCommon:has(> .gv-still) {padding-right: 0}"
_STYLE = f"<style>{_HIDE_DEAD_WIDGET} {_AS_WIDE_AS_THE_WIDGET}</style>"


class Snapshot(NamedTuple):
    markup: str
    settings: str
    classes: tuple[str, ...]
    plain: str


class Output:
    """Shows a panel, and renews its stills when a cell ends and when its controls come to rest."""

    def __init__(self, picture: anywidget.AnyWidget, snapshot: Callable[[], Snapshot]) -> None:
        self._picture, self._snapshot = picture, snapshot
        self._shown: Snapshot | None = None
        self._events: EventManager | None = None

    def show(self, panel: ipywidgets.Widget) -> None:
        shell = get_ipython()
        if not hasattr(shell, "kernel"):
            print(repr(panel))
            return
        if panel.comm is not None:
            display({_WIDGET: panel.get_view_spec(), "text/plain": ""}, raw=True)
            if self._events is None:
                self._events = shell.events
                shell.events.register("post_run_cell", self._renew)
                self._picture.on_msg(self._renew)
        self._renew()
        self._shown = self._snapshot()
        display(self._bundle(self._shown), raw=True, display_id=self._picture.still_id)

    def close(self) -> None:
        if self._events is not None:
            self._renew()
            self._events.unregister("post_run_cell", self._renew)
            self._events = None

    def _renew(self, *_: object) -> None:
        if self._shown is None or self._shown == (now := self._snapshot()):
            return
        self._shown, bundle = now, self._bundle(now)
        update_display(bundle, raw=True, display_id=self._picture.still_id)
        self._picture.send(bundle)  # a page that was reloaded has forgotten the display's id

    def _bundle(self, snapshot: Snapshot) -> dict[str, str]:
        picture = still(snapshot.markup, snapshot.settings, snapshot.classes)
        html = f'<div class="gv-still {self._picture.still_id}">{_STYLE}{picture}</div>'
        return {"text/html": html, "text/plain": snapshot.plain}
