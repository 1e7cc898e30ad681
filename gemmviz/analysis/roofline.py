"""Arithmetic intensity, and the speed that a GPU's rated peak and bandwidth allow at that intensity."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gemmviz.analysis.counts import Broadcast, parse_counts, plain
from gemmviz.analysis.traffic import least_bytes
from gemmviz.devices import Device, find_device
from gemmviz.dtypes import parse_dtype
from gemmviz.families import peak_flops


@dataclass(frozen=True)
class Roofline:
    """Derived from rated figures."""

    intensity: Broadcast  # FLOPs a byte
    ridge: float  # the intensity at which the two roofs meet
    attainable: Broadcast  # FLOP/s
    time: Broadcast  # no kernel that reads its operands from device memory is faster
    bound: Broadcast  # "compute" or "memory"


def flops(m: ArrayLike, n: ArrayLike, k: ArrayLike) -> Broadcast:
    return plain(2 * parse_counts("m", m) * parse_counts("n", n) * parse_counts("k", k))


def intensity(
    m: ArrayLike, n: ArrayLike, k: ArrayLike, dtype: str = "float32", beta: ArrayLike = 0.0
) -> Broadcast:
    """FLOPs for each byte, if every matrix crosses the memory bus just once."""
    return flops(m, n, k) / least_bytes(m, n, k, dtype, beta)


def roofline(
    gpu: str | Device,
    m: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    dtype: str = "float32",
    beta: ArrayLike = 0.0,
    kernel: str = "",
) -> Roofline:
    """Derives a product's arithmetic intensity, and the speed that the GPU's rated figures allow it.

    Parameters
    ----------
    gpu
        A listed GPU's name, or a `Device`.
    m, n, k
        The sizes. C is m×n, and the sum runs over k.
    dtype
        The number type, such as "float16".
    beta
        Unless it is 0, C is read as well as written.
    kernel
        A family's name. Only "bf16x6" matters: its compute roof is a sixth of the bfloat16 peak.

    Examples
    --------
    >>> from gemmviz.analysis.roofline import roofline
    >>> roofline("H200", 4096, 4096, [8, 4096]).bound.tolist()
    ['memory', 'compute']
    """
    device, dtype = find_device(gpu), parse_dtype(dtype)
    peak = peak_flops(device, dtype, kernel)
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
