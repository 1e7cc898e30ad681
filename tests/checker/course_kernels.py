"""Right kernels in the styles of courses, as text: (source, what `check` needs beside the shape)."""

import re

HEAD = "from numba import cuda, float32\n"
PLAIN = """
@cuda.jit
def product(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
"""
SIZED = """
@cuda.jit
def product(A, B, C, m, n, k):
    col, row = cuda.grid(2)
    if row < m and col < n:
        total = float32(0)
        for i in range(k):
            total += A[row, i] * B[i, col]
        C[row, col] = total
"""
FLAT = SIZED.replace("[row, i]", "[row * k + i]").replace("[i, col]", "[i * n + col]")
FLAT = FLAT.replace("[row, col]", "[row * n + col]")
WHOLE_TILES = """
T = 16
@cuda.jit
def product(A, B, C, m, n, k):
    left = cuda.shared.array((T, T), float32)
    right = cuda.shared.array((T, T), float32)
    col, row = cuda.grid(2)
    u, v = cuda.threadIdx.y, cuda.threadIdx.x
    total = float32(0)
    for tile in range(k // T):
        left[u, v] = A[row * k + tile * T + v]
        right[u, v] = B[(tile * T + u) * n + col]
        cuda.syncthreads()
        for i in range(T):
            total += left[u, i] * right[i, v]
        cuda.syncthreads()
    C[row * n + col] = total
"""
TILES_FROM_GRID = """
T = 16
@cuda.jit
def product(A, B, C):
    left = cuda.shared.array((T, T), float32)
    right = cuda.shared.array((T, T), float32)
    c, r = cuda.grid(2)
    u, v = cuda.threadIdx.y, cuda.threadIdx.x
    total = float32(0)
    for tile in range(cuda.gridDim.x):
        p, q = tile * T + v, tile * T + u
        left[u, v] = A[r, p] if r < A.shape[0] and p < A.shape[1] else 0
        right[u, v] = B[q, c] if q < B.shape[0] and c < B.shape[1] else 0
        cuda.syncthreads()
        for step in range(T):
            total += left[u, step] * right[step, v]
        cuda.syncthreads()
    if r < C.shape[0] and c < C.shape[1]:
        C[r, c] = total
"""
TILE_ARGUMENT = """
@cuda.jit
def product(A, B, C, tile):
    pool = cuda.shared.array(0, float32)
    c, r = cuda.grid(2)
    u, v = cuda.threadIdx.y, cuda.threadIdx.x
    half, total = tile * tile, float32(0)
    for start in range(0, A.shape[1], tile):
        pool[u * tile + v] = A[r, start + v] if r < A.shape[0] and start + v < A.shape[1] else 0
        pool[half + u * tile + v] = B[start + u, c] if start + u < B.shape[0] and c < B.shape[1] else 0
        cuda.syncthreads()
        for step in range(tile):
            total += pool[u * tile + step] * pool[half + step * tile + v]
        cuda.syncthreads()
    if r < C.shape[0] and c < C.shape[1]:
        C[r, c] = total
"""
IDLE_THREADS = """
T = 16
@cuda.jit
def product(out, a, b, size):
    left = cuda.shared.array((T, T), float32)
    right = cuda.shared.array((T, T), float32)
    r, c = cuda.grid(2)
    u, v = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, size, T):
        if r < size and start + v < size:
            left[u, v] = a[r, start + v]
        if c < size and start + u < size:
            right[u, v] = b[start + u, c]
        cuda.syncthreads()
        for step in range(min(T, size - start)):
            total += left[u, step] * right[step, v]
        cuda.syncthreads()
    if r < size and c < size:
        out[r, c] = total
"""
ONE_BLOCK = """
@cuda.jit
def product(out, a, b, size):
    left = cuda.shared.array((32, 32), float32)
    right = cuda.shared.array((32, 32), float32)
    r, c = cuda.threadIdx.x, cuda.threadIdx.y
    inside = r < size and c < size
    if inside:
        left[r, c] = a[r * size + c]
        right[r, c] = b[r * size + c]
    cuda.syncthreads()
    if inside:
        total = float32(0)
        for step in range(size):
            total += left[r, step] * right[step, c]
        out[r * size + c] = total
"""
GLOBAL_SIZE = "SIDE = 1600\n" + PLAIN.replace("C.shape[0]", "SIDE").replace("C.shape[1]", "SIDE")
GLOBAL_SIZE = GLOBAL_SIZE.replace("A.shape[1]", "SIDE")


def renamed(source, parameters, m, n, k):
    names = {"m, n, k": parameters, "m": m, "n": n, "k": k}
    return re.sub(r"m, n, k|\b[mnk]\b", lambda name: names[name[0]], source)


RAGGED = {"shape": (19, 17, 21), "grid": (2, 2), "block": (16, 16)}
SQUARE = RAGGED | {"shape": 19}
RIGHT = {
    "flat": (FLAT, RAGGED),
    "flat, in a 1-D grid": (
        FLAT.replace("col, row = cuda.grid(2)", "row, col = divmod(cuda.grid(1), n)"),
        RAGGED | {"grid": 2, "block": 256},
    ),
    "flat, with leading dimensions": (
        FLAT.replace("k):\n    col", "k, lda, ldb, ldc):\n    col").replace("* k", "* lda"),
        RAGGED,
    ),
    "flat, in one block": (ONE_BLOCK, {"shape": 9, "grid": 1, "block": (32, 32)}),
    "sizes named after the matrices": (
        renamed(FLAT, "numARows, numAColumns, numBColumns", "numARows", "numBColumns", "numAColumns"),
        RAGGED,
    ),
    "sizes with any names": (renamed(SIZED, "p, q, r", "p", "r", "q"), RAGGED | {"p": 19, "q": 21, "r": 17}),
    **{f"square, with {size}": (renamed(SIZED, *[size] * 4), SQUARE) for size in ("n", "N", "size", "Width")},
    "square and flat": (renamed(FLAT, *["N"] * 4), SQUARE),
    "a tile as an argument": (TILE_ARGUMENT, RAGGED | {"tile": 16, "shared_bytes": 2048}),
    "a tile with any name": (TILE_ARGUMENT.replace("tile", "q"), RAGGED | {"q": 16}),
    "tiles counted by the grid": (TILES_FROM_GRID, RAGGED),
    "idle threads sum unset cells": (IDLE_THREADS, SQUARE),
    "the same with a tile of 3": (
        IDLE_THREADS.replace("T = 16", "T = 3"),
        {"shape": 8, "grid": (3, 3), "block": (3, 3)},
    ),
    "jit as a call": (PLAIN.replace("@cuda.jit", "") + "product = cuda.jit(product)", RAGGED),
}


def kernel_of(source):
    scope = {}
    exec(HEAD + source, scope)
    return scope["product"]
