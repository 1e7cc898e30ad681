import sys
import threading
import types
from collections import Counter

import numpy as np
import pytest
from checker.by_hand import requests
from checker.correct_kernels import CORRECT
from checker.edited import check_edited, edited_kernel
from numba import cuda

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.naive import naive
from gemmviz.kernels.tiled import make_tiled

AWKWARD_SHAPES = [(1, 1, 1), (17, 15, 33), (2, 3, 70), (33, 1, 5)]


def check_rung(name, shape, layout="nn", **options):
    config = parse_config(name)
    kernel = {"naive": naive, "coalesced": coalesced}.get(name) or make_tiled(
        config.tile_k, config.pad, layout
    )
    return gv.check(kernel, shape, config.grid(*shape[:2]), config.block, layout=layout, **options)


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize("shape", [(9, 11, 19), (8, 8, 16), (1, 1, 1)])
def test_right_kernels_pass(name, shape):
    kernel, grid, block = CORRECT[name]
    report = gv.check(kernel, shape, grid(*shape), block)
    assert report.ok, report
    assert not {"float64-accumulator", "will-not-compile", "negative-index"} & {
        f.kind for f in report.findings
    }


@pytest.mark.parametrize("name", ["naive", "coalesced", "tiled-1", "tiled-5", "tiled-16"])
@pytest.mark.parametrize("shape", AWKWARD_SHAPES)
def test_teaching_rungs_pass_with_garbage_in_c(name, shape):
    report = check_rung(name, shape, beta=0)
    assert report.ok, report
    assert name == "naive" or not report.findings


def test_every_tile_passes_in_a_random_layout():
    random = np.random.default_rng(6)
    for tile in range(1, 33):
        shape = (*map(int, random.integers(1, 8, 2)), int(random.integers(1, 12)))
        layout = str(random.choice(["nn", "nt", "tn", "tt"]))
        report = check_rung(f"tiled-{tile}-pad{tile % 3}", shape, layout)
        assert report.ok, (tile, shape, layout, report)


def test_counts_are_the_textbook_ones():
    m, n, k, tile = 8, 12, 16, 4
    plain, tiled = (check_rung(name, (m, n, k), beta=0).counts for name in ("coalesced", f"tiled-{tile}"))
    assert (plain.global_reads, plain.global_writes, plain.shared_reads) == (2 * m * n * k, m * n, 0)
    assert tiled.global_reads == tiled.shared_writes == 2 * m * n * k // tile
    assert (tiled.shared_reads, tiled.barriers) == (2 * m * n * k, 2 * k // tile)


def test_accesses_say_who_touched_what():
    report = check_rung("tiled-2", (4, 6, 4), beta=0)
    assert report.arrays == ("A", "B", "C", "tile_a", "tile_b")
    writes = report.accesses[report.accesses.array == 2]
    block_y, block_x = np.divmod(writes.block, 3)
    y, x = np.divmod(writes.thread, 2)
    assert (writes.cell == (2 * block_y + y) * 6 + 2 * block_x + x).all()
    assert set(Counter(requests(report.accesses).tolist()).values()) == {4}


def test_device_functions_of_another_module_are_followed():
    helpers = types.ModuleType("helpers")
    exec("from numba import cuda\n@cuda.jit(device=True)\ndef meet():\n    cuda.syncthreads()", vars(helpers))
    kernel = edited_kernel({"cuda.syncthreads()  # used": "helpers.meet()"})
    kernel.py_func.__globals__["helpers"] = helpers
    assert gv.check(kernel, (9, 9, 20), (2, 2), (8, 8)).ok


def test_a_check_leaves_the_kernel_and_the_tracer_alone():
    kernel, grid, block = CORRECT["barriers_in_device_functions"]
    tracer, reports = sys.gettrace(), []
    worker = threading.Thread(target=lambda: reports.append(gv.check(kernel, (8, 8, 9), (1, 1), block)))
    worker.start()
    reports.append(gv.check(kernel.py_func, (8, 8, 9), (1, 1), block))
    worker.join()
    assert [report.ok for report in reports] == [True, True]
    assert sys.gettrace() is tracer and kernel.py_func.__globals__["cuda"] is cuda


def test_a_branch_that_is_never_taken_may_hold_anything():
    assert check_edited({"total = float32(0)": "total = float32(0) if k else cuda.activemask()"}).ok
