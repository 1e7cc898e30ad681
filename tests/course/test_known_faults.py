"""Wrong answers that were once passed, right ones that were failed, and messages that misled."""

import re
import shutil
import time
from pathlib import Path

import pytest
from checker import course_kernels as kernels
from checker.lesson_kernels import TILED, check_cell
from course.cells import answer
from course.messy_class import HEAD, notebook, slipped, solution
from course.right_answers import COPY_B, RIGHT
from course.test_grading import graded
from course.test_marking import PLAIN, marks_of

import gemmviz as gv
from gemmviz import course

CASES = Path(__file__).with_name("cases")
FAULTS = {
    "wrong-adds-to-garbage.py": ("wrong-result", "clear C first"),
    "wrong-challenge-drops-tail.py": ("wrong-result", "the loop ends early"),
    "wrong-challenge-half-tiles.py": ("wrong-result", "tile_a holds float16"),
    "wrong-challenge-never-advances.py": ("wrong-result", r"No thread reads A\[0, 32\]"),
    "wrong-challenge-skips-copies.py": ("wrong-result", r"No thread reads A\[0, 32\]"),
    "wrong-no-decorator.py": ("will-not-compile", "put @cuda.jit above it"),
    "wrong-one-block-wide.py": ("unwritten-result", r"C\[0, 32\]"),
    "wrong-own-block.py": ("launch-limit", "4,096 threads"),
    "wrong-own-grid.py": ("unwritten-result", "96 threads in x"),
    "wrong-plain-helper.py": ("will-not-compile", "above `def mul`"),
    "wrong-rounded-split.py": ("wrong-result", "sum only the first"),
    "wrong-short-loop.py": ("wrong-result", r"B.shape\[0\]"),
    "chained_read.py": ("out-of-bounds", r"reads A\[33\]"),
    "integer_tiles.py": ("wrong-result", "near holds int32, which drops the fractions"),
    "one_block_early_return.py": ("divergent-barrier", "has left"),
    "slow_verdict_fixed_depth.py": ("out-of-bounds", "DEPTH = 160"),
}
LAUNCH = "import numpy as np\nA, C = np.ones(({0}, {0})), np.zeros(({0}, {0}))\nproduct[{1}](A, A, C)\n"
SPLIT = solution("6").partition("course.grade")[0].replace("exercise_6", "product")
FORGED = notebook(slipped("7")).replace('"outputs": []', '"execution_count": 1, "outputs": ["Solved."]')
OWN = {
    "a large launch.py": (PLAIN + LAUNCH.format(1000, "(63, 63), (16, 16)"), ""),
    "a large launch, rounded down.py": (
        PLAIN + LAUNCH.format(1000, "(62, 62), (16, 16)"),
        "unwritten-result",
    ),
    "wrong only when large.py": (
        PLAIN.replace("range(A.shape[1])", "range(min(A.shape[1], 900))")
        + LAUNCH.format(1000, "(63, 63), (16, 16)"),
        "wrong-result",
    ),
    "a warm-up first.py": (PLAIN + LAUNCH.format(64, "1, 1") + "product[(4, 4), (16, 16)](A, A, C)", ""),
    "one thread for all of C.py": (PLAIN + LAUNCH.format(64, "1, 1"), "unwritten-result"),
    "its own parts of k.py": (SPLIT + LAUNCH.format(16, "(2, 2, 4), (8, 8)"), ""),
    "cleared by another kernel.py": (
        f"{SPLIT}import numpy as np\nA, C = np.ones((16, 16)), cuda.device_array((16, 16))\n"
        "cuda.jit(lambda C: None)[1, 1](C)\nproduct[(2, 2, 4), (8, 8)](A, A, C)",
        "",
    ),
    "a shared shape from an argument.py": (
        HEAD + kernels.TILE_ARGUMENT.replace("array(0,", "array(tile,"),
        "crash",
    ),
    "a device function.py": (
        solution("1").replace("@cuda.jit", "@cuda.jit(device=True)"),
        "will-not-compile",
    ),
    "a forged output.ipynb": (FORGED, "wrong-result"),
}


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for path in CASES.glob("*/*.*"):
        shutil.copy(path, folder)
    rows = marks_of(folder, {name: source for name, (source, _) in OWN.items()})
    return {row["file"]: row for row in rows if row["function"] != "<lambda>"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_submission_fails_for_its_own_reason(marks, name):
    row, (kind, words) = marks[name], FAULTS[name]
    assert (row["status"], row["kind"], row["rank"]) == ("failed", kind, ""), row
    assert re.search(words, row["message"]), row


@pytest.mark.parametrize("name", [path.name for path in sorted(CASES.glob("*/right-*"))])
def test_a_right_submission_passes_and_its_cell_is_named(marks, name):
    assert (marks[name]["status"], marks[name]["cell"]) == ("passed", "2" * name.endswith("ipynb"))
    assert ("saved-order" in marks[name]["warnings"]) == (name == "right-constant-set-below.ipynb")


@pytest.mark.parametrize("name", OWN)
def test_the_students_own_launch_is_believed(marks, name):
    assert (marks[name]["status"], marks[name]["kind"]) == (
        "failed" if OWN[name][1] else "passed",
        OWN[name][1],
    )


def test_the_findings_of_the_odd_kernels_are_where_their_faults_are(marks):
    assert marks["integer_tiles.py"]["source"].startswith("near = cuda.shared.array")
    assert "one-block" in marks["one_block_early_return.py"]["warnings"]


def test_the_lecturers_launch_takes_the_place_of_the_students(tmp_path):
    for name in ("wrong-own-block.py", "wrong-own-grid.py", "wrong-adds-to-garbage.py"):
        shutil.copy(CASES / "submissions" / name, tmp_path)
    assert [row["status"] for row in marks_of(tmp_path, None, "--block", "16x16")] == ["passed"] * 3


@pytest.mark.parametrize(
    ("file", "name", "side"),
    [("chained_read.py", "rows_of_rows", 16), ("slow_verdict_fixed_depth.py", "fixed_depth", 32)],
)
def test_an_index_out_of_bounds_is_the_only_error_and_is_found_quickly(file, name, side):
    exec(compile((CASES / "kernels" / file).read_text(), CASES / "kernels" / file, "exec"), scope := {})
    began = time.process_time()
    findings = gv.check(scope[name], (33, 17, 40), (2, 3), (side, side)).findings
    assert [found.kind for found in findings if found.severity == "error"] == ["out-of-bounds"]
    assert time.process_time() - began < 3


def test_grade_refuses_a_function_that_is_no_kernel():
    assert course.grade(answer("1", {"@cuda.jit\n": ""})).faults[0].kind == "will-not-compile"
    entry = RIGHT["11"]["no tiles, in a flat grid"].replace("@cuda.jit\n", "")
    assert course.grade(answer("11", entry)).faults[0].kind == "will-not-compile"


def test_tiles_larger_than_the_block_are_told_its_size():
    assert (
        "The block is 16×16 threads, and tile_a is 32×32"
        in graded("2", {"TILE = 16": "TILE = 32"}).faults[0].message
    )


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (COPY_B, "tile_b[y, x] = B[row, start + x] if row < m and start + x < k else float32(0)"),
        (COPY_B, "tile_b[y, x] = A[row, start + x] if row < m and start + x < k else float32(0)"),
        ("tile_b[i, x]", "tile_b[y, i]"),
        ("col, row = cuda.grid(2)", "row, col = cuda.grid(2)"),
    ],
)
def test_a_slip_in_lesson_2_is_named_on_its_line(right, wrong):
    (found,) = graded("2", {right: wrong}).faults
    assert wrong in found.source and "C came out right" in found.message, found


