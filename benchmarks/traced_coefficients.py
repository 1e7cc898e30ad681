"""Fits the coefficients of traced kernels to the students' runs, and writes gemmviz/models/traced.json.

    python benchmarks/traced_coefficients.py

It prints the errors with each style left out in turn. It needs no GPU.
"""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
from trace_counts import trace_all

import gemmviz as gv
from gemmviz.models.cases import take
from gemmviz.models.coefficients import fit_coefficients
from gemmviz.models.intervals import covering
from gemmviz.models.known import KnownKernels
from gemmviz.models.launch import on_gpu
from gemmviz.models.physics import TRACED_FILE
from gemmviz.models.power import demand_of
from gemmviz.models.traced import traced_case


def cases_from(traced, model):
    each = [traced_case(trace, model._catalogue, model.device, "warm") for trace in traced.trace]
    cases = {name: np.concatenate([case[name] for case in each]) for name in each[0]}
    runs = pd.DataFrame(list(traced.row))
    cases |= {"time": runs.time.values, "power": runs.power.values, "sustained_time": runs.power_time.values}
    return on_gpu(cases | {"style": traced["style"].to_numpy(object)}, model.device)


class Fits:
    """Both start from the teaching rungs' coefficients, whose runs alone can tell the time of a launch."""

    def __init__(self, model):
        self.physics, self.gpu = model._estimator, model.device
        self.time, self.power = (
            stage[KnownKernels].fitted.of_family("plain")
            for stage in (self.physics._time, self.physics._power)
        )

    def formula(self, target, cases):
        kernels = KnownKernels(cases, self.gpu, True)
        if target == "power":
            return self.physics._ask_power(kernels, self.time, cases["time"]).formula
        launch = {name: np.full(1, getattr(self.time, name)) for name in ("launch", "second_launch")}
        return lambda c: kernels.log_time(replace(c, **launch))

    def fit(self, target, cases):
        same = np.full(len(cases["m"]), "", object)
        fitted, _ = fit_coefficients(
            self.formula(target, cases), getattr(self, target), measured(target, cases), same, same
        )
        return fitted.of_family("")

    def left_out(self, target, cases):
        """The errors in logs, with each style left out in turn."""
        errors = np.zeros(len(cases["m"]))
        for style in set(cases["style"]):
            own = cases["style"] == style
            coefficients = self.fit(target, take(cases, ~own))
            errors[own] = self.formula(target, take(cases, own))(coefficients) - measured(
                target, take(cases, own)
            )
        return errors


def measured(target, cases):
    return np.log(cases["time"] if target == "time" else demand_of(cases))


def report(title, errors, styles):
    percent = pd.Series(100 * np.abs(np.expm1(errors)))
    print(f"{title}: median {percent.median():.1f}%, mean {percent.mean():.1f}%")
    print(percent.groupby(styles).mean().round(1).to_dict())


def main():
    model, traced = gv.model_for("H200"), trace_all()
    traced = traced[~pd.DataFrame(list(traced.row)).duplicated(["config", "m"]).to_numpy()]
    fits, cases, stored = Fits(model), cases_from(traced, model), {}
    for target in ("time", "power"):
        known = take(cases, np.isfinite(cases[target]))
        students = known["style"] != "rungs"
        errors = fits.left_out(target, known)[students]
        report(f"{target.capitalize()}, each style left out", errors, known["style"][students])
        coefficients = {
            name: float(f"{value:.4g}")
            for name, value in vars(fits.fit(target, known)).items()
            if "launch" not in name
        }
        stored[target] = {"margin": round(covering(errors), 3), "coefficients": coefficients}
    TRACED_FILE.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
