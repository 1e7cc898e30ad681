"""For FP32 and an A of a few rows: each element of B is used at once, so it needs no shared memory.

A thread loads 4×4 patches of B, four floats at a time along whichever way B is stored, and several patches
before it uses the first, since DRAM is only kept busy by many loads in flight. A block's threads cover
the same few columns at different depths of k, and add their sums through shared memory at the end.
"""

from typing import Any

from numba import cuda, float32, int32, int64, uint32

from gemmviz.families import FP32_ROW_PAD, GEMV_PATCHES
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import batch_member, block_share_of_k, ceil_div, result_number
from gemmviz.kernels.thread_tile import clear, make_four_float_access
from gemmviz.kernels.variant import Variant


def make_kernel(variant: Variant) -> Any:
    config, batched, starts_early = variant.config, variant.batched, variant.starts_early
    a_along_k, b_along_k = variant.layout[0] == "n", variant.layout[1] == "t"
    tile_m, tile_n, tile_k, threads = config.tile_m, config.tile_n, config.tile_k, config.threads
    across, deep, sums_row = tile_n // 4, threads // (tile_n // 4), 4 * (tile_n + FP32_ROW_PAD)
    load_four, _ = make_four_float_access(variant.regular)

    @inlined
    def load_patch(patch: Any, b: Any, ldb: Any, depth: Any, stop: Any, col: Any, n: Any) -> None:
        """`patch[i, j]` is B[depth + i, col + j]."""
        for line in unrolled(4):
            if b_along_k:
                room = int32(stop - depth if col + line < n else 0)
                four = load_four(room, b + 4 * (int64(col + line) * ldb + depth))
                patch[0, line], patch[1, line], patch[2, line], patch[3, line] = four
            else:
                room = int32(n - col if depth + line < stop else 0)
                four = load_four(room, b + 4 * (int64(depth + line) * ldb + col))
                patch[line, 0], patch[line, 1], patch[line, 2], patch[line, 3] = four

    @inlined
    def load_a(a: Any, lda: Any, row: Any, depth: Any, room: Any) -> Any:
        if a_along_k:
            return load_four(room, a + 4 * (int64(row) * lda + depth))
        address, step = a + 4 * (int64(depth) * lda + row), 4 * int64(lda)
        return (
            ptx.load_float(room > 0, address),
            ptx.load_float(room > 1, address + step),
            ptx.load_float(room > 2, address + 2 * step),
            ptx.load_float(room > 3, address + 3 * step),
        )

    @cuda.jit
    def gemv(
        a: int, b: int, c: int, m: int, n: int, k: int, lda: int, ldb: int, alpha: float, beta: float,
        a_step: int, b_step: int,
    ) -> None:  # fmt: skip
        if batched:
            a, b = batch_member(a, b, a_step, b_step)
        total = cuda.local.array((tile_m, 4), float32)
        patches = cuda.local.array((GEMV_PATCHES, 4, 4), float32)
        down, thread = uint32(ceil_div(m, tile_m)), cuda.threadIdx.x
        top = int32(uint32(cuda.blockIdx.x) % down * tile_m)
        left = int32(uint32(cuda.blockIdx.x) // down * tile_n)
        first, stop = block_share_of_k(k, tile_k)
        # Neighbouring threads load neighbouring floats of B.
        layer = int32(thread % deep if b_along_k else thread // across)
        col = int32(4 * (thread // deep if b_along_k else thread % across))
        if starts_early:
            ptx.wait_for_previous_launch()
            ptx.invite_next_launch()

        clear(total)
        start = int32(first + 4 * layer)
        while start < stop:
            for p in unrolled(GEMV_PATCHES):
                load_patch(patches[p], b, ldb, int32(start + 4 * deep * p), stop, int32(left + col), n)
            for p in unrolled(GEMV_PATCHES):
                depth = int32(start + 4 * deep * p)
                for row in unrolled(tile_m):
                    values = load_a(a, lda, top + row, depth, int32(stop - depth if top + row < m else 0))
                    for i in unrolled(4):
                        for j in unrolled(4):
                            total[row, j] += values[i] * patches[p, i, j]
            start = int32(start + tile_k)

        sums = ptx.shared_memory()
        for row in unrolled(tile_m):
            mine = sums + (row * deep + layer) * sums_row + 4 * col
            ptx.shared_store4(mine, total[row, 0], total[row, 1], total[row, 2], total[row, 3])
        cuda.syncthreads()
        cell = int32(thread)
        while cell < tile_m * tile_n:
            i, j, result = cell // tile_n, cell % tile_n, float32(0)
            for other in unrolled(deep):
                result += ptx.shared_load(sums + (i * deep + other) * sums_row + 4 * j)
            inside = (top + i < m) & (left + j < n)
            address = c + 4 * ((int64(result_number(batched)) * m + top + i) * n + left + j)
            old = ptx.load_float(inside & (beta != float32(0)), address)
            ptx.store_float(inside, address, alpha * result + beta * old)
            cell = int32(cell + threads)

    return gemv
