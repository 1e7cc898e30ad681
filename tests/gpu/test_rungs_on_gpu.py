"""Every rung against NumPy in float64. `make sanitize` runs the ragged tests under compute-sanitizer."""

import re

import ml_dtypes  # noqa: F401
import numpy as np
import pytest
from filelock import FileLock

import gemmviz as gv
from gemmviz.compiling.cubin import assemble
from gemmviz.compiling.toolkit import BuildError
from gemmviz.configs import parse_config
from gemmviz.gpu.accuracy import compare
from gemmviz.gpu.build import build_all
from gemmviz.kernels.variant import Variant, packed_operands, variants_of_launch
from gemmviz.problem import LAYOUTS, Problem

pytestmark = pytest.mark.gpu

RUNGS = [
    "naive",
    "coalesced",
    "tiled-16",
    "register",
    "pipelined",
    "mma",
    "wgmma",
    "bf16x6",
    "skinny",
    "gemv",
]
BATCHED = [
    "register-64x64x8-4x4",
    "pipelined-64x64x16-4x8-s2-split3",
    "gemv-4x16x512-split2",
    "mma-64x64x64-32x32-s2-split3-bf16",
    "wgmma-128x176x64-s4-c2-bf16",
    "wgmma-128x128x64-s4-c2-split3",
    "wgmma-152x128x64-s5-bf16",
    "wgmma-64x64x128-s6-c2-w4",
    "wgmma-e4m3",
    "bf16x6-64x64x32-s4-split3",
    "bf16x6-128x144x32-s3",
    "skinny-48x64x128-s4-split2",
    "skinny-192x128x64-s3-split3",
    "skinny-40x128x64-s3-split3-bf16",
    "skinny-208x64x128-s3-e4m3",
]
CONFIGS = [
    *RUNGS,
    *BATCHED,
    "tiled-7",
    "tiled-32-pad1-unused50000",
    "mma-bf16",
    "wgmma-64x192x64-s3",
    "wgmma-192x192x64-s3-bf16",
    "wgmma-64x128x128-s4-split2-e4m3",
    "wgmma-64x128x128-s4-c4-split2-bf16",
    "wgmma-80x192x64-s5",
    "wgmma-96x128x64-s4-c2",
    "wgmma-192x128x64-s4-w2-split3",
    "skinny-64x64x128-s4-bf16",
    "wgmma-96x64x128-s5-c2-w2",
    "wgmma-104x128x128-s4-e4m3",
    "cutlass",
    "cutlass-128x256x64-64x64-s3-f16",
    "cublas",
]
TINY = [(1, 1, 1), (17, 15, 33), (2, 3, 70), (33, 1, 5)]
RAGGED = [(131, 259, 77), (264, 136, 328)]  # the second has aligned rows, but no whole tiles


@pytest.fixture(scope="module")
def cp():
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide stray accesses from memcheck
    yield cupy
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


@pytest.fixture(scope="module")
def device(cp):
    from gemmviz.gpu.driver import current_gpu, live_device

    return live_device(current_gpu())


def problem_for(name, shape, layout, alpha=1, beta=0, batch=1):
    """The shape, with only those sides rounded up that the config needs aligned."""
    config, (m, n, k) = parse_config(name), shape
    if config.needs_aligned_rows:
        m += -m % 8 * (layout[0] == "t")
        n += -n % 8 * (layout[1] == "n" or config.kernel == "cutlass")
        k += -k % 8 * (layout != "tn")
    return Problem(m, n, k, config.dtype or "float32", layout, alpha, beta, batch=batch)


@pytest.fixture(scope="module", autouse=True)
def built_ahead(device, request, tmp_path_factory):
    """On all cores, for the tests that were selected. The first worker to come builds for the others."""
    asked = [
        item.callspec.params
        for item in request.session.items
        if item.module is request.module and hasattr(item, "callspec")
    ]
    launches = [
        (
            parse_config(each["name"]),
            problem_for(each["name"], shape, each.get("layout", "nn"), 1, beta, each.get("batch", 1)),
        )
        for each in asked
        for shape in RAGGED
        for beta in (0, 1)
    ]
    with FileLock(tmp_path_factory.getbasetemp().parent / "building.lock"):
        build_all(
            variant
            for config, problem in launches
            if not (config.family.is_library or config.refusal(problem, device))
            for variant in variants_of_launch(config, problem, packed_operands(problem), device.cc)
        )


def matrices(problem, draw):
    batch = (problem.batch,) * (problem.batch > 1)
    a, b = (draw((*batch, *s)).astype(problem.dtype) for s in (problem.stored_a, problem.stored_b))
    c = draw((*batch, problem.m, problem.n)).astype(problem.element.result)
    if not problem.beta:
        c[:] = np.nan
    return (
        a.swapaxes(-1, -2) if problem.layout[0] == "t" else a,
        b.swapaxes(-1, -2) if problem.layout[1] == "t" else b,
        c,
    )


def run(name, problem, device, a, b, c):
    if refusal := parse_config(name).refusal(problem, device):
        pytest.skip(refusal)
    try:
        return gv.gemm(a, b, c.copy(), problem.alpha, problem.beta, name)
    except BuildError as error:
        if "needs nvcc" in str(error) or "not installed" in str(error):
            pytest.skip(str(error))
        raise


