import io
import pkgutil
import warnings
from pathlib import Path

import pandas as pd
import pytest

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.datasets.journal import Journal, open_journal
from gemmviz.datasets.schema import from_rows


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.csv").write_text("kernel,time,note\n=fast,2,a\nslow,oops,b\n")


IMPORT = "import mine.csv runs.nc --shape 1000x2000x500 --unit ms --gpu T4".split()


@pytest.mark.parametrize("option", ["--shape", "--unit", "--gpu"])
def test_what_is_missing_is_asked_for_as_an_option(option, capsys):
    at = IMPORT.index(option)
    assert main(IMPORT[:at] + IMPORT[at + 2 :]) == 1
    message = capsys.readouterr().err
    assert option in message and f"{option[2:]}=" not in message and not Path("runs.nc").exists()


def test_import_reports_every_row_and_export_gives_them_back(capsys):
    assert main(IMPORT) == 0
    printed = capsys.readouterr()
    assert "2 runs on T4 (table): 1 ok, 1 unreadable." in printed.out and "not used: 'note'" in printed.out
    assert "line 3: time is 'oops'" in printed.err
    assert main(["export", "runs.nc"]) == 0
    first = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    assert (first.config, first.time, first.tflops) == ("'=fast", 2e-3, pytest.approx(1))


def test_with_no_output_nothing_is_written(capsys):
    assert main([word for word in IMPORT if word != "runs.nc"]) == 0
    assert "Nothing was saved" in capsys.readouterr().out and len(list(Path().iterdir())) == 1


def test_only_force_replaces_a_file(capsys):
    assert main(IMPORT) == 0
    before = Path("mine.csv").read_text()
    assert main(IMPORT) == main(["export", "runs.nc", "mine.csv"]) == 1
    assert capsys.readouterr().err.count("--force") == 2 and Path("mine.csv").read_text() == before
    assert main(["export", "runs.nc", "mine.csv", "--force"]) == 0
    with pytest.warns(UserWarning, match="line 3"):
        assert gv.read("mine.csv").status.values.tolist() == ["ok", "unreadable"]


def test_a_running_sweeps_path_is_not_written(capsys):
    with open_journal("runs.nc"):
        assert main([*IMPORT, "--force"]) == 1 and "A sweep is writing" in capsys.readouterr().err
        with pytest.raises(ValueError, match="A sweep is writing"):
            gv.save(from_rows([]), "runs.nc")
    assert main([*IMPORT, "--force"]) == 0


def test_rows_in_a_killed_sweeps_journal_are_not_hidden():
    gv.save(from_rows([{"m": 1}]), "runs.nc")
    Journal(Path("runs.nc")).append({"m": 2})  # and never folded in
    with pytest.warns(UserWarning, match="lacks 1 rows.*run again"):
        assert gv.load("runs.nc").sizes["run"] == 1
    with open_journal("runs.nc"), warnings.catch_warnings(action="error"):
        assert gv.load("runs.nc").m.values.tolist() == [1, 2]


def test_a_file_named_like_bundled_runs_is_not_passed_over():
    gv.save(from_rows([{"m": 1}]), "h100")
    with pytest.warns(UserWarning, match=r"write \./h100"):
        assert gv.load("h100").sizes["run"] > 1
    assert gv.load("./h100").sizes["run"] == 1
    with pytest.raises(ValueError, match="path or a bundled name"):
        gv.load(None)


@pytest.mark.parametrize(
    ("command", "slow_step"),
    [
        (IMPORT, "gemmviz.datasets.storage._encode"),
        ("export h200-course runs.nc".split(), "gemmviz.datasets.export.with_rates"),
        ("predict --gpu T4 --shapes 64 --config naive --output runs.nc".split(), "gemmviz.cli.model._beside"),
        ("check empty.py runs.nc".split(), "gemmviz.cli._marking.find_submissions"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_output_that_appears_during_the_work_is_not_replaced(command, slow_step, monkeypatch, capsys):
    step = pkgutil.resolve_name(slow_step)
    Path("empty.py").touch()

    def while_another_program_writes(*arguments):
        Path("runs.nc").write_bytes(b"\0theirs")
        return step(*arguments)

    monkeypatch.setattr(slow_step, while_another_program_writes)
    assert main(command) == 1 and "--force" in capsys.readouterr().err
    assert Path("runs.nc").read_bytes() == b"\0theirs" and not list(Path().glob(".*"))
