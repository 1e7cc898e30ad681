"""The formula for the time of cuBLAS, and of any other hidden kernel. See docs/reference/formulas.md."""

from dataclasses import dataclass

import numpy as np

from gemmviz.devices import Device
from gemmviz.models.busy import Times, smooth_maximum
from gemmviz.models.cases import Cases
from gemmviz.models.coefficients import prior
from gemmviz.models.library_load import LibraryLoad
from gemmviz.models.records import Array

_USUAL_CYCLE = 0.5e-9
_BY_CLOCK = 0.8  # the exponent of the cycle in the fixed times


@dataclass(frozen=True)
class LibraryCoefficients:
    """Each has a starting value, and then how far it may stray for a GPU, a family and a config."""

    # Weights of three views of the arithmetic's time, which add up.
    padded: Array = prior(0.5, 0.7, 0.35, 0.15)
    tiles: Array = prior(0.5, 0.7, 0.35, 0.15)
    large_tiles: Array = prior(0.02, 1, 0.5, 0.25)
    batched_large_tiles: Array = prior(0.1, 1, 1, 0.25)  # more, since batched kernels come in few sizes
    # Factors on the SMs' time.
    code: Array = prior(1.0, 0.02, 0.01, 0.05)
    foreign: Array = prior(1.0, 1, 1, 3)  # another kernel may be any number of times slower
    long_launches: Array = prior(0.02, 2)  # those of a hot board are slower in its own runs
    fast_units: Array = prior(0.03, 0.3)  # the faster the tensor cores, the less of their rate is reached
    wide_fp32: Array = prior(1.3, 0.02)
    feed: Array = prior(0.7, 0.7, 0.25, 0.15)
    stores: Array = prior(0.03, 1, 0.35, 0.25)
    unaligned: Array = prior(1.5, 0.5, 0.05, 0.25)
    odd: Array = prior(1.6, 0.5, 0.05, 0.25)
    split_lines: Array = prior(1.04, 0.1, 0.01, 0.02)
    vector: Array = prior(0.1, 1, 0.15, 0.25)
    # A memory's time over its rated time.
    l2: Array = prior(2.0, 0.5, 0.15, 0.15)
    dram: Array = prior(1.1, 0.1, 0.01, 0.05)
    writes: Array = prior(1.1, 0.3, 0.025, 0.1)
    cold_writes: Array = prior(0.3, 0.7, 0.05, 0.25)  # of results that would fit in the L2
    rereads: Array = prior(0.5, 0.7, 0.05, 0.25)
    unaligned_results: Array = prior(0.5, 0.7, 0.05, 0.25)
    overlap: Array = prior(2.0, 0.5, 0.15, 0.1)  # less one, the exponent of the smooth maximum
    unhidden_results: Array = prior(0.3, 0.7, 0.35, 0.25)
    # Seconds, at 2 GHz. A graph launches in microseconds, and a framework in tens of them.
    launch: Array = prior(2e-6, 2.5, 0.05, 0.25)
    long_k: Array = prior(2e-6, 0.7, 0.35, 0.25)  # to fill the pipeline, as k grows to some thousands
    summing: Array = prior(1e-6, 0.7, 0.35, 0.25)
    cold_start: Array = prior(5e-7, 0.7, 0.05, 0.25)
    step: Array = prior(1e-7, 0.7, 0.35, 0.25)  # the least for a block's step along k
    cold_step: Array = prior(5e-8, 0.7, 0.35, 0.25)
    block: Array = prior(1e-7, 1, 0.5, 0.25)
    # Finding the scale of a BF16 A, and casting it to FP8.
    quantising_start: Array = prior(1e-5, 0.3, config=0.15)  # seconds
    quantising_cycles: Array = prior(0.3, 1, config=0.15)  # of an SM, for an element
    quantising_bytes: Array = prior(5.0, 0.5, config=0.15)


class Parts:
    """Seconds, before they overlap."""

    def __init__(self, x: LibraryLoad, c: LibraryCoefficients) -> None:
        latency, large_tiles = (x.cycle / _USUAL_CYCLE) ** _BY_CLOCK, np.minimum(x.large_tiles, 4 * x.tiles)
        arithmetic = c.padded * x.padded + c.tiles * x.tiles + c.large_tiles * large_tiles
        arithmetic += c.batched_large_tiles * x.batched * np.maximum(large_tiles - x.tiles, 0)
        arithmetic *= np.where(x.wide_fp32, c.wide_fp32, 1 + c.fast_units * x.tensor_bytes)
        aligned = np.hypot(arithmetic, c.feed * x.feed)
        # Narrow loads are as slow on any SM, so they cost least where the tensor cores are slow too.
        narrow = np.hypot(x.tiles * x.tensor_bytes, x.feed * x.sharing / 2) * np.where(x.odd, c.odd, 1)
        loop = np.hypot(aligned, x.unaligned * c.unaligned * narrow)
        loop *= np.where(x.split_lines, c.split_lines, 1)
        ends = (c.stores * x.stores + c.block * latency * x.rounds) / x.sharing  # such kernels overlap these
        code = c.code * np.where(x.foreign, c.foreign, 1)
        self.sms = code * (loop * np.where(x.vector, c.vector, 1) + ends)
        self.sms *= 1 + c.long_launches * x.arithmetic / (x.arithmetic + 1e-3)
        self.misalignment = loop / aligned  # the factor in it for narrow loads

        written = x.results * (c.writes + c.unaligned_results * x.unaligned_results)
        written *= np.maximum(x.overflow, np.minimum(c.cold_writes, 1) * x.missed)
        self.l2, self.dram = c.l2 * x.l2, c.dram * x.missed * x.operands + written + c.rereads * x.rereads
        self.unhidden, self.sharpness = c.unhidden_results * written, 1 + c.overlap
        self.waits = (c.step + c.cold_step * x.missed) * latency * x.steps
        start = c.launch + c.long_k * x.k / (x.k + 2048) + c.summing * x.split + c.cold_start * x.missed
        self.launch = start * latency

    def times(self) -> Times:
        core = smooth_maximum([self.waits, self.sms, self.l2], self.sharpness)
        running = smooth_maximum([core, self.dram], self.sharpness) + self.unhidden
        return Times(self.launch + running, self.launch + core, self.launch)


def quantising_time(cases: Cases, gpu: Device, c: LibraryCoefficients) -> Array:
    elements = cases.batch * cases.m * cases.k
    on_sms, past_the_l2 = elements / (gpu.sms * gpu.clock), elements / (1 + gpu.l2_bytes / (3 * elements))
    in_dram = c.quantising_bytes * past_the_l2 / gpu.bandwidth
    return c.quantising_start + np.hypot(c.quantising_cycles * on_sms, in_dram)
