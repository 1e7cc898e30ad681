"""The stored fits belong to today's data, scripts and formulas."""

import csv
import gzip
import shutil

import pytest

from gemmviz.checker.machine import operations
from gemmviz.models.stored import candidate_names
from gemmviz.resources import bundled
from studies.candidates import short_lists
from studies.fits import reference, stamps


def test_no_stored_fit_is_stale():
    stale = {name: changed for name in stamps.STEPS if (changed := stamps.stale(name))}
    if candidate_names() != short_lists():
        stale["gpus"] = ["its candidates"]
    assert not stale, "These have changed since the fits were made: run `make fits`."


def test_changed_data_make_a_fit_stale(tmp_path, monkeypatch):
    for name, contents in (("h200", "h200"), ("h200-gemm", "h100-gemm"), ("h200-bf16x6", "h200-bf16x6")):
        shutil.copy(bundled("data") / f"{contents}.nc", tmp_path / f"{name}.nc")
    monkeypatch.setattr(stamps, "bundled", lambda folder: tmp_path)
    assert stamps.stale("family_counts") == ["h200-gemm.nc"]


def test_a_changed_formula_makes_a_fit_stale(monkeypatch):
    unfitted = next(each for each in operations.Operation if each not in operations.FITTED_INSTRUCTIONS)
    costs = operations.INSTRUCTIONS.copy()
    costs[unfitted] += 1
    monkeypatch.setattr("gemmviz.checker.profiling.estimate.INSTRUCTIONS", costs)
    assert stamps.stale("trace_counts") == ["the package's answers"]


def test_other_peoples_files_are_those_that_are_listed(shared_data):
    assert reference.missing(shared_data) == []


def test_a_listed_file_may_be_absent_but_not_different(tmp_path):
    listed = [row["file"] for row in csv.DictReader(reference.LIST.read_text().splitlines())]
    assert reference.missing(tmp_path) == listed
    (tmp_path / listed[0]).parent.mkdir()
    (tmp_path / listed[0]).write_bytes(gzip.compress(b"m,n,k"))
    with pytest.raises(ValueError, match="get it again"):
        reference.missing(tmp_path)
