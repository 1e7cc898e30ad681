"""`cuda.shared.array` and `cuda.local.array`, with the hardware's limits on their sizes."""

import math
from collections.abc import Hashable

from numpy.typing import DTypeLike

from gemmviz.checker.arrays import Array
from gemmviz.checker.compiling import notice_computed_shape
from gemmviz.checker.machine import Buffer, Machine
from gemmviz.checker.report import Site, Stop
from gemmviz.checker.scalars import ScalarType
from gemmviz.families import STATIC_SHARED_LIMIT

LOCAL_LIMIT = 512 * 1024
_DYNAMIC_ADDRESS = STATIC_SHARED_LIMIT  # past every static array


class Allocator:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.shared_arrays: dict[Hashable, Array] = {}
        self.static_bytes = 0
        self.inspected: set[Site] = set()

    def shared(
        self,
        shape: int | tuple[int, ...],
        dtype: ScalarType | DTypeLike | None = None,
        alignment: int | None = None,
    ) -> Array:
        """One array for each call in the source, whichever thread makes it. Size 0 is the dynamic memory."""
        site, scalar = self.machine.here(), self._scalar("shared", shape, dtype)
        dynamic = shape in (0, (0,))
        key = scalar if dynamic else (site, shape, scalar)
        if key not in self.shared_arrays:
            if dynamic:
                size = (
                    STATIC_SHARED_LIMIT if self.machine.dynamic_bytes is None else self.machine.dynamic_bytes
                )
                buffer = self._buffer("shared", size // scalar.itemsize, scalar, 0, size)
                buffer.address, buffer.is_dynamic = _DYNAMIC_ADDRESS, True
            else:
                buffer = self._buffer("shared", shape, scalar, self.static_bytes, STATIC_SHARED_LIMIT)
                buffer.address = self.static_bytes
                self.static_bytes += -(-len(buffer.cells) * scalar.itemsize // 4) * 4
            self.machine.add_logged(buffer)
            self.shared_arrays[key] = Array(self.machine, buffer)
        return self.shared_arrays[key]

    def local(
        self,
        shape: int | tuple[int, ...],
        dtype: ScalarType | DTypeLike | None = None,
        alignment: int | None = None,
    ) -> Array:
        scalar = self._scalar("local", shape, dtype)
        return Array(self.machine, self._buffer("local", shape, scalar, 0, LOCAL_LIMIT))

    def _scalar(
        self, space: str, shape: int | tuple[int, ...], dtype: ScalarType | DTypeLike | None
    ) -> ScalarType:
        if dtype is None or isinstance(shape, list):
            raise TypeError(f"a {space} array needs a tuple and a type")
        return self.machine.scalar_type(dtype)

    def _buffer(
        self, space: str, shape: int | tuple[int, ...], scalar: ScalarType, taken: int, limit: int
    ) -> Buffer:
        shape = shape if isinstance(shape, tuple) else (shape,)
        if not all(type(side) is int and side >= 0 for side in shape):
            raise TypeError(f"the shape of a {space} array must be whole numbers, not {shape}")
        size = taken + math.prod(shape) * scalar.itemsize
        if size > limit:
            owner = "thread" if space == "local" else "block"
            message = f"The {space} arrays need {size:,} bytes, and the limit is {limit:,} a {owner}."
            raise Stop("launch-limit", f"{message} Use smaller tiles.")
        caller = self.machine.kernel_frames()[0]
        if (site := self.machine.here()) not in self.inspected:
            self.inspected.add(site)
            notice_computed_shape(self.machine, caller)
        return Buffer(
            space, shape, scalar, [None] * math.prod(shape), f"(a {space} array)", allocated_in=caller
        )
