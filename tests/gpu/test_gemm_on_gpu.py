import numpy as np
import pytest

import gemmviz as gv

pytestmark = pytest.mark.gpu


@pytest.fixture
def cp():
    import cupy

    return cupy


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


def test_torch_tensors_come_back_as_tensors_on_their_stream():
    torch = pytest.importorskip("torch")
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
    assert (gv.gemm(source.cpu(), source.requires_grad_()).numpy() == host @ host).all()


def test_other_arrays_work_through_the_cuda_array_interface():
    from numba import cuda

    host = integers(64, 64)
    assert (gv.gemm(cuda.to_device(host), cuda.to_device(host)).get() == host @ host).all()


def test_a_problem_too_large_for_the_gpu_is_refused_at_once():
    column = np.zeros((2_000_000, 1), "float32")
    with pytest.raises(ValueError, match=r"needs at least 16,000\.0 GB of GPU memory.*smaller problem"):
        gv.gemm(column, column.T)
