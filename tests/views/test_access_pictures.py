"""The pictures that are drawn from a kernel's accesses, against counts made by hand."""

import html
import math
import re
from itertools import product

import pytest
from checker.correct_kernels import CORRECT
from checker.edited import edited_kernel
from ipywidgets import Widget
from views.made_up import run

import gemmviz as gv
from gemmviz import views
from gemmviz.datasets.schema import from_rows
from gemmviz.problem import LAYOUTS
from gemmviz.views.widgets import banks, tiling, warp
from gemmviz.views.widgets.listing import kernel_from


def number_before(words, panel):
    return float(re.search(rf"([\d,.]+) {words}", panel.text)[1].replace(",", ""))


def line_at_work(panel):
    marked = re.findall(r'aria-current="step">([^<]*)', panel.picture.markup)
    return html.unescape("|".join(marked))


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        (warp._SOURCES["coalesced"], "nn"),
        (warp._SOURCES["naive"], "nn"),
        (tiling._PLAIN, "nn"),
        (tiling._TILED, "nn"),
    ]
    + [(banks._source(layout), layout) for layout in LAYOUTS],
)
def test_the_code_that_is_shown_multiplies_matrices(source, layout):
    assert gv.check(kernel_from(source, TILE=4, WIDTH=5), (8, 8, 8), (2, 2), (4, 4), layout=layout).ok


def test_the_line_of_the_chosen_access_is_marked():
    assert line_at_work(views.warp()) == "total += A[row, i] * B[i, col]"
    panel = views.banks()
    assert line_at_work(panel) == "tile_b[x, y] = B[start + x, left + y]"
    panel.set(layout="nn")
    assert line_at_work(panel) == "tile_b[y, x] = B[start + y, col]"
    panel.set(access="read of tile_a")
    assert line_at_work(panel) == "total += tile_a[y, i] * tile_b[i, x]"


def test_each_barrier_is_marked_in_its_own_place():
    panel, places = views.tiling(), []
    for step in range(1, 10):
        panel.set(step=step)
        shown = re.search(r'class="gv-listing">(.*?)</g>', panel.picture.markup)[1]
        places.append(shown[: shown.index("aria-current")].count("<text"))
    assert places == [2, 3, 4, 6, 6, 6, 6, 7, 2]
    assert line_at_work(panel) == "tile_a[y, x] = cell_or_zero(A, row, start + x)"
    assert "Thread (x=2, y=1) reads A[1, 6] and writes tile_a[1, 2]" in panel.text


def test_a_launch_finds_each_threads_cell():
    panel = views.launch(size=20, block_shape=(16, 4))
    assert "10 blocks of 64 threads: 640 threads for 400 cells 240 fall outside" in panel.text
    assert "# grid = (2, 5), block = (16, 4)" in panel.text
    panel.set(block=7, thread=35)
    assert "threadIdx.x # 1 * 16 + 3 = 19" in panel.text and "threadIdx.y # 3 * 4 + 2 = 14" in panel.text
    assert "computes C[14, 19]" in panel.text and "Thread 35 is in warp 1" in panel.text
    panel.set(thread=36)
    assert "is outside C" in panel.text


def test_a_launch_computes_each_cell_once():
    panel, cells = views.launch(size=9, block_shape=(8, 4)), []
    for block, thread in product(range(6), range(32)):
        panel.set(block=block, thread=thread)
        cells += re.findall(r"computes C\[(\d+), (\d+)]", panel.text)
    assert sorted(cells) == list(product("012345678", repeat=2))


def test_blocks_wait_for_a_place_on_an_sm_and_the_sliders_follow_the_launch():
    panel = views.launch()
    assert "3 waiting 6 7 8 SM 0 0 3 registers" in panel.text and "0 blocks finished" in panel.text
    panel.set(block=7, thread=63)
    assert "1 waiting 8 SM 0 3 6 registers" in panel.text and "2 blocks finished" in panel.text
    panel.set(block_shape=(4, 4), size=8)
    assert (panel.values["block"], panel.values["thread"]) == (3, 15) and "has only 16" in panel.text


