"""What each kind of model provides."""

from collections.abc import Mapping
from typing import Protocol

from gemmviz.models.cases import Columns

GROUPS = ("problem size", "tiles and waves", "occupancy", "shared memory", "global memory", "instructions")
LEAST_RUNS = 8
Groups = Mapping[str, tuple[str, ...]]


class Estimator(Protocol):
    has_power: bool
    groups: Groups  # the inputs that belong to each of GROUPS

    def inputs(self, cases: Columns) -> Columns:
        """All that the answer depends on. An explanation exchanges these between cases, a group at a time."""

    def logs(self, inputs: Columns, power: bool) -> Columns:
        """The natural log of `time`, and of `power` if it is asked for."""

    def estimate(self, cases: Columns) -> Columns:
        """The logs, with their `time_margin` and `power_margin`, the `bound`, and any `power_ceiling`."""
