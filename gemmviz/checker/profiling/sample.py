"""A few blocks of a launch of any size, run with their loops shortened, and how much each stands for."""

from bisect import bisect_left
from functools import cache
from itertools import product

import numpy as np

from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import READ, Access, Mask, Run, Skip
from gemmviz.checker.report import Finding, finding
from gemmviz.checker.result import coverage_hint, writes_to_c

_PLAINLY_SHORT = 0.8  # of C's cells, by the sample's estimate


class KernelFaultError(ValueError):
    def __init__(self, launch: Launch, fault: Finding) -> None:
        super().__init__(f"{launch.function.__name__} cannot be traced.\n{fault}")
        self.fault = fault


class Sample:
    """Raises KernelFaultError if the blocks that it runs show a fault."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.in_blocks = launch, cache(self._in_blocks)
        self._run([max(side, 1) for side in launch.grid])
        writes = [access.pattern.mask for access in writes_to_c(self.run)]
        if writes and not any(mask.threads.block[mask.lanes[-1]] == launch.grid.size - 1 for mask in writes):
            self._run([self._busy_side(axis) for axis in range(3)])
        self.log, self.weights = self.run.log, np.ones(len(self.run.log))
        sites = np.array([event.site for event in self.log])
        self.skips = [(at, event) for at, event in enumerate(self.log) if type(event) is Skip]
        for at, (_, loop, start, rounds) in self.skips:
            inside = (sites[start:at] >= loop.sites.start) & (sites[start:at] < loop.sites.stop)
            self.weights[start:at][inside] *= rounds + 1
        self.writes = [
            (event, weight)
            for event, weight in zip(self.log, self.weights, strict=True)
            if type(event) is Access and event.operation != READ and event.pattern.number == 2
        ]
        self.usual = max(self._blocks_that_write(), key=self.blocks.__getitem__)  # it stands for most

    def _run(self, busy_sides: list[int]) -> None:
        grid = self.launch.grid
        x, y, z = (_picks(busy, side, few=grid.z > 1) for busy, side in zip(busy_sides, grid, strict=True))
        self.blocks = {(k * grid.y + j) * grid.x + i: x[i] * y[j] * z[k] for k, j, i in product(z, y, x)}
        execution = Execution(self.launch, list(self.blocks), shortens=True)
        if execution.errors:
            raise KernelFaultError(self.launch, execution.errors[0])
        self.run = execution.run

    def _busy_side(self, axis: int) -> int:
        """Of a grid that is larger than C needs: how many blocks along this axis write to C."""
        grid = self.launch.grid
        stride = (1, grid.x, grid.x * grid.y)[axis]

        def is_idle(place: int) -> bool:
            return not writes_to_c(Execution(self.launch, [place * stride], shortens=True).run)

        return (
            max(bisect_left(range(grid[axis]), True, key=is_idle), 1)
            if is_idle(grid[axis] - 1)
            else grid[axis]
        )

    def _in_blocks(self, mask: Mask) -> np.ndarray:
        """How many of the launch's blocks each of these threads' blocks stands for; 0 if it has none here."""
        return np.array([self.blocks[block] for block in mask.threads.blocks.tolist()]) * (
            mask.in_each_block > 0
        )

    def _blocks_that_write(self) -> list[int]:
        """They must cover C."""
        written = dict.fromkeys(self.blocks, 0.0)  # at most
        for access, weight in {
            (each.pattern, each.start): (each, weight) for each, weight in self.writes
        }.values():
            mask = access.pattern.mask
            for block, count in zip(mask.threads.blocks.tolist(), mask.in_each_block, strict=True):
                written[block] += weight * count
        estimate, cells = (
            sum(written[block] * self.blocks[block] for block in written),
            self.run.buffers[2].size,
        )
        is_exact = all(weight == 1 for _, weight in self.writes)
        if estimate < _PLAINLY_SHORT * cells or (
            is_exact and max(written.values()) * self.launch.grid.size < cells
        ):
            message = (
                f"The launch writes no more than about {estimate:,.0f} of C's {cells:,} cells, and the others "
                f"are never written. {coverage_hint(self.run, bool(self.writes))}"
            )
            site = self.run.program.sites[self.writes[0][0].site if self.writes else 0]
            raise KernelFaultError(self.launch, finding("unwritten-result", site, message))
        return [block for block in written if written[block]]


def _picks(busy: int, side: int, few: bool) -> dict[int, float]:
    """With their weights. The two inner ones are odd and even, so that their cells are aligned differently."""
    inner = [pick for pick in ([1] if few else [1, busy // 8 * 4 + 2]) if pick < busy - 1]
    picks = {0: 1.0} | {pick: (busy - 2) / len(inner) for pick in inner} | {busy - 1: 1.0}
    return picks | ({side - 1: side - busy} if side > busy else {})


def tile_of(run: Run) -> tuple[int, int]:
    """The rows and columns of C that the first block to write any was seen to write."""
    table = run.table(writes_to_c(run))
    rows, columns = np.divmod(table.cell[table.block == table.block[:1].sum()], run.buffers[2].shape[1])
    return len(np.unique(rows)), len(np.unique(columns))
