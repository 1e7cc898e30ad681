"""The threads' registers, and an instruction's operands. A register holds 32 bits for each thread."""

import re
from functools import cache, cached_property
from typing import Any

import numpy as np

from gemmviz.checker.report import unsupported

U32, I32, U64, I64, F16, F32, F64 = map(np.dtype, ("u4", "i4", "u8", "i8", "f2", "f4", "f8"))
# By the flag that names each.
INTEGERS = {f"{sign}{8 * n}": np.dtype(f"{kind}{n}") for sign, kind in ("Uu", "Si") for n in (1, 2, 4, 8)}
REALS = {"F16": F16, "F32": F32, "F64": F64}
GARBAGE = np.array([0x7FFFFFFF], U32)  # NaN, as a float
_FIXED = dict.fromkeys(("RZ", "URZ", "SRZ"), np.zeros(1, U32))
_FIXED |= dict.fromkeys(("PT", "UPT", "SB0"), np.ones(1, bool))  # SB0 counts asynchronous copies
_FIXED |= {f"SB{number}": np.zeros(1, bool) for number in range(1, 6)}
_OPERAND = re.compile(r"([-~!]?)(\|?)(c\[.*\]|SR_[\w.]+|(?!INF|QNAN)[A-Z]+\d*)\|?(?:\.(\w+))?")


def chosen(op: Any, table: dict, default: Any = None) -> Any:
    """The entry that one of the instruction's flags names."""
    return next((table[flag] for flag in op.flags if flag in table), default)


class RegisterFile:
    """Of the group of threads that is running. Local memory follows the registers, a word in each place."""

    def __init__(self, registers: int, local_bytes: int, constants: dict[str, np.ndarray]) -> None:
        counts = {"P": 7, "UP": 7, "UR": 63, "R": registers}
        names = [f"{kind}{number}" for kind, count in counts.items() for number in range(count)]
        self.places, self.constants = {name: at for at, name in enumerate(names)}, _FIXED | constants
        self.values = [_FIXED["PT"] if "P" in x else GARBAGE for x in names] + [GARBAGE] * (local_bytes // 4)
        self.operand = cache(lambda text: Operand(self, text))


class Operand:
    def __init__(self, file: RegisterFile, text: str) -> None:
        found = _OPERAND.fullmatch(text)
        self.sign, self.is_absolute, self.name, self.part = found.groups("") if found else ("", "", text, "")
        self.file, self.place, self.fixed = file, file.places.get(self.name), file.constants.get(self.name)
        self.number = None  # of a float that is written in the instruction
        if address := re.fullmatch(r"(?:desc\[\w+\])?\[(.*)\]", text):
            self.terms = [file.operand(term) for term in address[1].split("+")]
        elif re.fullmatch(r"-?0x\w+", text):
            self.fixed = np.array([int(text, 16) % 2**32], U32)
        elif re.fullmatch(r"[-+]?(\d[-+\d.e]*|INF|QNAN)", text):
            self.number = float(text.replace("Q", ""))
            self.fixed = np.array([self.number], F32).view(U32)
        elif self.place is self.fixed is None:
            raise unsupported(f"the operand {text}, as of a __constant__ or __device__ variable or a printf")

    bits = property(lambda self: self.fixed if self.place is None else self.file.values[self.place])
    # With its sign, or the truth of a predicate.
    word = property(lambda self: (-self.bits if self.sign == "-" else ~self.bits) if self.sign else self.bits)
    pair = property(lambda self: self.next.bits.astype(U64) << 32 | self.bits)
    # In 64 bits, so that a sum shows its carries. Taking 0 away carries too.
    addend = property(lambda x: 2**32 - x.bits.astype(I64) if x.sign == "-" else x.word.astype(I64))

    @cached_property
    def next(self) -> "Operand":
        """What holds the next 32 bits."""
        if self.name.startswith("c["):
            return self.file.operand(f"c[0x0][{int(self.name[7:-1], 16) + 4:#x}]")
        if "0x" in self.name:
            return self.file.operand(hex(int(self.name, 16) >> 32))
        return self.file.operand(re.sub(r"\d+", lambda number: str(int(number[0]) + 1), self.name))

    def words(self, width: int) -> list["Operand"]:
        return [self, *(self.next.words(width - 4) if width > 4 else ())]

    def address(self, window: int | None) -> Any:
        """In a window, an address has 24 bits."""
        parts = (x.bits.astype(I64) if window or x.part == "U32" else x.pair.view(I64) for x in self.terms)
        return (sum(parts) + 2**23) % 2**24 - 2**23 + window if window else sum(parts)

    def real(self, dtype: np.dtype = F32) -> np.ndarray:
        if self.number is not None:
            return np.array([self.number], dtype)
        bits = (self.bits >> 16 * ("H1" in self.part)).astype("u2") if dtype is F16 else self.bits
        values = (self.pair if dtype is F64 else bits).view(dtype)
        values = abs(values) if self.is_absolute else values
        return -values if self.sign else values

    def put(self, values: np.ndarray, where: np.ndarray | None) -> None:
        if values.itemsize == 8:
            self.next.put((values.view(U64) >> 32).astype(U32), where)
            values = values.view(U64).astype(U32)
        if self.place is not None:
            values = values if values.itemsize == 1 else values.view(U32)
            self.file.values[self.place] = values if where is None else np.where(where, values, self.bits)
