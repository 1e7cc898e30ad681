import csv

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gemmviz as gv
from gemmviz.datasets.export import with_rates, write_csv
from gemmviz.datasets.schema import VARIABLES, from_rows

FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\r=1"]
ROW = {"m": 1000, "n": 2000, "k": 500, "time": 1e-3, "power": 100.0, "gpu": "T4", "beta": -1.5}


def test_names_stay_text_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    write_csv(pd.DataFrame({"=name": [*FORMULAS, "a\r=1", "µ"], "beta": -1.5}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        names, betas = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", *(f"'{text}" for text in FORMULAS), "a\r=1", "µ")
    assert set(betas[1:]) == {"-1.5"}


def test_rates_come_from_shape_and_time():
    runs = with_rates(from_rows([ROW, ROW | {"batch": 3, "power_time": 2e-3}]))
    assert runs.tflops.values == pytest.approx([2, 6]) and runs.energy.values == pytest.approx([0.1, 0.2])


def test_a_traces_coordinate_is_a_column(capsys):
    write_csv(xr.Dataset({"power": ("time", [70.0, np.nan])}, {"time": [0.0, 0.5]}))
    assert capsys.readouterr().out == "time,power\n0.0,70.0\n0.5,\n"


@pytest.mark.filterwarnings("error")
def test_an_export_reads_back(tmp_path):
    rows = [
        ROW | {"config": '=mine, "fast"', "time": 1.024, "clock": 1.98e9, "reason": "no sensor"},
        ROW | {"time": np.nan, "status": "failed", "reason": "error: in f(a, b, c, d)\n  at a, b, c, d"},
        ROW | {"gpu": "unlisted", "gpu_sms": 7, "flags": "shared-gpu,bad-power", "time": 1 / 3},
    ]
    write_csv(with_rates(from_rows(rows)), tmp_path / "out.csv")
    back = gv.read(tmp_path / "out.csv")
    assert [name for name in VARIABLES if not back[name].equals(from_rows(rows)[name])] == []
