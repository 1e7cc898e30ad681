"""What a sweep asks of a GPU, and what it gets back. Nothing here needs a driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from gemmviz.configs import Config
from gemmviz.problem import Problem, Row


class NoGpuError(ValueError):
    """The call needs a GPU, or a package for one, that this machine lacks."""


class GpuFaultError(ValueError):
    """A kernel broke the CUDA context: this process cannot use the GPU again."""


class ProfilerError(ValueError):
    """The hardware's counters cannot be read here."""


@dataclass(frozen=True)
class Case:
    problem: Problem
    config: Config
    power: bool = False  # also hold the load long enough to read the power sensor
    experiment: str = ""  # the part of a study that the row belongs to
    cache: str = "warm"
    sm_partition: int = 0  # the SMs that it may use; 0: all
    counters: bool = False  # also read the hardware's counters, in a launch of their own

    @property
    def identity(self) -> Row:
        """What is run: a value for each of IDENTITY."""
        how: Row = {"config": self.config.name, "cache": self.cache, "sm_partition": self.sm_partition}
        return vars(self.problem) | how


class Meter(Protocol):
    """Measures cases on one GPU. Made, and used, in one process."""

    def provenance(self) -> Row:
        """The schema's PROVENANCE variables."""

    def is_shared(self) -> bool:
        """Whether another process is using the GPU."""

    def build(self, cases: Sequence[Case], on_built: Callable[[int, int], None]) -> list[str]:
        """Compiles ahead, calling `on_built(done, total)`. Gives each case's kernel hash, or ""."""

    def measure(self, case: Case, time_cap: float) -> Row:
        """The schema's KERNEL and MEASURED variables, with status, reason and flags.

        A failure is a row with a reason. Only a broken context raises, as GpuFaultError.
        """

    def profile(self, cases: Sequence[Case]) -> list[Row]:
        """The schema's COUNTERS for cases that are built and right. Raises ProfilerError."""
