"""The exercises whose answer is a kernel with a fixed launch."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gemmviz.checker import Report
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, parse_launch
from gemmviz.checker.profiling.sample import KernelFaultError, Sample
from gemmviz.checker.report import Site, finding
from gemmviz.compiling.kernels import Function
from gemmviz.course.contests import CONTESTS, Contest, LessonKernel
from gemmviz.course.goals import loads_each_tile_once, reuses_registers, shares_out_k, shares_the_work
from gemmviz.course.trials import resized, sampled_execution, small_runs
from gemmviz.course.verdict import Verdict, describe_launch, verdict_on, with_zeroed_c
from gemmviz.shapes import Shape

Goal = Callable[[Report, Shape, LessonKernel], str | None]


@dataclass(frozen=True)
class KernelExercise:
    contest: Contest  # an answer is launched as its solution is
    whole: Shape  # of whole tiles, so that a first try need not guard its edges. The goals are judged on it
    ragged: Shape
    forbidden: tuple[str, ...] = ()  # warnings that fail it
    goals: tuple[Goal, ...] = ()

    def grade(self, kernel: Function, top: Site) -> Verdict:
        solution, layout = self.contest.solution, self.contest.layout
        try:
            grid = solution.grid(self.whole)
            return self._grade(parse_launch(kernel, self.whole, grid, solution.block, layout=layout), top)
        except ValueError as error:
            return Verdict((finding("cannot-check", top, str(error)),))

    def _grade(self, first: Launch, top: Site) -> Verdict:
        solution, (m, n, k) = self.contest.solution, self.whole

        def at(shape: Shape) -> Launch:
            shape = (*shape[:2], 1) if k == 1 else shape  # a multiplication table has no sum
            return resized(first, shape, solution.grid(shape))

        # On one block, several edits may seem to cure a slip.
        if not (verdict := verdict_on(Execution(first), self.forbidden, [at((2 * m, 3 * n, k))])):
            return verdict
        for goal in (*self.goals, shares_the_work):
            if verdict.report is not None and (missing := goal(verdict.report, self.whole, solution)):
                return replace(verdict, faults=(finding("goal-missed", top, missing),))
        if not (verdict := verdict_on(Execution(at(self.ragged)), self.forbidden)):
            return verdict
        for run in small_runs(timed := at(self.contest.shape), at):
            if not run.is_right:
                return verdict_on(run)
        try:
            sample = Sample(timed)
        except KernelFaultError as error:
            return Verdict((error.fault,), launch=describe_launch(timed))
        if (blocks := sampled_execution(sample)) and not blocks.is_right:
            return verdict_on(blocks)
        return replace(with_zeroed_c(verdict) if solution.parts > 1 else verdict, sample=sample)


_ONE_TILE_THEN_RAGGED = ((16, 16, 32), (18, 21, 35))
_REGISTER_GOALS = (reuses_registers, loads_each_tile_once)
KERNEL_EXERCISES = {
    exercise.contest.number: exercise
    for exercise in (
        KernelExercise(CONTESTS["0"], (32, 32, 1), (21, 37, 1)),
        KernelExercise(CONTESTS["1"], (32, 32, 16), (11, 37, 9), ("uncoalesced",)),
        KernelExercise(CONTESTS["2"], *_ONE_TILE_THEN_RAGGED, ("uncoalesced",), (loads_each_tile_once,)),
        KernelExercise(
            CONTESTS["3"], *_ONE_TILE_THEN_RAGGED, ("uncoalesced", "bank-conflict"), (loads_each_tile_once,)
        ),
        KernelExercise(CONTESTS["5"], *_ONE_TILE_THEN_RAGGED, goals=_REGISTER_GOALS),
        KernelExercise(CONTESTS["5b"], (64, 64, 32), (66, 69, 5), goals=_REGISTER_GOALS),
        KernelExercise(CONTESTS["6"], (8, 8, 32), (9, 11, 23), goals=(shares_out_k,)),
    )
}
