"""The kernel that `gemm` picks. `make validate` judges it on shapes that it never saw."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.devices import DEVICES
from gemmviz.dtypes import DTYPES
from gemmviz.families import KERNEL_DTYPES, NUMBA_FAMILIES
from gemmviz.kernels.variant import packed_operands, variant_for
from gemmviz.matmul.choice import candidates, choose_config, expected_log_times, rounded_rows
from gemmviz.models.cases import code_of
from gemmviz.problem import LAYOUTS, Problem

H200 = gv.device("H200")
SIDES = st.integers(1, 200_000)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    SIDES, SIDES, SIDES, st.sampled_from(LAYOUTS), st.sampled_from(list(DEVICES.values())), st.integers(1, 3)
)
def test_the_default_is_a_numba_kernel_that_can_run(m, n, k, layout, device, batch):
    for dtype in KERNEL_DTYPES:
        problem = Problem(m, n, k, dtype, layout, batch=batch)
        oldest = max(DTYPES[dtype].capability, (7, 5) if dtype == "float16" else (7, 0))
        if device.cc < oldest or (dtype == "float8_e4m3fn" and device.cc != (9, 0)):
            with pytest.raises(ValueError, match=f"No Numba kernel computes in {dtype} on .*cublas"):
                choose_config(problem, device)
            continue
        config = choose_config(problem, device)
        assert config.kernel in NUMBA_FAMILIES and config.refusal(problem, device) is None
        assert parse_config(config.name) == config


@pytest.mark.parametrize("gpu", ["H200", "A100 SXM 80GB", "T4", gv.Device("unlisted", "8.6", sms=48)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_default_splits_k_only_when_tiles_are_few(dtype, gpu):
    device = gv.device(gpu)
    few, many = (choose_config(Problem(*shape, dtype), device) for shape in ((32, 64, 65536), (8192,) * 3))
    assert few.split_k > 1 and many.split_k == 1 and many.tile_m * many.tile_n >= 64 * 128


def test_one_row_gets_a_kernel_for_few_rows():
    chosen = [choose_config(Problem(1, 4096, 4096, dtype, "nt"), H200).kernel for dtype in KERNEL_DTYPES]
    assert chosen == ["gemv", "skinny", "skinny", "skinny"]


def test_short_sums_stay_on_the_fp32_units_which_round_them_better():
    chosen = [choose_config(Problem(8192, 8192, k), H200).kernel for k in (64, 95, 96)]
    assert chosen == ["pipelined", "pipelined", "bf16x6"]


def test_an_operand_at_an_odd_address_is_expected_to_be_repacked():
    problem = Problem(2048, 2048, 2048, "float16")
    config = choose_config(problem, H200)
    aligned, shifted = (expected_log_times(problem, H200, unaligned)[config] for unaligned in ("", "a"))
    assert shifted > aligned + np.log(1.1)


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_the_candidates_are_few_kernels(dtype):
    problem = Problem(64, 64, 64, dtype, "nt")
    kernels = {variant_for(x, problem, packed_operands(problem), H200.cc) for x in candidates(dtype, H200)}
    assert 16 <= len(kernels) <= 40


def test_rows_are_rounded_up_by_little_and_never_past_a_whole_tile():
    rows = np.arange(1, 4097)
    rounded = np.array([rounded_rows(int(m)) for m in rows])
    assert (rounded >= rows).all() and (rounded <= np.maximum(rows + 7, 1.032 * rows)).all()
    assert (-rounded // 64 == -rows // 64).all() and len(set(rounded)) < 200


def test_float32_goes_to_the_tensor_cores_where_they_are_faster():
    shapes = (2048, 2048, 2048), (1501, 3003, 777), (64, 64, 64)
    assert [choose_config(Problem(*shape), H200).kernel == "bf16x6" for shape in shapes] == [
        True,
        True,
        False,
    ]


def test_operands_whose_parts_would_crowd_the_memory_stay_on_the_fp32_units():
    assert [choose_config(Problem(n, n, n), H200).kernel for n in (32768, 65536)] == ["bf16x6", "pipelined"]


def test_every_candidate_has_run():
    run = {
        code_of(name)
        for study in ("h200-gemm", "h200-choice", "h200-bf16x6")
        for name in set(gv.load(study).config.values)
    }
    wanted = {
        code_of(config.name)
        for dtype in KERNEL_DTYPES
        for gpu in (H200, gv.device("L4"))
        for config in candidates(dtype, gpu)
    }
    assert wanted - run == {"register-128x128x8-8x8"}  # which h200 has


def test_a_swapped_tile_is_chosen_for_rows_that_it_fits_unless_it_would_be_slow():
    problem = Problem(312, 37888, 3584, "float16", "nt")
    slow = replace(problem, beta=1), replace(problem, n=37889), replace(problem, layout="tn")
    fitting, *others = (choose_config(each, H200) for each in (problem, *slow))
    assert fitting.kernel == "wgmma" and fitting.swapped
    assert not any(config.kernel == "wgmma" and config.swapped for config in others)
