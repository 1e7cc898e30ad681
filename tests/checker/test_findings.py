import re
import subprocess
import sys

import numpy as np
import pytest
from checker.by_hand import bank_turns
from checker.edited import check_edited, edited_kernel

import gemmviz as gv
from gemmviz.kernels.naive import naive
from gemmviz.kernels.tiled import make_tiled

LOADED, USED = "cuda.syncthreads()  # loaded", "cuda.syncthreads()  # used"
START, LOOP = "total = float32(0)", "for start in range(0, k, T):"
STORE, GUARD = "C[row, col] = alpha * total + beta * C[row, col]", "if row < m and col < n:"
SQUARE = {"shape": (16, 16, 16)}

# name: (edits, launch, kind, line, words of the message)
BROKEN = {
    "no first barrier": ({LOADED: ""}, {}, "race", 16, "before it is written"),
    "no second barrier": ({USED: ""}, {}, "race", 12, "overwrite"),
    "no barriers": ({LOADED: "", USED: ""}, {}, "race", 16, "before it is written"),
    "barrier not called": ({LOADED: "cuda.syncthreads"}, {}, "race", 14, "Without parentheses"),
    "warp barrier for a block": ({LOADED: "cuda.syncwarp()"}, {}, "race", 16, "before it is written"),
    "fence for a barrier": ({USED: "cuda.threadfence_block()"}, {}, "race", 12, "overwrite"),
    "one cell for a row": ({"sa[y, x] =": "sa[y, 0] ="}, {}, "race", 12, r"sa\[0, 0\].*Both write"),
    "split k without atomics": (
        {"range(0, k, T)": "range(cuda.blockIdx.z * T, k, 2 * T)", STORE: "C[row, col] += alpha * total"},
        {"grid": (2, 2, 2)}, "race", 19, "blocks run in no fixed order",
    ),
    "early return": ({START: f"{START}\n    if row >= m: return"}, {}, "divergent-barrier", 15, "has left"),
    "guarded barrier": ({USED: f"if col < n: {USED}"}, {}, "divergent-barrier", 17, "line 14"),
    "a barrier in each branch": (
        {LOADED: f"if x < 4: {LOADED}\n        else: {LOADED}"}, {}, "divergent-barrier", 14, "line 15",
    ),
    "uneven trips": ({"range(0, k, T)": "range(x, k, T)"}, {}, "divergent-barrier", 14, "do not reach"),
    "edge not zeroed": (
        {"sa[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)":
         "if row < m and start + x < k: sa[y, x] = A[row, start + x]"},
        {"shape": (8, 8, 5), "grid": 1}, "unwritten-shared", 16, r"\(x=0, y=0\).*sa\[0, 5\]",
    ),
    "no element type": ({"sb = cuda.shared.array((T, T), float32": "sb = cuda.shared.array((T, T)"}, {},
                        "crash", 6, "a tuple and a type"),
    "flat indices": ({"A[row, start + x] if": "A[row * k + x] * 1 if"}, {}, "crash", 12, "two indices"),
    "tile never moves": ({"A[row, start + x]": "A[row, x]"}, {}, "wrong-result", 19, r"reads A\[0, 8\]"),
    "small block": ({}, {"block": (4, 4), "grid": (4, 3)}, "unwritten-shared", 16, r"sa\[0, 4\]"),
    "block wider than tile": ({}, {"block": (16, 8)}, "out-of-bounds", 12, r"sa\[0, 8\]"),
    "unguarded load": ({" and start + x < k": ""}, {}, "out-of-bounds", 12, r"reads A\[0, 19\]"),
    "store off by one": ({GUARD: "if row <= m and col < n:"}, {}, "out-of-bounds", 19, r"C\[11, 0\]"),
    "far negative": ({"sa[y, i]": "sa[y, i - 9]"}, {}, "out-of-bounds", 16, r"sa\[0, -9\]"),
    "grid rounded down": ({}, {"grid": (1, 2)}, "unwritten-result", 19, r"C\[0, 8\]: 55 of"),
    "no store": ({STORE: "pass"}, {}, "unwritten-result", 3, "143 of"),
    "a tile short": ({"range(0, k, T)": "range(0, k - T + 1, T)"}, {}, "wrong-result", 19, "first 16 of"),
    "sum reset": ({LOADED: f"{START}; {LOADED}"}, {}, "wrong-result", 19, "last 3 of"),
    "no alpha": ({"alpha * total": "total"}, {}, "wrong-result", 19, "leave out alpha"),
    "no beta": ({" + beta * C[row, col]": ""}, {}, "wrong-result", 19, "leave out beta"),
    "transposed": ({"C[row, col]": "C[col, row]"}, SQUARE, "wrong-result", 19, "transpose"),
    "tile index swapped": ({"sb[i, x]": "sb[x, i]"}, {}, "wrong-result", 19, "should be"),
    "integer tile": ({"sa = cuda.shared.array((T, T), float32)": "sa = cuda.shared.array((T, T), int32)"},
                     {}, "wrong-result", 5, "sa holds int32, which drops the fractions"),
    "not a number": ({"alpha * total": "(total - total) / (total - total)"}, {}, "wrong-result", 19, "nan"),
    "reads garbage c": ({}, {"beta": 0}, "wrong-result", 19, "before writing it"),
    "local sum not zeroed": (
        {START: "t = cuda.local.array(1, float32)", "total": "t[0]"}, {}, "unwritten-local", 16, r"t\[0\]",
    ),
    "input overwritten": ({STORE: f"{STORE}; A[row, col] = 0"}, {}, "input-written", 19, r"A\[0, 0\]"),
    "tile 33": ({}, {"block": (33, 33)}, "launch-limit", 3, "1,089 threads.*1,024"),
    "deep block": ({}, {"block": (1, 1, 65)}, "launch-limit", 3, "64"),
    "tall grid": ({}, {"shape": (128256, 8, 8), "grid": (1, 128256)}, "launch-limit", 3, "65,535"),
    "empty grid": ({}, {"grid": (0, 1)}, "launch-limit", 3, "at least 1"),
    "too much shared": ({"T = 8": "T = 80"}, {}, "launch-limit", 6, "51,200 bytes.*49,152"),
    "too much dynamic": ({}, {"shared_bytes": 300_000}, "launch-limit", 3, "300,000"),
    "counter never moves": ({LOOP: "start = 0\n    while start < k:"}, {}, "endless-loop", 12, "never"),
    "spins": ({START: f"{START}\n    while True: pass"}, {}, "endless-loop", 11, "never"),
    "spins by continue": (
        {START: f"{START}\n    while x < k:\n        if x >= 0: continue\n        x += 1"},
        {}, "endless-loop", 11, "never",
    ),
    "vast range": ({START: f"{START}\n    for _ in range(10**30): pass"}, {}, "endless-loop", 11, "never"),
    "true division": ({"sa[y, i]": "sa[y / 1, i]"}, {}, "crash", 16, "//"),
    "typo": ({"alpha * total": "alpha * totl"}, {}, "crash", 19, "totl"),
    "misspelt barrier": ({USED: "cuda.synchthreads()"}, {}, "crash", 17, "no cuda.synchthreads"),
    "returns": ({STORE: "return total"}, {}, "crash", 3, "returns a value"),
    "whole arrays": ({START: "total = A @ B"}, {}, "crash", 10, "whole array"),
    "grid barrier": ({USED: "cuda.cg.this_grid().sync()"}, {}, "unsupported", 17, "cuda.cg.this_grid"),
    "numpy call": ({"T = 8": "T = 8; import numpy as np", START: "total = np.dot(A, B)"}, {},
                   "unsupported", 10, "np.dot"),
    "python builtin": ({START: "total = sorted((x, y))"}, {}, "unsupported", 10, "cannot run sorted"),
}  # fmt: skip

