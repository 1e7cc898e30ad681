"""Many threads at once. One of them leads, and the others follow for as long as they branch as it does."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Vector:
    """A number for each traced thread. Equal computations give the same object."""

    __slots__ = ("values", "bounded_for", "bounds")

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.bounded_for: np.ndarray | None = None
        self.bounds = (0, 0)


# A number in every thread, as a vector plus an offset. With no vector, all threads have the same number.
Spread = tuple[Vector | None, Any]


def values_of(spread: Spread) -> Any:
    vector, offset = spread
    return vector.values + offset if vector else offset


def values_at(spread: Spread, threads: np.ndarray) -> np.ndarray:
    vector, offset = spread
    return np.asarray(vector.values[threads] + offset) if vector else np.full(len(threads), offset)


class Lanes:
    def __init__(self, count: int) -> None:
        self.leader = 0
        self.following = np.arange(count)
        self.computed: dict[tuple[object, ...], Vector] = {}
        self.departures: list[tuple[int, np.ndarray]] = []  # after how many branches, and who
        self.branches = 0

    def lead(self, leader: int, following: np.ndarray) -> None:
        self.leader, self.following, self.departures, self.branches = leader, following, [], 0

    def compute(self, function: Callable[[Any, Any], Any], a: Spread, b: Spread) -> Vector:
        key = (function, a, b, type(a[1]), type(b[1]))
        if key not in self.computed:
            self.computed[key] = Vector(function(values_of(a), values_of(b)))
        return self.computed[key]

    def leading(self, vector: Vector | None, offset: Any) -> Any:
        return vector.values.item(self.leader) + offset if vector else offset

    def bounds(self, vector: Vector | None, offset: Any) -> tuple[Any, Any]:
        """The least and the greatest among the followers."""
        if vector is None:
            return offset, offset
        if vector.bounded_for is not self.following:
            values = vector.values[self.following]
            vector.bounded_for, vector.bounds = self.following, (values.min().item(), values.max().item())
        return vector.bounds[0] + offset, vector.bounds[1] + offset

    def branch(self, test: Callable[[Any, int], Any], vector: Vector | None, offset: Any) -> bool:
        """The leader's `test(number, 0)`, where the test is an order or an equality."""
        self.branches += 1
        low, high = self.bounds(vector, offset)
        if vector is None or low == high or low > 0 or high < 0:
            return bool(test(low, 0))
        outcome = bool(test(self.leading(vector, offset), 0))
        if test(low, 0) == test(high, 0) == test(0, 0):
            return outcome
        agrees = test(vector.values[self.following] + offset, 0) == outcome
        if not agrees.all():
            self.departures.append((self.branches, self.following[~agrees]))
            self.following = self.following[agrees]
        return outcome
