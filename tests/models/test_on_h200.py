"""The default model on held-out H200 runs. With -s, the tests print the figures that the docs give."""

import numpy as np
import pandas as pd
import pytest
from models.causes import CAUSES, counted_pairs

import gemmviz as gv
from gemmviz.cli._evaluation_report import recommendation_losses
from gemmviz.datasets.selection import on_one_board
from gemmviz.families import KERNEL_DTYPES
from gemmviz.matmul.choice import candidates
from gemmviz.models.cases import shape_codes
from gemmviz.models.estimator import GROUPS, PLAYERS
from gemmviz.models.evaluation import compared, held_out, scores, unseen_rows
from gemmviz.models.explanation import attributed, shapley_values
from gemmviz.models.queries import query_of
from gemmviz.models.records import take
from gemmviz.models.runs import cases_of, usable

PROBLEM = ["m", "n", "k", "layout", "reads_c"]
ALL_AND_RESERVED = pytest.mark.parametrize("shapes", ["all", "reserved"])

pytestmark = pytest.mark.validation


@pytest.fixture(scope="module")
def runs():
    return on_one_board(gv.model_for("H200 SXM").runs)


@pytest.fixture(scope="module")
def folds(runs):
    """Each fold's rows, and a model that saw none of their shapes."""
    return [(rows, gv.fit(runs.drop_isel(run=rows))) for rows in unseen_rows(cases_of(runs), "shapes")]


@pytest.fixture(scope="module")
def unseen(runs, folds):
    table = pd.concat([compared(model, runs, rows) for rows, model in folds])
    return {"all": table, "reserved": table[table.reserved]}


def error(table, name="time"):
    return 100 * (table[f"predicted_{name}"] / table[name] - 1).abs()


@ALL_AND_RESERVED
def test_counts_agree_with_the_counters(unseen, shapes):
    counted = unseen[shapes].dropna(subset=["instructions", "predicted_instructions"])
    counted = counted.assign(
        wavefronts=counted.shared_wavefronts + counted.global_wavefronts,
        predicted_wavefronts=counted.predicted_shared_wavefronts + counted.predicted_global_wavefronts,
    )
    found = pd.DataFrame({name: error(counted, name) for name in ("wavefronts", "instructions", "l2_bytes")})
    print(f"\n{len(found)} rows: {found.mean().round(1).to_dict()}")
    print(found.groupby(counted.family).mean().round(1))
    assert len(found) > 150 and found.wavefronts.mean() < 5 and found.instructions.mean() < 12


@ALL_AND_RESERVED
def test_time_power_and_energy(unseen, shapes):
    found = scores(unseen[shapes])
    print(f"\n{found.round(2).to_string()}")
    overall = found.loc["all"]
    assert found.loc["Numba and CUTLASS", "time mean"] < 3.5
    most_power, most_energy = {"all": (1.74, 4.02), "reserved": (1.92, 4.51)}[shapes]
    assert (
        overall["power median"] < most_power
        and overall["power mean"] < 5
        and overall["energy mean"] < most_energy
    )
    assert 86 <= overall["coverage"] <= 94


@ALL_AND_RESERVED
def test_cublas_in_each_type_warm_and_cold_and_batched(unseen, shapes):
    rows = unseen[shapes].query("kernel == 'cublas'")
    found = error(rows).groupby([rows.dtype, rows.cache]).mean().unstack()
    found["batched"] = error(rows)[rows.batch > 1].groupby(rows.dtype).mean()
    kinds = {"layers": ("linear", "attention"), "random sides": ("sides", "survey")}
    for kind, experiments in kinds.items():
        found[kind] = error(rows)[rows.experiment.isin(experiments)].groupby(rows.dtype).mean()
    few_rows = error(rows)[rows.experiment == "few-rows"].groupby(rows.dtype).mean()
    print(f"\n{found.assign(few_rows=few_rows).round(2)}")
    assert found.shape == (5, 5) and (found < 9).all(axis=None) and (found[list(kinds)] < 8).all(axis=None)


def test_the_intervals_cover_each_family_and_type(unseen):
    table = unseen["all"]
    covered = 100 * table.time.between(table.time_low, table.time_high)
    found = covered.groupby([table.kernel, table.dtype]).mean()
    brief = covered[
        (table.family == "cublas float8_e4m3fn") & (table.experiment == "sides") & (table.time < 2e-5)
    ]
    print(f"\n{found.round(0).to_string()}\nBrief FP8 products on random sides: {brief.mean():.0f}%")
    assert found.between(80, 96).all() and len(brief) > 500 and 80 < brief.mean() < 96


