"""Right kernels, written in as many ways as people write them. Each is listed with its launch."""

import math
from collections import namedtuple

import numba
import numba as nb
import numpy as np
from numba import cuda, float32, int32
from numba import cuda as gpu
from numba.cuda import blockDim, blockIdx, shared, syncthreads, threadIdx

T = 8
WIDE = T + 1
CELLS = T * T
ORDER = np.array([3, 1, 0, 2, 7, 6, 4, 5], np.int32)
SETTINGS = namedtuple("Settings", "tile")(T)
CORRECT = {}


def up(size, step):
    return -(-size // step)


def launched(grid=lambda m, n, k: (up(n, T), up(m, T)), block=(T, T)):
    def register(kernel):
        CORRECT[kernel.py_func.__name__] = (kernel, grid, block)
        return kernel

    return register


@launched()
@cuda.jit
def early_return(A, B, C):
    col, row = cuda.grid(2)
    if row >= len(C) or col >= len(C[0]):
        return
    C[row, col] = 0
    for i in range(A.shape[-1]):
        C[row][col] += A[row][i] * B[i][col]


@launched(lambda m, n, k: 3, 32)
@cuda.jit(fastmath=True)
def grid_stride(A, B, C, alpha, beta):
    for cell in range(cuda.grid(1), C.size, cuda.gridsize(1)):
        row, col = divmod(cell, C.shape[1])
        total = np.float32(0.0)
        for a, b in zip(A[row, :], B[:, col]):  # noqa: B905
            total = cuda.fma(a, b, total)
        C[row, col] = alpha * total + beta * C[row, col]


@launched()
@numba.cuda.jit
def imported_names(A, B, C):
    left = shared.array(shape=(T, WIDE), dtype=numba.float32)
    right = numba.cuda.shared.array((T, T), nb.types.float32)
    x, y = threadIdx.x, threadIdx.y
    col, row = blockIdx.x * blockDim.x + x, gpu.blockIdx.y * gpu.blockDim.y + y
    total = float32(0)
    for step in range(int(math.ceil(A.shape[1] / SETTINGS.tile))):
        left[y, x] = 0
        right[y, x] = 0.0
        if row < A.shape[0] and step * T + x < A.shape[1]:
            left[y, x] = A[row, step * T + x]
        if col < B.shape[1] and step * T + y < B.shape[0]:
            right[y, x] = B[step * T + y, col]
        syncthreads()
        for i in cuda.const.array_like(ORDER):
            total += left[y, i] * right[i, x]
        gpu.syncthreads()
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@cuda.jit(device=True)
def at(matrix, row, col):
    return matrix[row, col] if row < matrix.shape[0] and col < matrix.shape[1] else float32(0)


@cuda.jit(device=True, inline=True)
def stage(tile, matrix, top, left):
    cuda.syncthreads()
    tile[threadIdx.y, threadIdx.x] = at(matrix, top + threadIdx.y, left + threadIdx.x)
    cuda.syncthreads()


@numba.njit
def dot(u, v, total):
    for i, value in enumerate(u):
        total += value * v[i]
    return total


@launched()
@cuda.jit
def barriers_in_device_functions(a, b, out, scale, keep):
    left, right = cuda.shared.array((T, T), float32), cuda.shared.array((T, T), float32)  # two arrays
    col, row = cuda.grid(2)
    total, start = float32(0), 0
    while start < a.shape[1]:
        stage(left, a, row - threadIdx.y, start)
        stage(right, b, start, col - threadIdx.x)
        total = dot(left[threadIdx.y], right.T[threadIdx.x], total)
        start += T
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] *= keep
        out[row, col] += scale * total


@launched()
@cuda.jit
def dynamic_shared(A, B, C, M, N, K):
    memory = cuda.shared.array(0, dtype=A.dtype)
    side = cuda.blockDim.x
    left, right = memory[: side * side], memory[side * side : 2 * side * side].reshape(side, side)
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, K, side):
        left[threadIdx.y * side + threadIdx.x] = at(A, row, start + threadIdx.x)
        right[threadIdx.y, threadIdx.x] = at(B, start + threadIdx.y, col)
        cuda.syncthreads()
        for i in range(min(side, K - start)):
            total += left[threadIdx.y * side + i] * right[i, threadIdx.x]
        cuda.syncthreads()
    if row < M and col < N:
        C[row, col] = total


@launched()
@cuda.jit
def double_buffered(A, B, C):
    tiles = cuda.shared.array((2, 2, T, T), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)

    def load(step):
        tiles[step % 2, 0, y, x] = at(A, row, step * T + x)
        tiles[step & 1, 1, y, x] = at(B, step * T + y, col)

    load(0)
    total, step = float32(0), 0
    while True:
        if not cuda.syncthreads_or(step * T < A.shape[1]):
            break
        load(step + 1)
        for i in range(T):
            total += tiles[step % 2, 0, y, i] * tiles[step % 2, 1, i, x]
        step += 1
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


