import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from models.toy import toy_runs, true_time

import gemmviz as gv
from gemmviz.cli import main


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "runs.nc"
    gv.save(toy_runs(96), path)
    return path


@pytest.fixture(autouse=True)
def folder(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(saved, "runs.nc")
    return tmp_path


def test_predict_prints_csv(capsys):
    assert main("predict runs.nc --shapes 2048,1024x2048x4000 --config tiled-16".split()) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = [true_time(2048, 2048, 2048, "tiled-16"), true_time(1024, 2048, 4000, "tiled-16")]
    assert list(table.time) == pytest.approx(expected, rel=0.1)
    assert set(table.gpu) == {"H200 SXM"}


def test_predict_reads_a_table_and_keeps_its_columns_as_text(folder):
    (folder / "in.csv").write_text(
        "Layer;M;N;K;config;time\n=up;2048;2048;2048;cublas;1\ndown;2048;2048;2048;;2\n"
    )
    assert main("predict runs.nc --input in.csv --config tiled-8 --output out.csv".split()) == 0
    table = pd.read_csv("out.csv")
    assert list(table.layer) == ["'=up", "down"] and list(table.input_time) == [1, 2]
    assert list(table.config) == ["cublas", "tiled-8"]


def test_recommend_ranks_each_shape_and_totals_the_best(capsys):
    assert main("recommend runs.nc --shapes 2048,3000 --families tiled --top 2".split()) == 0
    printed = capsys.readouterr()
    table = pd.read_csv(io.StringIO(printed.out))
    assert list(table.config) == ["tiled-32", "tiled-16"] * 2 and list(table["rank"]) == [1, 2, 1, 2]
    assert f"{table.time[::2].sum():.4g}"[:6] in printed.err


def test_evaluate_prints_a_table_by_family(capsys):
    assert main("evaluate runs.nc --kind physics --kind linear --split random".split()) == 0
    printed = capsys.readouterr().out
    assert printed.count("tiled float32") == 2 and "linear model of H200 SXM" in printed


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict runs.nc --shapes 0 --config naive", "whole number"),
        ("predict runs.nc --shapes 4x4 --config naive", "MxNxK"),
        ("predict runs.nc --shapes 64 --config nonsense", "Unknown config"),
        ("predict runs.nc --input in.csv --config naive", "line 3: k"),
        ("predict runs.nc --shapes 64 --config naive --output runs.nc", "would be lost"),
        ("recommend runs.nc --shapes 2048 --power-cap 1", "raise the cap"),
        ("recommend runs.nc --shapes 2048 --top 0", "--top"),
        ("predict --gpu T5000 --shapes 64 --config naive", "Unknown GPU 'T5000'"),
        ("predict --gpu T4 --shapes 64 --config cublas --dtype bf16", "bfloat16 needs"),
        ("recommend --gpu T4 --shapes 64 --dtype fp8", "float8_e4m3fn needs"),
        ("predict --gpu T4 --shapes 64 --config naive --kind forest", "--gpu or --kind"),
        ("predict runs.nc --gpu T4 --shapes 64 --config naive", "runs are of H200"),
        ("recommend h200 --gpu T4 --shapes 64", "runs are of NVIDIA H200"),
        ("evaluate missing.nc", "no file"),
        ("evaluate empty.nc", "Too little data"),
    ],
)
def test_bad_input_gets_one_line(folder, capsys, command, cause):
    (folder / "in.csv").write_text("m,n,k\n8,8,8\n8,8,2.5\n")
    if "empty.nc" in command:
        gv.save(gv.load("runs.nc").isel(run=[]), "empty.nc")
    assert main(command.split()) == 1
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1


def test_batch_and_cache_come_from_options_or_columns_and_are_said(folder, capsys):
    (folder / "in.csv").write_text("m,n,k,batch,cache\n2048,2048,2048,4,\n2048,2048,2048,,Warm\n")
    assert main("predict runs.nc --input in.csv --config cublas --cache cold".split()) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(table.batch) == [4, 1] and list(table.cache) == ["cold", "warm"]
    assert table.time[0] == pytest.approx(4 * table.time[1], rel=0.2)


