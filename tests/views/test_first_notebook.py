"""Follows the first notebook's instructions, and holds what it shows and says to the measurements."""

import math
import re

import nbformat
import numpy as np
import pytest
from views.reading import attributions

from gemmviz.cli.lab import FIRST_NOTEBOOK
from gemmviz.models.runs import BUSY
from gemmviz.resources import bundled

CELLS = nbformat.read(bundled("notebooks") / FIRST_NOTEBOOK, 4).cells
PROSE = " ".join(" ".join(cell.source for cell in CELLS if cell.cell_type == "markdown").split())
QUESTION = r"\*\*(\d)\.\*\* [^<]*<details><summary>Answer</summary>(.*?)</details>"
ANSWERS = {int(number): answer for number, answer in re.findall(QUESTION, PROSE)}


@pytest.fixture(scope="module")
def notebook():
    scope = {}
    for cell in CELLS:
        if cell.cell_type == "code":
            exec(cell.source, scope)
    return scope


@pytest.fixture
def dashboard(notebook):
    panel = notebook["dashboard"]
    start = panel.case | {name: panel.values[name] for name in ("kind", "versus", "target", "along")}
    yield panel
    panel.set(**start)


@pytest.fixture(scope="module")
def measured(notebook):
    query = "m == n == k == 2048 and layout == 'nn' and beta == 0 and sm_partition == 0"
    return notebook["model"].runs.to_dataframe().query(query).groupby("config")[["time", "power"]].median()


def test_each_answer_quotes_the_picture_that_its_question_leads_to(dashboard):
    """Each step has the controls that it moves, and the bar that its answer blames."""
    steps = {
        1: ({"tile": 8}, "global memory"),
        2: ({"tile": 32}, None),
        3: ({"tile": 17}, "shared memory"),
        4: ({"tile": 16, "unused": 100_000}, "occupancy"),
        5: ({"unused": 0}, None),
        6: ({"m": 4096}, "problem size"),
        7: ({"m": 2048, "kernel": "cublas"}, "unattributed"),
    }
    assert list(ANSWERS) == list(steps) and len(re.findall(r"\*\*\d\.\*\*", PROSE)) == len(steps)
    before = ""
    for number, (moves, cause) in steps.items():
        if number == 6:
            dashboard.pin.click()
        for name, value in moves.items():
            dashboard.controls[name].value = value
        words, bars = dashboard.text, attributions(dashboard)
        figures = re.findall(r"×\d\.\d\d|\d[\d.]*(?: [mµ]s| W| J|%| blocks)", ANSWERS[number])
        assert figures and [figure for figure in figures if figure not in before + words] == []
        if cause:
            assert cause in ANSWERS[number].lower()
            assert abs(bars[cause]) > 0.75 * sum(map(abs, bars.values()))
        before = words


def test_the_answers_comparisons_hold(dashboard, notebook):
    configs = ["tiled-8", "tiled-16", "tiled-17", "tiled-32", "cublas"]
    found = notebook["model"].measured(2048, 2048, 2048, configs).to_pandas().set_index("config")
    of_tile_8 = found[["time", "global_wavefronts", "shared_wavefronts"]].rdiv(found.loc["tiled-8"])
    assert of_tile_8.global_wavefronts["tiled-16"] == pytest.approx(4, rel=0.1)
    assert 1.5 < of_tile_8.time["tiled-32"] < 2 and of_tile_8.shared_wavefronts["tiled-32"] < 1.3
    assert found.shared_wavefronts["tiled-17"] > 1.3 * found.shared_wavefronts["tiled-16"]
    assert found.time["tiled-32"] > 5 * found.time["cublas"]
    assert (
        "Fastest: tiled-32 (predicted and" in dashboard.text
        and "energy: tiled-32 (predicted and" in dashboard.text
    )
    dashboard.set(tile=16)
    assert "100% : 8 blocks" in dashboard.text
    dashboard.set(m=4096)
    assert "not run here" in dashboard.text


