"""The record of one way through a kernel, which many threads take."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gemmviz.checker.machine import Buffer
from gemmviz.checker.profiling.lanes import Spread
from gemmviz.checker.profiling.operations import Operation

Calls = tuple[int, ...]  # the sites of a call stack, innermost first
Place = tuple[tuple[int, int], ...]  # for each loop, outermost first: its site, and the passes traced before


@dataclass(eq=False)
class Pass:
    """A pass of a compiled loop, which may hold several of the source's. The kernel's body is the root."""

    outer: "Pass | None" = None
    place: Place = ()
    repeats: int = 1  # it also stands for the passes that were skipped after it
    follows_skip: bool = False
    period: int = 0  # of a test in it such as `i % 16 == 0`
    operations: defaultdict[tuple[int, Operation], int] = field(default_factory=lambda: defaultdict(int))
    l2_round_trips: int = 0
    l1_round_trips: int = 0

    @cached_property
    def weight(self) -> float:
        return float(self.repeats) * (self.outer.weight if self.outer else 1)


class Origin(NamedTuple):
    """Where a value was loaded from."""

    buffer: Buffer
    cell: Spread


class Address(NamedTuple):
    """A cell as the compiler knows it: an unknown multiple of `alignment`, plus a constant."""

    symbol: int
    constant: int
    alignment: int


@dataclass(slots=True, eq=False)
class Access:
    buffer: Buffer
    operation: int  # READ, WRITE or ATOMIC
    cell: Spread
    address: Address
    calls: Calls
    position: object  # the same in each path that makes this access in the same pass of every loop
    during: Pass
    window: int  # the compiler may merge accesses that share this
    phase: int
    warp_phase: int
    value: object = None  # that is written
    width: int = 0  # bytes a thread, once merged; 0 if another access does its work


@dataclass(eq=False)
class Path:
    passes: list[Pass] = field(default_factory=lambda: [Pass()])
    accesses: list[Access] = field(default_factory=list)
    barriers: list[tuple[Calls, Pass]] = field(default_factory=list)
    local_cells: dict[Calls, int] = field(default_factory=dict)
    shortened: bool = False
    guessed: bool = False  # it used an integer from another thread, which the trace cannot know
    threads: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # that were seen to take it
