"""The data. Every cell of A and B holds 1, and arithmetic on it is counted."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmviz.checker.profiling.integers import Integer, leading
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Origin
from gemmviz.checker.profiling.tracer import Tracer
from gemmviz.checker.scalars import ScalarType

_ORIGINS_KEPT = 3


class Real(float):
    __slots__ = ("tracer", "origins", "wide", "is_product", "is_argument")
    tracer: Tracer
    origins: tuple[Origin, ...]  # its latest loads, which tell whether two threads hold the same value
    wide: bool  # a float64
    is_product: bool  # so that an addition can fuse with it
    is_argument: bool  # alpha or beta

    def __new__(
        cls, tracer: Tracer, value: float, origins: tuple[Origin, ...] = (), wide: bool = False
    ) -> "Real":
        real = float.__new__(cls, value)
        real.tracer, real.origins, real.wide = tracer, origins, wide
        real.is_product = real.is_argument = False
        return real

    def __neg__(self) -> "Real":
        return Real(self.tracer, -float(self), self.origins, self.wide)

    def __pos__(self) -> "Real":
        return self

    def __abs__(self) -> "Real":
        return Real(self.tracer, math.fabs(self), self.origins, self.wide)

    def shuffled(self) -> "Real":
        """Lanes may now hold the same sum, though they loaded other cells."""
        return Real(
            self.tracer, self, (Origin(self.tracer.buffers[0], (None, 0)),) * _ORIGINS_KEPT, self.wide
        )


def argument(tracer: Tracer, value: float) -> Real:
    real = Real(tracer, value)
    real.is_argument = True
    return real


def _combine(real: Real, other: Any, function: Callable[[float, float], float], reflected: bool) -> Any:
    tracer = real.tracer
    if type(other) is not Real:
        if not isinstance(other, int | float) and not (type(other) is Integer and real.origins):
            return NotImplemented
        other = Real(tracer, leading(other), wide=type(other) is not bool)  # Numba's rule
    a, b = (other, real) if reflected else (real, other)
    result = Real(
        tracer, function(float(a), float(b)), (a.origins + b.origins)[-_ORIGINS_KEPT:], a.wide or b.wide
    )
    result.is_product = function is operator.mul
    fuses = function in (operator.add, operator.sub) and any(
        x.is_product and x.wide == result.wide for x in (a, b)
    )
    of_data = result.is_product and not a.is_argument and not b.is_argument
    if result.wide:
        conversions = sum(bool(x.origins) and not x.wide for x in (a, b))
        tracer.count(Operation.FLOAT64, conversions + (not fuses))
    elif not fuses:
        tracer.count(Operation.MULTIPLY_ADD if of_data else Operation.FLOAT32)
    if of_data:
        tracer.products += 1
        if tracer.loads_are_guarded:
            tracer.await_loads()
    return result


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.inf  # a GPU does not raise


def _define(name: str, function: Callable[[float, float], float]) -> None:
    setattr(Real, f"__{name}__", lambda self, other: _combine(self, other, function, False))
    setattr(Real, f"__r{name}__", lambda self, other: _combine(self, other, function, True))


_define("add", operator.add)
_define("sub", operator.sub)
_define("mul", operator.mul)
_define("truediv", _divide)


class Cast(ScalarType):
    def __init__(self, tracer: Tracer, dtype: np.dtype) -> None:
        super().__init__(dtype, tracer.note_sum)
        self.tracer, self.is_float, self.wide = tracer, dtype.kind == "f", dtype == np.float64

    def __call__(self, value: Any = 0) -> Any:
        if type(value) is Integer:
            if self.dtype.kind == "b":
                return bool(value)
            return value * 1.0 if self.is_float else math.trunc(value)
        if not self.is_float:
            return super().__call__(value)
        if type(value) is not Real:
            return Real(self.tracer, super().__call__(value), wide=self.wide)
        if value.wide == self.wide:
            return value
        self.tracer.count(Operation.FLOAT64, bool(value.origins))
        return Real(self.tracer, value, value.origins, self.wide)
