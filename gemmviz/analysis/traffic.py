"""The bytes that a product must move, and those that a kernel's threads ask for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmviz.analysis.counts import parse_counts, plain, round_up
from gemmviz.configs import Config, parse_config
from gemmviz.problem import ITEM_BYTES, parse_dtype


@dataclass(frozen=True)
class Traffic:
    """Derived from the tiles. Caches serve many of the global bytes, and one shared load can serve a warp."""

    global_bytes: Any  # loaded from and stored to global memory
    shared_bytes: Any  # stored to and loaded from shared memory
    intensity: Any  # FLOPs for each global byte


def least_bytes(m: Any, n: Any, k: Any, dtype: str = "float32", beta: Any = 0.0) -> Any:
    """A and B read once, and C written once, and read too unless beta is 0."""
    m, n, k = parse_counts("m", m), parse_counts("n", n), parse_counts("k", k)
    return plain((m * k + k * n + m * n * (1 + (np.asarray(beta) != 0))) * ITEM_BYTES[parse_dtype(dtype)])


def traffic(config: str | Config, m: Any, n: Any, k: Any, beta: Any = 0.0) -> Traffic:
    c = parse_config(config)
    if c.dtype is None:
        raise ValueError(
            f"{c} does not reveal its tiles, so its traffic is not known: choose another config."
        )
    m, n, k = parse_counts("m", m), parse_counts("n", n), parse_counts("k", k)
    item = ITEM_BYTES[c.dtype]
    # Without shared memory, every thread fetches its own row of A and column of B.
    down, across = (np.ceil(m / c.tile_m), np.ceil(n / c.tile_n)) if c.stages else (m, n)
    operands = k * (m * across + n * down) * item
    partial_sums = 2 * 4 * m * n * c.split_k * (c.split_k > 1)
    moved = operands + partial_sums + m * n * item * (1 + (np.asarray(beta) != 0))
    shared = np.zeros_like(moved)
    if c.stages:
        # Tensor cores take their operands a warp at a time; otherwise each thread loads its own.
        own_m, own_n = (c.thread_m, c.thread_n) if c.thread_m else (c.warp_m, c.warp_n)
        if c.kernel == "wgmma":
            own_m *= 4  # four warps work as one
        if c.kernel == "cutlass" and c.dtype == "float32":
            own_m, own_n = (own_m // 8, own_n // 4) if own_m > own_n else (own_m // 4, own_n // 8)
        loads = c.tile_m * c.tile_n * (1 / own_m + 1 / own_n)
        shared = shared + down * across * round_up(k, c.tile_k) * (c.tile_m + c.tile_n + loads) * item
    return Traffic(plain(moved), plain(shared), plain(2 * m * n * k / moved))
