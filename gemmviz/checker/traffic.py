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
        yield from find(machine, table, accesses, request)


def _uncoalesced(
    machine: Machine, table: np.recarray, accesses: np.recarray, request: np.ndarray
) -> Iterator[Finding]:
    itemsize = machine.buffers[accesses.array[0]].scalar.itemsize
    sectors = distinct(request, accesses.address // SECTOR_BYTES)
    used = distinct(request, accesses.address) * itemsize
    neighbours = np.diff(request) == 0
    jumps = neighbours & (np.abs(np.diff(accesses.address)) > itemsize)
    # Short rows waste sectors too, but no indexing cures that: warn only where most neighbours are apart.
    wasteful = sectors.mean() > _FULL_REQUEST_SECTORS and 2 * used.sum() <= SECTOR_BYTES * sectors.sum()
    if wasteful and 2 * jumps.sum() > neighbours.sum():
        at = int(np.argmax(np.where(jumps, sectors[request[1:]], 0)))
        one, other = accesses[at], accesses[at + 1]
        message = (
            f"{_two_lanes(machine, one, other)}, {abs(other.address - one.address):,} bytes apart. Global "
            f"memory moves in pieces of {SECTOR_BYTES} bytes, called sectors, so their warp ({WARP_SIZE} "
            f"threads that run together) moves {sectors[request[at]]} sectors to use {used[request[at]]} "
            f"bytes. {_coalescing_advice(machine, table, one, other)}"
        )
        yield finding("uncoalesced", machine.sites[accesses.site[0]], message)


def _coalescing_advice(machine: Machine, table: np.recarray, one: np.record, other: np.record) -> str:
    buffer = machine.buffers[one.array]
    name, run = buffer.name, buffer.shape[0 if buffer.transposed else 1]
    if one.cell // run == other.cell // run:
        return (
            "Give neighbouring threads neighbouring cells: a thread that has several should take them a "
            "block's width apart, not side by side."
        )
    stored, index = (
        ("transposed, column by column", "first") if buffer.transposed else ("row by row", "second")
    )
    storage = f"{name} is stored {stored}, so threadIdx.x should run along its {index} index."
    if not buffer.transposed and _x_runs_down_c(machine, table):
        return (
            f"{storage} Exchange the roles of x and y in the whole kernel and its grid, so that x chooses "
            "the column of C and y the row."
        )
    if tile := _copied_to(machine, table, one):
        return (
            f"{storage} In this copy alone, exchange threadIdx.x and threadIdx.y everywhere: in {name}'s "
            f"indices (a row or column from cuda.grid hides one), in their guard and in {tile}'s indices. If "
            f"that brings a bank conflict, keep the change and pad {tile}."
        )
    return (
        f"{storage} Exchanging x and y would only move the waste to another matrix: copy tiles of {name} "
        "into shared memory in that direction, and compute from the tiles."
    )


def _x_runs_down_c(machine: Machine, table: np.recarray) -> bool:
    writes = table[(table.array == 2) & (table.operation != READ)]
    lanes = writes[writes.request == writes.request[0]][:2] if len(writes) else writes
    return len(lanes) == 2 and len(set(lanes.cell // machine.shape[1])) == 2


def _copied_to(machine: Machine, table: np.recarray, read: np.record) -> str:
    """The shared array that this read is copied to, if the thread's next shared access is a write."""
    own = table[(table.block == read.block) & (table.thread == read.thread) & (table.phase == read.phase)]
    later = own[np.argmax(own.site == read.site) :]
    shared = later[later.shared]
    copies = read.operation == READ and len(shared) and shared.operation[0] != READ
    return machine.buffers[shared.array[0]].name if copies else ""


def _bank_conflict(
    machine: Machine, table: np.recarray, accesses: np.recarray, request: np.ndarray
) -> Iterator[Finding]:
    request = _served_together(machine, accesses, request)
    wavefronts = bank_turns(request, accesses.address)
    worst = int(np.argmax(wavefronts))
    lanes = accesses[request == worst]
    if wavefronts[worst] > 1 and not _free_once_merged(machine, table, lanes):
        words, first_lanes = np.unique(lanes.address // BANK_BYTES, return_index=True)
        bank = np.argmax(np.bincount(words % BANKS))
        one, other = lanes[first_lanes[words % BANKS == bank][:2]]
        message = (
            f"{_two_lanes(machine, one, other)}, both in bank {bank}. Shared memory deals its floats out to "
            f"{BANKS} banks in turn, and a bank serves one at a time, so the warp ({WARP_SIZE} threads that "
            f"run together) needs {wavefronts[worst]} turns. This bank conflict is {wavefronts[worst]}-way. "
            f"{_bank_advice(machine, table, one)}"
        )
        yield finding("bank-conflict", machine.sites[accesses.site[0]], message)


def _free_once_merged(machine: Machine, table: np.recarray, lanes: np.recarray) -> bool:
    """Whether each lane reads an aligned run of floats, which one instruction fetches with no conflict."""
    first = lanes[0]
    if first.operation != READ or machine.buffers[first.array].scalar.itemsize != BANK_BYTES:
        return False
    reads = table[(table.block == first.block) & (table.phase == first.phase) & (table.operation == READ)]
    reads = reads[reads.array == first.array]
    made = reads.thread.astype(np.int64) << 32 | reads.address
    for width in (16, 8):
        start, together = lanes.address // width * width, BANKS * BANK_BYTES // width
        runs = (lanes.thread.astype(np.int64) << 32 | start)[:, None] + np.arange(0, width, BANK_BYTES)
        if len(set(lanes.address - start)) == 1 and np.isin(runs, made).all():
            return bool(bank_turns(lanes.thread // together, start).max() == 1)
    return False


def _served_together(machine: Machine, accesses: np.recarray, request: np.ndarray) -> np.ndarray:
    if machine.buffers[accesses.array[0]].scalar.itemsize == 8:  # half a warp at a time
        return 2 * request + accesses.thread // (WARP_SIZE // 2) % 2
    return request


def _bank_advice(machine: Machine, table: np.recarray, conflict: np.record) -> str:
    """Advises padding only if some length of row frees all of this warp's accesses to the array."""
    buffer = machine.buffers[conflict.array]
    name, width = buffer.name, buffer.shape[-1]
    if len(buffer.shape) == 1:
        return (
            f"If {name} holds rows end to end, leave unused cells between them, and otherwise give "
            f"neighbouring threads neighbouring cells of {name}."
        )
    in_block = table[(table.array == conflict.array) & (table.block == conflict.block)]
    used = int((in_block.cell % width).max()) + 1
    _, firsts = np.unique(in_block.site, return_index=True)
    sample = in_block[np.isin(in_block.request, [conflict.request, *in_block.request[firsts]])]
    request = _served_together(machine, sample, np.unique(sample.request, return_inverse=True)[1])
    row, column = np.divmod(sample.cell, width)

    def frees(length: int) -> bool:
        return bool(bank_turns(request, (row * length + column) * buffer.scalar.itemsize).max() == 1)

    if frees(used):
        return f"The unused cells in its rows cause this: take the padding off {name}."
    if not any(map(frees, range(used + 1, used + BANKS))):
        return (
            f"No padding cures this one: give neighbouring threads neighbouring cells in a row of {name}, so "
            "that a thread with several takes them a block's width apart, singly or in runs of four."
        )
    if width > used:
        return (
            f"Rows of {width} still put two of this warp's cells in one bank. Keep the indices, and try "
            f"another padding of {name}: the cell in row r and column c is in bank (r * width + c) % {BANKS}."
        )
    return (
        "Unused cells at the end of each row, called padding, move the later rows to other banks. Keep the "
        f"indices, and pad {name}: raise the last number of its shape until the conflict goes."
    )


def _two_lanes(machine: Machine, one: np.record, other: np.record) -> str:
    buffer, verb = machine.buffers[one.array], "read" if one.operation == READ else "write"
    return (
        f"Threads {machine.block_dim.label(int(one.thread))} and {machine.who(other.thread, other.block)} "
        f"{verb} {buffer.cell_name(one.cell)} and {buffer.cell_name(other.cell)} at once"
    )
