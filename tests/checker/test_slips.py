"""A beginner's slips: each message names the line to change, and says how."""

import re

import pytest
from checker.lesson_kernels import PLAIN, TILED, check_cell

import gemmviz as gv

SQUARE, DEEP = {"shape": (16, 16, 16)}, {"shape": (16, 16, 32), "tile": 16}
FIRST, SECOND = "cuda.syncthreads()\n        for", "cuda.syncthreads()\n    if"
START, STORE, GRID = "total = float32(0)", "C[row, col] = total", "cuda.grid(2)"
COPY_A = "tile_a[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)"
COPY_B = "tile_b[y, x] = B[start + y, col] if start + y < k and col < n else float32(0)"

# (kernel, what is right, what the student wrote, the line): the message must give back what is right.
MENDED = [
    (TILED, "tile_b[i, x]", "tile_b[x, i]", 14),
    (TILED, "tile_a[y, i]", "tile_a[i, y]", 14),
    (TILED, "tile_a[y, x]", "tile_a[x, y]", 10),
    (TILED, "tile_b[y, x]", "tile_b[x, y]", 11),
    (TILED, "B[start + y, col]", "B[col, start + y]", 11),
    (TILED, "A[row, start + x]", "A[start + x, row]", 10),
    (TILED, "C[row, col]", "C[col, row]", 17),
    (PLAIN, "B[i, col]", "B[col, i]", 7),
    (PLAIN, "total += A[row, i] * B[i, col]", "total = A[row, i] * B[i, col]", 7),
    (PLAIN, "A[row, i] * B[i, col]", "A[row, i] + B[i, col]", 7),
    (PLAIN, "range(A.shape[1])", "range(A.shape[1] + 1)", 6),
    (TILED, "range(TILE)", "range(TILE - 1)", 13),
    (TILED, "range(0, k, TILE)", "range(1, k, TILE)", 9),
    (TILED, "range(0, k, TILE)", "range(0, k)", 9),
    (TILED, "range(0, k, TILE)", "range(k // TILE)", 9),
    (TILED, "tile_b[i, x]", "tile_a[i, x]", 14),
    (PLAIN, "B[i, col]", "A[i, col]", 7),
    (PLAIN, "total += A[row, i] * B[i, col]", "total *= A[row, i] * B[i, col]", 7),
    (PLAIN, "A.shape[1]", "A.shape[0]", 6),
    (PLAIN, "row < C.shape[0]", "row <= C.shape[0]", 4),
    (TILED, "row < m and col < n", "row < m or col < n", 16),
    (TILED, "A[row, start + x]", "A[row, x]", 10),
    (TILED, "B[start + y, col]", "B[start + x, col]", 11),
    (TILED, "tile_b[i, x]", "tile_b[i, col]", 14),
    (TILED, "tile_a[y, i]", "tile_a[x, i]", 14),
    (PLAIN, "col, row = cuda.grid(2)", "row, col = cuda.grid(2)", 3),
]

