"""The scheduler and the memory operations, for some blocks that run together.

Threads at one address form a group with its own registers. A branch splits a group, the group at the lowest
address goes next, and groups that reach the same address are joined.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmviz.checker.machine import barriers
from gemmviz.checker.machine.memory import ATOMIC, READ, WRITE, Access, Argument, Pattern, group
from gemmviz.checker.machine.program import END, Jump, Loop, Registers, Visit
from gemmviz.checker.machine.shortening import Shortener
from gemmviz.checker.machine.threads import Integer, Lanes, Mask, Threads, Vector, integer, values_of
from gemmviz.checker.report import Site, Stop, say

if TYPE_CHECKING:
    from gemmviz.checker.machine.runs import Run

MOST_PASSES, MOST_LOGGED_BYTES = 3_000_000, 400_000_000  # those passes take about half a minute
_CACHED_LANES = 2**21  # in each cache
_LANES_A_PASS = 2048  # with which a pass takes twice as long as with one
_SETTING_UP = 60_000  # passes of a block's threads that do not grow with the problem
Groups = dict[int, tuple[Mask, Registers]]  # by address


class TooLargeError(ValueError):
    """The check would take minutes, or gigabytes."""


class Machine:
    def __init__(self, run: "Run", threads: Threads) -> None:
        self.run, self.threads, self.log = run, threads, run.log
        self.caches: list[Any] = []
        self.pattern, self.mask_of = self.cached(self._pattern), self.cached(self._mask_of)
        self.where = self.cached(lambda mask, x: self.mask_of((mask.on & (values_of(x) != 0)).tobytes()))
        self.either = self.cached(lambda one, other: self.mask_of((one.on ^ other.on).tobytes()))  # not both
        self.select = self.cached(lambda mask, *pair: integer(np.where(mask.on, *map(values_of, pair))))
        self.mask: Mask = self.mask_of(np.ones(threads.count, bool).tobytes())
        self.ready: Groups = {}
        self.at_barrier: Groups = {}
        self.at_warp_barrier: Groups = {}
        self.waits: dict[int, tuple[Site, bool]] = {}  # by address: where, and whether it orders memory
        self.phase, self.warp_phases, self.thread_passes = 0, np.zeros(threads.count, np.int32), 0
        self.passes: dict[Loop, int] = {}
        self.shortener = Shortener(self.log) if run.shortens else None
        self.cells: list[Any] = [buffer.storage(len(threads.blocks)) for buffer in run.buffers]

    def cached(self, function: Callable[..., Any]) -> Any:
        self.caches.append(lru_cache(max(_CACHED_LANES // self.threads.count, 128))(function))
        return self.caches[-1]

    @np.errstate(all="ignore")
    def start(self, arguments: Sequence[Argument]) -> None:
        (steps, registers), ready = self.run.program.bind(self, arguments), self.ready
        ready[0] = self.mask, registers
        while ready or self._release():
            self.mask, registers = ready.pop(address := min(ready))
            limit = min(ready, default=END[0])
            while address < limit:
                if self.shortener:
                    self.log.append(Visit(self.run.program.operations[address][0][0], address, self.mask))
                address, registers = steps[address](registers)
            if address != END[0]:
                self._join(ready, (address, registers), self.mask)
        self._check_limits()

    def close(self) -> None:
        """It lies in cycles, so its arrays and the log would otherwise wait for the garbage collector."""
        for cache in self.caches:
            cache.cache_clear()
        vars(self).clear()

    def who(self, lane: Any = None) -> str:
        lane = self.mask.lanes[0] if lane is None else lane
        thread, block = self.threads.thread[lane], self.threads.block[lane]
        return f"Thread {self.run.block.label(thread)} of block {self.run.grid.label(block)}"

    def branch(self, test: Integer, taken: Jump, other: Jump) -> Jump:
        if isinstance(test, int):
            return taken if test else other
        no = self.either(self.mask, yes := self.where(self.mask, test))
        if not yes.count or not no.count:
            return taken if yes.count else other
        self._join(self.ready, taken, yes)
        self._join(self.ready, other, no)
        return END

    def only(self, on: Any) -> Iterator[np.ndarray]:
        """One pass with just these of the running threads on, or none if there are no such threads."""
        mask, self.mask = self.mask, self.mask_of((self.mask.on & on).tobytes())
        yield from [self.mask.on] if self.mask.count else []
        self.mask = mask

    def _mask_of(self, on: bytes) -> Mask:
        self.run.logged_bytes += 9 * len(on)
        return Mask(self.threads, np.frombuffer(on, bool))

    def blend(self, mask: Mask, new: Any, old: Any) -> Any:
        """A register that holds `new` in these threads, and `old` in the others."""
        if isinstance(new, int | Vector):
            return new if new == old else self.select(mask, new, old)
        return new if new is old else np.where(mask.on, new, old)

    def _join(self, groups: Groups, jump: Jump, mask: Mask) -> None:
        if jump is END:
            return
        address, registers = jump
        if address in groups:
            registers = [self.blend(mask, *pair) for pair in zip(registers, groups[address][1], strict=True)]
            mask = self.either(mask, groups[address][0])
        groups[address] = mask, registers

    def barrier(self, site: int, jump: Jump, members: Integer | None, orders: bool) -> Jump:
        """Waits for the block, or else for the lanes of the warp whose bits are set in `members`."""
        self.waits[jump[0]] = self.run.program.sites[site], orders
        if members is None:
            self._join(self.at_barrier, jump, self.mask)
        else:
            self._join(self.at_warp_barrier, (jump[0], (*jump[1], members)), self.mask)
        return END

    def _release(self) -> bool:
        """No thread can go on. Then all blocks pass their barriers at once, so they share one phase."""
        if self.at_warp_barrier:
            mask, (*registers, members) = self.at_warp_barrier.pop(address := min(self.at_warp_barrier))
            barriers.check_warps(self, mask, members, self.waits[address][0])
            if self.waits[address][1]:
                self.warp_phases = self.warp_phases + mask.on
                self.run.logged_bytes += self.warp_phases.nbytes
            self.ready[address] = mask, registers
        elif self.at_barrier:
            barriers.check_blocks(self)
            self.ready.update(self.at_barrier)
            self.at_barrier, self.phase = {}, self.phase + 1
            self.run.barriers = max(self.run.barriers, self.phase)
        return bool(self.ready)

    def enter(self, loop: Loop) -> None:
        self.passes[loop] = 0

    def again(self, loop: Loop, registers: Registers) -> Registers:
        """Begins a pass."""
        passes = self.passes[loop]
        if self.shortener:
            registers, passes = self.shortener.skip(loop, passes, self.mask, registers)
        self.passes[loop] = passes + 1
        self.thread_passes += self.mask.count
        self.run.passes += 1 + self.threads.count // _LANES_A_PASS
        if passes > self.run.longest_side + 32 and not loop.is_counted:
            self._check_endless(loop, passes)
        if not passes % 16:
            self._check_limits()
        return registers

    def _check_endless(self, loop: Loop, passes: int) -> None:
        """A loop is endless once it outruns every side, and its block any fair share of the work."""
        run = self.run
        share = 2 * run.products // max(run.grid.size // 8, 1) + 4 * run.block.size * run.longest_side
        is_spent = self.thread_passes > (share + _SETTING_UP) * len(self.threads.blocks)
        if is_spent or passes > 2**50 or self._load() > 0.5:
            raise Stop("endless-loop", say("waiting.endless", self.who(), passes), loop.site)

    def _load(self) -> float:
        logged = self.run.logged_bytes + 200 * len(self.log)
        return max(self.run.passes / MOST_PASSES, logged / MOST_LOGGED_BYTES)

    def _check_limits(self) -> None:
        if self._load() > 1:
            raise TooLargeError(say("refusal.steps"))

    def _pattern(self, number: int, lanes: Lanes | None, mask: Mask) -> Pattern:
        self.run.logged_bytes += 24 * self.threads.count
        return Pattern(number, self.run.buffers[number], lanes, mask)

    def load(self, site: int, number: int, cell: Any) -> np.ndarray:
        """Here and below, the front end has seen that the cells lie inside the buffer."""
        lanes, offset = (None, cell) if type(cell) is int else (cell.lanes, cell.offset)
        start = offset + (pattern := self.pattern(number, lanes, self.mask)).lowest
        if pattern.buffer.logs_reads:
            self.log.append(Access(site, READ, pattern, start, self.phase, self.warp_phases, len(self.log)))
        return self.cells[number][start % pattern.period :].take(pattern.loaded)

    def _write(self, site: int, operation: int, number: int, cell: Any, value: Any) -> Access:
        lanes, offset = (None, cell) if type(cell) is int else (cell.lanes, cell.offset)
        buffer, pattern = self.run.buffers[number], self.pattern(number, lanes, self.mask)
        start, values = offset + pattern.lowest, self.mask.of(value).astype(buffer.dtype, copy=False)
        if not self.cells[number].flags.writeable:
            message = say("index.input", self.who(), buffer.cell_name(start + pattern.cells[0]), buffer.name)
            raise Stop("input-written", message, self.run.program.sites[site])
        self.run.logged_bytes += values.nbytes
        access = Access(site, operation, pattern, start, self.phase, self.warp_phases, len(self.log), values)
        self.log.append(access)
        return access

    def store(self, site: int, number: int, cell: Integer, value: Any) -> None:
        access = self._write(site, WRITE, number, cell, value)
        self.cells[number][access.stored] = access.values
        if access.pattern.buffer.unset is not None:
            access.pattern.buffer.unset[access.stored] = False

    def update(self, site: int, number: int, cell: Integer, combine: Callable, *operands: Any) -> np.ndarray:
        """An atomic operation, which the threads make in their order. Gives the old values."""
        access, cells = self._write(site, ATOMIC, number, cell, operands[-1]), self.cells[number]
        buffer, stored, lanes = access.pattern.buffer, access.stored, self.mask.lanes
        if buffer.unset is not None and (unset := buffer.unset[stored]).any():
            message = say("unset.atomic", self.who(lanes[unset][0]), buffer.cell_name(stored[unset][0]))
            self.run.notice("needs-zeroed-c", site, message)
            cells[stored[unset]], buffer.unset[stored] = 0, False
        given = [self.mask.of(operand).astype(buffer.dtype) for operand in operands]
        old = np.zeros(self.threads.count, buffer.dtype)
        order, starts = group(stored)
        rank = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))  # at its cell
        for turn in np.split(order[np.argsort(rank)], np.cumsum(np.bincount(rank))[:-1]):
            old[lanes[turn]] = before = cells[stored[turn]]
            cells[stored[turn]] = combine(before, *(each[turn] for each in given))
        return old
