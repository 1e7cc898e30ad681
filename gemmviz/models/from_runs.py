"""The formulas' coefficients and trees, fitted to one GPU's runs."""

from typing import Any

import numpy as np

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, distinct, families, look_up, take
from gemmviz.models.estimator import LEAST_RUNS
from gemmviz.models.launch import with_starting_figures
from gemmviz.models.load import Array
from gemmviz.models.power import Board, PowerCoefficients, board_of, demand_of
from gemmviz.models.questions import KINDS, Kernels, ask_power, ask_time, by_kind, traced_answer
from gemmviz.models.stage import Answer, Question, Stage


class FromRuns:
    def __init__(self, cases: Columns, device: Device | None, idle_power: float) -> None:
        gpu, placed = with_starting_figures(device), device is not None
        # Repeats count once, unless they are all that there is to judge the error by.
        merged = distinct(cases)
        enough = all(_enough(merged, target) >= _enough(cases, target) for target in ("time", "power"))
        self.cases = cases = merged if enough else cases
        family = families(cases)
        self._families, self._cold_families = set(family), set(family[cases["cold"]])
        self.time_stages: dict[type, Stage[Any]] = {kind: Stage(kind.START) for kind in KINDS}
        self.power_stages = {kind: Stage(PowerCoefficients()) for kind in KINDS}
        for _, kernels in by_kind(cases, gpu, placed):
            self.time_stages[type(kernels)].fit(ask_time(kernels), np.log(kernels.cases["time"]))
        self.board: Board | None = None
        if _enough(cases, "power"):
            cases = take(cases, np.isfinite(cases["power"]))
            self.board = board_of(cases, gpu.power_limit, idle_power)
            for _, kernels in by_kind(cases, gpu, placed):
                timing = self.time_stages[type(kernels)].fitted.of(kernels.family, kernels.config)
                asked = ask_power(kernels, gpu, self.board, timing, kernels.cases["time"])
                self.power_stages[type(kernels)].fit(asked, np.log(demand_of(kernels.cases)))

    def covers(self, cases: Columns) -> Array:
        """Whether each case's family was run. A traced kernel needs only the time of a launch."""
        return look_up(families(cases), self._families.__contains__, bool) | ("profile" in cases)

    def covers_cold(self, cases: Columns) -> Array:
        return look_up(families(cases), self._cold_families.__contains__, bool) & ("profile" not in cases)

    def time(self, kernels: Kernels) -> Answer[Any]:
        return _answer(self.time_stages[type(kernels)], ask_time(kernels), "time")

    def power(self, kernels: Kernels, asked: Question[PowerCoefficients]) -> Answer[PowerCoefficients]:
        return _answer(self.power_stages[type(kernels)], asked, "power")


def _answer(stage: Stage[Any], asked: Question[Any], target: str) -> Answer[Any]:
    if "profile" in asked.cases:
        return traced_answer(asked, stage.fitted.of(asked.family, asked.config), target)
    return stage.answer(asked)


def _enough(cases: Columns, target: str) -> bool:
    return bool(np.isfinite(cases[target]).sum() >= LEAST_RUNS)
