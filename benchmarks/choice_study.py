"""Measures the configs that `gemm` thinks fastest, for its trees to learn from: the study `h200-choice`.

    python benchmarks/choice_study.py FILE [--budget SECONDS]

It needs a GPU. Once benchmarks/any_gpu has remade the trees, another run adds their new favourites.
"""

import argparse
import math
import time
from itertools import islice
from random import Random

from joblib import Parallel, delayed

import gemmviz as gv
from gemmviz.configs import Config, parse_config
from gemmviz.gpu.case import Case
from gemmviz.gpu.estimate import expected_seconds
from gemmviz.models.choice import expected_log_times
from gemmviz.problem import Problem
from gemmviz.sweeps.calls import draw
from gemmviz.sweeps.layers import MODELS
from gemmviz.sweeps.presets import reference_cases
from gemmviz.sweeps.runner import run_cases
from gemmviz.sweeps.worker import gpu_meter

SEED = 2
PROBLEMS = {"skinny": 400, "middling": 450, "large": 220, "small": 80, "attention": 100, "fp8": 100}
FAVOURITES, CONTENDERS = 3, 11
DOUBT = 0.06  # of a log time, so that the contenders are not all alike


def is_aligned(problem: Problem) -> bool:
    return problem.element.tensor_cores and all(problem.row_bytes(matrix) % 16 == 0 for matrix in "abc")


def cases_of(kind: str, problem: Problem) -> list[Case]:
    expected = expected_log_times(problem, gv.device("H200"))

    def in_doubt(config: Config) -> float:
        return Random(f"{problem} {config}").gauss(expected[config], DOUBT)

    configs = [
        *sorted(expected, key=expected.__getitem__)[:FAVOURITES],
        *sorted(expected, key=in_doubt)[:CONTENDERS],
        parse_config("cublas"),
    ]
    return [Case(problem, config, experiment=kind, cache="cold") for config in dict.fromkeys(configs)]


def study() -> list[Case]:
    planned = Parallel(-1)(
        delayed(cases_of)(kind, problem)
        for kind, count in PROBLEMS.items()
        for problem in islice(filter(is_aligned, draw(kind, SEED, MODELS)), count)
    )
    return [case for cases in planned for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the dataset to write or resume")
    parser.add_argument("--budget", type=float, default=math.inf, help="save and stop within these seconds")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.budget
    references = reference_cases()
    run_cases(study(), arguments.path, gpu_meter, expected_seconds, references=references, deadline=deadline)


if __name__ == "__main__":
    main()
