"""Interval analysis: the least and the greatest value that each integer of a kernel can take.

It reads Numba's typed IR, and ignores the order of the statements: a variable gets the hull of all that is
assigned to it. What it cannot follow gets the whole range of its type, so its answers are always true.
"""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import cuda, types

from gemmviz.devices import MAX_THREADS_PER_BLOCK, WARP_SIZE

_WIDEN_AFTER = 3  # changes of a variable; then it is taken to grow in a loop


@dataclass(frozen=True)
class Interval:
    low: int
    high: int

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high


@dataclass(frozen=True)
class Range:
    """A `range`, its iterator, or what that gives."""

    start: Interval
    stop: Interval
    step: Interval

    @property
    def values(self) -> Interval:
        if self.step.low > 0:
            return Interval(self.start.low, max(self.stop.high - 1, self.start.low))
        if self.step.high < 0:
            return Interval(min(self.stop.low + 1, self.start.high), self.start.high)
        return self.start | self.stop

    @property
    def counter(self) -> Interval:
        """It passes the last value by a step."""
        return self.start | self.stop | _corners(operator.add, self.values, self.step)


@dataclass(frozen=True)
class Limits:
    side: int  # of a matrix that the kernel is given, and of its grid
    elements: int  # of any array


INT32 = Interval(-(2**31), 2**31 - 1)
# An integer, a range, a tuple of values, an object of the CUDA module such as threadIdx, or None: not known.
Value = Interval | Range | tuple["Value", ...] | str | None


