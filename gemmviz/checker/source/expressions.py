"""The statements and expressions of one call of a function."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial, reduce
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba.core import ir
from numba.core.typing.templates import builtin_registry

from gemmviz.checker.machine import Buffer
from gemmviz.checker.report import Stop, finding, say, unsupported
from gemmviz.checker.source.arithmetic import INT32, Number, Numeric, convert, less, number, operate
from gemmviz.checker.source.arrays import Array, declare, dtype_of
from gemmviz.checker.source.functions import ERRORS, Blocks, explain_crash, function_from, python_function
from gemmviz.checker.source.joins import Position
from gemmviz.checker.source.library import MEANINGS, item_of, items_of, place
from gemmviz.checker.source.writer import out
from gemmviz.devices import WARP_SIZE
from gemmviz.kernels.numba_cuda import cuda

_PLACES = {id(getattr(cuda, name, name)): name for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")}


class NextItem(NamedTuple):
    """It is fetched only once the loop is known to have one."""

    fetch: Callable[[], Any]
    exists: Number


def _fill(array: Any, value: Any) -> None:
    for index in np.ndindex(array.shape):
        array[index] = value


def _copy(array: Any, values: Any) -> None:
    for index in np.ndindex(array.shape):
        array[index] = values[index[0]] if array.ndim == 1 else values[index]


def _adopted(value: Any, name: str = "") -> Any:
    """What a global, a constant or an attribute is to the kernel."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim:
        cells = np.broadcast_to(value.ravel(), value.size)  # which cannot be written
        return declare(id(value), Buffer(name, "constant", value.shape, value.dtype, cells, logs_reads=False))
    if isinstance(value, list | dict | set):
        out().report("will-not-compile", say("numba.objects"))
        return tuple(value) if isinstance(value, list) else value
    if value is cuda.laneid or value is cuda.warpsize:
        return place("laneid", 0) if value is cuda.laneid else convert(WARP_SIZE, INT32)
    return value


