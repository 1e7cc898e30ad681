"""What each instruction computes. A function gets the instruction and its inputs, and gives its outputs."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gemmviz.checker.machine import barriers
from gemmviz.checker.report import unsupported
from gemmviz.checker.sass.registers import F16, F32, F64, I32, I64, INTEGERS, REALS, U32, U64, chosen
from gemmviz.devices import WARP_SIZE

_TESTS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_JOINS = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}
_REDUCTIONS: dict = {"SUM": np.add, "MIN": np.minimum, "MAX": np.maximum, "OR": np.bitwise_or}
_REDUCTIONS["XOR"] = np.bitwise_xor  # with no flag, it is AND
_WHOLE = {"CEIL": np.ceil, "FLOOR": np.floor, "TRUNC": np.trunc}
_SCALES = {f"{way}{by}": by**power for way, power in (("M", 1), ("D", -1)) for by in (2, 4, 8)}
_SPECIAL: dict = {"RCP": np.reciprocal, "RSQ": lambda x: x**-0.5, "SQRT": np.sqrt, "EX2": np.exp2}
_SPECIAL |= {"LG2": np.log2, "SIN": lambda x: np.sin(2 * np.pi * x), "COS": lambda x: np.cos(2 * np.pi * x)}
# An instruction with any other flag is not run.
FLAGS = {*_TESTS, *(f"{x}U" for x in _TESTS), *_JOINS, *_REDUCTIONS, *_WHOLE, *_SCALES, *INTEGERS, *REALS}
FLAGS.update(_SPECIAL, "X HI WIDE MOV SHL IADD SX32 EX LUT L R W SH NAN NUM NTZ FTZ SAT RN RZ RM RP".split())
FLAGS.update("MMA PACK_AB BF 32 64 IDX UP DOWN BFLY ANY ALL B1 B2 B3 RCP64H RSQ64H".split())


def _whole(op: Any, words: np.ndarray) -> np.ndarray:
    return (words if "U32" in op.flags else words.view(I32)).astype(I64)


def _sum(op: Any, terms: list[np.ndarray], carries: Any = ()) -> tuple[np.ndarray, ...]:
    """With the two carries that three terms can give."""
    total: Any = sum((*terms, *(carry.word for carry in carries)))
    if len(op.outputs) == 1:
        return (total.astype(U32),)
    op.compared(total, np.array([2**32]))
    return total.astype(U32), total >= 2**32, total >= 2**33


def _imad(op: Any, a: Any, b: Any, c: Any, *carries: Any) -> Any:
    if "WIDE" not in op.flags and "HI" not in op.flags:
        return sum((carry.word for carry in carries), a.word * b.word + c.word)
    product = (_whole(op, a.word) * _whole(op, b.word)).view(U64)
    total = sum((carry.word for carry in carries), product + (-c.pair if c.sign else c.pair))
    return total if "WIDE" in op.flags else (total >> 32).astype(U32), total < product


def _lea(op: Any, a: Any, b: Any, *others: Any) -> Any:
    """It shifts `a`, or the upper word of a pair, and adds `b`."""
    if "HI" not in op.flags:
        shifted = (a.bits << others[0].word).astype(I64)
        return _sum(op, [2**32 - shifted if a.sign == "-" else shifted, b.addend])
    high = (a.bits.view(I32) >> 31).view(U32) if "SX32" in op.flags else others[0].bits
    by, *carries = others["SX32" not in op.flags :]
    shifted = ((high.astype(U64) << 32 | a.bits) << by.word >> 32).astype(I64)
    return _sum(op, [2**32 - (a.sign == "~") - shifted if a.sign else shifted, b.addend], carries)


def _shf(op: Any, low: Any, by: Any, high: Any) -> np.ndarray:
    both, bits = high.word.astype(U64) << 32 | low.word, 8 * (kind := chosen(op, INTEGERS)).itemsize
    count = by.word % bits if "W" in op.flags else np.minimum(by.word, bits)
    moved = both << count if "L" in op.flags else (both.view(I64) if kind.kind == "i" else both) >> count
    return (moved >> 32 * ("HI" in op.flags)).astype(U32)


def _predicates(op: Any, test: np.ndarray, other: Any) -> tuple[np.ndarray, np.ndarray]:
    join = chosen(op, _JOINS)
    return join(test, other.word), join(~test, other.word)


def _isetp(op: Any, a: Any, b: Any, other: Any, of_lower_words: Any = None) -> Any:
    op.compared(left := _whole(op, a.word), right := _whole(op, b.word))
    test = chosen(op, _TESTS)(left, right)
    test = np.where(left == right, of_lower_words.word, test) if of_lower_words else test
    return _predicates(op, test, other)


def _fsetp(dtype: np.dtype, op: Any, a: Any, b: Any, other: Any) -> Any:
    name, left, right = op.flags["BF" in op.flags], a.real(dtype), b.real(dtype)
    op.compared(left, right)
    unordered = np.isnan(left) | np.isnan(right)
    if name in ("MIN", "MAX"):  # whether the first is, and whether neither is a number
        is_first = (left < right if name == "MIN" else left > right) | (np.isnan(right) & (left == left))
        return is_first & other.word, np.isnan(left) & np.isnan(right) & other.word
    test = _TESTS[name[:2]](left, right) if name[:2] in _TESTS else name == "NUM"
    return _predicates(op, np.where(unordered, name == "NAN" or name.endswith("U"), test), other)


def _extreme(op: Any, is_least: Any, *words: np.ndarray) -> np.ndarray:
    values = [_whole(op, each) for each in words]
    op.compared(*values[:2])
    return np.where(is_least.word, reduce(np.minimum, values), reduce(np.maximum, values)).astype(U32)


def _looked_up(table: Any, *inputs: Any) -> np.ndarray:
    """Each bit of the table stands for one way that three bits can be set."""
    (a, b, c), bits = (each.word for each in inputs), [at for at in range(8) if table.word[0] >> at & 1]
    ways = ((a if x & 4 else ~a) & (b if x & 2 else ~b) & (c if x & 1 else ~c) for x in bits)
    return reduce(operator.or_, ways, a ^ a)


def _lop3(op: Any, a: Any, b: Any, c: Any, table: Any, other: Any) -> Any:
    bits = _looked_up(table, a, b, c)
    return ((bits != 0) | other.word, bits)[-len(op.outputs) :]


def _prmt(op: Any, low: Any, choice: Any, high: Any) -> np.ndarray:
    both, choices = high.word.astype(U64) << 32 | low.word, [choice.word >> 4 * at for at in range(4)]
    parts = [(both >> 8 * (each & 7) & 255, each & 8) for each in choices]
    moved = (np.where(sign, (x >> 7) * 255, x) << 8 * at for at, (x, sign) in enumerate(parts))
    return reduce(operator.or_, moved).astype(U32)


def _flo(op: Any, a: Any) -> np.ndarray:
    values = _whole(op, a.word)
    place = np.frexp(np.where(values < 0, ~values, values))[1] - 1
    return np.where(("SH" in op.flags) & (place >= 0), 31 - place, place).astype(U32)


def _rounded(op: Any, exact: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """From a wider type."""
    if not op.flags:
        return exact.astype(dtype, copy=False)
    exact = exact * chosen(op, _SCALES, 1)
    near = (np.fmin(np.fmax(exact, 0), 1) if "SAT" in op.flags else exact).astype(dtype)
    if (goal := chosen(op, {"RZ": 0, "RM": -np.inf, "RP": np.inf})) is None:
        return near
    is_past = abs(near) > abs(exact) if goal == 0 else near > exact if goal < 0 else near < exact
    return np.where(is_past, np.nextafter(near, dtype.type(goal)), near)


def _float(dtype: np.dtype, function: Callable, op: Any, a: Any, *others: Any) -> np.ndarray:
    """In a wider type, so that a multiply-add rounds once."""
    first = a.real(dtype).astype(F64 if dtype is F32 else np.longdouble)
    return _rounded(op, function(first, *[each.real(dtype) for each in others]), dtype)


def _in_register(values: np.ndarray) -> np.ndarray:
    values = values.view("u2") if values.dtype == F16 else values
    return values if values.itemsize > 2 else values.astype(U32)


def _frnd(op: Any, a: Any) -> np.ndarray:
    return chosen(op, _WHOLE, np.rint)(a.real(chosen(op, REALS, F32)))


def _f2i(op: Any, a: Any) -> np.ndarray:
    ends, values = np.iinfo(dtype := chosen(op, INTEGERS, I32)), _frnd(op, a)
    inside = np.nan_to_num(np.maximum(values, ends.min)).astype(dtype)
    return _in_register(np.where(values >= float(ends.max), dtype.type(ends.max), inside))


def _f2f(op: Any, a: Any) -> np.ndarray:
    return _in_register(_rounded(op, a.real(REALS[op.flags[1]]).astype(F64), REALS[op.flags[0]]))


def _i2f(op: Any, a: Any) -> np.ndarray:
    kind = chosen(op, INTEGERS, I32)
    values = a.pair if kind.itemsize == 8 else a.word >> 8 * int(a.part[1:] or 0) * kind.itemsize
    return _in_register(_rounded(op, values.astype(kind).astype(np.longdouble), chosen(op, REALS, F32)))


def _mufu(op: Any, a: Any) -> np.ndarray:
    if "64H" not in op.flags[0]:
        return _SPECIAL[op.flags[0]](a.real().astype(F64)).astype(F32)
    values = (a.word.astype(U64) << 32).view(F64) if a.number is None else a.real(F64)  # of upper words alone
    return (_SPECIAL[op.flags[0][:3]](values).view(U64) >> 32).astype(U32)


def _f2fp(op: Any, *parts: Any) -> np.ndarray:
    """Two halves in a word. HFMA2 does the same where it only makes a constant."""
    if [each.name for each in parts[:-2]] not in ([], ["RZ", "RZ"]) or parts[-1].part:
        raise unsupported("arithmetic on halves")
    high, low = (_in_register(each.real().astype(F16)) for each in parts[-2:])
    return high << 16 | low


def _hadd2(op: Any, a: Any, b: Any) -> np.ndarray:
    if "F32" not in op.flags:
        raise unsupported("arithmetic on halves")
    return a.real(F16).astype(F32) + b.real(F16)


def _p2r(op: Any, _: Any, a: Any, mask: Any) -> np.ndarray:
    first = 8 * chosen(op, {"B1": 1, "B2": 2, "B3": 3}, 0)
    bits: Any = sum(each.word.astype(U32) << first + at for at, each in enumerate(op.predicates))
    return bits & mask.word << first | a.word & ~(mask.word << first)


def _r2p(op: Any, a: Any, mask: Any) -> tuple[np.ndarray, ...]:
    bits, which = a.word >> 8 * int(a.part[1:] or 0), mask.word[0]
    return (*(bits >> at & 1 != 0 if which >> at & 1 else x.word for at, x in enumerate(op.predicates)),)


def _shfl(op: Any, a: Any, by: Any, limits: Any) -> Any:
    lane, shift = op.machine.threads.thread % WARP_SIZE, by.word & 31
    segment = (limits.word >> 8 & 31).astype(I64)
    first, last = lane & segment, lane & segment | limits.word & 31 & ~segment
    moved = {"UP": lane - shift, "DOWN": lane + shift, "BFLY": lane ^ shift}
    source = chosen(op, moved, first | shift & ~segment)
    is_inside = source >= last if "UP" in op.flags else source <= last
    return is_inside, barriers.shuffle(op.machine.mask, a.word.view(F32), np.where(is_inside, source, lane))


def _vote(op: Any, test: Any) -> Any:
    yes, everyone = (barriers.ballot(op.machine.mask, each) for each in (test.word, 1))
    return (yes.astype(U32), yes != 0 if "ANY" in op.flags else yes == everyone)[-len(op.outputs) :]


def _redux(op: Any, a: Any) -> np.ndarray:
    mask, values = op.machine.mask, op.machine.mask.of(a.word.view(chosen(op, INTEGERS, U32)))
    warps, firsts = np.unique(mask.threads.warp[mask.lanes], return_index=True)
    each = chosen(op, _REDUCTIONS, np.bitwise_and).reduceat(values, firsts, dtype=values.dtype)
    return each.take(warps.searchsorted(mask.threads.warp), mode="clip")


MEANINGS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("MOV", "S2R", "S2UR", "R2UR"), lambda op, a: a.word),
    "CS2R": lambda op, a: a.word if "32" in op.flags else a.pair,
    "LDC": lambda op, a: a.pair if op.width == 8 else a.word.astype(chosen(op, INTEGERS, U32)).astype(U32),
    "SEL": lambda op, a, b, test: np.where(test.word, a.word, b.word),
    "FSEL": lambda op, a, b, test: np.where(test.word, a.real(), b.real()),
    "VIADD": lambda op, a, b: a.word + b.word,
    "IADD3": lambda op, a, b, c, *carries: _sum(op, [a.addend, b.addend, c.addend], carries),
    "IABS": lambda op, a: abs(a.word.view(I32)),
    **dict.fromkeys(("VIMNMX", "VIMNMX3"), lambda op, *x: _extreme(op, x[-1], *(a.word for a in x[:-1]))),
    "VIADDMNMX": lambda op, a, b, c, is_least: _extreme(op, is_least, a.word + b.word, c.word),
    "PLOP3": lambda op, a, b, c, table, other: (_looked_up(table, a, b, c), _looked_up(other, a, b, c)),
    "POPC": lambda op, a: np.bitwise_count(a.word).astype(U32),
    "BREV": lambda op, a: sum((a.word >> at & 1) << 31 - at for at in range(32)),
    "SGXT": lambda op, a, bits: (_whole(op, a.word << 32 - bits.word) >> 32 - bits.word).astype(U32),
    "BMSK": lambda op, first, bits: ((U32.type(1) << bits.word) - 1) << first.word,
    "FSET": lambda op, *inputs: _fsetp(F32, op, *inputs)[0].astype(F32),
    "FMNMX": lambda op, a, b, least: np.where(
        least.word, *(f(a.real(), b.real()) for f in (np.fmin, np.fmax))
    ),
    # Whether a division needs its slow path.
    "FCHK": lambda op, a, b: ~(np.maximum(*(abs(np.log2(abs(x.real()))) for x in (a, b))) < 60),
}
MEANINGS |= {"IMAD": _imad, "LEA": _lea, "SHF": _shf, "ISETP": _isetp, "LOP3": _lop3, "PRMT": _prmt}
MEANINGS |= {"FLO": _flo, "P2R": _p2r, "R2P": _r2p, "SHFL": _shfl, "VOTE": _vote, "VOTEU": _vote}
MEANINGS |= {"REDUX": _redux, "MUFU": _mufu, "FRND": _frnd, "F2I": _f2i, "F2F": _f2f, "I2F": _i2f}
MEANINGS |= {"I2FP": _i2f, "F2FP": _f2fp, "HFMA2": _f2fp, "HADD2": _hadd2}
for _letter, _dtype in (("F", F32), ("D", F64)):
    MEANINGS[f"{_letter}SETP"] = partial(_fsetp, _dtype)
    for _name, _function in (("ADD", np.add), ("MUL", np.multiply), ("FMA", lambda a, b, c: a * b + c)):
        MEANINGS[_letter + _name] = partial(_float, _dtype, _function)
