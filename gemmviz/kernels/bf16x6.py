"""Rung 8, for Hopper: float32 on the tensor cores, as six products in bfloat16.

`bf16_parts.py` has split each number into a = a0 + a1 + a2, where each part is 2⁸ times smaller than the one
before. So a·b is the sum of nine products. Three of them, a1·b2, a2·b1 and a2·b2, lie below float32's last
bit, and are left out. Tensor cores are 15 times as fast as the FP32 units, so the other six still win.

Tensor cores cut their sums off and do not round them, and over a long k that error would pile up. So they add
only one turn's products, the smallest first, and the FP32 units add each turn's sum to the total. What
that addition rounds off is where the next turn's sum starts, as in Kahan's summation.

Parts cannot stand for an infinity, and they overflow sooner than the numbers would. Either leaves a total
that is not finite. A warp that finds one computes its cells again, slowly, from A and B themselves.
"""

import math
from typing import Any

from numba import cuda, float32, int32, int64, uint32

from gemmviz.dtypes import DTYPES
from gemmviz.families import PARTS_DEPTH
from gemmviz.kernels import ptx
from gemmviz.kernels.bf16_parts import GROUP_BYTES, PART_BYTES, SCALE, element, parts_at
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.fragments import make_write_fragments
from gemmviz.kernels.schedule import ceil_div, tile_position
from gemmviz.kernels.thread_tile import clear
from gemmviz.kernels.variant import SplitOperand, Variant
from gemmviz.kernels.warpgroups import REGISTERS, make_ring

PRODUCTS = ((2, 0), (0, 2), (1, 1), (1, 0), (0, 1), (0, 0))  # a part of A and one of B, the smallest first


@inlined
def describe(tile: Any, part: Any, step: Any) -> Any:
    """Where `wgmma` finds 16 steps of k, and how far apart groups and pieces lie, in 16-byte units."""
    start = uint32(uint32(tile & 0x3FFFF) >> 4)
    return GROUP_BYTES // 16 << 32 | int64(uint32(start + (8 << 16) + part * PART_BYTES // 16 + step * 16))


@inlined
def in_plain_float32(
    a: Any, b: Any, c: Any, member: Any, top: Any, columns: Any, depth: Any, alpha: Any, beta: Any
) -> None:
    """16 rows of C, a column a lane. `lost` gathers what each addition rounds off."""
    total, lost = cuda.local.array((1, 16), float32), cuda.local.array((1, 16), float32)
    for col in columns:
        clear(total)
        clear(lost)
        for i in depth:
            right = element(b, member, col, i, True)
            for row in unrolled(16):
                left, before = element(a, member, top + row, i, top + row < a.rows), total[0, row]
                total[0, row] = cuda.fma(left, right, before)
                lost[0, row] += cuda.fma(left, right, before - total[0, row])
        for row in unrolled(16):
            inside, address = top + row < a.rows, c + 4 * ((top + row) * b.rows + col)
            result = total[0, row] + lost[0, row] if math.isfinite(lost[0, row]) else total[0, row]
            ptx.store_float(
                inside, address, alpha * result + beta * ptx.load_float(inside & (beta != 0), address)
            )


