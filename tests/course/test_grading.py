import re

import pytest
from course.cells import answer, run_cell
from course.right_answers import RIGHT
from course.wrong_answers import WRONG

from gemmviz import course
from gemmviz.course import grading
from gemmviz.course.grading import grade_as
from gemmviz.course.hints import HINTS
from gemmviz.course.lessons import EXERCISES, NUMBERS


def graded(number, edits=None, folder="solutions"):
    """As the marker does, with no time."""
    function = answer(number, edits, folder)
    return grade_as(EXERCISES[f"exercise_{number}"], getattr(function, "py_func", function))


def each(answers):
    return pytest.mark.parametrize(("number", "style"), [(n, style) for n in answers for style in answers[n]])


def test_every_exercise_has_three_right_answers_and_five_wrong_ones():
    assert all(len(RIGHT[number]) >= 3 and len(WRONG[number]) >= 5 for number in NUMBERS)


@pytest.mark.parametrize("number", NUMBERS[:-1])
def test_the_solution_passes_with_no_warning(number):
    solved = graded(number)
    assert solved.ok and repr(solved) == "Solved.", solved


@each(RIGHT)
def test_a_right_answer_passes(number, style):
    verdict = graded(number, RIGHT[number][style])
    assert verdict.ok and "needs-zeroed-c" not in repr(verdict), verdict
    if style == "adjacent cells":  # the compiler merges such reads
        assert "bank-conflict" not in repr(verdict)


@each(WRONG)
def test_a_wrong_answer_is_told_why(number, style):
    edits, kind, words = WRONG[number][style]
    verdict = graded(number, edits)
    assert not verdict and verdict.faults[0].kind == kind, verdict
    assert re.search(words, verdict.faults[0].message), verdict


@pytest.mark.parametrize("number", NUMBERS[:-1])
def test_an_untouched_exercise_gives_nothing_away(number):
    blank = graded(number, folder="")
    assert blank.faults[0].kind == ("bank-conflict" if number == "3" else "blank")
    assert repr(blank).endswith(f"Run course.hint(exercise_{number}) in a new cell.")
    assert HINTS[f"exercise_{number}"][0][:30] not in repr(blank)
    assert not re.search(r"\b18\b|by 2\b|\+ 2\b", blank.faults[0].message)


def test_hints_come_one_at_a_time(capsys, monkeypatch):
    monkeypatch.setattr(grading, "_hints_asked", grading.Counter())
    for shown in (1, 2, 3, 3):
        course.hint(answer("1", folder=""))
        printed = " ".join(capsys.readouterr().out.split())
        assert [words in printed for words in HINTS["exercise_1"]] == [n < shown for n in range(3)]
        assert ("again" in printed) == (shown < 3)


@pytest.mark.parametrize("call", [course.grade, course.hint])
@pytest.mark.parametrize("given", [None, len, lambda: 0])
def test_only_exercises_are_graded(call, given):
    with pytest.raises(ValueError, match="exercises are 0, 1, 2"):
        call(given)


PASTED = """
@cuda.jit(device=True)
def helper(x):
    return x
@cuda.jit
def {}(A, B, C):
    helper(0)
"""
FIND = "kernel = course.kernel_in_this_cell()"


def test_the_pasted_kernel_is_found_under_any_name_and_not_an_older_one():
    scope = run_cell("from numba import cuda\nfrom gemmviz import course", {})
    for name in ("mine", "matmul", "mine"):
        assert run_cell(PASTED.format(name) + FIND, scope)["kernel"] is scope[name]
    with pytest.raises(ValueError, match="defines no kernel"):
        run_cell(FIND, scope)
    with pytest.raises(ValueError, match="defines one and two"):
        run_cell(PASTED.format("one") + PASTED.format("two") + FIND, scope)


@pytest.mark.parametrize("number", [n for n in NUMBERS if EXERCISES[f"exercise_{n}"].launch])
def test_a_solution_compiles_with_numba_alone_in_float32(number):
    pytest.importorskip("numba_cuda", reason="compiling needs numba-cuda")
    from gemmviz.kernels.compiler import to_ptx
    from gemmviz.kernels.ladder import array_signature

    signature = array_signature(EXERCISES[f"exercise_{number}"].layout, packed=True)[:3]
    ptx = to_ptx(answer(number), signature, (7, 5), (256,))
    assert ".f32" in ptx and ".f64" not in ptx
