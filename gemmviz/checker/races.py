"""Finds two threads that use one cell, at least one of them writing, with nothing to say which goes first."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import ATOMIC, READ, WRITE, Machine
from gemmviz.checker.report import Finding, finding, quoting
from gemmviz.checker.trace import group
from gemmviz.devices import WARP_SIZE

_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


def find_races(machine: Machine, table: np.recarray) -> Iterator[Finding]:
    """The first race in shared memory, and the first on C. Later ones mostly have the same cause."""
    shared, on_c = np.flatnonzero(table.shared), np.flatnonzero(table.array == 2)
    for rows, keys in ((shared, ("block", "phase", "address")), (on_c, ("cell",))):
        for suspects in _possible_hazards(table, rows, keys):
            if pair := _find_hazard(table, suspects):
                yield _describe(machine, table, *pair)
                break


def _possible_hazards(table: np.recarray, rows: np.ndarray, keys: tuple[str, ...]) -> Iterator[np.ndarray]:
    if not len(rows):
        return
    order, starts = group(*(table[key][rows] for key in keys))
    rows = rows[order]

    def varies(column: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(column, starts) != np.maximum.reduceat(column, starts)

    operations = table.operation[rows]
    several_threads = varies(table.thread[rows]) | varies(table.block[rows])
    # Threads that all write the same value leave no doubt about the result.
    clashing = varies(operations) | ((operations[starts] == WRITE) & varies(table.value[rows].view(np.int32)))
    ends = np.append(starts[1:], len(rows))
    for index in np.flatnonzero(several_threads & clashing):
        yield rows[starts[index] : ends[index]]


def _find_hazard(table: np.recarray, rows: np.ndarray) -> tuple[int, int] | None:
    """Among the accesses of one cell: a write, and another thread's access that may fall on either side."""
    cell = np.asarray(table)[rows]
    block, thread, operation = cell["block"], cell["thread"], cell["operation"]
    bits = cell["value"].view(np.int32)
    writes = np.flatnonzero(operation != READ)
    harmless = np.zeros(len(cell), bool)
    if ATOMIC not in operation and len(set(bits[writes])) == 1:
        # All write one value, so a thread that has written it reads that value in any order.
        writers = set()
        for row, owner in enumerate(zip(block, thread, strict=True)):
            if operation[row] == WRITE:
                writers.add(owner)
            harmless[row] = owner in writers
        if harmless.all():
            return None
    for at in writes:
        same_warp = thread // WARP_SIZE == thread[at] // WARP_SIZE
        ordered = (block == block[at]) & (
            (thread == thread[at])
            | (cell["phase"] != cell["phase"][at])
            | (same_warp & (cell["warp_phase"] != cell["warp_phase"][at]))
        )
        agree = (operation == operation[at]) & ((operation == ATOMIC) | (bits == bits[at]))
        racing = np.flatnonzero(~(ordered | agree | harmless))
        if len(racing):
            return rows[at], rows[racing[0]]
    return None


def _describe(machine: Machine, table: np.recarray, write_row: int, other_row: int) -> Finding:
    first, second = table[write_row], table[other_row]
    name = machine.buffers[first.array].cell_name(first.cell)
    same_cell = (table.array == first.array) & (table.cell == first.cell) & (table.phase == first.phase)
    by_second_thread = same_cell & (table.block == second.block) & (table.thread == second.thread)
    plane = machine.grid_dim.x * machine.grid_dim.y
    if first.block % plane != second.block % plane and first.operation == second.operation:
        advice = (
            "from another block. Each block needs its own part of C: add the block's corner, which comes "
            "from cuda.blockIdx, to the row and the column. If several blocks must add to one cell, use "
            "cuda.atomic.add(C, (row, col), total)."
        )
    elif first.block != second.block:
        advice = (
            "from another block, and blocks run in no fixed order. Give each cell of C to one thread, or, if "
            "several must add to it, use cuda.atomic.add(C, (row, col), total), which no other can interrupt."
        )
    elif first.operation == second.operation or (
        (table.operation[by_second_thread] == WRITE).any() and first.operation == WRITE
    ):
        advice = (
            "with no barrier between. Both write the cell, so one value is lost: give each thread a cell "
            "of its own, by using both its x and its y in the indices, or add with cuda.atomic.add."
        )
    elif second.operation == READ and _read_comes_first(table, write_row, other_row):
        first, second = second, first
        advice = (
            "with no barrier between, so a fast thread can overwrite the cell while a slow one still needs "
            "it. Put a barrier, cuda.syncthreads(), after the loop that reads the tile, before the next "
            "tile is loaded: there each thread waits for the rest of its block."
        )
    else:
        advice = (
            "with no barrier between, so the cell may be used before it is written. Put a barrier, "
            "cuda.syncthreads(), after the tile is loaded and before it is read: there each thread waits for "
            "the rest of its block."
        )

    def does(access: np.record, what: str) -> str:
        who = machine.who(access.thread, access.block)
        return f"{who} {_VERBS[access.operation]} {what} on line {access.line}"

    message = f"A race: the result depends on which thread is faster. Thread {does(first, name)}, and thread "
    sites = machine.sites[first.site], machine.sites[second.site]
    if first.shared and first.operation != second.operation and (barrier := machine.uncalled_barrier):
        message = (
            f"Without parentheses this does nothing: write cuda.syncthreads(). {message}"
            f"{does(second, 'it')} with no barrier between."
        )
        return finding("race", barrier, quoting(message, barrier, *sites))
    return finding("race", sites[1], quoting(f"{message}{does(second, 'it')} {advice}", *sites))


def _read_comes_first(table: np.recarray, write_row: int, read_row: int) -> bool:
    """Whether the program reads the cell and then overwrites it, rather than writes it and then reads it."""
    write, read = table[write_row], table[read_row]
    in_block = table.block == write.block
    for thread in (write.thread, read.thread):  # ask a thread that does both between these two barriers
        sites = table.site[in_block & (table.phase == write.phase) & (table.thread == thread)].tolist()
        if read.site in sites and write.site in sites:
            return sites.index(read.site) < sites.index(write.site)
    earlier = (
        in_block & (table.phase < write.phase) & (table.array == write.array) & (table.cell == write.cell)
    )
    return bool(earlier.any()) and read.line < write.line
