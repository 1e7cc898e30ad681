"""The course in CUDA C: templates, solutions, marks, and the gains that the hints and lesson 13 promise."""

import csv
import random
import re

import nbformat
import pytest
from course.cells import NOTEBOOKS, answer

import gemmviz as gv
from gemmviz import course
from gemmviz.cli import main
from gemmviz.compiling.toolkit import has_compiler
from studies.mutants.grading import disagreement, graded, judged
from studies.mutants.in_c import cuda_mutants
from studies.notebook_kernels import CONTESTS, cuda_c_in

pytestmark = pytest.mark.skipif(not has_compiler(), reason="needs the extra compile")
MEASURED = (
    gv.load("h200-course").to_dataframe().query("layout == 'nn' or kernel == 'own'").set_index("config")
)
ON_GPU = judged("verdicts_in_c.csv")


def source_of(number, solved=True):
    notebook = CONTESTS[number].solution.notebook
    return cuda_c_in(notebook if solved else notebook.removeprefix("solutions/"))[f"exercise_{number}"]


@pytest.mark.parametrize("number", CONTESTS)
def test_a_solution_is_solved_at_the_speed_that_was_measured_and_fills_in_its_template(number):
    verdict = course.grade(gv.compile_kernel(source_of(number)))
    assert verdict.ok and "from its machine code" in repr(verdict), verdict
    assert verdict.speed.time_low < MEASURED.time[f"c-solution-{number}"] < verdict.speed.time_high
    parts = [part.strip() for line in source_of(number, False).splitlines() for part in line.split("...")]
    missing = [part for part in parts if part not in source_of(number) and not part.startswith("//")]
    assert number == "11" or missing == ["#define WIDTH 16"] * (number == "3")


def test_the_templates_that_compile_are_graded_as_their_lessons_say():
    assert course.grade(gv.compile_kernel(source_of("3", False))).faults[0].kind == "bank-conflict"
    assert course.grade(gv.compile_kernel(source_of("11", False))).speed.speedup == pytest.approx(1, abs=0.1)
    unstated = gv.compile_kernel(re.sub("// block.*", "", source_of("11", False)))
    assert "State its launch in a comment" in course.grade(unstated).faults[0].message


def test_hints_speak_of_c(capsys, monkeypatch):
    monkeypatch.setattr("gemmviz.course.grading._hints_asked", {"exercise_0": 5})
    course.hint(gv.compile_kernel(source_of("0")))
    assert not re.search(r"cuda\.|shape\[|\[\w+, \w+\]", capsys.readouterr().out)


def test_each_step_of_the_hints_and_of_lesson_13_was_measured_to_pay():
    for names in (
        ("solution-5b", "hint-runs", "solution-11"),
        ("lesson-tiled", "lesson-squares", "lesson-warp_tiles"),
    ):
        times = MEASURED.time[list(names)].to_numpy()
        assert (times[:-1] > 1.1 * times[1:]).all()
    assert (
        MEASURED.time["hint-squares"] > 0.95 * MEASURED.time["solution-5b"]
    )  # so that is no hint of its own
    assert MEASURED.time["lesson-tiled"] > 5 * MEASURED.time["lesson-warp_tiles"]
    assert 0.87 < 4096**3 / 32 / MEASURED.instructions["lesson-warp_tiles"] < 0.93


def test_the_last_question_of_lesson_13_has_the_answer_that_it_gives():
    kernel = gv.compile_kernel(cuda_c_in("13-cuda-c")["warp_tiles"].replace("(256, 2)", "(256, 4)"))
    seconds = gv.model_for("H200").predict_kernel(kernel, 4096, (32, 32), 256).time
    assert kernel.registers == 64 and kernel.spill_bytes and seconds > 3 * MEASURED.time["lesson-warp_tiles"]


def test_files_and_cells_are_marked(tmp_path):
    tiled = source_of("2").replace("exercise_2", "mine")
    host = "int main() { dim3 threads(8, 8), blocks(1); mine<<<blocks, threads>>>(0, 0, 0, 1, 1, 1); }"
    files = {
        "right.cu": source_of("1"),
        "race.CU": source_of("2").replace("__syncthreads();", "", 1),
        "blank.cu": source_of("1", False),
        "own.cu": tiled,
        "own block.cu": tiled + host,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    cells = [f"%%cuda_c\n{source_of('11', False)}", "from gemmviz import course\ncourse.grade(exercise_11)"]
    nbformat.write(
        nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)]), tmp_path / "a.ipynb"
    )
    assert main(["check", str(tmp_path), str(tmp_path / "marks.csv")]) == 0
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        marks = {
            row["file"]: (row["status"], row["kind"], row["line"], row["rank"])
            for row in csv.DictReader(file)
        }
    assert marks == {
        "a.ipynb": ("passed", "", "", "1"),
        "blank.cu": ("error", "syntax", "4", ""),
        "own block.cu": ("failed", "unwritten-shared", "14", ""),
        "own.cu": ("passed", "", "", ""),
        "race.CU": ("failed", "race", "14", ""),
        "right.cu": ("passed", "", "", ""),
    }


def test_without_the_compiler_a_speed_says_that_it_is_an_estimate(no_compiler):
    verdict = course.grade(answer("2"))
    assert verdict.speed.counted_from == "source" and "gets no rank" in repr(verdict)
    assert "100% of our solution's" in repr(verdict)


def test_each_lesson_with_a_kernel_keeps_its_template_behind_a_click():
    for number, contest in CONTESTS.items():
        text = (NOTEBOOKS / f"{contest.solution.notebook.removeprefix('solutions/')}.ipynb").read_text(
            "utf-8"
        )
        assert re.search(
            rf"<details><summary>[^<]*CUDA C</summary>[^<]*course\.grade\(exercise_{number}\)", text
        )


def test_the_verdicts_are_of_todays_mutants():
    assert len(ON_GPU) >= 500 and {*ON_GPU.index} <= cuda_mutants().keys() and (ON_GPU == "right").sum() >= 50


@pytest.mark.parametrize("name", random.Random(0).sample(sorted(ON_GPU.index), 8))
def test_grading_agrees_with_the_gpu(name):
    """A sample of what `python -m studies.mutants.grading verdicts_in_c.csv` compares."""
    assert not disagreement(cuda_mutants()[name], graded(cuda_mutants()[name]), ON_GPU[name])
