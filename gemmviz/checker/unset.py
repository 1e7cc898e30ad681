"""Explains a wrong result by a read of a cell that nobody has written, or that is left from the last tile."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import READ, WRITE, Run, group
from gemmviz.checker.report import Finding, quoting, say

_MOST_ROWS = 2**20  # of the last accesses, since it is the last tile that hangs over the edge


def find_unset_reads(run: Run, block: int, is_nan: bool) -> list[Finding]:
    """Of a block whose result is wrong. A float that is unset is to blame only if it shows there as NaN."""
    buffers = [b for b in run.buffers if b.starts_unset and (is_nan or b.dtype.kind != "f")]
    distinct = {(x.pattern, x.start): x for x in reversed(run.accesses) if x.pattern.buffer in buffers}
    table = run.table(sorted(distinct.values(), key=lambda access: access.at), block)
    order, starts = group(table.array, table.cell)
    firsts = table[np.sort(order[starts])]
    shared = firsts[firsts.shared & (firsts.operation != WRITE)]
    local = [found for found in run.noticed.values() if is_nan and found.kind.startswith("unwritten")]
    for read in shared if len(shared) or local else firsts[firsts.operation == READ]:
        buffer = run.buffers[read.array]
        message = say(f"unset.{buffer.space}", run.who(read), buffer.cell_name(read.cell))
        return [run.finding("unwritten-shared" if read.shared else "wrong-result", read.site, message)]
    return local


def find_stale_read(run: Run, block: int, wrong_threads: np.ndarray) -> Iterator[Finding]:
    """A thread that reads one stored value twice at one instruction, with a reload of the array between.

    Only a thread that goes on to write a wrong cell counts: an idle one may read what it likes.
    """
    shared = run.table([x for x in run.accesses if x.is_shared][-_MOST_ROWS // run.block.size :], block)
    order, _ = group(shared.array, shared.cell)
    version = np.empty(len(shared), np.int64)  # the same for all the reads of one write
    version[order] = np.cumsum(shared.operation[order] != READ)
    counts = (shared.operation == READ) & np.isin(shared.thread, wrong_threads)
    reads, writes = shared[counts], shared[shared.operation != READ]
    order, starts = group(version[counts], reads.cell, reads.thread, reads.site)
    first, last = order[starts], order[np.roll(starts, -1) - 1]
    again = np.flatnonzero(reads.phase[first] != reads.phase[last])
    for at in again[np.argsort(last[again])][:1]:
        before, read = reads[first[at]], reads[last[at]]
        between = (writes.phase > before.phase) & (writes.phase < read.phase) & (writes.array == read.array)
        for reload in writes[between][-1:]:
            name = run.buffers[read.array].cell_name(read.cell)
            message = say("unset.stale", run.who(read), name, reload.line)
            sites = run.program.sites[read.site], run.program.sites[reload.site]
            yield run.finding("unwritten-shared", read.site, quoting(message, *sites))
