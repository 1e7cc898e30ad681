"""The second step of the model: how long each unit is busy, which is its count over the GPU's rate."""

from dataclasses import dataclass

import numpy as np

from gemmviz.analysis.profile import KernelProfile
from gemmviz.devices import Device
from gemmviz.models.launch import Launch
from gemmviz.models.records import Array, Columns
from gemmviz.models.runs import BUSY

SCHEDULERS = 4  # of an SM, each of which issues an instruction a cycle
L2_BYTES_PER_SM_CYCLE = 58  # the whole L2's rate, over the GPU's SMs and clock
# The cycles of an SM for a warp's float64 instruction, half of which are conversions.
_FLOAT64_CYCLES = {"7.0": 1.5, "8.0": 1.5, "9.0": 1.25, "10.0": 1.25}
_SLOW_FLOAT64_CYCLES = 16
# These SMs have half the load/store units, so a request to shared memory takes some cycles.
_FEW_LOAD_UNITS = ("7.5", "8.6", "8.9", "12.0", "12.1")
_SHARED_REQUEST_CYCLES = 1.7  # fitted to published runs of GeForce cards
_MMA_SYNC_SHARE = 0.73  # of Hopper's rated peak, which only wgmma reaches; from the tensor cores' counter
_BOUNDS = np.array(["compute", "shared memory", "memory"])
_BUSY_ENOUGH = 0.6


@dataclass(frozen=True)
class Times:
    """Seconds of a launch at the full clock."""

    total: Array
    core: Array  # if DRAM took no time
    launch: Array

    def scaled(self, factor: Array) -> "Times":
        return Times(self.total * factor, self.core * factor, self.launch * factor)


@dataclass(frozen=True)
class Busy:
    """Seconds of a launch, as if its work were spread evenly over the SMs. NaN where it is not known."""

    issue: Array
    arithmetic: Array  # the FP32 or float64 units, or the tensor cores
    shared: Array  # these two take turns in the L1's data pipe
    global_: Array
    l2: Array
    dram: Array

    def shares(
        self, seconds: Array, cycles: Array, launch: Array, tensor: Array, rates_known: bool
    ) -> Columns:
        """By the names in BUSY, and the `bound`. `cycles` are the seconds at the full clock.

        The bound is the busiest unit. If none is busy enough, it is the launch itself, or waiting.
        """
        l2 = np.where(np.isnan(self.issue), np.nan, self.l2)  # a hidden kernel's is only a guess
        dram = self.dram * cycles / seconds
        units = np.array([self.issue, self.shared, self.global_, l2, dram, self.arithmetic])
        issue, shared, global_, l2, dram, arithmetic = np.minimum(units / cycles, 1)
        pipe, mostly_shared = np.fmax(shared + global_, 0), shared > global_
        memory = np.fmax.reduce([pipe * ~mostly_shared, l2, dram])
        busiest = np.array([np.fmax(issue, arithmetic), pipe * mostly_shared, memory])
        most, starting = busiest.max(0), launch / cycles
        bound = np.where(most < _BUSY_ENOUGH * (1 - starting), "waiting", _BOUNDS[busiest.argmax(0)])
        bound = np.where(starting > np.maximum(most, 1 / 3), "launch", bound).astype(object)
        shares = np.where(rates_known, [issue, shared, global_, l2, dram, arithmetic * tensor], np.nan)
        return dict(zip(BUSY, shares, strict=True), bound=bound)


def busy_times(profile: KernelProfile, dram_bytes: Array, c: Launch, gpu: Device) -> Busy:
    cycle = 1 / (c.sms * gpu.clock)
    float64 = profile.float64_instructions * _FLOAT64_CYCLES.get(gpu.capability, _SLOW_FLOAT64_CYCLES)
    older_instruction = c.tensor & (gpu.cc == (9, 0)) & ~c.has(lambda family: family.uses_wgmma)
    rate = c.rate * np.where(older_instruction, _MMA_SYNC_SHARE, 1)
    request = _SHARED_REQUEST_CYCLES * (gpu.capability in _FEW_LOAD_UNITS)
    return Busy(
        issue=profile.instructions / SCHEDULERS * cycle,
        arithmetic=np.maximum(profile.multiply_adds / rate, float64) * cycle,
        shared=np.maximum(profile.shared_wavefronts, request * profile.shared_requests) * cycle,
        global_=profile.global_wavefronts * cycle,
        l2=(profile.l2_read_bytes + profile.l2_write_bytes) / l2_bandwidth(gpu),
        dram=dram_bytes / gpu.bandwidth,
    )


def l2_bandwidth(gpu: Device) -> float:
    return L2_BYTES_PER_SM_CYCLE * gpu.sms * gpu.clock


def smooth_maximum(parts: list[Array], sharpness: Array | float) -> Array:
    """The p-norm: the sum at a sharpness of 1, and the largest part as it grows."""
    largest = np.maximum(np.maximum.reduce(parts), 1e-30)  # all are 0 where a lone block never waits
    # With exp and log, which NumPy vectorises, this takes a third of the time that powers do.
    total = sum(np.exp(np.maximum(sharpness * np.log(part / largest + 1e-30), -60)) for part in parts)
    return largest * np.exp(np.log(total) / sharpness)
