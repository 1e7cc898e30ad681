"""What happens before a kernel is launched."""

import numpy as np
import pytest

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.dtypes import DTYPES
from gemmviz.gpu import extras
from gemmviz.gpu.accuracy import compare
from gemmviz.problem import Problem

ONES = np.ones((4, 4), "float32")
FP8 = ONES.astype(DTYPES["float8_e4m3fn"].stored_as)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(extras, "find_driver", lambda: None)


def test_a_call_that_needs_a_gpu_says_so_in_one_sentence(no_gpu, capsys):
    with pytest.raises(ValueError, match=r"^This needs an NVIDIA GPU[^.]*bundled measurements"):
        gv.gemm(ONES, ONES)
    assert main(["bench"]) == 1
    assert capsys.readouterr().err.startswith("gemmviz: This needs an NVIDIA GPU")


def test_doctor_tells_what_works_from_what_does_not(no_gpu, capsys):
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("yes  Explore") and "bundled runs" in lines[0]
    assert "Compile CUDA C" in lines[1]
    assert lines[2].startswith("no   Run kernels on a GPU: This needs an NVIDIA GPU")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"b": ONES[:3]}, "a is 4×4 and b is 3×4"),
        ({"c": ONES[:3]}, "The product is 4×4 and c is 3×4"),
        ({"a": ONES[0]}, r"a must be a 2-D array, or 3-D for a batch, and it has shape \(4,\)"),
        ({"a": ONES.tolist()}, "a must be a 2-D array.* and it is a list"),
        ({"a": np.stack([ONES] * 2), "b": np.stack([ONES] * 3)}, "a is a batch of 2 and b of 3"),
        ({"a": np.stack([ONES] * 2), "c": ONES}, "The product is 2×4×4 and c is 4×4"),
        ({"a": FP8, "b": FP8, "c": FP8}, "gives bfloat16, and c is float8_e4m3fn"),
        ({"a": ONES.astype(float)}, "float64.* is not supported"),
        ({"a": ONES.astype("float16")}, "mix float32 and float16"),
        ({"beta": 1}, "no c to scale"),
        ({"alpha": np.nan}, "alpha must be a finite number"),
        ({"config": "tiled-33"}, "the limit is 1,024"),
        ({"config": "wgmma"}, "computes in float16"),
    ],
)
def test_bad_arguments_are_named_before_a_gpu_is_looked_for(arguments, cause, no_gpu):
    with pytest.raises(ValueError, match=cause):
        gv.gemm(**{"a": ONES, "b": ONES} | arguments)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_comparison_passes_rounding_and_fails_nan_or_a_missing_term(dtype):
    generator = np.random.default_rng(0)
    a, b = (generator.standard_normal(shape).astype(dtype) for shape in [(48, 4096), (4096, 48)])
    exact = a.astype(float) @ b.astype(float), abs(a).astype(float) @ abs(b).astype(float)

    def passes(terms, spoil=0.0):
        result = (a[:, :terms].astype("float32") @ b[:terms].astype("float32")).astype(dtype)
        result[5, 7] += spoil
        return compare(Problem(48, 48, 4096, dtype), result, *exact, None)[0]

    assert passes(4096)
    assert not passes(4096, np.nan) and not passes(4095)


@pytest.mark.parametrize("dtype", ["tfloat32", "bfloat16", "float8_e4m3fn"])
def test_the_newer_types_pass_their_own_rounding_and_fail_a_missing_step(dtype):
    problem, generator = Problem(48, 48, 4096, dtype), np.random.default_rng(0)
    a, b = (
        generator.standard_normal((2, 48, 4096), "float32")
        .astype(problem.element.stored_as)
        .astype("float32")
    )
    exact = a.astype(float) @ b.T.astype(float), abs(a).astype(float) @ abs(b.T).astype(float)
    a, b = ((matrix.view("u4") & 0xFFFFE000).view("float32") for matrix in (a, b))  # as TF32 truncates

    def passes(terms):
        result = (a[:, :terms] @ b[:, :terms].T).astype(DTYPES[problem.element.result].stored_as)
        return compare(problem, result.astype(float), *exact, None)[0]

    assert passes(4096) and not passes(4095)


def test_a_half_product_may_be_rounded_before_c_is_added():
    product, before = np.array([[100.03]]), np.array([[-100.0]])
    problem = Problem(1, 1, 64, "float16", beta=1)
    assert compare(problem, product.astype("float16") + before, product, product, before)[0]
    assert not compare(problem, product + before + 1, product, product, before)[0]
