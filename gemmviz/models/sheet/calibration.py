"""Corrects a model by a few runs of the GPU, with a Gaussian process on the log of measured over predicted.

A launch's time has a fixed part, the SMs' part and the memory's part. Two cases err alike as far as they
spend their time in the same parts, and more so if they share a kernel, a type, a config or their sizes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.models.cases import families
from gemmviz.models.load import Array
from gemmviz.models.sheet.library import LibraryAnswer
from gemmviz.models.stage import Answer

MOST_RUNS = 1000  # the solve grows with their cube
_CASES_AT_ONCE = 2000
_MARGIN_IN_DEVIATIONS = 1.645
_LEAST_MARGIN = 0.02
# Shares of an error's variance, by the cases that have it in common.
_OF_THE_GPU, _OF_THE_KERNEL, _OF_THE_FAMILY, _OF_THE_CONFIG = 0.15, 0.1, 0.15, 0.1
_OF_LIKE_SIZES, _OF_CLOSE_SIZES, _OF_THE_RUN = 0.25, 0.15, 0.1
_LIKE, _CLOSE = 3.0, 0.8  # distances between sizes, in natural logs
_BETWEEN_PARTS = 0.15  # the correlation of their errors
_DEGREES = 2  # of Student's t, for the runs' noise
_PRIOR_RUNS = 8  # how many runs the margin before calibration is worth


@dataclass(frozen=True)
class Traits:
    """Each has a row for each case."""

    margin: Array  # before calibration
    shares: Array  # of the time: the fixed part, the SMs, the memory, and quantising A
    place: Array  # the sizes' logs, and what else changes the kernel
    kernel: Array
    family: Array
    config: Array

    def where(self, rows: Array | slice) -> "Traits":
        return Traits(*(values[rows] for values in vars(self).values()))


def traits_of(kernels: Any, answer: Answer[Any], time: Array) -> Traits:
    """`time` is the predicted log, and `answer.margin` the margin before calibration."""
    c = kernels.cases
    if isinstance(answer, LibraryAnswer):
        shares = answer.shares
    else:
        fixed = np.minimum(kernels.launch_time(answer.coefficients) / np.exp(time), 1)
        memory = np.minimum(kernels.busy.dram / np.exp(time), 1 - fixed)
        shares = np.array([fixed, 1 - fixed - memory, memory, 0 * fixed])
    alignment = np.minimum.reduce([c["a_alignment"], c["b_alignment"], c["c_alignment"]])
    place = [
        *np.log([c["m"], c["n"], c["k"], c["batch"], np.minimum(alignment, 16) ** 2]),
        *(0.5 * c[name] for name in ("a_transposed", "b_transposed", "reads_c", "cold")),
    ]
    return Traits(answer.margin, shares.T, np.array(place).T, c["kernel"], families(c), c["config"])


class Calibration:
    def __init__(self, runs: Traits, residual: Array) -> None:
        kept = _spread_over_configs(runs)
        runs, residual = runs.where(kept), residual[kept]
        self._quantises = _includes_quantising(runs, residual)
        self._runs, shift = self._as_measured(runs)
        deviation = self._runs.margin / _MARGIN_IN_DEVIATIONS
        scores, correlation = (residual - shift) / deviation, _correlation(self._runs, self._runs)

        # A run that neither the others nor the model can account for is taken to be noisy.
        noise = np.full(len(scores), _OF_THE_RUN)
        for _ in range(4):
            self._inverse = np.linalg.inv(correlation + np.diag(noise))
            self._weights, precision = self._inverse @ scores, self._inverse.diagonal()
            missed, expected = self._weights / precision, 1 / precision - noise + _OF_THE_RUN
            surprise = missed**2 / expected
            noise = _OF_THE_RUN + np.maximum(missed**2 - _DEGREES * expected, 0) * np.minimum(
                surprise / 16, 4
            )
        # The margins follow how well each run is predicted by the others.
        seen = np.quantile(np.sqrt(surprise), 0.9, method="lower") / _MARGIN_IN_DEVIATIONS
        self._scale = np.sqrt((len(scores) * min(seen, 4) ** 2 + _PRIOR_RUNS) / (len(scores) + _PRIOR_RUNS))

    def __call__(self, asked: Traits) -> tuple[Array, Array]:
        """The shift of each case's log, and its margin."""
        starts = range(0, len(asked.margin), _CASES_AT_ONCE)
        shift, margin = np.hstack([self._of(asked.where(slice(at, at + _CASES_AT_ONCE))) for at in starts])
        return shift, margin

    def _of(self, asked: Traits) -> Array:
        asked, shift = self._as_measured(asked)
        correlation = _correlation(asked, self._runs)
        explained = ((correlation @ self._inverse) * correlation).sum(1)
        # What the runs say of the margins holds only as far as they say anything of the case.
        scale = self._scale ** np.minimum(2 * explained, 1)
        margin = np.maximum(
            asked.margin * scale * np.sqrt(np.maximum(1 - explained, _OF_THE_RUN)), _LEAST_MARGIN
        )
        return np.array(
            [shift + asked.margin / _MARGIN_IN_DEVIATIONS * (correlation @ self._weights), margin]
        )

    def _as_measured(self, traits: Traits) -> tuple[Traits, Array]:
        """Takes quantising out of the time, if the runs are of the FP8 product alone."""
        if self._quantises:
            return traits, np.zeros(len(traits.margin))
        return replace(traits, shares=traits.shares * [1, 1, 1, 0]), _without_quantising(traits)


