"""The launches on which an answer's C is compared: shapes that suit its own tile and step, and a large one."""

import math
from itertools import product

import numpy as np

from gemmviz.checker.execution import Execution
from gemmviz.checker.machine import Run, Visit
from gemmviz.checker.operands import MOST_CELLS
from gemmviz.checker.profiling.sample import Sample, tile_of
from gemmviz.shapes import Shape

_LEAST_TILE, _MOST_TILE = 4, 256
_UNSEEN_STEP = 32  # of a kernel with no barriers, which may still unroll its loop or share k out over a warp
_MOST_SHARING = 64  # blocks that add to the same cells
_MOST_STEPS = 2_500_000  # of the blocks that are run in full: some seconds


def shapes_for(run: Run) -> list[Shape]:
    """`run` has shown a block's tile of C and its step along k, on large matrices."""
    m, n = (min(max(side, _LEAST_TILE), _MOST_TILE) for side in tile_of(run))
    k = _step(run)

    def longest(unit: int, *others: int) -> int:
        """Whole units that outrun the other sides by a tile, so that neither can stand in for this one."""
        return unit * max(3, (max(others) + max(m, n)) // unit + 1)

    return [
        (2 * m + m // 2, 2 * n + n // 2 + 1, 3 * k + 2),
        (longest(m, 2 * n, 2 * k) + 1, 2 * n - 1, 2 * k - 1),
        (2 * m - 1, longest(n, 2 * m, 2 * k) + 1, k + 1),
        (m + 1, n + 2, longest(k, m, n) + k // 2 + 1),
        (2 * m, 3 * n, 4 * k),  # a kernel may have a path of its own for whole tiles
        (2 * m, n, k + 3),
        (2, 3, 1),
        (1, 1, k - 1),
    ]


def _step(run: Run) -> int:
    """The columns of A that the first block takes between two barriers, or else moves on by."""
    m, k = run.buffers[0].shape
    table = run.table([access for access in run.accesses if access.pattern.number == 0][:256], block=0)
    columns = table.cell // m if run.buffers[0].transposed else table.cell % k
    by_phase = [np.unique(columns[table.phase == phase]) for phase in np.unique(table.phase)[:3]]
    if len(by_phase) < 3:
        return _UNSEEN_STEP
    return int(
        np.clip(max(len(by_phase[1]), abs(by_phase[2][0] - by_phase[1][0])), _LEAST_TILE, 2 * _MOST_TILE)
    )


def sampled_execution(sample: Sample) -> Execution | None:
    """The first block, the last and an inner one, each run in full. None if they would take too long."""
    launch, grid = sample.launch, sample.launch.grid
    steps = sum(
        weight for event, weight in zip(sample.log, sample.weights, strict=True) if type(event) is Visit
    )
    if steps > _MOST_STEPS * len({access.pattern.mask.threads for access in sample.run.accesses}):
        return None
    if math.prod(launch.sizes[:2]) > MOST_CELLS:
        return None
    # Blocks that add to the same cells must run together. Along z, that is what split-k does.
    parts = range(grid.z) if grid.z <= _MOST_SHARING else (0,)
    places = {(0, 0), (grid.x - 1, grid.y - 1), (grid.x * 5 // 8, grid.y * 3 // 7)}
    blocks = sorted((z * grid.y + y) * grid.x + x for (x, y), z in product(places, parts))
    return Execution(launch, blocks, has_whole_sums=len(parts) == grid.z and _adds_only_along_z(sample))


def _adds_only_along_z(sample: Sample) -> bool:
    """Whether the blocks of one place in x and y make all the products of the cells that they add to."""
    (m, n, _), grid, (rows, columns) = sample.launch.sizes, sample.launch.grid, tile_of(sample.run)
    return -(-m // rows) * -(-n // columns) == grid.x * grid.y
