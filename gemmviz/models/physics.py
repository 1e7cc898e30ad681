"""The default model: counts, then busy times, then time and power, with a correction by trees."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, distinct, look_up, take
from gemmviz.models.estimator import LEAST_RUNS, Groups
from gemmviz.models.factors import Factors, groups_of
from gemmviz.models.hidden import HiddenKernels
from gemmviz.models.known import KnownKernels
from gemmviz.models.launch import is_hidden, on_gpu, with_starting_figures
from gemmviz.models.load import Array
from gemmviz.models.power import OVERSHOOT, Energies, PowerCoefficients, board_of, demand_of, energies
from gemmviz.models.stage import Answer, Question, Stage

Kernels = KnownKernels | HiddenKernels
TRACED_FILE = Path(__file__).with_name("traced.json")  # made by benchmarks/traced_coefficients.py
_KINDS: tuple[type[Kernels], ...] = (KnownKernels, HiddenKernels)


@dataclass(frozen=True)
class _Prediction:
    """For cases whose kernels are all known, or all hidden. Times are natural logs."""

    kernels: Any
    timed: Answer[Any]
    time: Array
    least_time: Array
    powered: Answer[PowerCoefficients] | None


class Physics:
    groups: Groups = groups_of(Factors, Energies)

    def __init__(self, cases: Columns, device: Device | None, idle_power: float) -> None:
        self._device, self._gpu = device, with_starting_figures(device)
        # Repeats count once, unless they are all that there is to judge the error by.
        merged = distinct(cases)
        enough = all(_enough(merged, target) >= _enough(cases, target) for target in ("time", "power"))
        cases = merged if enough else cases
        # Runs that pass a roof show that the GPU's figures are wrong for them, so the roof is raised.
        speed = pd.Series(cases["time"] / self._roof_time(on_gpu(cases, self._gpu)))
        self._roofs = speed.groupby(cases["dtype"]).min().clip(upper=1).to_dict()

        self._time: dict[type, Stage[Any]] = {kind: Stage(kind.START) for kind in _KINDS}
        self._power = {kind: Stage(PowerCoefficients()) for kind in _KINDS}
        for _, kernels in self._split(cases):
            self._time[type(kernels)].fit(_ask_time(kernels), np.log(kernels.cases["time"]))
        self.has_power = _enough(cases, "power")
        if self.has_power:
            cases = take(cases, np.isfinite(cases["power"]))
            self._board = board_of(cases, self._gpu.power_limit, idle_power)
            for _, kernels in self._split(cases):
                timing = self._time[type(kernels)].fitted.of(kernels.family, kernels.config)
                asked = self._ask_power(kernels, timing, kernels.cases["time"])
                self._power[type(kernels)].fit(asked, np.log(demand_of(kernels.cases)))

    def _split(self, cases: Columns) -> Iterator[tuple[Array, Kernels]]:
        cases, hidden = on_gpu(cases, self._gpu), is_hidden(cases)
        for rows, kind in zip((~hidden, hidden), _KINDS, strict=True):
            if rows.any():
                own = cases if rows.all() else take(cases, rows)
                yield rows, kind(own, self._gpu, placed=self._device is not None)

    def _roof_time(self, c: Columns) -> Array:
        """No launch is faster than its arithmetic at the peak, or than the bytes that the L2 cannot hold."""
        gpu = self._device or Device("unknown", "8.0", 1)
        arithmetic = 2 * c["work"] / look_up(c["dtype"], gpu.peak_flops) * gpu.sms / c["sms"]
        memory = (c["operand_bytes"] - np.where(c["cold"], 0, gpu.l2_bytes)) / gpu.bandwidth
        return np.fmax(np.fmax(arithmetic, memory), 1e-12)

    def _energies(self, kernels: Kernels, coefficients: PowerCoefficients) -> Energies:
        sm_share = kernels.cases["sms"] / self._gpu.sms
        return energies(
            kernels.busy,
            kernels.cases,
            kernels.overhang,
            kernels.busy_sms,
            kernels.unseen,
            sm_share,
            self._board,
            coefficients,
        )

    def _ask_power(self, kernels: Any, timing: Any, seconds: Array) -> Question[PowerCoefficients]:
        work, launch = kernels.cases["work"], kernels.launch_time(timing)
        return Question(
            kernels.cases,
            kernels.family,
            kernels.config,
            lambda c: self._energies(kernels, c).log_demand(work, launch, seconds),
            lambda c, demand: [*kernels.features(timing, seconds), demand - np.log(self._board.limit)],
        )

    def _predict(self, kernels: Kernels) -> _Prediction:
        timed = _answer(self._time[type(kernels)], _ask_time(kernels), "time")
        raised = look_up(kernels.cases["dtype"], lambda dtype: self._roofs.get(dtype, 1))
        least = np.log(raised * self._roof_time(kernels.cases))
        time, powered = np.maximum(timed.analytic + timed.correction, least), None
        if self.has_power:
            asked = self._ask_power(kernels, timed.coefficients, np.exp(time))
            powered = _answer(self._power[type(kernels)], asked, "power")
        return _Prediction(kernels, timed, time, least, powered)

    def _predictions(self, cases: Columns) -> Iterator[tuple[Array, _Prediction]]:
        return ((rows, self._predict(kernels)) for rows, kernels in self._split(cases))

    def inputs_and_estimate(self, cases: Columns) -> tuple[Columns, Columns]:
        predictions = list(self._predictions(cases))
        return _gathered(predictions, self._inputs), _gathered(predictions, self._estimate)

    def inputs(self, cases: Columns) -> Columns:
        return _gathered(self._predictions(cases), self._inputs)

    def _inputs(self, found: _Prediction) -> Columns:
        inputs = vars(found.kernels.factors(found.timed.coefficients, np.exp(found.time)))
        if found.powered:
            spent = self._energies(found.kernels, found.powered.coefficients)
            inputs = inputs | vars(replace(spent, power_correction=found.powered.correction))
        return inputs

    def logs(self, inputs: Columns, power: bool) -> Columns:
        factors = Factors(*(inputs[each.name] for each in fields(Factors)))
        time = factors.log_time()
        if not power:
            return {"time": time}
        spent = Energies(*(inputs[each.name] for each in fields(Energies)))
        demand = spent.log_demand(factors.work, factors.launch, np.exp(time))
        return {
            "time": time,
            "power": self._board.drawn(demand),
            "sustained_time": time + self._board.stretch(demand),
        }

    def estimate(self, cases: Columns) -> Columns:
        return _gathered(self._predictions(cases), self._estimate)

    def _estimate(self, found: _Prediction) -> Columns:
        kernels, time = found.kernels, found.time
        table = {
            "time": time,
            "time_margin": found.timed.margin,
            "least_time": found.least_time,
            "correction": time - found.timed.analytic,
            "bound": kernels.bound(found.timed.coefficients),
            **kernels.counts(),
            **kernels.busy.shares(np.exp(time), kernels.cases["tensor"], self._device is not None),
        }
        if found.powered:
            board, demand = self._board, found.powered.analytic + found.powered.correction
            # The same joules in another time are other watts.
            margin = np.hypot(
                found.powered.margin, found.timed.margin * (1 - board.idle / np.exp(demand)) / 2
            )
            drawn, stretch = board.drawn, board.stretch
            table |= {
                "power": drawn(demand),
                "power_low": np.minimum(drawn(demand - margin), drawn(demand) - np.log(OVERSHOOT)),
                "power_high": np.maximum(drawn(demand + margin), drawn(demand) + np.log(OVERSHOOT)),
                "sustained_time": time + stretch(demand),
                "stretch_margin": stretch(demand + margin) - stretch(demand),
            }
        return table


def _gathered(
    predictions: Iterable[tuple[Array, _Prediction]], columns_of: Callable[[_Prediction], Columns]
) -> Columns:
    gathered: Columns = {}
    for rows, prediction in predictions:
        for name, values in columns_of(prediction).items():
            kind = object if values.dtype == object else float
            gathered.setdefault(name, np.empty(len(rows), kind))[rows] = values
    return gathered


@cache
def _traced_fit() -> dict[str, dict[str, Any]]:
    return dict(json.loads(TRACED_FILE.read_text(encoding="utf-8")))


def _answer(stage: Stage[Any], asked: Question[Any], target: str) -> Answer[Any]:
    """A traced kernel has no trees, and stored coefficients. Only the time of a launch is this GPU's own."""
    if "profile" not in asked.cases:
        return stage.answer(asked)
    stored, count = _traced_fit()[target], len(asked.family)
    values = {name: np.full(count, value) for name, value in stored["coefficients"].items()}
    coefficients = replace(stage.fitted.of(asked.family, asked.config), **values)
    return Answer(
        coefficients, asked.formula(coefficients), np.zeros(count), np.full(count, stored["margin"])
    )


def _ask_time(kernels: Any) -> Question[Any]:
    return Question(
        kernels.cases,
        kernels.family,
        kernels.config,
        kernels.log_time,
        lambda c, time: kernels.features(c, np.exp(time)),
    )


def _enough(cases: Columns, target: str) -> bool:
    return bool(np.isfinite(cases[target]).sum() >= LEAST_RUNS)
