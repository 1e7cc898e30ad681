"""The picture of how busy each unit is, read back from its drawing."""

from xml.etree import ElementTree

import pytest
from models.toy import toy_runs
from views.reading import attributions, drawing

import gemmviz as gv
from gemmviz import views

UNITS = {
    "Issue slots": ["issue_busy"],
    "L1 pipe": ["shared_busy", "global_busy"],
    "L2 cache": ["l2_busy"],
    "DRAM": ["dram_busy"],
    "Tensor cores": ["tensor_busy"],
}


@pytest.fixture(scope="module")
def model():
    return gv.model_for("H200")


def row(panel, unit, side):
    """The seconds that a row's bars and marks stand for, and its words."""
    drawn = ElementTree.fromstring(drawing(panel, "The time that each unit is busy"))
    found = drawn.find(f"g[@data-unit='{unit}'][@data-side='{side}']")
    track = found.find("rect[@data-launch]")
    scale = float(track.get("data-launch")) / float(track.get("width"))
    bars = [scale * float(bar.get("width")) for bar in found.findall("rect[@data-predicted]")]
    marks = [scale * (float(mark.get("cx")) - float(track.get("x"))) for mark in found.iter("circle")]
    return bars, marks, [words.text for words in found.iter("text")], scale


@pytest.mark.parametrize("configs", [("tiled-8", "tiled-16"), ("mma", "wgmma")], ids=str)
def test_bars_are_predicted_and_marks_are_counted_on_one_scale(model, configs):
    panel, scales = views.waterfall(model, config=configs[0], versus=configs[1]), []
    for config in configs:
        predicted, counted = (ask(2048, 2048, 2048, config) for ask in (model.predict, model.measured))
        assert ("Tensor cores" in panel.text) == ("mma" in config)
        for unit, names in [*UNITS.items()][: 4 + ("mma" in config)]:
            bars, marks, words, scale = row(panel, unit, predicted.config.item())
            shares, close = [float(counted[name]) for name in names], 1e-4 * float(counted.time)
            assert bars == pytest.approx([float(predicted[n] * predicted.time) for n in names], abs=close)
            ends = [sum(shares[: place + 1]) * float(counted.time) for place in range(len(names))]
            assert marks == pytest.approx(ends, abs=close)
            assert words[-1] == "+".join(str(round(100 * share)) for share in shares) + "%"
            scales.append(scale)
    assert max(scales) == pytest.approx(min(scales), rel=1e-4)


def test_what_grows_with_tile_8_is_the_global_part_of_the_l1_pipe():
    panel = views.waterfall(config="tiled-8", versus="tiled-16")
    small, large = (row(panel, "L1 pipe", side)[0] for side in ("tiled-8", "tiled-16"))
    assert small[1] - large[1] > 3 * (small[0] - large[0]) > 0


def test_what_is_not_known_or_not_counted_is_not_drawn(model):
    panel = views.waterfall(model, size=2047, config="cublas")
    assert row(panel, "Issue slots", "cublas")[:3] == ([], [], [None, "not known", "–"])
    assert "occupancy not known ?" in panel.text
    panel.set(size=2048)
    bars, marks, *_ = row(panel, "Issue slots", "cublas")
    assert not bars and marks
    panel.set(size=2047, config="tiled-16")
    bars, marks, *_ = row(panel, "Issue slots", "tiled-16")
    assert bars and not marks and "no counters were read" in panel.text


def test_a_model_that_counts_nothing_says_so():
    panel = views.waterfall(gv.fit(toy_runs(64), "linear"))
    assert "Not known: this model" in panel.text and "data-unit" not in panel.picture.markup


def test_the_waterfalls_rival_can_be_another_size(model):
    panel = views.waterfall(model, size=1024, config="tiled-16", versus={"k": 2048})
    short, long = (row(panel, "L1 pipe", f"tiled-16 at k={k}")[0] for k in (1024, 2048))
    assert sum(long) == pytest.approx(2 * sum(short), rel=0.02)
    panel.pin.click()
    assert not any(attributions(panel).values())
    panel.set(size=2048)
    assert attributions(panel)["problem size"] > 1.5
