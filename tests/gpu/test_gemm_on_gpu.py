from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmviz as gv

pytestmark = pytest.mark.gpu


@pytest.fixture
def cp():
    import cupy

    return cupy


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def integers(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


VIEWS = {
    "fortran": lambda x: x[:40, :40].copy(order="F"),
    "transposed": lambda x: x[:40, :40].copy().T,
    "every other column": lambda x: x[:40, ::2],
    "every other row": lambda x: x[::2, :40],
    "reversed": lambda x: x[:40, :40][::-1],
    "offset": lambda x: x[1:41, 1:41],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("config", "dtype"),
    [
        (None, "float32"),
        (None, "float16"),
        ("tiled-16", "float32"),
        ("cublas", "float32"),
        ("cublas", "float16"),
    ],
)
def test_views_give_numpys_product_and_stay_unchanged(view, config, dtype, cp):
    whole = integers(80, 80, dtype=dtype)
    expected = VIEWS[view](whole).astype(float) @ VIEWS[view](whole).astype(float)
    for source in (whole.copy(), cp.asarray(whole)):
        a = VIEWS[view](source)
        result = gv.gemm(a, a, config=config)
        assert type(result) is type(source)
        assert (cp.asnumpy(result) == expected).all()
        assert (cp.asnumpy(source) == whole).all()


@pytest.mark.parametrize("view", VIEWS)
def test_c_is_updated_in_place_whatever_its_strides(view, cp):
    a, b, whole = integers(40, 24), integers(24, 40, seed=1), integers(80, 80, seed=2)
    expected = 2 * a @ b + 3 * VIEWS[view](whole)
    for move in (np.array, cp.asarray):
        c = VIEWS[view](move(whole))
        assert gv.gemm(move(a), move(b), c, 2, 3) is c
        assert (cp.asnumpy(c) == expected).all()


def test_c_may_be_one_of_the_inputs(cp):
    host = integers(256, 256)
    a = cp.asarray(host)
    assert (gv.gemm(a, a, a, beta=1).get() == host @ host + host).all()


def test_empty_sides():
    assert gv.gemm(integers(0, 4), integers(4, 3)).shape == (0, 3)
    assert (gv.gemm(integers(2, 0), integers(0, 3), np.ones((2, 3), "float32"), beta=2) == 2).all()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_default_takes_any_shape(dtype):
    generator = np.random.default_rng(3)
    for m, n, k in [(1, 1, 1), (64, 512, 512), *generator.integers(1, 300, (4, 3))]:
        a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype, seed=1)
        assert (gv.gemm(a, b) == a.astype(float) @ b.astype(float)).all()


def test_cupy_arrays_are_not_copied_and_their_stream_is_used(cp):
    host = integers(512, 512)
    a, c = cp.asarray(host), cp.zeros((512, 512), "float32")
    gv.gemm(a.T, a, c, config="register")
    c.fill(0)
    cp.cuda.Device().synchronize()
    # Only work on the capturing stream enters a graph, and nothing runs until the graph does.
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with cp.cuda.using_allocator(lambda size: pytest.fail("a copy was made")):
            gv.gemm(a.T, a, c, config="register")
        graph = stream.end_capture()
        assert not c.get().any()
        graph.launch()
        assert (c.get() == host.T @ host).all()


def test_torch_tensors_come_back_as_tensors_on_their_stream(torch):
    host = integers(256, 256)
    source = torch.from_numpy(host).cuda()
    gv.gemm(source, source.T, config="register")
    a = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # on any other stream, the product would see the zeros
        a.copy_(source)
        result = gv.gemm(a, a.T, config="register")
        assert result.is_cuda
        assert (result.cpu().numpy() == host @ host.T).all()
    assert (gv.gemm(source.cpu(), source).numpy() == host @ host).all()


def test_other_arrays_work_through_the_cuda_array_interface():
    from numba import cuda

    host = integers(64, 64)
    assert (gv.gemm(cuda.to_device(host), cuda.to_device(host)).get() == host @ host).all()


