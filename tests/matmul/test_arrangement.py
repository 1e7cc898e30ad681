"""A kernel that reads the arrays as `arrange` describes them computes NumPy's product."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

from gemmviz.configs import parse_config
from gemmviz.devices import find_device
from gemmviz.matmul.arrangement import Stored, arrange, checked
from gemmviz.matmul.gemm import MOST_PLANS, planned

VIEWS = [
    lambda make, count, rows, cols: make(count, rows, cols),
    lambda make, count, rows, cols: make(count, cols, rows).swapaxes(1, 2),
    lambda make, count, rows, cols: make(count, rows + 1, cols + 3)[:, 1:, 2:-1],
    lambda make, count, rows, cols: make(rows, count, cols).swapaxes(0, 1),
    lambda make, count, rows, cols: np.broadcast_to(make(rows, cols), (count, rows, cols)),
    lambda make, count, rows, cols: make(rows, cols),
    lambda make, count, rows, cols: make(count, 2 * rows, 2 * cols)[:, ::2, ::2],
    lambda make, count, rows, cols: make(count, rows, cols)[::-1, ::-1],
]


def integers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype("float32")


def arranged(a, b, c=None, config=None):
    arrays = {"a": a, "b": b} | ({} if c is None else {"c": c})
    product = checked({name: (x.shape, x.dtype) for name, x in arrays.items()}, False, config)
    stored = {
        name: Stored(x.shape, x.strides, 1, x.dtype, 0, x.ctypes.data % 16) for name, x in arrays.items()
    }
    return arrange(product, stored["a"], stored["b"], stored.get("c"))


def as_a_kernel_reads(array, batch, stored, letter, ld, step):
    matrices = as_strided(array, (batch, *stored), (4 * step, 4 * ld, 4))
    return matrices.swapaxes(1, 2) if letter == "t" else matrices


@settings(derandomize=True, deadline=None, max_examples=400)
@given(*[st.integers(1, 3)] * 4, *[st.sampled_from(VIEWS)] * 2, st.sampled_from([None, *VIEWS[:4]]))
def test_arrays_that_are_read_where_they_lie_give_numpys_product(count, m, n, k, of_a, of_b, of_c):
    a, b = of_a(integers, count, m, k), of_b(integers, count, k, n)
    expected = a @ b
    c = of_c(integers, count, m, n) if of_c and expected.ndim == 3 else None
    found = arranged(a, b, c)
    if found is None:
        assert of_c in VIEWS[2:] or {of_a, of_b} & set(VIEWS[-2:])
        return
    problem, x, c = found.problem, found.operands, np.zeros(expected.shape, "float32") if c is None else c
    a, b = (b, a) if found.swapped else (a, b)
    left = as_a_kernel_reads(a, problem.batch, problem.stored_a, problem.layout[0], x.lda, x.a_step)
    right = as_a_kernel_reads(b, problem.batch, problem.stored_b, problem.layout[1], x.ldb, x.b_step)
    as_strided(c, (c.size,), (4,))[:] = (left @ right).ravel()
    assert (c == expected).all()


def test_a_batch_with_one_b_is_one_tall_product_and_a_column_is_a_row():
    tall = arranged(integers(5, 3, 8), integers(8, 4)).problem
    assert (tall.batch, tall.m) == (1, 15)
    row = arranged(integers(7, 8), integers(8, 1)).problem
    assert (row.m, row.n, row.layout) == (1, 7, "nt")


def test_a_single_column_of_a_is_read_as_a_row_by_a_kernel_that_needs_aligned_rows():
    config = parse_config("cutlass-128x256x64-64x64-s3-f16")
    found = arranged(np.ones((8, 1), "float16"), np.ones((1, 8), "float16"), config=config)
    assert (found.problem.layout, found.operands.lda) == ("tn", 8)
    assert config.refusal(found.problem, find_device("H200")) is None


def test_the_plans_that_are_kept_do_not_grow_without_end():
    for m in range(1, MOST_PLANS + 10):
        planned(*[((m, m), (m, 1), 4, "float32", None, 0)] * 2, None, False, None)
    assert planned.cache_info().currsize == MOST_PLANS
    planned.cache_clear()


def test_fp8_rows_that_are_not_aligned_are_copied_for_cublas_alone():
    def arranged_in_fp8(apart, config):
        a = Stored((32, 128), (apart, 1), 1, "float8_e4m3fn", 0, 0)
        product = checked({"a": (a.shape, a.dtype), "b": (a.shape[::-1], a.dtype)}, False, config)
        return arrange(product, a, a.transposed, None)

    assert arranged_in_fp8(129, None) and arranged_in_fp8(144, parse_config("cublas"))
    assert arranged_in_fp8(129, parse_config("cublas")) is None
