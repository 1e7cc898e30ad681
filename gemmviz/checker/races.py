"""Finds two threads that use one cell, at least one of them writing, with nothing to say which goes first."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import ATOMIC, READ, WRITE, Access, Run, group
from gemmviz.checker.report import Finding, finding, quoting
from gemmviz.devices import WARP_SIZE

_MOST_OWNERS = 4_194_301  # a prime. Cells of a larger array share an entry, which only adds suspects
_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


def find_races(run: Run) -> list[Finding]:
    """The first race in shared memory, and the first in global memory. Later ones mostly have the same cause."""
    unordered: defaultdict[object, list[Access]] = defaultdict(list)  # those that no barrier keeps apart
    for access in run.accesses:
        pattern = access.pattern
        key = (pattern.mask.threads, access.phase) if pattern.buffer.space == "shared" else None
        unordered[pattern.buffer, key].append(access)
    found: dict[str, Finding] = {}
    seen = set()
    for accesses in unordered.values():
        space, operations = accesses[0].pattern.buffer.space, {access.operation for access in accesses}
        if space in found or operations in ({READ}, {ATOMIC}):
            continue
        distinct = {(access.operation, access.pattern, access.start): access for access in accesses}
        if frozenset(distinct) in seen:
            continue
        if not len(suspects := _used_by_several(list(distinct.values()))):
            seen.add(frozenset(distinct))
            continue
        table = run.table(accesses)
        table = table[np.isin(np.concatenate([_places(access) for access in accesses]), suspects)]
        keys = (table.block, table.cell) if space == "shared" else (table.cell,)
        for rows in _possible_hazards(table, keys):
            if pair := _find_hazard(table, rows):
                found[space] = _describe(run, table[rows], table[pair[0]], table[pair[1]], pair[1] < pair[0])
                break
    return list(found.values())


def _places(access: Access) -> np.ndarray:
    return access.stored if access.pattern.buffer.space == "shared" else access.cells % _MOST_OWNERS


def _used_by_several(accesses: list[Access]) -> np.ndarray:
    """The places that one thread writes and another uses. This needs no sorting, so it is quick."""
    uses = []
    for access in accesses:
        mask = access.pattern.mask
        uses.append(
            (access, _places(access), (mask.threads.block << 10 | mask.threads.thread)[mask.lanes] + 1)
        )
    owners = np.zeros(max(places.max() for _, places, _ in uses) + 1, np.int64)
    for access, places, threads in uses:
        if access.operation != READ:
            owners[places] = threads
    return np.concatenate(
        [places[(owners[places] != 0) & (owners[places] != threads)] for _, places, threads in uses]
    )


def _possible_hazards(table: np.recarray, keys: tuple[np.ndarray, ...]) -> Iterator[np.ndarray]:
    rows, starts = group(*keys)

    def varies(column: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(column, starts) != np.maximum.reduceat(column, starts)

    operations = table.operation[rows]
    several_threads = varies(table.thread[rows]) | varies(table.block[rows])
    # Threads that all write the same value leave no doubt about the result.
    clashing = varies(operations) | ((operations[starts] == WRITE) & varies(table.value[rows].view(np.int64)))
    ends = np.append(starts[1:], len(rows))
    for index in np.flatnonzero(several_threads & clashing):
        yield rows[starts[index] : ends[index]]


def _find_hazard(table: np.recarray, rows: np.ndarray) -> tuple[int, int] | None:
    """Among the accesses of one cell: a write, and another thread's access that may fall on either side."""
    cell = np.asarray(table)[rows]
    block, thread, operation = cell["block"], cell["thread"], cell["operation"]
    bits = cell["value"].view(np.int64)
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


def _describe(
    run: Run, cell: np.recarray, first: np.record, second: np.record, other_is_earlier: bool
) -> Finding:
    """`first` is the write, and `cell` has all the accesses of its cell."""
    array, plane = run.buffers[first.array].name, run.grid.x * run.grid.y
    by_second_thread = (
        (cell.phase == first.phase) & (cell.block == second.block) & (cell.thread == second.thread)
    )
    if first.block % plane != second.block % plane and first.operation == second.operation:
        advice = (
            f"from another block. Each block needs its own part of {array}: add the block's corner, which comes "
            "from cuda.blockIdx, to the row and the column. If several blocks must add to one cell, use "
            f"cuda.atomic.add({array}, (row, col), total)."
        )
    elif first.block != second.block:
        advice = (
            f"from another block, and blocks run in no fixed order. Give each cell of {array} to one thread, or, if "
            f"several must add to it, use cuda.atomic.add({array}, (row, col), total), which no other can interrupt."
        )
    elif first.operation == second.operation or (
        (cell.operation[by_second_thread] == WRITE).any() and first.operation == WRITE
    ):
        advice = (
            "with no barrier between. Both write the cell, so one value is lost: give each thread a cell "
            "of its own, by using both its x and its y in the indices, or add with cuda.atomic.add."
        )
    elif second.operation == READ and other_is_earlier:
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
        who = run.who(access.thread, access.block)
        return f"{who} {_VERBS[access.operation]} {what} on line {access.line}"

    name = run.buffers[first.array].cell_name(first.cell)
    message = f"A race: the result depends on which thread is faster. Thread {does(first, name)}, and thread "
    sites = run.program.sites[first.site], run.program.sites[second.site]
    if first.shared and first.operation != second.operation and (slip := run.program.suspects.get("race")):
        barrier = sites[0]._replace(line=slip.line)
        message = f"{slip.message} {message}{does(second, 'it')} with no barrier between."
        return finding("race", barrier, quoting(message, barrier, *sites))
    return finding("race", sites[1], quoting(f"{message}{does(second, 'it')} {advice}", *sites))
