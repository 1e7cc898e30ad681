"""A user's few runs, as corrections of the predicted time and power."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmviz.models.cases import Columns, families, look_up
from gemmviz.models.load import Array
from gemmviz.models.power import demand_of
from gemmviz.models.sheet.calibration import Calibration, Traits, traits_of
from gemmviz.models.stage import Answer

_DYNAMIC_SHARE = 0.6  # of the power, which falls as the time grows
# Some kernels, the answer for their time, the log of that time, and the answer for their power.
Predicted = tuple[Any, Answer[Any], Array, Answer[Any] | None]


class Corrections:
    def __init__(self, runs: Sequence[Predicted]) -> None:
        timed, powered = [], []
        self._families: dict[str, set[str]] = {"time": set(), "power": set()}
        for kernels, timing, time, power in runs:
            cases, family = kernels.cases, families(kernels.cases)
            slower = np.log(cases["time"]) - time
            timed.append((traits_of(kernels, timing, time), slower))
            self._families["time"] |= set(family)
            if power:
                # The same joules in a longer time are fewer watts, as the corrected time will show.
                demand = power.analytic + power.correction - _DYNAMIC_SHARE * slower
                traits = traits_of(kernels, replace(timing, margin=power.margin), time)
                powered.append((traits, np.log(demand_of(cases)) - demand))
                self._families["power"] |= set(family[np.isfinite(cases["power"])])
        self._time, self._power = _calibration(timed), _calibration(powered)

    def covers(self, cases: Columns, target: str) -> Array:
        return look_up(families(cases), self._families[target].__contains__, bool)

    def of_time(self, kernels: Any, timing: Answer[Any], time: Array) -> Answer[Any]:
        if self._time is None:
            return timing
        shift, margin = self._time(traits_of(kernels, timing, time))
        return replace(timing, correction=time - timing.analytic + shift, margin=margin)

    def of_power(self, kernels: Any, timing: Answer[Any], time: Array, power: Answer[Any]) -> Answer[Any]:
        """`timing` and `time` are those before their own correction."""
        if self._power is None:
            return power
        shift, margin = self._power(traits_of(kernels, replace(timing, margin=power.margin), time))
        return replace(power, correction=power.correction + shift, margin=margin)


def _calibration(parts: list[tuple[Traits, Array]]) -> Calibration | None:
    residual = np.concatenate([np.zeros(0), *(residual for _, residual in parts)])
    known = np.isfinite(residual)
    if not known.any():
        return None
    columns = zip(*(vars(traits).values() for traits, _ in parts), strict=True)
    return Calibration(Traits(*(np.concatenate(column)[known] for column in columns)), residual[known])