def _without_quantising(traits: Traits) -> Array:
    return np.log(np.maximum(1 - traits.shares[:, -1], 1e-3))


def _includes_quantising(runs: Traits, residual: Array) -> bool:
    """It does unless the FP8 runs are clearly nearer to the times without it."""
    saved = _without_quantising(runs)
    telling = saved < -0.3
    return not telling.any() or bool(np.median(residual[telling] / saved[telling]) < 0.5)


def _spread_over_configs(runs: Traits) -> Array:
    """At most MOST_RUNS of the rows, taken from each config and type in turn."""
    order = np.random.default_rng(0).permutation(len(runs.margin))
    turn = pd.Series(order).groupby([runs.family[order], runs.config[order]]).cumcount().to_numpy()
    return order[np.argsort(turn, kind="stable")[:MOST_RUNS]]


def _correlation(a: Traits, b: Traits) -> Array:
    """Of the errors of each case of `a` with each of `b`, without the runs' own noise."""
    kernel, family, config = (_same(vars(a)[name], vars(b)[name]) for name in ("kernel", "family", "config"))
    squares = (a.place**2).sum(1)[:, None] + (b.place**2).sum(1) - 2 * a.place @ b.place.T
    like, close = (np.exp(-np.sqrt(np.maximum(squares, 0)) / reach) for reach in (_LIKE, _CLOSE))
    of_config = _OF_THE_CONFIG + _OF_LIKE_SIZES / 2 * like + _OF_CLOSE_SIZES * close
    of_family = _OF_THE_FAMILY + _OF_LIKE_SIZES / 2 * like + config * of_config
    return (_parts(a) @ _parts(b).T) * (_OF_THE_GPU + kernel * _OF_THE_KERNEL + family * of_family)


def _parts(traits: Traits) -> Array:
    shares = traits.shares / traits.shares.sum(1, keepdims=True)
    parts = np.column_stack([shares, np.full(len(shares), _BETWEEN_PARTS**0.5)])
    return parts / np.linalg.norm(parts, axis=1, keepdims=True)


def _same(a: Array, b: Array) -> Array:
    codes = pd.factorize(np.concatenate([a, b]))[0]
    return codes[: len(a), None] == codes[len(a) :]
