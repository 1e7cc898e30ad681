"""A style with many cells a thread, set aside as a test. Nothing may be fitted or tuned on its runs."""

from typing import Any

from numba import cuda, float32

from studies.student_kernels.shared import cell_or_zero


def make_large_buffered(down: int, across: int) -> Any:
    """A block of (128, 1) threads computes (8·down)×(16·across) of C."""
    rows, cols, depth = 8 * down, 16 * across, 8
    cells = down * across

    @cuda.jit
    def large_buffered(A: Any, B: Any, C: Any) -> None:
        tiles_a = cuda.shared.array((2, depth, rows), float32)
        tiles_b = cuda.shared.array((2, depth, cols), float32)
        sums = cuda.local.array(cells, float32)
        from_b = cuda.local.array(across, float32)
        y, x = cuda.threadIdx.x // 16, cuda.threadIdx.x % 16
        top, left = cuda.blockIdx.y * rows, cuda.blockIdx.x * cols
        steps = (A.shape[1] + depth - 1) // depth
        for cell in range(cells):
            sums[cell] = 0
        for step in range(steps + 1):  # the first only fills, and the last only multiplies
            filled = step & 1
            if step < steps:
                for r in range(x, rows, 16):
                    tiles_a[filled, y, r] = cell_or_zero(A, top + r, step * depth + y)
                for c in range(x, cols, 16):
                    tiles_b[filled, y, c] = cell_or_zero(B, step * depth + y, left + c)
            if step > 0:
                for i in range(depth):
                    for c in range(across):
                        from_b[c] = tiles_b[1 - filled, i, 16 * c + x]
                    for r in range(down):
                        a = tiles_a[1 - filled, i, y * down + r]
                        for c in range(across):
                            sums[r * across + c] += a * from_b[c]
            cuda.syncthreads()
        for r in range(down):
            row = top + y * down + r
            for c in range(across):
                if row < C.shape[0] and left + 16 * c + x < C.shape[1]:
                    C[row, left + 16 * c + x] = sums[r * across + c]

    return large_buffered
