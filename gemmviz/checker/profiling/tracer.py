"""The machine that records a path, and leaves out what a compiler would."""

import operator
import random
import sys
from bisect import bisect_right
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import ATOMIC, READ, Buffer, Machine, TooLargeError
from gemmviz.checker.profiling.lanes import Lanes, Spread, Vector
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Access, Address, Calls, Path
from gemmviz.checker.report import Site, Stop

MOST_STEPS = 200_000  # of one path: loop passes and accesses
_LOADS_IN_FLIGHT = 32  # that a thread has registers for


class Margin(NamedTuple):
    """How far a comparison was from going the other way."""

    site: int
    of_leader: float
    least: float


class Tracer(Machine):
    def __init__(self, launch: Launch, threads: int) -> None:
        super().__init__(launch.grid, launch.block, launch.sizes, launch.shared_bytes)
        self.lanes = Lanes(threads)
        self.kernel_code = launch.function.__code__
        self.instruction_at: list[int] = []  # for each offset, which may lie in an instruction's cache
        self.random = random.Random(0)
        self.suspect: int | None = None  # a thread that was about to fault when it left the leader
        self.start_path(shorten=True)

    def start_path(self, shorten: bool) -> None:
        self.shorten, self.path = shorten, Path()
        self.current = self.path.passes[0]
        self.position: object = ()
        self.steps = self.phase = self.warp_phase = self.window = self.loops_rolled = self.products = 0
        self.modulus = 0  # of a new remainder since the last branch
        self.clamps = False  # an index has gone through min or max
        self.computed: set[object] = set()
        self.in_registers: dict[int, dict[tuple[int, int], object]] = {}  # by buffer, then by address
        self.margins: list[Margin] = []
        self.guarded = False  # a branch was taken since the last access
        self.loads_in_flight = 0
        self.loads_are_guarded = self.loads_are_staged = False

    def register(self, code: CodeType) -> None:
        super().register(code)
        starts, new = self.instruction_starts, range(len(self.instruction_at), len(self.sites))
        self.instruction_at += [starts[bisect_right(starts, offset) - 1] for offset in new]

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLargeError(
                f"A thread of this kernel takes over {MOST_STEPS:,} steps in loops that cannot be "
                "shortened, too many to follow on the CPU: write them with range, or trace a smaller shape."
            )

    def notice(self, kind: str, message: str, site: Site | None = None) -> None:
        if kind in ("out-of-bounds", "input-written"):
            raise Stop(kind, message, site)

    def new_symbol(self) -> int:
        return self.random.getrandbits(60)

    def site_number(self) -> int:
        frame: Any = sys._getframe(2)
        while (first := self.first_site.get(id(frame.f_code))) is None:
            frame = frame.f_back
        return self.instruction_at[first + frame.f_lasti]

    def calls(self) -> Calls:
        calls = []
        frame: FrameType | None = sys._getframe(2)
        while frame:
            if (first := self.first_site.get(id(frame.f_code))) is not None:
                calls.append(self.instruction_at[first + frame.f_lasti])
            frame = None if frame.f_code is self.kernel_code else frame.f_back
        return tuple(calls)

    def count(self, operation: Operation, times: int = 1) -> None:
        self.current.operations[self.site_number(), operation] += times

    def count_once(self, operation: Operation, expression: object) -> bool:
        """An expression that was seen before is still in a register, or was moved out of the loop."""
        if (operation, expression) in self.computed:
            return False
        self.computed.add((operation, expression))
        self.count(operation)
        return True

    def branch(self, test: Callable[[Any, int], Any], vector: Vector | None, offset: Any) -> bool:
        outcome = self.lanes.branch(test, vector, offset)
        low, high = self.lanes.bounds(vector, offset)
        least = min(abs(low), abs(high)) if low > 0 or high < 0 else 0
        if test(0, 0) == outcome:  # it takes one more to pass zero
            least += 1
        self.margins.append(Margin(self.site_number(), abs(self.lanes.leading(vector, offset)), least))
        if self.modulus and test in (operator.eq, operator.ne):
            self.current.period = max(self.current.period, self.modulus)
        self.guarded, self.modulus = True, 0
        return outcome

    def fix(self, spread: Spread) -> Any:
        """The leader's number. Threads with another one leave the path."""
        value = self.lanes.leading(*spread)
        if spread[0]:
            self.lanes.branch(operator.eq, spread[0], -spread[0].values.item(self.lanes.leader))
        return value

    def access(self, buffer: Buffer, operation: int, cell: Spread, address: Address, value: object) -> object:
        """Records an access, unless the value is in a register already. Gives the cell's value."""
        self.spend(1)
        guarded, self.guarded = self.guarded, False
        known = self.in_registers.setdefault(buffer.number, {})
        if operation == READ and address[:2] in known:
            return known[address[:2]]
        if buffer.space == "global":
            self._global_access(operation, address, guarded)
        else:
            self.count_once(Operation.SHARED_ADDRESS, address.symbol)
            self.loads_are_staged |= operation != READ and self.loads_in_flight > 0
        if operation != READ:
            self._forget(buffer)
        if operation != ATOMIC:
            known[address[:2]] = value
        self.path.accesses.append(
            Access(
                buffer, operation, cell, address, self.calls(), self.position, self.current, self.window,
                self.phase, self.warp_phase, value,
            )
        )  # fmt: skip
        return value

    def _global_access(self, operation: int, address: Address, guarded: bool) -> None:
        if guarded:
            self.count(Operation.GUARDED_ACCESS)
        elif self.clamps or len(self.current.place) > 1:
            self.count(Operation.IRREGULAR_ACCESS)
        else:
            self.count_once(Operation.GLOBAL_ADDRESS, address.symbol)
        if operation != READ or self.loads_in_flight == _LOADS_IN_FLIGHT:
            self.await_loads()
        if operation == READ:
            self.loads_in_flight += 1
            self.loads_are_guarded |= guarded

    def _forget(self, written: Buffer) -> None:
        """The compiler cannot tell that A, B and C do not overlap."""
        for buffer in self.buffers[:3] if written.space == "global" else [written]:
            self.in_registers.get(buffer.number, {}).clear()

    def await_loads(self) -> None:
        """Loads on their way to shared memory are of new data. The others mostly hit the L1."""
        if self.loads_are_staged:
            self.current.l2_round_trips += 1
        elif self.loads_in_flight:
            self.current.l1_round_trips += 1
        self.loads_in_flight, self.loads_are_guarded, self.loads_are_staged = 0, False, False

    def wait(self, value: Any = 0, exchange: Any = None, mask: Any = None, orders: bool = True) -> Any:
        """A barrier, a shuffle or a vote, as `Scheduler.wait`. No thread need wait for another here."""
        if mask is None:
            self.count(Operation.BARRIER)
            self.path.barriers.append((self.calls(), self.current))
            self.phase += 1
        elif exchange:
            self.count(Operation.SHUFFLE)
        else:
            self.warp_phase += 1
        if orders:
            self.await_loads()
            self.in_registers.clear()
            self.window += 1
            self.guarded = False
        if exchange is None:
            return None
        self.path.guessed |= not isinstance(value, float)
        return value.shuffled() if hasattr(value, "shuffled") else value
