"""The second launch of a split k: adds the partial sums in a fixed order, so that results repeat exactly."""

from typing import Any

from numba import cuda, float32, int64

from gemmviz.kernels import ptx
from gemmviz.kernels.compiler import unrolled
from gemmviz.kernels.variant import Variant

BATCH = 8  # loads in flight at once


def make_kernel(variant: Variant) -> Any:
    half, starts_early = variant.result.bytes == 2, variant.starts_early
    to_float, to_half, _ = ptx.make_conversions(variant.result.ptx)

    @cuda.jit
    def sum_parts(partial: int, c: int, size: int, parts: int, alpha: float, beta: float) -> None:
        if starts_early:
            ptx.wait_for_previous_launch()
            ptx.invite_next_launch()
        index = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        if index >= size:
            return
        total = float32(0)
        for first in range(0, parts, BATCH):
            for i in unrolled(BATCH):
                total += ptx.load_float(first + i < parts, partial + 4 * ((first + i) * size + index))
        if half:
            old = to_float(ptx.load_half(beta != float32(0), c + 2 * index))
            ptx.store_half(True, c + 2 * index, to_half(alpha * total + beta * old))
        else:
            old = ptx.load_float(beta != float32(0), c + 4 * index)
            ptx.store_float(True, c + 4 * index, alpha * total + beta * old)

    return sum_parts
