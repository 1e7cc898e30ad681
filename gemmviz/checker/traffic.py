"""What a warp's requests cost: sectors of global memory, and turns at the banks of shared memory."""

from collections.abc import Iterator

import numpy as np

from gemmviz.analysis.wavefronts import BANK_BYTES, BANKS
from gemmviz.checker.machine import READ, Machine
from gemmviz.checker.report import Finding, finding
from gemmviz.checker.trace import group
from gemmviz.devices import SECTOR_BYTES, WARP_SIZE

_FULL_REQUEST_SECTORS = 4  # 32 neighbouring floats


def distinct(request: np.ndarray, key: np.ndarray) -> np.ndarray:
    """For each request, how many different keys it has."""
    order, starts = group(request, key)
    return np.bincount(request[order[starts]])


def bank_turns(request: np.ndarray, address: np.ndarray) -> np.ndarray:
    """For each request, its wavefronts: the most words that one bank must serve. A broadcast counts once."""
    order, starts = group(request, address // BANK_BYTES)
    request, bank = request[order[starts]], address[order[starts]] // BANK_BYTES % BANKS
    order, starts = group(request, bank)
    wavefronts = np.zeros(request.max() + 1, int)
    np.maximum.at(wavefronts, request[order[starts]], np.diff(starts, append=len(order)))
    return wavefronts


def find_slow_accesses(machine: Machine, table: np.recarray) -> Iterator[Finding]:
    order, starts = group(table.site, table.array)
    for rows in np.split(order, starts[1:]) if len(table) else ():
        rows = rows[np.argsort(table.request[rows], kind="stable")]
        accesses = table[rows].view(np.recarray)
        request = np.cumsum(np.diff(accesses.request, prepend=accesses.request[0]) != 0)
        find = _bank_conflict if accesses.shared[0] else _uncoalesced
        yield from find(machine, accesses, request)


def _uncoalesced(machine: Machine, accesses: np.recarray, request: np.ndarray) -> Iterator[Finding]:
    itemsize = machine.buffers[accesses.array[0]].scalar.itemsize
    sectors = distinct(request, accesses.address // SECTOR_BYTES)
    used = distinct(request, accesses.address) * itemsize
    neighbours = np.diff(request) == 0
    jumps = neighbours & (np.abs(np.diff(accesses.address)) > itemsize)
    # Short rows waste sectors too, but no indexing cures that: warn only where most neighbours are apart.
    wasteful = sectors.mean() > _FULL_REQUEST_SECTORS and 2 * used.sum() <= SECTOR_BYTES * sectors.sum()
    if wasteful and 2 * jumps.sum() > neighbours.sum():
        at = int(np.argmax(np.where(jumps, sectors[request[1:]], 0)))
        message = (
            f"{_two_lanes(machine, accesses[at], accesses[at + 1])}, "
            f"{abs(accesses.address[at + 1] - accesses.address[at]):,} bytes apart. Their warp moves "
            f"{sectors[request[at]]} sectors of {SECTOR_BYTES} bytes to use {used[request[at]]} bytes. "
            "Let threadIdx.x run along neighbouring addresses, which is along a row."
        )
        yield finding("uncoalesced", machine.sites[accesses.site[0]], message)


def _bank_conflict(machine: Machine, accesses: np.recarray, request: np.ndarray) -> Iterator[Finding]:
    if machine.buffers[accesses.array[0]].scalar.itemsize == 8:  # served half a warp at a time
        request = 2 * request + accesses.thread // (WARP_SIZE // 2) % 2
    wavefronts = bank_turns(request, accesses.address)
    worst = int(np.argmax(wavefronts))
    if wavefronts[worst] > 1:
        lanes = accesses[request == worst]
        words, first_lanes = np.unique(lanes.address // BANK_BYTES, return_index=True)
        bank = np.argmax(np.bincount(words % BANKS))
        one, other = lanes[first_lanes[words % BANKS == bank][:2]]
        message = (
            f"{_two_lanes(machine, one, other)}, both in bank {bank}. This is a {wavefronts[worst]}-way bank "
            "conflict: the warp's lanes must take turns. Let threadIdx.x run along a row, or change the "
            "length of the rows by padding them."
        )
        yield finding("bank-conflict", machine.sites[accesses.site[0]], message)


def _two_lanes(machine: Machine, one: np.record, other: np.record) -> str:
    buffer, verb = machine.buffers[one.array], "read" if one.operation == READ else "write"
    return (
        f"Threads {machine.block_dim.label(int(one.thread))} and {machine.who(other.thread, other.block)} "
        f"{verb} {buffer.cell_name(one.cell)} and {buffer.cell_name(other.cell)} at once"
    )
