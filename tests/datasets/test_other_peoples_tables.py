"""Tables as benchmarks write them. Those in tables/ have made-up numbers."""

from html import escape
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import gemmviz as gv
from gemmviz import views
from gemmviz.datasets.export import write_csv

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TABLES = Path(__file__).with_name("tables")


def table(name, **hints):
    return gv.read(TABLES / f"{name}.csv", **hints)


def listed(runs, *names):
    return list(zip(*(runs[name].values.tolist() for name in names), strict=True))


def test_columns_that_tell_runs_apart_are_read():
    assert table("dtype-column", unit="ms").dtype.values.tolist() == ["bfloat16", "float8_e4m3fn"]
    assert table("hardware-column").gpu.values.tolist() == ["H100 SXM", "NVIDIA H20"]
    assert table("transpose-columns", gpu="T4").layout.values.tolist() == ["nn", "tn", "nt"]
    blocks = table("block-columns", gpu="RTX 4070")
    assert listed(blocks, "config", "threads")[2:4] == [("Naive-32x32", 1024), ("Tiled-8x8", 64)]
    assert len(set(listed(blocks, "m", "config"))) == 24


@pytest.mark.parametrize(
    ("title", "cells", "name", "values"),
    [
        ("T", ("F16", "F32"), "dtype", ["float16", "float32"]),
        ("in_type,out_type", ("bf16,fp32", "fp8,fp32"), "dtype", ["bfloat16", "float8_e4m3fn"]),
        ("out_type", ("fp32", "fp32"), "dtype", ["float32", "float32"]),
        ("a_type", ("f16_r", "CUDA_R_16BF"), "dtype", ["float16", "bfloat16"]),
        ("Ran on", ("Tesla T4", "NVIDIA L4"), "gpu", ["T4", "L4"]),
        ("gpu,gpu_name", ("0,T4", "1,L4"), "gpu", ["T4", "L4"]),
        ("transA,transB", ("False,True", "1,0"), "layout", ["nt", "tn"]),
        ("trans_b", ("N", "T"), "layout", ["nn", "nt"]),
        ("num_warps,num_stages", ("4,3", "8,3"), "config", ["unknown-w4", "unknown-w8"]),
        ("num_warps,num_stages", ("4,3", "8,5"), "threads", [128, 256]),
        ("num_warps,num_stages", ("4,3", "8,5"), "stages", [3, 5]),
        ("threads", ("64", "256"), "threads", [64, 256]),
        ("shared_bytes", ("0", "2048"), "shared_bytes", [0, 2048]),
        ("Shared memory (KB)", ("2", "48"), "shared_bytes", [2048, 49152]),
        ("SPLIT_K", ("1", "4"), "split_k", [1, 4]),
    ],
)
def test_a_column_is_known_by_its_title_or_by_its_cells(read, title, cells, name, values):
    text = f"m,n,k,time_ms,{title}\n" + "".join(f"8,8,8,1,{cell}\n" for cell in cells)
    assert read(text)[name].values.tolist() == values


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("epilogue", "relu none"),
        ("layout", "row col"),
        ("threads", "8x8 16x16"),
        ("run_name", "a b"),
        ("iterations", "1 10"),
    ],
)
def test_an_unread_column_that_tells_equal_rows_apart_gets_a_warning(read, title, cells):
    first, second = cells.split()
    with pytest.warns(UserWarning, match=f"'{title}' of mine is not read"):
        read(f"m,n,k,time_ms,{title}\n8,8,8,1,{first}\n8,8,8,2,{second}")
    read(
        f"m,n,k,time_ms,{title},trial,GFLOPS\n8,8,8,1,{first},1,5\n8,8,8,2,{first},2,6\n9,8,8,2,{second},1,7"
    )


def test_speeds_past_the_peak_are_flagged_with_their_causes_and_left_out_of_fits():
    with pytest.warns(UserWarning, match="8 of 10 rows.*did not wait for the GPU.*unit of time.*dtype="):
        runs = table("faster-than-peak", gpu="RTX 4090")
    past = (2 * runs.m * runs.n * runs.k / runs.time > gv.device("RTX 4090").fp32_flops).values
    assert set(listed(runs.isel(run=past), "status", "flags")) == {("impossible", "past-peak")}
    assert set(runs.status.values[~past]) == {"ok"}
    with pytest.raises(ValueError, match="2 of these 10"):
        gv.fit(runs)


