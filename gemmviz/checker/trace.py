"""Turns a launch's log into a table, with one record for each global or shared access, in the order run."""

import numpy as np

from gemmviz.checker.machine import ARRAY_SHIFT, OPERATION_SHIFT, READ, SITE_SHIFT, WRITE, Machine
from gemmviz.devices import WARP_SIZE

ACCESS = np.dtype(
    [
        ("block", "i4"),  # numbered with x running fastest, like the threads
        ("thread", "i2"),
        ("phase", "i4"),  # barriers that the block has passed
        ("warp_phase", "i4"),  # cuda.syncwarp() calls that the thread has passed
        ("site", "i4"),  # the instruction
        ("line", "i4"),
        ("array", "u1"),
        ("shared", "?"),
        ("operation", "i1"),  # READ, WRITE or ATOMIC
        ("cell", "i4"),  # in the array as it is stored
        ("address", "i4"),  # bytes from the start of the global array, or of shared memory
        ("value", "f4"),  # what was written
        ("request", "i4"),  # the same for the accesses that the lanes of a warp make together
    ]
)


def tabulate(machine: Machine) -> np.recarray:
    log = np.frombuffer(machine.log, np.int64)
    table = np.zeros(len(log), ACCESS).view(np.recarray)
    if not len(log):
        return table
    starts, *owners = np.array(machine.time_slices, np.int32).T
    lengths = np.diff(starts, append=len(log))
    for name, column in zip(("block", "thread", "phase", "warp_phase"), owners, strict=True):
        table[name] = np.repeat(column, lengths)
    instructions = np.array(machine.instruction_starts)
    table.site = instructions[np.searchsorted(instructions, log >> SITE_SHIFT, "right") - 1]
    table.line = np.array([site.line for site in machine.sites])[table.site]
    table.array = log >> ARRAY_SHIFT & 0xFF
    table.operation = log >> OPERATION_SHIFT & 3
    table.cell = log & (1 << OPERATION_SHIFT) - 1
    layout = np.array(
        [(b.space == "shared", b.address, b.scalar.itemsize) for b in machine.buffers], np.int32
    )
    table.shared = layout[table.array, 0]
    table.address = layout[table.array, 1] + table.cell * layout[table.array, 2]
    table.value[table.operation != READ] = np.frombuffer(machine.written)
    table.request = _requests(table)
    return table


def cells_written(machine: Machine, array: int) -> np.ndarray:
    """By plain writes, from the log alone, which is much quicker than a table."""
    log = np.frombuffer(machine.log, np.int64)
    writes = log[(log >> ARRAY_SHIFT & 0xFF == array) & (log >> OPERATION_SHIFT & 3 == WRITE)]
    return writes & (1 << OPERATION_SHIFT) - 1


def _requests(table: np.recarray) -> np.ndarray:
    """Between two barriers, the lanes of a warp make their n-th visit to an instruction together."""
    order, starts = group(table.block, table.phase, table.site, table.array, table.thread)
    visit = np.empty(len(table), np.int64)
    visit[order] = np.arange(len(table)) - np.repeat(starts, np.diff(starts, append=len(table)))
    order, starts = group(table.block, table.phase, table.thread // WARP_SIZE, table.site, table.array, visit)
    request = np.empty(len(table), np.int32)
    request[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(table)))
    return request


def group(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order that brings rows with equal keys together, and where in it each group starts."""
    order = np.lexsort(keys[::-1])
    differs = np.zeros(len(order), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= np.diff(key[order]) != 0
    return order, np.flatnonzero(differs)


def thread_numbers(accesses: np.recarray) -> np.ndarray:
    """A number for each access's thread, which no thread of another block has."""
    return accesses.block.astype(np.int64) << 16 | accesses.thread