WARNED = {
    "sum starts at 0.0": ({START: "total = 0.0"}, {}, "float64-accumulator", 16),
    "sum starts at 0": ({START: "total = 0"}, {}, "float64-accumulator", 16),
    "float64 tiles": ({"(T, T), float32": "(T, T), float64"}, {}, "float64-accumulator", 16),
    "float64 term": ({"sa[y, i] *": "1.0 * sa[y, i] *"}, {}, "float64-accumulator", 16),
    "negative index": ({"sa[y, i]": "sa[y, i - T]"}, {}, "negative-index", 16),
    "computed shape": (
        {"sa = cuda.shared.array((T, T)": "sa = cuda.shared.array((T, T * 1)"},
        {},
        "will-not-compile",
        5,
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_kernel_is_told_the_cause(name):
    edits, launch, kind, line, words = BROKEN[name]
    report = check_edited(edits, **launch)
    errors = [found for found in report.findings if found.severity == "error"]
    assert not report.ok and {found.kind for found in errors} == {kind}, report
    assert errors[0].line == line and re.search(words, errors[0].message), report


def test_a_cell_left_from_the_last_tile_is_named_as_the_cause():
    edits = {
        "sa[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)": (
            "if start + x < k: sa[y, x] = A[row, start + x]"
        ),
        "sb[y, x] = B[start + y, col] if col < n and start + y < k else float32(0)": (
            "if start + y < k: sb[y, x] = B[start + y, col]"
        ),
    }
    cause, effect = check_edited(edits, shape=(16, 16, 19)).findings
    assert (cause.kind, cause.line, effect.kind) == ("unwritten-shared", 16, "wrong-result")
    assert re.search(r"sa\[0, 3\], which still holds the last tile's value: line 12", cause.message)
    del edits[next(iter(edits))]  # zeros in A's tile make B's old values harmless
    assert check_edited(edits, shape=(16, 16, 19)).ok


def test_the_unedited_kernel_has_no_findings():
    assert check_edited({}).findings == ()


@pytest.mark.parametrize("name", WARNED)
def test_a_warning_leaves_the_kernel_ok(name):
    edits, launch, kind, line = WARNED[name]
    report = check_edited(edits, **launch)
    assert report.ok and [(found.kind, found.line) for found in report.findings] == [(kind, line)]


@pytest.mark.parametrize("edits", [{}, *(edits for edits, *_ in WARNED.values())])
def test_warnings_about_types_agree_with_the_compiler(edits, monkeypatch):
    pytest.importorskip("numba_cuda", reason="compiling needs numba-cuda")
    from numba import cuda, float32

    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    kinds = {found.kind for found in check_edited(edits).findings}
    signature = (float32[:, ::1],) * 3 + (float32,) * 2
    if "will-not-compile" in kinds:
        with pytest.raises(Exception, match="shared.array"):
            cuda.compile_ptx(edited_kernel(edits).py_func, signature, cc=(9, 0))
    else:
        ptx, _ = cuda.compile_ptx(edited_kernel(edits).py_func, signature, cc=(9, 0))
        assert bool(re.search(r"(add|fma)\S*\.f64", ptx)) == ("float64-accumulator" in kinds)


def test_uncoalesced_access_names_two_neighbours_and_quotes_the_line():
    found = gv.check(naive, (32, 4, 16), (1, 1), (32, 32)).findings[0]
    assert found.kind == "uncoalesced" and found.source == "total += A[row, i] * B[i, col]"
    assert "A[0, 0] and A[1, 0] at once, 64 bytes apart" in found.message and "32 sectors" in found.message


@pytest.mark.parametrize(("pad", "ways"), [(0, 32), (1, None), (2, 2), (4, 4)])
def test_padding_spreads_a_column_over_the_banks(pad, ways):
    report = gv.check(make_tiled(32, pad, "nt"), (2, 2, 2), (1, 1), (32, 32), layout="nt")
    found = [re.search(r"(\d+)-way", f.message)[1] for f in report.findings if f.kind == "bank-conflict"]
    assert report.ok and found == ([str(ways)] if ways else [])


def test_bank_turns_match_a_count_by_hand():
    addresses = np.random.default_rng(1).integers(0, 200, (50, 32)) * 4
    expected = [
        max(len({a for a in warp if a // 4 % 32 == bank}) for bank in range(32)) for warp in addresses
    ]
    assert bank_turns(np.repeat(np.arange(50), 32), addresses.ravel()).tolist() == expected


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ({"shape": (1024, 1024, 1024), "grid": (128, 128)}, "too large"),
        ({"grid": (10**6, 100)}, "too large"),
        ({"shape": (4, 4)}, r"\(m, n, k\)"),
        ({"shape": (4, 0, 4)}, "n must be"),
        ({"grid": (1.5, 2)}, "whole numbers"),
        ({"block": None}, "whole numbers"),
        ({"shared_bytes": -4}, "shared_bytes"),
    ],
)
def test_bad_arguments_are_refused(launch, words):
    with pytest.raises(ValueError, match=words):
        check_edited({}, **launch)


def test_a_launch_that_outgrows_its_shape_is_refused():
    with pytest.raises(ValueError, match="too many to follow"):
        check_edited({START: f"{START}\n    for _ in range(4000):\n        for _ in range(4000): pass"})


@pytest.mark.parametrize(("kernel", "words"), [(None, "@cuda.jit"), (lambda A, B: 0, r"takes \(A, B\)")])
def test_what_is_not_a_gemm_kernel_is_refused(kernel, words):
    with pytest.raises(ValueError, match=words):
        gv.check(kernel, (1, 1, 1), 1, 1)


ENDLESS = """
import re, time, gemmviz as gv
from numba import cuda
def kernel(A, B, C):
    j = cuda.grid(1)
    {}
        j = (j * j + 1) % 127
        C[j, j] += A[j, 0]
began = time.process_time()
try:
    print(gv.check(kernel, 128, 16, 1024).findings[0].kind)
except ValueError as refusal:
    print("refused" if "too many to follow" in str(refusal) else refusal)
# Unlike ru_maxrss, this peak does not start at that of the parent process.
peak_kib = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
print(time.process_time() - began < 10, peak_kib < 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
@pytest.mark.parametrize(
    ("loop", "end"), [("while True:", "endless-loop"), ("for _ in range(10**9):", "refused")]
)
def test_a_launch_that_would_fill_the_memory_is_stopped_within_a_gigabyte(loop, end):
    assert subprocess.check_output([sys.executable, "-c", ENDLESS.format(loop)], text=True).split() == [
        end,
        "True",
        "True",
    ]
