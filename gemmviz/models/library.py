"""The time of a library, which chooses its kernel for each shape and does not say which.

It is taken to have a usual set of tiles and splits of k, and to pick a good one. Since that is a guess, the
terms also offer plainer views of the same work, and the fit weighs them.
"""

from typing import Any

import numpy as np

from gemmviz.analysis.counts import round_up
from gemmviz.devices import Device
from gemmviz.models.cases import Columns

_TILES = ((128, 256), (256, 128), (128, 128), (128, 64), (64, 128), (64, 64), (128, 32), (32, 128), (32, 32))
_CHOICES = np.array([(*tile, split) for tile in _TILES for split in (1, 2, 4, 8, 16)], np.float32)


def likely_choice(m: Any, n: Any, k: Any, rate: Any, item: Any, sms: int) -> Any:
    """Rows of the best tile_m, tile_n and split_k, its cycles, and a blend of the good choices' cycles."""
    m, n, k, rate, item = (values[:, None].astype(np.float32) for values in (m, n, k, rate, item))
    tile_m, tile_n, split = _CHOICES.T
    rounds = np.ceil(np.ceil(m / tile_m) * np.ceil(n / tile_n) * split / sms)
    step = np.sqrt((tile_m * tile_n / rate) ** 2 + ((tile_m + tile_n) * item / 32) ** 2)
    summing = (split > 1) * (4000 + m * n * split / (4 * sms))
    cycles = rounds.astype(float) * (k / split * step + 1000) + summing
    best = cycles.min(1)
    nearness = np.square(np.square(np.square(best[:, None] / cycles)))
    return np.vstack([_CHOICES[cycles.argmin(1)].T, best, best * nearness.mean(1) ** (-1 / 8)])


def library_terms(c: Columns, gpu: Device) -> dict[str, Any]:
    """Seconds of arithmetic, which add up."""
    m, n, k = c["m"], c["n"], c["k"]
    of_an_output = c["library"] * k / (c["rate"] * gpu.sms * gpu.clock)
    ideal = m * n * of_an_output
    narrow = c["tensor"] & (np.minimum.reduce([c[f"{matrix}_alignment"] for matrix in "abc"]) < 16)
    return {
        "best choice": 0.2 * c["best_cycles"] / gpu.clock,
        "good choices": 0.2 * c["blend_cycles"] / gpu.clock,
        "small tiles": 0.3 * round_up(m, 32) * round_up(n, 32) * of_an_output,
        "large tiles": 0.2 * round_up(m, 64) * round_up(n, 128) * of_an_output,
        "tail": 0.3 * np.minimum(m * n, 128 * 64 * gpu.sms) * of_an_output * np.minimum(8192 / k, 1),
        "deep k": 0.1 * ideal * k / (k + np.sqrt(m * n)),
        "k past the cache": 0.1 * ideal / (1 + (gpu.l2_bytes / (1000 * k * c["item"])) ** 2),
        "narrow rows": 3.0 * narrow * c["best_cycles"] / gpu.clock,
    }
