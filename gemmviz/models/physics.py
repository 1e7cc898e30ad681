"""The default model: formulas for time and power with fitted coefficients, corrected by trees."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, distinct, families, look_up, shape_groups, take
from gemmviz.models.catalogue import code_of
from gemmviz.models.coefficients import Terms, fit_coefficients
from gemmviz.models.estimator import LEAST_RUNS, Groups
from gemmviz.models.intervals import Margins, covering
from gemmviz.models.launch import launch_of, with_starting_figures
from gemmviz.models.power import log_power, power_terms
from gemmviz.models.timing import FIRM_TERMS, bound, geometry, log_time, time_terms, waves_of
from gemmviz.models.trees import Correction

# How far a coefficient's log may stray: the GPU's from 0, a family's from the GPU's, a config's from that.
SPREADS = {"time": (0.7, 0.7, 0.25), "power": (0.5, 0.3, 0.1)}
FIRM_SPREADS = (0.15, 0.15, 0.05)
LAUNCH_SPREAD = 2.5  # a graph launches in microseconds, and a framework in tens of them
NEW_CONFIG_MARGIN = 0.15  # the least, in logs, for a config that has no runs
NEW_FAMILY_MARGIN = 0.7

_LOGGED: tuple[str, ...] = (
    "m",
    "n",
    "k",
    "tile_m",
    "tile_n",
    "tile_k",
    "warps",
    "split_k",
    "steps",
    "blocks",
    "down",
    "across",
)
_LOGGED += ("a_alignment", "b_alignment", "c_alignment", "least_alignment", "footprint", "work", "overhang")
_PLAIN = ("a_transposed", "b_transposed", "reads_c", "stages", "pad", "resident_warps", "busy_sms")


class Physics:
    groups: Groups = {
        "problem size": ("work", "m", "n", "k", "footprint"),
        "tiles and waves": (
            *("busiest_share", "sm_warps", "busy_sms", "overhang", "blocks", "down", "across", "steps"),
            *("tile_m", "tile_n", "tile_k", "warps", "split_k", "ends", "launch"),
        ),
        "occupancy": ("resident_warps",),
        "shared memory": ("shared", "shared_energy", "stages", "pad"),
        "global memory": (
            *("loads", "wait", "memory", "serial", "memory_overlap", "global_energy", "reads_c"),
            *("a_transposed", "b_transposed", "a_alignment", "b_alignment", "c_alignment", "least_alignment"),
        ),
        "instructions": (
            *(
                "compute",
                "chain",
                "even",
                "pace",
                "slowdown",
                "onset",
                "overlap",
                "arithmetic_energy",
                "awake",
                "active",
            ),
            *("family", "time_offset", "power_offset"),
        ),
    }

    def __init__(self, cases: Columns, device: Device | None, idle_power: float) -> None:
        self._device, self._gpu = device, with_starting_figures(device)
        # Repeats count once, unless they are all that there is to judge the error by.
        merged = distinct(cases)
        enough = [_enough(merged, target) >= _enough(cases, target) for target in SPREADS]
        cases = merged if all(enough) else cases
        powered = np.isfinite(cases["power"])
        self.has_power = _enough(cases, "power")
        self._stages: dict[str, _Stage] = {}
        launch, x = self._describe(cases)
        terms = time_terms(launch, self._gpu)
        self._stages["time"] = _Stage("time", log_time, terms, x, cases)
        if self.has_power:
            watts = cases["power"][powered]
            rated = self._gpu.power_limit if self._gpu.power_limit > 0 else 1.25 * watts.max()
            self._limit = max(rated, np.quantile(watts, 0.99))
            self._idle = min(idle_power, watts.min()) if idle_power > 0 else 0.7 * watts.min()
            x = take(x | self._stages["time"].inputs(terms, x, cases), powered)
            x["seconds"] = cases["time"][powered]
            terms = self._power_terms(time_terms(take(launch, powered), self._gpu), take(launch, powered))
            self._stages["power"] = _Stage(
                "power", partial(log_power, limit=self._limit), terms, x, take(cases, powered)
            )

    def _power_terms(self, terms: Terms, launch: Columns) -> Terms:
        return power_terms(terms, launch, self._gpu, self._idle, self._limit)

    def _describe(self, cases: Columns) -> tuple[Columns, Columns]:
        c = launch_of(cases, self._device)
        x = geometry(c, self._gpu) | {
            "family": families(cases),
            "least_alignment": np.minimum(c["a_alignment"], c["b_alignment"]),
            "footprint": (c["m"] * c["k"] + c["k"] * c["n"] + c["m"] * c["n"]) * c["item"],
            "overhang": c["down"] * c["tile_m"] * c["across"] * c["tile_n"] / (c["m"] * c["n"]),
        }
        return c, x | {name: c[name] for name in (*_LOGGED, *_PLAIN) if name not in x}

    def inputs(self, cases: Columns) -> Columns:
        launch, x = self._describe(cases)
        terms = time_terms(launch, self._gpu)
        x |= self._stages["time"].inputs(terms, x, cases)
        if self.has_power:
            x |= self._stages["power"].inputs(self._power_terms(terms, launch), x, cases)
        return x

    def logs(self, inputs: Columns, power: bool) -> Columns:
        found = self._stages["time"].respond(inputs)
        if power:
            found |= self._stages["power"].respond(inputs | {"seconds": np.exp(found["time"])})
            found["power"] = np.clip(found["power"], np.log(self._idle), np.log(self._limit))
        return found

    def estimate(self, cases: Columns) -> Columns:
        x = self.inputs(cases)
        found = self.logs(x, self.has_power)
        for target, stage in self._stages.items():
            found[f"{target}_margin"] = stage.margin(x["family"], cases, found.pop(f"{target}_doubt"))
        return found | {"bound": bound(x)}


class _Stage:
    """One target: its formula's coefficients, the trees for what is left, and the margins."""

    def __init__(self, target: str, formula: Any, terms: Terms, x: Columns, cases: Columns) -> None:
        self._target, self._formula = target, formula
        measured, family, code = np.log(cases[target]), x["family"], _codes(cases)
        self._families = {name: number for number, name in enumerate(sorted(set(family)))}
        self._codes = set(code)
        names = [name for parts in terms.values() for name in parts]
        firm = [name in FIRM_TERMS or name.startswith(("form", "idle")) for name in names]
        spreads = np.array([FIRM_SPREADS if is_firm else SPREADS[target] for is_firm in firm]).T
        spreads[0, np.equal(names, "launch")] = LAUNCH_SPREAD
        self._coefficients, residual = fit_coefficients(formula, terms, x, measured, family, code, spreads)

        self._offsets: dict[str, float] = {}
        as_new = formula(x | self._coefficients.quantities(terms, family, np.full(len(code), None)))
        x = x | self.inputs(terms, x, cases)
        shapes = shape_groups(cases)
        groups = shapes if shapes.max() >= LEAST_RUNS else np.arange(len(shapes))
        self._correction = Correction(self._features(x, formula(x)), residual, groups)
        self._margins = Margins(self._correction.unseen_residual, family, self._correction.unseen_doubt)
        self._new_config_margin = max(covering(measured - as_new), NEW_CONFIG_MARGIN)
        if shapes.max() == 0:  # a tuner's configs differ in parameters that no formula here sees
            left = pd.Series(measured - self.respond(x)[target])
            self._offsets = {str(name): mean for name, mean in left.groupby(cases["config"]).mean().items()}

    def inputs(self, terms: Terms, x: Columns, cases: Columns) -> Columns:
        offset = look_up(cases["config"], lambda name: self._offsets.get(name, 0.0))
        quantities = self._coefficients.quantities(terms, x["family"], _codes(cases))
        return quantities | {f"{self._target}_offset": offset}

    def _features(self, x: Columns, analytic: Any) -> Any:
        full, last = waves_of(x)
        seconds = x["seconds"] if self._target == "power" else np.exp(analytic)
        sm_work = x["work"] * x["busiest_share"] / seconds
        wave_work = sm_work * (full + 1) / x["sm_warps"]
        columns = [
            *(np.log(x[name]) for name in _LOGGED),
            *(x[name] for name in _PLAIN),
            analytic,
            np.log(x["sm_warps"] / x["resident_warps"]),
            np.log(x["busiest_share"] / x["overhang"]),
            last / x["resident_warps"],
            *(sm_work * x[name] for name in ("compute", "shared", "loads")),
            *(wave_work * x[name] for name in ("chain", "wait", "ends")),
            *(x["work"] / seconds * x[name] for name in ("memory", "serial")),
        ]
        number = look_up(x["family"], lambda name: self._families.get(name, -1))
        return np.array([*columns, *(number == own for own in self._families.values())], np.float32).T

    def respond(self, x: Columns) -> Columns:
        analytic = self._formula(x)
        correction, doubt = self._correction(self._features(x, analytic))
        total = analytic + correction + x[f"{self._target}_offset"]
        return {self._target: total, f"{self._target}_doubt": doubt}

    def margin(self, family: Any, cases: Columns, doubt: Any) -> Any:
        new_config = look_up(_codes(cases), lambda code: code not in self._codes) * self._new_config_margin
        new_family = look_up(family, lambda name: name not in self._families) * NEW_FAMILY_MARGIN
        return np.hypot(self._margins(family, doubt), np.maximum(new_config, new_family))


def _enough(cases: Columns, target: str) -> bool:
    return bool(np.isfinite(cases[target]).sum() >= LEAST_RUNS)


def _codes(cases: Columns) -> Any:
    return look_up(cases["config"], code_of, object)
