"""Seeded draws of the products that people ask of `gemm`, by kind."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random

from gemmviz.problem import Problem
from gemmviz.sweeps.shapes import pick, side
from studies.layers import MOST_FLOPS, attention, weights

Weights = list[tuple[int, int]]
_HALVES = ("float16", "bfloat16")
_LAYOUTS = ("nt", "nt", "nn", "nn", "tn", "tt")


def _aligned(random: Random, layers: Weights, m: int, dtype: str, least: int) -> Problem:
    """Half are a Transformer's layer, with its vocabulary padded, and half have random sides and layouts."""
    if random.random() < 0.5:
        n, k = pick(random, layers)
        return Problem(m, n + -n % 64, k, dtype, "nt")
    n, k = (side(random, least, 16384, pick(random, (16, 64, 128, 256))) for _ in "nk")
    return Problem(m, n, k, dtype, pick(random, _LAYOUTS if m % 8 == 0 else _LAYOUTS[:4]))


def _few_tokens(random: Random) -> int:
    """Half are log-uniform, and half uniform."""
    return side(random, 1, 256, 1) if random.random() < 0.5 else 1 + int(256 * random.random())


def _skinny(random: Random, layers: Weights) -> Problem:
    return _aligned(random, layers, _few_tokens(random), pick(random, _HALVES), 768)


def _middling(random: Random, layers: Weights) -> Problem:
    return _aligned(
        random, layers, side(random, 264, 1024, pick(random, (8, 64))), pick(random, _HALVES), 256
    )


def _large(random: Random, layers: Weights) -> Problem:
    return _aligned(
        random, layers, side(random, 1024, 16384, pick(random, (8, 128, 0))), pick(random, _HALVES), 1024
    )


def _odd(random: Random, layers: Weights) -> Problem:
    m, n, k = (side(random, 1000, 7999, 1) | 1 for _ in "mnk")
    return Problem(m, n, k, pick(random, _HALVES), pick(random, _LAYOUTS))


def _small(random: Random, layers: Weights) -> Problem:
    m, n, k = (side(random, low, 4096, pick(random, (1, 8, 64))) for low in (1, 8, 8))
    return Problem(m, n, k, pick(random, ("float32", *_HALVES)), pick(random, _LAYOUTS))


def _fp8(random: Random, layers: Weights) -> Problem:
    m = _few_tokens(random) if random.random() < 0.4 else side(random, 256, 16384, 64)
    return replace(_aligned(random, layers, m, "float8_e4m3fn", 1024), layout="nt")


def _attention(random: Random, layers: Weights) -> Problem:
    return replace(pick(random, list(attention(random, 1))), dtype="bfloat16")


def _fp32(random: Random, layers: Weights) -> Problem:
    """A quarter each have one row, a few, many, and three ragged sides."""
    m = pick(random, (1, side(random, 2, 256, 1), side(random, 256, 8192, 64), 0))
    if m:
        return _aligned(random, layers, m, "float32", 512)
    m, n, k = (side(random, 200, 6000, 1) for _ in "mnk")
    return Problem(m, n, k, layout=pick(random, _LAYOUTS))


def _fp32_between(low: int, high: int) -> Callable[[Random, Weights], Problem]:
    """Half of the products have ragged sides."""

    def between(random: Random, layers: Weights) -> Problem:
        multiple = pick(random, (1, 1, 8, 128))
        m, n, k = (min(max(side(random, low, high, multiple), low), high) for _ in "mnk")
        return Problem(m, n, k, layout=pick(random, _LAYOUTS))

    return between


KINDS: dict[str, Callable[[Random, Weights], Problem]] = {
    "skinny": _skinny,
    "middling": _middling,
    "large": _large,
    "odd": _odd,
    "small": _small,
    "fp8": _fp8,
    "attention": _attention,
    "fp32": _fp32,
    "fp32 large": _fp32_between(1024, 8192),
    "fp32 any": _fp32_between(200, 6000),
}
ALIGNED_16_BIT = ("skinny", "middling", "large")


def draw(kind: str, seed: int, models: Mapping[str, tuple[int, ...]]) -> Iterator[Problem]:
    """Different products without end, none of which takes over a few milliseconds."""
    random, layers, seen = Random(f"{kind} {seed}"), list(weights(models)), set()
    while True:
        problem = KINDS[kind](random, layers)
        most = MOST_FLOPS / 10 if kind in ("small", "fp32") and problem.dtype == "float32" else MOST_FLOPS
        if problem.flops <= most and problem.bytes < 3e9 and problem not in seen:
            seen.add(problem)
            yield problem
