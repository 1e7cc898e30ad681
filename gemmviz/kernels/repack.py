"""Copies an operand to aligned rows that end in zeros, transposed if need be, for a fast rung to read.

The copy moves each element twice, and the product then uses it hundreds of times.
"""

from typing import Any

from numba import cuda, int16, int32, int64, uint32

from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import ceil_div
from gemmviz.kernels.variant import HELPER_THREADS, REPACK_TILE, Variant


def make_kernel(variant: Variant) -> Any:
    item, transposing, starts_early = variant.element.bytes, variant.layout[0] == "t", variant.starts_early
    (tile_rows, tile_cols), width = REPACK_TILE, 16 // item
    stored_cols = tile_rows if transposing else tile_cols
    count, pitch = tile_rows * tile_cols // HELPER_THREADS, item * tile_cols + 16
    apart = HELPER_THREADS // stored_cols  # stored rows between a thread's elements
    load, keep = (
        (ptx.load_half, ptx.shared_store_half) if item == 2 else (ptx.load_byte, ptx.shared_store_byte)
    )

    @inlined
    def as_stored(row: Any, col: Any) -> Any:
        return (int32(col), int32(row)) if transposing else (int32(row), int32(col))

    @cuda.jit
    def repack(source: int, target: int, step: int, rows: int, cols: int, ld: int, target_ld: int) -> None:
        """`rows` and `cols` are the copy's. The grid's z runs over a batch of matrices `step` bytes apart."""
        values = cuda.local.array(count, int16)
        across, tile = uint32(ceil_div(cols, tile_cols)), ptx.shared_memory()
        top = int32(uint32(cuda.blockIdx.x) // across * tile_rows)
        left = int32(uint32(cuda.blockIdx.x) % across * tile_cols)
        (y, x), (height, length) = as_stored(top, left), as_stored(rows, cols)
        down, along = cuda.threadIdx.x // stored_cols, cuda.threadIdx.x % stored_cols
        address = source + cuda.blockIdx.z * step + item * (int64(y + down) * ld + x + along)
        room = int32(height - y - down if x + along < length else 0)
        if starts_early:
            ptx.wait_for_previous_launch()
            ptx.invite_next_launch()

        for i in unrolled(count):
            values[i] = load(apart * i < room, address + item * apart * i * int64(ld))
        for i in unrolled(count):
            row, col = as_stored(down + apart * i, along)
            keep(tile + row * pitch + item * col, values[i])
        cuda.syncthreads()
        for i in unrolled(count // width):
            cell = (i * HELPER_THREADS + cuda.threadIdx.x) * width
            row, col = int32(cell // tile_cols), int32(cell % tile_cols)
            piece = ptx.shared_load4(tile + row * pitch + item * col)
            to = target + item * ((int64(cuda.blockIdx.z) * rows + top + row) * target_ld + left + col)
            ptx.store_float4(
                (top + row < rows) & (left + col < cols), to, piece[0], piece[1], piece[2], piece[3]
            )

    return repack
