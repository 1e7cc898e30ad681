"""Power at the full clock: the board's idle power, plus an energy for each count."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gemmviz.families import PARTS_PRODUCTS
from gemmviz.models.busy import Times
from gemmviz.models.coefficients import prior
from gemmviz.models.records import Array, Record
from gemmviz.models.throttling import Board, Draw

if TYPE_CHECKING:
    from gemmviz.models.fits import Kernels

_H200_TENSOR_BYTES = 3784  # of one operand, that an SM's tensor cores take in a cycle
_H200_LANES = 128
_BY_RATE = 0.7  # slower multipliers draw less, by this power of their rate


@dataclass(frozen=True)
class PowerCoefficients:
    """Shares of the board's `core` watts. For a unit, that is when it is fully busy."""

    clocks: Array = prior(0.05, 0.7, 0.5, 0.1)
    active_sms: Array = prior(0.08, 0.5, 0.5, 0.1)
    useful_arithmetic: Array = prior(0.6, 0.5, 0.6, 0.1)  # zeros past an edge switch few bits
    arithmetic: Array = prior(0.15, 0.5, 0.6, 0.1)
    issue: Array = prior(0.2, 0.5, 0.4, 0.1)
    shared: Array = prior(0.2, 0.5, 0.4, 0.1)
    global_: Array = prior(0.2, 0.5, 0.4, 0.1)
    l2: Array = prior(0.6, 0.5, 0.4, 0.1)
    dram: Array = prior(6e-11, 0.5, 0.4, 0.1)  # joules for a byte
    unseen: Array = prior(0.1, 0.7, 0.5, 0.5)  # of a hidden kernel's SMs, beyond what the roofs call for


@dataclass(eq=False)
class Energies(Record):
    awake: Array  # watts beyond the idle power
    active: Array
    busy_sms: Array  # their share
    overhang: Array  # multiply-adds that are done for each useful one
    # Joules for each multiply-add that is useful,
    useful_energy: Array
    l2_energy: Array
    dram_energy: Array
    # and for each that is done.
    instruction_energy: Array
    shared_energy: Array
    global_energy: Array

    def draw(self, work: Array, times: Times) -> Draw:
        on_sms = self.overhang * (self.instruction_energy + self.shared_energy + self.global_energy)
        running = np.maximum(times.total - times.launch, 0.1 * times.total)
        steady = self.awake * times.total + self.active * self.busy_sms * running
        core = steady + work * (self.useful_energy + self.l2_energy + on_sms)
        return Draw(times.total, times.core, core, work * self.dram_energy)


def energies(kernels: "Kernels", board: Board, c: PowerCoefficients) -> Energies:
    """A unit's energy is its count times the joules of each, which is its busy time times its watts."""
    cases, busy, gpu = kernels.cases, kernels.busy, kernels.gpu
    done = board.core * kernels.sms / gpu.sms / (cases.work * kernels.overhang)
    issue, shared, global_ = np.fmax([busy.issue, busy.shared, busy.global_], 0)
    item = np.where(cases.splits_floats, 2 * PARTS_PRODUCTS, cases.item)  # six products of two bytes
    as_fast = kernels.rate / np.where(cases.tensor, _H200_TENSOR_BYTES / item, _H200_LANES)
    arithmetic = busy.arithmetic * as_fast**_BY_RATE
    return Energies(
        awake=board.core * c.clocks,
        active=board.core * (c.active_sms + kernels.unseen * c.unseen),
        busy_sms=np.minimum(kernels.rounds, 1) * kernels.sms / gpu.sms,
        overhang=kernels.overhang,
        useful_energy=done * c.useful_arithmetic * arithmetic,
        l2_energy=board.core * c.l2 * busy.l2 / cases.work,
        dram_energy=c.dram * busy.dram * gpu.bandwidth / cases.work,
        instruction_energy=done * (c.arithmetic * arithmetic + c.issue * issue),
        shared_energy=done * c.shared * shared,
        global_energy=done * c.global_ * global_,
    )
