"""From raw sensor readings to watts. Each of NVML's three sources lags the load in its own way."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemmviz.gpu.nvml import Sensor

# The sensors change every 0.1 s on Hopper. No document promises that, so `update_period` finds it.
USUAL_PERIOD, LONGEST_PERIOD = 0.1, 1.0
AVERAGE_SPAN = 1.0  # the average remembers this long, and then lags by a period
MOST_OVERSHOOT = 1.25  # of the power limit; a reading past this is a faulty sensor's
DISAGREEMENT = 0.2  # between the counter and the samples, as a share of the larger
NO_SENSOR = "the GPU gave neither power readings nor steps of its energy counter"


class Reading(NamedTuple):
    time: float
    power: float
    average_power: float
    energy: float


def read(sensor: Sensor, start: float) -> Reading:
    energy = sensor.energy()  # the slow read goes first, so that the time fits all three
    return Reading(time.perf_counter() - start, sensor.instant_power(), sensor.average_power(), energy)


def valid(readings: Sequence[Reading], source: str, since: float = -math.inf) -> np.ndarray:
    """Two rows: the times and the values of one source's good readings."""
    pairs = np.array([(r.time, getattr(r, source)) for r in readings if r.time >= since]).reshape(-1, 2)
    return pairs[~np.isnan(pairs[:, 1])].T


def updates(readings: Sequence[Reading], source: str) -> np.ndarray:
    """The times at which a source's value changed."""
    times, values = valid(readings, source)
    return times[1:][np.diff(values) != 0]


def update_period(readings: Sequence[Reading]) -> float:
    """By the first source that changed twice, or else at least the wait for the only change."""
    each = [updates(readings, source) for source in ("power", "average_power", "energy")]
    for times in each:
        if len(times) > 1:
            return max(float(np.median(np.diff(times))), USUAL_PERIOD)
    return max([USUAL_PERIOD, *(float(times[0]) for times in each if len(times))])


def disagree(watts: float, counter_watts: float) -> bool:
    return abs(watts - counter_watts) > DISAGREEMENT * max(watts, counter_watts)


def mean_power(readings: Sequence[Reading], source: str, since: float = -math.inf) -> float:
    """Weighted by time, since a busy Python delays some readings."""
    times, watts = valid(readings, source, since)
    if len(times) and times[-1] > times[0]:
        return float(np.trapezoid(watts, times) / (times[-1] - times[0]))
    return float(watts[0]) if len(watts) else math.nan


def counter_power(readings: Sequence[Reading], since: float = -math.inf) -> float:
    """Between the counter's own steps: end minus start would be off by up to a whole step."""
    times, joules = valid(readings, "energy", since)
    changes = np.diff(joules)
    steps = np.flatnonzero(changes) + 1
    if len(steps) < 2 or (changes < 0).any():
        return math.nan
    moments = (times[steps] + times[steps - 1]) / 2
    return float((joules[steps[-1]] - joules[steps[0]]) / (moments[-1] - moments[0]))


def first_known(**watts_by_method: float) -> tuple[str, float]:
    return next(((m, w) for m, w in watts_by_method.items() if not math.isnan(w)), ("none", math.nan))


def doubts(sensor: Sensor, watts: float, counter_watts: float) -> list[str]:
    flags = []
    if disagree(watts, counter_watts):
        flags.append("sensors-disagree")
    if watts > MOST_OVERSHOOT * sensor.power_limit:
        flags.append("over-limit")
    if sensor.partitioned:
        flags.append("whole-board")
    return flags
