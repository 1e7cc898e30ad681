"""Loads, stores, atomic operations and asynchronous copies: from the threads' addresses to buffers' cells."""

import operator
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gemmviz.checker.machine import Integer, Machine, Mask, Vector, integer, values_of
from gemmviz.checker.machine.memory import recut
from gemmviz.checker.report import Stop, say, unsupported
from gemmviz.checker.sass.listing import ATOMICS, LOADS, STORES
from gemmviz.checker.sass.registers import GARBAGE, I64, INTEGERS, REALS, U32, RegisterFile, chosen

# Where each kind of memory lies among 64-bit addresses. An argument has its number in the top bits.
SHARED, LOCAL, GLOBAL = 1 << 32, 2 << 32, 1 << 40
_ON_ITS_WAY = GARBAGE - 1  # another NaN
_WINDOWS = dict.fromkeys(("LDS", "STS", "ATOMS"), SHARED) | dict.fromkeys(("LDL", "STL"), LOCAL)
_COMBINE: dict = {"ADD": np.add, "MIN": np.minimum, "MAX": np.maximum, "EXCH": lambda old, new: new}
_COMBINE |= {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor, "POPC": lambda old, _: old + 1}
_COMBINE |= dict.fromkeys(("CAS", "CAST"), lambda old, expected, new: np.where(old == expected, new, old))


