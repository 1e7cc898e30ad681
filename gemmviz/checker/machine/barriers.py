"""Whether all the threads that must meet at a barrier do, and what a warp's lanes exchange there."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gemmviz.checker.machine.memory import garbage
from gemmviz.checker.machine.threads import Integer, Mask, values_of
from gemmviz.checker.report import Site, Stop, quoting, say
from gemmviz.devices import WARP_SIZE

if TYPE_CHECKING:
    from gemmviz.checker.machine.lockstep import Machine


def check_blocks(machine: "Machine") -> None:
    block, threads = machine.run.block, machine.threads
    for address, (mask, _) in sorted(machine.at_barrier.items(), key=lambda item: item[1][0].lanes[0]):
        if not (short := mask.in_each_block % block.size).any():
            continue
        in_block = threads.slot == np.flatnonzero(short)[0]
        absent = np.flatnonzero(in_block & ~mask.on)
        others = (machine.waits[at][0] for at, other in machine.at_barrier.items() if other[0].on[absent[0]])
        site, elsewhere = machine.waits[address][0], next(others, None)
        while elsewhere and site[:2] == elsewhere[:2] and site.caller and elsewhere.caller:
            site, elsewhere = site.caller, elsewhere.caller
        fate = f"waits at another one, on line {elsewhere.line}" if elsewhere else "has left the kernel"
        waiting, other = machine.who(np.argmax(in_block & mask.on)), block.label(threads.thread[absent[0]])
        message = say("waiting.block", waiting, len(absent), block.size, other, fate)
        raise Stop("divergent-barrier", quoting(message, site, elsewhere) if elsewhere else message, site)


def check_warps(machine: "Machine", mask: Mask, members: Integer, site: Site) -> None:
    """A lane that has left the kernel is not waited for, but one at a block's barrier never comes."""
    named = np.broadcast_to(values_of(members) & 0xFFFFFFFF, mask.on.shape)
    if not machine.at_barrier and (named == 0xFFFFFFFF).all():
        return
    stuck = sum(ballot(other, 1) for other, _ in machine.at_barrier.values())
    wrong = mask.on & ((named & stuck != 0) | (named >> machine.threads.thread % WARP_SIZE & 1 == 0))
    for lane in np.flatnonzero(wrong):
        raise Stop("divergent-barrier", say("waiting.warp", machine.who(lane), named[lane]), site)


def ballot(mask: Mask, test: Any) -> np.ndarray:
    """For each thread, a bit for each lane of its warp that is here and whose test holds."""
    bits = (mask.on & (values_of(test) != 0)) << mask.threads.thread % WARP_SIZE
    return np.bincount(mask.threads.warp, bits).astype(np.int64)[mask.threads.warp]


def shuffle(mask: Mask, values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Each thread gets the value of its source lane, or its own if there is no such lane."""
    threads, values = mask.threads, np.broadcast_to(values, mask.on.shape)
    by_warp = np.full((threads.warp[-1] + 1, WARP_SIZE), garbage(values.dtype))
    by_warp[threads.warp[mask.lanes], threads.thread[mask.lanes] % WARP_SIZE] = values[mask.lanes]
    return np.where((source >= 0) & (source < WARP_SIZE), by_warp[threads.warp, source % WARP_SIZE], values)
