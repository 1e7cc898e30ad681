"""The threads that are traced, and how many of the launch's blocks each of their blocks stands for."""

from itertools import product

import numpy as np

from gemmviz.checker.machine import Dim3
from gemmviz.devices import WARP_SIZE

_SCOUTS = 512  # along each axis of the grid


class Sample:
    """Whole blocks, each padded to whole warps, and then scouts.

    A scout is the first thread of a block that is not traced. Its work tells which traced block is like it.
    """

    def __init__(self, grid: Dim3, block: Dim3) -> None:
        self.grid = grid
        self.picks = [_picks(side, few=grid.z > 1) for side in grid]
        strides = np.array([1, grid.x, grid.x * grid.y])
        self.blocks = np.array([place[::-1] for place in product(*self.picks[::-1])]) @ strides
        self.padded = -(-block.size // WARP_SIZE) * WARP_SIZE
        self.in_blocks = len(self.blocks) * self.padded
        self.scouted = [_evenly_spaced(side) for side in grid]
        scouts = np.concatenate(
            [places * stride for places, stride in zip(self.scouted, strides, strict=True)]
        )
        self.block = np.concatenate([np.repeat(self.blocks, self.padded), scouts])
        self.thread = np.concatenate([np.tile(np.arange(self.padded), len(self.blocks)), 0 * scouts])
        self.exists = self.thread < block.size

    def block_weights(self, work: np.ndarray) -> np.ndarray:
        """From the work of each traced thread. The first and last blocks of an axis stand for few others."""
        firsts = work[: self.in_blocks : self.padded].reshape([len(picks) for picks in self.picks[::-1]])
        along_axes = firsts[0, 0, :], firsts[0, :, 0], firsts[:, 0, 0]
        scouts = np.split(work[self.in_blocks :], np.cumsum([len(places) for places in self.scouted])[:-1])
        x, y, z = map(_axis_weights, self.grid, along_axes, scouts)
        return np.einsum("k,j,i->kji", z, y, x).ravel()


def _picks(side: int, few: bool) -> list[int]:
    """The two inner ones are odd and even, so that their rows and columns are aligned differently."""
    inner = [1] if few else [1, side // 8 * 4 + 2]
    return sorted({0, side - 1, *(pick for pick in inner if pick < side)})


def _evenly_spaced(side: int) -> np.ndarray:
    """Among the blocks between the first and the last."""
    inner = max(side - 2, 0)
    count = min(inner, _SCOUTS)
    return 1 + (2 * np.arange(count) + 1) * inner // max(2 * count, 1)


def _axis_weights(side: int, picked: np.ndarray, scouts: np.ndarray) -> np.ndarray:
    weights = np.zeros(len(picked))
    weights[[0, -1]] = 1
    if len(scouts):
        distance = np.abs(scouts[:, None] - picked)
        nearest = distance == distance.min(1, keepdims=True)
        nearest[:, [0, -1]] &= ~nearest[:, 1:-1].any(1, keepdims=True)
        weights += (nearest / nearest.sum(1, keepdims=True)).mean(0) * (side - 2)
    return weights
