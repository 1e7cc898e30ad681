"""Compiles ordinary Numba to the loops and indices that CUDA C would give, with Python's meaning kept.

Left alone, Numba spends some 30 instructions on each step of a `range`, does all arithmetic on integers in
64 bits, and tests every index for being negative. Here a loop is a counter and a comparison. An integer is
computed in 32 bits where it is proved to fit, and an index is not tested where it is proved not negative.
"""

import dis
import inspect
import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import zip_longest
from typing import Any
from unittest import mock

from llvmlite import ir
from numba import types
from numba.cuda import cgutils, compiler, lowering

from gemmviz.kernels.intervals import INT32, Interval, Intervals, Limits, Range, operation_of
from gemmviz.kernels.variant import SMALL_BYTES, SMALL_SIDE

_I32 = ir.IntType(32)
_NO_OVERFLOW = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
# These have an interval only if neither operand is negative, and then Python and C agree on them.
_UNSIGNED = {
    operator.floordiv: "udiv", operator.mod: "urem", operator.lshift: "shl", operator.rshift: "lshr",
    operator.and_: "and_", operator.or_: "or_", operator.xor: "xor",
}  # fmt: skip
_COMPARISONS = {
    operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==",
    operator.ne: "!=",
}  # fmt: skip


@contextmanager
def plain_loops(kernel: Any, small: bool) -> Iterator[None]:
    """`small` promises that the launch keeps within SMALL_SIDE and SMALL_BYTES."""
    limits = Limits(SMALL_SIDE, SMALL_BYTES) if small else Limits(2**40, 2**40)

    class Lower(_PlainLower):
        def lower_normal_function(self, description: Any) -> Any:
            function = self.func_ir.func_id.func
            # Numba keeps what it compiles of its own library, for kernels that promised nothing.
            if str(function.__module__).partition(".")[0] in ("numba", "numba_cuda"):
                return super().lower_normal_function(description)
            self.intervals = Intervals(self.func_ir, self.fndesc.typemap, limits, function is kernel.py_func)
            with mock.patch.object(cgutils, "get_item_pointer2", _item_pointer) if small else nullcontext():
                return super().lower_normal_function(description)

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(compiler.CUDANativeLowering, "lowering_class", Lower))
        # Inside a call nothing is known of the arguments, so an index would be worked out in 64 bits.
        for helper in filter(_is_arithmetic, _helpers(kernel)):
            patches.enter_context(mock.patch.dict(helper.targetoptions, inline="always"))
        yield


def _helpers(function: Any) -> list[Any]:
    """The device functions that it calls."""
    names = inspect.getclosurevars(function.py_func)
    values = (*names.globals.values(), *names.nonlocals.values())
    return [value for value in values if hasattr(value, "targetoptions")]


def _is_arithmetic(helper: Any) -> bool:
    """It uses no array and calls no other helper, so its body means the same in its caller."""
    code = helper.py_func.__code__
    subscripts = any("SUBSCR" in step.opname or step.argrepr == "[]" for step in dis.get_instructions(code))
    return not (subscripts or "array" in code.co_names or _helpers(helper))


def _fits(*intervals: Interval | None) -> bool:
    return all(interval and interval.within(INT32) for interval in intervals)


