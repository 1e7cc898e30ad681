"""What a compiler makes of the source: it unrolls loops, keeps loaded values and merges accesses."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from gemmviz.checker.machine import ATOMIC, READ, Access, Comparison, Loop, Operation, Visit
from gemmviz.checker.machine.shortening import MOST_UNROLLED
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.traffic import merged

_UNROLL = 4  # passes of a small loop that the compiler makes into one
_SMALL_BODY, _LARGE_BODY = 16, 32  # products. With a large body, even a constant loop stays a loop
_MOST_UNROLLED_AROUND_BARRIERS = 8
_IN_FLIGHT = 32  # loads that a thread has registers for
_WAITS = {Operation.BARRIER, Operation.WARP_BARRIER}


class Compiled:
    """A launch's totals: warps' operations by site and kind, their requests, and what blocks wait for."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.program, self.warps = sample, sample.run.program, sample.warps
        self.kinds = [{kind for _, kind in operations} for operations in self.program.operations]
        self.operations: Any = Counter()
        self.waits: Any = Counter()
        self.requests: list[tuple[Access, int]] = []  # with their widths in bytes
        self.rolled: dict[Loop, int] = {}  # the loops that stay, with the passes that are made into one
        self._count_steps()
        for window in self._windows():
            self._count_accesses([event for event in window if type(event) is Access])
            self._count_round_trips(window)

    def _count_steps(self) -> None:
        visits, total = np.zeros(len(self.kinds)), self.operations
        guards, compared = self.program.guards, set()  # a comparison is made once, and kept
        for event, weight in zip(self.sample.run.log, self.sample.weights.tolist(), strict=True):
            if type(event) is Visit:
                visits[event.address] += weight * self.warps(event.mask)
                if Operation.BARRIER in self.kinds[event.address]:
                    self.waits["barriers"] += weight * self.sample.in_blocks(event.mask).sum()
            elif type(event) is Comparison and event.site in guards and event[1:3] not in compared:
                compared.add(event[1:3])
                total[event.site, Operation.COMPARISON] += weight * self.warps(event.mask)
        for count, operations in zip(visits, self.program.operations, strict=True):
            total.update({each: count for each in operations if isinstance(each[1], Operation)})
        for loop in (loop for loop in self.program.loops if visits[loop.head]):  # inner ones come first
            entries, site = visits[loop.head - 1], loop.sites.start
            made = max(visits[loop.head] - entries * loop.is_counted, 1)
            inside = [(kind, count) for (at, kind), count in total.items() if count and at in loop.sites]
            products = sum(count for kind, count in inside if kind == Operation.MULTIPLY_ADD) / made
            is_simple = not any(kind in (*_WAITS, Operation.LOOP_PASS) for kind, _ in inside)
            most = MOST_UNROLLED if is_simple else _MOST_UNROLLED_AROUND_BARRIERS
            if loop.depends_on or made > most * entries or products >= _LARGE_BODY:
                self.rolled[loop] = _UNROLL if is_simple and products < _SMALL_BODY else 1
                total[site, Operation.LOOP_PASS] += made / self.rolled[loop]
                total[site, Operation.LOOP_START] += entries * bool(loop.depends_on)

    def _windows(self) -> Iterator[list]:
        """The steps and accesses of each stretch with no barrier or loop, but no load of a held cell."""
        heads, passes, last = {loop.head: loop for loop in self.rolled}, dict.fromkeys(self.rolled, 0), 0
        window: list = []
        held, held_before, writes = set(), set(), Counter()  # type: ignore[var-annotated]
        for event in self.sample.run.log:
            if type(event) is Visit:
                if loop := heads.get(event.address):
                    passes[loop] = 0 if last == event.address - 1 else passes[loop] + 1
                if (waited := self.kinds[last] & _WAITS) or (loop and passes[loop] % self.rolled[loop] == 0):
                    yield window
                    window, held, held_before = [], set(), set() if waited else held
                window.append(event)
                last = event.address
            elif type(event) is Access:
                memory = event.is_shared and event.pattern.number  # A, B and C may overlap, for all it knows
                writes[memory] += event.operation != READ
                cell = event.pattern.key, event.start, writes[memory]
                if event.operation != READ or not (cell in held or cell in held_before):
                    window.append(event)
                held.add(cell if event.operation != ATOMIC else None)
        yield window

    def _count_accesses(self, accesses: list[Access]) -> None:
        addressed, clamps = set(), any(Operation.CLAMP in kinds for kinds in self.kinds)
        for access, width in merged(accesses):
            self.requests.append((access, width))
            pattern, is_nested = access.pattern, sum(access.site in loop.sites for loop in self.rolled) > 1
            count = self.sample.weights[access.at] * self.warps(pattern.mask)
            is_new = pattern.buffer.is_dynamic or (pattern.key not in addressed and access.operation == READ)
            addressed.add(pattern.key)
            if access.is_shared:
                self.operations[access.site, Operation.SHARED_ADDRESS] += count * (is_new and is_nested)
            elif access.site in self.program.guards:
                self.operations[access.site, Operation.GUARDED_ACCESS] += count
            elif clamps or is_nested:
                self.operations[access.site, Operation.IRREGULAR_ACCESS] += count
            else:
                self.operations[access.site, Operation.GLOBAL_ADDRESS] += count * is_new
            self.operations[access.site, Operation.ACCESS] += count

    def _count_round_trips(self, window: list) -> None:
        """Loads on their way to shared memory are of new data. The others mostly hit the L1."""
        loads: list[Access] = []
        is_staged, multiplies, guards = False, False, self.program.guards
        for event in (*window, None):
            is_due = len(loads) >= _IN_FLIGHT or (multiplies and any(x.site in guards for x in loads))
            if type(event) is Access and event.is_shared:
                is_staged |= event.operation != READ and bool(loads)
            elif type(event) is Access and event.operation == READ:
                loads.append(event)
            elif loads and (type(event) is not Visit or is_due):
                blocks = self.sample.in_blocks(loads[-1].pattern.mask).sum()
                name = "l2_round_trips" if is_staged else "l1_round_trips"
                self.waits[name] += blocks * self.sample.weights[loads[-1].at]
                loads, is_staged = [], False
            if type(event) is Visit:
                multiplies = Operation.MULTIPLY_ADD in self.kinds[event.address]