@pytest.mark.parametrize(
    ("row", "gpu", "excess"),
    [("1,16384,16384,0.1", "T4", "GB/s"), ("8192,8192,8192,0.1", "a GPU of tomorrow", "TFLOP/s")],
)
def test_the_memory_has_a_peak_too_and_so_has_an_unlisted_gpu(read, row, gpu, excess):
    with pytest.warns(UserWarning, match=excess):
        assert read(f"m,n,k,time_ms\n{row}", gpu=gpu).status == "impossible"


def test_float32_on_tensor_cores_has_a_sixth_of_the_bfloat16_peak(read):
    rows = [
        ("bf16x6-128x128x32-s4", 1.0),
        ("bf16x6-128x128x32-s4", 0.6),
        ("cublas", 1.0),
    ]  # 137 and 229 TFLOP/s
    text = "".join(f"4096,4096,4096,{config},{time}\n" for config, time in rows)
    with pytest.warns(UserWarning, match="the peak is 165"):
        runs = read(f"m,n,k,config,time_ms\n{text}", gpu="H200")
    assert runs.status.values.tolist() == ["ok", "impossible", "impossible"]


@pytest.mark.parametrize("name", ["h200", "h100", "h200-layers", "h200-gemm", "h200-bf16x6"])
def test_no_real_run_is_past_the_peak(tmp_path, name):
    runs = gv.load(name)
    fastest = runs.isel(run=np.argsort(-(runs.m * runs.n * runs.k * runs.batch / runs.time).values)[:300])
    write_csv(fastest, tmp_path / "runs.csv")
    assert gv.read(tmp_path / "runs.csv").status.values.tolist() == fastest.status.values.tolist()


@pytest.mark.parametrize("name", ["naive", "coalesced", "tiled-16"])
def test_a_foreign_kernel_with_a_name_like_ours_fits_its_own_rows(read, name):
    runs = read((TABLES / "foreign-naive.csv").read_text().replace("naive", name), gpu="RTX 4070")
    predicted = gv.fit(runs).predict(runs.m.values, runs.n.values, runs.k.values, runs.config.values)
    assert predicted.time.values == approx(runs.time.values, rel=0.15)


TRITON = """matmul-performance:
        M       N       K  cuBLAS (TFLOPS)  Triton (TFLOPS)
0  1024.0  1024.0  1024.0             20.0             18.0
1  2048.0  2048.0  2048.0             40.0             38.0
"""


@pytest.mark.parametrize(
    "text",
    [
        (TABLES / "rates-only.csv").read_text(),
        TRITON,
        "size,cublas_gflops,Triton GFLOP/s\n1024,20000,18000\n2048,40000,38000",
        "Size,Kernel,TFLOP/s\n1024,cuBLAS,20\n2048,cuBLAS,40\n1024,Triton,18\n2048,Triton,38",
    ],
    ids=["saved", "printed", "in GFLOP/s", "long"],
)
def test_times_come_from_rates_with_a_kernel_for_each_column(read, text):
    runs = read(text, gpu="RTX 4090")
    assert listed(runs, "config", "k") == [(c, k) for c in ("cublas", "Triton") for k in (1024, 2048)]
    assert runs.time.values == approx(2 * runs.m.values**3 / np.array([20e12, 40e12, 18e12, 38e12]))


def test_a_rate_that_is_chosen_as_the_time_stays_a_rate():
    runs = table("rates-only", gpu="RTX 4090", time_column="cuBLAS (TFLOPS)")
    assert listed(runs, "config", "time")[0] == ("cublas", approx(2 * 1024**3 / 20e12))


def test_a_type_in_the_title_is_not_passed_over(read):
    with pytest.warns(UserWarning, match="says float16.*pass dtype="):
        read(TRITON.replace("performance", "performance-fp16"), gpu="RTX 4090")


def test_each_column_of_times_is_filed_under_its_own_kernel(read):
    assert listed(table("two-time-columns", gpu="T4"), "config", "time") == [
        ("my_tiled", 2e-3),
        ("cublas", 4e-4),
    ]
    assert table("two-time-columns", gpu="T4", time_column="cublas_ms").config == "cublas"
    beside = read("m,n,k,tile,time_ms,power,torch_us\n8,8,8,16,2,70,400")
    assert listed(beside, "config", "time") == [("tiled-16", 2e-3), ("torch", approx(4e-4))]
    assert beside.power.values == approx([70, np.nan], nan_ok=True)
    assert read("m,n,k,fp32_ms,fp16_ms\n8,8,8,2,1").dtype.values.tolist() == ["float32", "float16"]


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "**Average**", "Razem", ""])
def test_a_total_is_left_out_with_a_note(read, label):
    with pytest.warns(UserWarning, match="total or other statistic.*line 7"):
        runs = read((TABLES / "total-row.csv").read_text().replace("Total", label))
    assert runs.m.values.tolist() == [1024, 2048, 4096, 512, 256]


