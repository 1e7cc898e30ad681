"""What Hopper's kernels share: a ring of tiles that the copy engine (TMA) fills, and `wgmma` empties.

Each stage of the ring has two barriers, "full" and "empty", and nothing else synchronises the warps. A row
of a tile is one line of 128 bytes, whose pieces the copy engine shuffles against bank conflicts.

A turn costs a fixed time, which a small tile's products cannot hide. So a stage may hold two lines of k: a
second pair of tiles then lies `to_second_line` bytes behind the first. That is 0 if there is only one.
"""

from typing import Any

from numba import cuda, int32, int64, uint32

from gemmviz.devices import LINE_BYTES
from gemmviz.dtypes import DType
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled

STEPS = 4  # products of 32 bytes of k, in a line
# By the product's rows: the registers of a thread that multiplies, and of one that loads.
REGISTERS = {64: (255, 0), 128: (232, 40), 192: (160, 32)}


def make_ring(stages: int, readers: int, has_maps: bool = True) -> tuple[Any, Any]:
    """How to set up the barriers, and how to move on a stage. The phase flips with each lap."""

    @inlined
    def set_up(full: Any, empty: Any, a_map: Any, b_map: Any) -> None:
        if cuda.threadIdx.x == 0:
            if has_maps:
                ptx.tma_prefetch_map(a_map)
                ptx.tma_prefetch_map(b_map)
            for s in unrolled(stages):
                ptx.barrier_init(full + 8 * s, 1)
                ptx.barrier_init(empty + 8 * s, readers)
            ptx.barrier_init_fence()
        cuda.syncthreads()

    @inlined
    def advance(stage: Any, phase: Any) -> Any:
        # As one conditional expression, this compiles to other machine code under Python 3.11.
        if stage == stages - 1:
            return int32(0), int32(phase ^ 1)
        return int32(stage + 1), phase

    return set_up, advance


def tile_bytes(side: int, k_contiguous: bool) -> int:
    """Rows that run across k come in boxes of 64×64 halves."""
    return LINE_BYTES * (side if k_contiguous else side + -side % 64)


def make_order(
    side: int, k_contiguous: bool, to_second_line: int, blocks: int = 1, apart: int = 1, cluster: int = 1
) -> Any:
    """Orders an operand's tile, or this block's share of it if several `blocks` of a `cluster` need it.

    Their ranks lie `apart` by this much.
    """
    share, boxes = (side if k_contiguous else 64) // blocks, -(-side // 64)
    first_group = sum(1 << apart * block for block in range(blocks))

    @inlined
    def order_line(
        tile: Any, tensor_map: Any, corner: Any, start: Any, member: Any, rank: Any, full: Any
    ) -> None:
        place = rank if blocks == cluster else int64(uint32(rank) // uint32(apart) % uint32(blocks))
        mine, group = tile + place * share * LINE_BYTES, first_group << rank - place * apart
        if k_contiguous:
            if blocks == 1:
                ptx.tma_load(mine, tensor_map, start, corner + place * share, member, full)
            else:
                ptx.tma_multicast(mine, tensor_map, start, corner + place * share, member, full, group)
        else:
            for box in unrolled(boxes):
                to = mine + 64 * box * LINE_BYTES
                if blocks == 1:
                    ptx.tma_load(to, tensor_map, corner + 64 * box, start + place * share, member, full)
                else:
                    ptx.tma_multicast(
                        to, tensor_map, corner + 64 * box, start + place * share, member, full, group
                    )

    @inlined
    def order_two_lines(
        tile: Any, tensor_map: Any, corner: Any, start: Any, member: Any, rank: Any, full: Any
    ) -> None:
        order_line(tile, tensor_map, corner, start, member, rank, full)
        order_line(tile + to_second_line, tensor_map, corner, start + 64, member, rank, full)

    return order_two_lines if to_second_line else order_line


def _make_describe(k_contiguous: bool) -> Any:
    step_bytes = 32 if k_contiguous else 16 * LINE_BYTES
    # The 128-byte shuffle, then the distances between groups of 8 rows and between boxes, in 16-byte units.
    between_boxes = 1 if k_contiguous else 64 * LINE_BYTES // 16
    layout_bits = (1 << 62) | (8 * LINE_BYTES // 16 << 32) | (between_boxes << 16)

    @inlined
    def describe(tile: Any, step: Any) -> Any:
        return layout_bits + int64(uint32(((tile & 0x3FFFF) >> 4) + step * step_bytes // 16))

    return describe


def fp8_piece(element: DType, width: int) -> int:
    """The columns that are multiplied at a time in FP8, whose sums need a second set of registers."""
    if element.bytes > 1:
        return 0
    return width if width <= 192 or width % 16 else width // 2


def make_multiply(
    element: DType, width: int, k_contiguous: tuple[bool, bool], to_second_line: int
) -> tuple[Any, Any]:
    """`multiply` starts a turn's 64×width product, and returns when the previous turn's tiles are free.

    `finish` returns when all are, and the total is complete.
    """
    describe_rows, describe_columns = map(_make_describe, k_contiguous)
    piece = fp8_piece(element, width)
    wgmma = ptx.make_wgmma(piece or width, element, not k_contiguous[0], not k_contiguous[1])
    wait_for_result = ptx.make_wgmma_wait(piece or width)

    @inlined
    def start(sums: Any, rows: Any, columns: Any, add: Any) -> None:
        ptx.wgmma_begin()
        for step in unrolled(STEPS):
            wgmma(sums, 0, describe_rows(rows, step), describe_columns(columns, step), add | (step != 0))
        if to_second_line:
            for step in unrolled(STEPS):
                second_rows = describe_rows(rows + to_second_line, step)
                wgmma(sums, 0, second_rows, describe_columns(columns + to_second_line, step), 1)
        ptx.wgmma_commit()

    @inlined
    def multiply_halves(total: Any, recent: Any, rows: Any, columns: Any, turn: Any) -> None:
        start(total, rows, columns, turn != 0)
        ptx.wgmma_wait_for_older()

    @inlined
    def multiply_fp8(total: Any, recent: Any, rows: Any, columns: Any, turn: Any) -> None:
        # Tensor cores keep only about 14 bits of an FP8 sum, so each turn's is added to the total in float32.
        for part in unrolled(width // piece):
            start(recent, rows, columns + part * piece * LINE_BYTES, False)
            wait_for_result(recent, 0)
            for e in unrolled(piece // 2):
                total[0, part * piece // 2 + e] += recent[0, e]

    @inlined
    def finish(total: Any) -> None:
        if not piece:
            wait_for_result(total, 0)

    return multiply_fp8 if piece else multiply_halves, finish
