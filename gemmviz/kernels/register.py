"""Rung 4: each thread keeps a tile of C in registers, and the next tiles are fetched during the arithmetic.

a, b and c are addresses, and lda and ldb the distances between stored rows, in elements.
"""

from typing import Any

from numba import cuda, float32, int32, int64

from gemmviz.configs import Config
from gemmviz.families import FP32_ROW_PAD
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import batch_member, block_corner, ceil_div
from gemmviz.kernels.thread_tile import (
    add_outer_product,
    clear,
    make_four_float_access,
    make_thread_corner,
    make_write_tile,
    read_step,
)
from gemmviz.kernels.variant import Variant


def _make_mover(config: Config, side: int, k_contiguous: bool, aligned: bool) -> tuple[Any, Any, int]:
    """Moves one operand's tile in two steps, four floats at a time: global to registers, then to shared."""
    load_four, _ = make_four_float_access(aligned)
    rows, cols = (side, config.tile_k) if k_contiguous else (config.tile_k, side)
    threads, fours, row_bytes = config.threads, rows * cols // 4, 4 * (side + FP32_ROW_PAD)
    turns = -(-fours // threads)

    @inlined
    def fetch(held: Any, matrix: Any, ld: Any, corner: Any, extent: Any, start: Any, k: Any) -> None:
        top, height, left, width = (corner, extent, start, k) if k_contiguous else (start, k, corner, extent)
        row, col = top + 4 * cuda.threadIdx.x // cols, left + 4 * cuda.threadIdx.x % cols
        source, rows_left, cols_left = (
            matrix + 4 * (int64(row) * ld + col),
            int32(height - row),
            int32(width - col),
        )
        for i in unrolled(turns):
            lower, further = 4 * i * threads // cols, 4 * i * threads % cols
            room = int32(cols_left - further if lower < rows_left else 0)
            held[i, 0], held[i, 1], held[i, 2], held[i, 3] = load_four(
                room, source + 4 * (lower * ld + further)
            )

    @inlined
    def deposit(held: Any, tile: Any) -> None:
        for i in unrolled(turns):
            row = 4 * cuda.threadIdx.x // cols + 4 * i * threads // cols
            col = 4 * cuda.threadIdx.x % cols + 4 * i * threads % cols
            if threads <= fours or row < rows:
                if k_contiguous:  # transposed on the way, so that a step of k is always a row
                    for e in unrolled(4):
                        ptx.shared_store(tile + (col + e) * row_bytes + 4 * row, held[i, e])
                else:
                    address = tile + row * row_bytes + 4 * col
                    ptx.shared_store4(address, held[i, 0], held[i, 1], held[i, 2], held[i, 3])

    return fetch, deposit, turns


def make_kernel(variant: Variant) -> Any:
    config, layout, aligned, batched = variant.config, variant.layout, variant.regular, variant.batched
    tile_m, tile_n, tile_k = config.tile_m, config.tile_n, config.tile_k
    thread_m, thread_n = config.thread_m, config.thread_n
    a_row, b_row = 4 * (tile_m + FP32_ROW_PAD), 4 * (tile_n + FP32_ROW_PAD)
    b_offset, stage_bytes = tile_k * a_row, tile_k * (a_row + b_row)
    fetch_a, deposit_a, a_turns = _make_mover(config, tile_m, layout[0] == "n", aligned)
    fetch_b, deposit_b, b_turns = _make_mover(config, tile_n, layout[1] == "t", aligned)
    thread_corner, write_tile = make_thread_corner(config), make_write_tile(config, aligned)

    @cuda.jit
    def register(
        a: int, b: int, c: int, m: int, n: int, k: int, lda: int, ldb: int, alpha: float, beta: float,
        a_step: int, b_step: int,
    ) -> None:  # fmt: skip
        if batched:
            a, b = batch_member(a, b, a_step, b_step)
            c += 4 * int64(cuda.blockIdx.z) * m * n
        total = cuda.local.array((thread_m, thread_n), float32)
        a_values = cuda.local.array(thread_m, float32)
        b_values = cuda.local.array(thread_n, float32)
        a_held = cuda.local.array((a_turns, 4), float32)
        b_held = cuda.local.array((b_turns, 4), float32)
        top, left = block_corner(m, n, tile_m, tile_n)
        row, col = thread_corner()
        shared, stage = ptx.shared_memory(), int32(0)

        clear(total)
        fetch_a(a_held, a, lda, top, m, int32(0), k)
        fetch_b(b_held, b, ldb, left, n, int32(0), k)
        for turn in range(ceil_div(k, tile_k)):
            tiles, ahead = shared + stage, int32((turn + 1) * tile_k)
            deposit_a(a_held, tiles)
            deposit_b(b_held, tiles + b_offset)
            cuda.syncthreads()  # one barrier is enough, since the next turn writes the other buffer
            fetch_a(a_held, a, lda, top, m, ahead, k)
            fetch_b(b_held, b, ldb, left, n, ahead, k)
            for step in unrolled(tile_k):
                read_step(
                    a_values,
                    b_values,
                    tiles + step * a_row + 4 * row,
                    tiles + b_offset + step * b_row + 4 * col,
                )
                add_outer_product(total, a_values, b_values)
            stage = int32(stage_bytes - stage)
        write_tile(total, c, m, n, top + row, left + col, alpha, beta)

    return register
