"""Runs each lesson, moves every control in it, and holds its prose to the bundled measurements."""

from functools import cache

import nbformat
import pytest
from course.cells import code_cells
from views.reading import attributions

import gemmviz as gv
from gemmviz.configs import parse_config
from gemmviz.resources import bundled
from gemmviz.views.drawing.markup import quantity
from gemmviz.views.drawing.panel import Panel


@cache
def lesson(number):
    scope = {}
    for cell in code_cells(number):
        exec(cell, scope)
    return scope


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


@pytest.mark.parametrize("number", range(1, 9))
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
            assert len(pictures) > 1, name
            panel.set(**start)


@pytest.mark.parametrize("number", range(1, 6))
def test_the_bars_show_the_measured_time_at_another_size(number):
    bars, config = lesson(number)["bars"], lesson(number)["kernels"][0]
    bars.set(size=1024)
    assert quantity(seconds(config, 1024, bars.values.get("layout", "nn")), "s") in bars.text


def test_lesson_1_coalescing_pays_more_than_the_sectors_say_and_less_than_the_lines():
    assert 33 / 5 < seconds("naive") / seconds("coalesced") < 33 / 2
    assert lesson(1)["naive"].time == seconds("naive") and "33 sectors" in lesson(1)["warp"].text
    assert lesson(1)["wavefronts"][["naive", "coalesced"]].round().tolist() == [33, 2]


def test_lesson_2_tiles_pay_far_less_than_the_reads_say_and_small_ones_lose():
    time, wavefronts = lesson(2)["time"], lesson(2)["wavefronts"]
    for small in ("tiled-2", "tiled-4", "tiled-8"):
        assert time[small] > time["coalesced"] and wavefronts[small] > wavefronts["coalesced"]
    assert (
        time["coalesced"] / 1.5
        < time["tiled-32"]
        < time["tiled-16"]
        < time["coalesced"]
        == seconds("coalesced")
    )
    assert "overwrite" in lesson(2)["race"].findings[0].message


def test_lesson_3_padding_by_four_pays_and_by_one_only_for_the_wide_tile():
    (plain, one, four), unconflicted = lesson(3)["nt"], seconds("tiled-16")
    assert one > plain == seconds("tiled-16", layout="nt") and plain - four > 0.5 * (plain - unconflicted) > 0
    plain, one, four = lesson(3)["wide"]
    assert plain > one > four


def test_lesson_4_the_first_warps_are_hardly_missed_and_energy_rises():
    full, (first, *_, last) = lesson(4)["full"], lesson(4)["starved"]
    assert (full.occupancy, first.occupancy, last.occupancy) == (1, 0.75, 0.125)
    assert first.time < 1.1 * full.time and last.power < full.power and last.energy > 1.2 * full.energy
    limits = lesson(4)["limits"]
    for registers, occupancy in ((33, "75%"), (40, "75%"), (41, "62%"), (32, "100%")):
        limits.set(registers=registers)
        assert f"Occupancy {occupancy}" in limits.text


def test_lesson_5_lower_occupancy_wins_only_on_large_problems():
    tiled, faster = lesson(5)["tiled"], lesson(5)["faster"]
    assert len(faster) == 4 and tiled.occupancy == 1
    assert all(run.occupancy <= 0.25 and run.time < tiled.time / 3 for run in faster)
    assert seconds("tiled-32", 512) < seconds(parse_config("register").name, 512)


def test_lesson_6_stairs_come_with_each_round_of_the_sms():
    time = lesson(6)["runs"].query("kernel == 'pipelined'").groupby("n").time.median()
    assert time[2817] > time[2824] > 1.3 * time[2816]
    assert time[1416] > 1.3 * time[1408] and time[1544] == pytest.approx(time[1536], rel=0.02)
    assert "264 blocks in 1 wave" in lesson(6)["staircase"].text


def test_lesson_7_speed_is_a_good_guide_to_energy_and_power_a_bad_one():
    fastest, coolest = lesson(7)["fastest"], lesson(7)["coolest"]
    assert len(fastest) >= 10 and fastest.median() < 0.05 < fastest.max() and coolest.median() > 0.5


def test_lesson_8_a_random_split_flatters_and_only_physics_sees_occupancy():
    errors, forest = lesson(8)["errors"], lesson(8)["explanation"]
    assert errors["forest", "shapes"] > 3 * errors["forest", "random"] > 3 * errors["physics", "shapes"]
    assert not forest.values.any() and "because of occupancy" in lesson(8)["why"].text


def test_lesson_8_the_counters_and_the_bars_blame_global_memory():
    counted, busy = lesson(8)["extra"], lesson(8)["busy"]
    assert lesson(8)["answer"].source == "measured" and (lesson(8)["answer"].issue_busy < 0.6).all()
    assert counted.global_wavefronts > 3 * counted.shared_wavefronts > 0
    assert "because of global memory" in busy.text and abs(attributions(busy)["instructions"]) < 0.03


def test_the_last_notebook_checks_its_kernel_and_shows_a_ladder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = lesson(9)
    assert scope["report"].ok and scope["ladder"].time["naive"] > scope["ladder"].time["cublas"] > 0
    assert ("yours" in scope["ladder"].index) == scope["has_gpu"] and scope["bars"].error is None
    assert 0.7 < scope["predicted"].time / seconds("coalesced") < 1.6
    assert scope["explanation"].lines.cause[0] == "global memory"


def test_links_lead_to_the_next_notebook():
    paths = sorted(bundled("notebooks").glob("0[1-9]-*.ipynb"))
    for path, following in zip(paths, paths[1:], strict=False):
        assert f"]({following.name})" in nbformat.read(path, 4).cells[-1].source
