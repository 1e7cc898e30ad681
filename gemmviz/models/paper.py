"""The models of arXiv 2411.16954: a random forest and a linear regression on nine raw features."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, cases_of, families, plain_runs, shape_groups
from gemmviz.models.estimator import LEAST_RUNS, Groups
from gemmviz.models.intervals import Margins
from gemmviz.models.launch import peak_of
from gemmviz.models.trees import answers

SEED = 42
TEST_SHARE = 0.2
CLIPPED = (1, 99)  # percentiles


def features(cases: Columns) -> Columns:
    m, n, k = cases["m"], cases["n"], cases["k"]
    flops, size = cases["batch"] * [2 * m * n * k, (m * k + k * n + m * n) * cases["item"]]
    tiles = {name: np.nan_to_num(cases[name]) for name in ("tile_m", "tile_n", "tile_k")}
    return {"m": m, "n": n, "k": k, **tiles, "intensity": flops / size, "bytes": size, "flops": flops}


def _targets(power: bool) -> tuple[str, ...]:
    return ("time", "power") if power else ("time",)


def _clipped(values: np.ndarray) -> np.ndarray:
    return np.clip(values, *np.nanpercentile(values, CLIPPED, axis=0))


def _forest(trees: int = 100) -> RandomForestRegressor:
    return RandomForestRegressor(trees, max_depth=6, random_state=SEED, n_jobs=-1)


class Linear:
    # The paper's features say nothing of occupancy or shared memory, so those groups get no credit.
    groups: Groups = {
        "problem size": ("m", "n", "k", "flops"),
        "tiles and waves": ("tile_m", "tile_n", "tile_k"),
        "global memory": ("intensity", "bytes"),
    }

    def __init__(self, cases: Columns, device: Device | None, idle_power: float) -> None:
        self._device = device
        self.has_power = bool(np.isfinite(cases["power"]).sum() >= LEAST_RUNS)
        table = features(cases)
        self._names = list(table)
        self._most_flops = table["flops"].max()
        rows = self._prepared(np.column_stack(list(table.values())))
        self._scaler = StandardScaler().fit(rows)
        rows, family, shapes = self._scaler.transform(rows), families(cases), shape_groups(cases)
        self._fitted, self._least, self._margins = {}, {}, {}
        for target in _targets(self.has_power):
            known = np.isfinite(cases[target])
            x, measured = rows[known], cases[target][known]
            y = self._prepared(measured)
            self._fitted[target], self._least[target] = self._fit(x, y, rough=False), measured.min()
            groups = np.unique(shapes[known], return_inverse=True)[1]
            groups = groups if groups.max() >= LEAST_RUNS else np.arange(len(groups))
            aside = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % 3 == 0
            guess = self._answer(self._fit(x[~aside], y[~aside], rough=True), x[aside])
            errors = np.log(measured[aside] / np.maximum(guess, measured.min()))
            self._margins[target] = Margins(errors, family[known][aside], groups[aside])

    def _prepared(self, values: np.ndarray) -> np.ndarray:
        return values

    def _fit(self, x: np.ndarray, y: np.ndarray, rough: bool) -> Any:
        return LinearRegression().fit(x, y)

    def _answer(self, fitted: Any, x: np.ndarray) -> np.ndarray:
        return x @ fitted.coef_ + fitted.intercept_

    def inputs(self, cases: Columns) -> Columns:
        return features(cases)

    def logs(self, inputs: Columns, power: bool) -> Columns:
        x = (
            np.column_stack([inputs[name] for name in self._names]) - self._scaler.mean_
        ) / self._scaler.scale_
        # A straight line can pass below zero, where the least measured value stands in.
        found = {
            target: np.log(np.maximum(self._answer(self._fitted[target], x), self._least[target]))
            for target in _targets(power)
        }
        found["time"] += self._beyond(inputs)
        return found | ({"sustained_time": found["time"]} if power else {})

    def _beyond(self, inputs: Columns) -> np.ndarray | float:
        return 0.0

    def estimate(self, cases: Columns) -> Columns:
        inputs, family = features(cases), families(cases)
        found = self.logs(inputs, self.has_power)
        if self.has_power:
            margin = self._margins["power"](family)
            found |= {"power_low": found["power"] - margin, "power_high": found["power"] + margin}
        return found | {"time_margin": self._margins["time"](family), "bound": self._bound(inputs, cases)}

    def inputs_and_estimate(self, cases: Columns) -> tuple[Columns, Columns]:
        return self.inputs(cases), self.estimate(cases)

    def _bound(self, inputs: Columns, cases: Columns) -> np.ndarray:
        """By the roofline, as in the paper."""
        gpu = self._device
        ridge = peak_of(cases, gpu) / gpu.bandwidth if gpu else np.nan
        sides = [inputs["intensity"] >= ridge, inputs["intensity"] < ridge]
        return np.select(sides, ["compute", "memory"], "unknown").astype(object)


class Forest(Linear):
    def _prepared(self, values: np.ndarray) -> np.ndarray:
        return _clipped(values)

    def _fit(self, x: np.ndarray, y: np.ndarray, rough: bool) -> Any:
        # Scaled, since a tree takes times of microseconds for equal and stops splitting.
        return _forest(20 if rough else 100).fit(x, y / y.mean()).estimators_, y.mean()

    def _answer(self, fitted: Any, x: np.ndarray) -> np.ndarray:
        trees, unit = fitted
        return answers(trees, x).mean(0) * unit

    def _beyond(self, inputs: Columns) -> np.ndarray | float:
        """Past its largest problem a forest gives one time for all, so there the time follows the work."""
        return np.log(np.maximum(inputs["flops"] / self._most_flops, 1))


def paper_recipe(runs: xr.Dataset) -> pd.DataFrame:
    """Repeats the paper's own analysis, and gives R², mean and median error (%) for each of its four targets.

    The order matters: all rows are clipped, then those without power are dropped, then a random fifth is set
    aside, and then each target gets a forest.
    """
    runs = plain_runs(runs)
    cases = cases_of(runs)
    if "asked_block_m" in runs:  # the authors' forest saw their block flags, which the profiler ignored
        cases |= {f"tile_{side}": runs[f"asked_block_{side}"].values for side in "mnk"}
    if (powered := np.isfinite(cases["power"])).sum() < 2 * LEAST_RUNS:
        raise ValueError(f"The paper's recipe needs {2 * LEAST_RUNS} runs with power, not {powered.sum()}.")
    table, time = features(cases), cases["time"]
    targets = {
        "time": 1e3 * time,
        "power": cases["power"],
        "energy": 1e3 * time * cases["power"],
        "tflops": table["flops"] / time / 1e12,
    }
    x, y = (_clipped(np.column_stack(list(part.values())))[powered] for part in (table, targets))
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=TEST_SHARE, random_state=SEED)
    scaler = StandardScaler().fit(x_train)
    scores = {}
    for target, train, test in zip(targets, y_train.T, y_test.T, strict=True):
        guess = _forest().fit(scaler.transform(x_train), train).predict(scaler.transform(x_test))
        errors = 100 * np.abs(guess / test - 1)
        scores[target] = {"r2": r2_score(test, guess), "mean": errors.mean(), "median": np.median(errors)}
    return pd.DataFrame(scores).T
