"""Runs a block's threads in turn, from barrier to barrier. Each is a greenlet, so it can wait anywhere."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from greenlet import getcurrent, greenlet

from gemmviz.checker.machine import Machine
from gemmviz.checker.report import Site, Stop, quoting
from gemmviz.devices import WARP_SIZE

# What a shuffle or a vote gives one lane, from every lane's value and that lane's number.
Exchange = Callable[[dict[int, float], int], float]


@dataclass(frozen=True)
class Wait:
    """A thread at a barrier, or at an operation of its warp."""

    calls: tuple[Site, ...]  # innermost first
    value: float
    exchange: Exchange | None
    mask: int | None  # the lanes that meet; None for the whole block
    orders_memory: bool


class Scheduler:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.main_greenlet = getcurrent()
        self.indices = [machine.block_dim.unravel(thread) for thread in range(machine.block_dim.size)]
        self.barriers = 0  # the most that a block has passed

    def wait(
        self, value: float = 0, exchange: Exchange | None = None, mask: int | None = None, orders: bool = True
    ) -> float | None:
        calls = tuple(
            self.machine.site(frame.f_code, frame.f_lasti) for frame in self.machine.kernel_frames()
        )
        return self.main_greenlet.switch(Wait(calls, value, exchange, mask, orders))

    def launch(self, kernel: Callable[[], None], blocks: Iterable[int]) -> None:
        def serve(_: object) -> None:
            while True:
                kernel()
                self.main_greenlet.switch(None)

        machine, position = self.machine, self.machine.block_idx
        threads = [greenlet(serve) for _ in self.indices]
        try:
            for block in blocks:
                machine.block = block
                position.x, position.y, position.z = machine.grid_dim.unravel(machine.block)
                machine.steps_before_block, machine.strays = machine.steps, 0
                for buffer in machine.buffers:
                    if buffer.space == "shared":
                        buffer.cells[:] = [None] * len(buffer.cells)
                self._run_block(threads)
        finally:
            for thread in threads:  # a waiting greenlet is never collected
                thread.throw()

    def _run_block(self, threads: list[greenlet]) -> None:
        machine, position = self.machine, self.machine.thread_idx
        ready: dict[int, float | None] = dict.fromkeys(range(len(threads)))
        waiting: dict[int, Wait] = {}
        phase, warp_phases = 0, [0] * len(threads)
        while ready:
            for thread, result in ready.items():
                machine.thread = thread
                position.x, position.y, position.z = self.indices[thread]
                machine.time_slices.append(
                    (len(machine.log), machine.block, thread, phase, warp_phases[thread])
                )
                if wait := threads[thread].switch(result):
                    waiting[thread] = wait
            machine.spend(len(ready))
            ready = self._release_warps(waiting, warp_phases)
            if waiting and not ready:
                ready = self._release_block(waiting)
                phase += 1
                self.barriers = max(self.barriers, phase)
            for thread in ready:
                del waiting[thread]

    def _release_warps(self, waiting: dict[int, Wait], warp_phases: list[int]) -> dict[int, float | None]:
        ready: dict[int, float | None] = {}
        for thread, wait in waiting.items():
            if wait.mask is None or thread in ready:
                continue
            first = thread - thread % WARP_SIZE
            named = (first + lane for lane in range(WARP_SIZE) if wait.mask >> lane & 1)
            group = [other for other in named if other in waiting]  # a lane that has left is not waited for
            if thread in group and all(waiting[other].mask == wait.mask for other in group):
                values = {other - first: waiting[other].value for other in group}
                for other in group:
                    exchange = waiting[other].exchange
                    ready[other] = exchange(values, other - first) if exchange else None
                    if wait.orders_memory:
                        warp_phases[other] += 1
        return ready

    def _release_block(self, waiting: dict[int, Wait]) -> dict[int, float | None]:
        thread, wait = min(waiting.items(), key=lambda item: (item[1].mask is None, item[0]))
        everyone = range(len(self.indices))
        if wait.mask is not None:
            message = (
                f"Thread {self.machine.who(thread)} waits here for the lanes in mask "
                f"{wait.mask & 0xFFFFFFFF:#x}, and not all of them come. A mask must name exactly the lanes "
                "that make the call."
            )
            raise Stop("divergent-barrier", message, wait.calls[0])
        absent = [other for other in everyone if other not in waiting or waiting[other].calls != wait.calls]
        if absent:
            other = waiting.get(absent[0])
            raise divergence(self.machine, thread, wait.calls, absent, other.calls if other else ())
        result = (
            wait.exchange({other: waiting[other].value for other in everyone}, 0) if wait.exchange else None
        )
        return dict.fromkeys(everyone, result)


def divergence(
    machine: Machine, thread: int, calls: tuple[Site, ...], absent: list[int], other_calls: tuple[Site, ...]
) -> Stop:
    """`other_calls` is where the first absent thread waits, and is empty if it has left."""
    pairs = zip(calls, other_calls, strict=False)
    site, elsewhere = next(((a, b) for a, b in pairs if a != b), (calls[0], None))
    fate = f"waits at another one, on line {elsewhere.line}" if elsewhere else "has left the kernel"
    message = (
        f"Thread {machine.who(thread)} waits at this barrier for its whole block, but {len(absent)} of the "
        f"{machine.block_dim.size} threads do not reach it: thread {machine.block_dim.label(absent[0])} "
        f"{fate}. All threads of a block must reach the same cuda.syncthreads(), so keep it out of any "
        "if or loop that differs between them, and do not return before it. A thread outside C goes through "
        "every step too: put the if around its reads of A and B and its write to C alone."
    )
    return Stop("divergent-barrier", quoting(message, site, elsewhere) if elsewhere else message, site)
