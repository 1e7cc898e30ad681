import re
from itertools import product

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


def test_occupancy_shows_its_rounding():
    text = views.occupancy("H200", threads=256, registers=33, shared_bytes=34_000).text
    assert "33 rounded up to a multiple of 8 is 40; a warp takes 32 × 40 = 1,280" in text
    assert "// 1,280 = 51 warps rounded down to a multiple of 4 is 48; 48 // 8 = 6 6 blocks" in text
    assert "= 35,024 bytes rounded up to a multiple of 128 is 35,072; 233,472 // 35,072 = 6 6 blocks" in text


@pytest.mark.parametrize("gpu", ["H200", "T4", "RTX 4070"])
def test_each_sum_ends_on_the_calculators_answer(gpu):
    panel = views.occupancy(gpu, threads=100)
    for threads, registers, shared in product((32, 100, 288), (1, 33, 41, 168), (100, 5000, 34_000)):
        panel.set(threads=threads, registers=registers, shared_bytes=shared)
        limits = gv.occupancy(gpu, threads, registers, shared).limits
        ends = re.findall(r"= ([\d,]+) [\d,]+ blocks?", panel.text)
        assert list(map(int, ends)) == [limits[name] for name in ("warps", "registers", "shared")]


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
    panel.controls["config"].value = "naive"
    assert [shape for _, shape in panel.controls["shape"].options] == [CUBE] and "1% of that" in panel.text
    panel.set(shape=skinny, config="naive")
    assert "naive was not measured at this shape" in panel.text


def test_float32_on_tensor_cores_has_a_roof_of_its_own():
    panel = views.roofline(gv.load("h200-bf16x6"), 4096, "bf16x6")
    assert "the roof is 165 TFLOP/s" in panel.text and "pipelined 31%" in panel.text  # 989 / 6
    panel.set(config="cublas")
    assert "the roof is 66.9 TFLOP/s" in panel.text and "bf16x6" not in panel.text


def test_the_roofline_offers_the_taught_configs_where_they_were_measured_under_both_roofs():
    panel = views.roofline(shape=(2048, 2048, 2048), config="tiled-32")
    offered = dict(panel.controls["config"].options)
    assert list(offered) == "naive coalesced tiled-16 tiled-32 register pipelined cublas mma wgmma".split()
    for name, config in offered.items():
        panel.controls["config"].value = config
        shares = {"memory": [], "compute": []}
        for _, shape in panel.controls["shape"].options:
            panel.controls["shape"].value = shape
            share = re.search(rf"{name} measured [^,]+, <?(\d+)% of that", panel.text)[1]
            shares[re.search(r"under the (\w+) roof", panel.text)[1]].append(int(share))
        assert shares["memory"] and shares["compute"], name
        assert name != "cublas" or min(map(max, shares.values())) > 70


def test_the_roofline_takes_any_measured_config_and_says_what_the_cache_could_hold():
    panel = views.roofline(shape=(2048, 2048, 2048), config="tiled-7")
    assert "tiled-7 measured" in panel.text and "take 50.3 MB and fit the" in panel.text  # 3 × 4 × 2048²
    panel.set(config="tiled-16-unused52000", shape=(1024, 1024, 1024))
    assert "tiled-16-unused52000 measured" in panel.text
    panel.set(config="cublas", shape=(8192, 8192, 8192))
    assert "take 805 MB;" in panel.text and "was warm, and can hold 8% of that" in panel.text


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


def test_a_column_of_tiles_is_set_against_the_last_n_without_it():
    panel = views.waves(config="pipelined", n=264)
    assert "from n = 256, which has 12 blocks fewer" in panel.text and "132 SMs: 96 idle" in panel.text
    assert "a new wave starts every 2,816 in n" in panel.text  # 264 places / 12 blocks × 128
    panel.set(config="tiled-32")
    assert "a new wave starts every 704 in n" in panel.text  # 264 / 12 × 32


def test_each_line_stands_at_a_measured_stair_and_the_configs_share_an_axis(h200):
    panel = views.waves()
    for _, config in panel.controls["config"].options:
        panel.set(config=config)
        ticks = re.findall(r'<text x="([\d.]+)"[^>]*>(0|6,000)</text>', panel.picture.markup)
        zero, far = (float(x) for x, _ in ticks)
        rules = re.findall(r'<polyline points="([\d.]+),[^"]*" stroke="var\(--gv-green', panel.picture.markup)
        time = (
            h200.query(f"experiment == 'waves' and config == '{config}' and n % 4 == 0")
            .groupby("n")
            .time.median()
        )
        assert len(rules) >= 3
        for x in rules:
            edge = 32 * round((float(x) - zero) / (far - zero) * 6000 / 32)
            assert time[time.index > edge].iloc[0] > 1.1 * time[edge]


def test_the_front_opens_on_every_config_and_counts_the_shapes_with_a_choice():
    panel = views.pareto(shape=(2048, 2048, 2048))
    assert "Off the chart" not in panel.text and "fastest: pipelined greenest: cublas" in panel.text
    claimed, sizes = re.search(r"more than one config at (\d+) of (\d+) shapes", panel.text).groups(), []
    panel.set(family="tiled")
    assert "The fastest is also the greenest. tiled-32:" in panel.text
    for _, shape in panel.controls["shape"].options:
        panel.set(family="all", shape=shape)
        sizes.append(int(panel.text.split()[0]))
    assert tuple(map(int, claimed)) == (sum(size > 1 for size in sizes), len(sizes))


def test_a_precision_brings_its_own_shapes_and_kernels():
    panel = views.pareto()
    assert "wgmma" not in dict(panel.controls["family"].options)
    panel.controls["dtype"].value = "float16"
    assert "wgmma" in dict(panel.controls["family"].options)
    for _, shape in panel.controls["shape"].options:
        panel.controls["shape"].value = shape
        assert panel.error is None


def test_a_short_window_holds_one_step_of_the_counter_or_none():
    times = np.arange(201) / 100
    steady = np.full(201, 600.0)
    columns = {"power": steady, "average_power": steady, "energy": 60.0 * (np.arange(201) // 10)}
    panel = views.power_trace(
        xr.Dataset({k: ("time", v) for k, v in columns.items()}, {"time": times}), 1, 0.05
    )
    assert "counter: 0 W" in panel.text and "only every 0.1 s. The window holds 0 steps" in panel.text
    panel.set(start=1.05)
    assert "counter: 1.2 kW" in panel.text and "holds 1 step: 60 J in 0.05 s" in panel.text
    panel.set(start=0.5, window=1)
    assert "counter: 600 W" in panel.text and "changes the answer by 60 W" in panel.text


def test_the_h200s_front_agrees_with_a_comparison_of_all_pairs(h200):
    panel = views.pareto()
    m, n, k = panel.values["shape"]
    rows = h200.query(f"m == {m} and n == {n} and k == {k} and dtype == 'float32' and power > 0")
    rows = rows[(rows.experiment == "energy") | ~rows.config.isin(rows.config[rows.experiment == "energy"])]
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