class Bare:
    """An array that has nothing but the interface."""

    def __init__(self, array, read_only=False):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"data": (array.data.ptr, read_only)}


def test_the_interface_alone_is_enough_and_a_read_only_c_is_refused(cp):
    host = integers(64, 64)
    a, c = Bare(cp.asarray(host), read_only=True), Bare(cp.ones((64, 64), "float32"))
    assert (gv.gemm(a, a).get() == host @ host).all()
    assert gv.gemm(a, a, c, beta=1) is c and (c.array.get() == host @ host + 1).all()
    with pytest.raises(ValueError, match="read-only"):
        gv.gemm(c, c, a)
    assert (a.array.get() == host).all()


def test_a_broadcast_c_is_refused(cp):
    a = cp.asarray(integers(8, 8))
    with pytest.raises(ValueError, match="share memory"):
        gv.gemm(a, a, cp.broadcast_to(a[0].copy(), (8, 8)))


@pytest.mark.parametrize("config", [None, "cublas", "tiled-16"])
def test_an_alpha_of_0_leaves_a_and_b_unread(config, cp):
    before = integers(5, 7)
    for move in (np.array, cp.asarray):
        a, b = move(np.full((5, 3), np.nan, "float32")), move(np.full((3, 7), np.inf, "float32"))
        assert (cp.asnumpy(gv.gemm(a, b, move(before), 0, 2, config)) == 2 * before).all()
        assert not gv.gemm(a, b, alpha=0, config=config).any()


def test_a_problem_too_large_for_the_gpu_is_refused_at_once():
    column = np.zeros((2_000_000, 1), "float32")
    with pytest.raises(ValueError, match=r"needs at least 16,000\.0 GB of GPU memory.*smaller problem"):
        gv.gemm(column, column.T)


def tensor(torch, *shape, dtype="bfloat16", seed=0):
    return torch.from_numpy(integers(*shape, seed=seed)).cuda().to(getattr(torch, dtype))


def is_product(result, a, b):
    return (result == (a.double() @ b.double()).to(result.dtype)).all().item()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_tensors_of_each_type_give_their_product_and_fp8_gives_bfloat16(dtype, torch):
    for m, n, k in [(1, 520, 1040), (300, 1, 77), (45, 1001, 515), (640, 512, 256)]:
        a, b = tensor(torch, m, k, dtype=dtype), tensor(torch, n, k, dtype=dtype, seed=1).T
        result = gv.gemm(a, b)
        assert result.dtype == (torch.bfloat16 if "8" in dtype else a.dtype) and is_product(result, a, b)


def test_fp8_rows_that_cublas_cannot_read_are_copied(torch):
    a, b = (tensor(torch, 32, 129, dtype="float8_e4m3fn", seed=seed)[:, :128] for seed in (0, 1))
    assert is_product(gv.gemm(a, b.T, config="cublas"), a, b.T)


@pytest.mark.parametrize("config", [None, "cublas"])
def test_attentions_heads_are_multiplied_where_they_lie(config, torch):
    queries, keys = (tensor(torch, 200, 6, 64, seed=seed).transpose(0, 1) for seed in (0, 1))
    assert is_product(gv.gemm(queries, keys.mT, config=config), queries, keys.mT)
    assert is_product(gv.gemm(queries, keys[:1].expand(6, 200, 64).mT, config=config), queries, keys[0].T)
    assert is_product(gv.gemm(queries[:, :1], keys[0].T, config=config), queries[:, :1], keys[0].T)


def test_a_batch_larger_than_a_grid_is_done_in_pieces(cp):
    a, b = integers(70_000, 2, 3), integers(70_000, 3, 4, seed=1)
    assert (gv.gemm(cp.asarray(a), cp.asarray(b)).get() == a @ b).all()


