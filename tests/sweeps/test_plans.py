"""`--preset` takes a built-in name, or a plan's file."""

import runpy
from itertools import islice
from pathlib import Path

import pytest
from sweeps.scripted_meter import ScriptedMeter

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.sweeps import sweep
from gemmviz.sweeps.plans import read_plan
from gemmviz.sweeps.presets import PRESETS

STUDIES = Path(__file__).parents[2] / "studies"
PLANS = sorted(path for path in STUDIES.glob("*.py") if "def plan(" in path.read_text())
PLAN = """
from gemmviz.sweeps.plans import case
from my_sizes import SIZES

def plan():
    for size in SIZES:
        yield case("small", size, "tiled-8", power=True)
        yield case("decode", (8, size, size), "cublas", dtype="bf16", layout="nt", cache="cold")
"""


@pytest.fixture(autouse=True)
def scripted_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep, "gpu_meter", ScriptedMeter())
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that the path is put back afterwards


def test_a_plan_of_your_own_is_measured_by_experiment_and_resumed(capsys):
    Path("my study.py").write_text(PLAN)
    Path("my_sizes.py").write_text("SIZES = [64, 128]")
    assert main(["sweep", "runs.nc", "--preset", "my study.py", "--experiments", "decode"]) == 0
    rows = gv.sweep(path="runs.nc", preset=Path("my study.py")).to_dataframe()
    assert "2 of 4 cases" in capsys.readouterr().err
    found = rows[rows.experiment != "reference"][["experiment", "m", "k", "config", "dtype", "cache"]]
    assert sorted(map(tuple, found.to_numpy())) == [
        *(("decode", 8, size, "cublas", "bfloat16", "cold") for size in (64, 128)),
        *(("small", size, size, "tiled-8", "float32", "warm") for size in (64, 128)),
    ]


@pytest.mark.parametrize(
    "source", ["", "plan = 3", "def plan(): return []", "def plan(): return [(8, 8, 8)]"]
)
def test_a_file_with_no_plan_is_refused_before_anything_is_written(source):
    Path("plan.py").write_text(source)
    with pytest.raises(ValueError, match=r"must define plan\(\)"):
        gv.sweep(path="runs.nc", preset="plan.py")
    assert not Path("runs.nc").exists()


@pytest.mark.parametrize("path", PLANS, ids=lambda path: path.stem)
def test_each_study_has_a_plan_and_is_listed(path):
    # The whole of these would compile or translate a hundred kernels. test_bundled_data.py has their rows.
    is_long = path.stem.startswith("compiled") or path.stem == "students"
    cases = islice(runpy.run_path(path)["plan"](), 8) if is_long else read_plan(path)
    assert all(planned.experiment for planned in cases)
    assert f"`{path.name}`" in (STUDIES / "README.md").read_text()


@pytest.mark.parametrize("preset", ["calibrate", "quick", "paper", "full"])
def test_a_built_in_preset_needs_no_gpu_until_it_measures(preset):
    assert preset in PRESETS and gv.sweep(path="runs.nc", preset=preset, budget=1e-3).sizes["run"] == 0


@pytest.mark.parametrize("names", [{"preset": "absent"}, {"preset": "quick", "experiments": "absent"}])
def test_a_spent_budget_hides_no_unknown_name(names):
    with pytest.raises(ValueError, match="absent"):
        gv.sweep(path="runs.nc", budget=1e-3, **names)