@pytest.mark.parametrize(
    "term",
    "matrix product|kernel|thread|block|tile|config|model|FLOP|SM|wave|warp|occupancy|global memory|"
    "shared memory|wavefront|SHAP".split("|"),
)
def test_a_term_is_defined_where_it_is_first_used(term):
    body = PROSE[PROSE.index("This is a") :]
    first = re.search(rf"(\*\*)?\b{term}s?\b", body, re.IGNORECASE)
    assert first[1], body[first.start() - 40 : first.end() + 40]


def test_the_tile_slider_moves_both_memories_and_occupancy(dashboard):
    seen = {}
    for tile in (4, 16, 17, 23):
        dashboard.controls["tile"].value = tile
        seen[tile] = attributions(dashboard)
    assert not any(seen[16].values())  # it is explained against itself
    assert seen[4]["global memory"] > seen[4]["shared memory"] > 0.2
    assert max(seen[17], key=seen[17].get) == "shared memory"  # its rows are read one float at a time
    assert seen[4]["occupancy"] > 0 and seen[23]["occupancy"] > 0  # both leave warp slots empty


@pytest.mark.parametrize("target", ["time", "power"])
def test_the_unused_slider_moves_occupancy_as_far_as_the_measurement_moved(dashboard, measured, target):
    dashboard.set(tile=16, target=target)
    dashboard.controls["unused"].value = 24_000  # 8 blocks still fit
    assert attributions(dashboard)["occupancy"] == 0
    dashboard.controls["unused"].value = 100_000
    change = math.log(measured[target]["tiled-16-unused100000"] / measured[target]["tiled-16"])
    assert abs(change) > 0.3 and attributions(dashboard)["occupancy"] == pytest.approx(change, rel=0.15)


@pytest.mark.parametrize("size", "mnk")
def test_a_shape_slider_moves_the_problem_size(dashboard, size):
    dashboard.set(versus=None)
    before = attributions(dashboard)["problem size"]
    dashboard.controls[size].value = 8192
    assert attributions(dashboard)["problem size"] > before + 0.3


def test_a_tiny_problem_leaves_the_units_idle(dashboard):
    dashboard.set(m=16, n=16, k=16)
    tiny = dashboard.model.predict(**dashboard.case)
    assert "launch bound" in dashboard.text and max(float(tiny[name]) for name in BUSY) < 0.05


def test_the_forest_cannot_see_occupancy(dashboard, few_trees):
    dashboard.set(tile=16, unused=100_000, kind="forest")
    assert attributions(dashboard)["occupancy"] == 0 and "cannot see occupancy" in dashboard.text
    assert dashboard.model.kind == "forest"


def test_tile_17_is_worse_than_16_and_no_tile_is_a_spike(measured):
    time = {tile: measured.time[f"tiled-{tile}"] for tile in range(16, 33)}
    assert 1.1 * time[16] < time[17] == max(time.values()) < 1.5 * time[16]


def test_it_opens_on_the_cause_that_the_counters_give(dashboard, notebook):
    runs = notebook["model"].runs.to_dataframe().query("m == n == k == 2048 and layout == 'nn'")
    counts = runs.groupby("config")[["global_wavefronts", "shared_wavefronts"]].median()
    extra, shares = counts.loc["tiled-8"] - counts.loc["tiled-16"], attributions(dashboard)
    assert extra.idxmax() == "global_wavefronts" and max(shares, key=shares.get) == "global memory"


def test_its_calls_agree_with_the_measurements(notebook, measured):
    assert sum(notebook["explanation"].values) == pytest.approx(
        math.log(measured.time["tiled-8"] / measured.time["tiled-32"]), abs=0.1
    )
    scaled = measured.time[notebook["tiles"]].values * (3000 / 2048) ** 3
    run_there = notebook["model"].measured(3000, 3000, 3000, notebook["tiles"]).time.values
    expected = np.where(np.isnan(run_there), scaled, run_there)
    assert notebook["predicted"].time.values == pytest.approx(expected, rel=0.05)
    assert notebook["best"].energy < notebook["predicted"].energy.min() / 2
