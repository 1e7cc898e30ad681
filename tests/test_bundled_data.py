"""The bundled measurements are what data/README.md says, and belong to today's kernels."""

import numpy as np
import pandas as pd
import pytest

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.families import FAMILIES, NUMBA_FAMILIES
from gemmviz.gpu.build import build, compiler_versions
from gemmviz.kernels.variant import packed_operands, variant_for
from gemmviz.problem import LAYOUTS, Problem
from gemmviz.resources import bundled
from gemmviz.views import claims
from studies import students
from studies.cuda_kernels import cuda_students, cuda_students_blind, cuda_students_set_aside

OPERATION = ["m", "n", "k", "dtype", "layout", "alpha", "beta", "config"]
CASE = [*OPERATION, "inputs"]
NO_RUNS = {"h200-trace", "h200-passes", "h100-passes"}
STUDIES = sorted({file.stem for file in bundled("data").glob("*.nc")} - NO_RUNS - {"h200-choice"})


def study(name):
    return gv.load(name).to_dataframe().query("experiment != 'reference'")


def newer_rungs():
    return pd.concat([study("h200-gemm"), study("h200-bf16x6")])


@pytest.fixture(scope="module")
def rows():
    return gv.load("h200").to_dataframe()


@pytest.fixture(scope="module")
def ok(rows):
    return rows[rows.status == "ok"]


def test_the_study_is_as_large_and_as_wide_as_it_claims(ok):
    distinct = ok.drop_duplicates(OPERATION)
    cutlass, powered = distinct[distinct.kernel == "cutlass"], ok[ok.power > 0].drop_duplicates(OPERATION)
    counts = [len(distinct), len(cutlass), len(powered), distinct.groupby(["m", "n", "k"]).ngroups]
    assert (np.array(counts) >= [16_128, 8_000, 2_000, 1_000]).all()
    assert cutlass.groupby(["tile_m", "tile_n", "tile_k"]).ngroups >= 24
    assert (distinct[distinct.kernel == "cublas"].dtype.value_counts()[["float32", "float16"]] >= 600).all()
    assert set(powered.layout) == set(LAYOUTS)
    assert {*powered.kernel, *newer_rungs().query("power > 0").kernel} == set(FAMILIES)
    readme = (bundled("data") / "README.md").read_text()
    assert all(f"{count:,}" in readme for count in counts)
    for words in (
        readme,
        (bundled("data").parent / "README.md").read_text(),
        claims.repeats(gv.load("h200")),
    ):
        assert f"{len(distinct):,} different operations" in " ".join(words.split())
    assert sum(path.stat().st_size for path in bundled("data").iterdir()) < 10e6


def test_enough_shapes_share_their_configs_to_score_a_recommendation(ok):
    grid = ok[ok.experiment == "grid"].groupby(["m", "n", "k", "dtype"])[["time", "power"]].count()
    assert (grid.time >= 20).sum() >= 60 and (grid.power >= 20).sum() >= 15


def test_rows_measured_again_agree(ok):
    first = ok[(ok.power > 0) & ~ok.experiment.isin(["repeat", "reference"])].drop_duplicates(CASE)
    pairs = ok[ok.experiment == "repeat"].merge(first, on=CASE)
    assert len(pairs) == 200
    assert 0 < (pairs.time_x / pairs.time_y - 1).abs().median() < 0.015
    assert 0 < (pairs.power_x / pairs.power_y - 1).abs().median() < 0.03


def test_no_row_beats_the_gpus_peak_or_lies_outside_its_power_range(ok):
    peak = np.where(ok.dtype == "float16", ok.gpu_fp16_flops, ok.gpu_fp32_flops)
    assert (2.0 * ok.m * ok.n * ok.k / ok.time < peak).all()
    powered = ok[ok.power.notna()]
    assert powered.power.between(0.95 * powered.idle_power, 1.03 * powered.gpu_power_limit).all()


@pytest.mark.parametrize("name", STUDIES)
def test_every_row_ran_or_was_skipped_on_a_gpu_of_its_own(name):
    rows = study(name)
    assert set(rows.status) <= {"ok", "skipped"} and not rows["flags"].str.contains("shared-gpu").any()


@pytest.mark.parametrize("name", ["h200", "h100"])
def test_the_main_studies_hold_only_warm_single_products_on_the_whole_gpu(name):
    rows = study(name)
    assert set(zip(rows.cache, rows.batch, rows.sm_partition, strict=True)) == {("warm", 1, 0)}
    assert set(rows.dtype) == {"float32", "float16"}


def test_the_test_shapes_of_unused_memory_are_in_no_other_preset():
    shapes = {name: set(study(name)[["m", "n", "k"]].itertuples(index=False)) for name in STUDIES}
    set_aside = shapes.pop("h200-unused-test")
    assert len(set_aside) == 6 and not set_aside & set().union(*shapes.values())


