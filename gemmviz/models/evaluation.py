"""How well a kind of model predicts runs that it was not fitted to."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from gemmviz.datasets.selection import includes_quantising, on_one_board
from gemmviz.families import has_trait
from gemmviz.models import paper
from gemmviz.models.building import KINDS, fit
from gemmviz.models.cases import KERNEL_NUMBERS, Cases, shape_codes, shape_groups
from gemmviz.models.model import Model
from gemmviz.models.records import Array, Columns
from gemmviz.models.runs import COUNTS, LEAST_RUNS, cases_of, runs_of, usable

SPLITS = {
    "shapes": "Whole shapes held out (five folds)",
    "random": "The paper's random split",
    "largest": "The largest tenth of the problems held out",
    "configs": "Whole block tiles held out (five folds)",
}
FOLDS = 5
SEED = 0
PROBLEM = ["m", "n", "k", "dtype", "layout", "reads_c", "batch", "cache", "sm_partition"]
_SCORED = ("time", "power", "energy")
_TARGETS = ("time", "sustained_time", "power", "energy", *COUNTS)
_FEATURES = "m n k batch a_transposed b_transposed reads_c cold sm_partition work footprint alignment".split()


class SplitError(ValueError):
    """The runs cannot be divided in this way."""


def unseen_rows(cases: Cases, split: str, seed: int = SEED) -> list[Array]:
    """The rows that each fit must not see."""
    rng, rows = np.random.default_rng(seed), np.arange(len(cases))
    if split not in SPLITS:
        raise ValueError(f"Unknown split {split!r}: use one of {', '.join(SPLITS)}.")
    if len(rows) <= LEAST_RUNS:
        raise ValueError(
            f"Too little data: a test needs more than {LEAST_RUNS} usable runs, not {len(rows)}."
        )
    if split == "random":
        tests = [train_test_split(rows, test_size=paper.TEST_SHARE, random_state=paper.SEED)[1]]
    elif split == "largest":
        shapes = np.unique(np.column_stack([cases.m, cases.n, cases.k]), axis=0)
        tests = [rows[cases.m * cases.n * cases.k > np.quantile(shapes.prod(1), 0.9)]]
    else:
        fold = _config_folds(cases, rng) if split == "configs" else _shape_folds(cases, rng)
        tests = [rows[fold == number] for number in range(FOLDS)]
    tests = [test for test in tests if len(test)]
    if not tests or len(rows) - max(map(len, tests)) < LEAST_RUNS:
        varied = {"configs": "block tiles in a family", "random": "runs"}.get(split, "shapes")
        raise SplitError(f"These runs have too few {varied} for the {split!r} split: choose another split.")
    return tests


def _shape_folds(cases: Cases, rng: np.random.Generator) -> Array:
    groups = shape_groups(cases)
    return rng.permutation(groups.max() + 1)[groups] % FOLDS


def _config_folds(cases: Cases, rng: np.random.Generator) -> Array:
    """All configs with one block tile leave together. A family with one tile, or a hidden one, stays."""
    family, fold = cases.family, np.full(len(cases), -1)
    tiles = np.nan_to_num(np.column_stack([cases.tile_m, cases.tile_n, cases.tile_k]))
    for name in sorted(set(family)):
        tile = np.unique(tiles[family == name], axis=0, return_inverse=True)[1].ravel()
        if tile.max():
            fold[family == name] = (rng.permutation(tile.max() + 1)[tile] + rng.integers(FOLDS)) % FOLDS
    return fold


def held_out(
    runs: xr.Dataset, kind: Any = "physics", split: str = "shapes", seed: int = SEED, folds: int = FOLDS
) -> pd.DataFrame:
    """Gives a row for each tested run: what was measured, and what a model that never saw it predicts.

    Parameters
    ----------
    runs
        A dataset of runs.
    kind
        "physics", "forest" or "linear", or any scikit-learn regressor. That is given the table of `features`,
        and learns the natural logs of time and of power, a copy for each.
    split
        What is held out: "shapes", "random", "largest" or "configs".
    seed
        Of the division into folds.
    folds
        How many of the five to test. One is quicker, and tests a fifth of the runs.

    Examples
    --------
    >>> from gemmviz.models.evaluation import held_out
    >>> table = held_out(gv.load("h100"), "linear", folds=1)
    >>> {"fold", "time", "predicted_time"} <= set(table)
    True
    """
    if not isinstance(kind, str) and not (hasattr(kind, "fit") and hasattr(kind, "predict")):
        raise ValueError(f"kind must be {', '.join(KINDS)} or a scikit-learn regressor, not {kind!r:.60}.")
    runs = on_one_board(usable(runs))
    tables = []
    for fold, rows in enumerate(unseen_rows(cases_of(runs), split, seed)[:folds]):
        if isinstance(kind, str):
            tables.append(compared(fit(runs.drop_isel(run=rows), kind), runs, rows).assign(fold=fold))
        else:
            tables.append(_regressed(kind, runs, rows).assign(fold=fold))
    return pd.concat(tables).sort_index()


def features(runs: xr.Dataset) -> pd.DataFrame:
    """Gives what a regressor of your own sees of each usable run: numbers only, with 0 for what is not known.

    Parameters
    ----------
    runs
        A dataset of runs.

    Examples
    --------
    >>> from gemmviz.models.evaluation import features
    >>> list(features(gv.load("h100")))[:4]
    ['m', 'n', 'k', 'batch']
    """
    cases = cases_of(usable(runs))
    table = pd.DataFrame(
        {name: getattr(cases, name) for name in (*_FEATURES, *KERNEL_NUMBERS, "kernel", "dtype")}
    )
    return pd.get_dummies(table).astype(float).fillna(0)


def _regressed(regressor: Any, runs: xr.Dataset, rows: Array) -> pd.DataFrame:
    table, measured, found = features(runs), runs_of(runs), Columns()
    for name in ("time", "sustained_time", "power"):
        seen = np.setdiff1d(np.flatnonzero(getattr(measured, name) > 0), rows)
        if len(seen) >= LEAST_RUNS:
            fitted = clone(regressor).fit(table.iloc[seen], np.log(getattr(measured, name)[seen]))
            found[name] = np.exp(np.ravel(fitted.predict(table.iloc[rows])))
    found["energy"] = found.get("power", np.nan) * found.get("sustained_time", np.nan)
    return _beside(found, runs, rows)


def compared(model: Model, runs: xr.Dataset, rows: Array) -> pd.DataFrame:
    """These of the usable runs, beside what the model predicts for them."""
    found = model._predictions(model.catalogue.as_queried(cases_of(part := runs.isel(run=rows))))
    more = 1 + includes_quantising(part) * found["quantising_time"] / found["time"]
    totals = [name + end for name in ("time", "energy") for end in ("", "_low", "_high")]
    return _beside(found | {name: more * found[name] for name in (*totals, "sustained_time")}, runs, rows)


def _beside(found: Columns, runs: xr.Dataset, rows: Array) -> pd.DataFrame:
    cases = runs_of(runs := runs.isel(run=rows))
    table = {name: getattr(cases, name) for name in (*PROBLEM, "kernel", "config", *_TARGETS[:3])}
    table |= {"energy": cases.power * cases.sustained_time} | {name: runs[name].values for name in COUNTS}
    table |= {"family": cases.family, "experiment": runs.experiment.values, "reserved": is_reserved(cases)}
    table |= {f"predicted_{name}": found.get(name, np.nan) for name in _TARGETS}
    ends = [name + end for name in _SCORED for end in ("_low", "_high")]
    return pd.DataFrame(table | {name: found.get(name, np.nan) for name in (*ends, "outside")}, index=rows)


def scores(table: pd.DataFrame) -> pd.DataFrame:
    """Errors and the time interval's coverage, in %, for each family and for all together.

    Parameters
    ----------
    table
        What `held_out` gives.

    Examples
    --------
    >>> from gemmviz.models.evaluation import held_out, scores
    >>> "time mean" in scores(held_out(gv.load("h100"), "linear", folds=1))
    True
    """

    def score(rows: pd.DataFrame) -> dict[str, float]:
        time, power, energy = (100 * (rows[f"predicted_{name}"] / rows[name] - 1).abs() for name in _SCORED)
        covered = rows.time.between(rows.time_low, rows.time_high).where(rows.time_low > 0)
        return {
            "runs": len(rows),
            "time mean": time.mean(),
            "time median": time.median(),
            "time R²": _r2(rows.time, rows.predicted_time),
            "coverage": 100 * covered.mean(),
            "power mean": power.mean(),
            "power median": power.dropna().median(),
            "power R²": _r2(rows.power.dropna(), rows.predicted_power[rows.power.notna()]),
            "energy mean": energy.mean(),
        }

    parts = {str(family): rows for family, rows in table.groupby("family")}
    known = table[[has_trait(kernel, lambda family: not family.is_library) for kernel in table.kernel]]
    if known.family.nunique() > 1:
        parts["Numba and CUTLASS"] = known
    return pd.DataFrame({name: score(rows) for name, rows in (parts | {"all": table}).items()}).T


def _r2(measured: pd.Series, predicted: pd.Series) -> float:
    spread = ((measured - measured.mean()) ** 2).sum()
    return 1 - ((measured - predicted) ** 2).sum(skipna=False) / spread if spread > 0 else np.nan


def is_reserved(cases: Cases) -> Array:
    """Two fifths of the shapes, the same in any dataset, on which the model's form was not developed."""
    return (shape_codes(cases) * 2654435761 % 2**32 >> 16) % 5 >= 3
