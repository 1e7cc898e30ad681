"""Kernels compile and assemble with no GPU."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gemmviz.cli import main
from gemmviz.compiling import toolkit
from gemmviz.compiling.cubin import assemble
from gemmviz.compiling.toolkit import BuildError
from gemmviz.configs import parse_config
from gemmviz.devices import Device
from gemmviz.gpu import build as building
from gemmviz.gpu import cutlass
from gemmviz.gpu.build import _numba_toolchain, build, build_all
from gemmviz.kernels.variant import Variant, packed_operands, repacking_variant, summing_variant, variant_for
from gemmviz.problem import Problem

pytest.importorskip("numba_cuda")
HOPPER = (9, 0)
# Each rung, and an instruction that it is about.
RUNGS = {
    "naive": "fma.rn.f32",
    "coalesced": "fma.rn.f32",
    "tiled-16": "bar.sync|barrier.sync",
    "register": "ld.shared.v4.f32",
    "pipelined": r"cp\.async",
    "mma": r"mma\.sync",
    "wgmma": r"wgmma\.mma_async",
    "bf16x6": r"wgmma\.mma_async\S*bf16",
    "skinny": r"wgmma\.mma_async\S*m64n16k16",
    "gemv": r"ld\.global\S*v4",
}
OTHERS = ["tiled-1", "tiled-32-pad1", "register-64x64x8-4x4", "pipelined-32x64x16-4x4-s2"]
OTHERS += ["mma-64x64x32-32x32-s2-split2", "wgmma-64x64x64-s4-split2", "gemv-2x8x512-split2"]


def applies(name, cc):
    config = parse_config(name)
    device = Device("", "{}.{}".format(*cc), 1)
    return not config.refusal(Problem(64, 64, 64, config.dtype), device)


def ptx_of(variant):
    from gemmviz.kernels.ladder import ptx_of

    return ptx_of(variant)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMVIZ_CACHE", str(tmp_path))


@pytest.mark.parametrize(
    ("name", "cc"),
    [(name, cc) for name in RUNGS for cc in [(7, 5), (8, 0), (8, 9), HOPPER] if applies(name, cc)]
    + [("mma-128x128x32-64x64-s2", (7, 5))],
    ids=lambda value: "sm_{}{}".format(*value) if isinstance(value, tuple) else None,
)
def test_each_rung_compiles_for_each_gpu_with_no_float64(name, cc):
    config = parse_config(name)
    ptx = ptx_of(Variant(config, "nn", True, cc))
    assert ".target sm_{}{}".format(*cc) in ptx
    assert re.search(RUNGS.get(name) or RUNGS[config.kernel], ptx)
    assert ".f64" not in ptx
    assert ".local" not in ptx, "a thread's arrays did not stay in registers"
    assert assemble(ptx).registers * config.threads <= 65536


@pytest.mark.parametrize("name", OTHERS)
def test_ragged_transposed_forms_have_no_float64(name):
    assert ".f64" not in ptx_of(Variant(parse_config(name), "tt", False, HOPPER))


@pytest.mark.parametrize(
    ("name", "cc", "instruction"),
    [
        ("register-32x32x16-4x4", (7, 5), "fma.rn.f32"),
        ("gemv", (7, 5), "fma.rn.f32"),
        ("pipelined-32x32x16-4x4-s3-split4", (8, 0), r"cp\.async"),
        ("mma-64x64x64-32x32-s3-bf16", (8, 0), r"mma\.sync\S*bf16"),
        ("mma-64x64x64-32x32-s3-bf16", (12, 0), r"mma\.sync\S*bf16"),
        ("wgmma-64x64x64-s4-bf16", HOPPER, r"wgmma\.mma_async\S*bf16"),
        ("wgmma-64x64x128-s4-e4m3", HOPPER, r"wgmma\.mma_async\S*e4m3"),
        ("wgmma-72x64x128-s4", HOPPER, r"stmatrix\S*trans"),
        ("wgmma-64x64x128-s4-c2-w2-bf16", HOPPER, "multicast"),
        ("skinny-8x64x64-s4-split2-bf16", HOPPER, r"wgmma\.mma_async\S*bf16"),
        ("skinny-8x64x128-s4-e4m3", HOPPER, r"wgmma\.mma_async\S*e4m3"),
    ],
)
def test_a_batch_in_each_type_compiles_for_the_gpus_that_it_claims(name, cc, instruction):
    config = parse_config(name)
    problem = Problem(64, 64, 256, config.dtype, "nt", batch=3)
    ptx = ptx_of(variant_for(config, problem, packed_operands(problem), cc))
    assert applies(name, cc) and re.search(instruction, ptx)
    assert ".f64" not in ptx and not assemble(ptx).spill_bytes


@pytest.mark.parametrize(
    ("dtype", "transposing", "cc"),
    [("float16", False, (7, 5)), ("bfloat16", True, HOPPER), ("float8_e4m3fn", False, HOPPER)],
)
def test_the_repacking_kernel_waits_for_the_launch_before_where_it_starts_early(dtype, transposing, cc):
    ptx = ptx_of(repacking_variant(dtype, transposing, cc))
    assert ("griddepcontrol.wait" in ptx) == (cc == HOPPER) and assemble(ptx).registers


@pytest.mark.parametrize("cc", [(7, 5), HOPPER])
def test_the_summing_kernel_waits_for_its_parts_where_it_starts_early(cc):
    variant = summing_variant("float16", cc)
    ptx = ptx_of(variant)
    assert ("griddepcontrol.wait" in ptx) == variant.starts_early == (cc == HOPPER)
    assert ".f64" not in ptx and assemble(ptx).registers


def test_two_cutlass_configs_give_different_kernels_with_the_tile_that_was_asked_for():
    configs = [parse_config(name) for name in ("cutlass", "cutlass-64x128x32-32x64-s3-f16")]
    built = list(build_all(Variant(config, "nn", True, HOPPER) for config in configs).values())
    assert built[0].kernel_hash != built[1].kernel_hash
    facts = sorted((cutlass.built_facts(binary.cubin) for binary in built), key=lambda f: f["tile_k"])
    assert [(f["tile_m"], f["tile_n"], f["tile_k"], f["threads"]) for f in facts] == [
        (128, 128, 8, 256),
        (64, 128, 32, 128),
    ]
    assert all(f["shared_bytes"] >= c.shared_bytes for f, c in zip(facts, configs, strict=True))


def test_a_cutlass_config_that_does_not_build_says_so():
    with pytest.raises(BuildError, match="CUTLASS cannot build cutlass-24x24x8-12x12-s2 .*try another"):
        build(Variant(parse_config("cutlass-24x24x8-12x12-s2"), "nn", True, HOPPER))


def test_a_missing_nvcc_names_the_remedy(monkeypatch):
    monkeypatch.setattr(toolkit.shutil, "which", lambda name, path: None)
    with pytest.raises(BuildError, match=r"needs nvcc: run `pip install"):
        cutlass.build_cutlass(Variant(parse_config("cutlass"), "nn", True, HOPPER))


def test_without_a_host_compiler_the_build_and_the_doctor_say_what_to_install(monkeypatch, tmp_path, capsys):
    nvcc = toolkit.find_tool("nvcc")
    monkeypatch.setattr(toolkit, "find_tool", lambda name: nvcc)
    monkeypatch.setenv("PATH", str(tmp_path))
    toolkit.require_host_compiler.cache_clear()
    with pytest.raises(BuildError, match=r"install g\+\+"):
        cutlass.build_cutlass(Variant(parse_config("cutlass"), "nn", True, HOPPER))
    main(["doctor"])
    assert re.search(r"no   Build CUTLASS kernels: .*install g\+\+", capsys.readouterr().out)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cores are allotted so on Linux")
def test_compiling_keeps_to_the_allotted_cores(monkeypatch):
    pools, allotted = [], os.sched_getaffinity(0)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(
        building, "ThreadPoolExecutor", lambda size: pools.append(size) or ThreadPoolExecutor(size)
    )
    os.sched_setaffinity(0, {min(allotted)})
    try:
        build_all([])
    finally:
        os.sched_setaffinity(0, allotted)
    assert pools == [1]


def test_kernels_that_are_built_in_other_processes_are_those_built_here(tmp_path, monkeypatch):
    variants = [Variant(parse_config(name), "nn", True, HOPPER) for name in ("naive", "tiled-8")]
    apart = build_all(variants)
    monkeypatch.setenv("GEMMVIZ_CACHE", str(tmp_path / "empty"))
    assert [apart[each].kernel_hash for each in variants] == [build(each).kernel_hash for each in variants]


def test_a_second_build_comes_from_the_cache_and_a_damaged_cache_is_rebuilt(tmp_path):
    variant = Variant(parse_config("naive"), "nn", True, HOPPER)
    first = build(variant)
    (stored,) = tmp_path.iterdir()
    written = stored.stat().st_mtime_ns
    assert build(variant) == first and stored.stat().st_mtime_ns == written
    stored.write_bytes(b"{")
    assert build(variant).kernel_hash == first.kernel_hash


def test_each_version_of_python_has_its_own_cached_kernels(tmp_path, monkeypatch):
    variant = Variant(parse_config("naive"), "nn", True, HOPPER)
    build(variant)
    with monkeypatch.context() as patch:
        patch.setattr(sys.implementation, "cache_tag", "cpython-399")
        _numba_toolchain.cache_clear()
        build(variant)
    _numba_toolchain.cache_clear()
    assert len(list(tmp_path.iterdir())) == 2


def test_skinny_compiles_for_a_transposed_a_as_it_lies():
    config, problem = parse_config("skinny-64x64x128-s4"), Problem(64, 64, 256, "float16", "tn")
    variant = variant_for(config, problem, packed_operands(problem), HOPPER)
    assert variant.layout == "tn" and not assemble(ptx_of(variant)).spill_bytes


def test_two_threads_can_compile_at_once():
    variants = [Variant(parse_config("gemv-1x32x512"), "nn", True, cc) for cc in ((8, 0), (8, 9))]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(ptx_of, variants)
    assert ".target sm_80" in first and ".target sm_89" in second


def test_a_missing_kernel_is_built_with_as_many_others_as_the_cores_allow(monkeypatch):
    tiles = [Variant(parse_config(f"tiled-{side}"), "tt", True, HOPPER) for side in (3, 5, 6, 9)]
    monkeypatch.setattr(building.joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(building, "_in_memory", {})
    for _ in range(2):  # the second time nothing is missing
        building.build_ahead([tiles[3]], tiles)
        assert [bool(building._cached(each)) for each in tiles] == [True, True, False, True]