def test_the_students_styles_that_are_set_aside_are_not_among_the_others():
    set_aside = set(study("h200-students-test").experiment)
    assert len(set_aside) == 8 and not set_aside & set(study("h200-students").experiment)


def test_the_layers_cover_the_newer_types_and_no_cold_row_beats_dram():
    rows = study("h200-layers")
    newer = rows[~rows.dtype.isin(["float32", "float16"])]
    assert len(newer) >= 2500 and newer.groupby(["dtype", "cache", "experiment"]).ngroups == 12
    assert newer.m.min() == 1 and newer.power.count() >= 300
    assert newer.throttle.str.contains("power-cap").sum() >= 100
    problems = [Problem(row.m, row.n, row.k, row.dtype, batch=row.batch) for row in rows.itertuples()]
    share_of_dram = [problem.bytes for problem in problems] / rows.time / rows.gpu_bandwidth
    assert share_of_dram[rows.cache == "cold"].max() < 1 < share_of_dram[rows.cache == "warm"].max()
    peaks = rows.dtype.map(gv.device("H200").peak_flops)
    assert ([problem.flops for problem in problems] / rows.time < peaks).all()


def test_a_kernel_of_many_waves_slows_in_proportion_to_its_sms():
    rows = study("h200-sms")
    assert (rows.sm_partition > 0).sum() >= 600
    times = rows.query("m == 3072 and config == 'tiled-16'").set_index("sm_partition").time
    assert (times / times[0]).drop(0).to_dict() == pytest.approx(
        {n: 132 / n for n in (32, 72, 104)}, rel=0.02
    )


def test_each_students_kernel_has_three_counted_shapes_and_power_at_one():
    kernels = study("h200-students").groupby("config")[["time", "instructions", "power"]].count()
    assert len(kernels) >= 80 and (kernels == [3, 3, 1]).all().all()


def test_each_rung_still_compiles_to_the_code_that_was_measured(ok):
    pytest.importorskip("numba_cuda")
    if not ok.compiler.iloc[0].startswith(compiler_versions()):
        pytest.skip("the rows were measured with another compiler")
    ladder = pd.concat([ok[ok.experiment == "ladder"], newer_rungs()])
    finer = ladder[ladder.config.isin(["wgmma-152x128x64-s5", "wgmma-64x64x128-s6-c2-w2"])]
    ladder = ladder[ladder.kernel.isin(NUMBA_FAMILIES)].drop_duplicates(["kernel", "dtype"])
    ladder = pd.concat([ladder, finer]).drop_duplicates("config")
    problems = [Problem(r.m, r.n, r.k, r.dtype, r.layout, batch=r.batch) for r in ladder.itertuples()]
    variants = [
        variant_for(parse_config(name), problem, packed_operands(problem), (9, 0))
        for name, problem in zip(ladder.config, problems, strict=True)
    ]
    hashes = {name: build(variant).kernel_hash for name, variant in zip(ladder.config, variants, strict=True)}
    assert hashes == ladder.set_index("config").kernel_hash.to_dict()
    assert set(ladder.kernel) == set(NUMBA_FAMILIES)


def test_a_students_kernel_of_each_style_still_compiles_to_the_code_that_was_measured():
    pytest.importorskip("numba_cuda")
    rows = study("h200-students")
    if not rows.compiler.iloc[0].startswith(compiler_versions()):
        pytest.skip("the rows were measured with another compiler")
    cases = {case.experiment: case for case in students.plan()}.values()
    variants = [variant_for(c.config, c.problem, packed_operands(c.problem), (9, 0)) for c in cases]
    hashes = {build(v).kernel_hash + case.config.launch for v, case in zip(variants, cases, strict=True)}
    assert len(hashes) >= 10 and hashes <= set(rows.kernel_hash)


def test_the_compiled_kernels_all_ran_and_a_quarter_of_their_styles_is_set_aside():
    fitted, set_aside = (
        study("h200-compiled"),
        pd.concat(map(study, ("h200-compiled-test", "h200-compiled-blind"))),
    )
    for rows, listed in (
        (fitted, cuda_students()),
        (set_aside, [*cuda_students_set_aside(), *cuda_students_blind()]),
    ):
        counts = (
            rows[rows.config.str.startswith("c-")]
            .groupby("config")[["time", "instructions", "power"]]
            .count()
        )
        assert set(counts.index) == {each.name for each in listed} and (counts == [4, 4, 1]).all().all()
    styles = set(fitted.experiment), set(set_aside.experiment)
    assert not styles[0] & styles[1] and 4 * len(styles[1]) >= len(styles[0] | styles[1])
    cublas = study("h200-course").query("config == 'cublas' and m == 4096 and layout == 'nn'").time.item()
    assert cublas / fitted.query("m == 4096").time.min() > 0.85 and (fitted.spill_bytes > 1000).any()
