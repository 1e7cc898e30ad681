"""The kernel that `gemm` runs when it is given none: the candidate that the model expects to be fastest."""

from dataclasses import replace
from functools import cache, lru_cache

from gemmviz.configs import Config, alternative, parse_config
from gemmviz.devices import Device, as_listed
from gemmviz.families import PARTS_BYTES
from gemmviz.kernels.variant import Operands, packed_operands
from gemmviz.models.building import model_for
from gemmviz.models.cases import QUERY_COLUMNS
from gemmviz.models.evidence import HOPPER
from gemmviz.models.recommendation import worth_trying
from gemmviz.models.stored import candidate_names
from gemmviz.problem import Problem

_SPARE_MEMORY = 1 / 8  # of the GPU's, that the parts of rung 8 may take unasked
_LEAST_K_IN_PARTS = 96  # in shorter sums the tensor cores' cutting off can cost more than FP32's roundings


@cache
def candidates(dtype: str, device: Device) -> tuple[Config, ...]:
    """Those that the GPU can run. Each runs a product of any shape."""
    listed = candidate_names()["Hopper" if device.cc == HOPPER else "others"].get(dtype, ())
    return tuple(x for x in map(parse_config, listed) if not x.refusal(Problem(1, 1, 1, dtype), device))


def choose_config(problem: Problem, device: Device, operands: Operands | None = None) -> Config:
    """`operands` say how the matrices lie, if their rows have gaps or start at odd addresses."""
    if not candidates(problem.dtype, device):
        advice = alternative(problem, device)
        raise ValueError(f"No Numba kernel computes in {problem.dtype} on {device.name}: {advice}.")
    operands = operands or packed_operands(problem)
    unaligned = "".join(matrix for matrix in "abc" if not operands.aligned(problem, matrix))
    return _fastest(replace(problem, m=rounded_rows(problem.m)), device, unaligned)


def rounded_rows(m: int) -> int:
    """So that prompts of nearly the same length share a choice. They fill the same tiles."""
    return m if m <= 32 else m + -m % max(8, 1 << (m - 1).bit_length() >> 6)


@lru_cache(maxsize=4096)
def _fastest(problem: Problem, device: Device, unaligned: str) -> Config:
    expected = expected_log_times(problem, device, unaligned)
    return min(expected, key=expected.__getitem__)


def expected_log_times(problem: Problem, device: Device, unaligned: str = "") -> dict[Config, float]:
    """For each candidate that has a chance, what `recommend` has for it with a cold cache."""
    names = sorted(config.name for config in candidates(problem.dtype, device))
    model, query = model_for(as_listed(device)), vars(problem) | {"config": names, "cache": "cold"}
    cases = model.catalogue.cases({name: query[name] for name in QUERY_COLUMNS})[0]
    for alignment in (getattr(cases, f"{matrix}_alignment") for matrix in unaligned):
        alignment.clip(max=8, out=alignment)
    parts_bytes = cases.splits_floats * cases.operand_bytes * PARTS_BYTES / cases.item
    too_large = parts_bytes > _SPARE_MEMORY * as_listed(device).memory
    too_short = cases.splits_floats & (cases.k < _LEAST_K_IN_PARTS)
    cases = cases[worth_trying(cases) & ~too_large & ~too_short]
    return dict(zip(map(parse_config, cases.config), model.estimator.estimate(cases)["time"], strict=True))