def assert_close(name, problem, device, shared=""):
    a, b, c = matrices(problem, np.random.default_rng(1).standard_normal)
    a, b = a[0] if shared == "a" else a, b[:1] if shared == "b" else b
    result = run(name, problem, device, a, b, c)
    a, b = a.astype(float), b.astype(float)
    right, error = compare(problem, result, a @ b, abs(a) @ abs(b), c)
    assert right, f"{problem} with beta {problem.beta} has relative error {error}"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CONFIGS)
def test_ragged_shapes_match_float64(name, layout, device):
    for shape in RAGGED:
        for alpha, beta in [(2, 0), (0.5, -1.5)]:
            assert_close(name, problem_for(name, shape, layout, alpha, beta), device)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CONFIGS)
def test_tiny_ragged_shapes_are_exact_on_small_integers(name, layout, device):
    generator = np.random.default_rng(0)
    for shape in TINY:
        problem = problem_for(name, shape, layout)
        a, b, c = matrices(problem, lambda size: generator.integers(-3, 4, size))
        exact = (a.astype(float) @ b.astype(float)).astype(c.dtype)
        assert (run(name, problem, device, a, b, c) == exact).all(), problem


@pytest.mark.parametrize("batch", [3])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", BATCHED)
def test_ragged_batches_match_float64(name, layout, batch, device):
    for shape in RAGGED:
        for shared, alpha, beta in [("", 2, 0), ("", 0.5, -1.5), ("a", 1, 0), ("b", 1, 0)]:
            assert_close(name, problem_for(name, shape, layout, alpha, beta, batch), device, shared)


@pytest.mark.parametrize(
    "name",
    [
        "wgmma",
        "wgmma-128x176x64-s4-c2-bf16",
        "wgmma-64x192x64-s3",
        "wgmma-152x128x64-s5-bf16",
        "wgmma-64x64x128-s6-c2-w4",
    ],
)
def test_a_block_that_takes_tile_after_tile_sends_each_whole_however_short_k_is(name, device):
    for k in (8, 136):
        assert_close(name, problem_for(name, (264, 520, k), "nt", batch=40), device)


@pytest.mark.parametrize("name", ["wgmma-e4m3", "skinny-208x64x128-s3-e4m3"])
def test_fp8_sums_do_not_lose_small_terms_to_a_large_total(name, device):
    """The tensor cores' own sum would stall here."""
    problem = problem_for(name, (8, 8, 65536), "nt")
    a, b, c = matrices(problem, np.ones)
    assert (run(name, problem, device, a, b, c) == 65536).all()


@pytest.mark.parametrize("name", CONFIGS)
def test_more_tiles_than_the_gpu_holds_at_once(name, device):
    assert_close(name, problem_for(name, (2440, 2312, 392), "nt"), device)


@pytest.mark.parametrize(("name", "shape"), [("tiled-1", (128256, 3, 5)), ("naive", (2, 2_100_000, 3))])
@pytest.mark.parametrize("layout", ["nn", "tt"])
def test_a_grid_taller_than_65535_blocks_runs(name, shape, layout, device):
    assert_close(name, problem_for(name, shape, layout, 1, 1), device)


@pytest.mark.parametrize("name", RUNGS)
@pytest.mark.parametrize("shape", [(65536, 8, 32776), (46400, 46400, 8)], ids=["A", "C"])
def test_a_matrix_of_over_2_to_the_31_elements(name, shape, cp, device):
    problem = problem_for(name, shape, "nn")
    if parse_config(name).refusal(problem, device) or cp.cuda.runtime.memGetInfo()[0] < 1.2 * problem.bytes:
        pytest.skip("this GPU cannot run it")
    a, b = cp.zeros(problem.stored_a, problem.dtype), cp.zeros(problem.stored_b, problem.dtype)
    last_row = np.arange(problem.n, dtype=int) % 100
    a[-1, -1:].set(np.full(1, 3, problem.dtype))
    b[-1].set(last_row.astype(problem.dtype))
    c = gv.gemm(a, b, config=name)
    assert (c[-1].get() == 3 * last_row).all()
    assert not c[0].get().any()


def test_the_turing_form_of_mma_is_right_too(device, monkeypatch):
    from gemmviz.gpu import driver, plan
    from gemmviz.kernels.ladder import ptx_of

    def turing_code(variant):
        ptx = ptx_of(Variant(variant.config, variant.layout, variant.regular, (7, 5)))
        assert "m16n8k8" in ptx and "cp.async" not in ptx
        return assemble(
            re.sub(r"\.target \w+", ".target sm_{}{}".format(*device.cc), ptx), variant.config.shared_bytes
        )

    def kernel_for(variant, index):
        if variant.config.kernel != "mma":
            return driver.kernel_for(variant, index)
        return driver.load_kernel(turing_code(variant), index)

    monkeypatch.setattr(plan, "kernel_for", kernel_for)
    assert_close("mma-64x64x32-32x32-s2", problem_for("mma", RAGGED[0], "nn"), device)
