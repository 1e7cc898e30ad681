"""Trees that learn what a formula leaves over, and that say how far off they are on shapes they never saw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gemmviz.models.intervals import LEAST_MARGIN, covering_shapes
from gemmviz.models.records import Array
from gemmviz.models.runs import LEAST_RUNS

TREES = 30
FOLDS = 6  # each tree leaves out one of this many parts of the shapes
FEATURES_A_SPLIT = 0.42  # their share
# Power has far fewer runs than time, so it can afford more trees, which each look at more features.
FOR_POWER = {"count": 60, "features_a_split": 0.8}
RUNS_A_LEAF_SAMPLE = 9000  # min_samples_leaf grows by one for each this many, which keeps the trees small
_WHOLE_FOREST = 0.88  # its errors, over those of the few trees that did not see a shape
_LEAF = 255  # in place of a feature; also the number of bins, and of a leaf's levels
_NODE = np.dtype([("left", np.intp), ("threshold", np.float32), ("feature", np.int32)])
_STEPS_AT_ONCE, _WALKS_AT_ONCE = 4, 65536


@dataclass(frozen=True, eq=False)
class Forest:
    """Extremely randomised trees in two bytes a node. The nodes are in breadth-first order, roots first."""

    feature: Array
    value: Array  # a split's last bin on the left, or a leaf's level
    edges: Array  # the upper end of each bin of each feature
    levels: Array
    trust: float  # the share of their answer that helped on shapes that they had not seen
    usual_spread: float  # of the trees' answers
    score: float  # a margin over that spread

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The correction of each row, and its margin, which is wider where the trees disagree more."""
        each = self.answers(features)
        spread = each.std(0)
        # An answer that is too high can be many times off, so it leans low where the trees disagree.
        shift = np.maximum(self.trust * _middle(each) - spread**2 / 2, self.trust * each.min(0))
        return shift, np.maximum(self.score * (spread + self.usual_spread), LEAST_MARGIN)

    def answers(self, features: Array) -> Array:
        """A row for each tree. Few trees are walked at a time, so that they stay in the cache."""
        step = max(_WALKS_AT_ONCE // len(features), 1)
        roots = np.arange(self._count)
        leaves = [self._walk(roots[at : at + step], features) for at in roots[::step]]
        return self.levels.take(self.value.take(np.concatenate(leaves))).reshape(len(roots), -1)

    def _walk(self, roots: Array, features: Array) -> Array:
        """A leaf leads to itself, and every few steps the finished walks are dropped."""
        values = features.ravel()
        ends = np.repeat(roots, len(features))
        start = np.tile(np.arange(0, values.size, features.shape[1]), len(roots))
        walks, node = np.arange(len(ends)), ends
        while len(walks):
            for _ in range(_STEPS_AT_ONCE):
                at = self._nodes.take(node)
                node = at["left"] + (values.take(start + at["feature"]) > at["threshold"])
            ends[walks] = node
            going = np.flatnonzero(self.feature.take(node) != _LEAF)
            walks, node, start = walks.take(going), node.take(going), start.take(going)
        return ends

    @cached_property
    def _count(self) -> int:
        """Of trees. Each node but a root is one of a split's two children."""
        return len(self.feature) - 2 * int((self.feature != _LEAF).sum())

    @cached_property
    def _nodes(self) -> Array:
        """A record for each, so that a step of a walk reads one place in memory."""
        splits = np.flatnonzero(self.feature != _LEAF)
        nodes = np.zeros(len(self.feature), _NODE)
        nodes["left"], nodes["threshold"] = np.arange(len(nodes)), np.inf
        nodes["left"][splits] = self._count + 2 * np.arange(len(splits))
        nodes["feature"][splits] = self.feature[splits]
        nodes["threshold"][splits] = self.edges[self.feature[splits], self.value[splits]]
        return nodes


def grown(
    features: Array,
    residual: Array,
    shapes: Array,
    count: int = TREES,
    features_a_split: float = FEATURES_A_SPLIT,
) -> Forest:
    import sklearn  # it takes a second, and a stored fit does without it
    from sklearn.tree import ExtraTreeRegressor

    edges = np.array([_edges(column) for column in features.T])
    bins = np.array(list(map(np.searchsorted, edges, features.T)), np.float32).T
    groups = np.unique(shapes, return_inverse=True)[1]
    if groups.max() < LEAST_RUNS:
        groups = np.arange(len(groups))
    rng, state = np.random.default_rng(0), np.random.RandomState(0)
    dealt = np.array([rng.permutation(groups.max() + 1)[groups] % FOLDS for _ in range(count // FOLDS)])
    reach = min(0.15 + 3 * np.quantile(np.abs(residual), 0.9), 1.2)  # one wild run must not count in full
    target, leaf = np.clip(residual, -reach, reach), 1 + len(residual) // RUNS_A_LEAF_SAMPLE
    trees, blind = [], np.zeros(dealt.shape)
    with sklearn.config_context(skip_parameter_validation=True):
        for deal, part in np.ndindex(len(dealt), FOLDS):
            unseen = dealt[deal] == part
            tree = ExtraTreeRegressor(
                min_samples_leaf=leaf, max_features=features_a_split, random_state=state
            )
            trees.append(tree.fit(np.asfortranarray(bins[~unseen]), target[~unseen], check_input=False).tree_)
            blind[deal, unseen] = tree.predict(bins[unseen], check_input=False)
    guess, spread = _middle(blind), blind.std(0, ddof=1)
    trust = float(np.clip(guess @ target / (guess @ guess + 1e-12) * 1.3, 0, 1))
    usual = float(np.median(spread)) + 1e-4
    score = _WHOLE_FOREST * covering_shapes((residual - trust * guess) / (spread + usual), shapes)
    levels = np.linspace(target.min(), target.max(), _LEAF)
    return Forest(*packed(trees, levels), edges, levels, trust, usual, score)


def _edges(values: Array) -> Array:
    """Bins that hold equal shares. An edge lies between two values, so that rounding never crosses it."""
    different = np.unique(values)
    quantiles = np.quantile(values, np.linspace(0, 1, _LEAF), method="lower")
    tops = np.unique(quantiles if len(different) > _LEAF else different)[:-1]
    between = (tops + different[np.searchsorted(different, tops) + 1]) / 2
    return np.append(between, np.full(_LEAF - len(between), np.inf)).astype(np.float32)


def packed(trees: list[Any], levels: Array) -> tuple[Array, Array]:
    """The `feature` and `value` of scikit-learn's trees, which were fitted to the numbers of the bins."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold, value = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    children, depths = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None], [roots]
    while len(splits := depths[-1][left[depths[-1]] > 0]):
        depths.append(children[splits].ravel())
    order, level = np.concatenate(depths), np.searchsorted((levels[1:] + levels[:-1]) / 2, value)
    nodes = np.where(left > 0, [feature, threshold], [np.full(len(left), _LEAF), level]).astype(np.uint8)
    return nodes[0, order], nodes[1, order]


def _middle(each: Array) -> Array:
    """The mean without the extremes, since one odd run should not move its neighbours."""
    cut = len(each) // 5
    return np.sort(np.ascontiguousarray(each.T))[:, cut : len(each) - cut].mean(1)
