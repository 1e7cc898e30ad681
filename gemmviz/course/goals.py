"""What a kernel must do besides being right. Each goal gives the words for what is missing, or None.

The shape is of whole tiles, where no thread has a reason to idle or to read a cell again.
"""

import math

import numpy as np

from gemmviz.checker import Report
from gemmviz.checker.machine import READ

_A, _B, _C = range(3)  # in `Report.arrays`
_MOST_SHARES = 4  # one thread may take, so that a few threads may copy several cells each


def _most_by_one_thread(accesses: np.recarray) -> int:
    return int(np.unique(accesses.block << 16 | accesses.thread, return_counts=True)[1].max(initial=0))


def uses_shared_memory(report: Report) -> str | None:
    """A goal for an `Exercise`: the kernel reads shared memory.

    Parameters
    ----------
    report
        Of a launch, from `gv.simulate` or `gv.check`.

    Examples
    --------
    >>> from gemmviz import course
    >>> from gemmviz.kernels.tiled import make_tiled
    >>> course.uses_shared_memory(gv.check(make_tiled(4), 4, 1, (4, 4))) is None
    True
    """
    return None if report.counts.shared_reads else "The result is right, but it must use shared memory."


def shares_the_work(report: Report) -> str | None:
    accesses, threads = report.accesses, report.run.grid.size * report.run.block.size
    reads = accesses.operation == READ
    jobs = {
        "writes to C": (~reads & (accesses.array == _C), "write only its own cells of C"),
        "reads of A and B": (reads & (accesses.array <= _B), "read only its own part of them"),
        "reads of shared memory": (reads & accesses.shared, "add up the products of its own cells"),
    }
    for job, (chosen, remedy) in jobs.items():
        most, total = _most_by_one_thread(accesses[chosen]), int(chosen.sum())
        if most > _MOST_SHARES * math.ceil(total / threads):
            return (
                f"C is right, but one of the {threads:,} threads makes {most:,} of the {total:,} {job}, "
                f"while others wait. Share the work out: let each thread {remedy}."
            )
    return None


def loads_each_tile_once(report: Report) -> str | None:
    """A and B are read once for each column and row of blocks."""
    ((m, k), (_, n)), (across, down, _) = report.shapes[:2], report.run.grid
    enough = k * (m * across + n * down)
    reads = int(np.sum((report.accesses.array <= _B) & (report.accesses.operation == READ)))
    if reads <= enough:
        return None
    return (
        f"C is right, but it takes {reads:,} reads of A and B, where tiles need {enough:,}. Copy both "
        "tiles to shared memory, and let the inner loop read only those."
    )


def reuses_registers(report: Report) -> str | None:
    (m, k), (_, n) = report.shapes[:2]
    side = n // (report.run.grid.x * report.run.block.x)  # of a thread's square of C
    reads = report.counts.shared_reads / (m * n * k)
    if reads <= 2 / side:
        return None
    return (
        f"C is right, but each product takes {reads:.3g} shared reads, where {2 / side:g} is enough. Read "
        f"{side} values of each tile into variables, then make {side * side} products from them."
    )


def shares_out_k(report: Report) -> str | None:
    """The last part may take the remainder."""
    most = _most_by_one_thread(report.accesses[report.accesses.array == _A])
    share = sum(divmod(k := report.shapes[_A][1], report.run.grid.z))
    if most <= share:
        return None
    return (
        f"C is right, but one thread reads A {most} times, and its share of {k} is at most {share}. "
        "Give each of the four blocks along z its own quarter of k."
    )
