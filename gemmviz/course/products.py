"""Grades a matrix product that has a fixed launch."""

from dataclasses import replace

from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, parse_launch, parse_sides
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.report import Site
from gemmviz.compiling.kernels import Function
from gemmviz.course.exercise import Exercise
from gemmviz.course.trials import LARGE, resized, sampled_execution, small_runs, try_shapes
from gemmviz.course.verdict import Verdict, verdict_on, with_zeroed_c
from gemmviz.shapes import Shape


def grade_product(exercise: Exercise, kernel: Function, top: Site) -> Verdict:
    m, n, k = whole = exercise.shapes[0]
    first = parse_launch(kernel, whole, *exercise.launch(*whole), layout=exercise.layout)

    def at(shape: Shape) -> Launch:
        shape = (*shape[:2], 1) if k == 1 else shape  # a multiplication table has no sum
        grid, block = exercise.launch(*shape)
        return replace(resized(first, shape, grid), block=parse_sides("block", block))

    def attempt(shape: Shape) -> Verdict:
        # On one block, several edits may seem to cure a slip.
        others = [at((2 * m, 3 * n, k))] if shape == whole else []
        return verdict_on(Execution(at(shape)), exercise.forbidden, others)

    if not (verdict := try_shapes(exercise, attempt, top)):
        return verdict
    for run in small_runs(timed := at(exercise.timed or LARGE), at):
        if not run.is_right:
            return verdict_on(run)
    if (blocks := sampled_execution(sample := Sample(timed))) and not blocks.is_right:
        return verdict_on(blocks)
    return replace(with_zeroed_c(verdict) if timed.grid.z > 1 else verdict, sample=sample)
