"""Rung 8 beside cuBLAS and the rungs on the FP32 units: where it wins, and what it draws."""

import math
from dataclasses import replace
from itertools import islice, product
from random import Random

from gemmviz.configs import Config, parse_config
from gemmviz.gpu.case import Case
from gemmviz.problem import Problem
from gemmviz.sweeps.plans import case
from gemmviz.sweeps.shapes import pick, several
from studies.calls import draw
from studies.layers import MODELS

_TILES = """128x144x32-s4 128x128x32-s4 128x112x32-s4 128x96x32-s5 128x80x32-s5 128x64x32-s6 128x48x32-s6
    64x64x32-s8 64x64x32-s4 64x32x32-s8"""
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)
_OF_RUNG_8 = [replace(parse_config(f"bf16x6-{x}"), split_k=n) for x in _TILES.split() for n in _SPLITS]
_RIVALS = "128x128x8-8x16-s4 64x128x16-8x8-s3 32x64x16-4x4-s3 16x64x16-4x4-s4 32x32x16-4x4-s3"
_OF_RUNG_5 = [
    replace(parse_config(f"pipelined-{x}"), split_k=n) for x in _RIVALS.split() for n in (1, 2, 4, 8, 16)
]
_PROBLEMS = {"fp32 any": 260, "fp32 large": 50, "fp32": 70, "small": 70, "attention": 30}
_RUNGS = ("coalesced", "tiled-32", "register", "pipelined", "cublas", "bf16x6", "bf16x6-128x64x32-s6")
WITH_POWER, WITH_COUNTERS, SMS = 70, 40, 132


def _rough_cycles(config: Config, problem: Problem) -> float:
    """Enough to spend the rows on configs that might win."""
    area, parts = config.tile_m * config.tile_n, config.split_k
    waves = math.ceil(math.prod(config.tiles(problem.m, problem.n)) * parts * problem.batch / SMS)
    step = (
        area / 330 + 5 if config.family.splits_floats else area / 100 + (config.tile_m + config.tile_n) / 12
    )
    adding = (parts > 1) * (3500 + parts * problem.batch * problem.m * problem.n / 150)
    splitting = config.family.splits_floats * (6000 + problem.bytes / 600)
    return 4000 + splitting + waves * (step * max(problem.k / parts, 32) + area / 6) + adding


def _cases(kind: str, problem: Problem, random: Random) -> list[Case]:
    """The likeliest configs, give or take, and one more. Rung 5 runs where it might win."""
    useful = [x for x in (*_OF_RUNG_8, *_OF_RUNG_5) if x.split_k == 1 or problem.k >= 64 * x.split_k]
    cycles = {config: _rough_cycles(config, problem) * (1 + random.random() / 8) for config in useful}
    ranked = sorted(cycles, key=cycles.__getitem__)
    ours = [config for config in ranked if config.family.splits_floats]
    rivals = [x for x in ranked if x not in ours and cycles[x] < 1.5 * cycles[ours[0]]]
    chosen = [*ours[:5], *several(random, ours[5:20], 1), *rivals[:3], parse_config("cublas")]
    state = pick(random, ("warm", *["cold"] * 5))
    return [Case(problem, config, experiment=kind, cache=state) for config in chosen]


def plan() -> list[Case]:
    random, cases = Random(0), []
    for kind, count in _PROBLEMS.items():
        problems = (replace(problem, dtype="float32") for problem in draw(kind, 3, MODELS))
        for problem in islice((x for x in problems if (x.m > 4 or x.batch > 1) and x.bytes < 1e9), count):
            cases += _cases(kind, problem, random)
    suitable = [x for x in cases if x.config.family.splits_floats and 1e6 < x.problem.bytes < 3e8]
    powered, counted = (set(several(random, suitable, count)) for count in (WITH_POWER, WITH_COUNTERS))
    rungs = [
        replace(case("rungs", (side,) * 3, name, power=True), counters=side == 4096 and name == "bf16x6")
        for side, name in product((512, 1024, 2048, 4096), _RUNGS)
    ]
    return [*rungs, *(replace(x, power=x in powered, counters=x in counted) for x in dict.fromkeys(cases))]
