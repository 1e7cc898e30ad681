"""Rung 7, for Hopper: one warp orders tiles from the copy engine (TMA), and the others feed `wgmma`.

Blocks stay resident and take tile after tile, so one tile's stores overlap the next one's loads and
products. In a cluster, two blocks that lie one above the other each load half of B for both.

A tensor map describes a matrix, or a batch of them, to the copy engine.
"""

from typing import Any

from numba import cuda, float32, int32, uint32

from gemmviz.devices import LINE_BYTES
from gemmviz.families import WGMMA_STAGING_BYTES
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined
from gemmviz.kernels.fragments import make_write_fragments
from gemmviz.kernels.schedule import ceil_div, tile_position
from gemmviz.kernels.staged_write import BOX_WORDS, make_staged_write
from gemmviz.kernels.thread_tile import clear
from gemmviz.kernels.variant import Variant
from gemmviz.kernels.warpgroups import fp8_piece, make_multiply, make_order, make_ring, tile_bytes

# By the tile's rows: the registers of a thread that multiplies, and of one that loads.
_REGISTERS = {64: (255, 0), 128: (232, 40), 192: (160, 32)}
_SPARE_REGISTERS = 44  # for addresses and counters


def make_kernel(variant: Variant) -> Any:
    config, element, half = variant.config, variant.element, variant.result.ptx
    staged = variant.regular  # such stores need aligned rows of C, and beta 0
    tile_m, tile_n, tile_k, cluster = config.tile_m, config.tile_n, config.tile_k, config.cluster
    warps, stages, boxes, split = tile_m // 16, config.stages, -(-tile_n // 64), config.split_k > 1
    a_along_k, b_along_k = variant.layout[0] == "n", variant.layout[1] == "t"
    b_offset = tile_bytes(tile_m, a_along_k)
    b_bytes = tile_bytes(tile_n, b_along_k)
    stage_bytes = b_offset + b_bytes
    floats, fp8_floats = tile_n // 2, fp8_piece(element, tile_n) // 2
    most, few = _REGISTERS[tile_m]
    holding = min(boxes, max(most - floats - fp8_floats - _SPARE_REGISTERS, 0) // BOX_WORDS) if staged else 0
    total_shape, recent_shape, held_shape = (1, floats), (1, fp8_floats or 1), (holding or 1, BOX_WORDS)

    set_up, advance = make_ring(stages, readers=warps * cluster)
    order_a, order_b = make_order(tile_m, a_along_k), make_order(tile_n, b_along_k, cluster)
    multiply, finish = make_multiply(element, tile_n, (a_along_k, b_along_k))
    hand_over, send_held = make_staged_write(tile_n, half, holding)
    write_fragments = make_write_fragments(tile_n, half, partial=split)
    take_registers, give_registers = ptx.make_set_registers(most, True), ptx.make_set_registers(few, False)

    @inlined
    def locate(job: Any, down: Any, across: Any, batch: Any, rank: Any, rows: Any) -> Any:
        """The tile's corner, its member of the batch, and its part of k."""
        matrix = int32(uint32(job) // uint32(down * across))
        part = int32(uint32(matrix) // uint32(batch)) if split else int32(0)
        row, col = tile_position(job - matrix * down * across, down, across)
        return int32((row * cluster + rank) * rows), int32(col * tile_n), int32(matrix - part * batch), part

    @inlined
    def release(empty: Any) -> None:
        lane = cuda.threadIdx.x % 32
        if cluster == 1:
            ptx.barrier_arrive(lane == 0, empty)
        else:
            ptx.barrier_arrive_in_block(lane < cluster, empty, lane)

    @cuda.jit
    def wgmma(
        a_map: int, b_map: int, c_map: int, c: int, m: int, n: int, turns: int, parts: int,
        batch: int, a_last: int, b_last: int, rows: int, cols: int, invites: int, alpha: float, beta: float,
    ) -> None:  # fmt: skip
        """Each of the `parts` of k has `turns` tiles; what lies outside a matrix reads as 0.

        Only `rows` of a tile's rows are used. `a_last` numbers A's last matrix: 0 if the batch shares one.
        """
        total, recent = cuda.local.array(total_shape, float32), cuda.local.array(recent_shape, float32)
        held = cuda.local.array(held_shape, int32)
        tiles = int32((ptx.shared_memory() + 1023) & -1024)
        staging = tiles + stages * stage_bytes
        full = staging + warps * WGMMA_STAGING_BYTES
        empty = full + 8 * stages
        warp, rank = ptx.from_first_lane(cuda.threadIdx.x // 32), cuda.blockIdx.x % cluster
        down, across = ceil_div(m, rows * cluster), ceil_div(n, tile_n)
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
                    top, left, member, part = locate(job, down, across, batch, rank, rows)
                    ptx.wait_for_previous_launch()  # for all warps, since the others wait for these tiles
                    for turn in range(turns):
                        tile, start = tiles + stage * stage_bytes, tile_k * (part * turns + turn)
                        ptx.barrier_wait(empty + 8 * stage, phase ^ 1)
                        ptx.barrier_expect_bytes(full + 8 * stage, rows * LINE_BYTES + b_bytes)
                        order_a(tile, a_map, top, start, min(member, a_last), 0, full + 8 * stage)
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
            my_rows, my_staging = warp // 4 * 64 * LINE_BYTES, staging + warp * WGMMA_STAGING_BYTES
            sent, due, previous = int32(0), int32(0), int32(0)
            corner = int32(0), int32(0), int32(0)
            for job in jobs:
                top, left, member, part = locate(job, down, across, batch, rank, rows)
                top = int32(top + 16 * warp if 16 * warp < rows else m)
                if fp8_floats:
                    clear(total)
                for turn in range(turns):
                    tile = tiles + stage * stage_bytes
                    ptx.barrier_wait(full + 8 * stage, phase)
                    multiply(total, recent, tile + my_rows, tile + b_offset, turn)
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
