"""Students' kernels with many cells a thread, up to more than its registers hold."""

from typing import Any

from numba import cuda, float32

from studies.student_kernels.shared import cell_or_zero


def make_large_tile(side: int, depth: int, down: int, across: int, prefetches: bool) -> Any:
    """A block of (side / across, side / down) threads computes side×side of C, and a thread down×across.

    One that `prefetches` loads the next tiles into registers before it multiplies the present ones.
    """
    tall, wide = side // down, side // across  # the block, in threads
    threads = tall * wide
    share = side * depth // threads  # of each tile, that a thread loads
    if side % down or side % across or side * depth % threads:
        raise ValueError(f"{down}×{across} cells a thread do not share {side}×{depth} tiles equally.")

    @cuda.jit(device=True, inline="always")
    def load(A: Any, B: Any, next_a: Any, next_b: Any, thread: int, top: int, left: int, start: int) -> None:
        for j in range(share):
            at = j * threads + thread
            next_a[j] = cell_or_zero(A, top + at // depth, start + at % depth)
            next_b[j] = cell_or_zero(B, start + at // side, left + at % side)

    @cuda.jit
    def large_tile(A: Any, B: Any, C: Any) -> None:
        tile_a = cuda.shared.array((side, depth), float32)
        tile_b = cuda.shared.array((depth, side), float32)
        sums = cuda.local.array((down, across), float32)
        next_a = cuda.local.array(share, float32)
        next_b = cuda.local.array(share, float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        thread, top, left = y * wide + x, cuda.blockIdx.y * side, cuda.blockIdx.x * side
        for r in range(down):
            for c in range(across):
                sums[r, c] = 0
        if prefetches:
            load(A, B, next_a, next_b, thread, top, left, 0)
        for start in range(0, A.shape[1], depth):
            if not prefetches:
                load(A, B, next_a, next_b, thread, top, left, start)
            for j in range(share):
                at = j * threads + thread
                tile_a[at // depth, at % depth] = next_a[j]
                tile_b[at // side, at % side] = next_b[j]
            cuda.syncthreads()
            if prefetches and start + depth < A.shape[1]:
                load(A, B, next_a, next_b, thread, top, left, start + depth)
            for i in range(depth):
                for r in range(down):
                    for c in range(across):
                        sums[r, c] += tile_a[y + r * tall, i] * tile_b[i, x + c * wide]
            cuda.syncthreads()
        for r in range(down):
            for c in range(across):
                row, col = top + y + r * tall, left + x + c * wide
                if row < C.shape[0] and col < C.shape[1]:
                    C[row, col] = sums[r, c]

    return large_tile
