"""How Hopper's kernels are spread over the SMs. The launch and the model both ask here.

The copy engine is slow to fill rows that lie outside a matrix, and a block that loads less ends sooner. So
these kernels share the rows out evenly, and leave the rest of each tile unloaded.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gemmviz.analysis.counts import round_up

# A cluster of over two blocks lies within one such group of SMs, and 8 of 132 are in none. These sizes fit
# the H200's runs, in which a second wave starts past 117 blocks in threes, and past 120 in fours.
_GROUPS, _SMS = (18, 18, 16, 16, 16, 16, 16, 8), 132


def usable_sms(sms: ArrayLike, cluster: ArrayLike, resident: ArrayLike = 1) -> np.ndarray:
    """Those that whole clusters fill, if each SM holds `resident` blocks."""
    clusters = sum(np.multiply(group, resident) // cluster for group in _GROUPS)
    filled = np.maximum(np.multiply(clusters, sms) // _SMS, 1) * cluster / resident
    return np.where(np.greater(cluster, 2), filled, sms)


def used_rows(m: ArrayLike, down: ArrayLike, unit: ArrayLike) -> np.ndarray:
    """Of each of `down` tiles. Several must start on multiples of `unit`."""
    return np.minimum(round_up(np.ceil(np.divide(m, down)), np.asarray(unit)), m)


def used_columns(
    n: ArrayLike, tile_n: ArrayLike, others: ArrayLike, cluster: ArrayLike, sms: ArrayLike, unit: ArrayLike
) -> np.ndarray:
    """So few that the blocks fill whole waves. `others` is the number of blocks for each tile's columns."""
    across = round_up(np.ceil(np.divide(n, tile_n)) * others, usable_sms(sms, cluster)) // others
    return round_up(np.ceil(n / across), np.asarray(unit))


def used_tile(c: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns. An operand whose rows run across k comes in whole boxes.

    `c` has a launch's sizes, or arrays of them. If it is `staged`, a warp stores 16 rows of its product.
    """
    m, tile_m, tile_n, staged = c["m"], c["tile_m"], c["tile_n"], c["staged"]
    swapped, down = np.asarray(c["swapped"], bool), round_up(np.ceil(m / tile_m), c["cluster"])
    rows = np.where(swapped & staged, np.minimum(tile_m, m), used_rows(m, down, np.where(staged, 16, 1)))
    others = down * c["split_k"] * c["batch"]
    cols = used_columns(c["n"], tile_n, others, c["split_k"], c["sms"], np.where(staged, 16, 8))
    return (
        np.where(np.logical_or(c["a_transposed"], c["wide"] > 1), tile_m, rows),
        np.where(swapped & c["b_transposed"] & (c["cluster"] * c["wide"] == 1), cols, tile_n),
    )


def invites_next_launch(down: ArrayLike, turns: ArrayLike, cluster: ArrayLike) -> np.ndarray:
    """That saves a microsecond, but the invited blocks take SMs as they come free, in no order.

    A long launch with a few rows of tiles loses more by it, unless a cluster keeps them together.
    """
    return ~(np.isin(down, (2, 3, 4)) & np.greater(turns, 32) & np.equal(cluster, 1))
