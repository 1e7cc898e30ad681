"""The bytes that a product must move, and those that a kernel's threads ask for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gemmviz.analysis.counts import Broadcast, parse_counts, plain, round_up
from gemmviz.configs import Config, parse_config
from gemmviz.dtypes import DTYPES, parse_dtype
from gemmviz.families import PARTS_BYTES


@dataclass(frozen=True)
class Traffic:
    """Derived from the tiles. Caches serve many of the global bytes, and one shared load can serve a warp."""

    global_bytes: Broadcast  # loaded from and stored to global memory
    shared_bytes: Broadcast  # stored to and loaded from shared memory
    intensity: Broadcast  # FLOPs for each global byte


def least_bytes(
    m: ArrayLike, n: ArrayLike, k: ArrayLike, dtype: str = "float32", beta: ArrayLike = 0.0
) -> Broadcast:
    """A and B read once, and C written once, and read too unless beta is 0."""
    m, n, k = parse_counts("m", m), parse_counts("n", n), parse_counts("k", k)
    element = DTYPES[parse_dtype(dtype)]
    return plain((m * k + k * n) * element.bytes + m * n * element.result_bytes * _passes_over_c(beta))


def _passes_over_c(beta: ArrayLike) -> np.ndarray:
    return np.where(np.asarray(beta) != 0, 2, 1)


def traffic(config: str | Config, m: ArrayLike, n: ArrayLike, k: ArrayLike, beta: ArrayLike = 0.0) -> Traffic:
    """Derives the bytes of global and shared memory that a config's threads ask for.

    Parameters
    ----------
    config
        A config's name, such as "tiled-16".
    m, n, k
        The sizes. C is m×n, and the sum runs over k.
    beta
        Unless it is 0, C is read as well as written.

    Examples
    --------
    >>> from gemmviz.analysis.traffic import traffic
    >>> plain, tiled = (traffic(name, 4096, 4096, 4096) for name in ("coalesced", "tiled-16"))
    >>> round(plain.global_bytes / tiled.global_bytes)
    16
    """
    c = parse_config(config)
    if c.dtype is None:
        raise ValueError(
            f"{c} does not reveal its tiles, so its traffic is not known: choose another config."
        )
    m, n, k = parse_counts("m", m), parse_counts("n", n), parse_counts("k", k)
    element = DTYPES[c.dtype]
    item = PARTS_BYTES if c.family.splits_floats else element.bytes
    # Without shared memory, every thread fetches its own rows of A and columns of B.
    rows, cols = (c.tile_m, c.tile_n) if c.stages else (c.thread_m, c.thread_n)
    down, across = np.ceil(m / rows), np.ceil(n / cols)
    operands = k * (m * across + n * down) * item
    if c.family.splits_floats:  # a first launch makes the parts
        operands = operands + k * (m + n) * (element.bytes + item)
    partial_sums = 2 * 4 * m * n * c.split_k if c.sums_apart else 0
    moved = operands + partial_sums + m * n * element.result_bytes * _passes_over_c(beta)
    shared = np.zeros_like(moved)
    if c.stages:
        # Tensor cores take their operands a warp at a time; otherwise each thread loads its own.
        own_m, own_n = (c.thread_m, c.thread_n) if c.thread_m else (c.warp_m, c.warp_n)
        if c.family.uses_wgmma:  # four warps issue one product of 64 rows, which are B's if it is swapped
            own_m, own_n = (own_m, 64) if c.swapped else (64, own_n)
        elif not c.thread_m and not element.tensor_cores:  # the name gives only a warp's tile
            own_m, own_n = (own_m // 8, own_n // 4) if own_m > own_n else (own_m // 4, own_n // 8)
        times = 2 if c.family.splits_floats else 1  # six products, of three parts
        loads = times * c.tile_m * c.tile_n * (1 / own_m + 1 / own_n)
        shared = shared + down * across * round_up(k, c.tile_k) * (c.tile_m + c.tile_n + loads) * item
    return Traffic(plain(moved), plain(shared), plain(2 * m * n * k / moved))
