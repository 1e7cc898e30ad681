"""Finds a kernel's loops as it runs. A while loop is shortened by moving its variables on."""

import builtins
import math
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from gemmviz.checker.loops import LoopGuard, endless, trace_self_jumps, while_jumps
from gemmviz.checker.profiling.integers import Integer, leading, unknown
from gemmviz.checker.profiling.loops import Loop, Steps, steps_of_range
from gemmviz.checker.profiling.memory import TracedArray, indices
from gemmviz.checker.profiling.tracer import Tracer
from gemmviz.checker.report import Site

if TYPE_CHECKING:
    from _typeshed import TraceFunction

_ENDLESS_STEPS = 40_000
_MOST_IDLE_PASSES = 100
_STEPS_A_PASS = 10  # watching a while loop is that slow


class WhileLoop(Loop):
    def __init__(self, tracer: Tracer, offsets: range) -> None:
        super().__init__(tracer, rolled=False)
        self.offsets = offsets
        self.integers: dict[str, Any] = {}  # like the next three, as of the last pass
        self.changes: dict[str, Any] = {}
        self.sizes: list[int] = []  # of the arrays and views
        self.numbers: list[float] = []
        self.idle_passes = 0  # in a row, which changed nothing but the data

    def go_round(self, frame: FrameType) -> None:
        self.tracer.spend(_STEPS_A_PASS)
        variables = frame.f_locals  # read once: before Python 3.13, reading it again undoes what was written
        integers = {name: value for name, value in variables.items() if type(value) in (int, Integer)}
        changes = {name: integers[name] - old for name, old in self.integers.items() if name in integers}
        sizes = [leading(view.size) for view in variables.values() if type(view) is TracedArray]
        numbers = [leading(value) for value in variables.values() if type(value) in (int, float, Integer)]
        self.idle_passes = self.idle_passes + 1 if (sizes, numbers) == (self.sizes, self.numbers) else 0

        steps = {name: (leading(self.changes.get(name, 0)), leading(now)) for name, now in changes.items()}
        counters = [name for name, (before, now) in steps.items() if before == now != 0]
        # A variable that doubles, or a view that shrinks, cannot be moved on and may be what ends the loop.
        steady = sizes == self.sizes and all(
            before == now or before * now <= 0 for before, now in steps.values()
        )
        skipped = self.advance(math.inf, may_skip=steady and bool(counters))
        if self.rolled and not self.copy:
            for name in counters:
                integers[name] += skipped * changes[name] + unknown(self.tracer, 0)
                variables[name] = integers[name]
        self.integers, self.changes, self.sizes, self.numbers = integers, changes, sizes, numbers
        self.tracer.guarded = False  # the loop's own condition guards nothing


class Shortener(LoopGuard):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__(tracer)
        self.tracer = tracer
        self.extents: dict[
            int, list[builtins.range]
        ] = {}  # id of a code object: its while loops, outermost first

    def range(self, *bounds: Any) -> Steps:
        return steps_of_range(self.tracer, *bounds)

    def ndindex(self, *sides: Any) -> Iterator[tuple[Any, ...]]:
        return indices(self.tracer, sides[0] if sides and isinstance(sides[0], tuple) else sides)

    def watch(self, code: CodeType) -> None:
        self.extents[id(code)] = _extents(code)
        super().watch(code)

    def resume(self) -> None:
        if self.while_heads:
            sys.settrace(self._on_call)

    def _goes_nowhere(self, loop: WhileLoop) -> bool:
        """A loop that has skipped passes was nearing some bound."""
        outruns = loop.run == loop.done > self.max_iterations and self.tracer.steps > _ENDLESS_STEPS
        return outruns or loop.idle_passes > _MOST_IDLE_PASSES

    def _on_call(self, frame: FrameType, event: str, _: object) -> "TraceFunction | None":
        heads = self.while_heads.get(id(frame.f_code))
        if heads is None:
            return None
        trace_self_jumps(frame, heads)
        extents, last_offset, last_line = self.extents[id(frame.f_code)], -1, 0
        running: list[WhileLoop] = []

        def on_line(frame: FrameType, event: str, _: object) -> "TraceFunction":
            nonlocal last_offset, last_line
            if event not in ("return", "opcode" if frame.f_trace_opcodes else "line"):
                return on_line
            offset = -1 if event == "return" else frame.f_lasti
            while running and offset not in running[-1].offsets:
                running.pop().close()
            if running and offset <= last_offset and offset in heads:
                running[-1].go_round(frame)
                if self._goes_nowhere(running[-1]):
                    site = Site(frame.f_code.co_filename, min(last_line, frame.f_lineno))
                    raise endless(self.tracer, max(running[-1].run, self.max_iterations), site)
            for extent in [extent for extent in extents if offset in extent][len(running) :]:
                running.append(WhileLoop(self.tracer, extent))
                running[-1].advance(math.inf)
            last_offset, last_line = offset, frame.f_lineno
            return on_line

        return on_line


def _extents(code: CodeType) -> list[range]:
    """A loop with `continue` has several jumps back, whose spans overlap or start together."""
    extents: list[range] = []
    for head, jump in sorted(while_jumps(code)):
        same = [at for at, known in enumerate(extents) if head in known and jump >= known.stop]
        if same:
            extents[same[0] :] = [range(extents[same[0]].start, jump + 1), *extents[same[0] + 1 :]]
        else:
            extents.append(range(head, jump + 1))
    return extents
