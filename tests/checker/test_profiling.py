import dataclasses
import math
import re
import subprocess
import sys

import numpy as np
import pytest
from checker.by_hand import bank_turns, distinct, requests
from checker.correct_kernels import CORRECT
from checker.edited import edited_kernel
from checker.hard_to_trace import HARD, K
from checker.test_findings import BROKEN, GUARD, LOOP, START, STORE
from pytest import approx

import gemmviz as gv
from gemmviz.checker.profiling import trace_launch
from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.tiled import make_tiled
from studies.student_kernels import students

pytestmark = pytest.mark.usefixtures("no_compiler")  # test_cuda_c.py has the counts of machine code
CUBE, RAGGED = (2048, 2048, 2048), (1003, 1501, 707)
STUDENTS = {student.name: student for student in students()}
# One of each style, with the errors allowed in wavefronts and in instructions.
MEASURED = {
    "blocks-20x20": (0.02, 0.1), "swapped-tile-32": (0.02, 0.1), "memory-8x8": (0.06, 0.1),
    "strips-2x2": (0.02, 0.3), "shuffle-share-8": (0.03, 0.2), "split-tile-32-4": (0.04, 0.1),
    "conflicts-32-b-pad0": (0.02, 0.1), "operand-b-16": (0.03, 0.15), "rectangle-32x8x16": (0.04, 0.1),
    "cells-128x128x8-8x8-adjacent": (0.03, 0.1), "float64-tile-16": (0.02, 0.1), "while-tile-32": (0.04, 0.1),
    "guards-tile-16": (0.02, 0.15), "dynamic-tile-16": (0.02, 0.1), "lines-column": (0.02, 0.25),
    "stride-square": (0.02, 0.3), "flat-columns": (0.02, 0.15), "outer-128x16x8": (0.03, 0.1),
    "unrolled-square": (0.02, 0.1),
}  # fmt: skip
NEED_THE_VALUES = ("wrong-result", "unwritten-shared", "unwritten-local")


def counts(trace):
    return {name: value.item() for name, value in dataclasses.asdict(trace.profile).items()}


def trace_student(name, shape=CUBE):
    student = STUDENTS[name]
    return trace_launch(student.kernel, shape, *student.launch(*shape), shared_bytes=student.shared_bytes)


def trace_edited(edits, shape=RAGGED, grid=(188, 126), block=(8, 8), **options):
    return trace_launch(edited_kernel(edits), shape, grid, block, beta=0.5, **options)


@pytest.fixture(scope="module")
def counters():
    return gv.load("h200-students").to_dataframe().query("m == 2048").set_index("config")


@pytest.mark.parametrize("name", ["split-tile-32-4", "while-tile-32"])
def test_a_tile_of_32_takes_the_wavefronts_of_its_instructions(name):
    """A warp's step has 32 LDS, 8 LDS.128 and 2 STS. The counter finds 1% to 4% more, from run to run."""
    assert counts(trace_student(name))["shared_wavefronts"] == approx(50 * 2048**3 / 32**2, rel=0.002)


def test_the_measured_kernels_are_one_of_each_style():
    assert sorted(STUDENTS[name].style for name in MEASURED) == sorted({s.style for s in STUDENTS.values()})


@pytest.mark.parametrize("name", MEASURED)
def test_counts_are_near_the_hardware_counters(name, counters):
    got, row, (wavefronts, instructions) = counts(trace_student(name)), counters.loc[name], MEASURED[name]
    both = row.shared_wavefronts + row.global_wavefronts
    for kind in ("shared_wavefronts", "global_wavefronts"):
        assert got[kind] == approx(row[kind], abs=wavefronts * both)
    assert got["instructions"] == approx(row.instructions, rel=instructions)
    assert (got["threads"], got["shared_bytes"]) == (row.threads, row.shared_bytes)
    assert got["registers"] == approx(row.registers, rel=0.25)


