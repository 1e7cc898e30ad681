"""What each name from `cuda`, `math` and Python's builtins means in a kernel."""

import builtins
import math
import operator
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np

from gemmviz.checker.machine import Operation, Source
from gemmviz.checker.source import arithmetic as numbers
from gemmviz.checker.source.arithmetic import BOOL, INT32, INT64, apply, convert, number, operate, register
from gemmviz.checker.source.arrays import Array, allocate, range_length
from gemmviz.checker.source.writer import out
from gemmviz.devices import WARP_SIZE
from gemmviz.kernels.numba_cuda import cuda


class Items:
    """What a for loop can run over."""

    def __init__(self, length: Any, item: Callable[[Any], Any]) -> None:
        self.length, self.item = number(length), item


def items_of(value: Any) -> Items:
    if isinstance(value, Array | tuple):
        return Items(value.shape[0] if isinstance(value, Array) else len(value), partial(item_of, value))
    if not isinstance(value, Items):
        raise TypeError("a loop runs over a range, an array or a tuple")
    return value


def item_of(values: Any, key: Any) -> Any:
    if not isinstance(values, tuple) or not isinstance(key, numbers.Number):
        return values[key]
    if key.value is not None:
        return values[key.value]
    if isinstance(values[0], tuple):
        return tuple(item_of(column, key) for column in zip(*values, strict=True))
    tests = [operate(operator.eq, key % len(values), at) for at in range(len(values))]
    return reduce(lambda chosen, at: _select(tests[at], values[at], chosen), range(1, len(values)), values[0])


def _select(test: Any, a: Any, b: Any) -> Any:
    return apply(np.where, numbers.unified(a, b), convert(test, BOOL), a, b)


def _range(*bounds: Any) -> Items:
    complete = [(0, *bounds, 1), (*bounds, 1), bounds][len(bounds) - 1]
    start, stop, step = (convert(bound, INT64) for bound in complete)
    if step.value == 0:
        raise ValueError("the step is 0")
    length = apply(range_length, INT64, start, stop, step)
    if 0 < (stop.value or 0) <= (step.value or 0):  # the compiler makes it an if
        length = numbers.replace(length, sources=frozenset())
    return Items(length, lambda at: start + at * step)


def _zip(*sequences: Any) -> Items:
    parts = [items_of(sequence) for sequence in sequences]
    return Items(_extreme(np.fmin, [p.length for p in parts]), lambda at: tuple(p.item(at) for p in parts))


