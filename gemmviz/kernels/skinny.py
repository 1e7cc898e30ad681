"""For Hopper and an A of few rows, as when a language model decodes: the time goes into reading B.

`wgmma` wants 64 rows, but takes any multiple of 8 columns, so this kernel computes the transposed product:
B takes the 64 rows, and A the columns. When the tiles are too few to keep DRAM busy, the blocks of a
cluster split k, and add their parts through each other's shared memory.
"""

from typing import Any

from numba import cuda, float32, int32, int64, uint32

from gemmviz.devices import LINE_BYTES
from gemmviz.families import FP32_ROW_PAD, skinny_tiles_bytes
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import ceil_div
from gemmviz.kernels.thread_tile import clear
from gemmviz.kernels.variant import Variant
from gemmviz.kernels.warpgroups import fp8_piece, make_multiply, make_order, make_ring, tile_bytes

MOST_PARTS = 8


def _make_write_four(half: str) -> Any:
    to_float, to_half, to_half2 = ptx.make_conversions(half)

    @inlined
    def write_four(four: Any, address: Any, room: Any, alpha: Any, beta: Any) -> None:
        """Writes neighbouring cells of C, of which `room` are in the matrix."""
        for e in unrolled(4):
            four[e] *= alpha
        if beta != float32(0):
            for e in unrolled(4):
                four[e] += beta * to_float(ptx.load_half(e < room, address + 2 * e))
        if room >= 4 and address & 7 == 0:
            ptx.store_half4(True, address, to_half2(four[0], four[1]), to_half2(four[2], four[3]))
        else:
            for e in unrolled(4):
                ptx.store_half(e < room, address + 2 * e, to_half(four[e]))

    return write_four


def make_kernel(variant: Variant) -> Any:
    config, element = variant.config, variant.element
    a_along_k, b_along_k = variant.layout[0] == "n", variant.layout[1] == "t"
    tile_m, tile_n, tile_k, stages = config.tile_m, config.tile_n, config.tile_k, config.stages
    warps, threads, split = tile_n // 16, config.threads, config.split_k > 1
    a_offset, barriers_offset = tile_bytes(tile_n, b_along_k), skinny_tiles_bytes(config)
    lines, pair_bytes = config.lines, a_offset + tile_bytes(tile_m, a_along_k)
    to_second_line = (lines - 1) * pair_bytes
    stage_bytes, sums_row = lines * pair_bytes, 4 * (tile_n + FP32_ROW_PAD)
    floats, fp8_floats, across = tile_m // 2, fp8_piece(element, tile_m) // 2, tile_n // 4
    at_once = min(max(tile_m // (32 if split else 8), 1), 4)  # fours of C that a thread fetches together
    layers = threads // across
    total_shape, recent_shape = (1, floats), (1, fp8_floats or 1)

    set_up, advance = make_ring(stages, readers=warps)
    order_a = make_order(tile_m, a_along_k, to_second_line)
    order_b = make_order(tile_n, b_along_k, to_second_line)
    multiply, finish = make_multiply(element, tile_m, (b_along_k, a_along_k), to_second_line)
    write_four = _make_write_four(variant.result.ptx)

    @inlined
    def share_sums(total: Any, sums: Any, warp: Any) -> None:
        """Stores a warp's fragments transposed, so that they lie as in C."""
        lane = cuda.threadIdx.x % 32
        mine = sums + lane % 4 * 2 * sums_row + 4 * (16 * warp + lane // 4)
        for e in unrolled(floats):
            ptx.shared_store(mine + (e // 4 * 8 + e % 2) * sums_row + e // 2 % 2 * 8 * 4, total[0, e])

    @inlined
    def add_parts(four: Any, address: Any, parts: Any) -> None:
        if split:
            four[0], four[1], four[2], four[3] = float32(0), float32(0), float32(0), float32(0)
            for part in unrolled(MOST_PARTS):
                theirs = ptx.shared_load4_from_block(part < parts, address, part)
                for e in unrolled(4):
                    four[e] += theirs[e]
        else:
            four[0], four[1], four[2], four[3] = ptx.shared_load4(address)

    @cuda.jit
    def skinny(
        a_map: int, b_map: int, c_map: int, c: int, m: int, n: int, turns: int, parts: int,
        batch: int, a_last: int, b_last: int, rows: int, cols: int, invites: int, alpha: float, beta: float,
    ) -> None:  # fmt: skip
        """It takes what `wgmma` takes. The grid's x runs over the parts of k, and then over the tiles."""
        total, recent = cuda.local.array(total_shape, float32), cuda.local.array(recent_shape, float32)
        fours = cuda.local.array((at_once, 4), float32)
        tiles = int32((ptx.shared_memory() + 1023) & -1024)
        full = tiles + barriers_offset
        empty = full + 8 * stages
        warp, member = ptx.from_first_lane(cuda.threadIdx.x // 32), cuda.blockIdx.z
        index, down = uint32(cuda.blockIdx.x) // uint32(parts), uint32(ceil_div(m, rows))
        part = int32(cuda.blockIdx.x - index * parts)
        top, left, first = int32(index % down * rows), int32(index // down * cols), part * turns * tile_k

        set_up(full, empty, a_map, b_map)

        stage, phase, previous = int32(0), int32(0), int32(0)
        clear(total)
        if warp == warps:
            if cuda.threadIdx.x % 32 == 0:
                ptx.wait_for_previous_launch()  # for all warps, since the others wait for these tiles
                for turn in range(turns):
                    tile, start = tiles + stage * stage_bytes, first + turn * tile_k
                    ptx.barrier_wait(empty + 8 * stage, phase ^ 1)
                    ptx.barrier_expect_bytes(full + 8 * stage, lines * (rows + cols) * LINE_BYTES)
                    order_b(tile, b_map, left, start, min(member, b_last), 0, full + 8 * stage)
                    order_a(tile + a_offset, a_map, top, start, min(member, a_last), 0, full + 8 * stage)
                    stage, phase = advance(stage, phase)
                if invites:
                    ptx.invite_next_launch()
            cuda.syncwarp()
        else:
            clear(recent)
            for turn in range(turns):
                tile = tiles + stage * stage_bytes
                ptx.barrier_wait(full + 8 * stage, phase)
                multiply(total, recent, tile + warp // 4 * 64 * LINE_BYTES, tile + a_offset, turn)
                ptx.barrier_arrive((turn > 0) & (cuda.threadIdx.x % 32 == 0), empty + 8 * previous)
                previous = stage
                stage, phase = advance(stage, phase)
            finish(total)

        cuda.syncthreads()  # the sums overwrite the tiles
        if warp < warps:
            share_sums(total, tiles, warp)
        if split:
            ptx.cluster_sync_stores()
        else:
            cuda.syncthreads()
        # A thread keeps to four columns, and the threads of the cluster share the rows.
        col, thread_row = int32(cuda.threadIdx.x % across * 4), cuda.threadIdx.x // across
        row, apart = int32(part * layers + thread_row), int32(parts * layers)
        room = int32(min(n - left, cols) - col)
        height = int32(min(m - top, rows) if room > 0 else 0)
        while row < height:
            for i in unrolled(at_once):
                add_parts(fours[i], tiles + min(row + i * apart, height - 1) * sums_row + 4 * col, parts)
            for i in unrolled(at_once):
                if row + i * apart < height:
                    address = c + 2 * ((int64(member) * m + top + row + i * apart) * n + left + col)
                    write_four(fours[i], address, room, alpha, beta)
            row = int32(row + at_once * apart)
        if split:
            ptx.cluster_sync()  # a block must outlive the others' reads of it

    return skinny
