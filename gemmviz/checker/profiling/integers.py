"""Integers that are known only at run time: their values in every thread, and what a compiler knows."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmviz.checker.profiling.lanes import Spread, Vector
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Address
from gemmviz.checker.profiling.tracer import Tracer

_PRIME = 2**61 - 1


class Integer:
    """To the compiler it is `symbol + constant`, with a symbol that is a multiple of `alignment`.

    Each unknown has a random number as its symbol, and arithmetic is done on those, so expressions that
    are equal as polynomials get equal symbols. A quotient such as `k / 16` is one too, with float values.
    """

    __slots__ = ("tracer", "symbol", "constant", "alignment", "vector", "offset")

    def __init__(
        self, tracer: Tracer, symbol: int, constant: int, alignment: int, vector: Vector | None, offset: Any
    ) -> None:
        self.tracer, self.symbol, self.constant, self.alignment = tracer, symbol, constant, alignment
        self.vector, self.offset = vector, offset

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return Integer(
                self.tracer,
                self.symbol,
                self.constant + other,
                self.alignment,
                self.vector,
                self.offset + other,
            )
        if type(other) is not Integer:
            return _opaque(operator.add, self, other)
        symbol, constant = (self.symbol + other.symbol) % _PRIME, self.constant + other.constant
        if not symbol:
            return constant
        vector = self.vector or other.vector
        if self.vector and other.vector:
            vector = self.tracer.lanes.compute(operator.add, (self.vector, 0), (other.vector, 0))
        alignment = math.gcd(self.alignment, other.alignment)
        return Integer(self.tracer, symbol, constant, alignment, vector, self.offset + other.offset)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            symbol, alignment = self.symbol * other % _PRIME, self.alignment * abs(other)
            return Integer(self.tracer, symbol, self.constant * other, alignment, *self._scaled(other))
        if type(other) is not Integer:
            return _opaque(operator.mul, self, other)
        constant = self.constant * other.constant
        symbol = ((self.symbol + self.constant) * (other.symbol + other.constant) - constant) % _PRIME
        a, b = self.alignment, other.alignment
        alignment = math.gcd(a * b, a * other.constant, b * self.constant)
        if self.vector and other.vector:
            product = _apply(self.tracer, operator.mul, spread(self), spread(other))
        else:
            product = self._scaled(other.offset) if self.vector else other._scaled(self.offset)
        return Integer(self.tracer, symbol, constant, alignment, *product)

    def _scaled(self, factor: Any) -> Spread:
        vector = self.vector and self.tracer.lanes.compute(operator.mul, (self.vector, 0), (None, factor))
        return vector, self.offset * factor

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if type(other) is not int or other < 1:
            return _opaque(operator.floordiv, self, other)
        whole = self.constant // other
        return _opaque(operator.floordiv, self - whole * other, other) + whole

    def __mod__(self, other: Any) -> Any:
        if type(other) is not int or other < 1:
            return _opaque(operator.mod, self, other)
        alignment = math.gcd(self.alignment, self.constant, other)
        return _opaque(operator.mod, self - self.constant // other * other, other, alignment)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << other)

    def __floor__(self) -> Any:
        return _opaque(_floor, self, 0) if type(self.offset) is float else self

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return self if type(self.offset) is int else math.ceil(self) if self < 0 else math.floor(self)

    def __round__(self, digits: int | None = None) -> Any:
        return unknown(self.tracer, round(fixed(self), digits))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(fixed(self))

    def __float__(self) -> float:
        return float(fixed(self))

    def __repr__(self) -> str:
        return repr(leading(self))

    def __lt__(self, other: Any) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compare(operator.ge, other)

    def __eq__(self, other: Any) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: Any) -> Any:
        return self._compare(operator.ne, other)

    def _compare(self, test: Callable[[Any, int], Any], other: Any) -> Any:
        if not isinstance(other, int | float | Integer):
            return NotImplemented
        difference = self - (float(other) if isinstance(other, float) else other)
        if type(difference) is not Integer:
            return test(difference, 0)
        self.tracer.count_once(Operation.COMPARISON, (difference.symbol, difference.constant))
        return self.tracer.branch(test, difference.vector, difference.offset)


def unknown(tracer: Tracer, value: Any, alignment: int = 1) -> Integer:
    """A number, or an array of one for each thread, of which the compiler knows only the alignment."""
    vector, offset = (Vector(value), 0) if isinstance(value, np.ndarray) else (None, value)
    return Integer(tracer, tracer.new_symbol(), 0, alignment, vector, offset)


def spread(number: Any) -> Spread:
    return (number.vector, number.offset) if type(number) is Integer else (None, number)


def address(cell: Any) -> Address:
    return (
        Address(cell.symbol, cell.constant, cell.alignment) if type(cell) is Integer else Address(0, cell, 0)
    )


def leading(number: Any) -> Any:
    return number.tracer.lanes.leading(number.vector, number.offset) if type(number) is Integer else number


def fixed(number: Any) -> Any:
    return number.tracer.fix(spread(number)) if type(number) is Integer else number


def minimum(*numbers: Any) -> Any:
    return _extreme(min, _lesser, numbers)


def maximum(*numbers: Any) -> Any:
    return _extreme(max, _greater, numbers)


def _extreme(builtin: Callable[..., Any], choose: Callable[[Any, Any], Any], numbers: Any) -> Any:
    """Without a branch, so that all threads stay on one path."""
    result, *others = numbers[0] if len(numbers) == 1 else numbers
    for other in others:
        kinds = {type(result), type(other)}
        at_run_time = Integer in kinds and kinds <= {Integer, int}
        result = _opaque(choose, result, other) if at_run_time else builtin(result, other)
        if at_run_time and result.vector:
            result.tracer.clamps = True
    return result


def _lesser(a: Any, b: Any) -> Any:
    return np.minimum(a, b) if np.ndim(a) or np.ndim(b) else min(a, b)


def _greater(a: Any, b: Any) -> Any:
    return np.maximum(a, b) if np.ndim(a) or np.ndim(b) else max(a, b)


def _floor(values: Any, _: int) -> Any:
    return np.floor(values).astype(np.int64) if np.ndim(values) else math.floor(values)


def _apply(tracer: Tracer, function: Callable[[Any, Any], Any], a: Spread, b: Spread) -> Spread:
    if not a[0] and not b[0]:
        return None, function(a[1], b[1])
    vector = tracer.lanes.compute(function, a, b)
    return vector, 0.0 if vector.values.dtype.kind == "f" else 0


def _opaque(function: Callable[[Any, Any], Any], a: Any, b: Any, alignment: int = 1) -> Any:
    """An operation whose result the compiler knows nothing about, except that it has seen it before."""
    if any(getattr(x, "origins", None) or not isinstance(x, int | float | Integer) for x in (a, b)):
        return NotImplemented
    a, b = (float(x) if isinstance(x, float) else x for x in (a, b))
    tracer = a.tracer if type(a) is Integer else b.tracer
    operands = address(a)[:2], address(b)[:2]
    if function in (operator.floordiv, operator.mod, operator.truediv) and type(b) is Integer:
        is_new = tracer.count_once(Operation.DIVISION, operands)  # which gives the remainder too
    else:
        is_new = tracer.count_once(Operation.INTEGER, (function, operands))
    if is_new and function in (operator.mod, operator.and_):
        tracer.modulus = int(leading(b)) + (function is operator.and_)
    symbol = hash(f"{function.__name__}{operands}") % _PRIME  # as text, since -1 and -2 have one hash
    return Integer(tracer, symbol, 0, alignment, *_apply(tracer, function, spread(a), spread(b)))


def _define(name: str, function: Callable[[Any, Any], Any]) -> None:
    if f"__{name}__" not in vars(Integer):
        setattr(Integer, f"__{name}__", lambda self, other: _opaque(function, self, other))
    setattr(Integer, f"__r{name}__", lambda self, other: _opaque(function, other, self))


for _name in ("floordiv", "mod", "truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
    _define(_name, getattr(operator, f"__{_name}__"))
