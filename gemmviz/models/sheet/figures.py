"""The figures that a data sheet lacks, from the listed GPUs that are most like it."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from gemmviz.devices import DEVICES, FIGURES, Device
from gemmviz.dtypes import DTYPES, PEAKS


def _relatives(gpu: Device) -> list[Device]:
    """The listed GPUs of its compute capability, or else of the nearest."""
    nearest = min(DEVICES.values(), key=lambda other: abs(float(other.capability) - float(gpu.capability)))
    return [other for other in DEVICES.values() if other.capability == nearest.capability]


def _usual(gpu: Device, figure: Callable[[Device], float]) -> float:
    known = [value for other in _relatives(gpu) if not math.isnan(value := figure(other))]
    return median(known) if known else math.nan


def unconstrained_watts(gpu: Device) -> float:
    """The power limit that boards of its generation usually have for so many SMs at that clock."""
    return _usual(gpu, lambda other: other.power_limit / (other.sms * other.clock)) * gpu.sms * gpu.clock


def guessed_figures(gpu: Device) -> list[str]:
    lacked = {dtype.peak for dtype in DTYPES.values() if gpu.cc < dtype.capability}
    return [name for name in FIGURES if name not in lacked and math.isnan(getattr(gpu, name))]


def completed(gpu: Device) -> Device:
    """With each figure that is not known set to its relatives', for its number of SMs."""
    for name in guessed_figures(gpu):  # the clock comes first
        if name == "clock":
            value = _usual(gpu, lambda other: other.clock)
        else:
            value = _in_proportion(gpu, name)
        gpu = replace(gpu, **{name: value})  # type: ignore[arg-type]
    return gpu


def _in_proportion(gpu: Device, name: str) -> float:
    def size(device: Device) -> float:
        return device.sms * (device.clock if name in (*PEAKS, "power_limit") else 1)

    return _usual(gpu, lambda other: getattr(other, name) / size(other)) * size(gpu)
