"""The names and choices that docs/reference/interface.md gives."""

import csv

import pytest
from numba import cuda

import gemmviz as gv
from gemmviz import course
from gemmviz.cli import main
from gemmviz.datasets.schema import VARIABLES
from gemmviz.families import FAMILIES

ANSWERS = """time time_low time_high power power_low power_high energy energy_low energy_high sustained_time
quantising_time tflops bound occupancy registers_estimated""".split()
PROBLEM = "dtype layout alpha beta batch cache".split()
EVIDENCE = "outside basis time_tested power_tested fits_in_memory gpu source".split()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert gv.__version__ in capsys.readouterr().out


def table(line):
    assert main(line.split()) == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("command", "columns"),
    [
        ("predict --config naive", [*"mnk", "config", *PROBLEM, *ANSWERS, *EVIDENCE]),
        ("recommend", [*"mnk", *PROBLEM, "rank", "config", *ANSWERS, "pareto", *EVIDENCE]),
    ],
)
def test_an_answer_has_its_question_first_and_its_evidence_last(command, columns):
    first, *_ = table(f"{command} --gpu T4 --shapes 64 --output out.csv")
    assert list(first) == columns and first["m"] == "64"


def test_an_export_has_every_variable_and_then_the_rates():
    first, *_ = table("export h200-course out.csv")
    assert sorted(list(first)[:-2]) == sorted(VARIABLES) and list(first)[-2:] == ["tflops", "energy"]


def test_reports_and_verdicts_are_false_when_not_ok():
    @cuda.jit
    def idle(A, B, C):
        pass

    def exercise_4(threads, registers, shared_bytes):
        return 0

    assert not gv.check(idle, (2, 2, 2), (1, 1), (2, 2)) and not course.grade(exercise_4)


def test_every_family_objective_and_target_is_taken():
    model = gv.model_for("H200")
    for objective in ("time", "energy", "energy-delay"):
        assert model.recommend(512, 512, 512, objective).sizes["rank"] > 0
    for name, family in FAMILIES.items():
        ranking = model.recommend(512, 512, 512, dtype=(*family.dtypes, "float32")[0], families=name)
        assert {config.partition("-")[0] for config in ranking.config.values} == {name}
    groups = [
        "problem size",
        "tiles and waves",
        "occupancy",
        "shared memory",
        "global memory",
        "instructions",
    ]
    for target in ("time", "power", "energy"):
        explanation = model.explain(512, 512, 512, "tiled-8", "tiled-16", target)
        assert explanation.sentence and list(explanation.feature_names) == groups


def test_every_listed_gpu_and_capability_has_an_occupancy():
    for gpu in [*gv.devices.DEVICES, *gv.devices.ARCHITECTURES]:
        assert gv.occupancy(gpu, 256).blocks_per_sm > 0


def test_a_gpus_figures_must_be_named():
    with pytest.raises(TypeError):
        gv.Device("mine", "8.6", 48, 1.7e9)
