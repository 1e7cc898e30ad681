"""Rung 7, for Hopper: one warp orders tiles from the copy engine (TMA), and the others feed `wgmma`.

Blocks stay resident and take tile after tile, so one tile's stores overlap the next one's loads and
products. In a cluster, the blocks that need the same tile of A or B each load a share of it for all.

`wgmma` takes 64 rows, but any multiple of 8 columns. So a tile of another height is swapped: its block
computes the transposed product, in which B takes the rows, and turns the result back as it stores it.

A tensor map describes a matrix, or a batch of them, to the copy engine.
"""

from typing import Any

from numba import cuda, float32, int32, uint32

from gemmviz.devices import LINE_BYTES
from gemmviz.families import WGMMA_STAGING_BYTES
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined
from gemmviz.kernels.fragments import make_write_fragments, make_write_transposed
from gemmviz.kernels.schedule import ceil_div, tile_position
from gemmviz.kernels.staged_write import BOX_WORDS, make_staged_write
from gemmviz.kernels.thread_tile import clear
from gemmviz.kernels.variant import Variant
from gemmviz.kernels.warpgroups import REGISTERS, fp8_piece, make_multiply, make_order, make_ring, tile_bytes

_SPARE_REGISTERS = 44  # for addresses and counters


def make_kernel(variant: Variant) -> Any:
    config, element, half = variant.config, variant.element, variant.result.ptx
    staged = variant.regular  # such stores need aligned rows of C, and beta 0
    tile_m, tile_n, tile_k, swapped = config.tile_m, config.tile_n, config.tile_k, config.swapped
    high, wide, cluster = config.cluster, config.wide, config.cluster_size
    height, width = (tile_n, tile_m) if swapped else (tile_m, tile_n)  # of the product that wgmma sees
    warps, stages, boxes, split = height // 16, config.stages, -(-width // 64), config.split_k > 1
    a_along_k, b_along_k = variant.layout[0] == "n", variant.layout[1] == "t"
    b_offset, b_bytes = tile_bytes(tile_m, a_along_k), tile_bytes(tile_n, b_along_k)
    lines, stage_bytes = config.lines, config.lines * (b_offset + b_bytes)
    to_second_line = (lines - 1) * (b_offset + b_bytes)
    rows_offset, columns_offset = (b_offset, 0) if swapped else (0, b_offset)
    floats, fp8_floats = width // 2, fp8_piece(element, width) // 2
    most, few = REGISTERS[height]
    holding = min(boxes, max(most - floats - fp8_floats - _SPARE_REGISTERS, 0) // BOX_WORDS) if staged else 0
    total_shape, recent_shape, held_shape = (1, floats), (1, fp8_floats or 1), (holding or 1, BOX_WORDS)

    set_up, advance = make_ring(stages, readers=warps * (high + wide - 1))
    order_a = make_order(tile_m, a_along_k, to_second_line, wide, high, cluster)
    order_b = make_order(tile_n, b_along_k, to_second_line, high, 1, cluster)
    along_k = (b_along_k, a_along_k) if swapped else (a_along_k, b_along_k)
    multiply, finish = make_multiply(element, width, along_k, to_second_line)
    hand_over, send_held = make_staged_write(width, half, holding, swapped)
    write_fragments = (
        make_write_transposed(width, half) if swapped else make_write_fragments(width, half, split)
    )
    take_registers, give_registers = ptx.make_set_registers(most, True), ptx.make_set_registers(few, False)

    @inlined
    def locate(job: Any, down: Any, across: Any, batch: Any, rank: Any, rows: Any, cols: Any) -> Any:
        """The tile's corner, its member of the batch, and its part of k."""
        matrix = int32(uint32(job) // uint32(down * across))
        part = int32(uint32(matrix) // uint32(batch)) if split else int32(0)
        row, col = tile_position(job - matrix * down * across, down, across)
        if wide > 1:
            rank, col = rank & high - 1, int32(col * wide + uint32(rank) // uint32(high))
        return int32((row * high + rank) * rows), int32(col * cols), int32(matrix - part * batch), part

    @inlined
    def release(empty: Any) -> None:
        lane, rank = cuda.threadIdx.x % 32, cuda.blockIdx.x % cluster
        if cluster == 1:
            ptx.barrier_arrive(lane == 0, empty)
        else:  # to each block that loads for this one
            in_line = wide == 1 or (lane % high == rank % high) | (lane // high == rank // high)
            ptx.barrier_arrive_in_block((lane < cluster) & in_line, empty, lane)

    @cuda.jit
    def wgmma(
        a_map: int, b_map: int, c_map: int, c: int, m: int, n: int, turns: int, parts: int,
        batch: int, a_last: int, b_last: int, rows: int, cols: int, invites: int, alpha: float, beta: float,
    ) -> None:  # fmt: skip
        """Each of the `parts` of k has `turns` tiles; what lies outside a matrix reads as 0.

        Only `rows` × `cols` of a tile are used. `a_last` numbers A's last matrix: 0 if the batch shares one.
        """
        total, recent = cuda.local.array(total_shape, float32), cuda.local.array(recent_shape, float32)
        held = cuda.local.array(held_shape, int32)
        tiles = int32((ptx.shared_memory() + 1023) & -1024)
        staging = tiles + stages * stage_bytes
        full = staging + warps * WGMMA_STAGING_BYTES
        empty = full + 8 * stages
        warp, rank = ptx.from_first_lane(cuda.threadIdx.x // 32), cuda.blockIdx.x % cluster
        if not swapped:
            cols = tile_n
        down, across = ceil_div(m, rows * high), ceil_div(n, cols * wide)
        count = int32(down * across * parts * batch)
        jobs = range(int32(cuda.blockIdx.x // cluster), count, int32(cuda.gridDim.x // cluster))

        set_up(full, empty, a_map, b_map)
        if cluster > 1:
            ptx.cluster_sync()

        stage, phase = int32(0), int32(0)
        if warp >= warps:
            if few:
                give_registers()
            if cuda.threadIdx.x == 32 * warps:
                for job in jobs:
                    top, left, member, part = locate(job, down, across, batch, rank, rows, cols)
                    if swapped and staged:  # all its rows are stored, so a last tile moves up to end at m
                        top = min(top, int32(max(m - rows, 0)))
                    ptx.wait_for_previous_launch()  # for all warps, since the others wait for these tiles
                    for turn in range(turns):
                        tile, start = tiles + stage * stage_bytes, tile_k * (part * turns + turn)
                        ptx.barrier_wait(empty + 8 * stage, phase ^ 1)
                        ptx.barrier_expect_bytes(
                            full + 8 * stage,
                            lines * (rows * LINE_BYTES + (cols * LINE_BYTES if swapped else b_bytes)),
                        )
                        order_a(tile, a_map, top, start, min(member, a_last), rank, full + 8 * stage)
                        order_b(
                            tile + b_offset, b_map, left, start, min(member, b_last), rank, full + 8 * stage
                        )
                        stage, phase = advance(stage, phase)
                if invites:
                    ptx.invite_next_launch()
        else:
            if few:
                take_registers()
            clear(total)
            clear(recent)
            my_rows = rows_offset + warp // 4 * 64 * LINE_BYTES
            my_staging = staging + warp * WGMMA_STAGING_BYTES
            sent, due, previous = int32(0), int32(0), int32(0)
            corner = int32(0), int32(0), int32(0)
            for job in jobs:
                top, left, member, part = locate(job, down, across, batch, rank, rows, cols)
                if swapped:
                    top = min(top, int32(max(m - rows, 0))) if staged else top
                    left = int32(left + 16 * warp if 16 * warp < cols else n)
                else:
                    top = int32(top + 16 * warp if 16 * warp < rows else m)
                if fp8_floats:
                    clear(total)
                for turn in range(turns):
                    tile = tiles + stage * stage_bytes
                    ptx.barrier_wait(full + 8 * stage, phase)
                    multiply(total, recent, tile + my_rows, tile + columns_offset, turn)
                    if fp8_floats:
                        release(empty + 8 * stage)
                    elif turn > 0:
                        release(empty + 8 * previous)
                    previous = stage
                    stage, phase = advance(stage, phase)
                    if holding and sent < due:
                        sent = send_held(held, c_map, my_staging, corner, sent)
                if not fp8_floats:
                    finish(total)
                    release(empty + 8 * previous)
                if staged:
                    while holding and sent < due:
                        sent = send_held(held, c_map, my_staging, corner, sent)
                    corner, due = (top, left, member), int32(due + boxes)
                    sent = hand_over(total, held, c_map, my_staging, corner, sent, alpha)
                else:
                    write_fragments(total, c, part * batch + member, m, n, top, left, alpha, beta)
            while holding and sent < due:
                sent = send_held(held, c_map, my_staging, corner, sent)
            if staged and cuda.threadIdx.x % 32 == 0:
                ptx.tma_wait_for_all_stores()
        if cluster > 1:
            cuda.syncwarp()
            ptx.cluster_sync()  # a block must outlive its partner's signals to it

    return wgmma
