"""The first launch of rung 8: writes each float32 of A and B as three bfloat16 parts, which add up to it.

A float32 has 24 significant bits, and a bfloat16 has 8. The first part is the number rounded, the second is
what that left over, rounded, and the third is the rest.

The parts are stored just as `wgmma` reads them, so a tile is one run of bytes, whatever the layout was:

    parts[matrix of the batch][turn][group of 8 rows][part][4 pieces of k][row][8 steps of k]

Rows of A and columns of B are both called rows here. Zeros fill up the last turn and the last tile.
"""

from typing import Any

from numba import cuda, float32, int32, int64, uint32

from gemmviz.families import PARTS_DEPTH
from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import inlined, unrolled
from gemmviz.kernels.schedule import ceil_div
from gemmviz.kernels.variant import HELPER_THREADS, SplitOperand, Variant

PART_BYTES = 8 * PARTS_DEPTH * 2  # of a group's turn
GROUP_BYTES = 3 * PART_BYTES
SCALE = 2.0**23  # lifts the smallest float32 to where bfloat16 has all its bits


@inlined
def parts_at(x: SplitOperand, member: Any, turns: Any, turn: Any, group: Any) -> Any:
    return x.parts + ((int64(member if x.step else 0) * turns + turn) * x.groups + group) * GROUP_BYTES


@inlined
def element(x: SplitOperand, member: Any, row: Any, i: Any, inside: Any) -> Any:
    """The float32 as the caller gave it, or 0 if it is not `inside`."""
    return ptx.load_float(inside, x.address + member * x.step + row * x.down + i * x.along)


def make_kernel(variant: Variant) -> Any:
    @cuda.jit
    def bf16_parts(a: SplitOperand, b: SplitOperand, k: int) -> None:
        """A warp splits one turn of one group: first those of A, and then those of B."""
        values, pairs = cuda.local.array(8, float32), cuda.local.array(4, int32)
        lane, member, turns = cuda.threadIdx.x % 32, cuda.blockIdx.z, ceil_div(k, PARTS_DEPTH)
        warp, x = uint32(cuda.blockIdx.x * (HELPER_THREADS // 32) + cuda.threadIdx.x // 32), a
        if warp >= a.groups * turns:
            warp, x = uint32(warp - a.groups * turns), b
        if x.along < x.down:  # neighbouring warps read neighbouring memory
            group, turn = warp // uint32(turns), warp % uint32(turns)
        else:
            group, turn = warp % uint32(x.groups), warp // uint32(x.groups)
        ptx.wait_for_previous_launch()
        ptx.invite_next_launch()
        if warp >= x.groups * turns or (member > 0 and x.step == 0):
            return

        row, first = int64(8 * group + lane % 8), int64(PARTS_DEPTH * turn + 8 * (lane // 8))
        for i in unrolled(8):
            values[i] = float32(SCALE) * element(x, member, row, first + i, (row < x.rows) & (first + i < k))
        for part in unrolled(3):
            for i in unrolled(4):
                pairs[i] = ptx.to_bfloat16_pair(values[2 * i], values[2 * i + 1])
                low, high = ptx.from_bfloat16_pair(pairs[i])
                values[2 * i] -= low
                values[2 * i + 1] -= high
            address = parts_at(x, member, turns, turn, group) + part * PART_BYTES + 16 * lane
            ptx.store_half8(address, pairs[0], pairs[1], pairs[2], pairs[3])

    return bf16_parts
