"""A lecturer's own assignment, from the hand-out to the files that hand the marks on."""

import csv
import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from course import homework_class as answers
from course.cells import answer, run_cell
from course.homework_class import ASSIGNMENT, HEAD
from course.messy_class import solution
from course.right_answers import RIGHT

from gemmviz import course
from gemmviz.cli import main
from gemmviz.compiling.toolkit import has_compiler
from gemmviz.course.lessons import EXERCISES
from gemmviz.course.marking.students import Student, owners_of

HOMEWORK = runpy.run_path(ASSIGNMENT / "homework.py")
TRANSPOSING, RECTIFYING = HOMEWORK["transposing"], HOMEWORK["rectifying"]
needs_a_compiler = pytest.mark.skipif(not has_compiler(), reason="needs the extra compile")


def graded(source, exercise):
    return course.grade(run_cell(HEAD + source, {})[exercise.name], exercise)


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_manual_shows_the_example_as_it_is():
    page = (ASSIGNMENT.parents[1] / "docs" / "assignments.md").read_text("utf-8")
    assert all(file.read_text("utf-8") in page for file in ASSIGNMENT.glob("*.py"))


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        (answers.DIRECT, "uncoalesced", "does not allow that warning"),
        (
            answers.TRANSPOSE.replace("tile[x, y]", "-tile[x, y]"),
            "wrong-result",
            r"T\[0, 0\] holds .* 1,536 of",
        ),
        (answers.TRANSPOSE.replace("if left + y <", "if 0 < left + y <"), "wrong-result", "holds nan"),
        (answers.TRANSPOSE.replace(" and top + x < T.shape[1]", ""), "out-of-bounds", r"shape=\(21, 37\)"),
        (answers.TRANSPOSE.replace("    cuda.syncthreads()\n", ""), "race", "same call with course.hint"),
        (answers.TRANSPOSE.replace("@cuda.jit", ""), "will-not-compile", "put @cuda.jit"),
        (answers.TRANSPOSE.replace("(A, T)", "(A)"), "cannot-check", "gets 2 arguments for A"),
    ],
    ids=lambda value: value[:12].strip(),
)
def test_a_wrong_answer_is_told_why(source, kind, words):
    verdict = graded(source, TRANSPOSING)
    assert verdict.faults[0].kind == kind and re.search(words, repr(verdict)), verdict


def test_a_goal_and_a_hidden_shape_fail_a_kernel_that_is_right_otherwise():
    assert repr(graded(answers.TRANSPOSE, TRANSPOSING)).startswith("Solved.")
    assert "must use shared memory" in repr(graded(answers.DIRECT, replace(TRANSPOSING, forbidden=[])))
    hidden = graded(answers.ONLY_SHORT, replace(TRANSPOSING, hidden_shapes=[(67, 3)]))
    assert graded(answers.ONLY_SHORT, TRANSPOSING) and not hidden and "67" not in repr(hidden)


def test_a_time_is_a_goal(no_compiler):
    quick, slow = (graded(source, RECTIFYING) for source in (answers.RELU, answers.SLOW_RELU))
    assert quick.speed.time < 0.005 and "2048×2048×2048" in repr(quick) and "solution" not in repr(quick)
    assert "must take at most 5 ms" in repr(slow)


def test_a_vector_sum_of_integers_must_be_exact_and_each_output_counts():
    summing = course.Exercise(
        "add",
        [(70,)],
        lambda n: (3, 32),
        arguments=lambda random, n: (random.integers(10**6, size=n), np.full(n, -1), np.full(1, 0)),
        result=lambda x, out, total: (x + x, x.sum()),
    )
    source = """
@cuda.jit
def add(x, out, total):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i] + x[i]
        cuda.atomic.add(total, 0, x[i])
"""
    assert graded(source, summing)
    assert "out[0] holds" in repr(graded(source.replace("+ x[i]", "+ x[i] + 1"), summing))
    assert "total[0] holds" in repr(graded(source.replace("0, x[i]", "0, 1"), summing))


