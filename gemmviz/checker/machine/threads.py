"""The threads that run together, and the integers that differ between them.

Each thread has one lane of every NumPy array. Nothing here changes once it is made, so results can be
cached by identity.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gemmviz.devices import WARP_SIZE

_FAR_FROM_OVERFLOW = 2**62


class Dim3(NamedTuple):
    x: int
    y: int = 1
    z: int = 1

    @property
    def size(self) -> int:
        return self.x * self.y * self.z

    def unravel(self, index: Any) -> "Dim3":
        return Dim3(index % self.x, index // self.x % self.y, index // (self.x * self.y))

    def label(self, index: int) -> str:
        place = zip("xyz"[: 3 if self.z > 1 else 2], self.unravel(index), strict=False)
        return f"({', '.join(f'{axis}={at}' for axis, at in place)})"


class Lanes:
    """Integers, with bounds that settle most comparisons without a look at each lane."""

    def __init__(self, values: np.ndarray, low: int, high: int) -> None:
        self.values = values
        self.bounds: Any = (low, high) if max(-low, high) < _FAR_FROM_OVERFLOW else (-math.inf, math.inf)


class Vector(NamedTuple):
    """An integer that differs between threads. The offset stands apart, since loops move only that."""

    lanes: Lanes
    offset: int = 0

    def bounds(self) -> tuple[float, float]:
        return self.lanes.bounds[0] + self.offset, self.lanes.bounds[1] + self.offset


Integer = int | Vector


def integer(values: np.ndarray) -> Integer:
    """A plain int if every lane agrees."""
    values = values.astype(np.int64, copy=False)
    low, high = (int(values.min()), int(values.max())) if values.ndim else (int(values),) * 2
    return low if low == high else Vector(Lanes(values, low, high))


def values_of(register: Any) -> np.ndarray:
    return register.lanes.values + register.offset if type(register) is Vector else np.asarray(register)


class Threads:
    """Those of some whole blocks."""

    def __init__(self, blocks: np.ndarray, size: int) -> None:
        self.blocks, self.count = blocks, len(blocks) * size
        self.slot, self.thread = np.divmod(np.arange(self.count), size)  # a slot is a place in `blocks`
        self.block = blocks[self.slot]
        self.number = self.block * size + self.thread + 1  # from 1, over the whole grid
        self.warps = -(-size // WARP_SIZE)  # of a block
        self.warp = self.slot * self.warps + self.thread // WARP_SIZE


class Mask:
    """The threads that are at one place in the program."""

    def __init__(self, threads: Threads, on: np.ndarray) -> None:
        self.threads, self.on, self.lanes = threads, on, np.flatnonzero(on)
        self.count = len(self.lanes)

    @cached_property
    def in_each_block(self) -> np.ndarray:
        return self.on.reshape(len(self.threads.blocks), -1).sum(1)

    def of(self, register: Any) -> np.ndarray:
        """The values of these threads alone."""
        return values[self.lanes] if (values := values_of(register)).size > 1 else np.full(self.count, values)
