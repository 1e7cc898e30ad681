"""Numbers with Numba's types: integers widen to 64 bits, and a float32 with one of them gives a float64.

A plain Python number stands for a literal, whose value Numba knows while it types the kernel.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partialmethod, reduce
from typing import Any

import numpy as np

from gemmviz.checker.machine import Operation, Source
from gemmviz.checker.report import Site, finding, say
from gemmviz.checker.source.runtime import Formula, register_of
from gemmviz.checker.source.writer import out

BOOL, INT32, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i4", "i8", "u8", "f4", "f8"))
_LONGEST_PERIOD = 64
_SIGNS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/"}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_LOGICAL = (operator.and_, operator.or_, operator.xor, operator.invert)
_SHIFTS = (operator.lshift, operator.rshift)
_formula = cache(Formula)


@dataclass(frozen=True, eq=False)
class Number:
    code: str  # its register, or its constant
    dtype: np.dtype
    value: Any = None  # of a constant
    sources: frozenset[Any] = frozenset()
    is_product: bool = False  # so that an addition can fuse with it

    def __repr__(self) -> str:
        return self.code

    def _operate(self, function: Callable[..., Any], other: Any) -> "Number":
        return operate(function, self, other)

    __add__ = __radd__ = partialmethod(_operate, operator.add)
    __mul__ = __rmul__ = partialmethod(_operate, operator.mul)
    __floordiv__, __mod__ = partialmethod(_operate, operator.floordiv), partialmethod(_operate, operator.mod)


Numeric = Number | int | float | np.number | np.bool_


def number(value: Any, whole: bool = False) -> Number:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        out().report("will-not-compile", "Numba has no integer as large as this.")
        value = 2**62
    if not isinstance(value, Numeric):
        name = value.__name__ if callable(value) else f"a whole {type(value).__name__.lower()}"
        raise TypeError(f"{name} is not a number")
    if not isinstance(value, Number):
        dtype, value = np.asarray(value).dtype, register_of(np.asarray(value))
        value = Number(out().name(value[()]) if dtype.kind == "f" else str(value), dtype, value)
    if whole and value.dtype.kind == "f":
        raise TypeError("a float stands where a whole number must: divide with //, not /")
    return value


def register(dtype: np.dtype, *origins: object) -> Any:
    """Its origins are the numbers that it is made from, and any other sources."""
    sources = (each.sources if isinstance(each, Number) else {each} for each in origins)
    out().registers += 1
    return Number(f"v{out().registers}", dtype, None, frozenset().union(*sources))


def unified(*values: Any) -> np.dtype:
    return reduce(np.promote_types, (number(each).dtype for each in values))


def apply(function: Callable, dtype: np.dtype, *given: Any, result: np.dtype | None = None) -> Number:
    """A NumPy function of numbers that it takes as `dtype`."""
    formula = _formula(function, dtype, result or dtype)
    operands = [convert(each, dtype) if dtype.kind == "f" else number(each) for each in given]
    if all(each.value is not None for each in operands):
        return number(np.asarray(formula(*(each.value for each in operands))).astype(formula.result)[()])
    target = register(formula.result, *operands)
    if dtype.kind != "f":
        return out().call("compute", out().name(formula), *operands, into=target)
    if Source.DATA in target.sources:
        out().count(Operation.FLOAT64 if FLOAT64 in (dtype, target.dtype) else Operation.FLOAT32)
    return out().call(out().name(formula), *operands, into=target)


def convert(value: Any, dtype: np.dtype, deed: str = "This line makes", site: Site | None = None) -> Number:
    """The deed and its site are named if that loses precision, and the result is wrong."""
    value = number(value)
    if value.dtype == dtype or (dtype == INT64 and value.dtype.kind != "f"):
        return value if value.dtype == dtype else replace(value, dtype=dtype)
    if Source.DATA in value.sources and value.dtype.kind == "f" and (dtype.kind in "iu" or dtype == "f2"):
        message = say("numba.narrow" if dtype.kind == "f" else "numba.whole", deed, dtype)
        out().program.suspects.setdefault("precision", finding("wrong-result", site or out().site, message))
    return apply(np.asarray, value.dtype, value, result=dtype)


def operate(function: Callable[..., Any], *given: Any) -> Number:
    """One of Python's operators."""
    operands = [number(each, whole=function in (*_LOGICAL, *_SHIFTS)) for each in given]
    dtype, kinds = unified(*operands), [each.dtype.kind for each in operands]
    if function is operator.pow and kinds in (["f", "i"], ["f", "u"]):
        dtype = operands[0].dtype
    elif "f" not in kinds and not (function in _LOGICAL and dtype == BOOL):
        is_unsigned = set(kinds[:1] if function in _SHIFTS else kinds) == {"u"}
        dtype = FLOAT64 if function is operator.truediv else UINT64 if is_unsigned else INT64
    if len(operands) == 2 and any(each.value is None for each in operands):
        if dtype.kind == "f" and function in _SIGNS:
            return _float_operation(function, *(convert(each, dtype) for each in operands))
        if dtype == INT64 and (quick := _integer_operation(function, *operands)):
            return quick
    is_test = function in (*_ORDERS, operator.eq, operator.ne, operator.not_)
    return apply(_ON_ARRAYS.get(function, function), dtype, *operands, result=BOOL if is_test else dtype)


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    is_whole = base.dtype.kind != "f"
    return base ** abs(exponent) * ((exponent >= 0) | (abs(base) == 1)) if is_whole else base**exponent


