"""Styles that stage one operand, walk a tile askew, or keep their blocks for many tiles."""

from typing import Any

from numba import cuda, float32

from studies.student_kernels.shared import cell_or_zero


def make_band(width: int, tall: int, rows: int) -> Any:
    """Only B is staged. A block of (width, tall) threads computes (tall·rows)×width of C."""

    @cuda.jit
    def band(A: Any, B: Any, C: Any) -> None:
        staged = cuda.shared.array((32, width), float32)
        sums = cuda.local.array(rows, float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        col, first = cuda.blockIdx.x * width + x, (cuda.blockIdx.y * tall + y) * rows
        for r in range(rows):
            sums[r] = 0
        for start in range(0, A.shape[1], 32):
            for i in range(y, 32, tall):
                staged[i, x] = cell_or_zero(B, start + i, col)
            cuda.syncthreads()
            for i in range(min(32, A.shape[1] - start)):
                for r in range(rows):
                    sums[r] += A[min(first + r, A.shape[0] - 1), start + i] * staged[i, x]
            cuda.syncthreads()
        for r in range(rows):
            if first + r < C.shape[0] and col < C.shape[1]:
                C[first + r, col] = sums[r]

    return band


def make_skewed(side: int) -> Any:
    """Cannon's order: each thread starts its walk through a tile at its own place."""

    @cuda.jit
    def skewed(A: Any, B: Any, C: Any) -> None:
        tile_a = cuda.shared.array((side, side), float32)
        tile_b = cuda.shared.array((side, side), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        col, row = cuda.grid(2)
        total = float32(0)
        for start in range(0, A.shape[1], side):
            tile_a[y, x] = cell_or_zero(A, row, start + x)
            tile_b[y, x] = cell_or_zero(B, start + y, col)
            cuda.syncthreads()
            for step in range(side):
                i = (x + y + step) & (side - 1)
                total += tile_a[y, i] * tile_b[i, x]
            cuda.syncthreads()
        if row < C.shape[0] and col < C.shape[1]:
            C[row, col] = total

    return skewed


def make_resident(cells: int) -> Any:
    """A fixed grid of (16, 16) blocks, each of which takes every so many tiles of side 16·cells."""
    side, size = 16 * cells, cells * cells

    @cuda.jit
    def resident(A: Any, B: Any, C: Any) -> None:
        tile_a = cuda.shared.array((side, 16), float32)
        tile_b = cuda.shared.array((16, side), float32)
        sums = cuda.local.array(size, float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        down, across = (C.shape[0] + side - 1) // side, (C.shape[1] + side - 1) // side
        for tile in range(cuda.blockIdx.x, down * across, cuda.gridDim.x):
            top, left = tile // across * side + y, tile % across * side + x
            for cell in range(size):
                sums[cell] = 0
            for start in range(0, A.shape[1], 16):
                for r in range(cells):
                    tile_a[16 * r + y, x] = cell_or_zero(A, top + 16 * r, start + x)
                    tile_b[y, 16 * r + x] = cell_or_zero(B, start + y, left + 16 * r)
                cuda.syncthreads()
                for i in range(16):
                    for r in range(cells):
                        for c in range(cells):
                            sums[r * cells + c] += tile_a[16 * r + y, i] * tile_b[i, 16 * c + x]
                cuda.syncthreads()
            for r in range(cells):
                for c in range(cells):
                    if top + 16 * r < C.shape[0] and left + 16 * c < C.shape[1]:
                        C[top + 16 * r, left + 16 * c] = sums[r * cells + c]

    return resident
