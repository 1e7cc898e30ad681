import gzip
import json

import numpy as np
import pytest
from datasets import samples
from datasets.samples import cutlass_block, cutlass_csv, cutlass_row, gpperf_record, tuner_cache
from pytest import approx

pytestmark = pytest.mark.filterwarnings("error")
CUBE = (64, 64, 64)


def values(runs, names, run=0):
    return [runs[name].values[run] for name in names.split()]


@pytest.mark.parametrize("name", samples.EVERY_FORMAT)
def test_gzip_and_windows_change_nothing(read, name):
    text = samples.EVERY_FORMAT[name]
    packed = gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))
    assert read(packed, shape=CUBE).identical(read(text, shape=CUBE))


@pytest.mark.parametrize(
    "text",
    [
        cutlass_csv(cutlass_row()),
        cutlass_csv(cutlass_row()).replace(",", ";").replace("0.25", "0,250"),
        samples.delimited([["tag", *line.split(",")[::-1]] for line in cutlass_csv(cutlass_row()).split()]),
        cutlass_block(),
        cutlass_block() + "\nCSV Results:\n\n" + cutlass_csv(cutlass_row()),
        cutlass_block().replace("\n", "\n[12:00:01] ")
        + "\n$ ./cutlass_profiler --m=9 --n=9\nExit Status: 1\n",
    ],
    ids=["csv", "spreadsheet", "reordered", "block", "block and csv", "log"],
)
def test_a_cutlass_run_in_each_form(read, text):
    runs = read(text)
    assert runs.sizes["run"] == 1 and runs.time.item() == approx(0.25e-3)
    assert values(runs, "m n k dtype layout status config") == [
        512,
        256,
        128,
        "float16",
        "nt",
        "ok",
        "my_kernel_tn",
    ]
    assert values(runs, "tile_m tile_n tile_k warp_m warp_n stages threads") == [128, 64, 32, 64, 32, 3, 128]


def test_cutlass_verdicts_batches_and_providers(read):
    runs = read(
        cutlass_csv(
            cutlass_row(verdict="incorrect,success"),
            cutlass_row(verdict="failed,internal", time=0),
            cutlass_row().replace(",gemm,", ",spgemm,"),
            cutlass_row(verdict="not_verified,success", batch=16),
            cutlass_row(provider="cuBLAS"),
        )
    )
    assert runs.status.values.tolist() == ["incorrect", "failed", "unsupported", "ok", "ok"]
    assert values(runs, "flags batch", 3) == ["unverified", 16]
    assert runs.config[4] == "cublas" and np.isnan(runs.tile_m[4])


def test_launch_options_tell_cutlass_configs_apart(read):
    runs = read(cutlass_csv(cutlass_row(), cutlass_row(split=4), cutlass_row(swizzle=2)))
    assert len(set(runs.config.values)) == 3


def test_a_console_counts_each_run_once_and_keeps_those_of_an_unfinished_session(read):
    first = cutlass_block(1) + cutlass_block(1) + cutlass_block(2, 0, "Failed") + "CSV Results:\n"
    table = cutlass_csv(cutlass_row(1), cutlass_row(1), cutlass_row(2, 0, "failed,internal"))
    runs = read(first + table + cutlass_block(3) + cutlass_block(4, 0.125).partition("25  ms")[0])
    assert runs.m.values.tolist() == [1, 1, 2, 3, 4]
    assert runs.status.values.tolist() == ["ok", "ok", "failed", "ok", "failed"]


@pytest.mark.parametrize("prefix", ["", "CSV Results:\n"])
def test_a_cutlass_row_cut_inside_its_time_is_not_believed(read, prefix):
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        runs = read(prefix + cutlass_csv(cutlass_row(), cutlass_row(time=12.5).partition("2.5")[0]))
    assert runs.status.values.tolist() == ["ok", "unreadable"]


def test_convolutions_are_not_products(read):
    text = "Provider,OperationKind,Operation,Disposition,n,h,k,Runtime\nCUTLASS,conv2d,c,passed,1,2,3,4"
    assert read(text, shape=CUBE).status == "unsupported"


def test_a_tuners_cache_with_failures_and_energy(read):
    good = {"MWG": 64, "NWG": 32, "MDIMC": 16, "NDIMC": 8, "PRECISION": 16, "time": 2.0, "nvml_energy": 0.1}
    failures = [{"time": 1e20}, {"time": "CompilationFailedConfig"}, {"time": 1, "__error__": "Runtime"}]
    text = tuner_cache(good, *failures)
    for form in (text, json.dumps(json.loads(text), indent=2, sort_keys=True), text[:-3] + ",\n"):
        runs = read(form, gpu=None, shape=(1, 2, 3))
        assert values(runs, "m n k gpu dtype tile_m thread_n threads") == [
            1,
            2,
            3,
            "T4",
            "float16",
            64,
            4,
            128,
        ]
        assert values(runs, "time power") == approx([2e-3, 50])
        assert runs.status.values.tolist() == ["ok"] + ["failed"] * 3 and runs.time[1:].isnull().all()
        assert "CompilationFailedConfig" in runs.reason.values[2]


def test_a_tuners_shape_is_asked_for_unless_its_entries_hold_it_all(read):
    with pytest.raises(ValueError, match="shape="):
        read(tuner_cache({"K": 8, "time": 1}))
    assert values(read(tuner_cache({"M": 1, "N": 2, "K": 3, "time": 1})), "m n k") == [1, 2, 3]


def test_a_repeated_key_is_one_run(read):
    text = tuner_cache({"time": 1}, {"time": 2}).replace('"1":', '"0":')
    assert read(text, shape=CUBE).time.values.tolist() == [2e-3]


def test_a_torn_entry_is_reported_with_its_line(read):
    text = tuner_cache({"time": 1.5}, {"time": 2.5}, {"time": 3.5})
    with pytest.warns(UserWarning, match="line 5"):
        assert read(text.partition("3.5")[0] + "3", shape=CUBE).time.values == approx([1.5e-3, 2.5e-3])
    with pytest.raises(ValueError, match="line 3"):
        read(text.replace("1.5", "1..5"), shape=CUBE)


def test_gpperfs_records_take_tile_and_layout_from_the_kernels_name(read):
    text = "timestamp,M,N,\nTFLOPS" + gpperf_record() + gpperf_record(power="[N/A]") + gpperf_record()[:60]
    with pytest.warns(UserWarning, match="line 16"):
        runs = read(text, gpu=None)
    assert values(runs, "m n k layout tile_m tile_k alpha beta gpu") == [
        512,
        256,
        128,
        "nt",
        128,
        8,
        2,
        0.5,
        "T4",
    ]
    assert values(runs, "time power clock") == approx([0.5e-3, 70.5, 1.5e9]) and np.isnan(runs.power[1])
    assert runs.status.values.tolist() == ["ok", "ok", "unreadable"]


def test_gpperfs_tile_tables(read):
    times = read(samples.EVERY_FORMAT["gpperf tiles"])
    assert values(times, "config flags") == ["tiled-8", "cold-launch"] and times.time.item() == approx(6.5e-3)
    power = read("M,N,K,Tile Size,Average Power Usage (W)\n512,512,512,4,32.125\n")
    assert values(power, "power power_method status") == [32.125, "whole-process", "untimed"]


def test_neusights_n_is_the_reduction(read):
    runs = read(samples.NEUSIGHT, gpu=None)
    assert values(runs, "m n k layout flags gpu") == [10, 30, 20, "nt", "bias-add", "T4"]
    assert runs.batch[1] == 8 and runs.status.values.tolist() == ["ok", "ok", "unsupported"]
