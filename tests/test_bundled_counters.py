"""The stored counts against counts by hand."""

import pandas as pd
import pytest
from pytest import approx

import gemmviz as gv
from gemmviz.datasets.schema import COUNTERS
from gemmviz.dtypes import item_bytes
from gemmviz.families import FAMILIES

SIDE = 2048
WARP_PRODUCTS = SIDE**3 / 32  # one multiply-add of each lane of a warp


@pytest.fixture(scope="module")
def counted():
    return gv.load("h200").to_dataframe().query("instructions > 0")


def counts(counted, config, layout="nn"):
    rows = counted.query("m == n == k == @SIDE and config == @config and layout == @layout")
    return rows[list(COUNTERS)].median()


def test_every_family_and_experiment_is_counted_on_both_sides_of_the_l2(counted):
    assert len(counted.drop_duplicates(["m", "n", "k", "dtype", "layout", "config"])) >= 400
    assert {"tile", "padding", "unused"} <= set(counted.experiment)
    counted = pd.concat(
        [
            counted,
            *(gv.load(x).to_dataframe().query("instructions > 0") for x in ("h200-gemm", "h200-bf16x6")),
        ]
    )
    assert counted[list(COUNTERS)].notna().all().all()
    elements = counted.m * counted.k + counted.k * counted.n + counted.m * counted.n
    past_the_l2 = elements * counted.batch * counted.dtype.map(item_bytes) > counted.gpu_l2_bytes
    assert set(counted.kernel[past_the_l2]) == set(counted.kernel[~past_the_l2]) == set(FAMILIES)


def test_the_counted_launch_took_as_long_as_the_timed_ones(counted):
    long = counted[counted.time > 100e-6]
    assert len(long) > 200 and (long.counted_time / long.time).between(0.9, 1.1).mean() > 0.995


@pytest.mark.parametrize(("config", "lines"), [("naive", 32 + 1), ("coalesced", 1 + 1)])
def test_without_tiles_a_step_takes_a_wavefront_for_each_line_of_a_and_b(counted, config, lines):
    found = counts(counted, config)
    assert found.global_wavefronts == approx(lines * WARP_PRODUCTS, rel=0.005)
    # A multiply-add, two loads, and under two instructions for their addresses and the loop.
    assert 3 < found.instructions / WARP_PRODUCTS < 5 and found.bank_conflicts == 0


@pytest.mark.parametrize("tile", [8, 16, 32])
def test_the_tiled_kernels_counts_follow_from_its_tile(counted, tile):
    found, block_steps, warps = counts(counted, f"tiled-{tile}"), (SIDE / tile) ** 3, tile * tile / 32
    # A warp stores a cell of each tile. It reads B a row at a time, and A four floats at once in two turns.
    shared = 2 + tile + 2 * tile / 4
    lines = 2 * 32 / tile  # its lanes lie in this many rows of A and of B
    # The GPU counts two more of each kind for every step of a block, whatever its size.
    assert found.shared_wavefronts == approx(block_steps * (warps * shared + 2), rel=0.01)
    assert found.global_wavefronts == approx(block_steps * (warps * lines + 2), rel=0.01)
    loads = tile + tile / 4
    assert 15 < found.instructions / (block_steps * warps) - tile - loads < 30  # the copies and the loop
    matrix_bytes = 4 * SIDE**2
    assert 3 * matrix_bytes < found.l2_bytes <= matrix_bytes * (2 * SIDE / tile + 1)
    assert found.achieved_occupancy == approx(1, abs=0.04)


@pytest.mark.parametrize(("layout", "transposed"), [("nt", 1), ("tn", 1), ("tt", 2)])
def test_storing_a_column_of_a_32_wide_tile_is_a_32_way_conflict_that_padding_cures(
    counted, layout, transposed
):
    by_hand = 31 * transposed * WARP_PRODUCTS / 32
    assert counts(counted, "tiled-32", layout).bank_conflicts == approx(by_hand, rel=0.02)
    assert counts(counted, "tiled-32-pad1", layout).bank_conflicts < 0.02 * by_hand


def test_unused_shared_memory_lowers_the_achieved_occupancy_and_changes_no_count(counted):
    plain, starved = counts(counted, "tiled-16"), counts(counted, "tiled-16-unused100000")
    assert starved.achieved_occupancy == approx(2 * 256 / 2048, rel=0.02)
    assert starved.instructions == plain.instructions


def test_the_odd_tiles_take_more_shared_wavefronts_and_more_time_than_their_neighbours(counted):
    tiles = counted.query("m == n == k == @SIDE and experiment == 'tile'").set_index("tile_k")
    for name in ("shared_wavefronts", "time"):
        assert all(
            tiles[name][odd] > max(tiles[name][odd - 1], tiles[name][odd + 1]) for odd in range(13, 32, 2)
        )


def test_numbas_own_compile_makes_the_same_loads_with_many_more_instructions():
    runs = gv.load("h200-students").to_dataframe().query("m == @SIDE").set_index("config")
    plain, stock = runs.loc["loops-plain"], runs.loc["loops-numba"]
    assert stock.global_wavefronts == approx(plain.global_wavefronts, rel=0.001)
    assert stock.instructions > 7 * plain.instructions and 4.5 < stock.time / plain.time < 5
