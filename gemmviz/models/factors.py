"""A prediction as the inputs that an explanation exchanges between two cases, a group at a time.

Time is the launch, plus the time of the busiest units times four losses. Only the busy times compete. A loss
is found for each case by itself, so no exchange pairs one kernel's long waits with another's few warps.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gemmviz.models.busy import Busy, smooth_maximum
from gemmviz.models.estimator import GROUPS, UNATTRIBUTED, Groups
from gemmviz.models.load import Array

SIZE, WAVES, OCCUPANCY, SHARED, GLOBAL, INSTRUCTIONS = GROUPS
SHARPNESS = 12


def of(group: str) -> Any:
    return field(metadata={"group": group})


@dataclass(frozen=True)
class Factors:
    work: Array = of(SIZE)  # multiply-adds
    launch: Array = of(WAVES)  # seconds
    correction: Array = of(UNATTRIBUTED)  # the trees' factor
    # Each unit's busy seconds for a multiply-add, at its rated speed. No fitted coefficient is in these.
    compute: Array = of(INSTRUCTIONS)
    shared: Array = of(SHARED)
    global_: Array = of(GLOBAL)
    l2: Array = of(GLOBAL)
    dram: Array = of(GLOBAL)
    # Ratios of the formula's time with a cause to its time without.
    efficiency_loss: Array = of(UNATTRIBUTED)  # units that fall short of their rates
    waiting_loss: Array = of(GLOBAL)  # waits for global memory that even a full SM cannot hide
    waves_loss: Array = of(WAVES)
    occupancy_loss: Array = of(OCCUPANCY)

    def log_time(self) -> Array:
        losses = self.efficiency_loss * self.waiting_loss * self.waves_loss * self.occupancy_loss
        running = self.work * _busiest(self.compute, self.shared + self.global_, self.l2, self.dram) * losses
        return np.log((self.launch + running) * self.correction)


def _busiest(*units: Array) -> Array:
    return smooth_maximum(list(units), SHARPNESS)


def factors_of(
    work: Array, launch: Array, busy: Busy, overhang: Array, seconds: Array, **running: Array
) -> Factors:
    """`running` has each loss's name, and the running time once its cause is added to those before it.

    `seconds` is the whole prediction, with the trees' correction.
    """
    compute, shared, global_ = (
        np.nan_to_num(time) / (work * overhang)
        for time in (np.fmax(busy.issue, busy.arithmetic), busy.shared, busy.global_)
    )
    l2, dram = busy.l2 / work, busy.dram / work
    times = np.array([work * _busiest(compute, shared + global_, l2, dram), *running.values()])
    losses = dict(zip(running, times[1:] / times[:-1], strict=True))
    # Waiting can only account for time in which the units are not busy.
    excess = np.clip(1 / losses["efficiency_loss"], 1, np.maximum(losses["waiting_loss"], 1))
    losses |= {
        "efficiency_loss": losses["efficiency_loss"] * excess,
        "waiting_loss": losses["waiting_loss"] / excess,
    }
    return Factors(work, launch, seconds / (launch + times[-1]), compute, shared, global_, l2, dram, **losses)


def groups_of(*tables: Any) -> Groups:
    """The names of these dataclasses' fields, by group."""
    named = [each for table in tables for each in fields(table)]
    return {
        group: tuple(each.name for each in named if each.metadata["group"] == group)
        for group in (*GROUPS, UNATTRIBUTED)
    }
