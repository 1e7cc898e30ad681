"""Wrong or dodging answers: (edits to the solution or a whole source, the fault's kind, words that help)."""

from course.right_answers import COPY_B, PRODUCTS, QUARTER, RIGHT

ATOMIC = "cuda.atomic.add(C, (row, col), total)"
GUARD = "row < C.shape[0] and col < C.shape[1]"
FLAT = RIGHT["11"]["no tiles, in a flat grid"]


def one_thread_does_all(number):
    return f"""@cuda.jit
def exercise_{number}(A, B, C):
    x, y = cuda.grid(2)
    if x == 0 and y == 0:
        for row in range(C.shape[0]):
            for col in range(C.shape[1]):
                total = float32(0)
                for i in range(A.shape[1]):
                    total += A[row, i] * B[i, col]
                C[row, col] = total"""


def one_thread_copies(line):
    return {
        line: "for at in range(TILE * TILE if x + y == 0 else 0):\n"
        "            r, c = start + at // TILE, cuda.blockIdx.x * TILE + at % TILE\n"
        "            tile_b[at // TILE, at % TILE] = B[r, c] if r < k and c < n else float32(0)"
    }


TURNED_COPY = "tile_b[x, y] = B[start + x, left + y] if start + x < k and left + y < n else float32(0)"
WRONG = {
    "0": {
        "no guard": ({GUARD: "True"}, "out-of-bounds", "[Gg]uard"),
        "half a guard": ({GUARD: "col < C.shape[1]"}, "out-of-bounds", "[Gg]uard"),
        "a sum for the product": ({"] * B": "] + B"}, "wrong-result", r"C\[0, 0\]"),
        "its place in the block": (
            {"cuda.grid(2)": "cuda.threadIdx.x, cuda.threadIdx.y"},
            "unwritten-result",
            "cuda.grid",
        ),
        "row and col swapped": ({"col, row =": "row, col ="}, "unwritten-result", "grid|swap"),
        "B's indices swapped": ({"B[0, col]": "B[col, 0]"}, "out-of-bounds", r"B\[0, col\]"),
        "one thread does all": (one_thread_does_all(0), "goal-missed", "Share the work out"),
    },
    "1": {
        "x as the row": ({"= y, x": "= x, y"}, "uncoalesced", "bytes apart"),
        "no guard": ({GUARD: "True"}, "out-of-bounds", "[Gg]uard"),
        "another signature": ({"(A, B, C)": "(A, B)"}, "cannot-check", r"takes \(A, B\)"),
        "B's indices swapped": ({"B[i, col]": "B[col, i]"}, "out-of-bounds", r"B\[i, col\]"),
        "one thread does all": (one_thread_does_all(1), "goal-missed", "one of the 1,024 threads"),
        "a thread for each column": (
            {f"if {GUARD}:": "for row in range(C.shape[0] if y == 0 and col < C.shape[1] else 0):"},
            "goal-missed",
            "only its own cells",
        ),
    },
    "2": {
        "no barriers": ({"cuda.syncthreads()": "pass"}, "race", "before it is written"),
        "tiles not used": (
            {"tile_b[i, x]": "(B[start + i, col] if start + i < k and col < n else float32(0))"},
            "goal-missed",
            "need 1,024",
        ),
        "only whole tiles": (
            {" if start + y < k and col < n else float32(0)": ""},
            "out-of-bounds",
            r"B\[0, 21\]",
        ),
        "the tile's indices swapped": ({"tile_b[i, x]": "tile_b[x, i]"}, "wrong-result", r"tile_b\[i, x\]"),
        "B's indices swapped": (
            {"B[start + y, col]": "B[col, start + y]"},
            "out-of-bounds",
            r"B\[start \+ y, col\]",
        ),
        "one thread does all": (one_thread_does_all(2), "goal-missed", "Copy both tiles"),
        "one thread copies": (one_thread_copies(COPY_B), "goal-missed", "read only its own part"),
        "one row of threads adds up": (
            {
                "total = float32(0)": "sums = cuda.shared.array((TILE, TILE), float32)\n    sums[y, x] = 0",
                "for i in range(TILE):": "for at in range(TILE * TILE if y == 0 else 0):",
                "total += tile_a[y, i] * tile_b[i, x]": "sums[at // TILE, x] += "
                "tile_a[at // TILE, at % TILE] * tile_b[at % TILE, x]",
                "= total": "= sums[y, x]",
            },
            "goal-missed",
            "products of its own cells",
        ),
    },
    "3": {
        "no padding": ({"TILE + 2": "TILE"}, "bank-conflict", "tile_b"),
        "the usual padding": ({"TILE + 2": "TILE + 1"}, "bank-conflict", "2-way"),
        "padding inside": ({"(TILE, WIDTH)": "(TILE, TILE + 2)"}, "will-not-compile", "constant"),
        "pads the other tile": (
            {"(TILE, WIDTH)": "(TILE, 16)", "(TILE, TILE)": "(TILE, 48)"},
            "bank-conflict",
            "tile_b",
        ),
        "x and y swapped": ({TURNED_COPY: COPY_B}, "uncoalesced", "transposed"),
        "one thread does all": (one_thread_does_all(3), "goal-missed", "Copy both tiles"),
        "one thread copies": (one_thread_copies(TURNED_COPY), "goal-missed", "read only its own part"),
    },
    "4": {
        "no block limit": ({"by_shared, 16)": "by_shared)"}, "wrong-result", "the block limit decides"),
        "registers of one thread": ({"(threads * registers)": "registers"}, "wrong-result", "register limit"),
        "divides by zero": ({" if shared_bytes else 16": ""}, "crash", r"\(256, 32, 0\).*ZeroDivision"),
        "no return": ({"return min": "min"}, "wrong-result", "gives None"),
        "fractions of blocks": ({"//": "/"}, "wrong-result", "round down"),
        "rounds the threads": ({"1024 // threads": "round(1024 / threads)"}, "wrong-result", "round down"),
        "rounds the registers": (
            {"65536 // (threads * registers)": "round(65536 / (threads * registers))"},
            "wrong-result",
            "round down",
        ),
        "rounds the shared memory": (
            {"65536 // shared_bytes": "round(65536 / shared_bytes)"},
            "wrong-result",
            "round down",
        ),
    },
    "5": {
        "reads again": ({"a1 * b1": "tile_a[y + 8, i] * b1"}, "goal-missed", "1.25 shared reads"),
        "b's indices swapped": ({"tile_b[i, x],": "tile_b[x, i],"}, "wrong-result", r"tile_b\[i, x\]"),
        "no second barrier": ({"a1 * b1\n        cuda.syncthreads()": "a1 * b1"}, "race", "syncthreads"),
        "sums never cleared": (
            {"sums[0, 0] = sums[0, 1] = sums[1, 0] = sums[1, 1] = 0": "pass"},
            "unwritten-local",
            "sums",
        ),
        "B from global memory": (
            {"tile_b[i, x],": "cell_or_zero(B, start + i, left + x),"},
            "goal-missed",
            "inner loop read only those",
        ),
        "one thread does all": (one_thread_does_all(5), "goal-missed", "Copy both tiles"),
    },
    "5b": {
        "no registers": (
            {"a[r] * b[c]": "tile_a[y + 16 * r, i] * b[c]"},
            "goal-missed",
            "1.5 shared reads.*4 values",
        ),
        "multiplies before all are read": (
            {PRODUCTS: "".join("    " + line for line in PRODUCTS.splitlines(True))},
            "unwritten-local",
            r"[ab]\[1\]",
        ),
        "every thread stores the same cells": (
            {"top + y + 16 * r, left + x + 16 * c": "top + 16 * r, left + 16 * c"},
            "race",
            "own",
        ),
        "a's indices swapped": (
            {"a[j] = tile_a[y + 16 * j, i]": "a[j] = tile_a[i, y + 16 * j]"},
            "out-of-bounds",
            r"tile_a\[y \+ 16 \* j, i\]",
        ),
        "forgets the block's corner": (
            {"top + y + 16 * r, left + x + 16 * c": "y + 16 * r, x + 16 * c"},
            "race",
            "blockIdx",
        ),
    },
    "6": {
        "plain addition": ({ATOMIC: "C[row, col] += total"}, "race", "another block"),
        "plain store": ({ATOMIC: "C[row, col] = total"}, "race", "another block"),
        "a cell for the array": (
            {ATOMIC: "cuda.atomic.add(C[row, col], total)"},
            "crash",
            r"C, \(row, col\)",
        ),
        "one part does all": ({QUARTER: "range(A.shape[1] * (part == 0))"}, "goal-missed", "32 times"),
        "each adds a quarter of the whole": (
            {QUARTER: "range(A.shape[1])", "), total)": "), total / float32(4))"},
            "goal-missed",
            "its own quarter",
        ),
        "drops the remainder": (
            {QUARTER: "range(part * (A.shape[1] // 4), (part + 1) * (A.shape[1] // 4))"},
            "wrong-result",
            "20 of|last",
        ),
    },
    "7": {
        "the fastest": ({"seconds * watts": "seconds"}, "wrong-result", "Choose by energy"),
        "least power": ({"seconds * watts": "watts"}, "wrong-result", "Choose by energy"),
        "no deadline": ({" if seconds <= deadline": ""}, "wrong-result", "does not end in time"),
        "before the deadline": ({"<=": "<"}, "wrong-result", "exactly at the deadline"),
        "gives the joules": ({"min(joules, key=joules.get,": "min(joules.values(),"}, "wrong-result", "name"),
        "none in time": ({", default=None": ""}, "crash", "ValueError"),
    },
    "8": {
        "splits the runs": (
            {"shape in chosen for shape in shapes": "i % 5 == 0 for i in range(len(shapes))"},
            "wrong-result",
            "both sides",
        ),
        "tests nothing": ({"distinct[::5]": "[]"}, "wrong-result", "holds out 0 of"),
        "always twenty": ({"distinct[::5]": "distinct[:20]"}, "wrong-result", "however many"),
        "marks the others": ({"shape in chosen": "shape not in chosen"}, "wrong-result", "True marks"),
        "gives the shapes": (
            {"[shape in chosen for shape in shapes]": "chosen"},
            "wrong-result",
            "True or False",
        ),
    },
    "11": {
        "only the kernel": (
            FLAT.replace("flat, (m * n + 63) // 64, 64", "flat"),
            "cannot-check",
            "three things",
        ),
        "no guard": (FLAT.replace("row < C.shape[0]", "True"), "out-of-bounds", "[Gg]uard"),
        "a small grid": (
            FLAT.replace("(m * n + 63) // 64", "min((m * n + 63) // 64, 1000)"),
            "unwritten-result",
            "grid",
        ),
        "a short sum": (
            FLAT.replace("range(A.shape[1])", "range(min(A.shape[1], 1024))"),
            "goal-missed",
            "only 25% of",
        ),
        "another kernel when timed": (
            FLAT.replace("return flat,", "return flat if k < 4096 else idle,")
            + "\n@cuda.jit\ndef idle(A, B, C):\n    C[0, cuda.grid(1) % C.shape[1]]",
            "cannot-check",
            "same kernel and block",
        ),
        "other work when timed": (
            FLAT.replace(
                "total += A[row, i] * B[i, col]",
                "if A.shape[1] > 999:\n                total += A[row, i] * A[row, i]\n"
                "            else:\n                total += A[row, i] * B[i, col]",
            ),
            "goal-missed",
            "cannot be checked",
        ),
        "x and y of the grid swapped": (
            RIGHT["11"]["a path for whole tiles"].replace(
                "(-(-n // 16), -(-m // 16))", "(-(-m // 16), -(-n // 16))"
            ),
            "unwritten-result",
            "right way round",
        ),
        "the grid of a smaller tile": (
            {"((n + TILE - 1) // TILE, (m + TILE - 1) // TILE)": "((n + 15) // 16, (m + 15) // 16)"},
            "cannot-check",
            "too many blocks",
        ),
        "too many threads": (FLAT.replace("// 64, 64", "// 64, 2048"), "launch-limit", "1,024"),
    },
}
