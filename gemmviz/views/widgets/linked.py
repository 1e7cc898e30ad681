"""A panel whose first control decides what the others offer, so that every position was measured."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets

from gemmviz.views.drawing.markup import Content
from gemmviz.views.drawing.panel import Panel, offer


class LinkedPanel(Panel):
    """`follow` renews the others' options when the first control moves.

    `unlisted` holds, by control, the labels of values that `set` takes even when they are not on offer.
    """

    def __init__(
        self,
        draw: Callable[..., Content],
        follow: Callable[[], None],
        unlisted: Mapping[str, Mapping[Any, str]],
        /,
        **controls: ipywidgets.ValueWidget,
    ) -> None:
        self._follow, self._unlisted, self._leader = follow, unlisted, next(iter(controls))
        controls[self._leader].observe(self._lead, "value")  # before the panel's own observer draws
        super().__init__(draw, **controls)

    def _lead(self, _: object) -> None:
        with self.moving():
            self._follow()

    def set(self, **values: object) -> None:
        with self.moving():
            for name in sorted(values, key=lambda name: name != self._leader):
                self._admit(name, values[name])
                super().set(**{name: values[name]})

    def _admit(self, name: str, value: object) -> None:
        for known, label in self._unlisted.get(name, {}).items():
            control = self.controls[name]
            if known == value and (label, known) not in control.options:
                offer(control, [*control.options, (label, known)], control.value)
