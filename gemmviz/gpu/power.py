"""Measuring power: around any code, or in the shortest window that a steady load allows."""

import math
import threading
import time
import warnings
from typing import Protocol, Self

import numpy as np
import xarray as xr

from gemmviz.gpu.nvml import Sensor, wait_for_gpu
from gemmviz.gpu.power_readings import (
    AVERAGE_SPAN,
    LONGEST_PERIOD,
    NO_SENSOR,
    USUAL_PERIOD,
    Reading,
    counter_power,
    disagree,
    doubts,
    first_known,
    mean_power,
    read,
    update_period,
    updates,
    valid,
)
from gemmviz.problem import Row

SHORT_WINDOW = 0.15  # it ends at the first update of the sensor after this,
SHORT_WINDOW_CAP = 0.3  # or from here on, once the energy counter confirms a reading that has not changed
NEAR_LIMIT = 0.95  # of the power limit; there the board overshoots and then lowers its clock
LIMIT_SETTLING, LIMIT_WINDOW = 0.4, 1.2
RECOVERY = 0.6  # the longest wait for the power limit to let go of the clock afterwards
LONG_SETTLING = 1.0  # what a window of a given length leaves out, up to half of it
AVERAGE_WINDOW = 0.4  # after the average has settled, for a board with no instant reading
POLL_PERIOD = 0.002
SAMPLE_PERIOD = 0.01


class Load(Protocol):
    """Launches of one kernel, back to back."""

    def start(self) -> None:
        """Returns at once, and the launches go on by themselves."""

    def mark(self) -> None:
        """Restarts the timing."""

    def stop(self) -> float:
        """Drains the queue, and gives the seconds that a launch took since the mark or the start."""


class _Window:
    """A running load, and the readings since it began."""

    def __init__(self, sensor: Sensor, load: Load) -> None:
        self.sensor = sensor
        self.readings: list[Reading] = []
        load.start()
        self.start = time.perf_counter()

    def poll(self) -> Reading:
        began = time.perf_counter()
        self.readings.append(read(self.sensor, self.start))
        if (spare := began + POLL_PERIOD - time.perf_counter()) > 0:
            time.sleep(spare)
        return self.readings[-1]

    def hold(self, until: float) -> None:
        while self.poll().time < until:
            pass

    def hold_until_fresh(self) -> float:
        """Holds the load until the instant reading is of the load alone, and gives that reading.

        The first update may still cover the time before the load, so that takes a second one.
        """
        while True:
            now = self.poll().time
            watts = valid(self.readings, "power")[1]
            latest = float(watts[-1]) if len(watts) else math.nan
            changes = updates(self.readings, "power" if len(watts) else "average_power")
            if len(changes) > 1 and changes[-1] == now:
                return latest
            # A steady reading may not change at all. Then the energy counter vouches for it.
            counter = counter_power(self.readings)
            vouched = not math.isnan(counter) and not disagree(latest, counter)
            if now > 2 * LONGEST_PERIOD + USUAL_PERIOD or (now >= SHORT_WINDOW_CAP and vouched):
                return latest


def _recover(sensor: Sensor) -> None:
    """Otherwise the next measurement would run on the clock that this one lowered."""
    deadline = time.perf_counter() + RECOVERY
    while "power-cap" in sensor.throttles() and time.perf_counter() < deadline:
        time.sleep(SAMPLE_PERIOD)


def sustained_power(sensor: Sensor, load: Load, seconds: float | None = None) -> Row:
    """The schema's power variables for a steady load: over `seconds`, or as briefly as is accurate."""
    window = _Window(sensor, load)
    try:
        window.hold(SHORT_WINDOW)
        latest = window.hold_until_fresh()
        throttles, period = sensor.throttles(), update_period(window.readings)
        average_lag = AVERAGE_SPAN + period
        settled = end = 0.0
        if math.isnan(latest) and valid(window.readings, "average_power").size:
            settled, end = average_lag, max(seconds or 0, average_lag + AVERAGE_WINDOW)
        elif seconds is not None:
            settled, end = min(LONG_SETTLING, seconds / 2), seconds
        elif latest > NEAR_LIMIT * sensor.power_limit or "power-cap" in throttles:
            settled, end = LIMIT_SETTLING, LIMIT_WINDOW
        if end:
            delay = max(2 * period - settled, 0)  # for a slow sensor
            settled, end = settled + delay, max(end + delay, window.readings[-1].time)
            window.hold(settled)
            load.mark()
            window.hold(end)
            throttles |= sensor.throttles()
        clock, temperature = sensor.clock(), sensor.temperature()
    finally:
        launch_time = load.stop()
    _recover(sensor)
    readings = window.readings
    counter = counter_power(readings, settled)
    method, watts = first_known(
        instant=mean_power(readings, "power", settled) if end else latest,
        average=mean_power(readings, "average_power", average_lag),
        counter=counter,
    )
    return {
        "power": watts,
        "power_counter": counter,
        "power_time": launch_time,
        "power_window": readings[-1].time,
        "power_method": method,
        "clock": clock,
        "temperature": temperature,
        "throttle": ",".join(sorted(throttles)),
        "flags": ",".join(doubts(sensor, watts, counter)),
        "reason": NO_SENSOR if method == "none" else "",
    }