def test_a_power_cap_says_what_a_real_one_would_do(capsys):
    assert main("recommend runs.nc --shapes 2048 --power-cap 450".split()) == 0
    assert "gemmviz: power_cap leaves out" in capsys.readouterr().err


def printed_table(command, capsys):
    assert main(command.split()) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


@pytest.mark.parametrize("command", ["predict --config cublas", "recommend"])
def test_any_listed_gpu_answers_from_its_data_sheet_and_says_so(capsys, command):
    table = printed_table(f"{command} --gpu rtx4070 --shapes 2048", capsys)
    assert list(table.columns[-6:-2]) == ["basis", "time_tested", "power_tested", "fits_in_memory"]
    assert set(zip(table.gpu, table.basis, table.power_tested, strict=True)) == {
        ("RTX 4070", "data sheet", False)
    }
    expected = gv.model_for("RTX 4070").predict(2048, 2048, 2048, list(table.config))
    assert list(table.time) == pytest.approx(expected.time.values, rel=1e-3)


def test_runs_given_with_a_gpu_calibrate_it(folder, capsys):
    query = "--gpu L4 --shapes 2500 --config cublas"
    before = printed_table(f"predict {query}", capsys).time[0]
    sizes = [1024, 2048, 3072, 4096]
    times = 2 * gv.model_for("L4").predict(sizes, sizes, sizes, "cublas").time.values
    pd.DataFrame({"m": sizes, "n": sizes, "k": sizes, "config": "cublas", "time_s": times}).to_csv(
        "slow.csv", index=False
    )
    assert main("import slow.csv slow.nc --gpu L4".split()) == 0
    capsys.readouterr()
    after = printed_table(f"predict slow.nc {query}", capsys)
    assert after.basis[0] == "calibrated" and 1.3 * before < after.time[0] < 2.3 * before


TABLES = Path(__file__).parents[1] / "datasets" / "tables"


@pytest.mark.parametrize("command", ["predict --config cublas", "recommend --top 1"])
def test_an_input_is_read_as_import_reads_it(folder, capsys, command):
    def answered(name, column):
        return list(printed_table(f"{command} --gpu L4 --input {name}", capsys)[column])

    for table in TABLES.glob("*.csv"):
        shutil.copy(table, folder)
    assert answered("shapes-batch.csv", "batch") == [1, 64]
    assert answered("shapes-precision.csv", "dtype") == ["float16"]
    assert answered("shapes-thousands.csv", "m") == [2048]
    assert answered("transpose-columns.csv", "layout") == ["nn", "tn", "nt"]
    assert answered("square-size.csv", "k") == [1024, 2048]
    assert answered("total-row.csv", "name")[-1] == "mlp up"


def test_an_input_may_name_its_kernels_and_be_asked_for_its_decimal_mark(folder, capsys):
    (folder / "in.csv").write_text("M;N;K;Kernel;Tile\n1.000;512;512;Tiled;16\n512;512;512;cuBLAS;\n")
    assert main("predict runs.nc --input in.csv".split()) == 1 and "--decimal" in capsys.readouterr().err
    table = printed_table("predict runs.nc --input in.csv --decimal ,", capsys)
    assert list(zip(table.m, table.config, strict=True)) == [(1000, "tiled-16"), (512, "cublas")]


def test_only_force_lets_an_output_replace_a_dataset(folder, capsys):
    command = "predict runs.nc --shapes 2048 --config cublas --output".split()
    shutil.copy("runs.nc", "mine.nc")
    assert main([*command, "mine.nc"]) == 1 and "--force" in capsys.readouterr().err
    assert gv.load("mine.nc").sizes["run"] == gv.load("runs.nc").sizes["run"]
    assert (
        main([*command, "out.csv"])
        == main([*command, "out.csv"])
        == main([*command, "mine.nc", "--force"])
        == 0
    )
