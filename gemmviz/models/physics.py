"""The default model: counts, then busy times, then time and power, with a correction by trees."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.models import evidence
from gemmviz.models.cases import Columns, look_up
from gemmviz.models.catalogue import FITTED_CAPABILITY
from gemmviz.models.estimator import Groups
from gemmviz.models.factors import Factors, groups_of
from gemmviz.models.from_runs import FromRuns
from gemmviz.models.hidden import HiddenKernels
from gemmviz.models.launch import on_gpu, with_starting_figures
from gemmviz.models.load import Array
from gemmviz.models.power import OVERSHOOT, Board, Energies, PowerCoefficients, demand_of
from gemmviz.models.questions import Kernels, ask_power, by_kind, energies_of
from gemmviz.models.sheet.corrections import Correction, traits_for
from gemmviz.models.sheet.library import LibraryAnswer
from gemmviz.models.sheet.library_time import PARTS
from gemmviz.models.sheet.source import DataSheet
from gemmviz.models.stage import Answer

Source = FromRuns | DataSheet


@dataclass(frozen=True)
class _Prediction:
    """For cases of one source whose kernels are all known, or all hidden. Times are natural logs."""

    kernels: Any
    source: Source
    timed: Answer[Any]
    time: Array
    least_time: Array
    powered: Answer[PowerCoefficients] | None


def fitted_physics(cases: Columns, device: Device | None, idle_power: float) -> "Physics":
    return Physics(device, FromRuns(cases, device, idle_power))


class Physics:
    """The data sheet answers for what `runs` does not cover. The runs in `calibration` correct both."""

    groups: Groups = groups_of(Factors, Energies)

    def __init__(
        self,
        device: Device | None,
        runs: FromRuns | None,
        sheet: DataSheet | None = None,
        calibration: Columns | None = None,
    ) -> None:
        self.runs, self._sheet = runs, sheet
        self._device = device = sheet.gpu if sheet else device
        self._gpu, self._roofs = with_starting_figures(device), dict[str, float]()
        board = (runs and runs.board) or (sheet and sheet.board)
        self.has_power, self.board = bool(board), board or Board(*[np.nan] * 4)
        for cases in filter(None, (runs.cases if runs else None, calibration)):
            # Runs that pass a roof show that the GPU's figures are wrong for them, so the roof is raised.
            speed = pd.Series(cases["time"] / self._roof_time(on_gpu(cases, self._gpu)))
            for dtype, least in speed.groupby(cases["dtype"]).min().items():
                self._roofs[str(dtype)] = min(least, self._roofs.get(str(dtype), 1))
        self._corrections: dict[str, Correction] = {}
        if calibration:
            self._calibrate(calibration)

    def _calibrate(self, runs: Columns) -> None:
        """Time comes first, since the same joules in another time are other watts."""
        found = [self._predict(kernels, source, power=False) for _, kernels, source in self._split(runs)]
        self._corrections["time"] = Correction(
            [
                (x.kernels, traits_for(x.kernels, x.timed, x.timed), np.log(x.kernels.cases["time"]) - x.time)
                for x in found
            ]
        )
        if np.isfinite(runs["power"]).any():
            self.board = self.board.as_seen_in(runs)
            parts = []
            for before, (_, x) in zip(found, self._predictions(runs), strict=True):
                assert x.powered
                residual = np.log(demand_of(x.kernels.cases)) - x.powered.analytic - x.powered.correction
                parts.append((x.kernels, traits_for(x.kernels, before.timed, x.powered), residual))
            self._corrections["power"] = Correction(parts)

    def _covered(self, cases: Columns) -> Array:
        """Whether the runs answer for each case, rather than the data sheet."""
        if self.runs and self._sheet:
            return self.runs.covers(cases)
        return np.full(len(cases["m"]), self.runs is not None)

    def basis(self, cases: Columns) -> Array:
        """What each case's answer rests on."""
        if self._corrections:
            return np.full(len(cases["m"]), evidence.CALIBRATED, object)
        return np.array([evidence.DATA_SHEET, evidence.RUNS], object)[self._covered(cases).astype(int)]

    def _split(self, cases: Columns) -> Iterator[tuple[Array, Kernels, Source]]:
        covered = self._covered(cases)
        for source, chosen in ((self.runs, covered), (self._sheet, ~covered)):
            if source and chosen.any():
                for rows, kernels in by_kind(cases, self._gpu, self._device is not None, chosen):
                    yield rows, kernels, source

    def _roof_time(self, c: Columns) -> Array:
        """No launch is faster than its arithmetic at the peak, or than the bytes that the L2 cannot hold."""
        gpu = self._device or Device("unknown", "8.0", 1)
        arithmetic = 2 * c["work"] / look_up(c["dtype"], gpu.peak_flops) * gpu.sms / c["sms"]
        moved = c["footprint"] + c["reads_c"] * c["cold"] * c["result_bytes"]
        memory = (moved - np.where(c["cold"], 0, gpu.l2_bytes)) / gpu.bandwidth
        return np.fmax(np.fmax(arithmetic, memory), 1e-12)

    def _predict(self, kernels: Kernels, source: Source, power: bool = True) -> _Prediction:
        raised = look_up(kernels.cases["dtype"], lambda dtype: self._roofs.get(dtype, 1))
        least = np.log(raised * self._roof_time(kernels.cases))
        found = source.time(kernels)
        uncalibrated = replace(found, correction=np.maximum(found.correction, least - found.analytic))

        def calibrated(target: str, answer: Answer[Any]) -> Answer[Any]:
            correction = self._corrections.get(target)
            return correction(traits_for(kernels, uncalibrated, answer), answer) if correction else answer

        timed, powered = calibrated("time", uncalibrated), None
        time = np.maximum(timed.analytic + timed.correction, least)
        if power and self.has_power:
            asked = ask_power(kernels, self._gpu, self.board, timed.coefficients, np.exp(time))
            powered = calibrated("power", source.power(kernels, asked))
        return _Prediction(kernels, source, timed, time, least, powered)

    def _predictions(self, cases: Columns) -> Iterator[tuple[Array, _Prediction]]:
        return ((rows, self._predict(kernels, source)) for rows, kernels, source in self._split(cases))

    def inputs_and_estimate(self, cases: Columns) -> tuple[Columns, Columns]:
        predictions = list(self._predictions(cases))
        return _gathered(predictions, self._inputs), _gathered(predictions, self._estimate)

    def inputs(self, cases: Columns) -> Columns:
        return _gathered(self._predictions(cases), self._inputs)

    def _inputs(self, found: _Prediction) -> Columns:
        inputs = vars(found.kernels.factors(found.timed.coefficients, np.exp(found.time)))
        if found.powered:
            spent = energies_of(found.kernels, self._gpu, self.board, found.powered.coefficients)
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
            "power": self.board.drawn(demand),
            "sustained_time": time + self.board.stretch(demand),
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
            "quantising_time": self._quantising_share(found) * np.exp(time),
            **self._evidence(found),
            **kernels.counts(),
            **kernels.busy.shares(np.exp(time), kernels.cases["tensor"], self._device is not None),
        }
        if found.powered:
            board, demand = self.board, found.powered.analytic + found.powered.correction
            # The same joules in another time are other watts.
            margin = np.hypot(
                found.powered.margin, found.timed.margin * (1 - board.idle / np.exp(demand)) / 2
            )
            drawn, stretch = board.drawn, board.stretch
            # A measured board that is predicted to hold its limit does. One that never ran may not.
            shortfall = np.log(OVERSHOOT) if isinstance(found.source, FromRuns) else found.powered.margin / 2
            table |= {
                "power": drawn(demand),
                "power_low": np.minimum(drawn(demand - margin), drawn(demand) - shortfall),
                "power_high": np.maximum(drawn(demand + margin), drawn(demand) + np.log(OVERSHOOT)),
                "sustained_time": time + stretch(demand),
                "stretch_margin": stretch(demand + margin) - stretch(demand),
            }
        return table

    def _quantising_share(self, found: _Prediction) -> Array | float:
        calibration = self._corrections.get("time")
        if not isinstance(found.timed, LibraryAnswer) or (calibration and not calibration.quantises):
            return 0.0
        return found.timed.shares[PARTS.index("quantising")]

    def _evidence(self, found: _Prediction) -> Columns:
        cases = found.kernels.cases
        if isinstance(found.source, FromRuns):
            hidden = isinstance(found.kernels, HiddenKernels)
            traced_elsewhere = "profile" in cases and self._gpu.cc != FITTED_CAPABILITY
            time = found.source.covers(cases) & (hidden | ~cases["cold"] | found.source.covers_cold(cases))
            power = time = time & (not traced_elsewhere)
        else:
            power = False
            time = evidence.tested_elsewhere(cases, self._gpu, found.source.throttles)
        if self._corrections:
            time = time | self._corrections["time"].covers(cases)
        if "power" in self._corrections:
            power = power | self._corrections["power"].covers(cases)
        every = np.ones(len(time), bool)
        return {
            "basis": self.basis(cases),
            "time_tested": time,
            "power_tested": every & power & self.has_power,
        }


def _gathered(
    predictions: Iterable[tuple[Array, _Prediction]], columns_of: Callable[[_Prediction], Columns]
) -> Columns:
    gathered: Columns = {}
    for rows, prediction in predictions:
        for name, values in columns_of(prediction).items():
            kind = values.dtype if values.dtype in (object, bool) else float
            gathered.setdefault(name, np.empty(len(rows), kind))[rows] = values
    return gathered
