"""The study that teaches the model to tell the candidates of `gemm` apart."""

import math
from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random

from gemmviz.analysis.spread import usable_sms
from gemmviz.configs import Config, parse_config
from gemmviz.devices import find_device
from gemmviz.families import KERNEL_DTYPES
from gemmviz.gpu.case import Case
from gemmviz.models import model_for
from gemmviz.models.cases import QUERY_COLUMNS
from gemmviz.models.recommendation import worth_trying
from gemmviz.problem import Problem
from gemmviz.sweeps.shapes import pick, several
from studies.calls import ALIGNED_16_BIT, draw
from studies.candidates import finer_candidates, tried_configs, usual_candidates, with_all_splits
from studies.layers import MODELS

# Of each kind: the problems, and the configs that each gets.
_SIZES = {
    "skinny": (210, 14),
    "middling": (80, 12),
    "large": (90, 9),
    "odd": (25, 6),
    "small": (70, 7),
    "fp8": (90, 10),
    "attention": (70, 7),
    "fp32": (110, 9),
}
WITH_POWER, WITH_COUNTERS = 30, 30  # rows of each family
OTHER_SPLITS = 6  # rows of each problem
FINER_ROWS = 5  # of each finer candidate, in each type
_WITH_OTHER_SPLITS, _SPLITTING = ("skinny", "middling", "fp8", "fp32"), ("pipelined", "wgmma", "skinny")
_PLANNED_FOR = find_device("H200")


def _rough_cycles(config: Config, problem: Problem) -> float:
    """Enough to spend the rows on configs that might win."""
    element, (down, across) = problem.element, config.tiles(problem.m, problem.n)
    waves = math.ceil(down * across * config.split_k * problem.batch / _PLANNED_FOR.sms)
    rate = 4096 / element.bytes if element.tensor_cores else 100
    loading = (min(config.tile_m, problem.m) + config.tile_n) * element.bytes / 56
    step = max(config.tile_m * config.tile_n / rate, loading) + loading / 8
    depth = math.ceil(problem.k / config.split_k / config.tile_k) * config.tile_k
    ends = 400 + config.tile_m * config.tile_n / 8 * (config.family.sums_in_cluster or config.split_k > 1)
    busy, memory = waves * (depth * step + ends), problem.bytes / 2300
    return 4000 + max(busy, memory) + min(busy, memory) / 5


@cache
def _worth_trying(problem: Problem) -> set[str]:
    names = [config.name for config in (*with_all_splits(problem.dtype), *tried_configs(problem.dtype))]
    query = vars(problem) | {"config": names, "cache": "cold"}
    cases = model_for("H200").catalogue.cases({name: query[name] for name in QUERY_COLUMNS})[0]
    return set(cases.config[worth_trying(cases)])


def worth_asking(config: Config, problem: Problem) -> bool:
    return config.name in _worth_trying(problem)


def _cases(kind: str, problem: Problem, count: int, random: Random) -> list[Case]:
    """The likeliest configs, give or take, and one more of any kind. One problem in six is warm."""
    possible = [config for config in usual_candidates(problem.dtype) if worth_asking(config, problem)]
    cycles = {config: _rough_cycles(config, problem) for config in possible}
    older = [
        config
        for config in possible
        if config.family.oldest(config) < (8, 0) and not config.family.starts_early
    ]
    ranked = sorted(
        (each for each in possible if each not in older),
        key=lambda each: cycles[each] * (1 + random.random() / 3),
    )
    others = [config for config in ranked[count:] if cycles[config] < 3 * cycles[ranked[0]]]
    chosen = [*ranked[:count], *several(random, others, 1), parse_config("cublas")]
    if older and random.random() < 0.5:  # they serve GPUs that lack the later rungs
        chosen.append(min(older, key=lambda each: cycles[each] * (1 + random.random())))
    state = pick(random, ("warm", *["cold"] * 5))
    return [Case(problem, config, experiment=kind, cache=state) for config in chosen]


