import re

import pytest
from course.cells import answer

from gemmviz import course
from gemmviz.course.kernel_exercises import KERNEL_EXERCISES

ATOMIC = "cuda.atomic.add(C, (row, col), total)"

# name: (exercise, edits to its solution, kind, words of the message)
NEAR_MISSES = {
    "x as the row": (1, {"= y, x": "= x, y"}, "uncoalesced", "bytes apart"),
    "no guard": (1, {"row < C.shape[0] and col < C.shape[1]": "True"}, "out-of-bounds", "guard"),
    "another signature": (1, {"(A, B, C)": "(A, B)"}, "cannot-check", r"takes \(A, B\)"),
    "no barriers": (2, {"cuda.syncthreads()": "pass"}, "race", "before it is written"),
    "tiles not used": (
        2,
        {"tile_b[i, x]": "(B[start + i, col] if start + i < k and col < n else float32(0))"},
        "goal-missed",
        "need 1,024",
    ),
    "only whole tiles": (
        2,
        {" if start + y < k and col < n else float32(0)": ""},
        "out-of-bounds",
        r"B\[35, 0\]",
    ),
    "the usual padding": (3, {"TILE + 2": "TILE + 1"}, "bank-conflict", "2-way"),
    "padding inside": (3, {"(TILE, WIDTH)": "(TILE, TILE + 2)"}, "will-not-compile", "constant"),
    "x and y swapped": (
        3,
        {
            "tile_b[x, y]": "tile_b[y, x]",
            "start + x, left + y": "start + y, left + x",
            "x < k and left + y": "y < k and left + x",
        },
        "uncoalesced",
        "bytes apart",
    ),
    "no block limit": (4, {"by_shared, 16)": "by_shared)"}, "wrong-result", "the block limit decides"),
    "registers of one thread": (4, {"(threads * registers)": "registers"}, "wrong-result", "register limit"),
    "divides by zero": (4, {" if shared_bytes else 16": ""}, "crash", r"\(256, 32, 0\).*ZeroDivision"),
    "no return": (4, {"return min": "min"}, "wrong-result", "gives None"),
    "reads again": (5, {"a1 * b1": "tile_a[y + 8, i] * b1"}, "goal-missed", "1.25 shared reads"),
    "plain addition": (6, {ATOMIC: "C[row, col] += total"}, "race", "another block"),
    "one part does all": (
        6,
        {"range(part, A.shape[1], 4)": "range(A.shape[1] * (part == 0))"},
        "goal-missed",
        "32 times",
    ),
    "least power": (7, {"seconds * watts": "watts"}, "wrong-result", "J"),
    "no deadline": (7, {" if seconds <= deadline": ""}, "wrong-result", "in time"),
    "splits the runs": (
        8,
        {"shape in chosen for shape in shapes": "i % 5 == 0 for i in range(len(shapes))"},
        "wrong-result",
        "both sides",
    ),
    "tests nothing": (8, {"distinct[::5]": "[]"}, "wrong-result", "holds out 0 of"),
    "gives the shapes": (
        8,
        {"[shape in chosen for shape in shapes]": "chosen"},
        "wrong-result",
        "True or False",
    ),
}


@pytest.mark.parametrize("number", range(1, 9))
def test_the_solution_passes_and_the_blank_gets_a_hint(number):
    solved, blank = (course.grade(answer(number, folder=folder)) for folder in ("solutions", ""))
    assert solved.ok and repr(solved).startswith("Solved"), solved
    assert not blank.ok and "Hint: " in repr(blank)
    assert blank.faults[0].kind == ("bank-conflict" if number == 3 else "blank")
    if solved.report is not None:
        assert [found.kind for found in solved.report.findings] == ["needs-zeroed-c"] * (number == 6)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_told_why(name):
    number, edits, kind, words = NEAR_MISSES[name]
    verdict = course.grade(answer(number, edits))
    assert not verdict and verdict.faults[0].kind == kind, verdict
    assert re.search(words, verdict.faults[0].message), verdict


@pytest.mark.parametrize(
    ("number", "edits"),
    [
        (3, {"TILE + 2": "TILE + 6"}),
        (5, {"sums[0, 0] = sums[0, 1] = sums[1, 0] = sums[1, 1] = 0": "sums[...] = 0"}),
        (6, {"range(part, A.shape[1], 4)": "range(part * A.shape[1] // 4, (part + 1) * A.shape[1] // 4)"}),
        (
            8,
            {"return [shape in chosen for shape in shapes]": "return (int(s in chosen) for s in shapes)"},
        ),
    ],
)
def test_other_right_answers_pass(number, edits):
    assert course.grade(answer(number, edits)).ok


@pytest.mark.parametrize("given", [None, len, lambda: 0])
def test_only_exercises_are_graded(given):
    with pytest.raises(ValueError, match="exercise_1 to exercise_8"):
        course.grade(given)


@pytest.mark.parametrize("number", KERNEL_EXERCISES)
def test_a_solution_compiles_for_a_gpu_in_float32(number):
    pytest.importorskip("numba_cuda", reason="compiling needs numba-cuda")
    from gemmviz.kernels.compiler import to_ptx
    from gemmviz.kernels.ladder import array_signature

    signature = array_signature(KERNEL_EXERCISES[number].layout, packed=True)[:3]
    ptx = to_ptx(answer(number), signature, (7, 5), (256,))
    assert ".f32" in ptx and ".f64" not in ptx
