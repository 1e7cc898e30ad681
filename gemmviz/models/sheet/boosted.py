"""Boosted trees as plain arrays, which NumPy walks."""

from dataclasses import dataclass

import numpy as np

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Boosted:
    """Complete binary trees of one depth, a row for each. Node i has the children 2i + 1 and 2i + 2."""

    feature: np.ndarray
    threshold: np.ndarray  # a larger value goes to the second child
    leaf: np.ndarray
    output: np.ndarray  # the number of the sum that each tree adds to

    def __call__(self, features: np.ndarray, outputs: int) -> np.ndarray:
        """A row for each output, and a column for each row of the features."""
        adds_to = self.output == np.arange(outputs)[:, None]
        starts = range(0, len(features), _ROWS_AT_ONCE)
        return np.hstack([adds_to @ self._leaves(features[at : at + _ROWS_AT_ONCE]) for at in starts])

    def _leaves(self, features: np.ndarray) -> np.ndarray:
        trees, nodes = self.feature.shape
        tree, row = np.arange(trees)[:, None], np.arange(len(features)) * features.shape[1]
        node, values = np.zeros((trees, len(features)), np.intp), features.ravel()
        for _ in range(nodes.bit_length()):
            at = tree * nodes + node
            node = 2 * node + 1 + (values.take(row + self.feature.take(at)) > self.threshold.take(at))
        return self.leaf.take(tree * (nodes + 1) + node - nodes).astype(float)
