"""What a compiler makes of the source: it unrolls loops, keeps loaded values and merges neighbouring accesses."""

from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from gemmviz.checker.machine import ATOMIC, READ, Access, Comparison, Loop, Mask, Operation, Vector, Visit
from gemmviz.checker.machine.shortening import MOST_UNROLLED
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.traffic import merged

_UNROLL = 4  # passes of a small loop that the compiler makes into one
_SMALL_BODY, _LARGE_BODY = 16, 32  # products. With a large body, even a constant loop stays a loop
_MOST_UNROLLED_AROUND_BARRIERS = 8
_LOADS_IN_FLIGHT = 32  # that a thread has registers for
_WAITS = {Operation.BARRIER, Operation.WARP_BARRIER}


class Request(NamedTuple):
    access: Access
    width: int  # bytes
    at: int  # its place in the log


class Compiled:
    """The totals of a launch: warps' operations by site and kind, their requests, and what a warp waits for."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.program, self.warps = sample, sample.run.program, cache(self._warps)
        self.operations: defaultdict[tuple[int, Operation], float] = defaultdict(float)
        self.requests: list[Request] = []
        self.waits = dict.fromkeys(("barriers", "l2_round_trips", "l1_round_trips"), 0.0)
        self.rolled: dict[Loop, int] = {}  # the loops that stay, with the passes that are made into one
        self._count_steps()
        self.window: dict[int, Access] = {}  # accesses that may merge, by their place in the log
        self.held: dict[tuple[int, int], int] = {}  # cells that are in registers, with their buffers' numbers
        self.held_before: dict[tuple[int, int], int] = {}
        self.in_flight: list[int] = []
        self.addressed: set[int] = set()
        self.just_run: set = set()  # the kinds of operation in the last step
        self.is_guarded = self.loads_are_guarded = self.loads_are_staged = self.clamps = False
        self._follow_log()

    def _warps(self, mask: Mask) -> float:
        warps = np.flatnonzero(np.bincount(mask.threads.warp[mask.lanes]))
        return float(self.sample.in_blocks(mask)[warps // mask.threads.warps].sum())

    def _count_steps(self) -> None:
        visits, entries, total = np.zeros(len(self.program.operations)), {}, self.operations
        for event, weight in zip(self.sample.log, self.sample.weights.tolist(), strict=True):
            if type(event) is Visit:
                visits[event.address] += weight * self.warps(event.mask)
        for count, operations in zip(visits, self.program.operations, strict=True):
            for site, kind in operations[1:] if count else ():
                if isinstance(kind, Loop):
                    entries[kind] = count
                else:
                    total[site, kind] += count
        for loop in (loop for loop in self.program.loops if loop in entries):  # inner ones come first
            made, site = visits[loop.head] - entries[loop] * loop.is_counted, loop.sites.start
            inside: Counter[Operation] = Counter()
            for (at, kind), count in total.items():
                inside[kind] += count * (at in loop.sites)
            passes, products = made / entries[loop], inside[Operation.MULTIPLY_ADD] / max(made, 1)
            is_simple = not any(inside[kind] for kind in (*_WAITS, Operation.LOOP_PASS))
            most = MOST_UNROLLED if is_simple else _MOST_UNROLLED_AROUND_BARRIERS
            if loop.depends_on or passes > most or products >= _LARGE_BODY:
                self.rolled[loop] = _UNROLL if is_simple and products < _SMALL_BODY else 1
                total[site, Operation.LOOP_PASS] += made / self.rolled[loop]
                total[site, Operation.LOOP_START] += entries[loop] * bool(loop.depends_on)
                total[site, Operation.UNEVEN_LOOP_START] += entries[loop] * ("thread" in loop.depends_on)

    def _follow_log(self) -> None:
        kinds = [{kind for _, kind in operations} for operations in self.program.operations]
        heads, passes = {loop.head: loop for loop in self.rolled}, dict.fromkeys(self.rolled, 0)
        compared, last = set(), None
        for at, event in enumerate(self.sample.log):
            if type(event) is Access:
                self._access(at, event)
            elif type(event) is Comparison and Vector in (type(event.left), type(event.right)):
                if (event.left, event.right) not in compared:
                    compared.add((event.left, event.right))
                    self._count(at, event.mask, Operation.COMPARISON)
            elif type(event) is Visit:
                if last is not None:
                    self._end_step(last, kinds[self.sample.log[last].address])
                last = at
                if loop := heads.get(event.address):
                    passes[loop] = 0 if loop in self.just_run else passes[loop] + 1
                    self.is_guarded = False
                    if passes[loop] % self.rolled[loop] == 0:
                        self._end_window()
        self._end_window()

    def _end_step(self, at: int, kinds: set) -> None:
        self.just_run = kinds
        self.is_guarded |= Operation.GUARD in kinds
        self.clamps |= Operation.CLAMP in kinds
        if Operation.MULTIPLY_ADD in kinds and self.loads_are_guarded:
            self._await_loads()
        if kinds & _WAITS:
            self._end_window()
            self.held_before, self.is_guarded = {}, False
            self._wait("barriers", at, self.sample.log[at].mask, Operation.BARRIER in kinds)

    def _count(self, at: int, mask: Mask, kind: Operation) -> None:
        self.operations[self.sample.log[at].site, kind] += self.sample.weights[at] * self.warps(mask)

    def _wait(self, name: str, at: int, mask: Mask, times: int = 1) -> None:
        self.waits[name] += (
            times * self.sample.weights[at] * self.sample.in_blocks(mask).sum() / self.sample.launch.grid.size
        )

    def _access(self, at: int, access: Access) -> None:
        pattern, is_guarded, self.is_guarded = access.pattern, self.is_guarded, False
        cell, is_shared = (pattern.key, access.start), pattern.buffer.space == "shared"
        is_held = access.operation == READ and (cell in self.held or cell in self.held_before)
        if access.operation != READ:  # the compiler cannot tell that A, B and C do not overlap
            for held in (self.held, self.held_before):
                for other in [
                    key
                    for key, number in held.items()
                    if number == pattern.number or max(number, pattern.number) < 3
                ]:
                    del held[other]
        if access.operation != ATOMIC:
            self.held[cell] = pattern.number
        if is_held:
            return
        self.window[at] = access
        if is_shared:
            self.loads_are_staged |= access.operation != READ and bool(self.in_flight)
            return
        is_nested = sum(access.site in loop.sites for loop in self.rolled) > 1
        plain = Operation.IRREGULAR_ACCESS if self.clamps or is_nested else Operation.GLOBAL_ADDRESS
        if is_guarded or plain != Operation.GLOBAL_ADDRESS or pattern.key not in self.addressed:
            self._count(at, pattern.mask, Operation.GUARDED_ACCESS if is_guarded else plain)
        self.addressed.add(pattern.key)
        if access.operation != READ or len(self.in_flight) == _LOADS_IN_FLIGHT:
            self._await_loads()
        if access.operation == READ:
            self.in_flight.append(at)
            self.loads_are_guarded |= is_guarded

    def _await_loads(self) -> None:
        """Loads on their way to shared memory are of new data. The others mostly hit the L1."""
        for at in self.in_flight[-1:]:
            self._wait(
                "l2_round_trips" if self.loads_are_staged else "l1_round_trips",
                at,
                self.sample.log[at].pattern.mask,
            )
        self.in_flight, self.loads_are_guarded, self.loads_are_staged = [], False, False

    def _end_window(self) -> None:
        self._await_loads()
        places, self.addressed = {id(access): at for at, access in self.window.items()}, set()
        addressed = set()
        shared = [access for access in self.window.values() if access.pattern.buffer.space == "shared"]
        others = [
            (access, access.pattern.buffer.dtype.itemsize)
            for access in self.window.values()
            if access.pattern.buffer.space != "shared"
        ]
        for access, width in (*merged(shared), *others):
            at, pattern, is_shared = (
                places[id(access)],
                access.pattern,
                access.pattern.buffer.space == "shared",
            )
            self.requests.append(Request(access, width, at))
            self._count(at, pattern.mask, Operation.SHARED_ACCESS if is_shared else Operation.GLOBAL_ACCESS)
            if is_shared and pattern.key not in addressed:
                addressed.add(pattern.key)
                self._count(at, pattern.mask, Operation.SHARED_ADDRESS)
        self.window, self.held, self.held_before = {}, {}, self.held
