"""Corrects a model by a few runs of the GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmviz.models.load import Array
from gemmviz.models.stage import Answer


@dataclass(frozen=True)
class Traits:
    margin: Array


def traits_of(kernels: Any, answer: Answer[Any], time: Array) -> Traits:
    """`time` is the predicted log, and `answer.margin` the margin before calibration."""
    return Traits(answer.margin)


class Calibration:
    def __init__(self, runs: Traits, residual: Array) -> None:
        self._shift = float(np.median(residual))

    def __call__(self, asked: Traits) -> tuple[Array, Array]:
        return np.full(len(asked.margin), self._shift), asked.margin
