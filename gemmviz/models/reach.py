"""Whether a query lies outside a model's data."""

import numpy as np
import pandas as pd

from gemmviz.models.cases import Columns, factorize, families, look_up, shape_groups
from gemmviz.models.catalogue import code_of

# What each doubling past the data adds to the time's margin: always, and with only one shape to go by.
MARGIN_A_DOUBLING = (0.02, 0.2)
NEW_STATE_MARGIN = 0.15  # for a cold cache or a batch, in a family that has no such run


class Reach:
    """The sizes, layouts and cache states at which each family was measured, and the configs that were."""

    def __init__(self, cases: Columns) -> None:
        sizes = pd.DataFrame(_log_sizes(cases)).groupby(families(cases))
        self._low, self._high = (
            dict(zip(end.index, end.to_numpy(), strict=True)) for end in (sizes.min(), sizes.max())
        )
        self._growth = MARGIN_A_DOUBLING[0] + MARGIN_A_DOUBLING[1] / np.sqrt(shape_groups(cases).max() + 1)
        self._layouts = set(zip(families(cases), _layouts(cases), strict=True))
        self._states = set(zip(families(cases), _states(cases), strict=True))
        self._codes = set(map(code_of, set(cases["config"])))

    def __call__(self, cases: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Whether each case is outside, and the margin that its distance adds."""
        index, names = factorize(families(cases))
        sizes, nowhere = _log_sizes(cases), np.full(4, np.nan)
        low, high = (
            np.array([ends.get(name, nowhere) for name in names])[index] for ends in (self._low, self._high)
        )
        doublings = np.nan_to_num(np.maximum(np.maximum(low - sizes, sizes - high).max(1), 0))
        layout_seen = np.array([[(name, layout) in self._layouts for layout in range(4)] for name in names])
        seen = layout_seen[index, _layouts(cases)] & look_up(
            cases["config"], lambda name: code_of(name) in self._codes, bool
        )
        state_seen = np.array([[(name, state) in self._states for state in range(4)] for name in names])
        new_state = ~state_seen[index, _states(cases)]
        return ~seen | new_state | (doublings > 1e-9), np.hypot(
            self._growth * doublings, NEW_STATE_MARGIN * new_state
        )


def _log_sizes(cases: Columns) -> np.ndarray:
    m, n, k = (np.log2(cases[size]) for size in "mnk")
    return np.column_stack([m, n, k, m + n + k + np.log2(cases["batch"])])


def _states(cases: Columns) -> np.ndarray:
    return 2 * cases["cold"] + (cases["batch"] > 1)


def _layouts(cases: Columns) -> np.ndarray:
    return 2 * cases["a_transposed"] + cases["b_transposed"]
