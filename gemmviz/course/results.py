"""Grades any kernel, by running it on an exercise's arguments and comparing its result."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from gemmviz.checker import simulate
from gemmviz.checker.launch import parse_launch
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.report import Site, finding
from gemmviz.compiling.kernels import Function, parameter_names
from gemmviz.course.exercise import Exercise
from gemmviz.course.trials import try_shapes
from gemmviz.course.verdict import Verdict, faults_of


def grade_result(exercise: Exercise, kernel: Function, top: Site) -> Verdict:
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
