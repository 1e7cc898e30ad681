"""Trees that learn what a formula leaves over, and that say how far off they are on shapes they never saw."""

from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from gemmviz.models.cases import factorize
from gemmviz.models.estimator import LEAST_RUNS
from gemmviz.models.intervals import ENOUGH, LEAST_MARGIN, covering, covering_shapes
from gemmviz.models.threads import in_threads

if TYPE_CHECKING:
    from sklearn.tree import BaseDecisionTree

TREES = 48
RUNS_PER_LEAF_SAMPLE = 6000  # min_samples_leaf grows by one for each this many, which keeps the fit quick
FEATURES_A_SPLIT = 0.42  # their share
FOLDS = 6  # each tree leaves out one of this many parts of the shapes
_WHOLE_FOREST = 0.92  # its errors, over those of the few trees that did not see a shape
_GROWING = Lock()


def answers(trees: list["BaseDecisionTree"], features: np.ndarray) -> np.ndarray:
    """Each tree's answer. The trees' own `predict` spends longer on checking one row than on answering it."""
    rows = np.ascontiguousarray(features, np.float32)
    return np.array([tree.tree_.predict(rows)[:, 0] for tree in trees])


class Correction:
    """A forest for each family that has enough runs. It is grown when that family is first asked about."""

    def __init__(
        self, features: np.ndarray, residual: np.ndarray, family: np.ndarray, shapes: np.ndarray
    ) -> None:
        self._runs, self._pooled_margin = (features, residual, shapes), max(covering(residual), LEAST_MARGIN)
        self._members = {name: rows for name, rows in _members(family).items() if len(rows) >= LEAST_RUNS}
        self._forests: dict[str, _Forest] = {}

    def __call__(self, features: np.ndarray, family: np.ndarray) -> np.ndarray:
        """The correction, and the half-width of its interval."""
        asked, found = _members(family), np.zeros((2, len(features)))
        self._grow(asked.keys() & self._members.keys())
        found[1] = self._pooled_margin
        for name, rows in asked.items():
            if forest := self._forests.get(name):
                each = answers(forest.trees, features[rows])
                found[0, rows] = forest.trust * _middle(each)
                if len(self._members[name]) >= ENOUGH or len(self._members) == 1:
                    found[1, rows] = forest.margin(each.std(0))
        return found

    def _grow(self, families: set[str]) -> None:
        with _GROWING:
            names = sorted(
                families - self._forests.keys(), key=lambda name: (-len(self._members[name]), name)
            )
            members = [self._members[name] for name in names]
            grown = in_threads(lambda rows: _Forest(*(values[rows] for values in self._runs)), members)
            self._forests |= dict(zip(names, grown, strict=True))


class _Forest:
    def __init__(self, features: np.ndarray, residual: np.ndarray, shapes: np.ndarray) -> None:
        import sklearn  # it takes a second, and a model from a data sheet does without it
        from sklearn.tree import ExtraTreeRegressor

        groups = np.unique(shapes, return_inverse=True)[1]
        if groups.max() < LEAST_RUNS:
            groups = np.arange(len(groups))
        rng = np.random.default_rng(0)
        dealt = np.array([rng.permutation(groups.max() + 1)[groups] % FOLDS for _ in range(TREES // FOLDS)])
        reach = 0.15 + 3 * np.quantile(np.abs(residual), 0.9)
        target, state = np.clip(residual, -reach, reach), np.random.RandomState(0)
        leaf = 1 + len(target) // RUNS_PER_LEAF_SAMPLE
        self.trees, blind = [], np.zeros(dealt.shape)
        with sklearn.config_context(skip_parameter_validation=True):
            for deal, part in np.ndindex(len(dealt), FOLDS):
                unseen = dealt[deal] == part
                tree = ExtraTreeRegressor(
                    min_samples_leaf=leaf, max_features=FEATURES_A_SPLIT, random_state=state
                )
                self.trees.append(tree.fit(features[~unseen], target[~unseen], check_input=False))
                blind[deal, unseen] = answers([tree], features[unseen])[0]
        guess = _middle(blind)
        # The trees count only as far as they helped on shapes that they had not seen.
        self.trust = float(np.clip(guess @ target / (guess @ guess + 1e-12) * 1.3, 0, 1))
        unseen_doubt = blind.std(0, ddof=1)
        self._usual_doubt = float(np.median(unseen_doubt)) + 1e-4
        self._score = _WHOLE_FOREST * covering_shapes(
            (residual - self.trust * guess) / (unseen_doubt + self._usual_doubt), shapes
        )

    def margin(self, doubt: np.ndarray) -> np.ndarray:
        """It is wider where the trees disagree more."""
        return np.maximum(self._score * (doubt + self._usual_doubt), LEAST_MARGIN)


def _members(family: np.ndarray) -> dict[str, np.ndarray]:
    codes, names = factorize(family)
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}


def _middle(each: np.ndarray) -> np.ndarray:
    """The mean without the extremes, since one odd run should not move its neighbours."""
    cut = len(each) // 5
    return np.sort(each, axis=0)[cut : len(each) - cut].mean(0)