@pytest.mark.parametrize(("kernel", "width"), list(product(("naive", "coalesced"), (8, 16, 32))))
def test_a_warp_needs_a_sector_for_each_row_of_a_and_each_eight_columns_of_b(kernel, width):
    panel = views.warp()
    panel.set(kernel=kernel, block=width, warp=3, step=9)
    rows, columns = (width, 32 // width) if kernel == "naive" else (32 // width, width)
    assert number_before("sectors for this warp", panel) == rows + math.ceil(columns / 8)


def test_a_lane_is_given_its_own_addresses():
    panel = views.warp("coalesced")
    panel.set(warp=2, lane=7, step=5)
    assert f"A[2, 5] at byte {4 * (2 * 16 + 5)} and B[5, 7] at byte {4 * (5 * 32 + 7)}" in panel.text


@pytest.mark.parametrize("pad", range(9))
def test_a_column_takes_as_many_turns_as_its_stride_shares_with_32(pad):
    panel = views.banks(pad=pad)
    assert number_before("turns?:", panel) == math.gcd(32 + pad, 32)
    for harmless in ({"access": "read of tile_a"}, {"access": "store to tile_b", "layout": "nn"}):
        panel.set(**harmless)
        assert "no conflict" in panel.text


def test_a_tile_of_16_needs_a_padding_of_two():
    assert [number_before("turns?:", views.banks(16, pad)) for pad in (0, 1, 2)] == [8, 2, 1]


@pytest.mark.parametrize(("tile", "size"), list(product((0, 2, 3, 4, 8), (4, 7, 12))))
def test_the_animation_ends_on_the_textbook_counts(tile, size):
    panel = views.tiling()
    panel.set(tile=tile, size=size)
    panel.set(step=panel.controls["step"].max, thread=panel.controls["thread"].max)
    blocks = math.ceil(size / (tile or 1))
    assert number_before("global and", panel) == 2 * size * size * blocks
    assert number_before("shared reads", panel) == 2 * (blocks * tile) ** 3


def test_the_steps_follow_the_source_even_at_a_ragged_edge():
    panel = views.tiling()
    panel.set(size=7, tile=4)
    deeds = []
    for step in range(1, panel.controls["step"].max + 1):
        panel.set(step=step)
        deeds.append(re.search(r"\) (.*?) step", panel.text)[1])
    copy = ["reads A, then writes tile_a", "reads B, then writes tile_b", "waits at a barrier"]
    use = ["reads tile_a and tile_b"] * 4 + ["waits at a barrier"]
    assert deeds == ((copy + use) * 2 + ["writes C"]) * 4
    assert "C[row, col] =" in panel.text


def test_play_and_the_buttons_move_the_step_and_make_no_widgets():
    panel = views.tiling()
    play, back, forward = panel.bar.children[-1].children
    made = []
    Widget.on_widget_constructed(made.append)
    try:
        play.value = 5
        for button in (forward, forward, back):
            button.click()
        assert "step 6 of 68" in panel.text and play.value == 6
        panel.set(step=68)
        panel.set(tile=8)
    finally:
        Widget.on_widget_constructed(None)
    assert "step 13 of 13" in panel.text and play.max == 13 and not made


@pytest.mark.parametrize("name", CORRECT)
def test_any_right_kernel_can_be_played(name):
    kernel, grid, block = CORRECT[name]
    panel = views.tiling(kernel, (3, 5, 9), grid(3, 5, 9), block)
    last = panel.controls["step"].max
    for step in {1, last // 2 + 1, last}:
        panel.set(step=step)
        assert panel.error is None and f"step {step} of" in panel.text


@pytest.mark.parametrize(
    ("edits", "block", "words"),
    [
        ({"cuda.syncthreads()  # used": ""}, (8, 8), "overwrite"),
        ({}, (33, 33), "1,024"),
        ({}, 0, "at least 1"),
    ],
)
def test_a_broken_kernel_plays_under_its_finding(edits, block, words):
    panel = views.tiling(edited_kernel(edits), (8, 8, 16), 1, block)
    assert panel.error is None and words in panel.text


def test_bars_show_medians_and_say_what_was_not_measured():
    rows = [run("tiled-16", (64,) * 3, time, registers=32, power=100.0) for time in (1e-3, 2e-3, 9e-3)]
    runs = from_rows([*rows, run("cublas", (64,) * 3, 5e-4), run("cublas", (64,) * 3, 1e-4, dtype="float16")])
    table = views.measured(["tiled", "cublas"], 64, runs=runs)
    assert table.time.tolist() == [2e-3, 5e-4] and (table.energy.iloc[0], table.occupancy.iloc[0]) == (0.2, 1)
    text = views.compare(["tiled", "cublas", "naive"], 64, runs=runs).text
    assert "cublas is fastest, 4 times as fast as tiled" in text and "not measured" in text
    assert "500 µs, fastest" in text and "Power was not measured for cublas." in text
    assert "Power was not measured at this size" in views.compare(["cublas"], 64, runs=runs).text
    for configs, size, words in (
        [["naive"], 64, "other configs"],
        [["tiled"], 8, "try 64 nn"],
        [[], 64, "no configs"],
    ):
        with pytest.raises(ValueError, match=words):
            views.compare(configs, size, runs=runs)
    with pytest.raises(ValueError, match="naive was not measured"):
        views.measured(["tiled", "naive"], 64, runs=runs)


def test_bars_name_the_least_energy_and_say_when_it_is_not_power_times_the_time_shown():
    rows = [
        run("naive", (64,) * 3, 2e-3, power=100.0),
        run("cublas", (64,) * 3, 1e-3, power=300.0, power_time=1.2e-3),
    ]
    text = views.compare(["naive", "cublas"], 64, runs=from_rows(rows)).text
    assert "200 mJ, least 360 mJ naive uses the least energy" in text and "in which cublas ran slower" in text


def test_bars_show_occupancy_only_where_it_differs_much_or_is_asked_for():
    tiles = ["coalesced", "tiled-4", "tiled-32"]
    assert "Occupancy" not in views.compare(tiles).text
    assert "Occupancy" in views.compare(tiles, occupancy=True).text
    assert "Occupancy" in views.compare(["tiled-16", "tiled-16-unused100000"]).text


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: views.launch(size=100), "8 to 24"),
        (lambda: views.launch(block_shape=(3, 3)), r"\(8, 8\)"),
        (lambda: views.warp("tiled"), "naive, coalesced"),
        (lambda: views.banks(tile=33), "8, 16, 32"),
        (lambda: views.banks(pad=-1), "0 to 8"),
        (lambda: views.tiling(shape=(4, 4, 4)), "kernel of your own"),
        (lambda: views.tiling(edited_kernel({}), (64, 8, 8), 1, 1), "up to 32"),
        (lambda: views.tiling(edited_kernel({})), r"\(m, n, k\)"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()