def _corners(operation: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [operation(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Interval(min(results), max(results))


def _unless_wrapped(product: Interval) -> Interval | None:
    return product if product.within(Interval(-(2**63), 2**63 - 1)) else None


def _arithmetic(symbol: Callable[[int, int], int], a: Interval, b: Interval) -> Interval | None:
    if symbol in (operator.add, operator.sub):
        return _corners(symbol, a, b)
    if symbol is operator.mul:
        return _unless_wrapped(_corners(symbol, a, b))
    if a.low < 0 or b.low < 0:
        return None
    if symbol is operator.floordiv and b.low > 0:
        return _corners(symbol, a, b)
    if symbol in (operator.lshift, operator.rshift) and b.high < 32:
        return _unless_wrapped(_corners(symbol, a, b))
    if symbol is operator.mod and b.low > 0:
        return Interval(0, min(a.high, b.high - 1))
    if symbol is operator.and_:
        return Interval(0, min(a.high, b.high))
    if symbol in (operator.or_, operator.xor):
        return Interval(0, 2 ** max(a.high, b.high).bit_length() - 1)
    return None


def _hull(a: Value, b: Value) -> Value:
    if isinstance(a, Interval) and isinstance(b, Interval):
        return a | b
    if isinstance(a, Range) and isinstance(b, Range):
        return Range(a.start | b.start, a.stop | b.stop, a.step | b.step)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(_hull, a, b))
    return a if a == b else None


def _of_type(value: Value, kind: Any) -> Value:
    """An integer that may not fit its type may wrap around to any value."""
    if not isinstance(kind, types.Integer):
        return None if isinstance(value, Interval) else value
    whole = Interval(kind.minval, kind.maxval)
    if not isinstance(value, Interval):
        return whole
    if kind.signed and kind.bitwidth == 64:  # Numba, like C, takes it that sums never overflow
        return Interval(max(value.low, whole.low), min(value.high, whole.high))
    return value if value.within(whole) else whole


def _widened(old: Value, new: Value) -> Value:
    if isinstance(old, Interval) and isinstance(new, Interval):
        return Interval(
            new.low if new.low == old.low else -(2**64), new.high if new.high == old.high else 2**64
        )
    if isinstance(new, Range):
        anything = Interval(-(2**64), 2**64)
        return Range(anything, anything, anything)
    return None


def operation_of(expression: Any) -> Any:
    """The operator of `a + b` or of `a += b`, or None for another kind of expression."""
    kind = getattr(expression, "op", None)
    return expression.fn if kind == "binop" else expression.immutable_fn if kind == "inplace_binop" else None


class Intervals:
    """`is_kernel` says that the arguments are the launch's own: whole matrices, and their sizes."""

    def __init__(self, function: Any, typemap: Any, limits: Limits, is_kernel: bool) -> None:
        self._typemap, self._limits, self._is_kernel = typemap, limits, is_kernel
        self.values: dict[str, Value] = {}
        statements = [s for block in function.blocks.values() for s in block.body if _kind(s) == "Assign"]
        changes: Counter[str] = Counter()
        settled = False
        while not settled:
            settled = True
            for statement in statements:
                if self._update(statement, changes):
                    settled = False

    def integer(self, variable: Any) -> Interval | None:
        value = self.values.get(variable.name)
        return value if isinstance(value, Interval) else None

    def _update(self, statement: Any, changes: Counter[str]) -> bool:
        name, source = statement.target.name, statement.value
        used = source.list_vars() if _kind(source) == "Expr" else [source] if _kind(source) == "Var" else []
        if any(variable.name not in self.values for variable in used):
            return False
        value = _of_type(self._evaluate(source), self._typemap[name])
        if name in self.values:
            old = self.values[name]
            value = _hull(old, value)
            if value == old:
                return False
            changes[name] += 1
            if changes[name] > _WIDEN_AFTER:
                value = _of_type(_widened(old, value), self._typemap[name])
        self.values[name] = value
        return True

    def _evaluate(self, source: Any) -> Value:
        kind = _kind(source)
        if kind == "Var":
            return self.values[source.name]
        if kind in ("Const", "Global", "FreeVar"):
            return _constant(source.value)
        if kind == "Arg":
            argument = self._typemap[f"arg.{source.name}"]
            if isinstance(argument, types.Omitted):
                return _constant(argument.value)
            if not self._is_kernel:
                return None
            return "matrix" if isinstance(argument, types.Array) else Interval(1, self._limits.side)
        return self._expression(source) if kind == "Expr" else None

    def _expression(self, expression: Any) -> Value:
        if symbol := operation_of(expression):
            a, b = self.integer(expression.lhs), self.integer(expression.rhs)
            return _arithmetic(symbol, a, b) if a and b else None
        if expression.op == "call":
            return self._call(expression)
        if expression.op == "build_tuple":
            return tuple(self.values[item.name] for item in expression.items)
        if expression.op == "getattr":
            return self._attribute(expression.value.name, expression.attr)
        if expression.op not in ("getiter", "iternext", "pair_first", "exhaust_iter", "static_getitem"):
            return None
        owner = self.values[expression.value.name]
        if isinstance(owner, Range) and expression.op in ("getiter", "iternext", "pair_first"):
            return owner.values if expression.op == "pair_first" else owner
        if isinstance(owner, tuple) and expression.op == "exhaust_iter":
            return owner
        if isinstance(owner, tuple) and expression.op == "static_getitem":
            return owner[expression.index]
        return None

    def _attribute(self, name: str, attribute: str) -> Value:
        owner, kind, side = self.values[name], self._typemap[name], self._limits.side
        if isinstance(kind, types.Array) and attribute == "shape":
            is_matrix = owner == "matrix" and kind.ndim > 1  # a flat one is longer than any side
            return (Interval(1, side) if is_matrix else Interval(0, self._limits.elements),) * kind.ndim
        if owner == "cuda":
            known = {"laneid": Interval(0, WARP_SIZE - 1), "warpsize": Interval(WARP_SIZE, WARP_SIZE)}
            return known.get(attribute, f"cuda.{attribute}")
        positions: dict[Value, Interval] = {
            "cuda.threadIdx": Interval(0, MAX_THREADS_PER_BLOCK - 1),
            "cuda.blockDim": Interval(1, MAX_THREADS_PER_BLOCK),
            "cuda.blockIdx": Interval(0, side - 1),
            "cuda.gridDim": Interval(1, side),
        }
        return positions.get(owner)

    def _call(self, call: Any) -> Value:
        function, arguments = self.values[call.func.name], [self.integer(name) for name in call.args]
        given = [argument for argument in arguments if argument]
        if not given or len(given) < len(arguments) or call.kws or call.vararg:
            return None
        if function in ("cuda.grid", "cuda.gridsize"):
            threads = self._limits.side * MAX_THREADS_PER_BLOCK
            along = Interval(0, threads - 1) if function == "cuda.grid" else Interval(1, threads)
            return along if given[0].high == 1 else (along,) * given[0].high
        if function == "range":
            start, stop = given[:2] if len(given) > 1 else (Interval(0, 0), given[0])
            return Range(start, stop, given[2] if len(given) > 2 else Interval(1, 1))
        if function in ("min", "max"):
            pick = min if function == "min" else max
            return Interval(pick(each.low for each in given), pick(each.high for each in given))
        is_cast = function == "int" or isinstance(self._typemap[call.func.name], types.NumberClass)
        return given[0] if is_cast else None


def _kind(node: object) -> str:
    """Numba and numba-cuda each have their own classes of IR, under the same names."""
    return type(node).__name__


def _constant(value: object) -> Value:
    if isinstance(value, int) and not isinstance(value, bool):
        return Interval(value, value)
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if value is cuda:
        return "cuda"
    return next((builtin.__name__ for builtin in (range, min, max, int) if value is builtin), None)
