"""Arithmetic intensity, and the speed that a GPU's rated peak and bandwidth allow at that intensity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmviz.analysis.counts import parse_counts, plain
from gemmviz.analysis.traffic import least_bytes
from gemmviz.devices import Device, find_device
from gemmviz.problem import parse_dtype


@dataclass(frozen=True)
class Roofline:
    """Derived from rated figures."""

    intensity: Any  # FLOPs a byte
    ridge: float  # the intensity at which the two roofs meet
    attainable: Any  # FLOP/s
    time: Any  # no kernel that reads its operands from device memory is faster
    bound: Any  # "compute" or "memory"


def flops(m: Any, n: Any, k: Any) -> Any:
    return plain(2 * parse_counts("m", m) * parse_counts("n", n) * parse_counts("k", k))


def intensity(m: Any, n: Any, k: Any, dtype: str = "float32", beta: Any = 0.0) -> Any:
    """FLOPs for each byte, if every matrix crosses the memory bus just once."""
    return flops(m, n, k) / least_bytes(m, n, k, dtype, beta)


def roofline(gpu: str | Device, m: Any, n: Any, k: Any, dtype: str = "float32", beta: Any = 0.0) -> Roofline:
    device, dtype = find_device(gpu), parse_dtype(dtype)
    peak = device.peak_flops(dtype)
    if math.isnan(peak) or math.isnan(device.bandwidth):
        missing = f"{dtype} peak" if math.isnan(peak) else "bandwidth"
        raise ValueError(f"The {missing} of {device.name} is not known: give it with gemmviz.Device(...).")
    flops_per_byte = intensity(m, n, k, dtype, beta)
    attainable = np.minimum(peak, flops_per_byte * device.bandwidth)
    return Roofline(
        intensity=flops_per_byte,
        ridge=peak / device.bandwidth,
        attainable=plain(attainable),
        time=plain(flops(m, n, k) / attainable),
        bound=plain(np.where(attainable < peak, "memory", "compute")),
    )