class _PlainLower(lowering.CUDALower):
    intervals: Intervals | None = None

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        if self.intervals is None:
            return super().lower_assign(kind, statement)
        source, known = statement.value, self.intervals.values.get(statement.target.name)
        step = getattr(source, "op", None)
        if isinstance(known, Range) and step == "getiter":
            return self._start_loop(super().lower_assign(kind, statement), kind, _fits(known.counter))
        if isinstance(known, Range) and step == "iternext":
            return self._next_in_loop(source.value, kind, known)
        interval = self.intervals.integer(statement.target)
        if symbol := operation_of(source):
            operands = self.intervals.integer(source.lhs), self.intervals.integer(source.rhs)
            if symbol in _COMPARISONS and kind == types.boolean and _fits(*operands):
                return self.builder.icmp_signed(_COMPARISONS[symbol], *self._narrow_operands(source))
            if interval and self._can_narrow(symbol, interval, *operands):
                flags = ["nsw"] if symbol in _NO_OVERFLOW else []
                emit = getattr(self.builder, (_NO_OVERFLOW | _UNSIGNED)[symbol])
                return self._widen(emit(*self._narrow_operands(source), flags=flags), kind, interval)
        value = super().lower_assign(kind, statement)
        if interval and kind.bitwidth == 64 and _fits(interval):
            return self._widen(self.builder.trunc(value, _I32), kind, interval)
        if interval and kind.signed and interval.low >= 0:
            self.builder.assume(self.builder.icmp_signed(">=", value, value.type(0)))
        return value

    @staticmethod
    def _can_narrow(symbol: Any, result: Interval, a: Interval | None, b: Interval | None) -> bool:
        if not (a and b and _fits(a, b, result)):
            return False
        if symbol in (operator.floordiv, operator.mod):
            return a.low >= 0 and b.low > 0
        if symbol in (operator.lshift, operator.rshift):
            return a.low >= 0 and b.within(Interval(0, 31))
        return symbol in _NO_OVERFLOW or symbol in _UNSIGNED

    def _narrow_operands(self, expression: Any) -> list[Any]:
        return [
            self.context.cast(self.builder, self.loadvar(side.name), self.typeof(side.name), types.int32)
            for side in (expression.lhs, expression.rhs)
        ]

    def _widen(self, value: Any, kind: Any, interval: Interval) -> Any:
        """From an unsigned integer, the optimiser sees that Numba's test for a negative index is idle."""
        return self.context.cast(
            self.builder, value, types.uint32 if interval.low >= 0 else types.int32, kind
        )

    def _start_loop(self, iterator: Any, kind: Any, narrow: bool) -> Any:
        """Numba's iterator, pointing to a 32-bit counter if that is enough."""
        loop = self.context.make_helper(self.builder, kind, iterator)
        if narrow:
            start = self.builder.trunc(self.builder.load(loop.iter), _I32)
            loop.iter = self.builder.bitcast(cgutils.alloca_once_value(self.builder, start), loop.iter.type)
        return loop._getvalue()

    def _next_in_loop(self, iterator: Any, kind: Any, known: Range) -> Any:
        builder = self.builder
        loop = self.context.make_helper(builder, self.typeof(iterator.name), self.loadvar(iterator.name))
        counter, stop, step = loop.iter, loop.stop, loop.step
        if _fits(known.counter):
            counter = builder.bitcast(counter, _I32.as_pointer())
            stop, step = builder.trunc(stop, _I32), builder.trunc(step, _I32)
        value = builder.load(counter)
        builder.store(builder.add(value, step, flags=["nsw"]), counter)
        rising = builder.icmp_signed(">", step, step.type(0))
        pair = self.context.make_helper(builder, kind)
        pair.first = builder.sext(value, loop.stop.type)
        pair.second = builder.select(
            rising, builder.icmp_signed("<", value, stop), builder.icmp_signed(">", value, stop)
        )
        if known.step.low < 0:  # Numba also reads the value past the end, which must not belie its interval
            pair.first = builder.select(pair.second, pair.first, loop.stop.type(0))
        return pair._getvalue()


_wide_item_pointer = cgutils.get_item_pointer2


def _item_pointer(
    context: Any,
    builder: Any,
    data: Any,
    shape: Any,
    strides: Any,
    layout: str,
    inds: Any,
    wraparound: bool = False,
    boundscheck: bool = False,
) -> Any:
    """An element's address. In a small array without gaps, its place fits 32 bits."""
    if layout not in "CF" or boundscheck or not len(inds):
        return _wide_item_pointer(
            context, builder, data, shape, strides, layout, inds, wraparound, boundscheck
        )
    axes = list(zip_longest(inds, shape, fillvalue=shape[0].type(0)))  # A[row] is the start of a row
    place = _I32(0)
    for index, side in axes if layout == "C" else reversed(axes):
        if wraparound:
            negative = builder.icmp_signed("<", index, index.type(0))
            index = builder.select(negative, builder.add(index, side), index)
        before = builder.mul(place, builder.trunc(side, _I32), flags=["nsw"])
        place = builder.add(before, builder.trunc(index, _I32), flags=["nsw"])
    return builder.gep(data, [place], inbounds=True)
