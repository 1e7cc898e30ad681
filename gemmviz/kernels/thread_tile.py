"""A thread's own small tile of C, kept in registers: the arithmetic of the register and pipelined rungs.

Shared tiles hold one step of k in each row. For a step, a thread reads a few floats of A and a few of B and
adds their outer product to its tile, so 8×16 multiply-adds cost only six 16-byte reads.

The lanes of a warp form a 4×8 grid, and each takes 4×4 patches that lie 16 rows and 32 columns apart.
Neighbouring lanes then read neighbouring addresses, free of bank conflicts.
"""

from typing import Any

from numba import cuda, float32, int32, int64

from gemmviz.configs import Config
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled


def make_thread_corner(config: Config) -> Any:
    warp_m, warp_n, warps_across = config.warp_m, config.warp_n, config.tile_n // config.warp_n

    @inlined
    def thread_corner() -> Any:
        warp, lane = cuda.threadIdx.x // 32, cuda.threadIdx.x % 32
        down, across = lane // 8, lane % 8
        row, col = warp // warps_across * warp_m + 4 * down, warp % warps_across * warp_n + 4 * across
        return int32(row), int32(col)

    return thread_corner


@inlined
def read_step(a_values: Any, b_values: Any, a_address: Any, b_address: Any) -> None:
    for i in unrolled(len(a_values) // 4):
        four = ptx.shared_load4(a_address + 4 * 16 * i)
        a_values[4 * i], a_values[4 * i + 1], a_values[4 * i + 2], a_values[4 * i + 3] = four
    for j in unrolled(len(b_values) // 4):
        four = ptx.shared_load4(b_address + 4 * 32 * j)
        b_values[4 * j], b_values[4 * j + 1], b_values[4 * j + 2], b_values[4 * j + 3] = four


@inlined
def add_outer_product(total: Any, a_values: Any, b_values: Any) -> None:
    # Down one column and up the next: each multiply-add shares an operand with the last, and saves its read.
    for j in unrolled(len(b_values)):
        for step in unrolled(len(a_values)):
            i = len(a_values) - 1 - step if j % 2 else step
            total[i, j] += a_values[i] * b_values[j]


@inlined
def clear(total: Any) -> None:
    for i in unrolled(total.shape[0]):
        for j in unrolled(total.shape[1]):
            total[i, j] = float32(0)


def make_four_float_access(aligned: bool) -> tuple[Any, Any]:
    """A load and a store of four neighbouring floats in global memory, of which `room` are in the matrix."""

    @inlined
    def load_four(room: Any, address: Any) -> Any:
        if aligned:
            return ptx.load_float4(room > 0, address)
        return (
            ptx.load_float(room > 0, address),
            ptx.load_float(room > 1, address + 4),
            ptx.load_float(room > 2, address + 8),
            ptx.load_float(room > 3, address + 12),
        )

    @inlined
    def store_four(room: Any, address: Any, values: Any) -> None:
        if aligned:
            ptx.store_float4(room > 0, address, values[0], values[1], values[2], values[3])
        else:
            for i in unrolled(4):
                ptx.store_float(room > i, address + 4 * i, values[i])

    return load_four, store_four


def make_write_tile(config: Config, aligned: bool) -> Any:
    load_four, store_four = make_four_float_access(aligned)
    thread_m, thread_n, patches = config.thread_m, config.thread_n, config.thread_n // 4

    @inlined
    def write_tile(total: Any, c: Any, m: Any, n: Any, top: Any, left: Any, alpha: Any, beta: Any) -> None:
        line = cuda.local.array((patches, 4), float32)
        for i in unrolled(thread_m):
            row = top + i // 4 * 16 + i % 4
            address = c + 4 * (int64(row) * n + left)
            room = int32(n - left if row < m else 0)
            for j in unrolled(thread_n):
                line[j // 4, j % 4] = alpha * total[i, j]
            if beta != float32(0):
                for j in unrolled(patches):
                    old = load_four(int32(room - 32 * j), address + 4 * 32 * j)
                    for e in unrolled(4):
                        line[j, e] += beta * old[e]
            for j in unrolled(patches):
                store_four(int32(room - 32 * j), address + 4 * 32 * j, line[j])

    return write_tile
