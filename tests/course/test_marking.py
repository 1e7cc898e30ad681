"""Each fixture marks many files in one command, since its workers take seconds to start."""

import csv
import shutil

import pytest
from checker import course_kernels as kernels
from checker.edited import SOURCE, edited_source
from course.messy_class import (
    HEAD,
    indented,
    notebook,
    slipped,
    solution,
    template,
    ungraded,
    write_class,
    zipped,
)

from gemmviz.cli import main
from gemmviz.course.marking import submissions


def marks_of(folder, files=None, *options):
    for name, content in (files or {}).items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    output = folder.with_name(f"{folder.stem}-marks.csv")
    assert main(["check", str(folder), str(output), *options]) == 0
    with output.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_messy_class_of_a_hundred_is_marked_as_expected(tmp_path):
    expected = write_class(tmp_path / "class")
    rows = marks_of(tmp_path / shutil.make_archive(tmp_path / "export", "zip", tmp_path / "class"))
    assert len(rows) == len(expected) == 100
    assert {row["file"].split("/")[0]: row["status"] for row in rows} == expected
    assert all(row["message"] for row in rows if row["status"] != "passed")


TILED, PLAIN = solution("2"), HEAD + kernels.PLAIN
WRONG_PLAIN = PLAIN.replace("B[i, col]", "B[0, col]")
FROM_A_DICT = "LIMITS = {}\nLIMITS.update(threads=1024)\n" + solution("4").replace(
    "1024 //", "LIMITS['threads'] //"
)
HELPED = solution("7").replace("seconds * watts", "energy(seconds, watts)")
ENERGY = "def energy(seconds, watts):\n    return seconds * watts"
BY_CONSTANT = "SIDE = 40\n" + PLAIN.replace(
    "cuda.grid(2)", "cuda.blockIdx.x * SIDE + cuda.threadIdx.x, cuda.blockIdx.y * 5 + cuda.threadIdx.y"
)
ADDS_TO_C = PLAIN.replace("C[row, col] = total", "C[row, col] += total")
LAUNCHED = "import numpy as np\nA = np.ones((8, 8))\nproduct[1, (8, 8)](A, A, {})"
BLOCK_A_CELL = PLAIN.replace("cuda.grid(2)", "cuda.blockIdx.x, cuda.blockIdx.y")
THREAD_A_PRODUCT = """
@cuda.jit
def product(A, B, C):
    row, col, i = cuda.grid(3)
    if row < C.shape[0] and col < C.shape[1] and i < A.shape[1]:
        cuda.atomic.add(C, (row, col), A[row, i] * B[i, col])
"""
# A file's name: its content, and its row's status and kind.
CASES = {
    "a later tile.ipynb": (notebook(TILED, "TILE = 32"), "passed", ""),
    "a later tile hides a fault.ipynb": (
        notebook(TILED.replace("TILE = 16", "TILE = 8"), "TILE = 16"), "failed", "out-of-bounds",
    ),
    "an update.py": (FROM_A_DICT + "\nLIMITS.clear()", "passed", ""),
    "a wrong copy in a timed cell.ipynb": (
        notebook(PLAIN, WRONG_PLAIN + "t = %timeit -o product[1, 1](A, B, C)"), "failed", "wrong-result",
    ),
    "a helper in a later cell.ipynb": (notebook(HELPED, ENERGY), "passed", ""),
    "a helper in a written file.ipynb": (
        notebook(f"%%writefile mine.py\n{ENERGY}", f"from mine import *\n{HELPED}"), "passed", "",
    ),
    "a helper in a missing file.py": (f"from absent import *\n{HELPED}", "error", "not-defined"),
    "a helper in a broken cell.ipynb": (notebook(ENERGY + " +", HELPED), "error", "syntax"),
    "a helper that is nowhere.py": (HELPED, "failed", "crash"),
    "an answer that draws.py": (
        "import matplotlib.pyplot as plt\n" + solution("7").replace("joules =", "plt.plot(); joules ="),
        "passed", "",
    ),
    "an ungraded scribble below.ipynb": (notebook(solution("7"), ungraded(slipped("7"))), "passed", ""),
    "an ungraded cure below.ipynb": (
        notebook(slipped("7"), ungraded(solution("7"))), "error", "several-attempts",
    ),
    "the template alone.ipynb": (notebook(HEAD, template("7")), "failed", "blank"),
    "a grade of its own.py": (
        slipped("7").replace("course.grade(", "course.grade = bool\ncourse.grade("), "failed", "wrong-result",
    ),
    "exits in its answer.py": ("import os\ndef exercise_4(*launch):\n    os._exit(3)", "error", "crash"),
    "only with a GPU.py": (f"{HEAD}if cuda.is_available():\n{indented(TILED)}", "passed", ""),
    "never run.py": (f"{HEAD}def main():\n{indented(TILED)}", "error", "not-defined"),
    "an answer from a picture.py": (
        "from gemmviz import views\ndef exercise_4(*launch): return 1 + len(views.occupancy().children)",
        "error", "cannot-check",
    ),
    "matrices called m and n.py": (
        HEAD + kernels.renamed(kernels.FLAT, "h, w, k", *"hwk").translate(str.maketrans("ABC", "mnc")),
        "passed", "",
    ),
    "not a function.py": ("exercise_4 = 7", "error", "not-defined"),
    "empty.py": ("", "missing", ""),
    "not python.py": ("x = 1\ndef f(:\n", "error", "syntax"),
    "bytes.py": (b"\x00\xff\x10", "error", "syntax"),
    "a list.ipynb": ("[1]", "error", "unreadable"),
    "no import.py": (kernels.PLAIN, "error", "not-defined"),
    "numpy.py": (SOURCE.replace(".jit", ".jit('void(f4[:,:], f4[:,:], f4[:,:], f4, f4)')"), "passed", ""),
    "=race.py": ("\n" + edited_source({"cuda.syncthreads()  # used": "print('a,b')"}), "failed", "race"),
    "x down the rows.py": (PLAIN.replace("col, row =", "row, col ="), "passed", ""),
    "x down, and wrong.py": (WRONG_PLAIN.replace("col, row =", "row, col ="), "failed", "wrong-result"),
    "half a guard.py": (PLAIN.replace("row < C.shape[0] and ", ""), "failed", "out-of-bounds"),
    "no block index.py": (
        PLAIN.replace("cuda.grid(2)", "cuda.threadIdx.x, cuda.threadIdx.y"), "failed", "unwritten-result",
    ),
    "a global size.py": (HEAD + kernels.GLOBAL_SIZE, "failed", "out-of-bounds"),
    "jitted in its launch.py": (
        PLAIN.replace("@cuda.jit", "") + "cuda.jit(product)[(2, 2), (8, 8)](A, B, C)", "passed", "",
    ),
    "a block that only its launch shows.py": (
        BY_CONSTANT + "def main():\n    A = cuda.to_device([1.0])\n    product[9, (40, 5)](A, A, A)\nmain()",
        "passed", "",
    ),
    "adds to its own zeros.py": (ADDS_TO_C + LAUNCHED.format("cuda.to_device(0 * A)"), "passed", ""),
    "adds to garbage.py": (
        ADDS_TO_C + LAUNCHED.format("cuda.device_array_like(A)"), "failed", "wrong-result",
    ),
    # The system hands out large blocks of memory as zeros.
    "adds to np.empty.py": (ADDS_TO_C + LAUNCHED.format("np.empty((4096, 4096))"), "failed", "wrong-result"),
    "adds to an imported empty_like.py": (
        ADDS_TO_C + "from numpy import empty_like\n" + LAUNCHED.format("empty_like(A, shape=(4096, 4096))"),
        "failed", "wrong-result",
    ),
    "adds to empty under another name.py": (
        ADDS_TO_C + "import numpy as xp\n" + LAUNCHED.format("xp.empty((4096, 4096))"),
        "failed", "wrong-result",
    ),
    "adds to zeros from njit.py": (
        ADDS_TO_C + "import numba, numpy\nzeros = numba.njit(lambda: 0 * numpy.empty(9, numpy.int32))\n"
        + LAUNCHED.format("zeros()"), "passed", "",
    ),
    "np.empty in the kernel.py": (
        "import numpy as np\n" + PLAIN.replace("= total", "= total + np.empty(1)[0]"), "error", "unsupported",
    ),
    "adds to np.empty, once zeroed.py": (
        ADDS_TO_C + "import numpy\nC = numpy.empty((9, 9))\nC[:] = 0\n" + LAUNCHED.format("C"), "passed", "",
    ),
    "adds the wrong sum to zeros.py": (
        ADDS_TO_C.replace("B[i, col]", "B[0, col]") + LAUNCHED.format("0 * A"), "failed", "wrong-result",
    ),
    "a block for each cell.py": (BLOCK_A_CELL, "passed", ""),
    "a block for each cell, and wrong.py": (BLOCK_A_CELL.replace("+=", "="), "failed", "wrong-result"),
    "a block for each cell by mistake.py": (
        BLOCK_A_CELL + LAUNCHED.format("0 * A"), "failed", "unwritten-result",
    ),
    "a block for each row.py": (PLAIN.replace("grid(2)", "threadIdx.x, cuda.blockIdx.x"), "passed", ""),
    "no block width.py": (
        PLAIN.replace("grid(2)", "blockIdx.x + cuda.threadIdx.x, cuda.blockIdx.y + cuda.threadIdx.y"),
        "failed", "unwritten-result",
    ),
    "a thread for each product.py": (HEAD + THREAD_A_PRODUCT, "passed", ""),
    "b transposed.py": (
        PLAIN.replace("A, B, C", "A, B_T, C").replace("B[i, col]", "B_T[col, i]"), "error", "cannot-check",
    ),
    "n as the length of the sum.py": (
        HEAD + kernels.renamed(kernels.SIZED, "m, N, K", "m", "K", "N"), "error", "cannot-check",
    ),
    "two sizes in the places of alpha and beta.py": (
        HEAD + kernels.renamed(kernels.FLAT, "p, q", "C.size // q", "q", "p"), "error", "cannot-check",
    ),
    "a scalar that nothing explains.py": (SOURCE.replace("alpha, beta):", "what):"), "error", "cannot-check"),
    **{f"{style}.py": (HEAD + source, "passed", "") for style, (source, _) in kernels.RIGHT.items()},
    "flat and wrong.py": (HEAD + kernels.FLAT.replace("i * n", "i * k"), "failed", "out-of-bounds"),
    "square and wrong.py": (
        HEAD + kernels.RIGHT["square, with n"][0].replace("B[i, col]", "B[col, i]"), "failed", "wrong-result",
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    rows = marks_of(tmp_path_factory.mktemp("cases"), {name: case[0] for name, case in CASES.items()})
    assert len(rows) == len(CASES)
    return {row["file"].lstrip("'"): row for row in rows}


@pytest.mark.parametrize("name", CASES)
def test_each_file_gets_the_mark_that_its_own_notebook_would_give(marks, name):
    assert (marks[name]["status"], marks[name]["kind"]) == CASES[name][1:], marks[name]


def test_a_row_says_where_the_fault_is_and_how_it_was_found(marks):
    assert (marks["=race.py"]["file"], marks["=race.py"]["line"]) == ("'=race.py", "13")
    assert marks["not python.py"]["line"] == "2"
    assert marks["a later tile.ipynb"]["global_reads"] == str(35 * (18 * 2 + 21 * 2))
    assert "write `B[i, col]`" in marks["a wrong copy in a timed cell.ipynb"]["message"]
    assert "several-attempts" in marks["an ungraded scribble below.ipynb"]["warnings"]
    assert "one-block" in marks["flat, in one block.py"]["warnings"]
    assert "needs-zeroed-c" in marks["adds to its own zeros.py"]["warnings"]
    assert "cannot run np.empty" in marks["np.empty in the kernel.py"]["message"]
    assert "It uses SIDE = 1600" in marks["a global size.py"]["message"]
    assert "--scalar m=33 --scalar N=40 --scalar K=17" in marks["n as the length of the sum.py"]["message"]
    assert (
        marks["tiles counted by the grid.py"]["launch"] == "shape=(33, 17, 40), grid=(3, 3), block=(16, 16)"
    )


def test_a_kernel_beside_the_product_that_is_none_is_not_failed(tmp_path):
    add = "@cuda.jit\ndef add(x, y, out):\n    out[cuda.grid(1)] = x[0] + y[0]\n"
    assert [row["status"] for row in marks_of(tmp_path, {"a.py": PLAIN + add})] == ["passed", "error"]


def test_only_the_answer_or_the_statement_that_loops_is_stopped(tmp_path):
    files = {
        "a.py": "def exercise_4(*launch):\n    while True: pass\n" + solution("7"),
        "b.ipynb": notebook("10**10**10", solution("7")),
    }
    rows = marks_of(tmp_path, files, "--exercise", "4", "7", "--timeout", "3")
    assert [row["status"] for row in rows] == ["timeout", "passed", "missing", "passed"]


def test_what_the_lecturer_gives_is_not_guessed(tmp_path):
    files = {
        "a.py": HEAD
        + kernels.TILE_ARGUMENT.replace("tile", "q")
        .replace("q * q,", "q * q + pad,")
        .replace("q):\n    pool", "q, pad):\n    pool"),
        "b.py": HEAD + kernels.RIGHT["square, with n"][0],
        "c.py": PLAIN.replace("col, row =", "row, col ="),
    }
    options = "--kernel product --shape 17x3x9 --block 8x8 --grid 1x3 --scalar q=8 --scalar pad=3".split()
    a, b, c = marks_of(tmp_path, files, *options)
    assert (a["status"], a["launch"]) == ("passed", "shape=(17, 3, 9), grid=(1, 3), block=(8, 8), q=8, pad=3")
    assert b["status"] == "error" and "square --shape" in b["message"] and c["kind"] == "unwritten-result"


def test_shell_lines_do_not_run_and_files_go_to_a_temporary_folder(tmp_path):
    (folder := tmp_path / "class").mkdir()
    cells = [
        f"!touch {tmp_path}/ran",
        f"%%bash\ntouch {tmp_path}/ran",
        "open('mine.txt', 'w')",
        solution("7"),
    ]
    assert [row["status"] for row in marks_of(folder, {"a.ipynb": notebook(*cells)})] == ["passed"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.ipynb", "class", "class-marks.csv"]


def test_a_zip_past_the_limits_gets_a_row_and_stays_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(submissions, "MOST_ZIP_BYTES", 10_000)
    nested = zipped({"a.pdf": ""})
    for _ in range(4):
        nested = zipped({"inner.zip": nested})
    files = {
        "big.zip": zipped({"a.py": bytes(10_001)}),
        "deep.zip": nested,
        "up.zip": zipped({"../a.pdf": ""}),
    }
    big, deep, up = marks_of(tmp_path, files)
    assert "unpack it yourself" in big["message"] and "unpack it yourself" in deep["message"]
    assert up["file"] == "up.zip/a.pdf"
