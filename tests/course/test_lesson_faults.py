"""Faults that the lessons had, each with its right answer."""

import math
import re
import sys

import pytest
from course.cells import LESSONS, answer, cells, code_cells, run_cell
from course.messy_class import solution
from course.right_answers import RIGHT
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gemmviz as gv
from gemmviz import course, views
from gemmviz.cli import lab, main
from gemmviz.course.speed import LADDER


def test_cell_or_zero_is_usable_in_lesson_2(no_compiler):
    own = "B[start + y, col] if start + y < k and col < n else float32(0)"
    cell = solution("2").replace(own, "cell_or_zero(B, start + y, col)")
    assert "cell_or_zero" in cell and course.grade(
        run_cell(cell, run_cell(code_cells(2)[0], {}))["exercise_2"]
    )


def test_the_first_lesson_explains_the_words_of_its_score(no_compiler):
    prose, score = " ".join(cells(LESSONS[0], "markdown")), repr(course.grade(answer("0")))
    assert all(f"({unit})" in prose for unit in re.findall(r"\d (\w?[sJ])\b", score)) and "mJ" in score
    assert all(f"`{rung}`" in prose for rung in LADDER) and "A **warning**" in prose


def test_a_warning_that_fails_an_exercise_says_so():
    lines = repr(course.grade(answer("3", folder=""))).splitlines()
    assert lines[1].startswith("warning") and "This exercise does not allow that warning." in lines


def test_the_next_day_opens_on_what_is_solved_and_the_best_times(tmp_path, monkeypatch, no_compiler):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", dict(lab.os.environ))
    monkeypatch.setattr(
        "gemmviz.cli._server.serve", lambda options: opened.append(options[-1].split("/")[-1])
    )
    assert course.grade(answer("7")) and not [*tmp_path.iterdir()]  # outside a copy of the course
    main(["lab", "."])
    best, slower = course.grade(answer("1")), course.grade(answer("1", RIGHT["1"]["sums in C"]))
    assert slower and course.grade(answer("7")) and not course.grade(answer("2", folder=""))
    main(["lab", "."])
    assert opened == ["00-start-here.ipynb", "progress.md"]
    rows = re.findall(
        r"\| (\w+) \| \[.*\]\((.*)\) \| (.*) \| (.*) \|", (tmp_path / "progress.md").read_text("utf-8")
    )
    solved = {number: time for number, _, state, time in rows if "yes" in state}
    assert solved == {"1": f"{1e3 * best.speed.time:.3g} ms", "7": ""} and len(rows) == 11
    assert all(f"course.grade(exercise_{n})" in (tmp_path / link).read_text("utf-8") for n, link, *_ in rows)


@pytest.mark.parametrize("slip", [("def mine(A, B, C):", "def mine(A, B, C)"), ("@cuda.jit", "@cuda.git")])
def test_notebook_9_predicts_nothing_after_a_paste_that_does_not_run(slip, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a shell replaces
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    start, paste, predict, *_ = code_cells(9)
    assert shell.run_cell(start).success and shell.run_cell(paste).success and shell.user_ns["report"].ok
    assert not shell.run_cell(paste.replace(*slip)).success and shell.run_cell(predict).success
    printed = capsys.readouterr().out
    assert "Mend the fault above first" in printed and "Predicted" not in printed


def test_lesson_8s_product_multiplies_out(capsys):
    scope = {"views": views, "math": math}
    for cell in (cell for cell in code_cells(8) if "neither, small" in cell):
        run_cell(cell, scope)
    *factors, product = re.search(r"(\S+) ms × (\S+) × (\S+) = (\S+) ms", capsys.readouterr().out).groups()
    assert f"{math.prod(map(float, factors)):.2f}" == product


def test_a_kernel_with_no_tensor_cores_shows_none_as_busy():
    assert "Tensor" not in views.waterfall(gv.model_for("H200"), config="tiled-8", versus="tiled-16").text
