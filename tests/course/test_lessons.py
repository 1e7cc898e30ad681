"""Runs each lesson, moves every control in it, and holds its prose to the bundled measurements."""

import re
from functools import cache

import numpy as np
import pytest
import shap
from course.cells import code_cells, run_cell
from views.reading import attributions

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.views.drawing.panel import Panel
from gemmviz.views.words import quantity


@cache
def lesson(number):
    scope = {}
    for cell in code_cells(number):
        run_cell(cell, scope)
    return scope


def shown(number, name, **values):
    """The words of a lesson's picture, with its controls moved from where the lesson opens it."""
    panel = lesson(number)[name]
    start = panel.values
    panel.set(**values)
    text = panel.text
    panel.set(**start)
    return text


@cache
def rows():
    return gv.load("h200").to_dataframe().query("status == 'ok' and inputs == 'random' and beta == 0")


def seconds(config, size=2048, layout="nn"):
    return rows().query("config == @config and m == n == k == @size and layout == @layout").time.median()


def positions(control):
    if hasattr(control, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
        return values[:: max(len(values) // 5, 1)] + values[-1:]
    return [control.min, type(control.min)((control.min + control.max) / 2), control.max]


@pytest.mark.parametrize("number", range(9))
def test_every_control_changes_the_picture_and_none_breaks_it(number):
    panels = [value for value in lesson(number).values() if isinstance(value, Panel)]
    assert panels
    for panel in panels:
        start, first = panel.values, panel.picture.markup
        assert panel.error is None
        for name, control in panel.controls.items():
            pictures = {first}
            for value in positions(control):
                control.value = value
                assert panel.error is None or isinstance(panel.error, ValueError), (name, value, panel.error)
                pictures.add(panel.picture.markup)
            assert len(pictures) > 1 or len(set(positions(control))) == 1, name
            panel.set(**start)


@pytest.mark.parametrize("number", range(1, 6))
def test_the_bars_show_the_measured_time_at_another_size(number):
    bars, config = lesson(number)["bars"], lesson(number)["kernels"][0]
    bars.set(size=1024)
    assert quantity(seconds(config, 1024, bars.values.get("layout", "nn")), "s") in bars.text


# What the answer to each question about a picture says.
ANSWERS = [
    (0, "picture", {"size": 16}, "256 threads"),
    (0, "picture", {"size": 17}, "576 threads for 289 cells 287 fall outside"),
    (0, "picture", {"size": 20, "block": 2, "thread": 4}, r"2 \* 8 \+ 4 = 20.*outside"),
    (0, "picture", {"thread": 32}, "Thread 32 is in warp 1"),
    (0, "picture", {"block_shape": (16, 16)}, "8 warps"),
    (0, "picture", {"block": 6}, "1 block finished"),
    (1, "warp", {}, r"33 sectors.*A\[row, i\]: 32 sectors"),
    (1, "warp", {"kernel": "coalesced"}, r"moves 5 sectors.*A\[row, i\]: 1 sector"),
    (1, "warp", {"block": 8}, "moves 9 sectors"),
    (1, "warp", {"block": 8, "kernel": "coalesced"}, "moves 5 sectors"),
    (2, "animation", {"step": 68}, "step 68 of 68.*at most 2 in A"),
    (2, "animation", {"size": 7, "step": 48}, r"Block \(x=0, y=1\) reads tile_a and tile_b"),
    *((3, "banks", {"pad": pad}, "takes 1 turn") for pad in (1, 3, 5, 7)),
    (3, "banks", {"pad": 2}, "in 16 banks"),
    (3, "banks", {"pad": 4}, "in 8 banks"),
    (3, "banks", {"layout": "nn"}, "takes 1 turn"),
    (3, "banks", {"tile": 16, "pad": 1}, "takes 2 turns"),
    (3, "banks", {"tile": 16, "pad": 2}, "takes 1 turn"),
    (4, "limits", {"registers": 33}, "Occupancy 75%: 6 blocks.*33 rounded up to a multiple of 8 is 40"),
    (4, "limits", {"registers": 40}, "Occupancy 75%"),
    (4, "limits", {"threads": 32}, "Occupancy 50%: 32 blocks an SM, limited by block slots"),
    (4, "limits", {"shared_bytes": 100_000}, "Occupancy 25%: 2 blocks"),
    (4, "limits", {"shared_bytes": 100_000, "gpu": "T4"}, "65,536"),
    (5, "roof", {}, "pipelined 76% cublas 75%.*tiled-32 13%"),
    (6, "staircase", {}, "264 blocks in 1 wave"),
    (6, "staircase", {"n": 2824}, r"276 blocks in 2 waves.*120 idle.*\+5\d\.\d%"),
    (6, "staircase", {"n": 136}, r"24 blocks.*\+0\.\d% from n = 128"),
    (6, "staircase", {"n": 1408}, "132 blocks in 1 wave"),
    (6, "staircase", {"config": "tiled-32"}, "is 12 blocks, so a new wave starts every 704"),
    (7, "front", {}, r"Greenest is cublas.*211 mJ, which saves 10\.5%.*10 of 21 shapes.*at most 21%"),
    (7, "front", {"power_cap": 400}, r"8\d\d mJ"),
    (7, "front", {"power_cap": 200}, r"6\.\d+ J"),
    (7, "trace", {}, r"instant reading: 6\d\d W .*average: 300 W"),
    (7, "trace", {"start": 2.15}, r"average: 6\d\d W"),
    (7, "trace", {"start": 2.0, "window": 0.05}, r"counter: 1\.\d+ kW"),
    (7, "trace", {"start": 2.05, "window": 0.05}, "counter: 0 W"),
    (8, "why", {}, "because of occupancy"),
]


@pytest.mark.parametrize(("number", "name", "values", "words"), ANSWERS)
def test_the_picture_shows_what_the_answer_says(number, name, values, words):
    assert re.search(words, shown(number, name, **values)), shown(number, name, **values)


def test_lesson_1_coalescing_pays_more_than_the_sectors_say_and_less_than_the_lines():
    assert 33 / 5 < seconds("naive") / seconds("coalesced") < 33 / 2
    assert lesson(1)["slow"].time == seconds("naive") and "33 sectors" in lesson(1)["warp"].text
    assert lesson(1)["wavefronts"][["naive", "coalesced"]].round().tolist() == [33, 2]


def test_lesson_2_tiles_pay_far_less_than_the_reads_say_and_small_ones_lose():
    time, wavefronts = lesson(2)["time"], lesson(2)["wavefronts"]
    for small in ("tiled-4", "tiled-8"):
        assert time[small] > time["coalesced"] and wavefronts[small] > wavefronts["coalesced"]
    assert (
        time["coalesced"] / 1.5
        < time["tiled-32"]
        < time["tiled-16"]
        < time["coalesced"]
        == seconds("coalesced")
    )
    assert "overwrite" in lesson(2)["race"].findings[0].message


def test_lesson_3_padding_by_four_beats_padding_by_one_which_costs_even_with_no_conflict():
    plain, one, four = lesson(3)["nt"]
    assert seconds("tiled-32", layout="nt") == plain > one > four
    plain, one, four = lesson(3)["nn"]
    assert one > 1.2 * plain and four < 1.02 * plain


def test_lesson_4_the_first_warps_are_hardly_missed_and_energy_rises():
    full, (first, *_, last) = lesson(4)["full"], lesson(4)["starved"]
    assert (full.occupancy, first.occupancy, last.occupancy) == (1, 0.75, 0.125)
    assert first.time < 1.1 * full.time and last.power < full.power and last.energy > 1.2 * full.energy


def test_lesson_5_lower_occupancy_wins_only_on_large_problems():
    tiled, faster = lesson(5)["tiled"], lesson(5)["faster"]
    assert len(faster) == 4 and tiled.occupancy == 1
    assert all(run.occupancy <= 0.25 and run.time < tiled.time / 3 for run in faster)
    assert seconds("tiled-32", 512) < seconds(parse_config("register").name, 512)


def test_lesson_5_the_leftmost_shape_is_slow_yet_near_the_memory_roof():
    roof = lesson(5)["roof"]
    start = roof.values
    roof.set(config="cublas")
    roof.set(shape=positions(roof.controls["shape"])[0])
    speed, share = re.search(r"measured ([\d.]+) TFLOP/s, (\d+)% of that", roof.text).groups()
    assert (
        roof.values["shape"][0] == 1
        and int(share) > 80
        and 20e12 * float(speed) < 2 * 2048**3 / seconds("cublas")
    )
    roof.set(**start)


def test_lesson_6_stairs_come_with_each_round_of_the_sms():
    time = lesson(6)["runs"].query("kernel == 'pipelined'").groupby("n").time.median()
    assert time[2817] > time[2824] > 1.3 * time[2816]
    assert time[1416] > 1.3 * time[1408] and time[1544] == pytest.approx(time[1536], rel=0.02)


def test_lesson_7_speed_is_a_good_guide_to_energy_and_power_a_bad_one():
    fastest, coolest = lesson(7)["fastest"], lesson(7)["coolest"]
    assert len(fastest) >= 10 and f"{fastest.median():.0%}" == "3%"
    assert fastest.max() > 0.2 and coolest.median() > 0.5


def test_lesson_7_tensor_cores_save_energy_by_ending_sooner():
    text = shown(7, "parts")
    assert "cublas: 2.68 ms, 678 W, 1.82 J" in text and "s4: 1.55 ms, 684 W, 1.06 J" in text
    assert "greenest: bf16x6" in text


def test_lesson_8_a_random_split_flatters_and_only_physics_sees_occupancy():
    errors, forest = lesson(8)["errors"], lesson(8)["explanation"]
    assert errors["forest", "shapes"] > 3 * errors["forest", "random"] > 3 * errors["physics", "shapes"]
    assert not forest.values.any()
    assert lesson(8)["study"].to_dataframe().groupby(["m", "n", "k"]).size().unique().tolist() == [16]


def test_lesson_8_two_shap_values_are_what_the_library_finds():
    scope = lesson(8)
    logs = np.log([[scope["neither"], scope["unused"]], [scope["small"], scope["both"]]])
    explainer = shap.ExactExplainer(lambda rows: logs[tuple(rows.astype(int).T)], np.zeros((1, 2)))
    assert np.exp(explainer(np.ones((1, 2))).values[0]) == pytest.approx(
        [scope["by_tile"], scope["by_unused"]]
    )
    assert scope["both"] / scope["small"] > 1.5 * scope["unused"] / scope["neither"]


def test_lesson_8_the_counters_and_the_bars_blame_global_memory():
    scope, bars = lesson(8), attributions(lesson(8)["busy"])
    assert scope["counted"].source == "measured" and (scope["counted"].issue_busy < 0.5).all()
    assert scope["by_global"] > 1.2 * scope["by_shared"] > 1.2 and abs(bars["instructions"]) < 0.03
    assert np.exp([bars["shared memory"], bars["global memory"]]) == pytest.approx(
        [scope["by_shared"], scope["by_global"]], rel=0.04
    )


def test_lesson_9_checks_its_kernel_and_shows_a_ladder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = lesson(9)
    assert scope["report"].ok and scope["ladder"].time["naive"] > scope["ladder"].time["cublas"] > 0
    assert ("yours" in scope["ladder"].index) == scope["has_gpu"] and scope["bars"].error is None
    assert 0.7 < scope["predicted"].time / seconds("coalesced") < 1.6
    assert scope["explanation"].lines.cause[0] == "global memory"
    plain, numba = scope["loops"].sort_values("config", ascending=False).time
    gain = scope["caches"].cold / scope["caches"].warm
    assert numba > 4 * plain and gain[16] > 1.3 and gain[4096] == pytest.approx(1, abs=0.02)
    assert "predicted for T4 from its data sheet" in scope["both"].text
    assert scope["there"].time > 3 * scope["predicted"].time


def test_lesson_9_answers_for_the_desktop_gpu():
    assert "tiled-32 is fastest on NVIDIA H200" in lesson(9)["both"].text
    found = gv.model_for("RTX 4070").predict(2048, 2048, 2048, lesson(9)["kernels"]).swap_dims(case="config")
    best, large = found.sel(config="tiled-16"), found.sel(config="tiled-32")
    assert best.time == found.time.min() and large.occupancy == pytest.approx(2 / 3)
    assert large.time_low < best.time < large.time < best.time_high


def test_lesson_9_checks_and_predicts_what_was_pasted(capsys):
    scope, (_, check, predict, *_) = dict(lesson(9)), code_cells(9)
    swapped = check.replace("def mine", "def matmul").replace("col, row =", "row, col =")
    assert not run_cell(swapped, scope)["report"].ok and "Checking matmul" in capsys.readouterr().out
    run_cell(swapped.replace("(n + 15) // 16, (m + 15)", "(m + 15) // 16, (n + 15)"), scope)
    run_cell(predict, scope)
    assert scope["predicted"].time / lesson(9)["predicted"].time == pytest.approx(5, rel=0.2)
    assert "because of global memory" in scope["explanation"].sentence
