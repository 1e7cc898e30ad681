"""A user's few runs, as corrections of the predicted time and then of the power."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmviz.models.cases import Columns, families, look_up
from gemmviz.models.load import Array
from gemmviz.models.sheet.calibration import Calibration, Traits, traits_of
from gemmviz.models.stage import Answer

_LEAST_MARGIN = 0.15  # in logs: the user's board and method may not be those of any runs that were fitted


class Correction:
    """Of one target. A part has some runs' kernels, traits and residuals, which are NaN if not measured."""

    def __init__(self, parts: Sequence[tuple[Any, Traits, Array]]) -> None:
        kernels, traits, residuals = zip(*parts, strict=True)
        residual = np.concatenate(residuals)
        known = np.isfinite(residual)
        columns = zip(*(vars(each).values() for each in traits), strict=True)
        self._calibration = Calibration(Traits(*(np.concatenate(c)[known] for c in columns)), residual[known])
        self._families = set(np.concatenate([families(each.cases) for each in kernels])[known])

    @property
    def quantises(self) -> bool:
        """Whether the runs' FP8 times include converting A, as a data sheet's do."""
        return self._calibration.quantises

    def covers(self, cases: Columns) -> Array:
        return look_up(families(cases), self._families.__contains__, bool)

    def __call__(self, traits: Traits, found: Answer[Any]) -> Answer[Any]:
        shift, margin = self._calibration(traits)
        return replace(found, correction=found.correction + shift, margin=margin)


def traits_for(kernels: Any, timing: Answer[Any], target: Answer[Any]) -> Traits:
    """`timing` is the answer for time before its correction, and `target` the one to be corrected."""
    margin = np.maximum(target.margin, _LEAST_MARGIN)
    return traits_of(kernels, replace(timing, margin=margin), timing.analytic + timing.correction)
