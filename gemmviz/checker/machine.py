"""The state of one launch: the running thread, the arrays, the log of accesses and what was noticed."""

import dis
import sys
from array import array
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gemmviz.checker.report import Finding, Site, Stop, finding
from gemmviz.checker.scalars import Double, ScalarType

# An access is logged as one integer: its instruction, array, operation and cell.
ARRAY_SHIFT, OPERATION_SHIFT, SITE_SHIFT = 28, 26, 36
READ, WRITE, ATOMIC = 0, 1, 2
MOST_STEPS = 8_000_000  # loop iterations of a launch, and accesses: about half a minute


class Dim3(NamedTuple):
    x: int
    y: int = 1
    z: int = 1

    @property
    def size(self) -> int:
        return self.x * self.y * self.z

    def unravel(self, index: Any) -> "Dim3":
        return Dim3(index % self.x, index // self.x % self.y, index // (self.x * self.y))

    def label(self, index: int) -> str:
        axes = 3 if self.z > 1 else 2
        return f"({', '.join(f'{a}={v}' for a, v in zip('xyz'[:axes], self.unravel(index), strict=False))})"


class Position:
    """threadIdx or blockIdx: one object, which follows the running thread."""

    __slots__ = ("x", "y", "z")
    x: int
    y: int
    z: int


@dataclass(eq=False)
class Buffer:
    """The memory behind an array and its views. A cell that nobody has written holds None."""

    space: str  # global, shared, local or constant
    shape: tuple[int, ...]
    scalar: ScalarType
    cells: list[float | None]
    label: str
    number: int = -1  # its place among the logged arrays
    address: int = 0
    transposed: bool = False
    is_dynamic: bool = False  # shared memory whose size the launch gives
    allocated_in: FrameType | None = None  # the call that made it, whose variable gives it a name

    @cached_property
    def name(self) -> str:
        variables = self.allocated_in.f_locals.items() if self.allocated_in else ()
        return next((name for name, v in variables if getattr(v, "buffer", None) is self), self.label)

    def cell_name(self, cell: int) -> str:
        index = np.unravel_index(cell, self.shape, order="F" if self.transposed else "C")
        return f"{self.name}[{', '.join(map(str, index))}]"


class Machine:
    def __init__(
        self, grid: Dim3, block: Dim3, shape: tuple[int, int, int], shared_bytes: int | None
    ) -> None:
        self.grid_dim, self.block_dim, self.shape, self.dynamic_bytes = grid, block, shape, shared_bytes
        self.thread_idx, self.block_idx = Position(), Position()
        self.thread = self.block = self.steps = self.steps_before_block = 0
        self.buffers: list[Buffer] = []
        self.log = array("q")
        self.written = array("d")  # the value of each logged write and atomic, in order
        self.time_slices: list[tuple[int, ...]] = []  # where in the log each starts, and whose it is
        self.first_site: dict[int, int] = {}  # id of a code object: the number of its first instruction
        self.sites: list[Site] = []
        self.instruction_starts: list[int] = []  # a frame's offset may lie in an instruction's cache
        self.noticed: dict[tuple[str, int], Finding] = {}
        self.first_blocks: dict[str, int] = {}  # where each kind was first noticed
        self.fatal_kinds: tuple[str, ...] = ()  # which end the launch when noticed
        self.strays = 0  # accesses outside their array, in the running block
        self.read_unset_integer = False  # unlike a float, it cannot be followed as NaN
        self.uncalled_barrier: Site | None = None  # `cuda.syncthreads` with no parentheses
        self.scalar_types: dict[np.dtype, ScalarType] = {}

    def register(self, code: CodeType) -> None:
        if id(code) in self.first_site:
            return
        self.first_site[id(code)] = len(self.sites)
        self.instruction_starts += [len(self.sites) + i.offset for i in dis.get_instructions(code)]
        for line, _, *columns in code.co_positions():
            site = Site(code.co_filename, line or code.co_firstlineno, (columns[0], columns[1]))
            self.sites += [site, site]  # f_lasti counts bytes, and an instruction has two
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.register(constant)

    def site(self, code: CodeType, offset: int) -> Site:
        return self.sites[self.first_site[id(code)] + offset]

    def kernel_frames(self) -> list[FrameType]:
        """The running thread's calls in the user's code, innermost first."""
        frames, frame = [], sys._getframe(1)
        while True:
            if id(frame.f_code) in self.first_site:
                frames.append(frame)
            if frame.f_back is None:
                return frames
            frame = frame.f_back

    def here(self) -> Site:
        frame = self.kernel_frames()[0]
        return self.site(frame.f_code, frame.f_lasti)

    def who(self, thread: int | None = None, block: int | None = None) -> str:
        thread, block = self.thread if thread is None else thread, self.block if block is None else block
        return f"{self.block_dim.label(int(thread))} of block {self.grid_dim.label(int(block))}"

    def notice(self, kind: str, message: str, site: Site | None = None) -> None:
        """Keeps the first finding of a kind on each line."""
        if kind in self.fatal_kinds:
            raise Stop(kind, message, site)
        site = site or self.here()
        self.first_blocks.setdefault(kind, self.block)
        if (kind, site.line) not in self.noticed:
            self.noticed[kind, site.line] = finding(kind, site, message)

    def count_stray(self) -> None:
        """Ends a launch that is outside its arrays more often than a block over an edge can be."""
        self.strays += 1
        if self.strays > 2 * self.block_dim.size * (self.shape[2] + 32):
            raise Stop("out-of-bounds", "It is outside its arrays again and again.")

    def scalar_type(self, dtype: ScalarType | DTypeLike) -> ScalarType:
        if isinstance(dtype, ScalarType):
            return dtype
        dtype = np.dtype(dtype)
        if dtype not in self.scalar_types:
            self.scalar_types[dtype] = ScalarType(dtype, self.note_sum)
        return self.scalar_types[dtype]

    def note_sum(self, value: Double) -> None:
        # One or two float64 additions are an epilogue; more are a running sum.
        if value.additions > 2 and value.added_at and id(value.added_at[0]) in self.first_site:
            message = (
                f"Thread {self.who()} adds in float64, which gaming GPUs do 32 to 64 times slower. To Numba, "
                "0.0, 0 and any mix of them with a float32 are 64-bit: start the sum at float32(0), and "
                "keep its terms float32."
            )
            self.notice("float64-accumulator", message, self.site(*value.added_at))

    def add_logged(self, buffer: Buffer) -> None:
        if len(self.buffers) == 1 << (SITE_SHIFT - ARRAY_SHIFT):
            raise Stop("unsupported", "The checker cannot run a kernel with so many shared arrays.")
        buffer.number = len(self.buffers)
        self.buffers.append(buffer)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS or len(self.log) > MOST_STEPS:
            raise TooLargeError(
                f"This launch takes over {MOST_STEPS:,} steps, too many to follow on the CPU: check a "
                "smaller shape, such as (33, 17, 40), and see that no loop runs longer than you meant."
            )


class TooLargeError(ValueError):
    """The check would take minutes."""
