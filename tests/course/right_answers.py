"""Right answers in styles other than the solution's: edits to it, or whole sources."""

STORE = "C[row, col] = total"
QUARTER = "range(part, A.shape[1], 4)"
COPY_B = "tile_b[y, x] = B[start + y, col] if start + y < k and col < n else float32(0)"
PRODUCTS = """            for r in range(4):
                for c in range(4):
                    sums[r, c] += a[r] * b[c]
"""

RIGHT = {
    "0": {
        "an early return": """@cuda.jit
def exercise_0(A, B, C):
    j, i = cuda.grid(2)
    if i >= A.shape[0] or j >= B.shape[1]:
        return
    C[i, j] = B[0, j] * A[i, 0]""",
        "its own arithmetic": {
            "col, row = cuda.grid(2)": "col = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x\n"
            "    row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y"
        },
        "chained indices": {"C[row, col] = A[row, 0] * B[0, col]": "C[row][col] = A[row][0] * B[0][col]"},
    },
    "1": {
        "a while loop": {
            "for i in range(A.shape[1]):": "i = 0\n        while i < A.shape[1]:",
            "B[i, col]": "B[i, col]\n            i += 1",
        },
        "sums in C": {"total = float32(0)": "C[row, col] = 0", "total +=": "C[row, col] +=", STORE: "pass"},
        "counts down in float64": {"float32(0)": "0.0", "range(A.shape[1])": "range(B.shape[0] - 1, -1, -1)"},
    },
    "2": {
        "zeroes first": {
            COPY_B: "tile_b[y, x] = 0\n        if start + y < k and col < n:\n"
            "            tile_b[y, x] = B[start + y, col]"
        },
        "counts tiles": {
            "for start in range(0, k, TILE):": "for step in range((k + TILE - 1) // TILE):\n"
            "        cuda.syncthreads()\n        start = step * TILE",
            "tile_b[i, x]\n        cuda.syncthreads()": "tile_b[i, x]",
        },
        "half the threads copy B": {
            COPY_B: "for r in range(y, TILE if y < 8 else 0, 8):\n"
            "            tile_b[r, x] = B[start + r, col] if start + r < k and col < n else float32(0)"
        },
    },
    "3": {
        "a wider padding": {"TILE + 2": "TILE + 6"},
        "pads both tiles": {"(TILE, TILE)": "(TILE, 48)"},
        "a swizzle": {
            "TILE + 2": "TILE",
            "tile_b[x, y]": "tile_b[x, y ^ (x & 14)]",
            "tile_b[i, x]": "tile_b[i, x ^ (i & 14)]",
        },
    },
    "4": {
        "with the hardware's rounding": """def exercise_4(threads, registers, shared_bytes):
    warps, registers = -(-threads // 32), -(-registers // 8) * 8
    limits = [32 // warps, 65536 // (32 * registers) // 4 * 4 // warps, 16]
    return min(limits + ([65536 // (-(-shared_bytes // 256) * 256)] if shared_bytes else []))""",
        "adds blocks until one does not fit": """def exercise_4(threads, registers, shared_bytes):
    fits = lambda n: n * threads <= 1024 and n * max(threads * registers, shared_bytes) <= 65536
    return sum(fits(n) for n in range(1, 17))""",
        "floors once, in NumPy": """import numpy as np
def exercise_4(t, r, s):
    return np.floor(min(1024 / t, 65536 / (t * r), 65536 / max(s, 1), 16))""",
    },
    "5": {
        "clears with a slice": {"sums[0, 0] = sums[0, 1] = sums[1, 0] = sums[1, 1] = 0": "sums[...] = 0"},
        "adjacent cells": {
            "tile_a[y, i], tile_a[y + 8, i]": "tile_a[2 * y, i], tile_a[2 * y + 1, i]",
            "tile_b[i, x], tile_b[i, x + 8]": "tile_b[i, 2 * x], tile_b[i, 2 * x + 1]",
            "top + y + 8 * r, left + x + 8 * c\n": "top + 2 * y + r, left + 2 * x + c\n",
        },
        "no padding, and a tuple": {"(16, 24)": "(16, 16)", "b0, b1 = ": "pair = b0, b1 = "},
    },
    "5b": {
        "adjacent cells": {
            "a[j] = tile_a[y + 16 * j, i]": "a[j] = tile_a[4 * y + j, i]",
            "b[j] = tile_b[i, x + 16 * j]": "b[j] = tile_b[i, 4 * x + j]",
            "top + y + 16 * r, left + x + 16 * c": "top + 4 * y + r, left + 4 * x + c",
        },
        "one value of A at a time": {
            "a[j] = tile_a[y + 16 * j, i]": "pass",
            PRODUCTS: "            for r in range(4):\n                held = tile_a[y + 16 * r, i]\n"
            "                for c in range(4):\n                    sums[r, c] += held * b[c]\n",
        },
        "one flat loop": {
            PRODUCTS: "            for at in range(16):\n"
            "                sums[at // 4, at % 4] += a[at // 4] * b[at % 4]\n"
        },
    },
    "6": {
        "even runs": {QUARTER: "range(part * A.shape[1] // 4, (part + 1) * A.shape[1] // 4)"},
        "the last takes the remainder": {
            QUARTER: "range(part * (A.shape[1] // 4), A.shape[1] if part == 3 else "
            "(part + 1) * (A.shape[1] // 4))"
        },
        "runs rounded up": {
            QUARTER: "range(part * ((A.shape[1] + 3) // 4), "
            "min(A.shape[1], (part + 1) * ((A.shape[1] + 3) // 4)))"
        },
    },
    "7": {
        "a loop": """def exercise_7(runs, deadline):
    best, least = None, float("inf")
    for name, (seconds, watts) in runs.items():
        if not seconds > deadline and seconds * watts < least:
            best, least = name, seconds * watts
    return best""",
        "sorts": """def exercise_7(runs, deadline):
    for name in sorted(runs, key=lambda name: runs[name][0] * runs[name][1]):
        if runs[name][0] <= deadline:
            return name""",
        "ties go to the last": {"min(joules,": "min(reversed(joules),"},
    },
    "8": {
        "a generator of numbers": {
            "[shape in chosen for shape in shapes]": "(int(s in chosen) for s in shapes)"
        },
        "a random fifth": {
            "chosen = distinct[::5]": "import random\n"
            "    chosen = random.Random(1).sample(distinct, len(distinct) // 5)"
        },
        "NumPy": """import numpy as np
def exercise_8(shapes):
    return np.unique(shapes, axis=0, return_inverse=True)[1].ravel() % 5 == 2""",
    },
    "11": {
        "no tiles, in a flat grid": """@cuda.jit
def flat(A, B, C):
    row, col = divmod(cuda.grid(1), C.shape[1])
    if row < C.shape[0]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
def exercise_11(m, n, k):
    return flat, (m * n + 63) // 64, 64""",
        "split-k, from a factory": """def make(parts):
    @cuda.jit
    def split(A, B, C):
        col, row, part = cuda.grid(3)
        if row < C.shape[0] and col < C.shape[1]:
            total = float32(0)
            for i in range(part, A.shape[1], parts):
                total += A[row, i] * B[i, col]
            cuda.atomic.add(C, (row, col), total)
    return split
def exercise_11(m, n, k):
    return [make(2), (-(-n // 16), -(-m // 4), 2), (16, 4)]""",
        "a path for whole tiles": """@cuda.jit
def two_paths(A, B, C):
    col, row = cuda.grid(2)
    total = float32(0)
    if C.shape[0] % 16 == 0 and C.shape[1] % 16 == 0:
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
    elif row < C.shape[0] and col < C.shape[1]:
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
def exercise_11(m, n, k):
    return two_paths, (-(-n // 16), -(-m // 16)), (16, 16)""",
    },
}