def test_a_product_and_a_challenge_of_ones_own_are_graded_as_the_lessons_are(no_compiler):
    product = course.Exercise("relu_product", [(16, 16, 16)], RECTIFYING.launch)
    plain = answers.RELU.replace("max(total, float32(0))", "total")
    assert graded(plain, product) and not graded(answers.RELU, product)
    assert not graded(plain.replace("range(A.shape[1])", "range(16)"), product)  # on a shape of its own
    entry = plain + "def entry(m, n, k):\n    return relu_product, ((n + 15) // 16, (m + 15) // 16), (16, 16)"
    small, large = (graded(entry, course.Exercise("entry", timed=(n, n, n))).speed for n in (512, 1024))
    assert large.time == pytest.approx(8 * small.time, rel=0.3)


def test_the_lessons_exercises_are_such_records():
    assert course.grade(answer("7"), replace(EXERCISES["exercise_7"], points=3))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "my kernel"}, "a name"),
        ({"shapes": (32, 48)}, "shapes that are tuples"),
        ({"shapes": []}, "both shapes and a launch"),
        ({"launch": None}, "both shapes and a launch"),
        ({"result": None}, "both arguments and a result"),
        ({"most_seconds": 1}, "a timed shape"),
        ({"forbidden": "uncoalesced"}, "a list of forbidden"),
        ({"hints": "Think."}, "a list of hints"),
    ],
)
def test_a_bad_exercise_is_refused(changes, words):
    with pytest.raises(ValueError, match=f"needs {words}"):
        replace(TRANSPOSING, **changes)


def test_an_answer_under_another_name_is_refused():
    with pytest.raises(ValueError, match="must be called transpose"):
        course.grade(answer("7"), TRANSPOSING)


