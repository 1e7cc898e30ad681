"""One run of a product on the machine, and the findings that it leads to."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import ATOMIC, READ, WRITE, Run
from gemmviz.checker.operands import Operands, matrices
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Counts, Finding, Report, say
from gemmviz.checker.result import unwritten_result, writes_to_c, wrong_result
from gemmviz.checker.traffic import find_slow_accesses
from gemmviz.checker.unset import find_stale_read, find_unset_reads


def run_blocks(launch: Launch, blocks: Sequence[int] | None = None, shortens: bool = False) -> Run:
    buffers = matrices(launch.problem, launch.flat, is_sampled=bool(blocks or launch.refusal))
    buffers[0].logs_reads = buffers[1].logs_reads = shortens or not blocks  # or else only C matters
    sizes = max(launch.sizes), math.prod(launch.sizes)
    run = Run(launch.program, launch.grid, launch.block, buffers, *sizes, launch.refusal, shortens)
    return run.launch(launch.arguments(buffers), blocks or range(launch.grid.size), launch.shared_bytes)


class Execution:
    """Runs all blocks, or some whose cells of C no other block adds to, and compares what they write."""

    def __init__(self, launch: Launch, blocks: Sequence[int] | None = None) -> None:
        self.launch, self.is_sampled, self.run = launch, bool(blocks), run_blocks(launch, blocks)
        writes = {(each.pattern, each.start): each.cells for each in writes_to_c(self.run)}
        cells = np.sort(np.concatenate([[-1], *writes.values()]))
        self.written = cells[1:][np.diff(cells) > 0]
        self.unwritten = 0 if blocks else self.run.buffers[2].size - len(self.written)

    @cached_property
    def operands(self) -> Operands:
        return Operands(self.launch.problem, self.run.buffers, self.written, self.is_sampled)

    @property
    def is_right(self) -> bool:
        """Quicker than `errors`, as it explains nothing."""
        return not (self.run.stopped or self.unwritten or self.operands.wrong.any() or find_races(self.run))

    @cached_property
    def errors(self) -> list[Finding]:
        """The causes, without what merely follows from them: a race also spoils the result."""
        run, c = self.run, self.run.buffers[2]
        if errors := [run.stopped] if run.stopped else find_races(run):
            return errors
        if self.unwritten:
            first = c.cell_name(np.setdiff1d(np.arange(c.size), self.written, assume_unique=True)[0])
            errors.append(unwritten_result(run, say("unwritten.found", first, self.unwritten, c.size)))
        if not len(wrong := self.operands.cells[self.operands.wrong]):
            return errors
        writes, nans = run.table(writes_to_c(run)), wrong[np.isnan(c.cells[wrong])]
        write, garbage = (writes[writes.cell == cell][-1] for cell in (wrong[0], np.append(nans, wrong)[0]))
        if unset := find_unset_reads(run, garbage.block, len(nans) > 0):
            return unset if unset[0].kind == "unwritten-shared" else [*unset, *errors]
        if loss := run.program.suspects.get("precision"):
            return [*errors, loss]
        threads = writes.thread[(writes.block == write.block) & np.isin(writes.cell, wrong)]
        stale = find_stale_read(run, write.block, threads)
        return [*stale, *errors, wrong_result(run, self.operands, self.operands.wrong, write)]


def report_on(run: Run, errors: list[Finding], is_mended: bool = False) -> Report:
    """A slip that an edit has mended distorts the accesses, so their costs are then left out."""
    warnings = [found for found in run.noticed.values() if found.severity == "warning"]
    warnings += [] if is_mended else find_slow_accesses(run)
    made: Counter[tuple[bool, int]] = Counter()
    for access in run.accesses:
        made[access.is_shared, access.operation] += access.pattern.mask.count
    totals = [made[shared, own] + made[shared, ATOMIC] for shared in (False, True) for own in (READ, WRITE)]
    counts = Counts(totals[0], totals[1], totals[2], totals[3], run.barriers)
    return Report((*errors, *sorted(warnings, key=lambda found: found.line)), counts, run)
