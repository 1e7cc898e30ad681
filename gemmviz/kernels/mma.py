"""Rung 6: the same pipeline on tensor cores. One `mma.sync` has a warp multiply 16×16 by 16×8 halves.

Halves are FP16 or BF16. They are copied 16 bytes at a time, so rows that are not aligned are repacked first.
"""

from typing import Any

from numba import cuda, float32, int32

from gemmviz.configs import Config
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.fragments import make_write_fragments
from gemmviz.kernels.schedule import batch_member, block_corner, block_share_of_k, ceil_div, result_number
from gemmviz.kernels.thread_tile import clear
from gemmviz.kernels.tile_copy import make_tile_copy
from gemmviz.kernels.variant import Variant


@inlined
def _copy_through_registers(inside: bool, to: Any, source: Any) -> None:
    four = ptx.load_float4(inside, source)
    ptx.shared_store4(to, four[0], four[1], four[2], four[3])


def _make_operand(config: Config, is_a: bool, k_contiguous: bool, asynchronous: bool) -> tuple[Any, ...]:
    """How one operand gets into shared memory, in its stored orientation, and from there into registers."""
    side = config.tile_m if is_a else config.tile_n
    cols = config.tile_k if k_contiguous else side
    rows_a_line = max(64 // cols, 1)
    load = ptx.load_matrices if k_contiguous else ptx.load_matrices_transposed

    @inlined
    def place(row: Any, col: Any) -> Any:
        # Each row's 16-byte pieces are shuffled, so that the 8 rows of one matrix fall in different banks.
        return 2 * (row * cols + (col ^ (row % 8 // rows_a_line * 8)))

    @inlined
    def read(values: Any, tile: Any, corner: Any, step: Any) -> None:
        lane = cuda.threadIdx.x % 32
        minor, major = lane // 8 % 2 * 8, lane // 16 * 8
        outer, inner = (minor, major) if is_a else (major, minor)  # the order that mma.sync wants
        for i in unrolled(values.shape[0]):
            x, k = corner + 16 * i + outer, 16 * step + inner
            byte = place(x + lane % 8, k) if k_contiguous else place(k + lane % 8, x)
            values[i, 0], values[i, 1], values[i, 2], values[i, 3] = load(tile + byte)

    seek, copy = make_tile_copy(
        side=side,
        tile_k=config.tile_k,
        k_contiguous=k_contiguous,
        item_bytes=2,
        threads=config.threads,
        move=ptx.copy_16_bytes if asynchronous else _copy_through_registers,
        width=8,
        span=64,
        place=place,
    )
    return seek, copy, read


def make_kernel(variant: Variant) -> Any:
    config, layout, batched, cc = variant.config, variant.layout, variant.batched, variant.cc
    tile_m, tile_n, tile_k, stages = config.tile_m, config.tile_n, config.tile_k, config.stages
    warp_m, warp_n, warps_across = config.warp_m, config.warp_n, config.tile_n // config.warp_n
    down, across, pieces, floats, steps = warp_m // 16, warp_n // 16, warp_n // 8, warp_n // 2, tile_k // 16
    b_offset, stage_bytes = 2 * tile_m * tile_k, 2 * (tile_m + tile_n) * tile_k
    asynchronous = cc >= (8, 0)  # otherwise the threads copy the tiles themselves
    seek_a, copy_a, read_a = _make_operand(config, True, layout[0] == "n", asynchronous)
    seek_b, copy_b, read_b = _make_operand(config, False, layout[1] == "t", asynchronous)
    wait_for_next_tile = ptx.make_wait_for_copies(stages - 2)
    mma_sync = ptx.make_mma(variant.element.ptx, depth=16 if cc >= (8, 0) else 8)
    write_fragments = make_write_fragments(warp_n, variant.result.ptx, partial=config.split_k > 1)

    @inlined
    def multiply(total: Any, x: Any, y: Any) -> None:
        for j in unrolled(pieces):
            for step in unrolled(down):
                i = down - 1 - step if j % 2 else step  # neighbouring products share an operand
                pair, e = j // 2, j % 2 * 2
                mma_sync(
                    total, i * floats + 4 * j, x[i, 0], x[i, 1], x[i, 2], x[i, 3], y[pair, e], y[pair, e + 1]
                )

    @inlined
    def next_tile_ready() -> None:
        if asynchronous:
            wait_for_next_tile()
        cuda.syncthreads()

    @cuda.jit
    def mma(
        a: int, b: int, c: int, m: int, n: int, k: int, lda: int, ldb: int, alpha: float, beta: float,
        a_step: int, b_step: int,
    ) -> None:  # fmt: skip
        if batched:
            a, b = batch_member(a, b, a_step, b_step)
        total = cuda.local.array((down, floats), float32)
        a_values = cuda.local.array((2, down, 4), int32)  # two halves in each
        b_values = cuda.local.array((2, across, 4), int32)
        top, left = block_corner(m, n, tile_m, tile_n)
        first, stop = block_share_of_k(k, tile_k)
        warp = cuda.threadIdx.x // 32
        row, col = warp // warps_across * warp_m, warp % warps_across * warp_n
        shared = ptx.shared_memory()

        a_cursor, b_cursor = seek_a(a, lda, top, m, first, stop), seek_b(b, ldb, left, n, first, stop)
        for stage in range(stages - 1):
            a_cursor = copy_a(shared + stage * stage_bytes, a_cursor, lda, 0, 1)
            b_cursor = copy_b(shared + stage * stage_bytes + b_offset, b_cursor, ldb, 0, 1)
            if asynchronous:
                ptx.commit_copies()
        clear(total)
        next_tile_ready()
        read_a(a_values[0], shared, row, 0)
        read_b(b_values[0], shared + b_offset, col, 0)

        reading, writing = int32(0), int32((stages - 1) * stage_bytes)
        for _ in range(ceil_div(stop - first, tile_k)):
            for step in unrolled(steps):
                if step == steps - 1:
                    next_tile_ready()
                    writing = reading
                    reading = int32(0 if reading == (stages - 1) * stage_bytes else reading + stage_bytes)
                following, spare = (step + 1) % steps, (step + 1) % 2
                read_a(a_values[spare], shared + reading, row, following)
                read_b(b_values[spare], shared + reading + b_offset, col, following)
                if step < steps - 1:
                    a_cursor = copy_a(shared + writing, a_cursor, lda, step, steps - 1)
                    b_cursor = copy_b(shared + writing + b_offset, b_cursor, ldb, step, steps - 1)
                if asynchronous and step == steps - 2:
                    ptx.commit_copies()
                multiply(total, a_values[step % 2], b_values[step % 2])

        if asynchronous:
            ptx.wait_for_all_copies()
        write_fragments(total, c, result_number(batched), m, n, top + row, left + col, alpha, beta)

    return mma
