"""The compiler makes one wide access out of neighbouring shared ones, if it can prove their alignment."""

from collections import defaultdict

from gemmviz.checker.machine import ATOMIC
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Access, Path

_WIDTHS = (16, 8)  # bytes


def merge_accesses(path: Path) -> None:
    """Sets the width of each access, and counts those that remain."""
    neighbours: defaultdict[object, dict[int, Access]] = defaultdict(dict)
    runs: dict[
        int, tuple[int, int]
    ] = {}  # of each buffer: its last operation, and how often that has changed
    for access in path.accesses:
        buffer = access.buffer
        access.width = buffer.scalar.itemsize
        if buffer.space == "shared" and access.operation != ATOMIC:
            last, changes = runs.get(buffer.number, (access.operation, 0))
            runs[buffer.number] = run = access.operation, changes + (last != access.operation)
            byte = buffer.address + access.address.constant * access.width
            neighbours[buffer.number, access.window, run, access.address.symbol][byte] = access
    for by_byte in neighbours.values():
        for width in _WIDTHS:
            _merge(by_byte, width)
    for access in path.accesses:
        if access.width:
            kind = Operation.SHARED_ACCESS if access.buffer.space == "shared" else Operation.GLOBAL_ACCESS
            access.during.operations[access.calls[0], kind] += 1


def _merge(by_byte: dict[int, Access], width: int) -> None:
    for byte, first in list(by_byte.items()):
        size = first.buffer.scalar.itemsize
        parts = range(byte, byte + width, size)
        aligned = byte % width == 0 and first.address.alignment * size % width == 0
        if aligned and all(part in by_byte for part in parts):
            for part in parts:
                by_byte.pop(part).width = 0
            first.width = width