def make_register_tiled(each, side):
    depth = 4

    @cuda.jit
    def register_tiled(A, B, C):
        left, right = cuda.shared.array((depth, side), float32), cuda.shared.array((depth, side), float32)
        totals = cuda.local.array((each, each), float32)
        totals[:, :] = 0
        top, first = cuda.blockIdx.y * side, cuda.blockIdx.x * side
        y, x = int32(cuda.threadIdx.x // (side // each)), cuda.threadIdx.x % (side // each)
        for start in range(0, A.shape[1], depth):
            cell = cuda.threadIdx.x
            while cell < depth * side:
                left[cell // side, cell % side] = at(A, top + cell % side, start + cell // side)
                right[cell // side, cell % side] = at(B, start + cell // side, first + cell % side)
                cell += cuda.blockDim.x
            cuda.syncthreads()
            for d in range(depth):
                for i in range(each):
                    for j in range(each):
                        totals[i, j] += left[d, y * each + i] * right[d, x * each + j]
            cuda.syncthreads()
        for i in range(each):
            for j in range(each):
                if top + y * each + i < C.shape[0] and first + x * each + j < C.shape[1]:
                    C[top + y * each + i, first + x * each + j] = totals[i, j]

    return register_tiled


launched(lambda m, n, k: (up(n, 16), up(m, 16)), 16)(make_register_tiled(4, 16))


@launched(lambda m, n, k: (up(n, T), up(m, T), 3))
@cuda.jit
def split_k_with_atomics(A, B, C):
    col, row, part = cuda.grid(3)
    if row < C.shape[0] and col < C.shape[1]:
        for i in range(part, A.shape[1], cuda.gridDim.z):
            cuda.atomic.add(C, (row, col), A[row, i] * B[i, col])


@launched(lambda m, n, k: (n, m), 32)
@cuda.jit
def warp_shuffle(A, B, C):
    total = float32(0)
    for i in range(cuda.laneid, A.shape[1], cuda.warpsize):
        total += A[blockIdx.y, i] * B[i, blockIdx.x]
    for distance in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(0xFFFFFFFF, total, distance)
    if cuda.laneid == 0:
        C[blockIdx.y, blockIdx.x] = total


@launched(lambda m, n, k: (n, m), T)
@cuda.jit
def tree_reduction_in_a_warp(A, B, C):
    sums, lane = cuda.shared.array(T, np.float32), threadIdx.x
    sums[lane] = 0
    for i in range(lane, A.shape[1], T):
        sums[lane] += A[blockIdx.y, i] * B[i, blockIdx.x]
    half = T // 2
    while half:
        cuda.syncwarp()
        if lane < half:
            sums[lane] += sums[lane + half]
        half >>= 1
    if lane == 0:
        C[blockIdx.y, blockIdx.x] = sums[0]


@launched(lambda m, n, k: (n + 1, m), 4)
@cuda.jit
def shared_atomics_and_a_spare_block(A, B, C):
    if blockIdx.x == C.shape[1]:
        return  # the whole block leaves together
    total = cuda.shared.array(1, float32)
    total[0] = 0  # every thread writes the same value
    cuda.syncthreads()
    for i in range(threadIdx.x, A.shape[1], 4):
        cuda.atomic.add(total, 0, A[blockIdx.y, i] * B[i, blockIdx.x])
    cuda.syncthreads()
    C[blockIdx.y, blockIdx.x] = total[0]


@launched(lambda m, n, k: 1, 1)
@cuda.jit
def one_thread_and_one_long_while(A, B, C):
    C[:] = 0
    (m, n), k = C.shape, B.shape[0]
    step = 0
    while step < m * n * k:
        i, j, p = step // (n * k), step // k % n, step % k
        step += 1
        if A[i, p] == 0:
            continue
        C[i, j] += math.copysign(abs(A[i, p]), A[i, p]) * B[p, j]


@launched()
@cuda.jit
def one_thread_loads_for_all(A, B, C):
    left = cuda.shared.array(CELLS, float32)
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, A.shape[1], T):
        if threadIdx.x + threadIdx.y == 0:
            for cell in range(CELLS):
                left[cell] = at(A, row + cell // T, start + cell % T)
        cuda.syncthreads()
        for i in range(T):
            total += left[threadIdx.y * T + i] * at(B, start + i, col)
        cuda.syncthreads()
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


@cuda.jit(device=True)
def multiply_add(pair, *, total=float32(0)):  # noqa: B008
    return pair.x * pair.y + total


@launched()
@cuda.jit
def vectors_and_defaults(A, B, C, tile=T):
    col, row = cuda.grid(2)
    total = float32(0)
    for step, i in np.ndindex(-(-A.shape[1] // tile), tile):
        total += multiply_add(cuda.float32x2(at(A, row, step * tile + i), at(B, step * tile + i, col)))
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total
