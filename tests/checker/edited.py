"""One right kernel as text, from which each test makes its own by editing a line. None has a source file."""

import gemmviz as gv

SOURCE = """\
from numba import cuda, float32, float64, int32
T = 8
@cuda.jit
def kernel(A, B, C, alpha, beta):
    sa = cuda.shared.array((T, T), float32)
    sb = cuda.shared.array((T, T), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    m, k, n = A.shape[0], A.shape[1], B.shape[1]
    total = float32(0)
    for start in range(0, k, T):
        sa[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)
        sb[y, x] = B[start + y, col] if col < n and start + y < k else float32(0)
        cuda.syncthreads()  # loaded
        for i in range(T):
            total += sa[y, i] * sb[i, x]
        cuda.syncthreads()  # used
    if row < m and col < n:
        C[row, col] = alpha * total + beta * C[row, col]
"""


def edited_source(edits):
    source = SOURCE
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    return source


def edited_kernel(edits):
    scope = {}
    exec(edited_source(edits), scope)
    return scope["kernel"]


def check_edited(edits, shape=(11, 13, 19), grid=(2, 2), block=(8, 8), **options):
    return gv.check(edited_kernel(edits), shape=shape, grid=grid, block=block, **options)
