"""Fits a formula's positive coefficients for every config at once, each leaning on its family's.

A formula sums terms into a few quantities, and combines those in any way. Every term has a coefficient
that is 1 unless the runs say otherwise. Its log is the sum of three Gaussian parts: the GPU's, the family's
and the config's. So 64 runs give a sober model, and a config that was never run gets its family's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.models.cases import Columns, look_up, take

Terms = dict[str, dict[str, Any]]  # quantity: {term: its value for each case}
Formula = Callable[[Columns], Any]  # from the quantities and their context, to a natural log

MOST_CONFIGS = 256  # with coefficients of their own; a tuner's thousands share their family's
ITERATIONS = 16
USUAL_NOISE = 0.06  # what a family's misfit is taken to be, until its runs outweigh these imagined ones
IMAGINED_RUNS = 6
_NUDGE = 1e-4


@dataclass(frozen=True)
class Coefficients:
    logs: Any  # a row for the GPU, for each family, and for each config
    rows: dict[Any, int]  # by family, and by (family, config)

    def quantities(self, terms: Terms, family: Any, config: Any) -> Columns:
        pairs, index = _pairs(family, config)
        chosen = [self.rows.get(pair, self.rows.get(pair[0], 0)) for pair in pairs]
        factors = iter(np.exp(self.logs[chosen]).T)
        return {
            quantity: sum(next(factors)[index] * values for values in parts.values())
            for quantity, parts in terms.items()
        }


def fit_coefficients(
    formula: Formula, terms: Terms, context: Columns, target: Any, family: Any, config: Any, spreads: Any
) -> tuple[Coefficients, Any]:
    """The coefficients, and each run's residual as it would be had the run been left out.

    `spreads` gives each term's standard deviation in logs: a row each for the GPU, a family and a config.
    """
    pairs, index = _pairs(family, config)
    own = set(np.argsort(-np.bincount(index), kind="stable")[:MOST_CONFIGS].tolist())
    leaves, index = _pairs(family, look_up(index, lambda i: pairs[i][1] if i in own else None, object))
    parents, family_names = pd.factorize(np.array([name for name, _ in leaves], object))

    order = np.argsort(index, kind="stable")
    index, target, context = index[order], target[order], take(context, order)
    values = np.column_stack(
        [np.broadcast_to(value, order.shape)[order] for parts in terms.values() for value in parts.values()]
    )
    owner = np.repeat(np.arange(len(terms)), [len(parts) for parts in terms.values()])
    summing = np.eye(len(terms))[owner].T
    spans = [slice(*ends) for ends in np.searchsorted(index, np.arange(len(leaves))[:, None] + [0, 1])]

    logs = np.zeros((len(leaves), len(owner)))
    for iteration in range(ITERATIONS + 1):
        scaled = values * np.exp(logs)[index]
        sums = summing @ scaled.T + 1e-300
        quantities = context | dict(zip(terms, sums, strict=True))
        fitted = formula(quantities)
        nudged = [formula(quantities | {name: quantities[name] * (1 + _NUDGE)}) for name in terms]
        slopes = scaled * ((np.array(nudged) - fitted) / (_NUDGE * sums)).T[:, owner]
        residual = target - fitted
        root_weight = np.sqrt(_weights(residual, parents[index]))
        slopes *= root_weight[:, None]
        curvature = np.array([slopes[span].T @ slopes[span] for span in spans])
        pull = np.array([(root_weight[span] * residual[span]) @ slopes[span] for span in spans])
        # Holding each step back keeps the straight-line view of the formula true.
        damped = curvature + np.eye(len(owner)) * _damping(curvature, iteration)[:, :, None]
        levels, covariance = _solve(damped, pull + np.einsum("lij,lj->li", damped, logs), parents, spreads)
        if iteration < ITERATIONS:
            logs += np.clip(levels[-1] - logs, -1, 1)

    covariance = _solve(curvature, pull, parents, spreads)[1]
    leverage = np.concatenate(
        [
            ((slopes[span] @ block) * slopes[span]).sum(1)
            for span, block in zip(spans, covariance, strict=True)
        ]
    )
    left_out = np.empty_like(residual)
    left_out[order] = residual / (1 - np.minimum(leverage, 0.9))
    keys = [*family_names, *(leaf if leaf[1] is not None else leaf[0] for leaf in leaves)]
    rows = {key: row for row, key in enumerate(keys, 1)}
    return Coefficients(np.vstack([levels[0], levels[1], logs]), rows), left_out


def _damping(curvature: Any, iteration: int) -> Any:
    return 0.3 + 0.1 * 0.6**iteration * np.einsum("lii->li", curvature)


def _pairs(family: Any, config: Any) -> tuple[list[tuple[Any, Any]], Any]:
    """The different (family, config) pairs, and which one each case has."""
    family_codes, family_names = pd.factorize(family)
    config_codes, config_names = pd.factorize(config)  # None has the code -1
    names, width = [None, *config_names], len(config_names) + 1
    index, keys = pd.factorize(family_codes * width + config_codes + 1)
    return [(family_names[key // width], names[key % width]) for key in keys], index


def _weights(residual: Any, family: Any) -> Any:
    """Student's t with 3 degrees of freedom, so that a few odd runs do not bend the fit."""
    counts = np.bincount(family)
    noise = np.array([1.5 * np.median(np.abs(residual[family == code])) for code in range(len(counts))])
    variance = (counts * noise**2 + IMAGINED_RUNS * USUAL_NOISE**2) / (counts + IMAGINED_RUNS)
    return 4 / (3 * variance[family] + residual**2)


def _solve(precision: Any, evidence: Any, parents: Any, spreads: Any) -> tuple[list[Any], Any]:
    """The most probable logs at each level, and the configs' covariances, from Gaussian evidence on each.

    Evidence is passed up the tree, and the means come down it.
    """
    tree = [np.zeros(1, int), np.zeros(parents.max() + 1, int), parents]
    upward = []
    for above, spread in zip(tree[::-1], spreads[::-1], strict=True):
        tie = spread**-2.0
        inverse = np.linalg.inv(precision + np.diag(tie))
        own = np.einsum("lij,lj->li", inverse, evidence)
        upward.append((inverse, own, inverse * tie))
        siblings = np.eye(above.max() + 1)[above].T
        precision = np.tensordot(siblings, np.diag(tie) - tie[:, None] * inverse * tie, 1)
        evidence = siblings @ (own * tie)
    size = len(spreads[0])
    levels, covariance = [np.zeros((1, size))], np.zeros((1, size, size))
    for above, (inverse, own, gain) in zip(tree, upward[::-1], strict=True):
        levels.append(own + np.einsum("lij,lj->li", gain, levels[-1][above]))
        covariance = inverse + gain @ covariance[above] @ gain.transpose(0, 2, 1)
    return levels[1:], covariance
