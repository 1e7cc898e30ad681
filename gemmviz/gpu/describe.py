"""A live GPU, from its driver's answers. Nothing here imports CUDA."""

import math
from collections.abc import Callable
from dataclasses import replace

from gemmviz.devices import ARCHITECTURES, Architecture, Device, fp32_peak, listed_device
from gemmviz.dtypes import PEAKS


def describe_gpu(name: str, ask: Callable[[str], int]) -> Device:
    """`ask` gives a CU_DEVICE_ATTRIBUTE. The tensor cores' rates and the power limit come from the list."""
    cc = ask("COMPUTE_CAPABILITY_MAJOR"), ask("COMPUTE_CAPABILITY_MINOR")
    capability = "{}.{}".format(*cc)
    limits = None
    if capability not in ARCHITECTURES:
        limits = Architecture(
            threads_per_sm=ask("MAX_THREADS_PER_MULTIPROCESSOR"),
            blocks_per_sm=ask("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            shared_per_sm=ask("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
            shared_per_block=ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            shared_reserved=ask("RESERVED_SHARED_MEMORY_PER_BLOCK"),
        )
    sms, clock = ask("MULTIPROCESSOR_COUNT"), ask("CLOCK_RATE") * 1e3
    device = Device(
        name,
        capability,
        sms,
        clock=clock,
        fp32_flops=fp32_peak(cc, sms, clock),
        bandwidth=2 * ask("MEMORY_CLOCK_RATE") * 1e3 * ask("GLOBAL_MEMORY_BUS_WIDTH") / 8 or math.nan,
        l2_bytes=ask("L2_CACHE_SIZE"),
        limits=limits,
    )
    if listed := listed_device(name):
        untold = {*PEAKS, "power_limit"} - {"fp32_flops"}
        return replace(device, **{figure: getattr(listed, figure) for figure in untold})
    return device
