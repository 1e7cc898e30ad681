"""`trace_launch`: from a kernel and its launch to a profile."""

import linecache
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields

import numpy as np
import pandas as pd

from gemmviz.analysis.profile import KernelProfile
from gemmviz.checker.launch import Sides, parse_launch
from gemmviz.checker.machine.operations import INSTRUCTIONS, Operation
from gemmviz.checker.profiling.compiler import Compiled
from gemmviz.checker.profiling.sample import Sample, tile_of
from gemmviz.checker.profiling.traffic import traffic
from gemmviz.devices import LINE_BYTES, WARP_SIZE
from gemmviz.problem import Problem

_PLAIN_REGISTERS = 32  # which the compiler keeps to if it can, for full occupancy
_REGISTERS_A_SUM = 1.1
_MOST_REGISTERS, _REGISTERS_AN_SM, _REGISTER_UNIT = 255, 65536, 8
_OF_LINES = ("instructions", "shared_wavefronts", "global_wavefronts", "l2_bytes")
# A sum that has no register is loaded and stored for each of its products, and stores go through to the L2.
_OF_A_SPILL = {"instructions": 2, "global_wavefronts": 2, "global_lines": 2, "l2_write_bytes": LINE_BYTES}


@dataclass(frozen=True, eq=False)
class LaunchTrace:
    name: str
    profile: KernelProfile  # each field is an array of one float
    problem: Problem
    lines: pd.DataFrame = field(repr=False)  # the launch's totals for each line of source that costs anything
    operations: dict[Operation, float] = field(repr=False)  # of warps, from which `instructions` follows


def trace_launch(
    kernel: Callable[..., object],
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
    launch, compiled = sample.launch, Compiled(sample)
    warps = -(-launch.block.size // WARP_SIZE)
    registers, spilled = _registers(sample, compiled, warps)
    costs, operations = traffic(sample, compiled.requests), dict.fromkeys(Operation, 0.0)
    for (site, kind), count in compiled.operations.items():
        operations[kind] += count
        costs[site, "instructions"] += count * INSTRUCTIONS[kind]
        # The counters show a wavefront of each kind for every barrier that a block passes.
        barriers = count / warps * (kind == Operation.BARRIER)
        costs[site, "shared_wavefronts"] += barriers + count * (kind == Operation.SHUFFLE)
        costs[site, "global_wavefronts"] += barriers
        for name, each in _OF_A_SPILL.items() if kind == Operation.MULTIPLY_ADD else ():
            costs[site, name] += count * spilled * each
    counts = dict.fromkeys((each.name for each in fields(KernelProfile)), 0.0)
    counts |= {name: count / launch.grid.size for name, count in compiled.waits.items()}
    for (_, name), count in costs.items():
        counts[name] += count
    shared = [buffer for buffer in sample.run.buffers if buffer.space == "shared"]
    sizes = {buffer.address: buffer.size_in_bytes for buffer in shared}
    unused = 0 if any(buffer.is_dynamic for buffer in shared) else launch.shared_bytes or 0
    counts |= dict(zip(("tile_m", "tile_n"), _tile(sample), strict=True)) | {
        "blocks": launch.grid.size,
        "threads": launch.block.size,
        "registers": registers,
        "shared_bytes": sum(sizes.values()) + unused,
        "multiply_adds": WARP_SIZE * operations[Operation.MULTIPLY_ADD],
        "float64_instructions": operations[Operation.FLOAT64],
    }
    profile = KernelProfile(**{name: np.array([count], float) for name, count in counts.items()})
    return LaunchTrace(launch.function.__name__, profile, launch.problem, _lines(sample, costs), operations)


def _registers(sample: Sample, compiled: Compiled, warps: int) -> tuple[int, float]:
    """An estimate from the sums that a thread holds, and the share of those that find no room."""
    last = [each for each in sample.writes if not any(each.site in loop.sites for loop in compiled.rolled)]
    local = [each.size_in_bytes // 4 for each in sample.run.buffers if each.space == "local"]
    held = max([sum(sample.usual in each.pattern.mask.threads.blocks for each in last), *local])
    wanted = _PLAIN_REGISTERS + (round(_REGISTERS_A_SUM * held) if held > 2 else 0)
    in_turns = -(-warps // 4) * 4  # they are shared out over four schedulers
    fits = min(_REGISTERS_AN_SM // (in_turns * WARP_SIZE) // _REGISTER_UNIT * _REGISTER_UNIT, _MOST_REGISTERS)
    return min(wanted, fits), min(max(wanted - fits, 0) / max(held, 1), 1)


def _tile(sample: Sample) -> tuple[float, float]:
    """The rows and columns of C that a block writes, with those of the passes that were skipped."""
    (m, n, _), (rows, columns) = sample.launch.sizes, tile_of(sample.run)
    starts = np.divmod([access.start for access in sample.writes if sample.weights[access.at] > 1], n)
    rows_vary, columns_vary = (len(set(side)) > 1 for side in starts)
    growth = max(m * n / sample.launch.grid.size / (rows * columns), 1)
    growth = math.sqrt(growth) if rows_vary and columns_vary else growth
    return min(rows * growth**rows_vary, m), min(columns * growth**columns_vary, n)


def _lines(sample: Sample, costs: dict[tuple[int, str], float]) -> pd.DataFrame:
    rows: defaultdict[tuple[int, str], dict] = defaultdict(lambda: dict.fromkeys(_OF_LINES, 0.0))
    for (site, name), count in costs.items():
        file, line, _ = sample.run.program.sites[site]
        if count and (name := "l2_bytes" if name.startswith("l2") else name) in _OF_LINES:
            rows[line, linecache.getline(file, line).strip()][name] += count
    return pd.DataFrame({"line": line, "source": text} | rows[line, text] for line, text in sorted(rows))
