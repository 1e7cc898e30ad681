import pytest

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.configs import parse_config
from gemmviz.dtypes import DTYPES, item_bytes
from gemmviz.families import NUMBA_FAMILIES
from gemmviz.gpu.bench import measure_kernel
from gemmviz.gpu.case import Case
from gemmviz.gpu.estimate import expected_seconds
from gemmviz.problem import CACHES, LAYOUTS, Problem
from gemmviz.sweeps.runner import run_cases

pytestmark = pytest.mark.gpu


def test_a_sweep_goes_on_past_every_kind_of_failure(tmp_path):
    from gpu.faulty_meter import FaultyMeter

    good = [Case(Problem(64 * i, 100, 50), parse_config("tiled-16")) for i in range(1, 9)]
    bad = {
        "broke the CUDA context": Case(Problem(64, 64, 64), parse_config("tiled-3")),
        "differs from the float64": Case(Problem(64, 64, 64), parse_config("tiled-5")),
        "past the cap": Case(Problem(8192, 8192, 8192), parse_config("tiled-1")),
        "GB of GPU memory": Case(Problem(400_000, 400_000, 1), parse_config("cublas")),
    }
    runs = run_cases([*good, *bad.values()], tmp_path / "runs.nc", FaultyMeter, expected_seconds)
    table = runs.to_dataframe()
    assert list(table.status[table.config == "tiled-16"]) == ["ok"] * 8
    for cause, case in bad.items():
        (reason,) = table.reason[table.config == case.config.name]
        assert cause in reason
    ok = table[table.status == "ok"].iloc[0]
    assert (
        gv.occupancy(ok.gpu_capability, 256, ok.registers, ok.shared_bytes).blocks_per_sm
        == ok.driver_blocks_per_sm
    )


def test_a_students_kernel_races_beside_the_ladder():
    from numba import cuda, float32

    @cuda.jit
    def mine(A, B, C):
        col, row = cuda.grid(2)
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total

    table = measure_kernel(mine, (512, 512, 512), (16, 16), (32, 32))
    assert table.time["yours"] == pytest.approx(table.time["coalesced"], rel=0.3)
    assert table.time["naive"] > 2 * table.time["coalesced"]
    assert table.ratio["cublas"] == 1
    assert (table.energy > 0).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_cublas_is_right_in_every_type_batched_and_cold(dtype, tmp_path):
    shapes, layouts = [(1, 1024, 512), (200, 136, 4096)], "nt" if DTYPES[dtype].cublas_lt else LAYOUTS
    runs = gv.sweep(
        shapes, "cublas", tmp_path / "r.nc", dtype=dtype, layouts=layouts, batch=[1, 5], cache=CACHES
    )
    assert (runs.status == "ok").all(), set(runs.reason.values)
    assert runs.error.max() < 5e-3
    assert (runs.error.max() > 1e-5) == (dtype != "float32")


def test_bench_races_a_cold_batch_in_a_newer_type(capsys):
    assert main("bench --shapes 16x4096x4096 --dtype fp8 --batch 4 --cache cold".split()) == 0
    said = capsys.readouterr().out
    assert "with a cold cache" in said and "4 of 16×4096×4096 float8_e4m3fn nt" in said and " 1.000" in said


def test_every_family_runs_cold_and_then_never_beats_dram(tmp_path):
    names = [*NUMBA_FAMILIES, "cublas", "wgmma-64x64x64-s8-split4"]
    runs = gv.sweep([(8, 2048, 2048), 64], names, tmp_path / "runs.nc", layouts="nt", cache=CACHES)
    table = runs.to_dataframe().query("status != 'unsupported'")
    assert (table.status == "ok").all(), set(table.reason)
    times = table.pivot(index=["m", "config"], columns="cache", values="time")
    assert (times.cold > 0.97 * times.warm).all() and (times.cold > 1.1 * times.warm).any(), times
    cold = table.query("cache == 'cold' and m == 8")
    assert (cold.n * cold.k * cold.dtype.map(item_bytes) / cold.time < cold.gpu_bandwidth).all()


def test_a_part_of_the_sms_is_slower_in_proportion(tmp_path):
    path, names = tmp_path / "runs.nc", ["tiled-16", "wgmma", "cublas"]
    gv.sweep(4096, names, path)
    table = gv.sweep(4096, names, path, sms=[32, 33, 10_000]).to_dataframe()
    assert set(table.status[table.sm_partition > 32]) == {"unsupported"}
    times = table.pivot(index="config", columns="sm_partition", values="time").dropna(subset=0)
    assert (times[32] / times[0]).to_numpy() == pytest.approx(table.gpu_sms[0] / 32, rel=0.25), table.reason


@pytest.mark.gpu(alone=True)
def test_counters_belong_to_their_rows(tmp_path):
    names = ["coalesced", "tiled-16", "pipelined-64x64x16-4x8-s3-split2", "cublas"]
    runs = gv.sweep([512, 1024], names, tmp_path / "runs.nc", cache=CACHES, counters=True)
    if not runs.instructions.count():
        pytest.skip("ncu cannot read the counters here")
    table = runs.to_dataframe().set_index(["config", "m", "cache"])
    assert (table.instructions > table.n**3 / 32).all()  # a multiply-add for each product, 32 at a time
    for cache in CACHES:
        direct = table.loc["coalesced", 1024, cache]
        assert direct.global_wavefronts == pytest.approx(2 * 1024**3 / 32, rel=0.02)
    assert (
        table.dram_bytes["tiled-16", 1024, "cold"]
        > 8 * 2**20
        > 4 * table.dram_bytes["tiled-16", 1024, "warm"]
    )
