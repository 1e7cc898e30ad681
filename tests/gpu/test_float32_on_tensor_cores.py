"""Rung 8 against float64, beside FP32 cuBLAS. With `-s` it prints the errors that the manual gives."""

import numpy as np
import pytest

import gemmviz as gv

pytestmark = pytest.mark.gpu
CONFIGS = ["bf16x6", "bf16x6-64x64x32-s4-split3"]


def normal(random, m, n, k):
    return random.standard_normal((m, k)), random.standard_normal((k, n))


def positive(random, m, n, k):
    return random.random((m, k)), random.random((k, n))


def cancelling(random, m, n, k):
    """The second half of each sum takes back all but a ten-thousandth of the first."""
    a, b = positive(random, m, n, k // 2)
    return np.hstack([a, a]), np.vstack([b, -b * (1 + 1e-4 * random.standard_normal(b.shape))])


def scaled_cells(random, m, n, k):
    return [x * 10 ** random.uniform(-8, 8, x.shape) for x in normal(random, m, n, k)]


def scaled_lines(random, m, n, k):
    a, b = normal(random, m, n, k)
    return a * 10 ** random.uniform(-17, 17, (m, 1)), b * 10 ** random.uniform(-17, 17, n)


def scaled(left, right):
    def draw(random, m, n, k):
        a, b = normal(random, m, n, k)
        return a * left, b * right

    return draw


INPUTS = {each.__name__: each for each in (normal, positive, cancelling, scaled_cells, scaled_lines)}
INPUTS |= {
    "subnormal A": scaled(1e-41, 1e20),
    "huge A": scaled(5e37, 1e-30),
    "subnormal C": scaled(1e-21, 1e-21),
}


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("inputs", INPUTS)
def test_the_error_is_no_larger_than_cublas(inputs, config):
    for shape in [(512, 512, 96), (257, 383, 500), (1024, 1024, 1024), (200, 200, 6000), (1500, 1100, 4100)]:
        a, b = (x.astype("float32") for x in INPUTS[inputs](np.random.default_rng(0), *shape))
        exact, size = a.astype(float) @ b.astype(float), abs(a).astype(float) @ abs(b).astype(float)
        ours, theirs = (
            np.sqrt(np.mean(((gv.gemm(a, b, config=name) - exact) / size) ** 2))
            for name in (config, "cublas")
        )
        print(f"{config} {inputs} {shape}: {ours:.1e}, {ours / theirs:.2f} of cuBLAS's")
        assert ours <= theirs


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("order", "CF")
def test_ragged_products_have_cublas_infinite_and_nan_cells(order, config):
    a, b = (x.astype("float32", order) for x in normal(np.random.default_rng(0), 300, 270, 200))
    a[3, 5], a[40, 199], a[41, 7:9], a[299, 0], b[5, :9], b[100, 269] = (
        np.inf,
        np.nan,
        np.inf,
        -np.inf,
        0,
        np.inf,
    )
    b[60] = np.where(abs(b[60]) < 1, b[60] / 2, 4 * b[60])
    a[150, 60] = np.finfo("float32").max  # whose product overflows in some columns alone
    a[200], b[:, 30] = abs(a[200]) * 1e19, abs(b[:, 30]) * 1e18  # and here only the sum does
    before = np.ones((300, 270), "float32")
    ours, theirs = (gv.gemm(a, b, before.copy(), 0.5, 2, name) for name in (config, "cublas"))
    assert np.isposinf(theirs[200, 30]) and np.isfinite(theirs[150]).sum() > 100
    for kind in (np.isnan, np.isposinf, np.isneginf):
        assert kind(theirs).any() and (kind(ours) == kind(theirs)).all()
    finite = np.isfinite(theirs)
    with np.errstate(invalid="ignore"):
        size = abs(a).astype(float) @ abs(b).astype(float)
    assert (abs(ours[finite] - theirs[finite]) <= 1e-6 * size[finite]).all()


def test_every_kind_of_float32_comes_through_an_identity_whole():
    bits = np.random.default_rng(0).integers(0, 2**32, 2**20, "uint32").view("float32")
    for most in (1e15, np.inf):  # without and with the numbers that take the slow way
        a = bits[abs(bits) < most][: 2048 * 256].reshape(2048, 256)
        assert (gv.gemm(a, np.eye(256, dtype="float32"), config="bf16x6") == a).all()
