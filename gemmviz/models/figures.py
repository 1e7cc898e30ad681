"""A GPU's figures as the formulas read them, with guesses for those that are not known."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from statistics import median

import numpy as np

from gemmviz.devices import DEVICES, FIGURES, Device
from gemmviz.dtypes import DTYPES, PEAKS
from gemmviz.families import PARTS_PRODUCTS
from gemmviz.models.cases import Cases
from gemmviz.models.records import Array, look_up

# It starts off the fit of runs whose GPU is not known, and is never reported.
UNKNOWN_GPU = Device(
    "an unknown GPU", "8.0", 100, clock=1.6e9, bandwidth=1e12, l2_bytes=2**24, power_limit=1e4
)


def guessed_figures(gpu: Device) -> list[str]:
    lacked = {dtype.peak for dtype in DTYPES.values() if gpu.cc < dtype.capability}
    return [name for name in FIGURES if name not in lacked and math.isnan(getattr(gpu, name))]


def completed(gpu: Device | None) -> Device:
    """With each figure that is not known set to its relatives', for its number of SMs."""
    gpu = gpu or UNKNOWN_GPU
    for name in guessed_figures(gpu):  # the clock comes first
        gpu = replace(gpu, **{name: _in_proportion(gpu, name)})  # type: ignore[arg-type]
    return gpu


def _in_proportion(gpu: Device, name: str) -> float:
    def size(device: Device) -> float:
        return 1 if name == "clock" else device.sms * (device.clock if name in (*PEAKS, "power_limit") else 1)

    return _usual(gpu.capability, lambda other: getattr(other, name) / size(other)) * size(gpu)


def _usual(capability: str, figure: Callable[[Device], float]) -> float:
    """Among the listed GPUs of the compute capability, or else of the nearest."""
    known = [other for other in DEVICES.values() if not math.isnan(figure(other))]
    nearest = min(known, key=lambda other: abs(float(other.capability) - float(capability)))
    return median(figure(other) for other in known if other.capability == nearest.capability)


@lru_cache(maxsize=64)
def with_rates(gpu: Device, like: Device) -> Device:
    """The GPU's SMs and caches, at the other's clock, bandwidth and power."""
    peaks = {peak: getattr(like, peak) * (gpu.sms / like.sms) for peak in PEAKS}
    return replace(gpu, clock=like.clock, bandwidth=like.bandwidth, power_limit=like.power_limit, **peaks)


def peak_of(cases: Cases, gpu: Device) -> Array:
    """FLOP/s in each case's type. One with no listed peak gets that of the unit which multiplies it."""
    listed = look_up(cases.dtype, gpu.peak_flops)
    peak = np.where(np.isnan(listed), np.where(cases.tensor, gpu.fp16_flops, gpu.fp32_flops), listed)
    return np.where(cases.splits_floats, gpu.bf16_flops / PARTS_PRODUCTS, peak)


def rate_of(cases: Cases, gpu: Device) -> Array:
    """Multiply-adds of an SM in a cycle."""
    return peak_of(cases, gpu) / (2 * gpu.sms * gpu.clock)


def sms_of(cases: Cases, gpu: Device) -> Array:
    return np.where(cases.sm_partition > 0, cases.sm_partition, gpu.sms)


def least_time(cases: Cases, gpu: Device) -> Array:
    """No launch is faster than its arithmetic at the peak, or than the bytes that the L2 cannot hold."""
    if gpu.name == UNKNOWN_GPU.name:
        return np.full(len(cases), 1e-12)
    arithmetic = 2 * cases.work / peak_of(cases, gpu) * gpu.sms / sms_of(cases, gpu)
    moved = cases.footprint + np.where(cases.cold, cases.reads_c * cases.result_bytes, -gpu.l2_bytes)
    return np.maximum(arithmetic, moved / gpu.bandwidth)
