"""The default model: counts, then busy times, then time and power, with a correction by trees.

Everything that is learnt applies to the GPU as it was measured. Only the formulas and the law of the power
limit see a changed figure, so a small change has a small effect, in the right direction.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmviz.devices import Device, unchanged
from gemmviz.models import evidence, factors
from gemmviz.models.busy import Busy, Times
from gemmviz.models.calibration import Calibration, Traits, traits_of
from gemmviz.models.cases import COMPILED, Cases
from gemmviz.models.figures import UNKNOWN_GPU, completed, guessed_figures, least_time, with_rates
from gemmviz.models.fits import Fit, GpuFits, Kernels, features_of, kernels_of, power_features
from gemmviz.models.library_timing import LibraryCoefficients, quantising_time
from gemmviz.models.ordering import in_order
from gemmviz.models.power import Energies, PowerCoefficients, energies
from gemmviz.models.reach import NEW_STATE_MARGIN
from gemmviz.models.records import Array, Columns, groups, look_up
from gemmviz.models.runs import Runs
from gemmviz.models.stored import ALL_GPUS, REFERENCE_GPU, stored
from gemmviz.models.throttling import Draw, board_of, full_clock_watts, throttled


@dataclass(frozen=True)
class _Learnt:
    """Some cases on the GPU as it was measured."""

    kernels: Kernels
    timing: Any  # the formulas' coefficients
    energy: PowerCoefficients
    spent: Energies
    times: Times  # by the formula alone
    draw: Draw  # with every correction
    margins: dict[str, Array]  # of time and of power


class Physics:
    """A family's fit is the first that has it, among the user's, the GPU's bundled one, and other GPUs'."""

    groups = factors.INPUTS

    def __init__(self, gpu: Device, own: list[GpuFits], has_power: bool = True) -> None:
        """`own` has the fits of this GPU's runs, the user's first."""
        self.has_power, self._stated = has_power, gpu
        self.gpu = self._measured = own[0].gpu if own and own[0].gpu else completed(gpu)
        self._own, self._calibrations = own, dict[str, Calibration]()
        idle, allowance = np.fmin.reduce([[np.nan] * 2, *([fits.idle, fits.allowance] for fits in own)])
        self.board = self._board = board_of(self.gpu, idle, allowance)

    def on(self, changed: Device) -> "Physics":
        """The same fits, for the GPU with other figures."""
        moved, guessed = copy(self), {name: vars(self._measured)[name] for name in guessed_figures(changed)}
        moved.gpu = replace(changed, base=unchanged(self._measured), **guessed)
        moved.board = board_of(moved.gpu, self._board.idle, self._board.allowance)
        return moved

    def calibrate(self, runs: Runs) -> None:
        """Time comes first, since the same joules in another time are other watts."""
        for target in ("time", "power"):
            parts = [(runs[rows], self._learnt(runs[rows], *fits)) for rows, *fits in self._split(runs)]
            traits = Traits.joined(*(traits_of(x.kernels, x.times, x.margins[target]) for _, x in parts))
            runs, draw = Runs.joined(*(own for own, _ in parts)), Draw.joined(*(x.draw for _, x in parts))
            ratio = full_clock_watts(runs, self.gpu, self.board) / draw.watts(self.board)
            ratio = runs.time / throttled(draw, self.board).time if target == "time" else ratio
            if (known := np.isfinite(ratio)).any():
                self._calibrations[target] = Calibration(traits[known], np.log(ratio[known]))

    def _fit(self, target: str, hidden: bool, family: str) -> Fit:
        name = f"{'library' if hidden else COMPILED if family == COMPILED else 'known'} {target}"
        if fit := next((fits.fits[name] for fits in self._own if fits.covers(name, family)), None):
            return fit
        if self.gpu.name == UNKNOWN_GPU.name and target == "time":
            raise ValueError(f"These runs hold no {family} kernel, and their GPU is not known.")
        h200, of_all = stored(REFERENCE_GPU), stored(ALL_GPUS)
        of_this_chip = self.gpu.cc == evidence.HOPPER and h200.covers(name, family)
        return (of_all if of_all.covers(name, family) and not of_this_chip else h200).fits[name]

    def _split(self, cases: Cases) -> Iterator[tuple[Array, Fit, Fit]]:
        """The rows that share a fit of time and a fit of power."""
        index, firsts = groups(cases.hidden, cases.family)
        kinds = zip(cases.hidden[firsts], cases.family[firsts], strict=True)
        pairs = [(self._fit("time", *kind), self._fit("power", *kind)) for kind in kinds]
        for pair in dict.fromkeys(pairs):
            yield np.flatnonzero(np.array([other == pair for other in pairs])[index]), *pair

    def _calibration(self, target: str, fit: Fit) -> Calibration | None:
        """What was fitted to the user's runs needs none."""
        return None if not self._own or fit in self._own[0].fits.values() else self._calibrations.get(target)

    def _learnt(self, cases: Cases, of_time: Fit, of_power: Fit) -> _Learnt:
        gpu, board, kernels = self._measured, self._board, kernels_of(cases, self._measured)
        timing = of_time.coefficients.of(kernels.START, kernels.family, kernels.config, gpu.name)
        energy = of_power.coefficients.of(PowerCoefficients(), kernels.family, kernels.config, gpu.name)
        times, spent, features = kernels.times(timing), energies(kernels, board, energy), None
        # Trees see the rates that they were grown at, and say nothing of another chip.
        if of_time.gpu and of_time.gpu.cc == gpu.cc:
            seen = kernels if of_time.gpu == gpu else kernels_of(cases, with_rates(gpu, of_time.gpu))
            features = features_of(seen, timing, times if seen is kernels else seen.times(timing))
        shift, margin = of_time.correction(cases, features)
        margin = np.hypot(margin, NEW_STATE_MARGIN * (cases.traced & cases.cold))
        draw = spent.draw(cases.work, times.scaled(np.exp(shift)))
        on_its_own = features is not None and of_power.gpu == of_time.gpu == gpu
        features = power_features(features, draw, board) if on_its_own else None
        more, power_margin = of_power.correction(cases, features)
        power_margin = np.hypot(power_margin, evidence.power_margin(gpu, of_power.gpu))
        burst = draw.seconds
        if of_time.gpu != gpu:  # its runs did not feel this board's limit
            burst = throttled(draw.scaled_watts(more, board), board).time
            margin = np.hypot(margin, evidence.time_margin(cases, self._stated, of_time.gpu))
        margins, calibrated = {"time": margin, "power": power_margin}, Columns(time=0, power=0)
        for target, fit in (("time", of_time), ("power", of_power)):
            if calibration := self._calibration(target, fit):
                calibrated[target], margins[target] = calibration(traits_of(kernels, times, margins[target]))
        draw = spent.draw(cases.work, times.scaled(np.exp(shift + calibrated["time"])))
        draw = draw.scaled_watts(more + calibrated["power"], board)
        # The launch at the full clock is the one that the limit slows to the burst's time.
        scale = burst * np.exp(calibrated["time"]) / throttled(draw, board).time
        return _Learnt(kernels, timing, energy, spent, times, draw.scaled(scale, scale), margins)

    def estimate(self, cases: Cases, explained: bool = False) -> Columns:
        cold = np.zeros((len(cases), 2), bool)
        for rows, *fits in self._split(cases):
            cold[rows] = np.transpose(
                [look_up(cases.family[rows], fit.cold_shares.get) > 0.5 for fit in fits]
            )
        found = in_order(cases, cold, lambda asked: self._at_the_full_clock(asked, explained))
        found |= self._under_the_limit(cases, found) | {"quantising_time": self.quantising_time(cases)}
        found = factors.completed(found, self.board) if explained else found
        powers = ("power", "power_low", "power_high", "sustained_time")
        return found if self.has_power else found | dict.fromkeys(powers, np.full(len(cases), np.nan))

    def logs(self, inputs: Columns, power: bool) -> Columns:
        return factors.logs(inputs, self.board, power)

    def _at_the_full_clock(self, cases: Cases, explained: bool) -> Columns:
        found: Columns = {}
        for rows, of_time, of_power in self._split(cases):
            part = cases if len(rows) == len(cases) else cases[rows]
            columns = self._on_the_gpu(part, self._learnt(part, of_time, of_power), explained)
            for name, x in (columns | self._evidence(part, of_time, of_power)).items():
                found.setdefault(name, np.empty((len(cases), *x.shape[1:]), x.dtype))[rows] = x
        return found

    def _on_the_gpu(self, cases: Cases, x: _Learnt, explained: bool) -> Columns:
        """`draws` has the fields of a Draw with the GPU's figures as they were, and then any changed ones."""
        kernels, times, spent = x.kernels, x.times, x.spent
        factor, draws = x.draw.seconds / times.total, list[Array]()
        joules = x.draw.core_joules / spent.draw(cases.work, times.scaled(factor)).core_joules
        raised = look_up(cases.dtype, lambda dtype: min([1, *(own.roofs.get(dtype, 1) for own in self._own)]))
        for gpu in dict.fromkeys((self._measured, self.gpu)):
            if gpu != self._measured:
                kernels = kernels_of(cases, gpu)
                times, spent = kernels.times(x.timing), energies(kernels, self.board, x.energy)
            least, corrected = raised * least_time(cases, gpu), times.scaled(factor)
            corrected = replace(corrected, total=np.maximum(corrected.total, least))
            draws += vars(spent.draw(cases.work, corrected).scaled(1, joules)).values()
        busy = np.column_stack([*vars(kernels.busy).values(), corrected.launch])
        found = {
            "draws": np.column_stack(draws),
            "busy": busy,
            "formula": x.times.total,
            "least_time": np.log(least) - evidence.figures_margin(cases, self._stated),
        }
        found |= {f"{name}_margin": margin for name, margin in x.margins.items()} | kernels.counts()
        return found | kernels.factors(x.timing) | vars(spent) if explained else found

    def _under_the_limit(self, cases: Cases, x: Columns) -> Columns:
        """Times and powers are natural logs."""
        board, draw, (*busy, launch) = self.board, Draw(*x["draws"].T[-4:]), x["busy"].T
        found = throttled(draw, board)
        before = throttled(Draw(*x["draws"].T[:4]), self._board) if x["draws"].shape[1] > 4 else found
        effect, watts = np.abs(np.log(np.divide(found, before))).max(0), draw.watts(board)
        time_margin = np.hypot(x["time_margin"], evidence.CHANGE_MARGIN * effect)
        # The same joules in another time are other watts.
        margin = np.hypot(x["power_margin"], time_margin * (1 - board.idle / watts) / 2)
        low, high = (throttled(draw.scaled_watts(side * margin, board), board) for side in (-1, 1))
        rates_known = self.gpu.name != UNKNOWN_GPU.name
        # Of all changes, only that of the SMs was tested, by runs on a part of an H200.
        tested = (effect <= 0.01) | (with_rates(self.gpu, self._measured) == self.gpu)
        return {
            **{name: np.log(values) for name, values in found._asdict().items()},
            "time_margin": np.hypot(time_margin, x["draw_guessed"] * np.log(high.time / found.time)),
            "stretch_margin": np.log(high.sustained_time / found.sustained_time),
            "power_low": np.log(np.minimum(low.power, found.power * (1 - evidence.POWER_NOISE))),
            "power_high": np.log(np.minimum(watts * np.exp(margin), board.limit)),
            "correction": np.log(before.time / x["formula"]),
            "slowdown": found.time / draw.seconds,
            "cap": found.power / watts,
            "time_tested": x["time_tested"] & tested,
            "power_tested": x["power_tested"] & (effect <= 0.01) & self.has_power,
            **Busy(*busy).shares(
                found.time, draw.seconds, launch, cases.tensor | cases.splits_floats, rates_known
            ),
        }

    def quantising_time(self, cases: Cases) -> Array:
        if not (fp8 := cases.dtype == "float8_e4m3fn").any():
            return np.zeros(len(cases))
        coefficients, any_unit = stored(ALL_GPUS).fits["library time"].coefficients, np.array([""])
        c = coefficients.of(LibraryCoefficients(), any_unit, any_unit)
        return fp8 * quantising_time(cases, self.gpu, c)

    def _evidence(self, cases: Cases, of_time: Fit, of_power: Fit) -> Columns:
        own = of_time.gpu == self._measured
        as_run = cases.hidden | ~cases.cold | (look_up(cases.family, of_time.cold_shares.get) > 0)
        time = as_run if own else evidence.tested_elsewhere(cases, self._stated)
        traced = cases.traced & any(fits.fits for fits in self._own)
        power = time & (traced | (of_power.gpu == self._measured and of_power.trusted))
        covered = {name: np.isin(cases.family, each.families) for name, each in self._calibrations.items()}
        covered = dict.fromkeys(("time", "power"), np.zeros(len(cases), bool)) | covered
        time, power = time | covered["time"], power | covered["power"]
        basis = np.where(own | traced, evidence.RUNS, evidence.DATA_SHEET).astype(object)
        if self._calibration("time", of_time):
            basis[:] = evidence.CALIBRATED
        guessed = ~(own | covered["time"])  # so how far the limit slows it is in doubt
        return {"basis": basis, "time_tested": time, "power_tested": power, "draw_guessed": guessed}