def test_lesson_0_is_told_that_a_has_one_column():
    (found,) = graded("0", {"A[row, 0] * B[0, col]": "A[row, col] * B[row, col]"}).faults
    assert "A has one column" in found.message and "guard" not in found.message


def test_padding_is_advised_for_a_wide_tile_and_cures_it():
    def conflicts(width):
        edits = {
            "tile_b = cuda.shared.array((TILE, TILE)": f"tile_b = cuda.shared.array((TILE, {width})",
            "        tile_b[y, x] =": "        for j in range(8): tile_b[y, x + 16 * j] =",
            "tile_b[i, x]": "tile_b[i, 8 * x] * 0 + tile_a[y, i] * tile_b[i, x]",
        }
        return [f.message for f in check_cell(TILED, edits, (16, 16, 32), 16).findings if f.line == 11]

    assert "pad tile_b" in conflicts(128)[0] and conflicts(144) == []


def test_the_t4_keeps_no_shared_memory_for_the_system():
    verdict = graded("4", {"65536 // shared_bytes": "65536 // (shared_bytes + 1024)"})
    assert not verdict and "shared memory limit" in verdict.faults[0].message
    lesson = (gv.resources.bundled("notebooks") / "04-occupancy.ipynb").read_text("utf-8")
    assert "T4 keeps no shared memory" in lesson and "256 bytes" in lesson
    assert gv.occupancy("T4", 32, 32, 16384).blocks_per_sm == 4
    assert (
        gv.occupancy("T4", 32, 32, 21760).blocks_per_sm == 3 > gv.occupancy("T4", 32, 32, 21761).blocks_per_sm
    )
