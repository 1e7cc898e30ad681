"""What a block holds: its registers, its shared memory and its part of C."""

import math

import numpy as np

from gemmviz.checker.profiling.explore import Exploration
from gemmviz.checker.profiling.faults import writes_to_c
from gemmviz.checker.profiling.lanes import values_at
from gemmviz.devices import WARP_SIZE
from gemmviz.families import STATIC_SHARED_LIMIT

_PLAIN_REGISTERS = 32  # which the compiler keeps to if it can, for full occupancy
_REGISTERS_A_SUM = 1.1
_MOST_REGISTERS, _REGISTERS_AN_SM, _REGISTER_UNIT = 255, 65536, 8


def registers(explored: Exploration) -> int:
    """An estimate, from the sums that a thread holds: its largest local array, or its cells of C."""
    held = 0
    for path in explored.paths:
        cells = {access.address[:2] for access in writes_to_c(path) if not access.during.place}
        held = max(held, len(cells), *path.local_cells.values())
    wanted = _PLAIN_REGISTERS + (round(_REGISTERS_A_SUM * held) if held > 2 else 0)
    warps = -(-explored.sample.padded // (4 * WARP_SIZE)) * 4  # they are shared out over four schedulers
    fits = _REGISTERS_AN_SM // (warps * WARP_SIZE) // _REGISTER_UNIT * _REGISTER_UNIT
    return min(wanted, fits, _MOST_REGISTERS)


def shared_memory(explored: Exploration) -> int:
    dynamic = explored.launch.shared_bytes
    if dynamic is None:
        has_dynamic = any(buffer.address == STATIC_SHARED_LIMIT for buffer in explored.tracer.buffers)
        dynamic = STATIC_SHARED_LIMIT if has_dynamic else 0
    return explored.static_shared_bytes + dynamic


def tile(explored: Exploration) -> tuple[float, float]:
    """The rows and columns of C that the first block writes, with those of the passes that were skipped."""
    m, n, _ = explored.launch.sizes
    cells, skipped = [np.zeros(0, int)], False
    rows_vary = columns_vary = False
    for number, path in enumerate(explored.paths):
        threads, writes = np.flatnonzero(explored.path_of[0] == number), writes_to_c(path)
        if len(threads) and writes:
            written = np.array([values_at(access.cell, threads) for access in writes])
            cells.append(written.ravel())
            skipped |= any(access.during.weight > 1 for access in writes)
            rows_vary |= bool(np.ptp(written[:, 0] // n))
            columns_vary |= bool(np.ptp(written[:, 0] % n))
    rows, columns = (max(len(np.unique(side)), 1) for side in np.divmod(np.concatenate(cells), n))
    if not skipped or not (rows_vary or columns_vary):
        return rows, columns
    growth = max(m * n / explored.launch.grid.size / (rows * columns), 1)
    if rows_vary and columns_vary:
        return min(rows * math.sqrt(growth), m), min(columns * math.sqrt(growth), n)
    return (min(rows * growth, m), columns) if rows_vary else (rows, min(columns * growth, n))
