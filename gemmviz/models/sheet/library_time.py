"""One formula for cuBLAS's time on every GPU."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gemmviz.models.busy import smooth_maximum
from gemmviz.models.load import Array
from gemmviz.models.sheet.library_demand import Demand

PARTS = ("fixed", "sms", "memory", "quantising")  # each has its own trees
_USUAL_CYCLE = 0.5e-9
_LEAST_DRAW = 0.7  # of the usual limit: no board is rated for far more than a busy chip draws


def about(start: float, spread: float, by_unit: float = 0) -> Any:
    """A starting value, the standard deviation of its log, and that of each of UNITS from the others."""
    return field(default=start, metadata={"spread": spread, "by_unit": by_unit})


@dataclass(frozen=True)
class SheetCoefficients:
    # Weights of three views of the arithmetic's time, which add up.
    padded: Array = about(0.5, 0.7, 0.7)
    tiles: Array = about(0.5, 0.7, 0.7)
    large_tiles: Array = about(0.02, 1, 1)
    batched_large_tiles: Array = about(0.1, 1, 3)  # more, since batched kernels come in few sizes
    # Factors on the SMs' time.
    fast_units: Array = about(0.03, 0.3)  # the faster the tensor cores, the less of their rate is reached
    wide_fp32: Array = about(1.4, 0.02)
    feed: Array = about(0.7, 0.7, 0.5)
    stores: Array = about(0.03, 1, 0.7)
    unaligned: Array = about(3.0, 0.5)
    odd: Array = about(1.6, 0.5)
    split_lines: Array = about(1.04, 0.1)
    vector: Array = about(0.1, 1)
    # The power limit.
    draw: Array = about(2.1, 0.1, 0.05)  # nanojoules of a busy SM in a cycle
    draw_by_rate: Array = about(0.45, 0.1)  # the exponent of `tensor_bytes` in that
    draw_by_process: Array = about(0.7, 0.1)  # and of `process`
    narrow_draw: Array = about(0.6, 0.05)  # its share with 64 FP32 lanes
    wide_draw: Array = about(0.75, 0.05)  # and with 128
    throttling: Array = about(0.9, 0.01)  # the exponent of the draw over the limit in the time
    onset: Array = about(1e-4, 1)  # seconds of a launch at which half of that shows
    # A memory's time over its rated time.
    l2: Array = about(2.0, 0.5, 0.3)
    dram: Array = about(1.1, 0.1)
    writes: Array = about(1.1, 0.3)
    cold_writes: Array = about(0.3, 0.7)  # of results that would fit in the L2
    rereads: Array = about(0.5, 0.7)
    unaligned_results: Array = about(0.5, 0.7)
    overlap: Array = about(2.0, 0.5, 0.3)  # less one, the exponent of the smooth maximum
    unhidden_results: Array = about(0.3, 0.7, 0.7)
    # Seconds, at 2 GHz.
    launch: Array = about(2e-6, 0.3)
    long_k: Array = about(2e-6, 0.7, 0.7)
    summing: Array = about(1e-6, 0.7, 0.7)
    cold_start: Array = about(5e-7, 0.7)
    step: Array = about(1e-7, 0.7, 0.7)
    cold_step: Array = about(5e-8, 0.7, 0.7)
    block: Array = about(1e-7, 1, 1)
    by_clock: Array = about(0.8, 0.3)  # the exponent of the cycle in these
    # Finding the scale of a BF16 A, and casting it to FP8.
    quantising_start: Array = about(1e-5, 0.3)  # seconds
    quantising_cycles: Array = about(0.3, 1)  # of an SM, for an element
    quantising_bytes: Array = about(5.0, 0.5)


@dataclass(frozen=True)
class Times:
    """Seconds, before they overlap."""

    launch: Array
    waits: Array
    sms: Array  # at the full clock
    misalignment: Array  # the factor in it for narrow loads
    slowdown: Array  # the factor that the power limit puts on it
    memory: Array
    unhidden: Array
    quantising: Array
    sharpness: Array

    def log_time(self, logs: Array | None = None) -> Array:
        """`logs` has the trees' correction of each of PARTS."""
        fixed, sms, memory, quantising = np.ones(len(PARTS)) if logs is None else np.exp(logs)
        parts = [fixed * self.waits, sms * self.sms * self.slowdown, memory * self.memory]
        running = smooth_maximum(parts, self.sharpness) + memory * self.unhidden
        return np.log(fixed * self.launch + running + quantising * self.quantising)

    def shares(self, logs: Array) -> Array:
        """How much of the time follows each of PARTS. They add up to 1."""
        step, time = 1e-3, self.log_time(logs)
        return (
            np.array([self.log_time(logs + step * one[:, None]) - time for one in np.eye(len(PARTS))]) / step
        )