# name: (kernel, edits, kind, line, words of the message)
ADVISED = {
    "sum reset": (TILED, {f"    {START}\n": "", FIRST: f"{START}\n        {FIRST}"}, "wrong-result", 11,
                  r"Move it above `for start in range\(0, k, TILE\):`"),
    "sum reset inside": (PLAIN, {f"{START}\n        ": "", "total +=": f"{START}\n            total +="},
                         "wrong-result", 6, "Move it above `for i in"),
    "swapped twice": (PLAIN, {START: "C[col, row] = 0", "total +=": "C[col, row] +=", STORE: ""},
                      "out-of-bounds", 5, r"write `C\[row, col\]`.*all 2 places"),
    "swapped atomic": (PLAIN, {STORE: "cuda.atomic.add(C, (col, row), total)"}, "out-of-bounds", 8,
                       r"indices of C are swapped: write `cuda.atomic.add\(C, \(row, col\), total\)`"),
    "no guard": (PLAIN, {"row < C.shape[0] and ": ""}, "out-of-bounds", 7, r"guard.*against A.shape\[0\]"),
    "wrong guard": (TILED, {"start + x < k": "x < k"}, "out-of-bounds", 10, r"guard.*against A.shape\[1\]"),
    "whole k in a tile": (TILED, {"range(TILE)": "range(k)"}, "out-of-bounds", 14, "the loops that use it"),
    "threadIdx for grid": (PLAIN, {GRID: "cuda.threadIdx.x, cuda.threadIdx.y"}, "unwritten-result", 8,
                           r"only within a block.*cuda.grid\(2\)"),
    "blocks overlap": (PLAIN, {GRID: "cuda.blockIdx.x + cuda.threadIdx.x, cuda.grid(2)[1]"},
                       "unwritten-result", 8, "multiply cuda.blockIdx"),
    "edge filled with 1": (TILED, {"else float32(0)": "else float32(1)"}, "wrong-result", 17, "with 0 where"),
    "tiles rounded down": (TILED, {"range(0, k, TILE):": "range(k // TILE):\n        start *= TILE"},
                           "wrong-result", 9, r"write `range\(\(k \+ TILE - 1\) // TILE\)`"),
    "early return": (TILED, {START: f"if row >= m: return\n    {START}"}, "divergent-barrier", 13,
                     "do not return before it(.|\n)*number 1 of 2 such lines, below `tile_b"),
    "no parentheses": (TILED, {SECOND: "cuda.syncthreads\n    if"}, "race", 15, "Without parentheses"),
    "no store": (PLAIN, {STORE: "total"}, "unwritten-result", 1, r"C\[row, col\] = total"),
    "adds to garbage": (PLAIN, {STORE: "C[row, col] += total"}, "wrong-result", 8, "then assign to C"),
    "no start": (PLAIN, {START: "pass"}, "crash", 7, r"starts with total = float32\(0\)"),
    "one name for two": (PLAIN, {"col, row =": "col = row ="}, "crash", 4, r"col, row = cuda.grid\(2\)"),
    "grid of one": (PLAIN, {GRID: "cuda.grid(1)"}, "crash", 3, r"col, row = cuda.grid\(2\)"),
    "no axis": (TILED, {"cuda.threadIdx.x": "cuda.threadIdx"}, "crash", 10, "as in cuda.threadIdx.x"),
    "capital axis": (TILED, {"threadIdx.x": "threadIdx.X"}, "crash", 6, "as in cuda.threadIdx.x"),
    "misspelt": (TILED, {"threadIdx.x": "threadidx.x"}, "crash", 6, "cuda.threadIdx is the nearest"),
    "round brackets": (PLAIN, {"A[row, i]": "A(row, i)"}, "crash", 7, "square brackets"),
}  # fmt: skip

WRONG_CALLS = {
    "cuda.atomic.add(C[row, col], total)": "cuda.atomic.add(C, (row, col), total)",
    "cuda.atomic.add(C[row, col], 0, total)": "cuda.atomic.add(C, (row, col), total)",
    "cuda.atomic.add(C, row, col, total)": "cuda.atomic.add(C, (row, col), total)",
    "cuda.atomic.add(C, [row, col], total)": "cuda.atomic.add(C, (row, col), total)",
    "cuda.atomic.max(C, row, total)": "cuda.atomic.max(C, (row, col), total)",
    "cuda.atomic.add(C, (row, col), A)": "cuda.atomic.add(C, (row, col), total)",
    "cuda.shared.array(8, 8, float32)": "cuda.shared.array((16, 16), float32)",
    "cuda.shared.array((8, 8), type=float32)": "cuda.shared.array((16, 16), float32)",
    "cuda.shared.array(float32, (8, 8))": "cuda.shared.array((16, 16), float32)",
    "cuda.shared((8, 8), float32)": "cuda.shared.array((16, 16), float32)",
    "cuda.local.array()": "cuda.local.array((16, 16), float32)",
    "cuda.local.array(A, float32)": "cuda.local.array((16, 16), float32)",
    "cuda.grid()": "cuda.grid(2)",
    "cuda.grid(A)": "cuda.grid(2)",
    "cuda.gridsize(4)": "cuda.gridsize(2)",
    "cuda.threadIdx(0)": "cuda.threadIdx.x",
    "cuda.blockIdx.x()": "cuda.blockIdx.x, with no",
    "cuda.syncthreads(1)": "cuda.syncthreads()",
    "cuda.syncthreads_or()": "cuda.syncthreads_or(test)",
    "cuda.shfl_down_sync(total, 1)": "cuda.shfl_down_sync(0xFFFFFFFF, value, 1)",
    "cuda.shfl_sync(total, 1, 1)": "cuda.shfl_sync(0xFFFFFFFF, value, lane)",
    "cuda.shfl_xor_sync(-1, 1, total)": "cuda.shfl_xor_sync(0xFFFFFFFF, value, 1)",
    "cuda.any_sync(True)": "cuda.any_sync(0xFFFFFFFF, test)",
    "cuda.fma(total, total)": "cuda.fma(a, b, c)",
    "float32(1, 2)": "float32(0)",
    "range()": "range(stop)",
    "A.reshape(1, order=2)": "calls A.reshape with the wrong arguments",
}
OWN_NAMES = r"lambda|locals|gemmviz|Single|Array|Allocator|Namespace|Position|Dim3|ScalarType|\bary\b"


