import re

import numpy as np
import pytest
import xarray as xr
from views.made_up import imported, run

import gemmviz as gv
from gemmviz import views
from gemmviz.datasets.schema import from_rows
from gemmviz.devices import Device

CUBE = (1000, 1000, 1000)


@pytest.fixture(scope="module")
def h200():
    return gv.load("h200").to_dataframe().query("status == 'ok' and inputs == 'random'")


def test_occupancy_follows_each_control():
    panel = views.occupancy("H200", threads=256, registers=32, shared_bytes=2048)
    assert "Occupancy 100%: 8 blocks" in panel.text
    panel.set(registers=64)  # 65,536 / (64 × 256)
    assert "Occupancy 50%: 4 blocks an SM, limited by registers derived for H200" in panel.text
    panel.set(shared_bytes=100 * 1024)  # 228 KiB / 101 KiB
    assert "Occupancy 25%: 2 blocks an SM, limited by shared memory" in panel.text
    panel.set(threads=128)
    assert "8 of 64 warp slots" in panel.text
    panel.set(gpu="A100 SXM 40GB")  # 164 KiB / 101 KiB
    assert "1 block an SM" in panel.text


@pytest.mark.parametrize(
    ("position", "limit"),
    [
        ({"threads": 1056}, "the limit is 1,024"),
        ({"gpu": "T4", "shared_bytes": 68 * 1024}, "the limit is 65,536"),
        ({"threads": 1024, "registers": 65}, "65,536 registers"),
    ],
)
def test_an_impossible_block_names_its_limit(position, limit):
    panel = views.occupancy()
    panel.set(**position)
    assert limit in panel.text and "<svg" not in panel.picture.markup


def test_occupancy_takes_a_described_gpu():
    assert "derived for <mine>" in views.occupancy(Device("<mine>", "8.6", 10)).text


def test_roofline_sets_a_run_against_the_right_roof():
    skinny = (1000, 1000, 1)
    rows = [run("tiled-16", CUBE, 2e9 / 6.69e12), run("tiled-16", skinny, 2e-6), run("naive", CUBE, 2e-3)]
    panel = views.roofline(from_rows(rows), CUBE, "tiled-16")
    assert "At 167 FLOP a byte the roof is 66.9 TFLOP/s. tiled-16 measured 6.69 TFLOP/s, 10%" in panel.text
    panel.set(shape=skinny)  # 2e6 FLOP over 4.008e6 bytes, at 4.8 TB/s
    assert "memory roof" in panel.text and "the roof is 2.4 TFLOP/s" in panel.text
    panel.set(config="naive")
    assert "naive was not measured at this shape" in panel.text


def test_waves_count_the_block_that_spills_over():
    # 132 SMs hold 2 blocks of 1,024 threads each: 264 places, which 4 × 66 tiles fill.
    rows = [run("tiled-32", (128, n, 64), 1e-5 * (1 + (n > 2112)), registers=32) for n in range(2108, 2118)]
    rows += [run("tiled-16", (64, n, 64), 1e-5, registers=32) for n in range(16, 160, 16)]
    panel = views.waves(from_rows(rows), "tiled-32", 2112)
    assert "264 blocks in 1 wave" in panel.text and "100.0% of the tiles' area" in panel.text
    panel.set(n=2113)
    assert "268 blocks in 2 waves" in panel.text and "fills 4 of its 264 places" in panel.text
    assert "+100.0% from n = 2112" in panel.text
    panel.controls["config"].value = "tiled-16"
    assert panel.values["n"] == 144 and "36 blocks in 1 wave" in panel.text


def test_the_h200s_steepest_stair_is_where_a_wave_ends(h200):
    panel = views.waves(config="pipelined")
    n, time = (
        panel.values["n"],
        h200.query("experiment == 'waves' and kernel == 'pipelined'").set_index("n").time,
    )
    assert re.search(r"fills (\d+) of its \1 places", panel.text)
    panel.set(n=n + 1)
    assert f"{time[n + 1] / time[n] - 1:+.1%} from n = {n}" in panel.text and time[n + 1] > 1.5 * time[n]


def test_the_h200s_front_agrees_with_a_comparison_of_all_pairs(h200):
    panel = views.pareto()
    m, n, k = panel.values["shape"]
    rows = h200.query(f"m == {m} and n == {n} and k == {k} and dtype == 'float32' and power > 0")
    points = (
        rows.assign(energy=rows.power * rows.power_time).groupby("config")[["power_time", "energy"]].median()
    )
    unbeaten = sum(not (points < point).all(axis=1).any() for _, point in points.iterrows())
    assert f"{unbeaten} configs of {len(points)} on the front" in panel.text
    assert f"Greenest is {points.energy.idxmin()}:" in panel.text


def test_the_h200s_average_lags_behind_its_other_sensors():
    instant, average, counter = map(float, re.findall(r": (\d+) W", views.power_trace().text))
    assert counter == pytest.approx(instant, rel=0.05) and average < 0.7 * instant


def test_the_front_holds_what_nothing_beats_in_both():
    points = {"cublas": (1, 600), "tiled-32": (1.5, 300), "tiled-16": (2, 400), "naive": (3, 200)}
    rows = [run(c, CUBE, 9e-3, power=watts, power_time=ms / 1e3) for c, (ms, watts) in points.items()]
    panel = views.pareto(from_rows(rows))
    assert "2 configs of 4 on the front" in panel.text
    assert (
        "Greenest is tiled-32: 1.5 ms, 300 W, 450 mJ, which saves 25.0% of the energy for 50.0%" in panel.text
    )
    panel.set(power_cap=250)
    assert "The fastest is also the greenest. naive" in panel.text
    panel.set(power_cap=100)
    assert "raise it to 200 W" in panel.text
    panel.set(power_cap=600, family="tiled")
    assert "1 config of 2" in panel.text


def test_the_average_lags_behind_a_step():
    times = np.arange(401) / 100
    columns = {
        "power": np.where(times >= 1, 400.0, 100.0),
        "average_power": np.interp(times, [1, 2], [100, 400]),
        "energy": 100 * times + 300 * np.maximum(times - 1, 0),
    }
    panel = views.power_trace(
        xr.Dataset({k: ("time", v) for k, v in columns.items()}, {"time": times}), window=1
    )
    assert "reading: 400 W . By the one-second average: 250 W . By the energy counter: 400 W" in panel.text
    panel.set(start=0, window=0.5)
    assert "reading: 100 W . By the one-second average: 100 W . By the energy counter: 100 W" in panel.text
    panel.set(start=4)
    assert "move or widen it" in panel.text


@pytest.mark.parametrize(
    ("widget", "arguments", "remedy"),
    [
        ("pareto", {}, "no power readings"),
        ("waves", {}, "sweep one so"),
        ("roofline", {"shape": (1, 2, 3)}, r"try \(1000, 1000, 1000\)"),
        ("roofline", {"config": "tiled-3"}, "use one of mine"),
        ("power_trace", {}, "not a power trace"),
        ("waterfall", {}, "takes a model"),
    ],
)
def test_runs_that_cannot_be_drawn_are_refused_with_a_remedy(widget, arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        getattr(views, widget)(from_rows([imported("mine", CUBE, 1e-3)]), **arguments)
