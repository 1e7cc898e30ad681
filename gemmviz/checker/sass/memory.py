"""Loads, stores, atomic operations and asynchronous copies: from the threads' addresses to buffers' cells."""

import operator
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gemmviz.checker.machine import Integer, Machine, Mask, Vector, integer, values_of
from gemmviz.checker.machine.memory import recut
from gemmviz.checker.report import Stop, say, unsupported
from gemmviz.checker.sass.registers import GARBAGE, I64, U32, Operand, RegisterFile

# Where each kind of memory lies among 64-bit addresses. An argument has its number in the top bits.
SHARED, LOCAL, GLOBAL = 1 << 32, 2 << 32, 1 << 40
LOADS, STORES = ("LD", "LDG", "LDS", "LDL"), ("ST", "STG", "STS", "STL")
ATOMICS = ("ATOM", "ATOMG", "ATOMS", "RED", "REDG")
_WINDOWS = dict.fromkeys(("LDS", "STS", "ATOMS"), SHARED) | dict.fromkeys(("LDL", "STL"), LOCAL)
_COMBINE: dict = {"ADD": np.add, "MIN": np.minimum, "MAX": np.maximum, "EXCH": lambda old, new: new}
_COMBINE |= {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor, "POPC": lambda old, _: old + 1}
_COMBINE |= dict.fromkeys(("CAS", "CAST"), lambda old, expected, new: np.where(old == expected, new, old))
_TYPES = {"F32": "f4", "F64": "f8", "S32": "i4", "S64": "i8", "S16": "i2", "S8": "i1"}


def words_of(operand: Operand, width: int) -> Iterator[Operand]:
    for _ in range(0, width, 4):
        yield operand
        operand = operand.next


