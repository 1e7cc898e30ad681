"""Counts loop iterations, and ends a launch whose loop will not."""

import builtins
import dis
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import product
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from gemmviz.checker.machine import MOST_STEPS, Machine
from gemmviz.checker.report import Site, Stop

if TYPE_CHECKING:
    from _typeshed import TraceFunction

_SHORT_RANGE = 4096
_SETTING_UP = 60_000  # steps that do not grow with the problem, such as clearing all of shared memory


def while_jumps(code: CodeType) -> Iterator[tuple[int, int]]:
    """Each jump back in a while loop, as the offsets of its target and of itself."""
    instructions = {i.offset: i for i in dis.get_instructions(code)}
    for jump in instructions.values():
        if "JUMP_BACKWARD" in jump.opname:
            target = next(
                i for at, i in instructions.items() if at >= jump.argval and i.opname != "EXTENDED_ARG"
            )
            if target.opname != "FOR_ITER":
                yield jump.argval, jump.offset


def trace_self_jumps(frame: FrameType, heads: set[int]) -> None:
    """Python 3.11 reports no line for an instruction that jumps to itself, as in `while True: pass`."""
    if sys.version_info < (3, 12):
        frame.f_trace_opcodes = any(dis.opname[frame.f_code.co_code[at]] == "JUMP_BACKWARD" for at in heads)


class LoopGuard:
    """A loop is endless once it outruns every side of the problem, and its block any fair share of work."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        m, n, k = machine.shape
        self.max_iterations = max(m, n, k) + 32
        products = 2 * m * n * k // max(machine.grid_dim.size // 8, 1)
        self.block_budget = min(
            products + 4 * machine.block_dim.size * (k + 32) + _SETTING_UP, MOST_STEPS // 3
        )
        self.while_heads: dict[int, set[int]] = {}  # id of a code object: where its while loops jump back to

    def range(self, *bounds: int) -> Iterable[int]:
        try:
            steps = range(*bounds)
        except TypeError:
            steps = range(*map(int, bounds))  # Numba truncates a float here
        if steps[_SHORT_RANGE:]:
            return self._long_range(steps)
        self.machine.spend(len(steps))
        return steps

    def ndindex(self, *sides: Any) -> Iterable[tuple[int, ...]]:
        sides = sides[0] if sides and isinstance(sides[0], tuple) else sides
        self.machine.spend(math.prod(sides))
        return product(*map(range, sides))

    def _long_range(self, steps: builtins.range) -> Iterator[int]:
        too_long_to_finish = bool(steps[MOST_STEPS:])
        for count, step in enumerate(steps):
            self.machine.spend(1)
            if too_long_to_finish and self._seems_endless(count):
                raise endless(self.machine, count, self.machine.here())
            yield step

    def watch(self, code: CodeType) -> None:
        """Traces this code if it has a while loop. Tracing is slow, so other kernels go without."""
        if heads := {head for head, _ in while_jumps(code)}:
            self.while_heads[id(code)] = heads
            sys.settrace(self._on_call)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.watch(constant)

    def _on_call(self, frame: FrameType, event: str, _: object) -> "TraceFunction | None":
        heads = self.while_heads.get(id(frame.f_code))
        if heads is None:
            return None
        last_offset, last_line, iterations = -1, 0, dict.fromkeys(heads, 0)
        trace_self_jumps(frame, heads)

        def on_line(frame: FrameType, event: str, _: object) -> "TraceFunction":
            nonlocal last_offset, last_line
            if event != ("opcode" if frame.f_trace_opcodes else "line"):
                return on_line
            offset = frame.f_lasti
            if offset <= last_offset:
                for head in heads:
                    if head > offset:  # a loop inside this one starts afresh
                        iterations[head] = 0
                if offset in heads:
                    iterations[offset] += 1
                    self.machine.spend(1)
                    if self._seems_endless(iterations[offset]):
                        site = Site(frame.f_code.co_filename, min(last_line, frame.f_lineno))
                        raise endless(self.machine, iterations[offset], site)
            last_offset, last_line = offset, frame.f_lineno
            return on_line

        return on_line

    def _seems_endless(self, iterations: int) -> bool:
        return (
            iterations > self.max_iterations
            and self.machine.steps - self.machine.steps_before_block > self.block_budget
        )


def endless(machine: Machine, iterations: int, site: Site) -> Stop:
    message = (
        f"Thread {machine.who()} has gone round this loop {iterations:,} times, though k is only "
        f"{machine.shape[2]}, so it seems never to end. Does every pass bring its condition closer to false?"
    )
    return Stop("endless-loop", message, site)
