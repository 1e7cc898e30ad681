"""What is learnt from runs: a formula's coefficients, trees for what it leaves over, and margins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.models.busy import Times
from gemmviz.models.cases import Cases, code_of, shape_groups
from gemmviz.models.coefficients import Coefficients, fit_coefficients
from gemmviz.models.figures import least_time
from gemmviz.models.forest import FOR_POWER, Forest, grown
from gemmviz.models.intervals import covering, margins_by_family
from gemmviz.models.known import KnownKernels
from gemmviz.models.library import LibraryKernels
from gemmviz.models.power import PowerCoefficients, energies
from gemmviz.models.records import Array, look_up, marked, members
from gemmviz.models.runs import LEAST_RUNS, Runs, distinct
from gemmviz.models.threads import in_threads
from gemmviz.models.throttling import Board, Draw, allowance_in, board_of, full_clock_watts

Kernels = KnownKernels | LibraryKernels
NEW_CONFIG_MARGIN = 0.15  # the least, in logs, for a config that has no runs
_RUNS_FOR_NEW_CONFIGS = 1500  # of a family, at most, which keeps those trees small


@dataclass(frozen=True, eq=False)
class Fit:
    """Of one formula, for the log of time or of power. Families are those of `Cases.family`."""

    gpu: Device | None  # None if it is fitted to all
    coefficients: Coefficients
    forests: dict[str, Forest]  # of the families that have enough runs, and for their "new" configs
    margins: dict[str, float]  # without the trees, of each family that it answers for
    cold_shares: dict[str, float]  # of each family's runs
    offsets: dict[str, float]  # of each config that ran, by `code_of` it. Only a tuner's are not 0
    new_config_margin: float
    trusted: bool = True  # false for power that was not read under the kernels' load

    def correction(self, cases: Cases, features: Array | None) -> tuple[Array, Array]:
        """What to add to the formula's log, and the margin. With no features, the trees are not asked."""
        found = np.outer([0, 1], look_up(cases.family, lambda name: self.margins.get(name, self.margins[""])))
        offset = look_up(cases.config, lambda name: self.offsets.get(name, self.offsets.get(code_of(name))))
        for name, rows in members(marked(cases.family, new := np.isnan(offset), "new")).items():
            if features is not None and name in self.forests:
                found[:, rows] = self.forests[name](features[rows])
        return found[0] + np.where(new, 0, offset), np.hypot(found[1], new * self.new_config_margin)


@dataclass(frozen=True, eq=False)
class GpuFits:
    """All that is learnt from one GPU's runs, or from those of all GPUs. NaN is what the runs do not say."""

    gpu: Device | None
    fits: dict[str, Fit]  # by formula and target, such as "known time" or "library power"
    roofs: dict[str, float]  # for each type, the least time over the roofline's
    idle: float = np.nan
    allowance: float = np.nan

    def covers(self, name: str, family: str) -> bool:
        return name in self.fits and family in self.fits[name].margins


def kernels_of(cases: Cases, gpu: Device) -> Any:
    """For cases that are all hidden, or all known."""
    return (LibraryKernels if cases.hidden[0] else KnownKernels)(cases, gpu)


def features_of(kernels: Kernels, coefficients: Any, times: Times) -> Array:
    return np.ascontiguousarray(np.array(kernels.features(coefficients, times.total), np.float32).T)


def power_features(of_time: Any, draw: Draw, board: Board) -> Array:
    return np.column_stack([of_time, draw.watts(board), draw.seconds]).astype(np.float32)


