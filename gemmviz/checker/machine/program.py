"""What a front end gives the machine, and the events that a run logs besides its accesses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gemmviz.checker.machine.memory import Buffer
from gemmviz.checker.machine.threads import Integer, Mask
from gemmviz.checker.report import Finding, Site

Registers = Sequence[Any]  # an Integer, or floats as NumPy holds them
# A step is a run of instructions with no branch. It takes registers, and gives the next address and its own.
Jump = tuple[int, Registers]
END: Jump = (2**31, ())  # for threads that have finished, or that the machine has put aside


@dataclass(eq=False)
class Loop:
    site: Site
    head: int = 0  # the address of its first step
    sites: range = range(0)
    depends_on: set[object] = field(default_factory=set)  # what its end does, if it is no constant
    is_counted: bool = False  # a for loop, which must end. Its first step runs once more than its body
    period: int = 2  # passes after which its branches repeat; 0 if none may be skipped


@dataclass(eq=False)
class Program:
    """Threads at the lowest address go next, so where branches meet must lie after them all."""

    bind: Any = None  # from a `Machine` and the arguments, to its steps and what the first of them takes
    sites: list[Site] = field(default_factory=list)  # of each instruction, in the order of their addresses
    buffers: list[Buffer] = field(default_factory=list)  # those that it declares, after the arguments'
    codes: list[Any] = field(default_factory=list)  # what it was translated from
    loops: list[Loop] = field(default_factory=list)
    operations: Any = field(default_factory=list)  # by each step's address: their sites and kinds
    # The sites of comparisons that the compiler cannot work out, and of accesses that come first after one.
    guards: set[int] = field(default_factory=set)
    # Of machine code: the instruction at each site, and the bytes that a thread moves at each access.
    instructions: list[Any] = field(default_factory=list)
    widths: dict[int, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # which show without a run
    suspects: dict[str, Finding] = field(default_factory=dict)  # behind a "race", or lost "precision"


class Visit(NamedTuple):
    site: int
    address: int
    mask: Mask


class Comparison(NamedTuple):
    site: int
    left: Integer
    right: Integer
    mask: Mask


class Skip(NamedTuple):
    """The loop's events, from `start` in the log up to this one, stand for so many more rounds of them."""

    site: int
    loop: Loop
    start: int
    rounds: int
