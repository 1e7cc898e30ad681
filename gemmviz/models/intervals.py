"""90% intervals, from the errors that a model made on shapes it had not seen (conformal prediction)."""

import math

import numpy as np
import pandas as pd

from gemmviz.models.cases import look_up

COVERAGE = 0.9
ENOUGH = 19  # errors for a family to have a margin of its own
RUNS_A_SHAPE = 4
LEAST_MARGIN = 0.005


def covering(errors: np.ndarray) -> float:
    """The size that a new error stays under 9 times in 10."""
    rank = math.ceil((len(errors) + 1) * COVERAGE)
    return float(np.sort(np.abs(errors))[rank - 1] if rank <= len(errors) else 2 * np.abs(errors).max())


def covering_shapes(errors: np.ndarray, shapes: np.ndarray) -> float:
    """The runs of a much measured shape vouch for each other, so there only a few of them count."""
    shuffled = pd.Series(errors).sample(frac=1, random_state=0)
    few = shuffled.groupby(shapes[shuffled.index]).head(RUNS_A_SHAPE)
    return covering(few.to_numpy() if len(few) >= ENOUGH else errors)


class Margins:
    """Half-widths in natural logs, by family."""

    def __init__(self, errors: np.ndarray, family: np.ndarray, shapes: np.ndarray) -> None:
        self._pooled, members = covering(errors), pd.Series(family).groupby(family).indices
        self._own = {
            name: covering_shapes(errors[rows], shapes[rows])
            for name, rows in members.items()
            if len(rows) >= ENOUGH
        }

    def __call__(self, family: np.ndarray) -> np.ndarray:
        return np.maximum(look_up(family, lambda name: self._own.get(name, self._pooled)), LEAST_MARGIN)