class Memory:
    def __init__(self, machine: Machine, file: RegisterFile, starts: dict[int, int]) -> None:
        """`starts` has the address of each buffer, by its number."""
        self.machine, self.file, self.starts, self.buffers = machine, file, starts, machine.run.buffers
        self.numbers = sorted(starts, key=starts.__getitem__)
        self.borders = [(starts[a] + starts[b]) // 2 for a, b in pairwise(self.numbers)]
        self.spread, self.terms = machine.cached(self._spread), machine.cached(self._terms)
        self.groups = np.zeros(machine.threads.count, int)  # of copies, that each thread has committed
        self.copies: list[tuple[Any, ...]] = []  # on their way

    def _terms(self, text: str) -> list[tuple[Operand, bool]]:
        """Of an address, each with whether it has only 32 bits even in a global one."""
        terms = re.findall(r"\[([^][]*)\]", text)[-1].split("+")
        return [(self.file.operand(term.partition(".")[0]), ".U32" in term) for term in terms]

    def addresses(self, name: str, text: str) -> np.ndarray:
        """For an instruction of that name."""
        if name not in _WINDOWS:
            return sum(
                x.bits.astype(I64) if is_short else x.pair.view(I64) for x, is_short in self.terms(text)
            )
        total = sum(x.bits.astype(I64) for x, _ in self.terms(text))
        return (total + 2**23) % 2**24 - 2**23 + _WINDOWS[name]

    def _spread(self, apart: bytes, mask: Mask, size: int) -> tuple[Integer, int, int, int]:
        """From the bytes between each thread's address and the first's: cells, both ends, and all set bits."""
        offsets = np.where(mask.on, np.frombuffer(apart, I64), 0)
        return integer(offsets // size), offsets.min(), offsets.max(), np.bitwise_or.reduce(offsets)

    def _places(self, op: Any, addresses: np.ndarray, verb: str) -> Iterator[tuple[int, list, int]]:
        """For the threads that use each buffer in turn: its number, their cells, and the bytes before theirs."""
        machine, mask, width = self.machine, self.machine.mask, op.width
        first = int(addresses[mask.lanes[0] % len(addresses)])
        buffer = self.buffers[number := self.numbers[bisect(self.borders, first)]]
        size, start = buffer.dtype.itemsize, first - self.starts[number]
        cells, low, high, bits = self.spread((addresses - first).tobytes(), mask, size)
        if start + low < 0 or start + high + width > buffer.size * size or (start | bits) % width:
            owners = np.searchsorted(self.borders, addresses, "right")
            if len(several := set(mask.of(owners))) == 1:
                raise self._fault(op, number, mask.of(addresses) - self.starts[number], verb)
            for owner in several:
                machine.mask = machine.mask_of((mask.on & (owners == owner)).tobytes())
                yield from self._places(op, addresses, verb)
            machine.mask = mask
        elif width < size and (bits % size or verb != "reads"):
            raise unsupported(f"{op.text} on a part of one of {buffer.name}'s cells")
        else:
            moved = range(start // size, (start + width - 1) // size + 1)
            yield (
                number,
                [cells + x if type(cells) is int else Vector(cells.lanes, x) for x in moved],
                start % size,
            )

    def _fault(self, op: Any, number: int, offsets: np.ndarray, verb: str) -> Stop:
        buffer, size = self.buffers[number], self.buffers[number].dtype.itemsize
        is_outside = (offsets < 0) | (offsets + op.width > buffer.size * size)
        at = np.argmax(is_outside if is_outside.any() else offsets % op.width > 0)
        who, first = self.machine.who(self.machine.mask.lanes[at]), offsets[at] // size
        if not is_outside.any():
            return Stop(
                "misaligned", say("index.misaligned", who, verb, op.width, buffer.name, first), op.site
            )
        cell = first if first < 0 else max(first, buffer.size)
        message = say("index.beyond", who, verb, buffer.name, cell, buffer.size)
        return Stop(
            "out-of-bounds", message + say(f"index.{'flat' if buffer.space == 'global' else 'tile'}"), op.site
        )

    def read(self, op: Any, addresses: np.ndarray) -> list[np.ndarray]:
        """In words."""
        machine, dtype, words = self.machine, np.dtype(_type(op, f"u{min(op.width, 4)}")), list[np.ndarray]()
        load = self._watched if op.is_watched else machine.load
        for number, cells, skipped in self._places(op, addresses, "reads"):
            is_local = self.buffers[number].space == "local"
            parts = recut([self._local(x) if is_local else load(op.at, number, x) for x in cells], dtype)
            found = [
                x.astype(U32, copy=False) for x in parts[skipped // dtype.itemsize :][: -(-op.width // 4)]
            ]
            # Matrices that are all NaN leave the data as it is, so a loop moves only its counters and addresses.
            found = [GARBAGE] * len(found) if machine.shortener and number < 3 else found
            words = (
                [np.where(machine.mask.on, *x) for x in zip(found, words, strict=True)] if words else found
            )
        return words

    def _watched(self, site: int, number: int, cell: Integer) -> np.ndarray:
        return self.machine.update(site, number, cell, lambda old, _: old, 0)

    def write(self, op: Any, addresses: np.ndarray, words: Sequence[np.ndarray]) -> None:
        words = [words[0].astype(f"u{op.width}")] if op.width < 4 else list(words)
        for number, cells, _ in self._places(op, addresses, "writes"):
            for cell, part in zip(cells, recut(words, self.buffers[number].dtype), strict=True):
                if self.buffers[number].space == "local":
                    self._local(cell, part)
                else:
                    self.machine.store(op.at, number, cell, part)

    def _local(self, cell: Integer, stored: np.ndarray | None = None) -> np.ndarray:
        """Each word of local memory is a register, so a loop's spilled counters are seen as its others are."""
        values, mask, found = self.file.values, self.machine.mask, GARBAGE
        for each in [cell] if type(cell) is int else set(mask.of(cell)):
            at, on = (
                len(self.file.places) + each,
                mask.on if type(cell) is int else mask.on & (values_of(cell) == each),
            )
            if stored is not None:
                values[at] = np.where(on, stored, values[at])
            found = values[at] if found is GARBAGE else np.where(on, values[at], found)
        return found

    def update(self, op: Any, addresses: np.ndarray, operands: Sequence[Operand]) -> np.ndarray:
        dtype, old = np.dtype(_type(op, f"u{op.width}")), np.zeros(1, f"u{op.width}")
        combine = next((_COMBINE[flag] for flag in op.flags if flag in _COMBINE), None)
        given = [each.pair if op.width == 8 else each.word for each in operands] or [old]
        for number, (cell, *others), _ in self._places(op, addresses, "updates"):
            if others or not combine or (held := self.buffers[number]).space == "local":
                raise unsupported(op.text)
            typed = lambda *parts, own=held.dtype: combine(*(x.view(dtype) for x in parts)).view(own)  # noqa: E731
            found = self.machine.update(op.at, number, cell, typed, *(x.view(held.dtype) for x in given))
            old = np.where(self.machine.mask.on, found.view(old.dtype), old)
        return (
            (old == given[0]).astype(U32) if "CAST" in op.flags else old
        )  # that one says whether it swapped

    def copy(self, op: Any, target: str, source: str, is_read: str = "PT") -> None:
        """The target holds garbage until the thread waits, so a missing wait shows."""
        machine, mask, to = self.machine, self.machine.mask, self.addresses("STS", target)
        addresses, words = self.addresses("LDG", source), [np.zeros(1, U32)] * (op.width // 4)
        # The low bits of the address say how many bytes at the end are zeros, and are not read.
        read = op.width - addresses % op.width * ("ZFILL" in op.flags)
        on = mask.on & self.file.operand(is_read).word
        for whole in (each for each in range(4, op.width + 1, 4) if (on & (read == each)).any()):
            machine.mask = machine.mask_of((on & (read == whole)).tobytes())
            start, part = addresses - (op.width - read), op if whole == op.width else op.narrowed()
            found = [word for at in range(0, whole, part.width) for word in self.read(part, start + at)]
            words[: len(found)] = (
                np.where(machine.mask.on, *pair) for pair in zip(found, words, strict=False)
            )
        machine.mask = mask
        self.write(op, to, [GARBAGE] * len(words))
        self.copies += [] if machine.shortener else [(op, to, words, mask.on, self.groups)]

    def wait(self, most_left: int) -> None:
        machine, mask, copies, self.copies = self.machine, self.machine.mask, self.copies, []
        for op, to, words, on, group in copies:
            if (lands := on & mask.on & (group < self.groups - most_left)).any():
                machine.mask = machine.mask_of(lands.tobytes())
                self.write(op, to, words)
            self.copies += [(op, to, words, on & ~lands, group)] if (on & ~lands).any() else []
        machine.mask = mask


def _type(op: Any, default: str) -> str:
    return next((_TYPES[flag] for flag in op.flags if flag in _TYPES), default)
