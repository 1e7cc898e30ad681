"""One run of a product on the machine, and the findings that it leads to."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import READ, WRITE, Run
from gemmviz.checker.operands import Operands, matrices
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Counts, Finding, Report
from gemmviz.checker.result import unwritten_result, writes_to_c, wrong_result
from gemmviz.checker.source.translation import registers_of
from gemmviz.checker.traffic import find_slow_accesses
from gemmviz.checker.unset import find_stale_read, find_unset_read


class Execution:
    """Runs all blocks, or some. `has_whole_sums` says that no other block adds to the cells of those."""

    def __init__(
        self,
        launch: Launch,
        blocks: Sequence[int] | None = None,
        shortens: bool = False,
        has_whole_sums: bool = False,
    ) -> None:
        self.launch, self.is_sampled = launch, blocks is not None
        self.has_whole_sums = has_whole_sums or not self.is_sampled
        buffers = matrices(launch.problem, launch.flat, self.is_sampled or bool(launch.refusal))
        sizes = max(launch.sizes), math.prod(launch.sizes)
        self.run = Run(
            launch.program, launch.grid, launch.block, [*buffers], *sizes, launch.refusal, shortens
        )
        blocks = range(launch.grid.size) if blocks is None else blocks
        self.run.launch(registers_of(launch.arguments(buffers)), blocks, launch.shared_bytes)

    @cached_property
    def written(self) -> np.ndarray:
        """The cells of C that should now be right."""
        writes = {(each.operation, each.pattern, each.start): each for each in writes_to_c(self.run)}
        is_partial = not self.has_whole_sums and any(each.operation != WRITE for each in writes.values())
        cells = np.sort(np.concatenate([[-1], *(each.cells for each in writes.values() if not is_partial)]))
        return cells[1:][np.diff(cells) > 0]

    @cached_property
    def operands(self) -> Operands:
        m, n, _ = self.launch.sizes
        sides = (
            map(np.unique, np.divmod(self.written, n)) if self.is_sampled else (np.arange(m), np.arange(n))
        )
        rows, columns = sides
        return Operands(self.launch.problem, self.run.buffers, rows, columns, self.is_sampled)

    @cached_property
    def wrong(self) -> np.ndarray:
        """Whether each of the operands' cells was written, and wrongly."""
        wrong = self.operands.wrong()
        return wrong & np.isin(self.operands.cells, self.written) if wrong.any() else wrong

    @property
    def unwritten(self) -> int:
        return 0 if self.is_sampled else self.run.buffers[2].size - len(self.written)

    @property
    def is_right(self) -> bool:
        """Quicker than `errors`, as it explains nothing."""
        return not (self.run.stopped or self.unwritten or self.wrong.any() or find_races(self.run))

    @cached_property
    def errors(self) -> list[Finding]:
        """The causes, without what merely follows from them: a race also spoils the result."""
        run = self.run
        if errors := [run.stopped] if run.stopped else find_races(run):
            return errors
        if self.unwritten:
            cells = np.setdiff1d(np.arange(run.buffers[2].size), self.written)
            errors.append(unwritten_result(run, cells))
        if run.shortens or not self.wrong.any():
            return errors
        writes, wrong = run.table(writes_to_c(run)), self.operands.cells[self.wrong]
        write, nans = writes[writes.cell == wrong[0]][-1], wrong[np.isnan(self.operands.got[self.wrong])]
        block = writes.block[writes.cell == nans[0]][-1] if len(nans) else write.block
        if unset := list(find_unset_read(run, block, len(nans) > 0)):
            return unset if unset[0].kind == "unwritten-shared" else [*unset, *errors]
        if loss := run.program.suspects.get("wrong-result"):
            return [*errors, loss]
        threads = writes.thread[(writes.block == write.block) & np.isin(writes.cell, wrong)]
        stale = find_stale_read(run, write.block, threads)
        return [*stale, *errors, wrong_result(run, self.operands, self.wrong, write)]


def report_on(
    run: Run, errors: list[Finding], with_slow_accesses: bool = True, success: str = "C is right."
) -> Report:
    warnings = [found for found in run.noticed.values() if found.severity == "warning"]
    warnings += find_slow_accesses(run) if with_slow_accesses else []
    totals = [0, 0, 0, 0]
    for access in run.accesses:
        totals[2 * (access.pattern.buffer.space == "shared") + (access.operation != READ)] += (
            access.pattern.mask.count
        )
        if access.operation not in (READ, WRITE):
            totals[2 * (access.pattern.buffer.space == "shared")] += access.pattern.mask.count
    names, shapes = tuple(each.name for each in run.buffers), tuple(each.shape for each in run.buffers)
    findings = (*errors, *sorted(warnings, key=lambda found: found.line))
    return Report(findings, Counts(*totals, run.barriers), run.table, names, shapes, success)
