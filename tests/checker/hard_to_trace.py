"""Right kernels that a trace could get wrong, since it skips passes and samples blocks."""

import math

from checker.correct_kernels import T, at, up
from numba import cuda, float32

HARD = {}
K = 192  # for the kernels that take it as a constant


def launched(grid=lambda m, n, k: (up(n, T), up(m, T)), block=(T, T)):
    def register(kernel):
        HARD[kernel.__name__] = (kernel, grid, block)
        return kernel

    return register


@launched()
def index_from_a_variable_that_skipping_leaves_behind(A, B, C):
    piece = cuda.local.array(T, float32)
    col, row = cuda.grid(2)
    total, base = float32(0), 0
    for i in range(A.shape[1]):
        if i & 7 == 0:
            base = i
        piece[i - base] = at(A, row, i)
        total += piece[i - base] * at(B, i, col)
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@launched()
def vast_range_left_by_break(A, B, C):
    col, row = cuda.grid(2)
    total = float32(0)
    for i in range(2**40):
        if i >= A.shape[1]:
            break
        total += at(A, row, i) * at(B, i, col)
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@launched()
def counts_down_from_a_constant(A, B, C):
    col, row = cuda.grid(2)
    total, left = float32(0), K
    while left != 0:
        left -= 1
        total += at(A, row, left) * at(B, left, col)
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@launched(lambda m, n, k: up(m, 32), 32)
def three_nested_whiles(A, B, C):
    row = cuda.grid(1)
    while row < C.shape[0]:
        col = 0
        while col < C.shape[1]:
            total, i = float32(0), 0
            while i < A.shape[1]:
                total += A[row, i] * B[i, col]
                i += 1
            C[row, col] = total
            col += 1
        row += cuda.gridsize(1)


@launched(lambda m, n, k: (3 * up(max(m, n, k), T),) * 2)
def grid_far_too_large(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1] - 1, -1, -1):
            total += A[row, i] * B[i, col]
        C[row, col] = total


@launched(lambda m, n, k: up(m, T) * up(n, T))
def tiles_numbered_backwards_and_clamped(A, B, C):
    """Threads past the edge repeat the last row or column, and write the same value."""
    left, right = cuda.shared.array((T, T), float32), cuda.shared.array((T, T), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    down, across = divmod(cuda.gridDim.x - 1 - cuda.blockIdx.x, int(math.ceil(C.shape[1] / T)))
    row, col = min(down * T + y, C.shape[0] - 1), min(across * T + x, C.shape[1] - 1)
    total = float32(0)
    for start in range(0, A.shape[1], T):
        left[y, x], right[y, x] = at(A, row, start + x), at(B, start + y, col)
        cuda.syncthreads()
        for i in range(T):
            total += left[y, i] * right[i, x]
        cuda.syncthreads()
    C[row, col] = total


@launched()
def one_barrier_and_two_buffers(A, B, C):
    tiles = cuda.shared.array((2, 2, T, T), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    total, now, offset = float32(0), 0, 0
    for step in range(up(A.shape[1], T)):
        tiles[step % 2, 0, y, x], tiles[step % 2, 1, y, x] = at(A, row, offset + x), at(B, offset + y, col)
        cuda.syncthreads()
        for i in range(T):
            total += tiles[now, 0, y, i] * tiles[now, 1, i, x]
        now, offset = 1 - now, offset + T
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@launched(lambda m, n, k: (n, m), 32)
def every_lane_writes_the_sum(A, B, C):
    total = float32(0)
    for i in range(cuda.threadIdx.x, A.shape[1], 32):
        total += A[cuda.blockIdx.y, i] * B[i, cuda.blockIdx.x]
    distance = 1
    while distance < cuda.blockDim.x:
        total += cuda.shfl_xor_sync(0xFFFFFFFF, total, distance)
        distance *= 2
    C[cuda.blockIdx.y, cuda.blockIdx.x] = total


@launched()
def views_that_shrink(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        a, b, total, passes = A[row], B[:, col], float32(0), 0
        while len(a) > 0:
            total += a[0] * b[0]
            a, b, passes = a[1:], b[1:], passes + 1
        C[row, col] = total


@launched(lambda m, n, k: (up(n, T), 2))
def stores_in_one_pass_of_many(A, B, C):
    col, first = cuda.grid(2)
    for row in range(C.shape[0]):
        if row % (2 * T) == first and col < C.shape[1]:
            total = float32(0)
            for i in range(A.shape[1]):
                total += A[row, i] * B[i, col]
            C[row, col] = total