def test_gemms_choice_loses_little(runs, unseen):
    names = [config.name for dtype in KERNEL_DTYPES for config in candidates(dtype, gv.device("H200"))]
    h100 = gv.model_for("H100 SXM")  # its stored fit saw none of its runs of the candidates
    tables = {"H200": unseen["all"], "H100": compared(h100, h100.runs, np.arange(h100.runs.sizes["run"]))}
    for gpu, table in tables.items():
        table = table[
            table.config.isin(names) & ~table.experiment.isin(["survey", "grid", "sms"])
        ].reset_index()
        problems = table.groupby([*PROBLEM, "dtype", "batch", "cache"])
        several = problems.size().to_numpy() >= 3
        loss = (
            100 * (table.time[problems.predicted_time.idxmin()].to_numpy() / problems.time.min() - 1)[several]
        )
        print(f"\n{gpu}: {loss.mean():.1f}% over {len(loss)} problems, and at worst {loss.max():.0f}%")
        assert len(loss) > 100 and loss.mean() < {"H200": 1.5, "H100": 3}[gpu]


@ALL_AND_RESERVED
def test_energy_at_the_power_limit(runs, unseen, shapes):
    table = unseen[shapes]
    capped = table[(runs.throttle.values[table.index] == "power-cap") & (table.power > 650)]
    covered = 100 * capped.energy.between(capped.energy_low, capped.energy_high).mean()
    print(f"\n{len(capped)} rows: {error(capped, 'energy').mean():.1f}%, coverage {covered:.0f}%")
    assert len(capped) > 50 and error(capped, "energy").mean() < 7 and covered >= 85


@pytest.mark.parametrize(("split", "limit"), [("largest", 7), ("configs", 9)])
def test_errors_on_larger_problems_and_on_new_tiles(split, limit):
    found = scores(held_out(gv.load("h200"), split=split)).loc["all", "time mean"]
    print(f"\n{split}: {found:.2f}%")
    assert found < limit


def test_a_gpu_with_fewer_sms_from_whole_gpu_runs_of_other_shapes():
    whole, parts = (usable(gv.load(name)) for name in ("h200", "h200-sms"))
    parts = parts.isel(run=parts.kernel.values != "cublas")
    model = gv.fit(whole.isel(run=~np.isin(shape_codes(cases_of(whole)), shape_codes(cases_of(parts)))))
    for sms in (32, 72, 104):
        rows = np.flatnonzero(parts.sm_partition.values == sms)
        changed = model.on(gv.device(model.device, sms=sms))
        found = scores(compared(changed, parts.assign(sm_partition=0 * parts.sm_partition), rows)).loc["all"]
        print(f"\n{sms} SMs: {found['time mean']:.1f}% over {len(rows)} runs, coverage {found.coverage:.0f}%")
        assert found["time mean"] < 6 and found.coverage > 80


def test_a_recommendation_loses_little_and_beats_any_single_config(unseen):
    losses = recommendation_losses(unseen["all"])
    print(f"\n{losses.round(2)}")
    assert len(losses) == 4 and (losses.recommended < np.minimum(1.5, losses["one config"])).all()


def test_the_cost_of_unused_shared_memory_on_the_untouched_shapes(runs):
    test = usable(gv.load("h200-unused-test"))
    test = test.isel(run=test.experiment.values == "unused-test")
    others = ~np.isin(shape_codes(cases_of(runs)), shape_codes(cases_of(test)))
    table = compared(gv.fit(runs.isel(run=others)), test, np.arange(test.sizes["run"]))
    table["plain"] = table.config.str.replace(r"-unused\d+", "", regex=True)
    without = table.config == table.plain
    pairs = table[~without].merge(table[without], on=[*PROBLEM, "plain"], suffixes=("", "_plain"))
    pairs = pairs.assign(
        ratio=pairs.time / pairs.time_plain, predicted_ratio=pairs.predicted_time / pairs.predicted_time_plain
    )
    off, slower = error(pairs, "ratio"), pairs.ratio > 1.1
    print(f"\n{len(pairs)} pairs: {off.mean():.1f}%")
    print(f"The {slower.sum()} that are over 10% slower: {off[slower].mean():.1f}%")
    assert len(pairs) == 270 and off.mean() < 4


