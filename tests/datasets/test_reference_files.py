"""Other people's real files. Every row is compared with a plain second reading of the raw text."""

import csv
import gzip
import json
import re
from collections import Counter

import numpy as np
import pytest

import gemmviz as gv

pytestmark = pytest.mark.filterwarnings("error")


def raw_rows(path):
    lines = [line for line in path.read_text().splitlines() if "," in line]
    return list(csv.DictReader([lines[0], *(line for line in lines if line != lines[0])]))


def assert_column(variable, rows, key, scale=1):
    np.testing.assert_allclose(variable, [float(row[key]) * scale for row in rows], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "statuses", "first"),
    [
        ("v2.2_www.gemm.csv", {"ok": 1200, "failed": 10}, ("float16", "nt", 0.133414e-3)),
        ("v4.0_sm90_512.gemm.csv", {"ok": 78}, ("float16", "nt", 0.0130797e-3)),
        ("v4.0_sm90_4096x5120x4096_search.gemm.csv", {"ok": 2015}, ("float16", "nt", 0.770533e-3)),
        ("superbench_stdout_excerpt.txt", {"ok": 8, "incorrect": 4}, ("float32", "tt", 0.481022)),
    ],
)
def test_cutlass_profiler(shared_data, name, statuses, first):
    path = shared_data / "cutlass_profiler" / name
    with pytest.raises(ValueError, match="gpu="):
        gv.read(path)
    runs, rows = gv.read(path, gpu="some GPU"), raw_rows(path)
    assert Counter(runs.status.values) == statuses
    assert (runs.dtype.values[0], runs.layout.values[0], runs.time.values[0]) == pytest.approx(first)
    assert runs.config.values.tolist() == [row["Operation"] for row in rows]
    for ours, theirs in {"m": "m", "n": "n", "k": "k", "tile_m": "cta_m", "stages": "stages"}.items():
        assert_column(runs[ours], rows, theirs)
    assert_column(runs.time.fillna(0), rows, "Runtime", 1e-3)


@pytest.mark.parametrize(
    ("name", "gpu", "count"),
    [
        ("NVIDIA_A100-PCIE-40GB", "A100 PCIe 40GB", 6460),
        ("Tesla_V100-PCIE-32GB", "V100 PCIe 32GB", 6460),
        ("Tesla_T4", "T4", 6458),
    ],
)
def test_neusight(shared_data, name, gpu, count):
    path = shared_data / "neusight" / f"train_linear_{name}.csv"
    runs, rows = gv.read(path), raw_rows(path)
    assert Counter(zip(runs.gpu.values, runs.status.values, strict=True)) == {(gpu, "ok"): count}
    for ours, theirs in ("mM", "nK", "kN"):
        assert_column(runs[ours], rows, theirs)
    assert_column(runs.time, rows, "Latency", 1e-3)


@pytest.mark.parametrize(
    ("name", "gpu", "count"),
    [
        ("A100_xgemm_energy_unclosed.json", "A100 PCIe 40GB", 763),
        ("RTX_3090_xgemm_notimes.json.gz", "RTX 3090", 17956),
    ],
)
def test_kernel_tuner(shared_data, name, gpu, count):
    path = shared_data / "kernel_tuner" / name
    with pytest.raises(ValueError, match="shape="):
        gv.read(path)
    runs = gv.read(path, shape=(4096, 4096, 4096))
    text = (
        gzip.decompress(path.read_bytes()) if name.endswith("gz") else path.read_text().rstrip(",\n") + "}}"
    )
    rows = json.loads(text)["cache"].values()
    assert Counter(zip(runs.gpu.values, runs.status.values, strict=True)) == {(gpu, "ok"): count}
    assert len(set(runs.config.values)) == count
    assert_column(runs.time, rows, "time", 1e-3)
    assert_column(runs.tile_n, rows, "NWG")
    if "energy" in name:
        assert_column(runs.power * runs.time, rows, "nvml_energy")
        assert (runs.time[0], (runs.power * runs.time)[0]) == pytest.approx((34.469408e-3, 8.3437), rel=1e-5)


def test_gpperfs_records(shared_data):
    path = shared_data / "gpperf" / "results.csv.gz"
    runs = gv.read(path)
    lines = gzip.decompress(path.read_bytes()).decode().replace("[N/A]", "nan").splitlines()[::7]
    rows = [re.sub(r"^\D+", "", line).split(",") for line in lines]
    assert Counter(zip(runs.gpu.values, runs.status.values, strict=True)) == {("RTX 4070", "ok"): 16128}
    for name, field in {"m": 1, "n": 2, "k": 3, "alpha": 11, "beta": 12, "power": 15}.items():
        assert_column(runs[name], rows, field)
    assert_column(runs.time, rows, 13, 1e-3)
    assert runs.power.count() == 2595
    assert (
        len(runs[["m", "n", "k", "layout", "alpha", "beta", "config"]].to_pandas().drop_duplicates()) == 576
    )
    ours = {"nn": "tt", "nt": "tn", "tn": "nt", "tt": "nn"}
    assert runs.layout.values.tolist() == [ours[row[4].split("_")[-2]] for row in rows]


@pytest.mark.parametrize(
    ("name", "count", "variable", "column", "scale"),
    [
        ("execution_times_all.csv", 141, "time", "Execution Time", 1e-3),
        ("power_usage_results_all.csv", 195, "power", "Average Power Usage (W)", 1),
    ],
)
def test_gpperfs_tile_tables(shared_data, name, count, variable, column, scale):
    path = shared_data / "gpperf" / name
    runs, rows = gv.read(path, gpu="RTX 4070"), raw_rows(path)
    assert runs.sizes["run"] == count
    assert runs.config.values.tolist() == [f"tiled-{row['Tile Size']}" for row in rows]
    assert_column(runs[variable], rows, column, scale)
    for side in "mnk":
        assert_column(runs[side], rows, side.upper())