class PowerSampler:
    """Samples a GPU's power around a block of code. Needs a GPU.

    After the block it has `watts`, `joules`, `seconds` and the raw `trace`. `method` names the sensor behind
    them, `dropped` counts its bad samples, `flags` lists doubts, and `reason` explains a NaN.

    Parameters
    ----------
    uuid
        The GPU's UUID. By default it is CUDA's device 0.

    Examples
    --------
    >>> import time
    >>> with gv.PowerSampler() as sampler:
    ...     time.sleep(2)  # your work goes here
    >>> sampler.joules == sampler.watts * sampler.seconds > 0
    True
    """

    def __init__(self, uuid: str | None = None) -> None:
        self._sensor = Sensor(uuid)
        self._readings: list[Reading] = []
        self.watts = self.joules = self.seconds = math.nan
        self.method, self.dropped, self.flags, self.reason = "none", 0, "", "the block has not ended"

    def __enter__(self) -> Self:
        wait_for_gpu()
        self._error: Exception | None = None
        self._done = False
        self._readings = [read(self._sensor, 0)._replace(time=0.0)]
        self._start = time.perf_counter()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()
        return self

    def _sample(self) -> None:
        try:
            while not self._done:
                time.sleep(SAMPLE_PERIOD)
                self._readings.append(read(self._sensor, self._start))
        except Exception as error:  # raised in the caller's thread, where it is seen
            self._error = error

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                wait_for_gpu()  # launches return before their kernels end
        finally:
            self.seconds = time.perf_counter() - self._start
            self._done = True
            self._thread.join()
        if failure is None:
            if self._error:
                raise self._error
            self._summarise()

    def _summarise(self) -> None:
        readings = self._readings
        counter, period = counter_power(readings), update_period(readings)
        self.method, self.watts = first_known(
            instant=mean_power(readings, "power", period),
            counter=counter,
            average=mean_power(readings, "average_power", AVERAGE_SPAN + period),
        )
        never_updated = not any(len(updates(readings, source)) for source in Reading._fields[1:])
        too_short = self.seconds < (LONGEST_PERIOD if never_updated else 2 * period) or self.method == "none"
        if self.method == "none":
            self.method, self.watts = first_known(
                instant=mean_power(readings, "power"), average=mean_power(readings, "average_power")
            )
        self.joules = self.watts * self.seconds
        source = {"counter": "energy", "average": "average_power"}.get(self.method, "power")
        self.dropped = len(readings) - valid(readings, source).shape[1]
        self.reason = NO_SENSOR if self.method == "none" else ""
        flags = doubts(self._sensor, self.watts, counter)
        too_short = too_short and not self.reason
        self.flags = ",".join([*flags, "too-short"] if too_short else flags)
        if too_short:
            warnings.warn(
                f"The block took {self.seconds:.3g} s, too little for the power sensor to follow: "
                "repeat the work in a loop for two seconds.",
                stacklevel=3,
            )

    @property
    def trace(self) -> xr.Dataset:
        """The instant reading, the one-second average, and the counter's joules since the start."""
        times, power, average, energy = np.array(self._readings, float).reshape(-1, 4).T
        energy = energy - next((joules for joules in energy if not math.isnan(joules)), math.nan)
        columns = {"power": (power, "W"), "average_power": (average, "W"), "energy": (energy, "J")}
        return xr.Dataset(
            {name: ("time", values, {"units": unit}) for name, (values, unit) in columns.items()},
            coords={"time": ("time", times, {"units": "s"})},
            attrs={"gpu": self._sensor.name, "board": self._sensor.board, "driver": self._sensor.driver},
        )

    def __repr__(self) -> str:
        if self.reason:
            return f"PowerSampler(no power: {self.reason})"
        return (
            f"PowerSampler({self.watts:.1f} W, {self.joules:.4g} J in {self.seconds:.3g} s, "
            f"measured on {self._sensor.name})"
        )
