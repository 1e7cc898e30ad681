"""Where an answer is tried: on its exercise's shapes, on some that suit its own tile, and on a large one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gemmviz.checker.execution import Execution, run_blocks
from gemmviz.checker.launch import Launch, Sides, parse_sides
from gemmviz.checker.machine import ATOMIC, Access, Run, Visit
from gemmviz.checker.operands import MOST_CELLS
from gemmviz.checker.profiling.sample import Sample, tile_of
from gemmviz.checker.report import Site, finding
from gemmviz.checker.result import writes_to_c
from gemmviz.course.exercise import Exercise
from gemmviz.course.verdict import Verdict
from gemmviz.shapes import Shape

LARGE = (1024, 1024, 1024)
_LEAST_TILE, _MOST_TILE = 4, 256
_UNSEEN_STEP = 16  # of a kernel with no barriers, which may still unroll its loop or share k out over a warp
_MOST_PARTS = 64  # blocks along z that are run
_MOST_STEPS, _STEPS_AN_ACCESS = 3_500_000, 12  # of the blocks that are run in full: some seconds
_PAST_ANY_GRID = [(4099, 5, 2), (3, 4101, 2), (613, 457, 2)]


def try_shapes(exercise: Exercise, attempt: Callable[[Shape], Verdict], top: Site) -> Verdict:
    """The first verdict that fails, or else the last one on a shape that is not hidden."""
    for at, shape in enumerate(exercise.shapes):
        if not (verdict := attempt(shape)):
            return verdict
        for goal in exercise.goals if at == 0 else ():
            if verdict.report is not None and (missing := goal(verdict.report)):
                return replace(verdict, faults=(finding("goal-missed", top, missing),))
    for hidden in (each for each in map(attempt, exercise.hidden_shapes) if not each):
        fault = replace(hidden.faults[0], message="It fails on a shape that is not in the hand-out.")
        return Verdict((fault,))
    return verdict


def shapes_for(run: Run) -> list[Shape]:
    """`run` has shown a block's tile of C and its step along k, on large matrices."""
    m, n = (min(max(side, _LEAST_TILE), _MOST_TILE) for side in tile_of(run))
    k, sites = _step(run), {access.site for access in writes_to_c(run)}
    # A thread that writes C in a loop of unknown length may stride over it, once C outgrows the grid.
    strides = any(loop.depends_on and not sites.isdisjoint(loop.sites) for loop in run.program.loops)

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
        *(_PAST_ANY_GRID if strides else ()),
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


def resized(launch: Launch, shape: Shape, grid: Sides) -> Launch:
    problem = replace(launch.problem, m=shape[0], n=shape[1], k=shape[2])
    return replace(launch, problem=problem, grid=parse_sides("grid", grid))


def small_runs(timed: Launch, at: Callable[[Shape], Launch]) -> Iterator[Execution]:
    return (Execution(at(shape)) for shape in shapes_for(run_blocks(timed, [0], shortens=True)))


def sampled_execution(sample: Sample) -> Execution | None:
    """An inner block and the last that writes to C, each run in full.

    None if they would take too long, or if blocks that add to the same cells cannot all be run.
    """
    launch, grid, log = sample.launch, sample.launch.grid, sample.run.log
    (m, n, _), (rows, columns) = launch.sizes, tile_of(sample.run)
    steps = sample.weights @ [{Visit: 1, Access: _STEPS_AN_ACCESS}.get(type(event), 0) for event in log]
    batches = len({access.pattern.mask.threads for access in sample.writes})
    adds = any(access.operation == ATOMIC for access in sample.writes)
    only_along_z = (
        grid.z <= _MOST_PARTS and -(-m // rows) * -(-n // columns) == grid.x * grid.y
    )  # as in split-k
    if steps > _MOST_STEPS * batches or m * n > MOST_CELLS or (adds and not only_along_z):
        return None
    last = max(each.pattern.mask.threads.block[each.pattern.mask.lanes[-1]] for each in sample.writes)
    plane, parts = grid.x * grid.y, range(min(grid.z, _MOST_PARTS))
    return Execution(
        launch, sorted({z * plane + int(block) % plane for block in (sample.usual, last) for z in parts})
    )
