"""A launch of a program, and the record of what it did."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gemmviz.checker.machine.lockstep import Machine
from gemmviz.checker.machine.memory import Access, Argument, Buffer, tabulate
from gemmviz.checker.machine.program import Program
from gemmviz.checker.machine.threads import Dim3, Threads
from gemmviz.checker.report import Finding, Stop, finding
from gemmviz.families import STATIC_SHARED_LIMIT

_LANES, _BYTES = 2**14, 2**25  # of the blocks that run together


@dataclass(eq=False)
class Run:
    program: Program
    grid: Dim3
    block: Dim3
    buffers: list[Buffer]  # the arguments, and then the program's own
    longest_side: int  # with `products`, it tells a long loop from an endless one
    products: int
    stopped: Finding | None = None  # a launch that a GPU would refuse has this from the start
    shortens: bool = False  # it skips passes that repeat, so it only counts, and its values are wrong
    log: list = field(default_factory=list)
    barriers: int = 0  # the most that one block has passed
    passes: int = 0  # of loops, by the threads that run together
    logged_bytes: int = 0

    def launch(self, arguments: Sequence[Argument], blocks: Sequence[int], shared_bytes: int | None) -> "Run":
        size = STATIC_SHARED_LIMIT if shared_bytes is None else shared_bytes
        for own in self.program.buffers:
            cells = own.size + size // own.dtype.itemsize
            self.buffers.append(replace(own, shape=(cells,)) if own.is_dynamic else own)
        self.noticed = {(found.kind, found.line): found for found in self.program.findings}
        self.stopped = self.stopped or next((f for f in self.program.findings if f.severity == "error"), None)
        copies = {"shared": 1, "local": self.block.size}
        held = sum(each.size_in_bytes * copies.get(each.space, 0) for each in self.buffers)
        together = max(min(_LANES // max(self.block.size, 1), _BYTES // max(held, 1)), 1)
        try:
            for first in range(0, 0 if self.stopped else len(blocks), together):
                threads = Threads(np.array(blocks[first : first + together]), self.block.size)
                with closing(Machine(self, threads)) as machine:
                    machine.start(arguments)
        except Stop as stop:
            self.stopped = finding(stop.kind, stop.site or self.program.sites[0], stop.message)
        return self

    @cached_property
    def accesses(self) -> list[Access]:
        return [event for event in self.log if type(event) is Access]

    def table(self, accesses: Sequence[Access] | None = None, block: int | None = None) -> Any:
        lines = [site.line for site in self.program.sites]
        return tabulate(self.accesses if accesses is None else accesses, lines, block)

    def who(self, access: Any) -> str:
        """The thread that made an access, from its row in a table."""
        return f"{self.block.label(access.thread)} of block {self.grid.label(access.block)}"

    def finding(self, kind: str, site: int, message: str) -> Finding:
        return finding(kind, self.program.sites[site], message)

    def notice(self, kind: str, site: int, message: str) -> None:
        """Keeps the first finding of a kind on each line."""
        if (key := (kind, self.program.sites[site].line)) not in self.noticed:
            self.noticed[key] = self.finding(kind, site, message)