def fit_gpu(runs: Runs, gpu: Device, idle: float, fitted: Array, trusted: bool = True) -> GpuFits:
    """All runs tell of the board, and the `fitted` ones get formulas. `idle` is the power that they state."""
    # Runs that pass a roof show that the GPU's figures are wrong for them, so the roof is raised.
    roofs = pd.Series(runs.time / least_time(runs, gpu)).groupby(runs.dtype).min().to_dict()
    least = np.fmin.reduce(runs.power)
    idle = min(0.98 * least, idle) if idle > 0 else min(0.7 * least, board_of(gpu).idle)
    found, runs = GpuFits(gpu, {}, roofs, float(idle), allowance_in(runs, gpu.power_limit)), runs[fitted]
    # Repeats count once, unless they are all that there is to judge the error by.
    if len(merged := distinct(runs)) >= LEAST_RUNS and merged.has_power >= runs.has_power:
        runs = merged
    for hidden, rows in members(runs.hidden).items():
        name = "library" if hidden else "known"
        found.fits[f"{name} time"] = timed = _fit_time(runs[rows], gpu)
        if runs.has_power and len(powered := rows[np.isfinite(runs.power[rows])]):
            fit = _fit_power(runs[powered], gpu, timed, board_of(gpu, found.idle, found.allowance))
            found.fits[f"{name} power"] = replace(fit, trusted=trusted)
    return found


def _fit_time(runs: Runs, gpu: Device) -> Fit:
    kernels = kernels_of(runs, gpu)
    formula, features = lambda c: kernels.times(c).total, lambda c: features_of(kernels, c, kernels.times(c))
    return _fit(kernels, kernels.START, formula, features, runs.time)


def _fit_power(runs: Runs, gpu: Device, timed: Fit, board: Board) -> Fit:
    kernels = kernels_of(runs, gpu)
    times = kernels.times(timing := timed.coefficients.of(kernels.START, kernels.family, kernels.config))
    features, times = features_of(kernels, timing, times), times.scaled(runs.time / times.total)

    def draw(c: PowerCoefficients) -> Draw:
        return energies(kernels, board, c).draw(runs.work, times)

    formula, with_draw = lambda c: draw(c).watts(board), lambda c: power_features(features, draw(c), board)
    return _fit(
        kernels, PowerCoefficients(), formula, with_draw, full_clock_watts(runs, gpu, board), **FOR_POWER
    )


def _fit(
    kernels: Kernels, start: Any, formula: Callable, features: Callable, measured: Array, **trees: Any
) -> Fit:
    """From the coefficients, `formula` gives the target, and `features` the trees' table."""
    cases, shapes, levels = kernels.cases, shape_groups(kernels.cases), (kernels.family, kernels.config)
    coefficients, residual = fit_coefficients(lambda c: np.log(formula(c)), start, np.log(measured), *levels)
    table, families = features(found := coefficients.of(start, *levels)), members(cases.family)
    large = {name: rows for name, rows in families.items() if len(rows) >= LEAST_RUNS}
    examples = {name: (table[rows], residual[rows], shapes[rows]) for name, rows in large.items()}
    # A new config has only its family's coefficients, so its trees must also learn how configs differ.
    of_family = coefficients.of(start, kernels.family, np.full(len(cases), "?", object))
    new_table, as_new = features(of_family), np.log(measured / formula(of_family))
    for name, rows in large.items():
        if len(set(cases.config[rows := rows[:: 1 + len(rows) // _RUNS_FOR_NEW_CONFIGS]])) > 1:
            examples[f"{name} new"] = new_table[rows], as_new[rows], shapes[rows]
    forests = in_threads(lambda each: grown(*each, **trees), list(examples.values()))
    fit = Fit(
        kernels.gpu,
        coefficients,
        dict(zip(examples, forests, strict=True)),
        margins_by_family(residual, cases.family, shapes, NEW_CONFIG_MARGIN * (len(cases) < LEAST_RUNS)),
        {name: float(cases.cold[rows].mean()) for name, rows in families.items()},
        dict.fromkeys(look_up(cases.config, code_of, object), 0.0),
        max(covering(as_new), NEW_CONFIG_MARGIN),
    )
    if shapes.max() == 0:  # a tuner's configs differ in parameters that no formula here sees
        left = pd.Series(np.log(measured / formula(found)) - fit.correction(cases, table)[0])
        fit.offsets.update(left.groupby(cases.config).mean().to_dict())
    return fit
