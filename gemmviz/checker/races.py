"""Finds two threads that use one cell, at least one of them writing, with nothing to say which goes first."""

from collections import defaultdict
from typing import Any

import numpy as np

from gemmviz.checker.machine import ATOMIC, READ, WRITE, Access, Run, group
from gemmviz.checker.report import Finding, finding, quoting, say
from gemmviz.devices import WARP_SIZE

_MOST_OWNERS = 3_999_971  # a prime. Cells of a larger array share an entry, which only adds suspects
_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


def find_races(run: Run) -> list[Finding]:
    """The first race in each kind of memory. Later ones mostly have the same cause."""
    unordered: defaultdict[object, list[Access]] = defaultdict(list)  # those that no barrier keeps apart
    for each in run.accesses:
        stretch = each.is_shared and (each.pattern.mask.threads, each.phase)
        unordered[each.pattern.buffer, stretch].append(each)
    found: dict[bool, Finding] = {}
    clean = set()
    for accesses in unordered.values():
        if accesses[0].is_shared in found or {each.operation for each in accesses} in ({READ}, {ATOMIC}):
            continue
        distinct = {(each.operation, each.pattern, each.start): each for each in accesses}
        if frozenset(distinct) in clean or not len(suspects := _used_by_several([*distinct.values()])):
            clean.add(frozenset(distinct))
            continue
        table = run.table(accesses)[np.isin(np.concatenate([*map(_places, accesses)]), suspects)]
        order, starts = group(table.block * table.shared, table.cell)
        cells = (np.asarray(table)[rows] for rows in np.split(order, starts[1:]) if len(rows) > 1)
        if race := next(filter(None, (_race_among(run, cell) for cell in cells)), None):
            found[accesses[0].is_shared] = race
        clean.add(table.value.any() and frozenset(distinct))  # zeros at an edge may agree by chance
    return list(found.values())


def _places(access: Access) -> np.ndarray:
    return access.stored if access.is_shared else access.cells % _MOST_OWNERS


def _used_by_several(accesses: list[Access]) -> np.ndarray:
    """The places that one thread writes and another uses. This needs no sorting, so it is quick."""
    uses = [(x.operation, _places(x), x.pattern.mask.of(x.pattern.mask.threads.number)) for x in accesses]
    owners = np.zeros(max(places.max() for _, places, _ in uses) + 1, np.int64)
    for _, places, threads in (use for use in uses if use[0] != READ):
        owners[places] = threads
    return np.concatenate([at[(owners[at] != 0) & (owners[at] != threads)] for _, at, threads in uses])


def _race_among(run: Run, cell: np.ndarray) -> Finding | None:
    """Among the accesses of one cell: a write, and another thread's access that may fall on either side."""
    block, thread, operation, phase = (cell[name] for name in ("block", "thread", "operation", "phase"))
    bits, warp, warp_phase = cell["value"].view("i8"), thread // WARP_SIZE, cell["warp_phase"]
    writes, harmless, writers = np.flatnonzero(operation != READ), np.zeros(len(cell), bool), set()
    if ATOMIC not in operation and len(set(bits[writes])) == 1:
        # All write one value, so a thread that has written it reads that value in any order.
        for row, owner in enumerate(zip(block.tolist(), thread.tolist(), strict=True)):
            writers.add(owner if operation[row] == WRITE else None)
            harmless[row] = owner in writers
    for at in () if harmless.all() else writes:
        in_warp = (warp == warp[at]) & (warp_phase != warp_phase[at])
        ordered = (block == block[at]) & ((thread == thread[at]) | (phase != phase[at]) | in_warp)
        agree = (operation == operation[at]) & ((operation == ATOMIC) | (bits == bits[at]))
        for other in np.flatnonzero(~(ordered | agree | harmless)):
            return _describe(run, cell.view(np.recarray), at, other)
    return None


def _describe(run: Run, cell: Any, write: Any, other: Any) -> Finding:
    first, second, plane = cell[write], cell[other], run.grid.x * run.grid.y
    buffer, are_alike = run.buffers[first.array], first.operation == second.operation
    by_second = cell.operation[(cell.phase == first.phase) & (cell.thread == second.thread)]
    if first.block != second.block:
        cause = "corner" if are_alike and first.block % plane != second.block % plane else "blocks"
    elif are_alike or (first.operation == WRITE and WRITE in by_second):
        cause = "writes"
    elif second.operation == READ and other < write:
        cause, first, second = "overwritten", second, first
    else:
        cause = "early"
    uses = (first, buffer.cell_name(first.cell)), (second, "it")
    deeds = [f"{run.who(x)} {_VERBS[x.operation]} {it} on line {x.line}" for x, it in uses]
    message = say("race.found", *deeds) + say(f"race.{cause}", buffer.name)
    sites = [run.program.sites[each.site] for each in (first, second)]
    if first.shared and not are_alike and (slip := run.program.suspects.get("race")):
        sites.append(sites[0]._replace(line=slip.line))
        message = say("race.uncalled") + " " + say("race.found", *deeds) + "with no barrier between."
    return finding("race", sites[-1], quoting(message, *sites))
