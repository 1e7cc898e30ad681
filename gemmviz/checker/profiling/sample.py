"""A few blocks of a launch of any size, run with their loops shortened, and how much each stands for."""

import math
from bisect import bisect_left
from functools import cache
from itertools import product

import numpy as np

from gemmviz.checker.execution import run_blocks
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import Mask, Run, Skip
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Finding, say
from gemmviz.checker.result import unwritten_result, writes_to_c

_PLAINLY_SHORT = 0.8  # of C's cells, by the sample's estimate


class KernelFaultError(ValueError):
    def __init__(self, launch: Launch, fault: Finding) -> None:
        super().__init__(f"{launch.function.__name__} cannot be traced.\n{fault}")
        self.launch, self.fault = launch, fault


class Sample:
    """Raises KernelFaultError if the blocks that it runs show a fault, or cannot cover C."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.in_blocks, grid = launch, cache(self._in_blocks), launch.grid
        self.warps = cache(self._warps)
        written = self._run([max(side, 1) for side in grid])
        if written[0] and not written[-1]:
            written = self._run([*map(self._busy_side, grid, (1, grid.x, grid.x * grid.y))])
        estimate, cells = written @ self.shares, self.run.buffers[2].size
        is_exact = all(self.weights[access.at] == 1 for access in self.writes)
        if estimate < _PLAINLY_SHORT * cells or (is_exact and written.max() * grid.size < cells):
            symptom = say("unwritten.sampled", estimate, cells)
            raise KernelFaultError(launch, unwritten_result(self.run, symptom))
        self.busy_blocks = float(self.shares @ (written > 0))  # the others leave at once
        self.usual = self.blocks[np.argmax(self.shares * (written > 0))]  # the block that stands for most

    @property
    def tile(self) -> tuple[float, float]:
        """The rows and columns of C that a block writes, with those of the passes that were skipped."""
        (m, n, _), (rows, columns) = self.launch.sizes, tile_of(self.run)
        starts = np.divmod([access.start for access in self.writes if self.weights[access.at] > 1], n)
        rows_vary, columns_vary = (len(set(side)) > 1 for side in starts)
        growth = max(m * n / self.launch.grid.size / (rows * columns), 1)
        growth = math.sqrt(growth) if rows_vary and columns_vary else growth
        return min(rows * growth**rows_vary, m), min(columns * growth**columns_vary, n)

    def _run(self, busy_sides: list[int]) -> np.ndarray:
        """Gives the most cells of C that each block can have written."""
        grid = self.launch.grid
        x, y, z = (_picks(busy, side, few=grid.z > 1) for busy, side in zip(busy_sides, grid, strict=True))
        picks = sorted(((k * grid.y + j) * grid.x + i, x[i] * y[j] * z[k]) for k, j, i in product(z, y, x))
        self.blocks, self.shares = map(np.array, zip(*picks, strict=True))
        self.run = run = run_blocks(self.launch, self.blocks.tolist(), shortens=True)
        for fault in [run.stopped] if run.stopped else find_races(run):
            raise KernelFaultError(self.launch, fault)
        self.weights, self.writes = np.ones(len(run.log)), writes_to_c(run)
        sites = [event.site for event in run.log]
        self.skips = [(at, event) for at, event in enumerate(run.log) if type(event) is Skip]
        for at, (_, loop, start, rounds) in self.skips:
            self.weights[start:at][[site in loop.sites for site in sites[start:at]]] *= rounds + 1
        written = np.zeros(len(self.blocks))
        for access in {(each.pattern, each.start): each for each in self.writes}.values():
            mask, weight = access.pattern.mask, self.weights[access.at]
            written[self.blocks.searchsorted(mask.threads.blocks)] += weight * mask.in_each_block
        return written

    def _busy_side(self, side: int, stride: int) -> int:
        """Of a grid that is larger than C needs: how many blocks along an axis write to C."""

        def is_idle(place: int) -> bool:
            return not writes_to_c(run_blocks(self.launch, [place * stride], shortens=True))

        return bisect_left(range(side), True, key=is_idle) if is_idle(side - 1) else side

    def _in_blocks(self, mask: Mask) -> np.ndarray:
        """How many of the launch's blocks each of these threads' blocks stands for; 0 if it has none here."""
        return self.shares[self.blocks.searchsorted(mask.threads.blocks)] * (mask.in_each_block > 0)

    def _warps(self, mask: Mask) -> float:
        """Of the launch, that these threads' warps stand for."""
        warps = np.flatnonzero(np.bincount(mask.threads.warp[mask.lanes]))
        return float(self.in_blocks(mask)[warps // mask.threads.warps].sum())


def _picks(busy: int, side: int, few: bool) -> dict[int, float]:
    """With their weights. The inner two are odd and even, so their cells are aligned differently."""
    inner = [pick for pick in ([1] if few else [1, busy // 8 * 4 + 2]) if pick < busy - 1]
    picks = {0: 1.0, busy - 1: 1.0} | {pick: (busy - 2) / len(inner) for pick in inner}
    return picks | ({side - 1: side - busy} if side > busy else {})


def tile_of(run: Run) -> tuple[int, int]:
    """The rows and columns of C that the first block to write any was seen to write."""
    table = run.table(writes_to_c(run))
    rows, columns = np.divmod(table.cell[table.block == table.block[:1].sum()], run.buffers[2].shape[1])
    return len(np.unique(rows)), len(np.unique(columns))