_ON_ARRAYS: dict = {operator.not_: np.logical_not, operator.pow: _power}


def _integer_operation(function: Callable[..., Any], a: Number, b: Number) -> Number | None:
    """Those that the runtime has a quicker way for. It also notes what shortening a loop needs to know."""
    if function is operator.sub:
        return a + b * -1
    if function in (operator.add, operator.mul):
        if (neutral := int(function is operator.mul)) in (a.value, b.value):
            return convert(a if b.value == neutral else b, INT64)
        return out().call(function.__name__, a, b, into=register(INT64, a, b))
    if function in _ORDERS:
        a, b = (a, b) if function in (operator.lt, operator.le) else (b, a)
        b = b if function in (operator.lt, operator.gt) else b + 1
        test = less(a, b)
        if test.sources.intersection(Source):
            out().program.guards.add(len(out().program.sites) - 1)
        return test
    if function in (operator.eq, operator.ne):
        out().call("compared", out().new_site(), a, b)
    elif function in (operator.mod, operator.and_) and b.value:
        for loop in a.sources.intersection(out().loops):
            period = math.lcm(loop.period, b.value if function is operator.mod else 1 << b.value.bit_length())
            loop.period = period if period <= _LONGEST_PERIOD else loop.period
    elif function in (operator.mod, operator.floordiv) and b.value is None:
        if (a.sources | b.sources).issuperset(out().loops[-1:]):  # or else it is moved out of the loop
            out().count(Operation.DIVISION)
    return None


def less(a: Number, b: Number) -> Number:
    return out().call("less", out().new_site(), a, b, into=register(BOOL, a, b))


def _float_operation(function: Callable[..., Any], a: Number, b: Number) -> Number:
    target = replace(register(a.dtype, a, b), is_product=function is operator.mul)
    out().step.lines.append((target.code, f"{a} {_SIGNS[function]} {b}"))
    adds, is_wide = function in (operator.add, operator.sub), a.dtype == FLOAT64
    if is_data_product := target.is_product and Source.DATA in a.sources & b.sources:
        out().count(Operation.MULTIPLY_ADD)
    is_counted = (is_data_product and not is_wide) or (adds and (a.is_product or b.is_product))
    if Source.DATA in target.sources and not is_counted:
        out().count(Operation.FLOAT64 if is_wide else Operation.FLOAT32)
    takes_float64 = any(each.dtype == FLOAT64 for each in out().buffers if each.space == "global")
    if is_wide and adds and Source.DATA in target.sources and out().loops and not takes_float64:
        out().report("float64-accumulator", say("numba.float64"))
    return target
