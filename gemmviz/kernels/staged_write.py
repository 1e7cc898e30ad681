"""A warp packs its 16 rows of C into shared memory, in boxes of 64 columns, and the copy engine stores them.

A finished tile's boxes can wait in registers, and leave one by one while the next tile is multiplied.
"""

from typing import Any

from numba import cuda, int32, uint32

from gemmviz.devices import LINE_BYTES
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled

BOX_WORDS = 16  # a lane's registers for a box, with two halves in each


def make_staged_write(tile_n: int, half: str, holding: int, transposed: bool) -> tuple[Any, Any]:
    """`hand_over` sends a tile's first boxes and holds the last `holding`, of which `send_held` sends one.

    Both take the number of boxes that the warp has ever sent, and give the new number. If the product is
    `transposed`, a box becomes 64 rows of C with 16 columns.
    """
    boxes, (_, _, to_half2) = -(-tile_n // 64), ptx.make_conversions(half)
    at_once = boxes - holding
    store_matrices = ptx.store_matrices_transposed if transposed else ptx.store_matrices

    @inlined
    def first_column(box: Any) -> Any:
        return min(64 * box, tile_n - 64)  # a last box that would overhang writes some columns again

    @inlined
    def pack(words: Any, total: Any, box: Any, alpha: Any) -> None:
        first = first_column(box) // 2
        for e in unrolled(BOX_WORDS):
            words[e] = to_half2(alpha * total[0, first + 2 * e], alpha * total[0, first + 2 * e + 1])

    @inlined
    def send(words: Any, c_map: Any, staging: Any, corner: Any, sent: Any) -> Any:
        top, left, member = corner
        lane, buffer = cuda.threadIdx.x % 32, staging + (sent & 1) * 16 * LINE_BYTES
        if lane == 0:
            ptx.tma_wait_for_older_stores()
        cuda.syncwarp()
        for j in unrolled(4):
            if transposed:  # rows of 32 bytes, whose two pieces change places in every other four
                row = 16 * j + lane // 16 * 8 + lane % 8
                address = buffer + 32 * row + 16 * ((lane // 8 ^ lane // 4) % 2)
            else:
                address = buffer + lane % 16 * LINE_BYTES + 16 * ((2 * j + lane // 16) ^ (lane % 8))
            store_matrices(address, words[4 * j], words[4 * j + 1], words[4 * j + 2], words[4 * j + 3])
        ptx.tma_fence()
        cuda.syncwarp()
        if lane == 0:
            further = first_column(int32(uint32(sent) % uint32(boxes)))
            if transposed:
                ptx.tma_store(buffer, c_map, left, top + further, member)
            else:
                ptx.tma_store(buffer, c_map, left + further, top, member)
        return int32(sent + 1)

    @inlined
    def hand_over(total: Any, held: Any, c_map: Any, staging: Any, corner: Any, sent: Any, alpha: Any) -> Any:
        for box in unrolled(at_once):
            pack(held[0], total, box, alpha)
            sent = send(held[0], c_map, staging, corner, sent)
        for box in unrolled(holding):
            pack(held[box], total, at_once + box, alpha)
        return sent

    @inlined
    def send_held(held: Any, c_map: Any, staging: Any, corner: Any, sent: Any) -> Any:
        sent = send(held[0], c_map, staging, corner, sent)
        for box in unrolled(holding - 1):  # they move up, since registers cannot be indexed by a variable
            for e in unrolled(BOX_WORDS):
                held[box, e] = held[box + 1, e]
        return sent

    return hand_over, send_held