@pytest.mark.parametrize(
    "owners",
    [
        {
            "roe_LATE_12_345_a-1.py": (("roe", "12", ""), "a-1.py"),
            "roe_13_346_w.zip/a.py": (("roe", "13", ""), "w.zip/a.py"),
        },
        {"A B_7_assignsubmission_file_/x/a.py": (("A B", "", "7"), "x/a.py")},
        {
            "all/A_B_7_assignsubmission_file/a.py": (("A_B", "", "7"), "a.py"),
            "all/C_8_assignsubmission_file_b.cu": (("C", "", "8"), "b.cu"),
        },
        {
            "lab_2_2026_a.py": (("lab_2_2026_a", "", ""), "lab_2_2026_a.py"),
            "lab_2_2026_b.py": (("lab_2_2026_b", "", ""), "lab_2_2026_b.py"),
        },
        {
            "a.b/mm_16_16_x.py": (("a.b", "", ""), "mm_16_16_x.py"),
            "c.zip/mm_16_32_x.py": (("c", "", ""), "mm_16_32_x.py"),
        },
        {
            "all/a.b.py": (("a.b", "", ""), "a.b.py"),
            "all/a.c.ipynb.json": (("a.c", "", ""), "a.c.ipynb.json"),
        },
        {
            "one/a_1_2_x.py": (("a", "1", ""), "x.py"),
            "one/b_3_4_x.py": (("b", "3", ""), "x.py"),
            "two/x.py": (("two", "", ""), "x.py"),
        },
    ],
)
def test_whose_a_file_is(owners):
    assert list(owners_of(list(owners))) == [(Student(*who), name) for who, name in owners.values()]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A part of what `python benchmarks/class_speed.py` marks."""
    folder, (export, expected) = tmp_path_factory.mktemp("class"), answers.export(len(answers.WORK))
    (folder / "export.zip").write_bytes(export)
    options = {"assignment": ASSIGNMENT / "marking.py", "gradebook": "grades.csv", "feedback": "pages"}
    paths = [f"--{name}={folder / path}" for name, path in options.items()]
    assert main(["check", str(folder / "export.zip"), str(folder / "marks.csv"), *paths]) == 0
    return folder, expected


@needs_a_compiler
def test_each_student_gets_the_expected_points(marked):
    folder, expected = marked
    rows = rows_in(folder / "grades.csv")
    assert answers.points_in(rows) == expected and len(rows) == len(expected)
    assert all(float(row["Grade"]) == float(row["transpose"]) + float(row["relu_product"]) for row in rows)


@needs_a_compiler
def test_the_table_has_the_columns_that_canvas_and_moodle_require(marked):
    columns = list(rows_in(marked[0] / "grades.csv")[0])
    assert columns[:7] == "Student,ID,SIS User ID,SIS Login ID,Section,transpose,relu_product".split(",")
    assert {"Identifier", "Grade", "Last modified (grade)"} < set(columns)


@needs_a_compiler
def test_a_page_holds_its_own_students_work_alone_and_no_hidden_shape(marked):
    folder, expected = marked
    pages = {int(path.stem[-4:]): path.read_text("utf-8") for path in (folder / "pages").iterdir()}
    assert pages.keys() == expected.keys()
    for number, page in pages.items():
        assert (
            set(re.findall(r"_(7\d{3})_", page)) <= {str(number)} and f"{sum(expected[number])} of 10" in page
        )
    assert "not in the hand-out" in pages[7003] and "at most 5 ms" in pages[7003] and "67" not in pages[7003]


def test_names_and_messages_stay_text(tmp_path):
    (work := tmp_path / "class").mkdir()
    name, words = "=1+<img src=x onerror=alert(1)>", "<script>alert(2)</script>"
    (work / f"{name}.py").write_text(f"def exercise_7(*given):\n    raise ValueError({words!r})")
    (work / "plain.py").write_text(solution("7"))
    assert main(["check", str(work), f"--gradebook={work / 'g.csv'}", f"--feedback={work / 'pages'}"]) == 0
    assert [(row["Student"], row["exercise_7"]) for row in rows_in(work / "g.csv")] == [
        (f"'{name}", "0"),
        ("plain", "1"),
    ]
    page = BeautifulSoup((work / "pages" / f"{name}.html").read_text("utf-8"), "html.parser")
    assert name in page.h1.text and words in page.p.text and not page.select("img, script")


@needs_a_compiler
def test_gradescope_gets_scores_and_a_leaderboard_for_one_students_files(tmp_path):
    (work := tmp_path / "submission").mkdir()
    (work / "a.py").write_text(HEAD + RIGHT["11"]["no tiles, in a flat grid"])
    (work / "b.py").write_text(solution("7"))
    assert (
        main(["check", str(work), f"--gradescope={tmp_path / 'r.json'}", "--exercise", "4", "7", "11"]) == 0
    )
    results = json.loads((tmp_path / "r.json").read_bytes())
    assert [(test["score"], test["max_score"]) for test in results["tests"]] == [(0, 1), (1, 1), (1, 1)]
    (place,) = results["leaderboard"]
    assert place["order"] == "asc" and 15 < place["value"] < 60 and place["name"] == "exercise_11 (ms)"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("x = 1", [], "has none"),
        ("1 / 0", [], "cannot be run: ZeroDivisionError"),
        (None, ["--exercise", "2"], "names its own exercises"),
        (None, ["--block", "8x8"], "fixes its own launch"),
        (None, ["--gradebook", "mine.py"], "--force"),
        (None, ["--feedback", "."], "name a new folder"),
    ],
)
def test_a_bad_assignment_or_output_is_refused(tmp_path, monkeypatch, capsys, source, options, words):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(source or (ASSIGNMENT / "homework.py").read_text("utf-8"), "utf-8")
    assert main(["check", ".", "--assignment", "mine.py", *options]) == 1
    assert words in capsys.readouterr().err
