"""One fitted target: its formula's coefficients, the trees for what is left, and the margins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np
import pandas as pd

from gemmviz.models.cases import Columns, families, look_up, shape_groups
from gemmviz.models.catalogue import code_of
from gemmviz.models.coefficients import Fitted, Table, fit_coefficients
from gemmviz.models.estimator import LEAST_RUNS
from gemmviz.models.intervals import covering
from gemmviz.models.load import Array
from gemmviz.models.trees import Correction

NEW_CONFIG_MARGIN = 0.15  # the least, in logs, for a config that has no runs
NEW_FAMILY_MARGIN = 0.7


@dataclass(frozen=True)
class Question(Generic[Table]):
    """A formula, bound to some cases."""

    cases: Columns
    family: Array  # the cases that share coefficients, at two levels
    config: Array
    formula: Callable[[Table], Array]  # gives a natural log
    features: Callable[[Table, Array], list[Array]]  # for the trees, from the coefficients and that log

    def table(self, coefficients: Table, analytic: Array) -> Array:
        return np.array(self.features(coefficients, analytic), np.float32).T.copy()


@dataclass(frozen=True)
class Answer(Generic[Table]):
    coefficients: Table
    analytic: Array
    correction: Array
    margin: Array


class Stage(Generic[Table]):
    """Until it is fitted, it answers from the starting values."""

    def __init__(self, start: Table) -> None:
        self.fitted = Fitted(start, {None: np.zeros(len(vars(start)))})
        self._trees: Correction | None = None
        self._families: set[str] = set()
        self._codes: set[str] = set()
        self._offsets: dict[str, float] = {}
        self._new_config_margin = self._least_margin = NEW_CONFIG_MARGIN

    def fit(self, runs: Question[Table], measured: Array) -> None:
        family, shapes, config = families(runs.cases), shape_groups(runs.cases), runs.cases["config"]
        self._families, self._codes = set(family), set(map(code_of, set(config)))
        self.fitted, residual = fit_coefficients(
            runs.formula, self.fitted.start, measured, runs.family, runs.config
        )
        coefficients = self.fitted.of(runs.family, runs.config)
        self._trees = Correction(
            runs.table(coefficients, runs.formula(coefficients)), residual, family, shapes
        )
        # A new config has only its family's coefficients, so its trees must also learn how configs differ.
        as_new = self.fitted.of(runs.family, np.full(len(measured), "?", object))
        analytic = runs.formula(as_new)
        self._new_config_trees = Correction(runs.table(as_new, analytic), measured - analytic, family, shapes)
        self._new_config_margin = max(covering(measured - analytic), NEW_CONFIG_MARGIN)
        self._least_margin = NEW_CONFIG_MARGIN * (len(measured) < LEAST_RUNS)
        if shapes.max() == 0:  # a tuner's configs differ in parameters that no formula here sees
            found = self.answer(runs)
            left = pd.Series(measured - found.analytic - found.correction).groupby(config).mean()
            self._offsets = {str(name): mean for name, mean in left.items()}

    def answer(self, asked: Question[Table]) -> Answer[Table]:
        coefficients = self.fitted.of(asked.family, asked.config)
        analytic, family, config = asked.formula(coefficients), families(asked.cases), asked.cases["config"]
        correction, margin = look_up(config, lambda name: self._offsets.get(name, 0.0)), np.zeros(len(family))
        new_family = look_up(family, lambda name: name not in self._families, bool)
        new_config = look_up(config, lambda name: code_of(name) not in self._codes, bool)
        if self._trees:
            features = asked.table(coefficients, analytic)
            by_trees, margin = self._trees(features, family)
            if (rows := new_config & ~new_family).any():
                by_trees[rows] = self._new_config_trees(features[rows], family[rows])[0]
            correction = correction + by_trees
        novelty = np.maximum(new_config * self._new_config_margin, new_family * NEW_FAMILY_MARGIN)
        return Answer(
            coefficients, analytic, correction, np.hypot(margin, np.maximum(novelty, self._least_margin))
        )
