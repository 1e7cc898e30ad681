"""Which block computes which tile of C, and which part of the reduction."""

from typing import Any

from numba import cuda, int32, uint32

from gemmviz.families import GROUP_ROWS
from gemmviz.kernels.compiler import inlined


@inlined
def ceil_div(value: Any, step: Any) -> Any:
    return int32(uint32(value + step - 1) // uint32(step))


@inlined
def tile_position(index: Any, down: Any, across: Any) -> Any:
    """The row and column of tile number `index`, among down×across tiles.

    Tiles are numbered down a few rows and then across. Blocks that run together then cover a squarish
    patch of C, and find each other's parts of A and B in the L2 cache.
    """
    group = uint32(index) // uint32(GROUP_ROWS * across)
    first = int32(group * GROUP_ROWS)
    rows = uint32(min(down - first, GROUP_ROWS))
    rest = uint32(index - first * across)
    return int32(first + int32(rest % rows)), int32(rest // rows)


@inlined
def block_corner(m: Any, n: Any, tile_m: int, tile_n: int) -> Any:
    row, col = tile_position(cuda.blockIdx.x, ceil_div(m, tile_m), ceil_div(n, tile_n))
    return int32(row * tile_m), int32(col * tile_n)


@inlined
def batch_member(a: Any, b: Any, a_step: Any, b_step: Any) -> Any:
    """The grid's z runs over a batch. A step is the bytes between matrices, or 0 if all share one."""
    return a + cuda.blockIdx.z * a_step, b + cuda.blockIdx.z * b_step


@inlined
def result_number(batched: bool) -> Any:
    """Which m×n matrix this block writes: each part of a split k has a whole batch of them."""
    return cuda.blockIdx.y * cuda.gridDim.z + cuda.blockIdx.z if batched else cuda.blockIdx.y


@inlined
def block_share_of_k(k: Any, tile_k: int) -> Any:
    """Where this block's part of the reduction starts and stops: the grid's y splits k."""
    share = ceil_div(ceil_div(k, tile_k), cuda.gridDim.y) * tile_k
    start = int32(min(k, cuda.blockIdx.y * share))
    return start, int32(min(k, start + share))
