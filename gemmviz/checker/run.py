"""`check`: one launch on the CPU, from the arguments to the report."""

from collections.abc import Callable, Sequence

import numpy as np

from gemmviz.checker.execution import Execution
from gemmviz.checker.experiments import find_slip
from gemmviz.checker.launch import Sides, parse_launch, refuse_large
from gemmviz.checker.machine import READ, WRITE
from gemmviz.checker.report import Counts, Report
from gemmviz.checker.trace import ACCESS


def check(
    kernel: Callable[..., object],
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    *,
    alpha: float = 1.5,
    beta: float = 0.5,
    layout: str = "nn",
    shared_bytes: int | None = None,
) -> Report:
    """Runs a `@cuda.jit` kernel on the CPU, and reports what is wrong or slow in it. Needs no GPU.

    The kernel is `kernel(A, B, C)` or `kernel(A, B, C, alpha, beta)`, on 2-D float32 arrays. `shape` is
    (m, n, k): C is m×n. `shared_bytes` is the size of `cuda.shared.array(0, ...)`, 48 KiB if not given.
    """
    launch = parse_launch("check", kernel, shape, grid, block, alpha, beta, layout, shared_bytes)
    if launch.refusal:
        return Report((launch.refusal,), Counts(), np.zeros(0, ACCESS).view(np.recarray), (), ())
    refuse_large(launch.problem, launch.grid.size * launch.block.size)

    run = Execution(launch, range(launch.grid.size))
    slip = find_slip(run) if run.errors else None
    warnings = run.noticed_warnings() + ([] if slip else run.slow_accesses())  # a slip distorts the accesses
    findings = (*([slip] if slip else run.errors), *sorted(warnings, key=lambda found: found.line))
    table = run.table
    reads, writes = (
        np.bincount(table.shared[table.operation != other], minlength=2) for other in (WRITE, READ)
    )
    counts = Counts(int(reads[0]), int(writes[0]), int(reads[1]), int(writes[1]), run.scheduler.barriers)
    names, shapes = zip(*((buffer.name, buffer.shape) for buffer in run.machine.buffers), strict=True)
    return Report(findings, counts, table, names, shapes)
