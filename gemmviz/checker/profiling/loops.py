"""A running loop: unrolled as a compiler would, and shortened by skipping passes that repeat the last."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gemmviz.checker.loops import endless
from gemmviz.checker.profiling.integers import Integer, fixed, leading, spread, unknown
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Pass
from gemmviz.checker.profiling.tracer import Margin, Tracer

_UNROLL = 4  # passes of a small loop that the compiler makes into one
_SMALL_BODY, _SMALL_BODY_STEPS = 16, 100  # in products, and in steps
_LARGE_BODY = 32  # products, with which a loop stays a loop even if its bounds are constant
_MOST_UNROLLED = 64  # passes of a loop with constant bounds
_MOST_UNROLLED_AROUND_BARRIERS = 8
_MOST_UNROLLED_STEPS = 8192
_ENDLESS_PASSES = 2**50
_MOST_TRACED = 24  # passes, after which a loop with a known end stops looking for changes


class Progress(NamedTuple):
    steps: int
    products: int
    barriers: int
    warp_barriers: int
    loops: int

    @staticmethod
    def of(tracer: Tracer) -> "Progress":
        return Progress(tracer.steps, tracer.products, tracer.phase, tracer.warp_phase, tracer.loops_rolled)

    def since(self, earlier: "Progress") -> "Progress":
        return Progress(*map(operator.sub, self, earlier))


class Loop:
    def __init__(self, tracer: Tracer, rolled: bool) -> None:
        self.tracer, self.rolled, self.site = tracer, rolled, tracer.site_number()
        self.outer, self.outer_position = tracer.current, tracer.position
        self.at_start = Progress.of(tracer)
        self.at_passes: list[Progress] = []
        self.done = 0  # passes of the source, with those skipped
        self.run = 0  # and without
        self.traced: list[Pass] = []
        self.unroll = 0  # not chosen yet
        self.copy = 0  # of the body, in the compiled pass
        self.first_margin = 0
        self.earlier_margins: list[Margin] | None = None

    def advance(self, remaining: float, may_skip: bool = True) -> int:
        """Begins a pass of the source. Gives the number skipped before it, which never include the last."""
        tracer, skipped = self.tracer, 0
        tracer.spend(1)
        if self.traced:
            self.unroll = self.unroll or self._choose_unroll()
            self.copy = (self.copy + 1) % self.unroll
        else:
            self.rolled = self.rolled or self._outgrows_unrolling(remaining)
        if self.rolled and not self.copy:
            tracer.await_loads()
            skipped = self._skip(remaining, may_skip) if self.traced else 0
            self._begin_compiled_pass(skipped > 0)
        tracer.position = (self.outer_position, self.run)
        self.done, self.run = self.done + skipped + 1, self.run + 1
        return skipped

    def close(self) -> None:
        if self.traced:
            self.tracer.await_loads()
            self.tracer.window += 1
        self.tracer.current, self.tracer.position = self.outer, self.outer_position

    def _outgrows_unrolling(self, remaining: float) -> bool:
        """For a loop that may have constant bounds. A while loop shows its length only by running."""
        used = Progress.of(self.tracer).since(self.at_start)
        passes = self.done if math.isinf(remaining) else self.done + remaining
        long = passes > (1 if math.isinf(remaining) else _MOST_UNROLLED_AROUND_BARRIERS)
        return (
            passes > _MOST_UNROLLED
            or used.steps > _MOST_UNROLLED_STEPS
            or used.products >= _LARGE_BODY * max(self.done, 1)
            or (long and used.barriers + used.loops > 0)
        )

    def _choose_unroll(self) -> int:
        used = Progress.of(self.tracer).since(self.at_passes[0])
        simple = not (used.barriers or used.warp_barriers or used.loops)
        return _UNROLL if simple and used.products < _SMALL_BODY and used.steps < _SMALL_BODY_STEPS else 1

    def _begin_compiled_pass(self, follows_skip: bool) -> None:
        tracer, before = self.tracer, self.traced[-1] if self.traced else self.outer
        place = (*self.outer.place, (self.site, len(self.traced)))
        tracer.current = Pass(self.outer, place, follows_skip=follows_skip or before.follows_skip)
        tracer.path.passes.append(tracer.current)
        self.traced.append(tracer.current)
        tracer.count(Operation.LOOP_PASS)
        tracer.loops_rolled += 1
        tracer.window += 1
        tracer.guarded, tracer.modulus = False, 0
        self.at_passes.append(Progress.of(tracer))
        self.first_margin = len(tracer.margins)

    def _skip(self, remaining: float, may_skip: bool) -> int:
        tracer, earlier = self.tracer, self.earlier_margins
        self.earlier_margins = latest = tracer.margins[self.first_margin :]
        if earlier is None or not tracer.shorten or not may_skip:
            return 0
        period = min(self.traced[1].period, _MOST_UNROLLED) or 1
        cycle = period // math.gcd(period, self.unroll)  # compiled passes that repeat together
        if math.isinf(remaining):
            alike = _passes_alike(earlier, latest) - 1  # a while loop has tested its condition already
            cycles = 0 if math.isinf(alike) or cycle > 1 else int(alike)
        else:
            cycles = int(remaining - 1) // (self.unroll * cycle) if len(self.traced) > cycle else 0
            if cycle == 1 and len(self.traced) < _MOST_TRACED:
                cycles = int(min(cycles, _passes_alike(earlier, latest)))
        if cycles < 1:
            return 0
        for each in self.traced[-cycle:]:
            each.repeats += cycles
        used = Progress.of(tracer).since(self.at_passes[-cycle])
        tracer.phase += cycles * used.barriers
        tracer.warp_phase += cycles * used.warp_barriers
        tracer.path.shortened, self.earlier_margins = True, None
        return cycles * cycle * self.unroll


def _passes_alike(earlier: list[Margin], latest: list[Margin]) -> float:
    """How many more passes will branch as these two did, if their comparisons keep moving at this rate."""
    if [margin.site for margin in earlier] != [margin.site for margin in latest]:
        return 0
    closing = ((b.least, a.of_leader - b.of_leader) for a, b in zip(earlier, latest, strict=True))
    return min((math.ceil(least / rate) - 1 for least, rate in closing if rate > 0), default=math.inf)


class Steps:
    """What a for loop runs over: `length` items, any of which can be had without those before it."""

    def __init__(self, tracer: Tracer, length: Any, item: Callable[[Any], Any]) -> None:
        self.tracer, self.length, self.item = tracer, length, item

    def __len__(self) -> int:
        return max(int(fixed(self.length)), 0)

    def __iter__(self) -> Iterator[Any]:
        tracer, length = self.tracer, self.__len__()  # len() refuses a vast one
        loop = Loop(tracer, rolled=type(self.length) is Integer)
        if loop.rolled:
            tracer.count(Operation.LOOP_START)
        first: Any = 0
        try:
            while loop.done < length:
                loop.advance(length - loop.done)
                if loop.rolled and not loop.copy:
                    first = unknown(tracer, loop.done - 1, math.gcd(loop.done - 1, loop.unroll or _UNROLL))
                yield self.item(first + loop.copy if loop.rolled else loop.done - 1)
            if length > _ENDLESS_PASSES:
                raise endless(tracer, length, tracer.here())
        finally:
            loop.close()


def steps_of_range(tracer: Tracer, *bounds: Any) -> Steps:
    if all(type(bound) is int for bound in bounds):
        plain = range(*bounds)
        length: Any = max(-((plain.start - plain.stop) // plain.step), 0)
        return Steps(tracer, length, lambda at: plain.start + at * plain.step)
    whole = [math.trunc(bound) for bound in bounds]  # as Numba does with a float
    range(*map(leading, whole))  # raises what Python would
    start, stop, step = (0, whole[0], 1) if len(whole) == 1 else (*whole, 1)[:3]
    length = _passes(tracer, start - stop, step)
    if type(stop) is int and type(step) is int and 0 < stop <= step:  # the compiler makes it an if
        tracer.count(Operation.COMPARISON)
        length = fixed(length)
    elif spread(start - stop)[0]:
        tracer.count(Operation.UNEVEN_LOOP_START)
    return Steps(tracer, length, lambda at: start + at * step)


def _passes(tracer: Tracer, shortfall: Any, step: Any) -> Any:
    """A range's length. No instruction computes it, so this goes round `Integer`'s own division."""
    if Integer not in (type(shortfall), type(step)):
        return _count_passes(shortfall, step)
    a, b = spread(shortfall), spread(step)
    if a[0] or b[0]:
        return unknown(tracer, tracer.fix((tracer.lanes.compute(_count_passes, a, b), 0)))
    return unknown(tracer, _count_passes(a[1], b[1]))


def _count_passes(shortfall: Any, step: Any) -> Any:
    passes = -(shortfall // step)
    return passes * (passes > 0)
