import pytest
from sweeps.scripted_meter import ScriptedMeter

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.sweeps import sweep


@pytest.fixture(autouse=True)
def scripted_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep, "gpu_meter", ScriptedMeter())


def test_it_measures_every_combination_once(capsys):
    command = "sweep runs.nc --shapes 64,8x16x32 --configs tiled-8,mma,cublas --layouts nn,NT --power".split()
    assert main(command) == main(command) == 0
    said = capsys.readouterr().err
    assert "12 of 12 cases" in said and "0 of 12 cases" in said
    runs = gv.load("runs.nc").to_dataframe()
    assert len(runs) == len(runs.drop_duplicates(["m", "config", "layout"])) == 12
    assert set(zip(runs.m, runs.n, runs.k, strict=True)) == {(64, 64, 64), (8, 16, 32)}
    assert set(runs.kernel[runs.dtype == "float16"]) == {"mma"} and (runs.power == 300).all()


def test_part_of_a_preset_with_a_time_cap_and_a_budget():
    assert main("sweep runs.nc --preset paper --experiments tile --time-cap 3 --budget 60".split()) == 0
    runs = gv.load("runs.nc")
    assert set(runs.experiment.values) == {"tile", "reference"}
    assert ((runs.status == "skipped") == (runs.m > 3000)).all()


def test_in_python_a_tuple_of_three_is_one_shape():
    assert gv.sweep((8, 16, 32), "naive", "one.nc").k.values.tolist() == [32]
    assert sorted(gv.sweep([8, 16, 32], ["naive"], "cubes.nc").k.values) == [8, 16, 32]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Nothing to measure"),
        ("--shapes 8x8 --configs naive", "A shape is"),
        ("--shapes 8x0x8 --configs naive", "n must be a whole number"),
        ("--shapes 8 --configs tiled-33", "1,024"),
        ("--shapes 8 --configs naive --dtype float16", "computes in float32"),
        ("--shapes 8 --configs naive --layouts row", "Unknown layout"),
        ("--shapes 8 --configs naive --budget 0", "positive number"),
        ("--preset fast", "use one of quick"),
        ("--preset quick --shapes 8", "leave them out"),
        ("--preset paper --experiments none", "no experiment 'none'"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(options, message, capsys, tmp_path):
    assert main(["sweep", "runs.nc", *options.split()]) == 1
    said = capsys.readouterr().err
    assert message in said and said.count("\n") == 1 and not list(tmp_path.iterdir())
