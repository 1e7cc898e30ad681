"""Trees that learn what a formula leaves over, and that say how far off they are on shapes they never saw."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeRegressor

TREES = 30
FOLDS = 6  # each tree leaves out one of this many parts of the shapes
LEAF = 2


def answers(trees: list[Any], features: Any) -> Any:
    """Each tree's answer. The trees' own `predict` spends longer on checking one row than on answering it."""
    rows = np.ascontiguousarray(features, np.float32)
    return np.array([tree.tree_.predict(rows)[:, 0] for tree in trees])


class Correction:
    def __init__(self, features: Any, residual: Any, groups: Any) -> None:
        rng = np.random.default_rng(0)
        features = np.ascontiguousarray(features, np.float32)
        dealt = [rng.permutation(groups.max() + 1)[groups] % FOLDS for _ in range(TREES // FOLDS)]
        unseen = np.array([parts == part for parts in dealt for part in range(FOLDS)])
        reach = 0.15 + 3 * np.quantile(np.abs(residual), 0.9)
        target = np.clip(residual, -reach, reach)

        def grow(seed: int) -> Any:
            tree = ExtraTreeRegressor(min_samples_leaf=LEAF, max_features=0.5, random_state=seed)
            return tree.fit(features[~unseen[seed]], target[~unseen[seed]])

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            self._trees = list(pool.map(grow, range(TREES)))
        blind = np.ma.array(answers(self._trees, features), mask=~unseen)
        guess = blind.mean(0).data
        # The trees count only as far as they helped on shapes that they had not seen.
        self._trust = float(np.clip(guess @ target / (guess @ guess + 1e-12) * 1.2, 0, 1))
        self.unseen_residual = residual - self._trust * guess
        self.unseen_doubt = blind.std(0, ddof=1).data

    def __call__(self, features: Any) -> tuple[Any, Any]:
        """The correction, and how much the trees disagree on it."""
        each = answers(self._trees, features)
        return self._trust * each.mean(0), each.std(0)