def test_a_sample_of_blocks_and_passes_counts_what_a_full_check_does():
    kernel, shape, grid = make_tiled(5, 0, "tn"), (23, 27, 43), (6, 5)  # an odd tile, so no load is merged
    report = gv.check(kernel, shape, grid, (5, 5), layout="tn")
    got = counts(trace_launch(kernel, shape, grid, (5, 5), beta=0.5, layout="tn"))
    shared, other = report.accesses[report.accesses.shared], report.accesses[~report.accesses.shared]
    barriers = report.counts.barriers * math.prod(grid)
    assert got["barriers"] == report.counts.barriers
    assert got["shared_wavefronts"] == approx(bank_turns(requests(shared), shared.address).sum() + barriers)
    assert got["global_lines"] == approx(distinct(requests(other), other.address // 128).sum(), rel=0.08)


def test_the_tiled_rung_by_hand():
    trace = trace_launch(make_tiled(16), CUBE, (128, 128), (16, 16))
    blocks, tiles = 128 * 128, 2048 // 16
    expected = {
        "blocks": blocks, "shared_bytes": 2048, "tile_m": 16, "tile_n": 16, "multiply_adds": 2048**3,
        "float64_instructions": 0, "l2_read_bytes": blocks * tiles * 2048, "l2_write_bytes": 4 * 2048**2,
        "barriers": 2 * tiles, "l2_round_trips": tiles, "l1_round_trips": 0,
        # In a tile, each warp has 2 stores, 16 loads of B and 4 loads of A that take two wavefronts.
        "shared_wavefronts": blocks * tiles * (8 * (2 + 16 + 4 * 2) + 2),
    }  # fmt: skip
    assert {name: counts(trace)[name] for name in expected} == approx(expected)
    assert (trace.name, trace.problem.k) == ("tiled", 2048)


def test_the_lines_add_up_to_the_profile_and_name_the_costly_one():
    trace = trace_student("conflicts-32-b-pad0", RAGGED)
    got, lines = counts(trace), trace.lines.set_index("line")
    got["l2_bytes"] = got["l2_read_bytes"] + got["l2_write_bytes"]
    assert list(lines) == ["source", "instructions", "shared_wavefronts", "global_wavefronts", "l2_bytes"]
    assert lines.iloc[:, 1:].sum().to_dict() == approx({name: got[name] for name in lines.columns[1:]})
    assert lines.source[lines.shared_wavefronts.idxmax()].startswith("total += tile_a[")
    assert lines.source[lines.l2_bytes.idxmax()].startswith("return matrix[row, col]")


@pytest.mark.parametrize(
    "name, field, expected",
    [
        ("blocks-32x8", "l1_round_trips", 2048 / 4),
        ("memory-32x8", "l1_round_trips", 2048),
        ("memory-32x8", "l2_write_bytes", 4 * 2048**2 * 2049),
        ("float64-direct-16", "float64_instructions", 2048**2 / 32 * (2 * 2048 + 1)),
        ("lines-row", "tile_n", 2048),
        ("split-direct-4", "tile_n", 32),
        ("cells-128x64x8-8x4-spread", "tile_m", 128),
    ],
)
def test_other_counts_by_hand(name, field, expected):
    assert counts(trace_student(name))[field] == approx(expected)


def test_a_row_that_fits_the_l1_is_fetched_once():
    got = counts(trace_student("lines-row", (1024, 64, 512)))
    assert got["l2_read_bytes"] == approx(4 * 1024 * 512, rel=0.3)  # and a little of B, which also stays


def test_passes_past_the_end_of_k_load_nothing():
    """Numba's own example makes a pass for each block of the grid."""
    exact = counts(trace_edited({}))
    extra = counts(trace_edited({LOOP: "for start in range(0, cuda.gridDim.x * T, T):"}))
    assert extra["barriers"] == 2 * 188
    assert extra["l2_read_bytes"] == approx(exact["l2_read_bytes"], rel=0.01)


def test_a_while_loop_that_doubles_its_variable_is_not_shortened():
    tree = "width, level = 1, 0\n    while width < k:\n        cuda.syncthreads(); width *= 2; level += 1"
    assert counts(trace_edited({START: f"{START}\n    {tree}"}))["barriers"] == 10 + 2 * 89


@pytest.mark.parametrize("shape", [(16384, 16384, 16384), (1, 70000, 33), (70000, 1, 9), (1, 1, 1)])
def test_any_shape_can_be_traced(shape):
    m, n, k = shape
    got = counts(trace_launch(coalesced, shape, (-(-n // 32), -(-m // 8)), (32, 8)))
    assert got["multiply_adds"] == approx(m * -(-n // 32) * 32 * k)


@pytest.mark.parametrize("name", [*CORRECT, *HARD])
def test_a_right_kernel_is_traced_and_all_its_products_are_counted(name):
    kernel, grid, block = (CORRECT | HARD)[name]
    shape = (1003, 1501, K)
    got = counts(trace_launch(kernel, shape, grid(*shape), block, beta=0.5))
    idle_lanes = 32 / min(np.prod(block), 32)
    if name == "stores_in_one_pass_of_many":  # a warp holds four rows of the block, which take turns
        idle_lanes = 4
    assert got["multiply_adds"] == approx(math.prod(shape) * idle_lanes, rel=0.03)


@pytest.mark.parametrize("name", [name for name in BROKEN if BROKEN[name][2] not in NEED_THE_VALUES])
def test_a_broken_kernel_is_refused_as_the_checker_does(name):
    edits, launch, kind, line, words = BROKEN[name]
    with pytest.raises(ValueError, match=f"error: {kind}, line {line}\n") as refusal:
        trace_edited(edits, **{"shape": (11, 13, 19), "grid": (2, 2)} | launch)
    assert kind == "unwritten-result" or re.search(words, " ".join(str(refusal.value).split()))


@pytest.mark.parametrize(
    "edits, grid, words",
    [
        ({" and start + x < k": ""}, (188, 126), r"reads A\[0, 707\]"),
        ({GUARD: "if row < m:"}, (188, 126), r"block \(x=187, y=0\) reads C\[0, 1501\]"),
        ({"cuda.syncthreads()  # used": ""}, (188, 126), "race, line 12"),
        ({START: f"{START}\n    if row >= m: return"}, (188, 126), r"block \(x=0, y=125\) waits"),
        ({STORE: "C[row, col] += total"}, (188, 126, 2), "another block"),
        ({}, (187, 125), "never written"),
        ({}, (126, 188), "never written"),
    ],
)
def test_a_fault_at_the_far_edge_of_a_large_launch_is_found(edits, grid, words):
    with pytest.raises(ValueError) as refusal:
        trace_edited(edits, grid=grid)
    assert re.search(words, " ".join(str(refusal.value).split()))


def test_a_trace_repeats_exactly_and_leaves_pythons_tracing_as_it_was():
    before = sys.gettrace()
    assert counts(trace_student("while-tile-16")) == counts(trace_student("while-tile-16"))
    assert sys.gettrace() is before


def test_it_needs_no_cuda_package():
    script = """
import sys
sys.modules.update(dict.fromkeys(["cupy", "cuda", "numba_cuda", "pynvml"]))
sys.meta_path[:] = [finder for finder in sys.meta_path if "NumbaCuda" not in type(finder).__name__]
from gemmviz.checker.profiling import trace_launch
from gemmviz.kernels.coalesced import coalesced
assert trace_launch(coalesced, (64, 64, 64), (2, 2), (32, 32)).profile.multiply_adds == 64**3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
