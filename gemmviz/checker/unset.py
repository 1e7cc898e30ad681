"""Explains a wrong result by a read of a cell that nobody has written, or that is left from the last tile."""

from collections.abc import Iterator

import numpy as np

from gemmviz.checker.machine import READ, WRITE, Run, group
from gemmviz.checker.report import Finding, finding, quoting

_UNSET_SHARED = (
    "which no thread of the block has written. Shared memory starts as garbage: write every cell that is read, "
    "with 0 where a tile hangs over the edge of its matrix."
)
_UNSET_RESULT = (
    "before writing it, and the result is wrong. With no beta, or beta 0, C starts as garbage, perhaps NaN: sum "
    "in a variable, then assign to C."
)


def find_unset_read(run: Run, block: int, is_nan: bool) -> Iterator[Finding]:
    """Of a block whose result is wrong. A float that is unset is to blame only if it shows there as NaN."""
    buffers = [b for b in run.buffers if b.space == "shared" and (is_nan or b.dtype.kind != "f")]
    buffers += [buffer for buffer in run.buffers if is_nan and buffer.unset is not None]
    table = run.table([access for access in run.accesses if access.pattern.buffer in buffers], block)
    order, starts = group(table.array, table.cell)
    firsts = table[np.sort(order[starts])]
    unset = firsts[np.where(firsts.shared, firsts.operation != WRITE, firsts.operation == READ)]
    local = [found for found in run.noticed.values() if is_nan and found.kind == "unwritten-local"]
    for read in unset[unset.shared][:1] if unset.shared.any() or local else unset[:1]:
        kind, advice = ("unwritten-shared", _UNSET_SHARED) if read.shared else ("wrong-result", _UNSET_RESULT)
        message = f"Thread {run.who(read.thread, block)} reads {run.buffers[read.array].cell_name(read.cell)}, {advice}"
        yield finding(kind, run.program.sites[read.site], message)
    if not unset.shared.any():
        yield from local


def find_stale_read(run: Run, block: int, wrong_threads: np.ndarray) -> Iterator[Finding]:
    """A thread that reads one stored value twice at one instruction, with a reload of the array between.

    Only a thread that goes on to write a wrong cell counts: an idle one may read what it likes.
    """
    shared = run.table([access for access in run.accesses if access.pattern.buffer.space == "shared"], block)
    order, _ = group(shared.array, shared.cell)
    version = np.empty(len(shared), np.int64)  # the same for all the reads of one write
    version[order] = np.cumsum(shared.operation[order] != READ)
    is_read = shared.operation == READ
    reads, writes = shared[is_read], shared[~is_read]
    order, starts = group(version[is_read], reads.thread, reads.site)
    if not len(order):
        return
    first, last = order[starts], order[np.append(starts[1:], len(order)) - 1]
    matters = np.isin(reads.thread[last], wrong_threads)
    again = np.flatnonzero((reads.phase[first] != reads.phase[last]) & matters)
    if not len(again):
        return
    earliest = again[np.argmin(last[again])]
    before, read = reads[first[earliest]], reads[last[earliest]]
    between = (writes.phase > before.phase) & (writes.phase < read.phase)
    reloads = writes[between & (writes.array == read.array)]
    if len(reloads):
        message = (
            f"Thread {run.who(read.thread, read.block)} reads "
            f"{run.buffers[read.array].cell_name(read.cell)}, which still holds the last tile's value: "
            f"line {reloads.line[-1]} has loaded other cells since, but not this one. Write every cell of "
            "every tile, with 0 where it hangs over the edge of its matrix."
        )
        site, reload = run.program.sites[read.site], run.program.sites[reloads.site[-1]]
        yield finding("unwritten-shared", site, quoting(message, site, reload))
