"""A running loop: unrolled as a compiler would, and shortened by skipping passes that repeat the last."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from gemmviz.checker.profiling.integers import Integer, fixed, leading, spread, unknown
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Pass
from gemmviz.checker.profiling.tracer import Margin, Tracer

UNROLL = 4  # passes of a small loop that the compiler makes into one
_SMALL_BODY = 100  # steps
_MOST_UNROLLED = 64  # passes of a loop with constant bounds
_MOST_UNROLLED_AROUND_BARRIERS = 8
_MOST_UNROLLED_STEPS = 8192
_MOST_TRACED = 24  # passes, after which a loop with a known end stops looking for changes


class Loop:
    def __init__(self, tracer: Tracer, rolled: bool) -> None:
        self.tracer, self.rolled, self.site = tracer, rolled, tracer.site_number()
        self.outer, self.outer_position = tracer.current, tracer.position
        self.at_start = self._progress()
        self.at_pass = self.at_start
        self.done = 0  # passes of the source, with those skipped
        self.run = 0  # and without
        self.traced: list[Pass] = []
        self.unroll = 0  # not chosen yet
        self.copy = 0  # of the body, in the compiled pass
        self.first_margin = 0
        self.earlier_margins: list[Margin] | None = None

    def _progress(self) -> tuple[int, int, int, int]:
        return self.tracer.steps, self.tracer.phase, self.tracer.warp_phase, self.tracer.loops_rolled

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
        steps, phase, _, loops = self.at_start
        if math.isinf(remaining):
            passes = self.done
            long = passes > 1
        else:
            passes = self.done + int(remaining)
            long = passes > _MOST_UNROLLED_AROUND_BARRIERS
        heavy = self.tracer.phase > phase or self.tracer.loops_rolled > loops
        return passes > _MOST_UNROLLED or (long and heavy) or self.tracer.steps - steps > _MOST_UNROLLED_STEPS

    def _choose_unroll(self) -> int:
        steps, *events = self._progress()
        return UNROLL if steps - self.at_pass[0] < _SMALL_BODY and events == [*self.at_pass[1:]] else 1

    def _begin_compiled_pass(self, follows_skip: bool) -> None:
        tracer, before = self.tracer, self.traced[-1] if self.traced else self.outer
        place = (*self.outer.place, (self.site, len(self.traced)))
        tracer.current = Pass(self.outer, place, follows_skip=follows_skip or before.follows_skip)
        tracer.path.passes.append(tracer.current)
        self.traced.append(tracer.current)
        tracer.count(Operation.LOOP_PASS)
        tracer.loops_rolled += 1
        tracer.window += 1
        tracer.guarded = False
        self.at_pass, self.first_margin = self._progress(), len(tracer.margins)

    def _skip(self, remaining: float, may_skip: bool) -> int:
        tracer, earlier = self.tracer, self.earlier_margins
        self.earlier_margins = latest = tracer.margins[self.first_margin :]
        if earlier is None or not tracer.shorten or not may_skip:
            return 0
        alike = _passes_alike(earlier, latest)
        if math.isinf(remaining):
            passes = 0 if math.isinf(alike) else int(alike) - 1  # its condition may be tested already
        else:
            passes = int(
                min((remaining - 1) // self.unroll, alike if len(self.traced) < _MOST_TRACED else math.inf)
            )
        if passes < 1:
            return 0
        self.traced[-1].repeats += passes
        tracer.phase += passes * (tracer.phase - self.at_pass[1])
        tracer.warp_phase += passes * (tracer.warp_phase - self.at_pass[2])
        tracer.path.shortened, self.earlier_margins = True, None
        return passes * self.unroll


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
        tracer, length = self.tracer, self.__len__()
        loop = Loop(tracer, rolled=type(self.length) is Integer)
        if loop.rolled:
            tracer.count(Operation.LOOP_START)
        first: Any = 0
        try:
            while loop.done < length:
                loop.advance(length - loop.done)
                if loop.rolled and not loop.copy:
                    first = unknown(tracer, loop.done - 1, math.gcd(loop.done - 1, loop.unroll or UNROLL))
                yield self.item(first + loop.copy if loop.rolled else loop.done - 1)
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
