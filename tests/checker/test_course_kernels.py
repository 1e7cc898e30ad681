import time

import pytest
from checker import course_kernels as kernels
from checker.course_kernels import RAGGED, RIGHT, SQUARE, kernel_of

import gemmviz as gv
from gemmviz.checker.profiling import trace_launch


@pytest.mark.parametrize("style", RIGHT)
def test_a_right_kernel_passes_and_a_wrong_one_of_its_style_does_not(style):
    source, launch = RIGHT[style]
    assert gv.check(kernel_of(source), **launch).ok
    doubled = gv.check(kernel_of(source.replace("= total", "= 2 * total")), **launch)
    assert doubled.findings[0].kind == "wrong-result"


def test_flat_arrays_and_scalars_are_traced_as_their_plain_twins_are():
    launch = {"shape": (256, 128, 64), "grid": (8, 16), "block": (16, 16)}
    flat, plain = (trace_launch(kernel_of(s), **launch).profile for s in (kernels.FLAT, kernels.SIZED))
    assert flat.multiply_adds == 256 * 128 * 64 and flat.global_wavefronts == plain.global_wavefronts
    tiled = trace_launch(kernel_of(kernels.TILE_ARGUMENT.replace("tile", "q")), **launch, q=16).profile
    assert tiled.multiply_adds == 256 * 128 * 64


def test_a_flat_kernel_is_known_as_one_though_it_does_nothing_on_tiny_matrices():
    whole_tiles = kernel_of(kernels.WHOLE_TILES)
    assert gv.check(whole_tiles, (32, 16, 48), (1, 2), (16, 16)).ok
    assert gv.check(whole_tiles, **RAGGED).findings[0].kind == "out-of-bounds"
    counts_its_rows = kernel_of(kernels.renamed(kernels.FLAT, "p, q", "C.size // q", "q", "p"))
    assert gv.check(counts_its_rows, **RAGGED, p=21, q=17).ok


def test_an_unset_cell_is_blamed_only_if_it_reaches_c():
    unguarded = kernels.IDLE_THREADS.replace("min(T, size - start)", "T")
    assert gv.check(kernel_of(unguarded), 9, 1, (16, 16)).findings[0].kind == "unwritten-shared"
    other_fault = kernels.IDLE_THREADS.replace("= total", "= -total")
    assert gv.check(kernel_of(other_fault), **SQUARE).findings[0].kind == "wrong-result"


def test_a_global_size_is_named_within_seconds():
    began = time.process_time()
    first = gv.check(kernel_of(kernels.GLOBAL_SIZE), (33, 17, 40), (2, 3), (16, 16)).findings[0]
    assert "reads A[33, 0], but its shape is (33, 40). It uses SIDE = 1600" in first.message
    assert time.process_time() - began < 5


@pytest.mark.parametrize(
    ("source", "launch", "words"),
    [
        (RIGHT["square, with n"][0], RAGGED, "It takes one size, n"),
        (kernels.TILES_FROM_GRID, {"shape": (33, 17, 40), "grid": (2, 3), "block": (16, 16)}, "larger grid"),
        (kernels.FLAT.replace("row < m and ", ""), RAGGED, "row * width + column"),
    ],
    ids=["one size", "the grid", "flat"],
)
def test_the_message_fits_the_style(source, launch, words):
    assert words in gv.check(kernel_of(source), **launch).findings[0].message


@pytest.mark.parametrize(
    ("scalars", "words"),
    [({}, "pass q="), ({"q": "16"}, "must be a number"), ({"q": 16, "A": 1}, "no number called A")],
)
def test_a_scalar_that_is_missing_or_wrong_is_named(scalars, words):
    with pytest.raises(ValueError, match=words):
        gv.check(kernel_of(kernels.TILE_ARGUMENT.replace("tile", "q")), **RAGGED, **scalars)
