"""The kernels that the lessons ask for, as a notebook's cells, from which each test makes a student's own."""

import linecache

import gemmviz as gv

PLAIN = """\
@cuda.jit
def kernel(A, B, C):
    col, row = cuda.grid(2)
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
"""
TILED = """\
@cuda.jit
def kernel(A, B, C):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    m, n, k = C.shape[0], C.shape[1], A.shape[1]
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, k, TILE):
        tile_a[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)
        tile_b[y, x] = B[start + y, col] if start + y < k and col < n else float32(0)
        cuda.syncthreads()
        for i in range(TILE):
            total += tile_a[y, i] * tile_b[i, x]
        cuda.syncthreads()
    if row < m and col < n:
        C[row, col] = total
"""


def check_cell(source, edits, shape=(9, 19, 11), tile=8, **options):
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    file, scope = f"<cell {hash(source)}>", {"TILE": tile}
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # as IPython does
    exec("from numba import cuda, float32", scope)
    exec(compile(source, file, "exec"), scope)
    grid = (-(-shape[1] // tile), -(-shape[0] // tile))
    return gv.check(scope["kernel"], shape, grid, (tile, tile), **options)
