import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib.figure import Figure
from models.toy import toy_runs

import gemmviz as gv
from gemmviz.models.evaluation import held_out, scores
from gemmviz.resources import bundled
from gemmviz.views import claims, figures


def test_the_tile_claims_are_those_of_the_raw_rows():
    runs = gv.load("h200")
    rows = runs[["m", "n", "k", "layout", "beta", "inputs", "config", "time"]].to_dataframe()
    rows = rows.query("m == n == k == 2048 and layout == 'nn' and beta == 0 and inputs == 'random'")
    time = rows[rows.config.str.fullmatch(r"tiled-\d+")].groupby("config").time.median()
    best = time.idxmin().removeprefix("tiled-")
    fastest, speed, _ = claims.tile_claims(runs).iloc[:, 1]
    assert (
        f"{best}×{best} at 2048³" in fastest and f"{time['tiled-4'] / time.min():.2f}× over tile 4" in speed
    )


def test_a_verdict_on_tiles_follows_the_measurements():
    runs = gv.load("h200")
    is_16 = runs.config == "tiled-16"

    def verdicts(time, power):
        scaled = {"time": runs.time.where(~is_16, runs.time * time)}
        scaled["power"] = runs.power.where(~is_16, runs.power * power)
        return [verdict.partition(" (")[0] for verdict in claims.verdicts(runs.assign(scaled), {}).Verdict]

    assert verdicts(1, 1) == ["Holds in part", "Holds", "Does not hold", *["Not tested"] * 4]
    assert verdicts(0.5, 0.7)[:3] == ["Holds"] * 3
    assert verdicts(2, 1)[0] == "Does not hold"


def test_a_verdict_on_the_forest_needs_the_published_score_from_enough_runs():
    table = held_out(toy_runs(64), "linear")
    exact = table.assign(predicted_time=table.time, predicted_power=table.power)
    slow = exact.assign(predicted_time=2 * table.time)
    few = exact.assign(predicted_power=2 * table.power).head(claims.LEAST_TESTED - 1)
    found = claims.verdicts(gv.load("h200"), {"exact": exact, "slow": slow, "few": few}).Verdict
    assert list(found[3:]) == ["Holds in part (1 of 2)"] * 2 + ["Holds (2 of 2)"] * 2


def test_one_long_run_explains_the_random_splits_low_score_as_the_notebook_says():
    runs = gv.load("h200")
    tests = {split: held_out(runs, "forest", split, folds=1) for split in ("random", "shapes")}
    random, shapes = (scores(table).loc["all", "time R²"] for table in tests.values())
    *_, measured, predicted, share, without_longest = claims.behind_the_scores(tests).to_numpy()
    assert random < shapes < float(without_longest[1]) < float(without_longest[0])
    assert float(measured[0]) > 10 * float(predicted[0]) and int(share[0].rstrip("%")) > 50


def test_every_held_out_run_is_drawn_where_it_belongs():
    table = held_out(toy_runs(64), "linear", folds=1)
    (axes,) = figures.predicted_against_measured(table, "power").axes
    assert (
        axes.collections[0].get_offsets().tolist() == table[["power", "predicted_power"]].to_numpy().tolist()
    )
    with pytest.raises(ValueError, match="no power"):
        figures.predicted_against_measured(table.assign(power=float("nan")), "power")


def test_shaps_own_scatter_has_ticks_that_can_be_read():
    axes = Figure().subplots()
    shap.plots.scatter(gv.model_for("H200").explain_all(count=40)[:, "occupancy"], ax=axes, show=False)
    axes.figure.draw_without_rendering()
    labels = axes.get_xticklabels()
    assert [float(label.get_text().replace("−", "-")) for label in labels] == list(axes.get_xticks())
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(labels))


def test_a_hidden_kernel_neither_dilutes_a_group_nor_gets_a_dot(monkeypatch):
    model = gv.model_for("H200")
    found = model.explain_all(count=40)
    monkeypatch.setattr(model, "explain_all", lambda target: found)
    known = np.array(found.instance_names) != "cublas"
    (axes,) = figures.importance(model).axes
    widths = {
        name.get_text(): bar.get_width()
        for name, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)
    }
    shared = found[:, "shared memory"]
    assert not known.all() and widths["shared memory"] == pytest.approx(np.abs(shared.values[known]).mean())
    axes = figures.dependence(model).axes[1]
    assert axes.collections[0].get_offsets()[:, 0].tolist() == shared.data[known].tolist()
    assert "cublas" not in [words.get_text() for words in axes.get_legend().get_texts()]


def test_the_notebook_repeats_the_authors_analysis_on_their_file(shared_data, capsys):
    notebook = json.loads((bundled("notebooks") / "10-the-paper.ipynb").read_text(encoding="utf-8"))
    code = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    shown, names = [], {"AUTHORS_FILE": shared_data / "gpperf" / "results.csv.gz"}
    exec(code[0], names)
    exec(next(cell for cell in code if "def three_tests" in cell).rpartition("\n\n")[0], names)
    exec(code[-1], names | {"display": lambda *things: shown.extend(things)})
    assert "16,128 runs hold 576 different operations" in capsys.readouterr().out
    table = next(thing for thing in shown if isinstance(thing, pd.DataFrame))
    assert list(table.iloc[:, 1]) == pytest.approx(list(table[claims.PUBLISHED]), rel=0.04)
