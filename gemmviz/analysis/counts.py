"""Whole numbers in arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gemmviz.shapes import too_many_digits

# A Python value if every argument was one, and an array otherwise. Only the caller knows which.
Broadcast: TypeAlias = Any


def parse_counts(name: str, values: ArrayLike, least: int = 1) -> np.ndarray:
    """Checked whole numbers, held as float64 so that products of sizes cannot overflow."""
    given = np.asarray(values)
    if given.dtype.kind == "O" and all(type(value) in (int, float) for value in given.flat):
        try:
            given = given.astype(float)
        except OverflowError:
            raise too_many_digits(name) from None
    if given.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be a whole number of at least {least}, not {values!r:.60}.")
    numbers = given.astype(float)
    wrong = ~(np.isfinite(numbers) & (numbers >= least) & (numbers == np.floor(numbers)))
    if wrong.any():
        raise ValueError(f"{name} must be a whole number of at least {least}, not {given[wrong].flat[0]}.")
    if (numbers > 2.0**53).any():
        raise ValueError(f"{name} must be at most 2**53, not {numbers.max():g}.")
    return numbers


def round_up(values: np.ndarray, unit: int | np.ndarray) -> np.ndarray:
    return np.ceil(values / unit) * unit


def plain(values: ArrayLike) -> Broadcast:
    """A Python number for a single value, and the array itself otherwise."""
    return values if np.ndim(values) else np.asarray(values).item()
