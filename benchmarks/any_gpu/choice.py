"""Remakes the trees with which `gemm` chooses, and says what its choice loses on shapes that it never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd
from fitting import DEPTH, as_arrays
from kernels import fit_without
from sklearn.ensemble import HistGradientBoostingRegressor

import gemmviz as gv
from gemmviz.families import KERNEL_DTYPES
from gemmviz.models.bundled import bundled_runs
from gemmviz.models.cases import cases_of, look_up, shape_codes, take, usable
from gemmviz.models.catalogue import code_of
from gemmviz.models.choice import CHOICE_FILE, Chooser
from gemmviz.models.evaluation import unseen_rows
from gemmviz.models.sheet.source import stored_fit
from gemmviz.sweeps.candidates import candidates

TREES, RATE, LEAF_ROWS = 1500, 0.06, 6
PROBLEM = ["m", "n", "k", "dtype", "layout", "batch", "cache"]


def of_candidates(runs):
    names = [config.name for dtype in KERNEL_DTYPES for config in candidates(dtype)]
    return runs.isel(run=runs.config.isin(names) & (runs.sm_partition == 0))


def fitted(time, cases, resources):
    chooser = Chooser(time, resources)
    formula, features = chooser.formula_and_features(cases, gv.device("H200"))
    trees = HistGradientBoostingRegressor(
        learning_rate=RATE,
        max_iter=TREES,
        max_depth=DEPTH,
        max_leaf_nodes=None,
        min_samples_leaf=LEAF_ROWS,
        max_features=0.15,
        early_stopping=False,
        random_state=0,
    ).fit(features.astype(np.float32), np.log(cases["time"]) - formula)
    return replace(chooser, trees=as_arrays(trees, 0))


def losses(chooser, runs, gpu):
    """For each problem, the time of the chosen config over that of the best that ran, in %."""
    cases, rows = cases_of(runs), runs[[*PROBLEM, "experiment", "time"]].to_dataframe().reset_index(drop=True)
    problems, found = rows.groupby(PROBLEM), {}
    for name, asked in (("formula", replace(chooser, trees=None)), ("with trees", chooser)):
        predicted = pd.Series(asked.log_time(cases, gv.device(gpu)))
        chosen = rows.loc[predicted.groupby(problems.ngroup()).idxmin()]
        found[name] = 100 * (chosen.time.to_numpy() / problems.time.min().to_numpy() - 1)
    return pd.DataFrame(found, chosen.experiment)


def main():
    whole = cases_of(of_candidates(usable(bundled_runs("H200"))))
    used = pd.DataFrame({name: whole[name] for name in ("registers", "spill_bytes")})
    medians = used.groupby(look_up(whole["config"], code_of, object)).median()
    resources = dict(zip(medians.index, medians.to_numpy(), strict=True))
    fitted(stored_fit().time, whole, resources).save(CHOICE_FILE)

    tests = {gpu: of_candidates(usable(gv.load(f"{gpu.lower()}-gemm"))) for gpu in ("H200", "H100")}
    found = {gpu: [] for gpu in tests}
    for rows in unseen_rows(cases_of(tests["H200"]), "shapes"):
        unseen = tests["H200"].isel(run=rows)
        shapes = shape_codes(cases_of(unseen))
        chooser = fitted(
            fit_without(unseen)["time"], take(whole, ~np.isin(shape_codes(whole), shapes)), resources
        )
        for gpu, runs in tests.items():
            found[gpu].append(
                losses(chooser, runs.isel(run=np.isin(shape_codes(cases_of(runs)), shapes)), gpu)
            )
    for gpu, parts in found.items():
        table = pd.concat(parts)
        print(f"The choice's loss in % on {len(table)} unseen problems of the {gpu}:")
        print(pd.concat([table.groupby("experiment").mean(), table.agg(["mean", "max"])]).round(1))