def times_of(x: Demand, c: SheetCoefficients) -> Times:
    latency = (x.cycle / _USUAL_CYCLE) ** c.by_clock
    large_tiles = np.minimum(x.large_tiles, 4 * x.tiles)
    arithmetic = c.padded * x.padded + c.tiles * x.tiles + c.large_tiles * large_tiles
    arithmetic = arithmetic + c.batched_large_tiles * x.batched * np.maximum(large_tiles - x.tiles, 0)
    arithmetic = arithmetic * np.where(x.wide_fp32, c.wide_fp32, 1 + c.fast_units * x.tensor_bytes)
    misalignment = _misalignment(x, c, arithmetic, c.feed * x.feed)
    loop = np.hypot(arithmetic, c.feed * x.feed) * misalignment * np.where(x.split_lines, c.split_lines, 1)
    sms = loop * np.where(x.vector, c.vector, 1) + c.stores * x.stores + c.block * latency * x.rounds

    written = x.results * (c.writes + c.unaligned_results * x.unaligned_results)
    written = written * np.maximum(x.overflow, np.minimum(c.cold_writes, 1) * x.missed)
    dram = c.dram * x.missed * x.operands + written + c.rereads * x.rereads
    quantising = c.quantising_start + np.hypot(
        c.quantising_cycles * x.elements_of_a, c.quantising_bytes * x.a_alone
    )
    launch = c.launch + c.long_k * x.k / (x.k + 2048) + c.summing * x.split + c.cold_start * x.missed
    return Times(
        launch=launch * latency,
        waits=(c.step + c.cold_step * x.missed) * latency * x.steps,
        sms=sms,
        misalignment=misalignment,
        slowdown=_slowdown(x, c),
        memory=np.hypot(dram, c.l2 * x.l2),
        unhidden=c.unhidden_results * written,
        quantising=x.quantised * quantising,
        sharpness=1 + c.overlap,
    )


def _misalignment(x: Demand, c: SheetCoefficients, arithmetic: Array, feed: Array) -> Array:
    """Narrow loads are as slow on any SM, so they cost least where the tensor cores are slow too."""
    loads = np.hypot(arithmetic * x.tensor_bytes / 2, feed) * c.unaligned * np.where(x.odd, c.odd, 1)
    return np.hypot(1, x.unaligned * loads / np.hypot(arithmetic, feed))


def _slowdown(x: Demand, c: SheetCoefficients) -> Array:
    """A board that would pass its power limit lowers its clock, and a long launch feels that in full."""
    draw = c.draw * np.where(
        x.tensor, x.tensor_bytes**c.draw_by_rate, np.where(x.wide_fp32, c.wide_draw, c.narrow_draw)
    )
    draw = np.maximum(draw * x.process**c.draw_by_process, _LEAST_DRAW * x.usual_power)
    steady = (1 + (draw / x.power) ** 8) ** (c.throttling / 8)
    return 1 + (steady - 1) * x.arithmetic / (x.arithmetic + c.onset)
