"""Styles that no rule of the machine or the model has seen. Nothing may be fitted or tuned on their runs."""

from typing import Any

from numba import cuda, float32

from studies.student_kernels.shared import cell_or_zero


def make_half_staged(width: int, tall: int, each: int) -> Any:
    """Only A is staged. A block of (width, tall) threads computes tall×(width·each) of C."""

    @cuda.jit
    def half_staged(A: Any, B: Any, C: Any) -> None:
        staged = cuda.shared.array((tall, width), float32)
        sums = cuda.local.array(each, float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        row, first = cuda.blockIdx.y * tall + y, cuda.blockIdx.x * width * each + x
        for c in range(each):
            sums[c] = 0
        for start in range(0, A.shape[1], width):
            staged[y, x] = cell_or_zero(A, row, start + x)
            cuda.syncthreads()
            for i in range(width):
                for c in range(each):
                    sums[c] += staged[y, i] * cell_or_zero(B, start + i, first + c * width)
            cuda.syncthreads()
        for c in range(each):
            if row < C.shape[0] and first + c * width < C.shape[1]:
                C[row, first + c * width] = sums[c]

    return half_staged


def make_deep_pairs(side: int, depth: int) -> Any:
    """Tiles that are deeper than the block, for two cells a thread."""
    rows = 2 * side

    @cuda.jit
    def deep_pairs(A: Any, B: Any, C: Any) -> None:
        tile_a = cuda.shared.array((rows, depth), float32)
        tile_b = cuda.shared.array((depth, side), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        row, col = cuda.blockIdx.y * rows + 2 * y, cuda.blockIdx.x * side + x
        upper = lower = float32(0)
        for start in range(0, A.shape[1], depth):
            for part in range(0, depth, side):
                tile_a[2 * y, part + x] = cell_or_zero(A, row, start + part + x)
                tile_a[2 * y + 1, part + x] = cell_or_zero(A, row + 1, start + part + x)
                tile_b[part + y, x] = cell_or_zero(B, start + part + y, col)
            cuda.syncthreads()
            for i in range(depth):
                upper += tile_a[2 * y, i] * tile_b[i, x]
                lower += tile_a[2 * y + 1, i] * tile_b[i, x]
            cuda.syncthreads()
        if row < C.shape[0] and col < C.shape[1]:
            C[row, col] = upper
        if row + 1 < C.shape[0] and col < C.shape[1]:
            C[row + 1, col] = lower

    return deep_pairs


def make_clamped(cells: int) -> Any:
    """A block of (16, 8) threads, which clamps its rows and columns in place of guarding them."""
    rows, cols = 8 * cells, 16 * cells

    @cuda.jit
    def clamped(A: Any, B: Any, C: Any) -> None:
        tile_a = cuda.shared.array((16, rows), float32)
        tile_b = cuda.shared.array((16, cols), float32)
        sums = cuda.local.array((cells, cells), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        top, left = cuda.blockIdx.y * rows + y, cuda.blockIdx.x * cols + x
        (m, n), k = C.shape, A.shape[1]
        for r in range(cells):
            for c in range(cells):
                sums[r, c] = 0
        for start in range(0, k, 16):
            for j in range(cells):
                value = A[min(top + 8 * j, m - 1), min(start + x, k - 1)]
                tile_a[x, y + 8 * j] = value if start + x < k else float32(0)
                for half in range(0, 16, 8):
                    tile_b[y + half, x + 16 * j] = B[min(start + y + half, k - 1), min(left + 16 * j, n - 1)]
            cuda.syncthreads()
            for i in range(16):
                for r in range(cells):
                    for c in range(cells):
                        sums[r, c] += tile_a[i, y + 8 * r] * tile_b[i, x + 16 * c]
            cuda.syncthreads()
        for r in range(cells):
            for c in range(cells):
                if top + 8 * r < m and left + 16 * c < n:
                    C[top + 8 * r, left + 16 * c] = sums[r, c]

    return clamped