def test_one_plan_serves_arrays_at_any_address_with_any_scalars(torch):
    from gemmviz.matmul.gemm import planned

    pairs = [(tensor(torch, 72, 136, seed=seed), tensor(torch, 136, 200, seed=seed + 9)) for seed in range(4)]
    gv.gemm(*pairs[0])
    misses = planned.cache_info().misses
    assert all(is_product(gv.gemm(a, b, alpha=2**i), a * 2**i, b) for i, (a, b) in enumerate(pairs))
    assert planned.cache_info().misses == misses
    shifted = torch.cat([pairs[0][0].ravel()] * 2)[1 : 1 + 72 * 136].view(72, 136)
    assert is_product(gv.gemm(shifted, pairs[0][1]), shifted, pairs[0][1])


@pytest.mark.parametrize("config", [None, "wgmma-128x128x64-s4-c2-split3", "cublas"])
def test_threads_with_their_own_streams_share_a_plan(config, torch):
    pairs = [
        (tensor(torch, 131, 515, seed=seed), tensor(torch, 515, 259, seed=seed + 9)) for seed in range(4)
    ]
    torch.cuda.synchronize()

    def work(pair):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [gv.gemm(*pair, config=config) for _ in range(200)]
            return is_product(torch.stack(results), *pair)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, pairs))


@pytest.mark.parametrize("builds_ahead", [True])
def test_prompts_of_new_lengths_find_their_kernels_compiled(torch, builds_ahead, monkeypatch, tmp_path):
    monkeypatch.setenv("GEMMVIZ_CACHE", str(tmp_path))
    monkeypatch.setattr("joblib.cpu_count", lambda: 9)
    monkeypatch.setattr("gemmviz.gpu.build._in_memory", {})
    tokens, weights = (tensor(torch, rows, 1024, dtype="float8_e4m3fn") for rows in (2000, 3072))
    gv.gemm(tokens[:1], weights.T)
    built = set(tmp_path.iterdir())
    assert all(is_product(gv.gemm(tokens[:m], weights.T), tokens[:m], weights.T) for m in range(5, 2000, 61))
    assert len(built) > 20 and set(tmp_path.iterdir()) == built


def test_a_thread_that_never_used_the_gpu_can_call(cp):
    host = integers(64, 64)
    a, c = cp.asarray(host), cp.empty((64, 64), "float32")
    gv.gemm(a, a, c).fill(0)
    with ThreadPoolExecutor(1) as pool:
        assert (pool.submit(gv.gemm, a, a, c).result().get() == host @ host).all()


def test_each_product_waits_for_the_one_before_although_it_starts_early(torch):
    start, swap = tensor(torch, 16, 1024), torch.eye(1024).roll(1, 0).cuda().bfloat16()
    for config in ("skinny-16x64x64-s8-split2", "wgmma-64x64x64-s8", "wgmma-64x64x64-s8-split8"):
        graph, result = torch.cuda.CUDAGraph(), start
        with torch.cuda.graph(graph):
            for _ in range(100):
                result = gv.gemm(result, swap.T, config=config)
        graph.replay()
        assert (result == start.roll(100, 1)).all()


@pytest.mark.parametrize("step", [1, 2], ids=["repacked", "strided"])
def test_a_first_call_with_a_workspace_can_be_captured_by_torch(step, torch):
    a, b = tensor(torch, 133, 517 * step)[:, ::step], tensor(torch, 517, 261, seed=1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = gv.gemm(a, b)
    for seed in (2, 3):
        a.copy_(tensor(torch, 133, 517, seed=seed))
        graph.replay()
        assert is_product(result, a, b)


def test_a_cupy_graph_keeps_its_workspace_from_later_arrays(cp):
    host = integers(135, 135, dtype="float16")
    a, c = cp.asarray(host), cp.empty((135, 135), "float16")
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gv.gemm(a, a, c)
        graph = stream.end_capture()
        later = [cp.ones(size, "uint8") for size in (2 * 135 * 384, 2**16, 2**17, 2**18)]
        graph.launch()
        assert (c.get() == host.astype(float) @ host).all() and all(
            each.get().min() == each.get().max() == 1 for each in later
        )


def test_tensors_on_another_gpu_are_multiplied_there(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a = tensor(torch, 64, 64).to("cuda:1")
    assert is_product(gv.gemm(a, a), a, a) and torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="different GPUs"):
        gv.gemm(a, a.to("cuda:0"))
