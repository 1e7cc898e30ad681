"""Power: the board's own, plus an energy for each count. Past the limit the clock drops, and time grows."""

from dataclasses import dataclass, replace

import numpy as np

from gemmviz.models.busy import Busy
from gemmviz.models.cases import Columns
from gemmviz.models.coefficients import prior
from gemmviz.models.estimator import UNATTRIBUTED
from gemmviz.models.factors import GLOBAL, INSTRUCTIONS, SHARED, WAVES, of
from gemmviz.models.load import Array

CLOCK_EXPONENT = 2.0  # power follows about this power of the clock, since the voltage falls with it
OVERSHOOT = 1.02  # a board holds its limit only roughly
_THROTTLED = 1.02  # the least sustained time over burst time that is not noise
_SHARPNESS = 40


@dataclass(frozen=True)
class Board:
    """Watts."""

    idle: float
    limit: float
    held: float  # what it draws while the limit holds its clock down
    rated: float  # what its chip would need for the full clock, which sets the scale of every energy

    def drawn(self, demand: Array) -> Array:
        """From the log of the power that a launch would draw at the full clock, to the log of its power."""
        capped = -np.logaddexp(-_SHARPNESS * demand, -_SHARPNESS * np.log(self.held)) / _SHARPNESS
        return np.maximum(capped, np.log(self.idle))

    def as_seen_in(self, runs: Columns) -> "Board":
        """A board may idle lower than its data sheet suggests, and its owner may have set another limit."""
        watts = runs["power"]
        throttled = watts[(stretch_of(runs) > 1) & (watts > 0.9 * np.nanmax(watts))]
        held = float(np.median(throttled)) if len(throttled) > 1 else max(self.held, np.nanmax(watts))
        return replace(self, idle=min(self.idle, np.nanmin(watts)), held=held)

    def stretch(self, demand: Array) -> Array:
        """The log of the sustained time over the time of a burst."""
        return np.maximum(demand - self.drawn(demand), 0) / CLOCK_EXPONENT


def stretch_of(runs: Columns) -> Array:
    stretch = runs["sustained_time"] / runs["time"]
    return np.where(stretch > _THROTTLED, stretch, 1)


def demand_of(runs: Columns) -> Array:
    return runs["power"] * stretch_of(runs) ** CLOCK_EXPONENT


def board_of(runs: Columns, rated_limit: float, idle: float) -> Board:
    watts = runs["power"]
    limit = max(rated_limit if rated_limit > 0 else 1.25 * watts.max(), np.quantile(watts, 0.99))
    throttled = watts[(stretch_of(runs) > 1) & (watts > 0.9 * limit)]
    return Board(
        idle=min(idle, watts.min()) if idle > 0 else 0.7 * watts.min(),
        limit=limit,
        held=float(np.median(throttled)) if len(throttled) else limit,
        rated=limit,
    )


@dataclass(frozen=True)
class PowerCoefficients:
    """Shares of the watts between idle and the rated power. For a unit, that is when it is fully busy."""

    clocks: Array = prior(0.05, 0.7, 0.5, 0.1)
    active_sms: Array = prior(0.08, 0.5, 0.5, 0.1)
    useful_arithmetic: Array = prior(0.6, 0.5, 0.6, 0.1)  # zeros past an edge switch few bits
    arithmetic: Array = prior(0.15, 0.5, 0.6, 0.1)
    issue: Array = prior(0.2, 0.5, 0.4, 0.1)
    shared: Array = prior(0.2, 0.5, 0.4, 0.1)
    global_: Array = prior(0.2, 0.5, 0.4, 0.1)
    l2: Array = prior(0.6, 0.5, 0.4, 0.1)
    dram: Array = prior(0.5, 0.5, 0.4, 0.1)
    unseen: Array = prior(0.1, 0.7, 0.5, 0.5)  # of a hidden kernel's SMs, beyond what the roofs call for


@dataclass(frozen=True)
class Energies:
    awake: Array = of(INSTRUCTIONS)  # watts
    active: Array = of(INSTRUCTIONS)
    busy_sms: Array = of(WAVES)  # their share
    overhang: Array = of(WAVES)  # multiply-adds that are done for each useful one
    # Joules for each multiply-add that is useful,
    useful_energy: Array = of(INSTRUCTIONS)
    memory_energy: Array = of(GLOBAL)
    # and for each that is done.
    instruction_energy: Array = of(INSTRUCTIONS)
    shared_energy: Array = of(SHARED)
    global_energy: Array = of(GLOBAL)
    power_correction: Array = of(UNATTRIBUTED)  # the trees', in logs

    def log_demand(self, work: Array, launch: Array, seconds: Array) -> Array:
        on_sms = self.overhang * (self.instruction_energy + self.shared_energy + self.global_energy)
        joules, running = (
            work * (self.useful_energy + self.memory_energy + on_sms),
            np.maximum(1 - launch / seconds, 0.1),
        )
        return (
            np.log(self.awake + self.active * self.busy_sms * running + joules / seconds)
            + self.power_correction
        )


def energies(
    busy: Busy,
    cases: Columns,
    overhang: Array,
    busy_sms: Array,
    unseen: Array,
    sm_share: Array,
    board: Board,
    c: PowerCoefficients,
) -> Energies:
    """A unit's energy is its count times the joules of each, which is its busy time times its watts."""
    span, work = board.rated - board.idle, cases["work"]
    done = span * sm_share / (work * overhang)
    issue, shared, global_ = np.nan_to_num([busy.issue, busy.shared, busy.global_])
    return Energies(
        awake=board.idle + span * c.clocks,
        active=span * (c.active_sms + unseen * c.unseen),
        busy_sms=busy_sms,
        overhang=overhang,
        useful_energy=done * c.useful_arithmetic * busy.arithmetic,
        memory_energy=span / work * (c.l2 * busy.l2 + c.dram * busy.dram),
        instruction_energy=done * (c.arithmetic * busy.arithmetic + c.issue * issue),
        shared_energy=done * c.shared * shared,
        global_energy=done * c.global_ * global_,
        power_correction=np.zeros(len(work)),
    )