@dataclass
class Frame:
    function: FunctionType
    blocks: Blocks
    arguments: dict[str, Any]
    enclosing: "Frame | None"  # the frame that defined this function, if any did
    inline: Callable[..., Any]  # translates a call
    variables: dict[str, Any]

    def read(self, variable: Any) -> Any:
        if variable.name not in self.variables:
            raise NameError(f"Variable '{self.blocks.written_name(variable)}' is not defined")
        if isinstance(value := self.variables[variable.name], NextItem):
            value = self.variables[variable.name] = value.fetch()
        return value

    def execute(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            name = statement.target.name
            self.variables[name] = value = self._evaluate(statement.value, name)
            if isinstance(value, Array) and name[0] != "$" and isinstance(value.buffer, int):
                buffer = out().buffers[value.buffer]
                buffer.name = name.partition(".")[0] if buffer.name[0] == "(" else buffer.name
            if value is cuda.syncthreads and self.blocks.mentions[name] == 1:
                out().program.suspects["race"] = finding("race", out().site, say("race.uncalled"))
        elif isinstance(statement, ir.SetItem):
            array, key, value = map(self.read, (statement.target, statement.index, statement.value))
            if not isinstance(array, Array):
                raise TypeError("only the cells of an array can be set")
            if (view := array.select(key, "writes")).shape:
                self.inline(_fill if isinstance(value, Numeric) else _copy, None, view, value)
            else:
                view.use("store", value)
        elif type(statement).__name__ not in ("Del", "PopBlock"):
            raise unsupported("this statement")

    def _evaluate(self, value: Any, target: str) -> Any:
        match value:
            case ir.Var():
                return self.variables[value.name] if target[:4] == "$phi" else self.read(value)
            case ir.Arg():
                return _adopted(self.arguments[value.name], value.name)
            case ir.FreeVar():
                return self._free_variable(value.name)
            case ir.Global() if value.name in self.function.__globals__ and not target.startswith("$bool"):
                return _adopted(self.function.__globals__[value.name], value.name)
            case ir.Global() | ir.Const() if value.value is ir.UNDEFINED:
                raise NameError(f"name '{value.name}' is not defined")
            case ir.Global() | ir.Const():
                return value.value
        return self._expression(value)

    def _free_variable(self, name: str) -> Any:
        if outer := self.enclosing:
            return outer.variables[name] if name in outer.variables else outer._free_variable(name)
        cells = dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True))
        return _adopted(cells[name].cell_contents, name)

    def _expression(self, node: Any) -> Any:
        match node.op:
            case "binop" | "inplace_binop":
                function = node.fn if node.op == "binop" else node.immutable_fn
                return _operate(function, self.read(node.lhs), self.read(node.rhs))
            case "unary":
                return operate(node.fn, self.read(node.value))
            case "getattr":
                return self._attribute(self.read(node.value), node.attr)
            case "getitem" | "static_getitem":
                key = self.read(node.index) if node.op == "getitem" else node.index
                return item_of(self.read(node.value), key)
            case "call":
                return self._call(node)
            case "build_tuple":
                return tuple(map(self.read, node.items))
            case "build_list" | "build_map" | "build_set":
                return _adopted(set())
            case "cast":
                return self.read(node.value)
            case "exhaust_iter":
                if isinstance(value := self.read(node.value), Array) or len(value) == node.count:
                    return value
                raise TypeError(f"{len(value)} values cannot be unpacked into {node.count} names")
            case "getiter":
                return Position(items_of(self.read(node.value)), 0)
            case "iternext":
                items, at = vars(self.read(node.value)).values()
                self.variables[node.value.name] = Position(items, at + 1)
                return NextItem(partial(items.item, number(at)), less(number(at), items.length))
            case "pair_first" | "pair_second":
                pair = self.variables[node.value.name]
                return pair if node.op == "pair_first" else pair.exists
            case "make_function":
                defaults = node.defaults and self.read(node.defaults)
                inner = function_from(node.code, self.function.__globals__, defaults)
                return partial(self.inline, inner, self)
        raise unsupported("this expression")

    def _attribute(self, value: Any, name: str) -> Any:
        if id(value) in _PLACES and name in ("x", "y", "z"):
            return place(_PLACES[id(value)], "xyz".index(name))
        if isinstance(value, Array) and name == "fill":
            return partial(self.inline, _fill, None, value)
        if value is cuda and not hasattr(cuda, name):
            meant = "".join(f" (cuda.{x} is the nearest)" for x in get_close_matches(name, dir(cuda), 1))
            raise AttributeError(f"there is no cuda.{name}{meant}")
        found = _adopted(getattr(value, name), name)
        return number(found) if isinstance(found, int) else found  # which is then no literal

    def _call(self, call: Any) -> Any:
        called, name = self.read(call.func), self.blocks.written_name(call.func)
        given = [*map(self.read, call.args), *(self.read(call.vararg) if call.vararg else ())]
        try:
            return self._meaning(called, name)(*given, **{word: self.read(each) for word, each in call.kws})
        except ERRORS as error:
            raise Stop("crash", explain_crash(str(error), name)) from None

    def _meaning(self, called: Any, name: str) -> Any:
        is_ours = isinstance(called, partial) or isinstance(getattr(called, "__self__", None), Array)
        if is_ours or not callable(called) or hasattr(called, "_fields") or hasattr(called, "with_traceback"):
            return called
        if id(called) in MEANINGS:
            return MEANINGS[id(called)]
        if (dtype := dtype_of(called)) is not None:
            return lambda value: convert(value, dtype)
        function = python_function(called)
        if not function or (function.__module__ or "").partition(".")[0] in ("numba", "numpy"):
            raise unsupported(name)
        if function is called and all(each is not called for each, _ in builtin_registry.globals):
            out().report("will-not-compile", say("numba.plain", called.__name__))
        return partial(self.inline, function, None)


def _operate(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if function in (operator.is_, operator.is_not) or any(isinstance(each, str) for each in (a, b)):
        return function(a, b)
    if function is operator.contains and isinstance(a, tuple):
        return reduce(partial(operate, operator.or_), (operate(operator.eq, each, b) for each in a))
    if isinstance(a, tuple) and isinstance(b, tuple) and function is not operator.add:
        raise unsupported("this operator on tuples")
    return a + b if isinstance(a, tuple) and isinstance(b, tuple) else operate(function, a, b)
