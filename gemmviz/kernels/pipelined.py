"""Rung 5: a pipeline. Tiles arrive by asynchronous copies several turns early, and values one step early.

The copies bypass the registers, and nothing that a thread multiplies was asked for just now, so the
arithmetic never waits. The grid's y splits k for problems with too few tiles to fill the GPU.
"""

from typing import Any

from numba import cuda, float32, int32, int64

from gemmviz.configs import Config
from gemmviz.families import FP32_ROW_PAD
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import batch_member, block_corner, block_share_of_k, ceil_div, result_number
from gemmviz.kernels.thread_tile import (
    add_outer_product,
    clear,
    make_thread_corner,
    make_write_tile,
    read_step,
)
from gemmviz.kernels.tile_copy import make_tile_copy
from gemmviz.kernels.variant import Variant


def _make_copy(config: Config, side: int, k_contiguous: bool, aligned: bool) -> Any:
    row_bytes = 4 * (side + FP32_ROW_PAD)

    @inlined
    def place(row: Any, col: Any) -> Any:
        return col * row_bytes + 4 * row if k_contiguous else row * row_bytes + 4 * col

    # A transposing copy goes float by float. With the padding, a warp's 4 rows of 8 floats hit 32 banks.
    wide = aligned and not k_contiguous
    return make_tile_copy(
        side=side,
        tile_k=config.tile_k,
        k_contiguous=k_contiguous,
        item_bytes=4,
        threads=config.threads,
        move=ptx.copy_16_bytes if wide else ptx.copy_4_bytes,
        width=4 if wide else 1,
        span=8 if k_contiguous else 128 if wide else 32,
        place=place,
    )


def make_kernel(variant: Variant) -> Any:
    config, layout, aligned, batched = variant.config, variant.layout, variant.regular, variant.batched
    tile_m, tile_n, tile_k, stages = config.tile_m, config.tile_n, config.tile_k, config.stages
    thread_m, thread_n = config.thread_m, config.thread_n
    a_row, b_row = 4 * (tile_m + FP32_ROW_PAD), 4 * (tile_n + FP32_ROW_PAD)
    b_offset, stage_bytes = tile_k * a_row, tile_k * (a_row + b_row)
    seek_a, copy_a = _make_copy(config, tile_m, layout[0] == "n", aligned)
    seek_b, copy_b = _make_copy(config, tile_n, layout[1] == "t", aligned)
    wait_for_next_tile = ptx.make_wait_for_copies(stages - 2)
    thread_corner, write_tile = make_thread_corner(config), make_write_tile(config, aligned)

    @cuda.jit
    def pipelined(
        a: int, b: int, c: int, m: int, n: int, k: int, lda: int, ldb: int, alpha: float, beta: float,
        a_step: int, b_step: int,
    ) -> None:  # fmt: skip
        if batched:
            a, b = batch_member(a, b, a_step, b_step)
        total = cuda.local.array((thread_m, thread_n), float32)
        a_values = cuda.local.array((2, thread_m), float32)
        b_values = cuda.local.array((2, thread_n), float32)
        top, left = block_corner(m, n, tile_m, tile_n)
        first, stop = block_share_of_k(k, tile_k)
        row, col = thread_corner()
        shared = ptx.shared_memory()
        a_mine, b_mine = shared + 4 * row, shared + b_offset + 4 * col

        a_cursor, b_cursor = seek_a(a, lda, top, m, first, stop), seek_b(b, ldb, left, n, first, stop)
        for stage in range(stages - 1):
            a_cursor = copy_a(shared + stage * stage_bytes, a_cursor, lda, 0, 1)
            b_cursor = copy_b(shared + stage * stage_bytes + b_offset, b_cursor, ldb, 0, 1)
            ptx.commit_copies()
        clear(total)
        wait_for_next_tile()
        cuda.syncthreads()
        read_step(a_values[0], b_values[0], a_mine, b_mine)

        reading, writing = int32(0), int32((stages - 1) * stage_bytes)
        for _ in range(ceil_div(stop - first, tile_k)):
            for step in unrolled(tile_k):
                if step == tile_k - 1:  # the last values are in registers, so this stage is free
                    wait_for_next_tile()
                    cuda.syncthreads()
                    writing = reading
                    reading = int32(0 if reading == (stages - 1) * stage_bytes else reading + stage_bytes)
                following, spare = (step + 1) % tile_k, (step + 1) % 2
                a_next, b_next = a_mine + reading + following * a_row, b_mine + reading + following * b_row
                read_step(a_values[spare], b_values[spare], a_next, b_next)
                if step < tile_k - 1:
                    a_cursor = copy_a(shared + writing, a_cursor, lda, step, tile_k - 1)
                    b_cursor = copy_b(shared + writing + b_offset, b_cursor, ldb, step, tile_k - 1)
                if step == tile_k - 2:
                    ptx.commit_copies()
                add_outer_product(total, a_values[step % 2], b_values[step % 2])

        ptx.wait_for_all_copies()  # those past the end, which only write zeros
        part = c + 4 * int64(result_number(batched)) * m * n
        write_tile(total, part, m, n, top + row, left + col, alpha, beta)

    return pipelined
