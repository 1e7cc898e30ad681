"""What a right kernel is worth: its predicted time and energy, its place on the ladder, and its limit."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from gemmviz.checker.profiling import LaunchTrace
from gemmviz.checker.profiling.trace import MACHINE_CODE, SOURCE
from gemmviz.configs import parse_config
from gemmviz.course.exercise import Exercise
from gemmviz.datasets.storage import load
from gemmviz.models import model_for
from gemmviz.models.model import predict_trace
from gemmviz.views.words import digits, quantity, shape_name

GPU, LADDER = "H200", ("naive", "coalesced", "tiled-16", "register", "pipelined", "cublas")
START, SOLUTION, YOURS = "the lesson's start", "our solution", "yours"
TIMES_FILE = Path(__file__).with_name("times.json")  # of each start and solution, predicted by `make fits`
_COUNTS = {MACHINE_CODE: "from its machine code", SOURCE: "estimated from its source, so it gets no rank"}
_BUSY_ENOUGH = 0.5  # of the launch: when no unit works for this long, the kernel mostly waits
_LIMITS = {
    "instructions": "starting them keeps the SMs busier than anything else does",
    "shared memory": "reading and writing it keeps the SMs busier than anything else does",
    "global memory": "reading and writing it keeps the GPU busier than anything else does",
    "waiting": "no part of the GPU has work for even half of the time",
}
_COSTS = {
    "instructions": "instructions",
    "shared memory": "shared_wavefronts",
    "global memory": "global_wavefronts",
}


class Rung(NamedTuple):
    name: str
    predicted: float
    measured: float | None = None


@dataclass(frozen=True)
class Speed:
    """Predicted for the H200, in seconds and joules."""

    exercise: Any
    time: float
    time_low: float
    time_high: float
    energy: float
    limit: str
    counted_from: str  # "machine code", or "source" for an estimate
    costliest: str  # the line that adds most to that limit, if one does

    @property
    def speedup(self) -> float:
        """Over the lesson's start. A lecturer's exercise has none, and is compared with `naive`."""
        rungs = _rungs(self.exercise, self.counted_from)
        return rungs.get(START, rungs["naive"]).predicted / self.time

    @property
    def ladder(self) -> list[Rung]:
        """Slowest first. Yours wins a tie, in the six digits that are stored."""
        others = _rungs(self.exercise, self.counted_from).values()
        return sorted([*others, Rung(YOURS, self.time)], key=lambda rung: -float(f"{rung.predicted:.6g}"))

    def __str__(self) -> str:
        exercise, ours = self.exercise, _rungs(self.exercise, self.counted_from).get(SOLUTION)
        stored = {"nn": "", "nt": ", with B stored transposed"}.get(
            exercise.layout, f", in {exercise.layout}"
        )
        rivals = f"{START}, and {ours.predicted / self.time:.0%} of {SOLUTION}'s" if ours else "naive's"
        limit = f"What limits it now is {self.limit}: {_LIMITS[self.limit]}."
        return "\n".join(
            [
                f"Predicted for an {GPU} at m×n×k = {shape_name(exercise.timed)}{stored}:",
                f"  time    {quantity(self.time, 's')} "
                f"(90% interval: {quantity(self.time_low, 's')} to {quantity(self.time_high, 's')})",
                f"  energy  {quantity(self.energy, 'J')}",
                f"  speed   {digits(self.speedup)} times {rivals}",
                f"  counts  {_COUNTS[self.counted_from]}",
                "",
                *self._ladder_lines(),
                "",
                textwrap.fill(limit, 100),
                self.costliest,
            ]
        ).rstrip()

    def _ladder_lines(self) -> Iterator[str]:
        yield f"{'The ladder':<22}{'predicted':>10}{'measured':>10}"
        for rung in self.ladder:
            mark = "▶" if rung.name == YOURS else " "
            measured = quantity(rung.measured, "s") if rung.measured else ""
            yield f"{mark} {rung.name:<20}{quantity(rung.predicted, 's'):>10}{measured:>10}".rstrip()


def predict_speed(exercise: Exercise, trace: LaunchTrace) -> Speed:
    """`trace` is of a launch at the exercise's timed shape and layout."""
    found = predict_trace(model_for(GPU), trace)
    limit, costliest = limit_of(found), ""
    if limit in _COSTS:
        line = trace.lines.loc[trace.lines[_COSTS[limit]].idxmax()]
        costliest = f"The largest part of that comes from line {line.line}:\n  > {line.source}"
    time, low, high, energy = (found[name].item() for name in ("time", "time_low", "time_high", "energy"))
    return Speed(exercise, time, low, high, energy, limit, trace.counted_from, costliest)


def limit_of(launch: xr.Dataset) -> str:
    """From the share of the launch for which each unit is busy. Both memories take turns in the L1 pipe."""
    issue, shared, global_, l2, dram = (
        launch[f"{unit}_busy"].item() for unit in ("issue", "shared", "global", "l2", "dram")
    )
    pipe = shared + global_
    shares = {
        "instructions": issue,
        "shared memory": pipe if shared > global_ else 0,
        "global memory": max(pipe if shared <= global_ else 0, l2, dram),
        "waiting": _BUSY_ENOUGH,
    }
    return max(shares, key=shares.__getitem__)


@cache
def _rungs(exercise: Any, counted_from: str) -> dict[str, Rung]:
    (m, n, k), model = exercise.timed, model_for(GPU)
    rows = load("h200-course")
    here = (rows.m == m) & (rows.n == n) & (rows.k == k) & (rows.layout == exercise.layout)
    measured = dict(zip(rows.config.values[here], rows.time.values[here].tolist(), strict=True))
    times = model.predict(m, n, k, list(LADDER), layout=exercise.layout).time.values.tolist()
    rungs = [
        Rung(name, time, measured.get(parse_config(name).name))
        for name, time in zip(LADDER, times, strict=True)
    ]
    predicted = json.loads(TIMES_FILE.read_bytes())[counted_from]
    for name, prefix in ((START, "start-"), (SOLUTION, "solution-")):
        if (row := exercise.name.replace("exercise_", prefix)) in predicted.keys() & measured.keys():
            rungs.append(Rung(name, predicted[row], measured[row]))
    return {rung.name: rung for rung in rungs}