def test_one_size_means_square_matrices(read):
    assert listed(table("square-size", gpu="L4"), "m", "n", "k", "time") == [
        (1024,) * 3 + (2e-4,),
        (2048,) * 3 + (1.5e-3,),
    ]
    assert listed(read("Matrix size,time_s\n64,1\n32³,1"), "m", "k") == [(64, 64), (32, 32)]
    with pytest.warns(UserWarning, match="n alone"):
        assert listed(read("N,time_s\n64,1"), "m", "n", "k") == [(64, 64, 64)]


def test_nvbench(read):
    told = ("gpu", "config", "dtype", "k", "time", "cache")
    assert listed(table("nvbench"), *told) == [("T4", "tiled", "float32", 1024, 0.003, "cold")]
    assert listed(table("nvbench", time_column="Batch GPU (sec)"), "time", "cache") == [(0.00298, "warm")]
    text = (TABLES / "nvbench.csv").read_text().replace(",M,", ",M (pow2),M,").replace("F32,", "F16,2^10,")
    runs = read(text + "tiled,0,NVIDIA T4,F16,2^4,16,16,16,Yes,,,,,,,\n")
    assert listed(runs, "m", "dtype", "status") == [(1024, "float16", "ok"), (16, "float16", "unsupported")]


@pytest.mark.parametrize("kernel", ["cublas", "my <kernel>", "naive"])
@pytest.mark.parametrize("dtype", ["bf16", "fp32"])
def test_imported_runs_draw(read, kernel, dtype):
    rows = [
        f"{name},{size},{dtype},{slow * size**3 / 1e13},{200 + 50 * slow},{4 * slow},3"
        for size in (512, 1024, 2048, 4096)
        for slow, name in enumerate((kernel, "theirs"), 1)
    ]
    runs = read("\n".join(["kernel,size,dtype,time_s,power,num_warps,num_stages", *rows]), gpu="RTX 4090")
    for panel in (
        views.pareto(runs=runs),
        views.roofline(runs=runs),
        views.compare([kernel, "theirs"], runs=runs),
    ):
        assert "<svg" in panel.picture.markup and 'class="gv-error' not in panel.picture.markup
        assert escape(kernel) in panel.picture.markup or "theirs" in panel.picture.markup


def test_runs_that_are_all_cold_and_transposed_draw_and_say_so(read):
    rows = [f"cublas,{size},bf16,nt,cold,{size**3 / 1e13},300" for size in (512, 1024, 4096)]
    runs = read("\n".join(["kernel,size,dtype,layout,cache,time_s,power", *rows]), gpu="RTX 4090")
    for panel in (views.pareto(runs), views.roofline(runs), views.compare(["cublas"], runs=runs)):
        assert "RTX 4090 (cold cache)" in panel.picture.markup and "warm" not in panel.picture.markup


def test_stairs_of_cold_runs_say_so():
    runs = gv.load("h200").copy(deep=True)
    runs.cache[:] = "cold"
    assert "H200 (cold cache)" in views.waves(runs=runs).picture.markup


def test_among_statistics_alone_the_mean_is_the_measurement(read):
    with pytest.warns(UserWarning, match="line 3, 4"):
        assert read("stat,size,time_s\nmean,8,2\nstddev,8,0.1\nmin,8,1").time == 2


def test_a_tuned_kernel_stays_one_config_though_its_warps_follow_the_shape(read):
    runs = read("kernel,size,time_s,num_warps\nmine,8,1,4\nmine,16,1,8")
    assert listed(runs, "config", "threads") == [("mine", 128), ("mine", 256)]


def test_a_foreign_naive_does_not_calibrate_ours():
    runs = table("foreign-naive", gpu="RTX 4070")
    model, plain = gv.model_for("RTX 4070", runs), gv.model_for("RTX 4070")
    ours, before = (each.predict(2048, 2048, 2048, "coalesced") for each in (model, plain))
    assert ours.time == before.time and ours.basis == "data sheet"
    for each in (model, gv.fit(runs)):
        found = each.predict(runs.m, runs.n, runs.k, runs.config)
        assert found.time.values == approx(runs.time.values, rel=0.05)


@pytest.mark.parametrize(("title", "names"), [("kernel", ("mine", "theirs")), ("type", ("fp16", "bf16"))])
def test_a_group_that_is_named_in_its_first_row_alone_gets_a_warning(read, title, names):
    with pytest.warns(UserWarning, match=f"2 of 4 rows of .* name no {title}"):
        read("{},size,time_s\n{},8,1\n,16,2\n{},8,3\n,16,4".format(title, *names))
