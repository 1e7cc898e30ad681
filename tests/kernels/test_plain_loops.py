"""What plain kernels compile to, and that they still mean what they mean in Python."""

import operator
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.own_kernels import KERNELS, flat_with_scalars, launch

import gemmviz as gv
from gemmviz.compiling.toolkit import BuildError
from gemmviz.configs import parse_config
from gemmviz.gpu.build import build_all, own_ptx
from gemmviz.gpu.own import launched, launched_on, own_kernel
from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.intervals import Interval, Range, _arithmetic
from gemmviz.kernels.variant import packed_operands, variant_for
from gemmviz.problem import Problem
from studies.notebook_kernels import CONTESTS, numba_in
from studies.student_kernels import students, students_set_aside

pytest.importorskip("numba_cuda")
SHAPE = (33, 17, 40)
OPERATORS = [
    getattr(operator, name) for name in "add sub mul floordiv mod lshift rshift and_ or_ xor".split()
]


def variant_of(config, shape=SHAPE):
    problem = Problem(*shape)
    return variant_for(config, problem, packed_operands(problem), (9, 0))


def own(kernel):
    return launched_on(own_kernel("mine", kernel), SHAPE, launch)


def ptx_of(config, shape=SHAPE):
    from gemmviz.kernels.ladder import ptx_of

    return (own_ptx if config.kernel == "own" else ptx_of)(variant_of(config, shape))


def instructions_a_product(ptx):
    """In the loop with the most multiply-adds."""
    loops = re.findall(r"^(\$L\w+):\n(?=(.*?bra\S*\s+\1;))", ptx, re.MULTILINE | re.DOTALL)
    body = max((body for _, body in loops), key=lambda body: (body.count("fma.rn"), -len(body)))
    return body.count(";") / body.count("fma.rn")


@st.composite
def member_of_interval(draw, most=40):
    low, value, high = sorted(draw(st.tuples(*[st.integers(-most, most)] * 3)))
    return value, Interval(low, high)


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(st.sampled_from(OPERATORS), member_of_interval(), member_of_interval())
def test_pythons_result_lies_in_the_interval(symbol, a, b):
    if interval := _arithmetic(symbol, a[1], b[1]):
        assert interval.low <= symbol(a[0], b[0]) <= interval.high


@settings(derandomize=True, max_examples=500, deadline=None)
@given(member_of_interval(), member_of_interval(), member_of_interval(4).filter(lambda step: step[0]))
def test_a_ranges_values_and_its_counter_lie_in_their_intervals(start, stop, step):
    known = Range(start[1], stop[1], step[1])
    for value in range(start[0], stop[0], step[0]):
        assert known.values.low <= value <= known.values.high
        assert known.counter.low <= value + step[0] <= known.counter.high


@pytest.mark.parametrize("small", [True, False], ids=["32 bits", "64 bits"])
@pytest.mark.parametrize("name", sorted(KERNELS.keys() - {"adds_atomically", "dynamic_shared"}))
def test_the_compiled_kernel_gives_numpys_product_and_assumes_nothing_false(name, small):
    from kernels.on_host import run_on_host

    mine, generator = own(KERNELS[name]), np.random.default_rng(0)
    a, b = (generator.integers(-3, 4, shape).astype("float32") for shape in ((33, 40), (40, 17)))
    c, broken = run_on_host(mine, replace(variant_of(mine), regular=small), a, b)
    assert (c == a.astype(float) @ b.astype(float)).all() and not broken


def test_a_students_loop_is_as_short_as_the_rungs_and_far_shorter_than_numbas_own():
    mine = own(coalesced)
    plain, stock = (instructions_a_product(ptx_of(replace(mine, plain_loops=on))) for on in (True, False))
    assert max(plain, instructions_a_product(ptx_of(parse_config("coalesced")))) < 6 and stock > 2.5 * plain


@pytest.mark.parametrize("name", ["tiled-27", "tiled-31", "tiled-32-pad1"])
def test_a_tiles_loop_is_unrolled_whole_and_no_index_is_tested_or_compared_in_64_bits(name):
    ptx = ptx_of(parse_config(name))
    assert ptx.count("ld.shared") % (2 * parse_config(name).tile_k) == 0
    assert instructions_a_product(ptx) < 5 and not re.search(r"(selp|setp\.\w+)\.[sub]64", ptx)


def test_an_index_from_a_helper_costs_no_more_than_one_in_the_kernel():
    ptx = ptx_of(own(numba_in(CONTESTS["11"].solution)))
    assert instructions_a_product(ptx) < 1.4


def test_what_may_pass_32_bits_stays_in_64():
    assert re.search(r"mul\.(lo|hi)\.[su]64", ptx_of(own(KERNELS["large_integers"])))
    assert not variant_of(own(coalesced), (30_000, 30_000, 8)).regular
    assert "mul.lo.s64" in ptx_of(own(coalesced), (30_000, 30_000, 8))


def test_every_kernel_that_the_checker_passes_compiles_with_its_parameters_in_their_roles():
    assert all(gv.check(kernel, SHAPE, *launch(*SHAPE)).ok for kernel in KERNELS.values())
    variants = {name: variant_of(own(kernel)) for name, kernel in KERNELS.items()}
    built = build_all(variants.values())
    binaries = {name: built[variant] for name, variant in variants.items()}
    assert [name for name, binary in binaries.items() if binary.adds_atomically] == ["adds_atomically"]
    assert [name for name, binary in binaries.items() if binary.has_dynamic_shared] == ["dynamic_shared"]
    assert own(KERNELS["result_first"]).roles == ("C", "A", "B")


def test_flat_arrays_and_scalars_compile_and_each_number_is_a_launch_of_its_own():
    unlaunched = own_kernel("flat", flat_with_scalars)
    right, wrong = (launched(unlaunched, SHAPE, *launch(*SHAPE), None, {"half": h}) for h in (0.5, 1.0))
    assert right.flat and right.roles[-2:] == (16, 0.5) and right.launch != wrong.launch
    assert ptx_of(right).count(".param .u64") == 3 * 7 + 4 and ptx_of(right).count(".param .f32") == 1


def test_a_kernel_that_numba_refuses_is_an_error_with_numbas_reason():
    def mine(A, B, C):
        C[0, 0] = A.no_such_thing

    (error,) = build_all([variant_of(own(mine))]).values()
    assert isinstance(error, BuildError) and "no_such_thing" in str(error)


def test_the_generated_kernels_are_many_different_and_right():
    everyone = [*students(), *students_set_aside()]
    assert len({student.name for student in everyone}) == len(everyone) >= 80
    everyone.sort(key=lambda student: -student.cells[0] * student.cells[1])  # the smallest is checked
    for student in {student.kernel.py_func.__code__: student for student in everyone}.values():
        shape = (5, 9, 35)
        grid, block = student.launch(*shape)
        grid = 1 if student.style == "stride" else grid  # any grid covers C
        assert gv.check(student.kernel, shape, grid, block).ok, student.name
