import pytest

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.gpu.bench import measure_kernel
from gemmviz.gpu.case import Case
from gemmviz.gpu.estimate import expected_seconds
from gemmviz.problem import Problem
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