def likely_cases(share: int) -> list[Case]:
    """On one in `share` of the problems. A config that none got runs on the one that suits it best."""
    cases: list[Case] = []
    for kind, (problems, count) in _SIZES.items():
        random = Random(kind)
        for problem in islice(draw(kind, 0, MODELS), problems // share):
            cases += _cases(kind, problem, count, random)
    firsts, run = {case.problem: case for case in reversed(cases)}, {case.config for case in cases}
    for config in (
        config for dtype in KERNEL_DTYPES for config in usual_candidates(dtype) if config not in run
    ):
        suitable = [
            each
            for each in firsts.values()
            if each.problem.dtype == config.dtype and worth_asking(config, each.problem)
        ]
        nearest = min(
            suitable,
            key=lambda each: _rough_cycles(config, each.problem) / _rough_cycles(each.config, each.problem),
        )
        cases.append(replace(nearest, config=config))
    return cases


def _other_splits(cases: list[Case]) -> list[Case]:
    """Where the tiles are few, more likely ones, each with the best split that the problem has not had."""
    more, run = [], {(case.problem, case.config) for case in cases}
    for case in {case.problem: case for case in cases}.values():
        problem = case.problem
        few_tiles = problem.m * problem.n <= 2**21 if problem.element.tensor_cores else problem.m > 8
        if case.experiment not in _WITH_OTHER_SPLITS or not few_tiles:
            continue
        cycles = {
            config: _rough_cycles(config, problem)
            for config in with_all_splits(problem.dtype)
            if config.kernel in _SPLITTING and worth_asking(config, problem) and _suits(config, problem)
        }
        tiles: dict[Config, Config] = {}
        most = 1.3 * min(cycles.values())
        for config in sorted(cycles, key=cycles.__getitem__):
            if (problem, config) not in run and cycles[config] < most:
                tiles.setdefault(replace(config, split_k=1), config)
        more += [replace(case, config=config) for config in islice(tiles.values(), OTHER_SPLITS)]
    return more


def _finer_tiles(cases: list[Case]) -> list[Case]:
    """Each on the problems that suit it best."""
    firsts = {case.problem: case for case in reversed(cases)}.values()
    least = {case.problem: _rough_cycles(case.config, case.problem) for case in firsts}
    more = []
    for config in (config for dtype in KERNEL_DTYPES for config in finer_candidates(dtype)):
        losses = {
            case: _rough_cycles(config, case.problem) / least[case.problem]
            for case in firsts
            if case.experiment in ALIGNED_16_BIT and case.problem.dtype == config.dtype
            if worth_asking(config, case.problem) and _suits(config, case.problem)
        }
        likely = sorted(losses, key=losses.__getitem__)[: 4 * FINER_ROWS]
        rows = FINER_ROWS if config.split_k == 1 else 2
        more += [replace(case, config=config) for case in several(Random(config.name), likely, rows)]
    return more


def _suits(config: Config, problem: Problem) -> bool:
    """Clusters that add their parts must all fit at once, and are tried only on an A that lies along k."""
    blocks = math.prod(config.tiles(problem.m, problem.n)) * config.split_k
    fits = blocks <= usable_sms(_PLANNED_FOR.sms, config.split_k)
    return not config.family.sums_in_cluster or (bool(fits) and problem.layout[0] == "n")


def sampled(cases: list[Case], count: int, seed: int) -> set[Case]:
    """Of each new family and type. A smaller problem cannot stay cold under a steady load."""
    groups: dict[tuple[str, int], list[Case]] = {}
    for case in cases:
        if case.config.family.starts_early and 1e6 < case.problem.bytes < 3e8:
            groups.setdefault((case.config.kernel, case.problem.element.bytes), []).append(case)
    return {case for group in groups.values() for case in several(Random(seed), group, count)}


def plan() -> list[Case]:
    cases = likely_cases(1)
    powered, counted = sampled(cases, WITH_POWER, 1), sampled(cases, WITH_COUNTERS, 2)
    return [
        replace(case, power=case in powered, counters=case in counted)
        for case in (*cases, *_other_splits(cases), *_finer_tiles(cases))
    ]
