"""aiconfigurator's tables: made-up rows, then the real files against a plain second reading."""

import numpy as np
import pandas as pd
import pytest

import gemmviz as gv

pytestmark = pytest.mark.filterwarnings("error")
HEADER = "framework,version,device,op_name,kernel_source,gemm_dtype,m,n,k,latency"


def table(*rows, header=HEADER, device="NVIDIA H200"):
    return "\n".join([header, *(f"VLLM,0.1,{device},{row}" for row in rows)])


def test_a_table_needs_no_argument(read):
    runs = read(table("gemm,default,bfloat16,8,512,256,0.004", "gemm,flow,fp8,16,128,64,1.5"), gpu=None)
    assert runs.dtype.values.tolist() == ["bfloat16", "float8_e4m3fn"]
    assert runs.time.values == pytest.approx([4e-6, 1.5e-3])
    assert runs["flags"].values.tolist() == ["", "quantises-input"]
    first = runs.isel(run=0)
    told = [first[name].item() for name in ("m", "n", "k", "gpu", "layout", "config", "kernel", "beta")]
    assert told == [8, 512, 256, "H200 SXM", "nt", "cublas", "cublas", 0]
    assert runs.attrs["unused_columns"] == ["framework", "version"]


def test_operands_are_cold_once_six_copies_exceed_the_l2(read):
    # An H200's L2 holds six copies of 10 MiB: 5,120 rows of 1,024 BF16 numbers.
    rows = [f"gemm,default,{case},1024,1" for case in ("bfloat16,8,5112", "bfloat16,9,5112", "fp8,9,5112")]
    assert read(table(*rows), gpu=None).cache.values.tolist() == ["warm", "cold", "warm"]
    assert set(read(table(*rows, device="Unlisted 9000"), gpu=None).cache.values) == {"warm"}
    stated = table(*(f"{row},warm" for row in rows), header=f"{HEADER},cache")
    assert set(read(stated, gpu=None).cache.values) == {"warm"}


def test_power_is_doubted_on_short_launches_and_the_stated_limit_wins(read):
    rows = [
        "gemm,default,bfloat16,8,8,8,0.01,150.5,650.0",
        "gemm,default,bfloat16,8,8,16,2,640,",
        "gemm,x,fp8,8,8,8,0.01,,",
    ]
    runs = read(table(*rows, header=f"{HEADER},power,power_limit"), gpu=None)
    np.testing.assert_array_equal(runs.power, [150.5, 640, np.nan])
    assert runs["flags"].values.tolist() == ["power-lags", "", "quantises-input"]
    assert runs.power_method.values.tolist() == ["one-second-average"] * 2 + [""]
    assert runs.gpu_power_limit.values.tolist() == [650, 700, 700]


def test_other_types_and_operators_do_not_pass_for_cublas(read):
    runs = read(table("gemm,deepgemm,fp8_block,8,128,128,1", "moe,default,bfloat16,8,8,8,1"), gpu=None)
    assert (runs.dtype.values[0], runs.config.values[0]) == ("fp8block", "deepgemm")
    assert runs.status.values.tolist() == ["ok", "unsupported"]


def test_another_table_gets_the_type_but_none_of_the_conventions(read):
    text = "gemm_dtype,m,n,k,latency,power_limit\nbf16,8192,8192,8192,2,50"
    with pytest.raises(ValueError, match="unit="):
        read(text)
    run = read(text, unit="s").isel(run=0)
    told = [run[name].item() for name in ("dtype", "layout", "config", "cache", "gpu_power_limit")]
    assert told == ["bfloat16", "", "unknown", "warm", 70]


@pytest.mark.parametrize(
    ("name", "gpu", "dtype"),
    [
        ("a100_sxm__sglang__0.5.10__bfloat16", "A100 SXM 80GB", "bfloat16"),
        ("b200_sxm__vllm__0.22.0__bfloat16", "B200", "bfloat16"),
        ("rtx_pro_6000_server__trtllm__1.3.0rc20__fp8", "RTX PRO 6000 Server", "float8_e4m3fn"),
    ],
)
def test_real_files(shared_data, name, gpu, dtype):
    path = shared_data / "aiconfigurator" / f"{name}.csv.gz"
    runs, rows = gv.read(path), pd.read_csv(path)
    told = zip(*(runs[name].values for name in ("gpu", "dtype", "layout", "config", "status")), strict=True)
    assert set(told) == {(gpu, dtype, "nt", "cublas", "ok")}
    for size in "mnk":
        np.testing.assert_array_equal(runs[size], rows[size])
    np.testing.assert_allclose(runs.time, rows.latency / 1000, rtol=1e-12)
    np.testing.assert_allclose(runs.power, rows.get("power", np.nan), rtol=1e-12)
    assert set(runs.cache.values) == {"warm", "cold"}
