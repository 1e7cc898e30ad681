"""`trace_launch`: from a kernel and its launch to a profile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.analysis.profile import KernelProfile
from gemmviz.checker.launch import Launch, Sides, parse_launch
from gemmviz.checker.profiling.estimate import estimate_of
from gemmviz.checker.profiling.machine_code import counts_of
from gemmviz.checker.profiling.sample import KernelFaultError, Sample
from gemmviz.checker.report import source_of
from gemmviz.checker.sass.translation import machine_program
from gemmviz.compiling.cuda_c import HOPPER, OLDEST
from gemmviz.compiling.toolkit import BuildError, require_compiler
from gemmviz.problem import Problem

MACHINE_CODE, SOURCE = "machine code", "source"
_OF_LINES = {name: name for name in ("instructions", "shared_wavefronts", "global_wavefronts")}
_OF_LINES |= dict.fromkeys(("l2_read_bytes", "l2_write_bytes"), "l2_bytes")


@dataclass(frozen=True, eq=False)
class LaunchTrace:
    name: str
    profile: KernelProfile  # each field is an array of one float
    problem: Problem
    counted_from: str  # MACHINE_CODE, or SOURCE for an estimate
    lines: pd.DataFrame = field(repr=False)  # the launch's totals for each line of source that costs anything
    totals: Any = field(repr=False)  # by name, of the launch or of a block: the profile's figures, and others
    costs: Any = field(repr=False)  # the launch's, by site and name
    launch: Launch = field(repr=False)  # with the program that was counted

    def for_gpu(self, cc: tuple[int, int]) -> "LaunchTrace":
        """Only Hopper's code is run. Another GPU's gives its registers and spills."""
        if self.counted_from == SOURCE or cc == HOPPER:
            return self
        binary = self.launch.binary(max(cc, OLDEST))
        profile = replace(self.profile, registers=np.array([float(binary.registers)]))
        return replace(self, profile=profile, totals=self.totals | {"spill_bytes": binary.spill_bytes})


def trace_launch(
    kernel: object,
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    layout: str = "nn",
    shared_bytes: int | None = None,
    **scalars: float,
) -> LaunchTrace:
    """Counts what a launch asks of a GPU. It takes what `check` takes, at any size, and needs no GPU.

    Raises ValueError if the kernel faults in what was traced. The values in C are not checked.

    Parameters
    ----------
    kernel
        A `@cuda.jit` function that takes A, B and C.
    shape
        (m, n, k), or one size for a cube.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.
    alpha, beta
        The scalars of C = alpha·A·B + beta·C.
    layout
        "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
    shared_bytes
        The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.
    **scalars
        The kernel's other numbers, by name, such as `tile=16`.

    Examples
    --------
    >>> from gemmviz.checker.profiling import trace_launch
    >>> from numba import cuda, float32
    >>> @cuda.jit
    ... def mine(A, B, C):
    ...     col, row = cuda.grid(2)
    ...     total = float32(0)
    ...     for i in range(A.shape[1]):
    ...         total += A[row, i] * B[i, col]
    ...     C[row, col] = total
    >>> trace = trace_launch(mine, shape=1024, grid=(32, 128), block=(32, 8))
    >>> trace.profile.multiply_adds.item() == 1024**3
    True
    """
    options = {"alpha": alpha, "beta": beta, "layout": layout, "shared_bytes": shared_bytes}
    return trace_of(Sample(parse_launch(kernel, shape, grid, block, **options, **scalars)))


def trace_of(sample: Sample) -> LaunchTrace:
    """From the machine code wherever that can be had, and run."""
    launch = sample.launch
    try:
        require_compiler()
        binary = launch.binary()
        real = Sample(replace(launch, given=machine_program(launch.function, binary)))
    except (BuildError, KernelFaultError):
        if launch.program.instructions:  # CUDA C has no other source of counts
            raise
        return estimated_trace(sample)
    return _trace(real, MACHINE_CODE, *counts_of(real, binary))


def estimated_trace(sample: Sample) -> LaunchTrace:
    return _trace(sample, SOURCE, *estimate_of(sample))


def _trace(sample: Sample, counted_from: str, costs: Any, figures: dict[str, float]) -> LaunchTrace:
    launch, totals = sample.launch, defaultdict[Any, float](float)
    for (_, name), count in costs.items():
        totals[name] += count
    totals |= dict(zip(("tile_m", "tile_n"), sample.tile, strict=True))
    totals |= figures | {"blocks": sample.busy_blocks, "threads": launch.block.size}
    profile = KernelProfile(*(np.array([totals[each.name]], float) for each in fields(KernelProfile)))
    name, lines = launch.function.__name__, _lines(sample, costs)
    return LaunchTrace(name, profile, launch.problem, counted_from, lines, totals, costs, launch)


def _lines(sample: Sample, costs: dict[tuple[int, str], float]) -> pd.DataFrame:
    rows: defaultdict[tuple[int, str], dict] = defaultdict(lambda: dict.fromkeys(_OF_LINES.values(), 0.0))
    for (site, name), count in costs.items():
        place = sample.run.program.sites[site]
        if count and name in _OF_LINES:
            rows[place.line, source_of(place)][_OF_LINES[name]] += count
    return pd.DataFrame({"line": line, "source": text} | rows[line, text] for line, text in sorted(rows))
