"""Explains a wrong result by a shared cell that was skipped when the rest of its tile was loaded again."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import READ, Machine
from gemmviz.checker.report import Finding, finding, quoting
from gemmviz.checker.trace import group, thread_numbers


def find_stale_read(machine: Machine, table: np.recarray, wrong_writes: np.recarray) -> Iterator[Finding]:
    """A thread that reads one stored value twice at one instruction, with a reload of the array between.

    Only a thread that goes on to write a wrong cell counts: an idle one may read what it likes.
    """
    shared = table[table.shared]
    order, _ = group(shared.block, shared.array, shared.cell)
    version = np.empty(len(shared), np.int64)  # the same for all the reads of one write
    version[order] = np.cumsum(shared.operation[order] != READ)
    is_read = shared.operation == READ
    reads, writes = shared[is_read], shared[~is_read]
    order, starts = group(version[is_read], reads.thread, reads.site)
    if not len(order):
        return
    first, last = order[starts], order[np.append(starts[1:], len(order)) - 1]
    matters = np.isin(thread_numbers(reads[last]), thread_numbers(wrong_writes))
    again = np.flatnonzero((reads.phase[first] != reads.phase[last]) & matters)
    if not len(again):
        return
    earliest = again[np.argmin(last[again])]
    before, read = reads[first[earliest]], reads[last[earliest]]
    between = (writes.phase > before.phase) & (writes.phase < read.phase)
    reloads = writes[between & (writes.block == read.block) & (writes.array == read.array)]
    if len(reloads):
        message = (
            f"Thread {machine.who(read.thread, read.block)} reads "
            f"{machine.buffers[read.array].cell_name(read.cell)}, which still holds the last tile's value: "
            f"line {reloads.line[-1]} has loaded other cells since, but not this one. Write every cell of "
            "every tile, with 0 where it hangs over the edge of its matrix."
        )
        site, reload = machine.sites[read.site], machine.sites[reloads.site[-1]]
        yield finding("unwritten-shared", site, quoting(message, site, reload))