class Memory:
    def __init__(self, machine: Machine, file: RegisterFile, starts: list[int]) -> None:
        """`starts` has the address of each buffer."""
        self.machine, self.file, self.starts, self.buffers = machine, file, starts, machine.run.buffers
        self.numbers, self.spread = np.argsort(starts).tolist(), machine.cached(self._spread)
        self.borders = [(a + b) // 2 for a, b in pairwise(sorted(starts))]
        self.groups = np.zeros(machine.threads.count, int)  # of copies, that each thread has committed
        self.copies: list[tuple[Any, ...]] = []  # on their way
        self.meanings: dict = {"LDGSTS": self.copy, "LDGDEPBAR": self.commit, "DEPBAR": self.wait}
        self.meanings["PMTRIG"] = self.stray
        for names, meaning in ((LOADS, self.load), (STORES, self.store), (ATOMICS, self.update)):
            self.meanings |= dict.fromkeys(names, meaning)

    def load(self, op: Any, place: Any) -> tuple[np.ndarray, ...]:
        return (*self._read(op, place.address(_WINDOWS.get(op.name)), op.width),)

    def store(self, op: Any, place: Any, first: Any) -> None:
        self._write(op, place.address(_WINDOWS.get(op.name)), [each.bits for each in first.words(op.width)])

    def update(self, op: Any, place: Any, *operands: Any) -> tuple[np.ndarray, ...]:
        old, combine = np.zeros(1, f"u{op.width}"), chosen(op, _COMBINE)
        dtype = chosen(op, INTEGERS | REALS, old.dtype)
        given = [each.pair if op.width == 8 else each.word for each in operands] or [old]
        for number, cells, _ in self._places(place.address(_WINDOWS.get(op.name)), op.width, "updates"):
            own = self.buffers[number].dtype
            if cells[1:] or not combine or self.buffers[number].space == "local":
                raise unsupported("this atomic operation")

            def typed(*parts: np.ndarray) -> np.ndarray:
                return combine(*(part.view(dtype) for part in parts)).view(parts[0].dtype)

            found = self.machine.update(op.at, number, cells[0], typed, *(each.view(own) for each in given))
            old = np.where(self.machine.mask.on, found.view(old.dtype), old)
        result = (old == given[0]).astype(U32) if "CAST" in op.flags else old  # whether it swapped
        return (np.ones(1, bool), result)[-len(op.outputs) :]

    def copy(self, op: Any, target: Any, source: Any, is_read: Any = None) -> None:
        """The target holds garbage until the thread waits, so a missing wait shows."""
        addresses, words = source.address(None), [np.zeros(1, U32)] * (op.width // 4)
        # With ZFILL, the low bits of the address say how many bytes at the end are zeros, and are not read.
        zeros, width = (addresses % op.width, 4) if "ZFILL" in op.flags else (0, op.width)
        for start in range(0, op.width, width):
            for on in self.machine.only((not is_read or is_read.word) & (start < op.width - zeros)):
                for at, word in enumerate(self._read(op, addresses - zeros + start, width), start // 4):
                    words[at] = np.where(on, word, 0)
        self._write(op, to := target.address(SHARED), [_ON_ITS_WAY] * len(words))
        self.copies += [] if self.machine.shortener else [(op, to, words, self.machine.mask.on, self.groups)]

    def stray(self, _: Any) -> None:
        raise Stop("out-of-bounds", say("index.own", self.machine.who()))

    def commit(self, _: Any) -> None:
        self.groups = self.groups + self.machine.mask.on

    def wait(self, _: Any, counter: Any, most_left: Any) -> None:
        copies, self.copies = self.copies, []
        for op, to, words, on, group in copies:
            for landed in self.machine.only(on & (group < self.groups - most_left.word) & counter.word):
                self._write(op, to, words)
                on = on & ~landed
            self.copies += [(op, to, words, on, group)] if on.any() else []

    def _spread(self, apart: bytes, mask: Mask, size: int) -> tuple[Integer, int, int, int]:
        """From the bytes between each thread's address and the first's: cells, both ends, and set bits."""
        offsets = np.where(mask.on, np.frombuffer(apart, I64), 0)
        return integer(offsets // size), offsets.min(), offsets.max(), np.bitwise_or.reduce(offsets)

    def _places(self, addresses: Any, width: int, verb: str) -> Iterator[tuple[int, list, int]]:
        """For the threads that use each buffer in turn: its number, their cells, and bytes that they skip."""
        first = int(addresses[(mask := self.machine.mask).lanes[0] % len(addresses)])
        buffer = self.buffers[number := self.numbers[bisect(self.borders, first)]]
        size, start = buffer.dtype.itemsize, first - self.starts[number]
        cells, low, high, bits = self.spread((addresses - first).tobytes(), mask, size)
        if start + low < 0 or start + high + width > buffer.size * size or (start | bits) % width:
            if len(several := set(mask.of(owners := np.searchsorted(self.borders, addresses, "right")))) == 1:
                raise self._fault(buffer, mask.of(addresses) - self.starts[number], width, verb)
            for _ in (on for owner in several for on in self.machine.only(owners == owner)):
                yield from self._places(addresses, width, verb)
        elif width < size and (bits % size or verb != "reads"):
            raise unsupported(f"an access to a part of one of {buffer.name}'s cells")
        else:
            moved = range(start // size, (start + width - 1) // size + 1)
            yield number, [x if type(cells) is int else Vector(cells.lanes, x) for x in moved], start % size

    def _fault(self, buffer: Any, offsets: np.ndarray, width: int, verb: str) -> Stop:
        is_outside = (offsets < 0) | (offsets + width > buffer.size * buffer.dtype.itemsize)
        at = np.argmax(is_outside if is_outside.any() else offsets % width > 0)
        who, first = self.machine.who(self.machine.mask.lanes[at]), offsets[at] // buffer.dtype.itemsize
        if not is_outside.any():
            return Stop("misaligned", say("index.misaligned", who, verb, width, buffer.name, first))
        message = say("index.beyond", who, verb, buffer, first if first < 0 else max(first, buffer.size))
        cure = say("index.flat" if buffer.space == "global" else "index.tile")
        return Stop("out-of-bounds", message + cure)

    def _read(self, op: Any, addresses: np.ndarray, width: int) -> list[np.ndarray]:
        machine, words = self.machine, list[np.ndarray]()
        dtype = U32 if width >= 4 else chosen(op, INTEGERS)
        is_atomic = op.swaps and op.name == "LDS"
        load = (lambda *at: machine.update(*at, lambda old, _: old, 0)) if is_atomic else machine.load
        for number, cells, skipped in self._places(addresses, width, "reads"):
            is_local = self.buffers[number].space == "local"
            parts = recut([self._local(x) if is_local else load(op.at, number, x) for x in cells], dtype)
            new = [x.astype(U32, copy=False) for x in parts[skipped // dtype.itemsize :][: -(-width // 4)]]
            if self.copies and (machine.mask.on & (new[0] == _ON_ITS_WAY)).any():
                machine.run.notice("unwritten-shared", op.at, say("unset.copy", self.buffers[number].name))
            # Matrices of NaN leave the data as it is, so that a loop moves only its counters and addresses.
            new = [GARBAGE] * len(new) if machine.shortener and number < 3 else new
            words = [np.where(machine.mask.on, *x) for x in zip(new, words, strict=True)] if words else new
        return words

    def _write(self, op: Any, addresses: np.ndarray, words: Sequence[np.ndarray]) -> None:
        words = [words[0].astype(f"u{op.width}")] if op.width < 4 else list(words)
        for number, cells, _ in self._places(addresses, op.width, "writes"):
            for cell, part in zip(cells, recut(words, self.buffers[number].dtype), strict=True):
                is_local = self.buffers[number].space == "local"
                self._local(cell, part) if is_local else self.machine.store(op.at, number, cell, part)

    def _local(self, cell: Integer, stored: np.ndarray | None = None) -> np.ndarray:
        """Each word of local memory is a register, so a loop's spilled counters are watched too."""
        values, mask, found = self.file.values, self.machine.mask, GARBAGE
        for each in [cell] if type(cell) is int else set(mask.of(cell)):
            at, on = len(self.file.places) + each, mask.on & (values_of(cell) == each)
            values[at] = values[at] if stored is None else np.where(on, stored, values[at])
            found = values[at] if found is GARBAGE else np.where(on, values[at], found)
        return found
