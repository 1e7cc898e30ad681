"""Every kernel exercise ends in a speed, and the speed is true."""

import csv
import shutil
from functools import cache

import pytest
import xarray as xr
from course.cells import NOTEBOOKS, answer, code_cells, run_cell
from course.right_answers import RIGHT
from course.wrong_answers import WRONG

import gemmviz as gv
from gemmviz import course
from gemmviz.cli import main
from gemmviz.course.speed import LADDER, SOLUTION, START, YOURS, limit_of
from gemmviz.gpu.build import build, compiler_versions
from gemmviz.kernels.variant import packed_operands, variant_for
from studies.course import plan
from studies.notebook_kernels import CONTESTS, start_and_solution
from studies.student_kernels.shared import make_cells

each_contest = pytest.mark.parametrize("number", CONTESTS)


@cache
def rows():
    return gv.load("h200-course").to_dataframe().query("experiment == 'exercises'").set_index("config")


@cache
def solved(number):
    """The verdict that the solution's notebook shows."""
    scope = {}
    for cell in code_cells(int(number.rstrip("b")), "solutions"):
        run_cell(
            cell.replace(f"course.grade(exercise_{number})", f"verdict = course.grade(exercise_{number})"),
            scope,
        )
        if "verdict" in scope:
            return scope["verdict"]


@pytest.mark.parametrize("number", ["4", "7", "8"])
def test_a_solution_that_is_no_kernel_has_no_speed(number):
    assert solved(number).ok and solved(number).speed is None


@each_contest
def test_the_solution_is_faster_than_the_start_as_measured_and_as_predicted(number):
    start, solution = (rows().loc[name] for name in start_and_solution(CONTESTS[number]))
    assert (solution.m, solution.n, solution.k, solution.layout) == (start.m, start.n, start.k, start.layout)
    least = 1.1 if number == "3" else 1.25
    assert start.time / solution.time >= least and solved(number).speed.speedup >= least


@each_contest
def test_the_lesson_names_the_shape_that_was_measured(number):
    contest, row = CONTESTS[number], rows().loc[f"solution-{number}"]
    lesson = (NOTEBOOKS / f"{contest.solution.notebook.removeprefix('solutions/')}.ipynb").read_text("utf-8")
    assert f"{row.m}×{row.n}×{row.k}" in lesson and f"{row.m}×{row.n}×{row.k}" in repr(solved(number))
    assert row.layout == contest.layout and (row.layout == "nn" or "in layout `nt`" in lesson)


@each_contest
def test_the_prediction_agrees_with_the_gpu_in_time_energy_and_limit(number):
    speed, row = solved(number).speed, rows().loc[f"solution-{number}"]
    assert speed.time_low < row.time < speed.time_high
    assert speed.energy == pytest.approx(row.power * row.power_time, rel=0.3)
    pipe = row.l1_busy / (row.shared_wavefronts + row.global_wavefronts)
    shares = {f"{unit}_busy": row[f"{unit}_busy"] for unit in ("issue", "l2", "dram")}
    shares |= {f"{space}_busy": pipe * row[f"{space}_wavefronts"] for space in ("shared", "global")}
    assert speed.limit == limit_of(xr.Dataset(shares))


@each_contest
def test_the_verdict_places_the_answer_on_the_ladder(number):
    verdict = solved(number)
    names = [rung.name for rung in verdict.speed.ladder]
    assert set(names) == {*LADDER, START, SOLUTION, YOURS} and names.index(START) < names.index(YOURS)
    assert names[names.index(YOURS) - 1] == SOLUTION and "100% of our solution's" in repr(verdict)
    assert all(
        words in repr(verdict) for words in ("Predicted for an H200", "energy", "▶ yours", "limits it")
    )


def test_a_clumsier_answer_is_predicted_slower():
    clumsy = course.grade(answer("1", RIGHT["1"]["sums in C"])).speed
    assert clumsy.time > 1.5 * solved("1").speed.time
    names = [rung.name for rung in clumsy.ladder]
    assert names[2] == YOURS and set(names[3:5]) == {SOLUTION, "coalesced"}  # which are the same code


def test_the_challenge_does_not_warn_of_stores_that_cost_little():
    assert "uncoalesced" not in repr(solved("11"))


def test_the_line_behind_the_limit_is_quoted():
    assert repr(solved("2")).endswith("> total += tile_a[y, i] * tile_b[i, x]")


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("C[row, col] =", "C[row, col + (row > 999)] =", "out-of-bounds"),
        ("B[i, col]", "B[i % 2048, col]", "wrong-result"),
        ("row < C.shape[0]", "row < min(C.shape[0], 1024)", "unwritten-result"),
    ],
)
def test_an_answer_that_is_wrong_only_at_the_timed_size_is_not_solved(old, new, kind):
    verdict = course.grade(answer("1", {old: new}))
    assert verdict.speed is None and verdict.faults[0].kind == kind and "4096" in verdict.launch


def test_an_entry_whose_sums_must_spill_is_slower_than_the_solution():
    def seconds(side):
        kernel, blocks = make_cells(16 * side, 16 * side, 8, side, side, True), 4096 // (16 * side)
        return gv.model_for("H200").predict_kernel(kernel, 4096, (blocks, blocks), (16, 16)).time.item()

    assert seconds(16) > 2 * seconds(8)


def test_the_notebooks_kernels_still_compile_to_the_code_that_was_measured():
    pytest.importorskip("numba_cuda")
    if not rows().compiler.iloc[0].startswith(compiler_versions()):
        pytest.skip("the rows were measured with another compiler")
    cases = [case for case in plan() if case.experiment == "exercises"]
    variants = [variant_for(c.config, c.problem, packed_operands(c.problem), (9, 0)) for c in cases]
    hashes = {
        c.config.name: build(v).kernel_hash + c.config.launch for c, v in zip(cases, variants, strict=True)
    }
    assert hashes == rows().kernel_hash.to_dict()


def test_a_class_is_ranked_by_its_predicted_times(tmp_path):
    shutil.copy(NOTEBOOKS / "11-challenge.ipynb", tmp_path / "tiles.ipynb")
    entries = {"flat.py": RIGHT["11"]["no tiles, in a flat grid"], "short.py": WRONG["11"]["a short sum"][0]}
    for name, source in entries.items():
        (tmp_path / name).write_text(f"from numba import cuda, float32\n{source}")
    assert main(["check", str(tmp_path), str(tmp_path / "marks.csv"), "--exercise", "11"]) == 0
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        marks = {row["file"]: row for row in csv.DictReader(file)}
    assert {name: row["rank"] for name, row in marks.items()} == {
        "tiles.ipynb": "1",
        "flat.py": "2",
        "short.py": "",
    }
    low, high = (float(marks["tiles.ipynb"][f"predicted_time_{end}"]) for end in ("low", "high"))
    assert low < rows().time["start-11"] < high and marks["short.py"]["predicted_time"] == ""