@pytest.mark.parametrize("target", ["time", "power"])
@pytest.mark.parametrize("tiles", [(8, 16), (16, 32)])
def test_a_larger_tile_moves_time_and_power_the_measured_way(unseen, tiles, target):
    tiled, values = unseen["all"].query("sm_partition == 0"), [target, f"predicted_{target}"]
    small, large = (
        tiled[tiled.config == f"tiled-{tile}"].groupby(PROBLEM)[values].median() for tile in tiles
    )
    measured, predicted = (large[name] / small[name] - 1 for name in values)
    clear = measured.abs() > 0.05
    wrong = clear & (measured * predicted <= 0)
    print(f"\ntile {tiles}, {target}: {wrong.sum()} of {clear.sum()} wrong")
    assert clear.sum() >= 5 and not wrong.any(), (measured[wrong], predicted[wrong])


def values_of(model, pairs):
    """As `explain` gives them, but with the model's inputs found for all pairs at once."""
    problem = [pairs[name].to_numpy() for name in ("dtype", "layout")]
    queries = (
        query_of(pairs.m, pairs.n, pairs.k, pairs[side].to_numpy(), *problem, 1.0, pairs.beta, 1, "warm")
        for side in ("config", "versus")
    )
    sides, values = [model.catalogue.cases(query)[0] for query in queries], []
    slow, fast = (model.estimator.estimate(side, explained=True) for side in sides)
    for row in range(len(pairs)):
        players, _ = shapley_values(model.estimator, take(slow, [row]), take(fast, [row]), "time")
        by_group = attributed(players, model.estimator, *(side[[row]] for side in sides))
        values.append([by_group.get(group, 0) for group in PLAYERS])
    return np.array(values)


def shares(values):
    return 100 * values / np.abs(values).sum(1, keepdims=True)


def named(values):
    return np.array(PLAYERS)[values.argmax(1)]


@pytest.fixture(scope="module")
def explained(runs, folds):
    """A third of the pairs whose cause the counters name, explained by models that never saw their shape."""
    pairs = counted_pairs(runs).dropna(subset="cause").sample(frac=1 / 3, random_state=0)
    parts = [(pairs[pairs.row.isin(rows)], model) for rows, model in folds]
    values = [values_of(model, part) for part, model in parts if len(part)]
    return pd.concat([part for part, _ in parts]), np.vstack(values)


def test_the_largest_group_is_the_cause_that_the_counters_name(explained):
    pairs, values = explained
    right = pairs.cause == named(values)
    print(f"\n{right.mean():.1%} of {len(pairs)}")
    print(pd.crosstab(pairs.cause, named(values)).to_string())
    print(f"With each cause weighed equally: {right.groupby(pairs.cause).mean().mean():.1%}")
    assert pairs.cause.value_counts()[list(CAUSES)].min() >= 15 and right.mean() >= 0.945
    assert right.groupby(pairs.cause).mean().mean() >= 0.85


def test_two_gpus_give_each_group_the_same_share(explained):
    pairs, values = explained
    on_h100 = values_of(gv.model_for("H100"), pairs)
    gaps = np.abs(shares(values) - shares(on_h100)).mean(0)
    print(f"\n{dict(zip(PLAYERS, gaps.round(1).tolist(), strict=True))}")
    assert gaps.max() < 10


def test_occupancy_gets_the_measured_factor_and_from_shuffled_times_does_not(runs, explained):
    """Where occupancy alone differs, no other group can move. So its size is what can be wrong."""
    tiled = runs.isel(run=runs.kernel.values == "tiled")
    shuffled = tiled.assign(time=("run", np.random.default_rng(0).permutation(tiled.time.values)))
    pairs, values = explained
    own = ((pairs.cause == "occupancy") & pairs.config.str.startswith("tiled")).to_numpy()
    pairs, occupancy = pairs[own], GROUPS.index("occupancy")
    truth = np.log(pairs.ratio)
    assert len(pairs) > 30 and np.abs(values[own, occupancy] - truth).mean() < 0.1
    assert np.abs(values_of(gv.fit(shuffled), pairs)[:, occupancy] - truth).mean() > 0.2
