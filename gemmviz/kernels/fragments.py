"""Writes a warp's tensor-core results to C, straight from registers.

Of each 16×8 piece, a lane holds four floats: two neighbours in row lane // 4, and the two that lie 8 rows
below. `total[i, 4 * j + e]` is float e of the piece that is i down and j across.
"""

import math
from typing import Any

from numba import cuda, float32, int32, int64

from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled


def make_write_fragments(warp_n: int, half: str, partial: bool) -> Any:
    """`half` is C's type, which may be "f32" too. The `partial` sums of a split k always stay floats."""
    to_float, to_half, to_half2 = ptx.make_conversions(half)
    columns = math.gcd(warp_n, 64)  # at a time, or the registers would run out
    is_float = partial or half == "f32"
    item_bytes, pieces, floats = 4 if is_float else 2, columns // 8, columns // 4

    @inlined
    def write_row(
        total: Any, first: Any, address: Any, room: Any, paired: bool, alpha: Any, beta: Any
    ) -> None:
        line = cuda.local.array(floats, float32)
        for e in unrolled(floats):
            line[e] = alpha * total[e // 2 * 4 + first + e % 2]
        if not partial and beta != float32(0):
            for e in unrolled(floats):
                col = e // 2 * 8 + e % 2
                if is_float:
                    line[e] += beta * ptx.load_float(col < room, address + 4 * col)
                else:
                    line[e] += beta * to_float(ptx.load_half(col < room, address + 2 * col))
        if paired:
            for j in unrolled(pieces):
                if is_float:
                    ptx.store_float2(8 * j < room, address + 32 * j, line[2 * j], line[2 * j + 1])
                else:
                    ptx.store_half2(8 * j < room, address + 16 * j, to_half2(line[2 * j], line[2 * j + 1]))
        else:
            for e in unrolled(floats):
                col = e // 2 * 8 + e % 2
                if is_float:
                    ptx.store_float(col < room, address + 4 * col, line[e])
                else:
                    ptx.store_half(col < room, address + 2 * col, to_half(line[e]))

    @inlined
    def write_fragments(
        total: Any, c: Any, part: Any, m: Any, n: Any, top: Any, left: Any, alpha: Any, beta: Any
    ) -> None:
        lane = cuda.threadIdx.x % 32
        col = left + lane % 4 * 2
        paired = (n % 2 == 0) & (c % (2 * item_bytes) == 0)
        for i in unrolled(2 * total.shape[0]):
            row = top + 8 * i + lane // 4
            address = c + item_bytes * ((int64(part) * m + row) * n + col)
            room = int32(n - col if row < m else 0)
            for j in unrolled(warp_n // columns):
                first, further = i % 2 * 2 + j * columns // 2, j * columns
                write_row(
                    total[i // 2],
                    first,
                    address + item_bytes * further,
                    int32(room - further),
                    paired,
                    alpha,
                    beta,
                )

    return write_fragments


def make_write_transposed(warp_n: int, half: str) -> Any:
    """The warp's 16 rows are columns of C, so a lane holds no two neighbours."""
    to_float, to_half, _ = ptx.make_conversions(half)

    @inlined
    def write_transposed(
        total: Any, c: Any, member: Any, m: Any, n: Any, top: Any, left: Any, alpha: Any, beta: Any
    ) -> None:
        lane = cuda.threadIdx.x % 32
        row, col = int32(top + lane % 4 * 2), int32(left + lane // 4)
        first, old = c + 2 * ((int64(member) * m + row) * n + col), cuda.local.array(4, float32)
        for piece in unrolled(warp_n // 8):
            for e in unrolled(4):  # all loads first, so that they wait together
                down, across = 8 * piece + e % 2, e // 2 * 8
                wanted = (down < m - row) & (across < n - col) & (beta != float32(0))
                old[e] = to_float(ptx.load_half(wanted, first + 2 * (int64(n) * down + across)))
            for e in unrolled(4):
                down, across = 8 * piece + e % 2, e // 2 * 8
                inside = (down < m - row) & (across < n - col)
                new = alpha * total[0, 4 * piece + e] + beta * old[e]
                ptx.store_half(inside, first + 2 * (int64(n) * down + across), to_half(new))

    return write_transposed