@pytest.mark.parametrize(("kernel", "right", "wrong", "line"), MENDED, ids=[row[2] for row in MENDED])
def test_a_slip_is_named_on_its_own_line(kernel, right, wrong, line):
    (found,) = check_cell(kernel, {right: wrong}).findings
    assert found.line == line and f"write `{right}`, not `{wrong}`" in found.message, found
    assert "guard" not in found.message


@pytest.mark.parametrize("right", ["B[start + y, col]", "C[row, col]"])
def test_swapped_indices_are_named_where_they_stay_inside(right):
    wrong = re.sub(r"\[(.*), (.*)\]", r"[\2, \1]", right)
    (found,) = check_cell(TILED, {right: wrong}, **SQUARE).findings
    assert found.kind == "wrong-result" and f"swapped: write `{right}`" in found.message


def test_swapped_indices_are_named_where_they_read_an_unwritten_cell():
    edits = {"(TILE, TILE)": "(16, 16)", "tile_b[y, x]": "tile_b[y + 8, x]", "[i, x]": "[x, i + 8]"}
    (found,) = check_cell(TILED, edits).findings
    assert found.kind == "unwritten-shared" and "write `tile_b[i + 8, x]`" in found.message


def test_swapped_indices_are_found_in_a_closure_that_the_kernel_calls():
    helper = (
        "def make(one):\n    @cuda.jit(device=True)\n    def at(M, r, c):\n        return one * M[c, r]\n"
    )
    source = f"{helper}    return at\nat = make(float32(1))\n{PLAIN}"
    (found,) = check_cell(source, {"B[i, col]": "at(B, i, col)"}).findings
    assert found.line == 4 and "write `M[r, c]`" in found.message


def test_no_edit_is_advised_unless_it_makes_the_whole_result_right():
    wrong_in_one_block = {STORE: "C[row, col] = total if col < 16 else -total"}
    for other_slip in (wrong_in_one_block, {SECOND: "\n    if"}):
        report = check_cell(TILED, {"tile_b[i, x]": "tile_b[x, i]"} | other_slip)
        assert not report.ok and "swapped" not in repr(report)


@pytest.mark.parametrize("name", ADVISED)
def test_a_slip_gets_advice_that_fits(name):
    kernel, edits, kind, line, words = ADVISED[name]
    found = check_cell(kernel, edits).findings[0]
    assert (found.kind, found.line) == (kind, line) and re.search(words, found.message), found
    assert not re.search(OWN_NAMES, found.message)


@pytest.mark.parametrize("call", WRONG_CALLS)
def test_a_wrong_call_is_shown_the_right_one(call):
    found = check_cell(PLAIN, {STORE: call}, shape=(1, 1, 1)).findings[0]
    assert (found.kind, found.line) == ("crash", 8) and WRONG_CALLS[call] in found.message, found
    assert not re.search(OWN_NAMES, found.message)


