"""A challenge: any right kernel with a launch of its own, scored by its predicted time."""

import math
from dataclasses import replace
from typing import Any

from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, function_of, parse_launch, parse_sides
from gemmviz.checker.profiling import LaunchTrace
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.trace import trace_of
from gemmviz.checker.report import Report, Site, finding, source_of
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.declarations import stated_launch
from gemmviz.course.lessons import Tiles
from gemmviz.course.speed import predict_speed
from gemmviz.course.trials import resized, sampled_execution, small_runs
from gemmviz.course.verdict import Verdict, is_kernel, not_a_kernel, verdict_on, with_zeroed_c
from gemmviz.gpu.compiled import CompiledKernel
from gemmviz.shapes import Shape

_MOST_WASTE = 8
_LEAST_SHARE = 0.05  # of the wavefronts, for a line's accesses to be worth a warning
Sides = tuple[int, ...]


def grade_challenge(exercise: Any, answer: Any, top: Site) -> Verdict:
    """The answer takes m, n and k, and gives (kernel, grid, block). Or it is CUDA C, with a launch."""
    kernel, grid, block = _entry(answer, exercise.timed)
    timed = parse_launch(kernel, exercise.timed, grid, block, alpha=1, beta=0, layout=exercise.layout)
    if not is_kernel(kernel):
        return not_a_kernel(timed.function)

    scaled = replace(
        timed.problem, alpha=1.5 if "alpha" in timed.roles else 1, beta=0.5 * ("beta" in timed.roles)
    )

    def at(shape: Shape) -> Launch:
        other, grid, other_block = _entry(answer, shape)
        codes = (getattr(each, "__code__", each) for each in (function_of(other), timed.function))
        if len(set(codes)) > 1 or other_block != block:
            raise ValueError(
                "Give the same kernel and block for every shape, so that what is timed is checked."
            )
        return resized(replace(timed, problem=scaled), shape, grid)

    first = next(runs := small_runs(timed, at))
    if not (verdict := with_zeroed_c(verdict_on(first, exercise.forbidden))):
        return verdict
    trace = trace_of(sample := Sample(timed))
    if (times := trace.profile.multiply_adds[0] / math.prod(exercise.timed)) > _MOST_WASTE:
        raise ValueError(
            f"It makes {times:.0f} times the m·n·k products that C needs, too many to check. "
            "Has the grid too many blocks? Divide n and m by the sides of a block's tile of C."
        )
    checked_sites = {access.site for access in first.run.accesses}
    for run in runs:
        if not run.is_right:
            return verdict_on(run)
        checked_sites |= {access.site for access in run.run.accesses}
    assert (report := verdict.report) is not None
    missed = [goal(report) for goal in exercise.goals]
    for missing in filter(None, (_work_left_out(trace), _unchecked_line(sample, checked_sites), *missed)):
        return replace(verdict, faults=(finding("goal-missed", top, missing),), launch="")
    # Blocks that would take minutes are given less of C, and still all of k.
    blocks = sampled_execution(sample) or Execution(at((3, 5, exercise.timed[2])))
    if not blocks.is_right:
        return verdict_on(blocks)
    return replace(verdict, report=_without_trifles(report, trace), speed=predict_speed(exercise, trace))


def _without_trifles(report: Report, trace: LaunchTrace) -> Report:
    """A fast kernel may waste a few sectors, as in its stores to C, to save many reads."""
    wavefronts = trace.lines.shared_wavefronts + trace.lines.global_wavefronts
    cheap = set(trace.lines.line[wavefronts < _LEAST_SHARE * wavefronts.sum()])
    kept = (
        f for f in report.findings if f.kind not in ("uncoalesced", "bank-conflict") or f.line not in cheap
    )
    return replace(report, findings=tuple(kept))


def _entry(answer: Any, shape: Shape) -> tuple[object, Sides, Sides]:
    if isinstance(answer, CudaFunction):
        block, tile = stated_launch(answer.source)
        if not block or 0 in tile:
            raise ValueError("State its launch in a comment, such as `// block 16x16, tile 128x128`.")
        return CompiledKernel(answer), *Tiles(block, tile[::-1])(*shape)
    wanted = f"{answer.__name__}(m, n, k) must return three things: your kernel, its grid and its block."
    try:
        given = answer(*shape)
    except Exception as error:
        raise ValueError(f"{wanted} Called with {shape}, it stops with {error!r}.") from None
    if not (isinstance(given, tuple | list) and len(given) == 3 and function_of(given[0])):
        raise ValueError(wanted)
    return given[0], (*parse_sides("grid", given[1]),), (*parse_sides("block", given[2]),)


def _work_left_out(trace: LaunchTrace) -> str | None:
    made, needed = trace.profile.multiply_adds[0], math.prod(trace.launch.sizes)
    if made >= 0.99 * needed:  # a sum's first product needs no addition
        return None
    return (
        f"It is right on small shapes, but at the timed one it adds up only {made / needed:.0%} of the m·n·k "
        "products. Make the grid cover all of C, and the loop all of k."
    )


def _unchecked_line(sample: Sample, checked_sites: set[int]) -> str | None:
    sites = sample.launch.program.sites
    checked = {sites[at].line for at in checked_sites}
    used = (sites[access.site] for access in sample.run.accesses if not access.is_shared)
    if not (first := next((site for site in used if site.line not in checked), None)):
        return None
    return (
        f"Line {first.line} runs at the timed shape but on no small one, so its result cannot be checked: "
        f"`{source_of(first)}`. Let whole tiles take the same path at every size."
    )
