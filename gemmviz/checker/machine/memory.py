"""Global and shared memory, and the record of each access to it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gemmviz.analysis.wavefronts import IDLE
from gemmviz.checker.machine.threads import Lanes, Mask
from gemmviz.checker.report import Site
from gemmviz.devices import WARP_SIZE

READ, WRITE, ATOMIC = 0, 1, 2
_UNSET_INTEGER = 0x5A5A5A5A

ACCESS = [
    ("block", "i8"),  # numbered with x running fastest, like the threads
    ("thread", "i2"),
    ("phase", "i4"),  # barriers that the block has passed
    ("warp_phase", "i4"),  # warp barriers that the thread has passed
    ("site", "i4"),  # the instruction
    ("line", "i4"),
    ("array", "i2"),
    ("shared", "?"),
    ("operation", "i1"),  # READ, WRITE or ATOMIC
    ("cell", "i8"),  # in the array as it is stored
    ("address", "i8"),  # bytes from the start of the global array, or of shared memory
    ("value", "f8"),  # what was written
    ("at", "i8"),  # its place in the log, the same for all the threads that make it together
]


@dataclass(eq=False)
class Buffer:
    """The memory behind an array and its views."""

    name: str
    space: str  # global, shared, local or constant
    shape: tuple[int, ...]
    dtype: np.dtype
    cells: Any = None  # of global and constant memory. The others have a copy for each owner
    period: int = 0  # if set, the values repeat after so many cells, and `cells` holds two rounds of them
    unset: np.ndarray | None = None  # which cells are still garbage, if it starts so
    transposed: bool = False
    flat: bool = False  # the kernel sees a matrix as a 1-D array
    address: int = 0  # in shared memory
    is_dynamic: bool = False  # shared memory whose size the launch gives
    logs_reads: bool = True
    site: Site | None = None  # where the kernel declares it

    starts_unset = property(lambda self: self.space == "shared" or self.unset is not None)
    size = property(lambda self: math.prod(self.shape))
    size_in_bytes = property(lambda self: -(-self.size * self.dtype.itemsize // 4) * 4)  # in whole words
    sides = property(lambda self: (self.size,) if self.flat else self.shape)  # as the kernel sees them

    def storage(self, blocks: int) -> np.ndarray | None:
        # Dynamic memory may be read as any type, and bits that are all set are NaN in each.
        unset = np.array(-1, f"i{self.dtype.itemsize}").view(self.dtype)[()]
        unset = unset if self.is_dynamic else garbage(self.dtype)
        return np.full(blocks * self.size, unset) if self.space == "shared" else self.cells

    def cell_name(self, cell: int) -> str:
        index = np.unravel_index(cell, self.shape, order="F" if self.transposed else "C")
        return f"{self.name}[{', '.join(map(str, index))}]"


Argument = Buffer | np.generic  # of a kernel


def garbage(dtype: np.dtype) -> Any:
    """What memory holds before it is written. NaN shows in every result that it reaches."""
    return np.array(np.nan if dtype.kind == "f" else _UNSET_INTEGER).astype(dtype)[()]


def recut(parts: list[np.ndarray], dtype: np.dtype) -> list[np.ndarray]:
    """The bytes of each thread's neighbouring numbers, as numbers of another type."""
    if parts[0].itemsize == dtype.itemsize:
        return [part.view(dtype) for part in parts]
    return list(np.stack(np.broadcast_arrays(*parts), -1).view(dtype).T.copy())


class Pattern:
    """Which cells some threads use together, counted from the lowest. A loop moves it along its array."""

    def __init__(self, number: int, buffer: Buffer, lanes: Lanes | None, mask: Mask) -> None:
        self.number, self.buffer, self.mask = number, buffer, mask
        self.period, self.itemsize = buffer.period or buffer.size, buffer.dtype.itemsize
        cells = mask.of(lanes.values if lanes else 0)
        self.lowest = int(cells.min())
        self.cells = cells - self.lowest
        self.stored = self.cells % buffer.period if buffer.period else self.cells  # places in the storage
        if buffer.space == "shared":
            self.stored = self.stored + mask.threads.slot[mask.lanes] * buffer.size
        self.loaded = self.stored  # for every lane: one that is off reads the lowest cell
        if mask.count < mask.threads.count:
            self.loaded = np.zeros(mask.threads.count, np.int64)
            self.loaded[mask.lanes] = self.stored

    @cached_property
    def key(self) -> int:
        """The same for equal patterns, however their indices were worked out."""
        return hash((self.number, self.mask, self.cells.tobytes()))


@dataclass(slots=True, eq=False)
class Access:
    """One instruction's access, by all the threads of its pattern."""

    site: int
    operation: int
    pattern: Pattern
    start: int  # the lowest cell
    phase: int
    warp_phases: np.ndarray
    at: int  # its place in the log
    values: Any = None  # those that are written

    is_shared = property(lambda self: self.pattern.buffer.space == "shared")

    cells = property(lambda self: self.start + self.pattern.cells)

    stored = property(lambda self: self.start % self.pattern.period + self.pattern.stored)

    first_byte = property(lambda self: self.pattern.buffer.address + self.start * self.pattern.itemsize)

    def addresses(self) -> np.ndarray:
        """In bytes, with a row for each warp."""
        mask, threads = self.pattern.mask, self.pattern.mask.threads
        addresses = np.full((len(threads.blocks) * threads.warps, WARP_SIZE), IDLE)
        used = self.first_byte + self.pattern.cells * self.pattern.itemsize
        addresses[threads.warp[mask.lanes], threads.thread[mask.lanes] % WARP_SIZE] = used
        return addresses


def tabulate(accesses: Iterable[Access], lines: list[int], block: int | None = None) -> Any:
    """A row for each thread's access, of all blocks or of one, in the order in which they ran."""
    parts = [np.zeros(0, ACCESS)]
    for access in accesses:
        mask, buffer, threads = access.pattern.mask, access.pattern.buffer, access.pattern.mask.threads
        chosen = slice(None) if block is None else threads.block[mask.lanes] == block
        lanes, cells = mask.lanes[chosen], access.cells[chosen]
        columns = (
            *(threads.block[lanes], threads.thread[lanes], access.phase, access.warp_phases[lanes]),
            *(access.site, lines[access.site], access.pattern.number, access.is_shared),
            *(access.operation, cells, buffer.address + cells * buffer.dtype.itemsize),
            *(0 if access.values is None else access.values[chosen], access.at),
        )
        parts.append(np.empty(len(lanes), ACCESS))
        for name, column in zip(dict(ACCESS), columns, strict=True):
            parts[-1][name] = column
    # As bytes, since NumPy joins records field by field.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ACCESS).view(np.recarray)


def group(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order that brings rows with equal keys together, and where in it each group starts."""
    order = np.lexsort(keys[::-1])
    differs = np.arange(len(order)) == 0
    for key in keys:
        differs[1:] |= np.diff(key[order]) != 0
    return order, np.flatnonzero(differs)