@pytest.mark.parametrize(
    ("edits", "shape", "quoted"),
    [
        ({FIRST: "\n        for"}, (8, 8, 8), [f"Line 10: {COPY_A}", "Line 14: total += tile_a"]),
        (
            {SECOND: "if x < 4:\n            cuda.syncthreads()\n    if"}, (8, 8, 16),
            ["Line 12: cuda.syncthreads()  (number 1 of 2", "(number 2 of 2 such lines, below `if x < 4:`)"],
        ),
        (
            {COPY_A: "if start + x < k: tile_a[y, x] = A[row, start + x]",
             COPY_B: "if start + y < k: tile_b[y, x] = B[start + y, col]"}, (8, 8, 11),
            ["Line 10: if start + x < k: tile_a", "Line 14: total += tile_a"],
        ),
    ],
)  # fmt: skip
def test_a_message_about_two_lines_quotes_both(edits, shape, quoted):
    found = check_cell(TILED, edits, shape).findings[0]
    assert all(line in found.message and line in str(found) for line in quoted), found


@pytest.mark.parametrize(
    ("layout", "tile", "copy", "exchanged"),
    [
        ("nt", "tile_b", COPY_B, "tile_b[x, y] = B[start + x, col - x + y]"),
        ("tn", "tile_a", COPY_A, "tile_a[x, y] = A[row - y + x, start + y]"),
    ],
)
def test_following_the_advice_for_a_transposed_operand_ends_in_a_clean_kernel(layout, tile, copy, exchanged):
    def findings(edits, width=16):
        allocation = f"{tile} = cuda.shared.array((TILE, "
        edits = edits | {f"{allocation}TILE": f"{allocation}{width}"}
        return check_cell(TILED, edits, layout=layout, **DEEP).findings

    (found,) = findings({})
    assert found.source == copy and re.search(
        f"transposed.*first index.*this copy alone.*{tile}", found.message
    )
    for width, advice in ((16, f"pad {tile}"), (17, f"another padding of {tile}")):
        (found,) = findings({copy: exchanged}, width)
        assert found.kind == "bank-conflict" and advice in found.message
        assert "threadIdx" not in found.message and "18" not in found.message
    assert findings({copy: exchanged}, 18) == ()


@pytest.mark.parametrize(
    ("kernel", "edits", "layout", "advice"),
    [
        (PLAIN, {}, "nt", "copy tiles of B into shared memory"),
        (PLAIN, {"col, row =": "row, col ="}, "nn", "x chooses the column of C"),
        (TILED, {"(TILE, TILE)": "(TILE, 17)"}, "nn", "take the padding off tile_a"),
        (TILED, {COPY_B: "tile_b[x, y] = B[start + x, y]"}, "nn", "second index.*this copy alone"),
        (TILED, {"(TILE, TILE)": "(TILE, 64)", "[y, x]": "[y, 4 * x]", "[y, i]": "[y, 4 * i]",
                 "[i, x]": "[i, 4 * x]"}, "nn", "No padding cures"),
    ],
)  # fmt: skip
def test_advice_on_a_slow_access_fits_its_cause(kernel, edits, layout, advice):
    report = check_cell(kernel, edits, layout=layout, **DEEP)
    assert report.ok and any(re.search(advice, found.message) for found in report.findings), report


def test_warnings_with_different_advice_are_each_spelt_out():
    text = " ".join(repr(check_cell(TILED, {}, layout="tt", **DEEP)).split())
    assert "pad tile_a" in text and "pad tile_b" in text
    text = repr(check_cell(PLAIN, {"col, row =": "row, col ="}, **DEEP))
    assert text.count("uncoalesced") == 1 and f"Also on line 8: {STORE}" in text


def test_a_kernel_with_no_source_keeps_the_symptom():
    scope = {"TILE": 8}
    exec("from numba import cuda, float32\n" + TILED.replace("tile_b[i, x]", "tile_b[x, i]"), scope)
    assert "should be" in gv.check(scope["kernel"], (8, 8, 8), 1, (8, 8)).findings[0].message