def _ndindex(*given: Any) -> Items:
    sides = given[0] if isinstance(given[0], tuple) else given
    steps = [math.prod(sides[axis + 1 :]) for axis in range(len(sides))]
    return Items(math.prod(sides), lambda at: tuple(at // a % b for a, b in zip(steps, sides, strict=True)))


def _extreme(function: np.ufunc, *given: Any) -> Any:
    first, *others = map(number, given[0] if len(given) == 1 else given)
    for other in others:
        if (dtype := numbers.unified(first, other)).kind != "f" and None in (first.value, other.value):
            out().call("compared", out().new_site(), first, other)
            out().count(Operation.CLAMP)
        first = apply(function, dtype, first, other)
    return first


def _mathematical(function: Callable[..., Any], *given: Any, result: np.dtype | None = None) -> Any:
    if len(given) != getattr(function, "nin", 1):
        raise TypeError("it() takes another number of arguments")
    dtype = numbers.unified(*given)
    return apply(function, dtype if dtype.kind == "f" else numbers.FLOAT64, *given, result=result)


def _rounded(x: Any, digits: Any) -> Any:
    return apply(lambda x, n: np.rint(x * 10**n) / 10**n, number(x).dtype, x, digits)


def place(name: str, axis: int) -> Any:
    return out().call("place", name, axis, into=register(INT32, Source.LAUNCH))


def _over_axes(along: Callable[[int], Any], ndim: Any) -> Any:
    if (count := number(ndim).value) not in (1, 2, 3):
        raise ValueError("a grid has 1, 2 or 3 dimensions")
    return along(0) if count == 1 else tuple(map(along, range(count)))


def _meet(operation: Operation, members: Any = None, function: str = "", *values: Any) -> Any:
    """The threads that wait together then run the next step together, where they exchange these values."""
    out().count(operation)
    lanes = None if members is None else number(members, whole=True)
    (edge,) = out().end(f"barrier({out().new_site()}, {{}}, {lanes}, {operation != Operation.SHUFFLE})")
    edge.target = out().begin()
    result = register(values[0].dtype, values[0], Source.LAUNCH) if function else None
    return result and out().call(function, *values, into=result)


def _count_in_block(test: Any) -> Any:
    return _meet(Operation.BARRIER, None, "count_in_block", convert(convert(test, BOOL), INT32))


def _ballot(mask: Any, test: Any) -> Any:
    return _meet(Operation.SHUFFLE, mask, "ballot", convert(convert(test, BOOL), INT32), mask)


def _shuffle(source: Callable[..., Any], mask: Any, value: Any, lanes: Any) -> Any:
    if number(value).dtype.itemsize < 4:
        raise TypeError("a shuffle passes 32 or 64 bits")
    return _meet(Operation.SHUFFLE, mask, "shuffle", number(value), out().name(source), number(lanes, True))


def _atomic(combine: Callable[..., Any], ary: Any, idx: Any, val: Any, *more: Any) -> Any:
    if not isinstance(ary, Array) or ary.access or (cell := ary.select(idx, "updates")).shape:
        raise TypeError("an atomic operation takes one cell of a global or shared array")
    return cell.use("update", out().name(combine), val, *more, into=register(ary.dtype, Source.DATA))


def _vector(kind: Any, *parts: Any) -> Any:
    return kind(*(convert(part, numbers.FLOAT32) for part in parts))


_not = partial(operate, operator.not_)
_ATOMICS: dict = {name: getattr(operator, name) for name in ("add", "sub", "and_", "or_", "xor")}
_ATOMICS |= {"max": np.fmax, "min": np.fmin, "exch": lambda old, new: new}
_SHUFFLES: dict = {"": lambda _, x: x % WARP_SIZE, "_up": np.subtract, "_down": np.add, "_xor": operator.xor}
_FLOAT_TESTS = ("isnan", "isinf", "isfinite")
_MATH = [name for name in dir(math) if {"d->d", "dd->d"} & {*getattr(getattr(np, name, None), "types", ())}]
_CUDA: dict[str, Any] = {
    "grid": partial(
        _over_axes, lambda at: place("blockIdx", at) * place("blockDim", at) + place("threadIdx", at)
    ),
    "gridsize": partial(_over_axes, lambda at: place("gridDim", at) * place("blockDim", at)),
    **{f"{space}.array": partial(allocate, space) for space in ("shared", "local")},
    **dict.fromkeys(("shared", "local", "threadIdx", "blockIdx", "blockDim", "gridDim")),  # not to be called
    "const.array_like": lambda array: array,
    "syncthreads": lambda: _meet(Operation.BARRIER),
    "syncthreads_count": _count_in_block,
    "syncthreads_or": lambda test: convert(_count_in_block(test), BOOL),
    "syncthreads_and": lambda test: _not(_count_in_block(_not(test))),
    "syncwarp": lambda mask=-1: _meet(Operation.WARP_BARRIER, mask),
    "ballot_sync": _ballot,
    "any_sync": lambda mask, test: convert(_ballot(mask, test), BOOL),
    "all_sync": lambda mask, test: _not(_ballot(mask, _not(test))),
    **{f"shfl{name}_sync": partial(_shuffle, source) for name, source in _SHUFFLES.items()},
    **{f"atomic.{name}": partial(_atomic, combine) for name, combine in _ATOMICS.items()},
    "atomic.cas": partial(_atomic, lambda old, expected, new: np.where(old == expected, new, old)),
    **{f"float32x{n}": partial(_vector, namedtuple("vector", [*"xyzw"[:n]])) for n in (2, 3, 4)},
    **dict.fromkeys(("threadfence", "threadfence_block", "threadfence_system"), lambda: None),
    **dict.fromkeys(("fma", "libdevice.fma", "libdevice.fmaf"), lambda a, b, c: number(a) * b + c),
    **dict.fromkeys(("ldca", "ldcg", "ldcs", "ldlu", "ldcv"), operator.getitem),
    **dict.fromkeys(("stcg", "stcs", "stwb", "stwt"), lambda a, i, x: a.select(i, "writes").use("store", x)),
    "selp": _select,
    "popc": lambda x: apply(np.bitwise_count, np.dtype(f"u{number(x).dtype.itemsize}"), x, result=INT32),
    "cbrt": partial(_mathematical, np.cbrt),
}
_FUNCTIONS = {
    **{f"cuda.{name}": function for name, function in _CUDA.items()},
    **{f"math.{name}": partial(_mathematical, getattr(np, name)) for name in _MATH},
    **{f"math.{name}": partial(_mathematical, getattr(np, name), result=BOOL) for name in _FLOAT_TESTS},
    "math.erf": partial(_mathematical, np.vectorize(math.erf)),
    **dict.fromkeys(("range", "numba.prange"), _range),
    **dict.fromkeys(("min", "np.minimum"), partial(_extreme, np.fmin)),
    **dict.fromkeys(("max", "np.maximum"), partial(_extreme, np.fmax)),
    "abs": lambda x: apply(np.abs, number(x).dtype, x),
    "bool": lambda x: convert(x, BOOL),
    "divmod": lambda a, b: (number(a) // b, number(a) % b),
    "enumerate": lambda items, start=0: _zip(Items(items_of(items).length, lambda at: at + start), items),
    "float": lambda x: x if number(x).dtype.kind == "f" else convert(x, numbers.FLOAT64),
    "int": lambda x: number(x) if number(x).dtype.kind in "iu" else convert(x, INT64),
    "len": lambda items: items_of(items).length,
    "pow": partial(operate, operator.pow),
    "print": lambda *values: None,
    "round": lambda x, n=None: _mathematical(np.rint, x, result=INT64) if n is None else _rounded(x, n),
    "slice": slice,
    "zip": _zip,
    "np.ndindex": _ndindex,
    "np.shape": lambda array: array.shape,
    "numba.literal_unroll": lambda values: values,
}
_ROOTS = SimpleNamespace(**vars(builtins), cuda=cuda, math=math, np=np, numba=numba)
MEANINGS: dict[int, Any] = {}  # by the id of the original, which finds it under any name
for _path, _meaning in _FUNCTIONS.items():
    with suppress(AttributeError):  # not in this version of Numba
        MEANINGS[id(operator.attrgetter(_path)(_ROOTS))] = _meaning
