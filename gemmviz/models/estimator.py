"""What each kind of model provides."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from gemmviz.models.cases import Columns

GROUPS = ("problem size", "tiles and waves", "occupancy", "shared memory", "global memory", "instructions")
UNATTRIBUTED = "unattributed"  # what no known cause accounts for
BOUNDS = np.array(["compute", "shared memory", "memory", "launch"], object)
LEAST_RUNS = 8
Groups = Mapping[str, tuple[str, ...]]


class Estimator(Protocol):
    has_power: bool
    groups: Groups  # the inputs that belong to each of GROUPS, and to UNATTRIBUTED

    def inputs(self, cases: Columns) -> Columns:
        """All that the answer depends on. An explanation exchanges these between cases, a group at a time."""

    def logs(self, inputs: Columns, power: bool) -> Columns:
        """The natural log of `time`, and of `power` and `sustained_time` if they are asked for."""

    def estimate(self, cases: Columns) -> Columns:
        """The logs, with `time_margin`, `power_low` and `power_high`; the `bound`; and any counts."""

    def inputs_and_estimate(self, cases: Columns) -> tuple[Columns, Columns]:
        """Both, from one run of the model."""
