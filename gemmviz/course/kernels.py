"""Grades a kernel whose launch the exercise fixes."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from gemmviz.checker import simulate
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, parse_launch, parse_sides
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.report import Site, finding
from gemmviz.compiling.kernels import Function, parameter_names
from gemmviz.course.exercise import Exercise
from gemmviz.course.trials import LARGE, resized, sampled_execution, small_runs, try_shapes
from gemmviz.course.verdict import Verdict, faults_of, verdict_on, with_zeroed_c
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


def grade_result(exercise: Exercise, kernel: Function, top: Site) -> Verdict:
    """Runs any kernel on the exercise's arguments, and compares its result."""
    verdict, timed = try_shapes(exercise, partial(_attempt, exercise, kernel, top), top), exercise.timed
    if not (verdict and timed):
        return verdict
    launch = parse_launch(kernel, timed, *exercise.launch(*timed), layout=exercise.layout)
    return replace(verdict, sample=Sample(launch))


def _attempt(exercise: Exercise, kernel: Function, top: Site, shape: tuple) -> Verdict:
    given, (grid, block) = exercise.arguments(np.random.default_rng(0), *shape), exercise.launch(*shape)
    wanted, names = exercise.result(*deepcopy(given)), parameter_names(kernel)
    arrays = [at for at, each in enumerate(given) if isinstance(each, np.ndarray)]
    report = simulate(kernel, grid, block, *given[: max(len(names), arrays[-1] + 1)])
    faults = [*faults_of(report)]
    for at, right in zip(arrays[::-1], wanted[::-1] if type(wanted) is tuple else [wanted], strict=False):
        got, right = given[at], np.reshape(right, given[at].shape)
        slack = exercise.tolerance * abs(right[np.isfinite(right)]).max(initial=0) * (got.dtype.kind == "f")
        wrong = np.argwhere(~np.isclose(got, right, rtol=0, atol=slack, equal_nan=True))
        if len(wrong) and not faults:
            first, count = tuple(wrong[0]), f"{len(wrong):,} of its {got.size:,} cells"
            message = f"{names[at]}{wrong[0].tolist()} holds {got[first]:.6g}, and not {right[first]:.6g}."
            faults.append(finding("wrong-result", top, f"{message} {count} are wrong or were never written."))
    launch = f"shape={shape}, grid={grid}, block={block}"
    return Verdict((*faults,) or faults_of(report, exercise.forbidden), report, launch)