def make_kernel(variant: Variant) -> Any:
    tile_m, tile_n, stages = variant.config.tile_m, variant.config.tile_n, variant.config.stages
    a_bytes, b_bytes = tile_m // 8 * GROUP_BYTES, tile_n // 8 * GROUP_BYTES
    warps, floats, (most, few) = tile_m // 16, tile_n // 2, REGISTERS[tile_m]
    shape = (1, floats)

    set_up, advance = make_ring(stages, readers=warps, has_maps=False)
    wgmma = ptx.make_wgmma(tile_n, DTYPES["bfloat16"], False, False)
    wait_for_result = ptx.make_wgmma_wait(tile_n)
    write_fragments = make_write_fragments(tile_n, "f32", partial=False)
    take_registers, give_registers = ptx.make_set_registers(most, True), ptx.make_set_registers(few, False)

    @inlined
    def locate(job: Any, down: Any, across: Any, batch: Any, turns: Any, splits: Any) -> Any:
        """Which m×n result a job adds to, its member of the batch, its tile's corner, and its turns."""
        matrix = int32(uint32(job) // uint32(down * across))
        row, col = tile_position(job - matrix * down * across, down, across)
        split, share = int32(uint32(matrix) // uint32(batch)), ceil_div(turns, splits)
        first, last = int32(split * share), int32(min(turns, (split + 1) * share))
        return matrix, int32(matrix - split * batch), int32(row * tile_m), int32(col * tile_n), first, last

    @inlined
    def multiply(recent: Any, rows: Any, columns: Any) -> None:
        ptx.wgmma_begin()
        for product in unrolled(6):
            of_a, of_b = PRODUCTS[product]
            for step in unrolled(PARTS_DEPTH // 16):
                wgmma(recent, 0, describe(rows, of_a, step), describe(columns, of_b, step), True)
        ptx.wgmma_commit()
        wait_for_result(recent, 0)

    @cuda.jit
    def bf16x6(
        a: SplitOperand, b: SplitOperand, k: int, c: int, batch: int, splits: int, alpha: float, beta: float
    ) -> None:
        """As in rung 7, one warp orders tiles, the others multiply, and a block takes job after job."""
        total, recent = cuda.local.array(shape, float32), cuda.local.array(shape, float32)
        tiles = int32((ptx.shared_memory() + 1023) & -1024)
        full = tiles + stages * (a_bytes + b_bytes)
        empty = full + 8 * stages
        warp, lane = ptx.from_first_lane(cuda.threadIdx.x // 32), cuda.threadIdx.x % 32
        m, n, turns = int32(a.rows), int32(b.rows), ceil_div(k, PARTS_DEPTH)
        down, across = ceil_div(m, tile_m), ceil_div(n, tile_n)
        jobs = range(cuda.blockIdx.x, int32(down * across * batch * splits), cuda.gridDim.x)

        set_up(full, empty, 0, 0)
        stage, phase = int32(0), int32(0)
        if warp >= warps:
            if few:
                give_registers()
            if cuda.threadIdx.x == 32 * warps:
                ptx.wait_for_previous_launch()  # for all warps, since the others wait for these tiles
                for job in jobs:
                    _, member, top, left, first, last = locate(job, down, across, batch, turns, splits)
                    for turn in range(first, last):
                        tile, arrival = tiles + stage * (a_bytes + b_bytes), full + 8 * stage
                        ptx.barrier_wait(empty + 8 * stage, phase ^ 1)
                        ptx.barrier_expect_bytes(arrival, a_bytes + b_bytes)
                        ptx.tma_copy(tile, parts_at(a, member, turns, turn, top // 8), a_bytes, arrival)
                        ptx.tma_copy(
                            tile + a_bytes, parts_at(b, member, turns, turn, left // 8), b_bytes, arrival
                        )
                        stage, phase = advance(stage, phase)
                ptx.invite_next_launch()
            return

        if few:
            take_registers()
        for job in jobs:
            matrix, member, top, left, first, last = locate(job, down, across, batch, turns, splits)
            clear(total)
            clear(recent)
            for _ in range(first, last):
                tile = int32(tiles + stage * (a_bytes + b_bytes))
                ptx.barrier_wait(full + 8 * stage, phase)
                multiply(recent, tile + warp // 4 * 8 * GROUP_BYTES, tile + a_bytes)
                ptx.barrier_arrive(lane == 0, empty + 8 * stage)
                for e in unrolled(floats):
                    before = total[0, e]
                    total[0, e] += recent[0, e]
                    recent[0, e] -= total[0, e] - before
                stage, phase = advance(stage, phase)

            probe = float32(0)  # stays 0 unless a total is infinite or NaN
            for e in unrolled(floats):
                total[0, e] *= float32(SCALE**-2)
                probe += float32(0) * total[0, e]
            if cuda.all_sync(-1, probe == float32(0)):
                write_fragments(total, c, matrix, m, n, top + 16 * warp, left, alpha, beta)
            else:
                columns = range(left + lane, min(left + tile_n, n), 32)
                depth = range(first * PARTS_DEPTH, min(last * PARTS_DEPTH, k))
                result = c + 4 * int64(matrix) * m * n
                in_plain_float32(a, b, result, member, top + 16 * warp, columns, depth, alpha, beta)
                cuda.syncwarp()

    return bf16x6
