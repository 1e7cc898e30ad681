"""Turns Python kernels into PTX, with no GPU. It and the plain loops alone use numba-cuda's private API."""

import re
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

from llvmlite import ir
from numba import types
from numba.cuda import dispatcher
from numba.cuda.extending import intrinsic

from gemmviz.kernels.numba_cuda import cuda

inlined = cuda.jit(device=True, forceinline=True)
_patching = threading.Lock()  # or one thread would undo the patch under another

# PTX's operand letters, with "p" for a condition, which travels as a 32-bit 0 or 1.
_OPERANDS = {"r": types.int32, "l": types.int64, "f": types.float32, "h": types.int16, "p": types.int32}


def to_ptx(kernel: Any, signature: Sequence, cc: tuple[int, int], bounds: tuple, lines: bool = False) -> str:
    # A call to a device function asks the driver for the capability, even when one was given.
    device, options = SimpleNamespace(compute_capability=cc), {"launch_bounds": bounds, "lineinfo": lines}
    with _patching, mock.patch.object(dispatcher, "get_current_device", lambda: device):
        return str(cuda.compile_ptx(kernel.py_func, types.void(*signature), cc=cc, **options)[0])


def _emit(
    builder: Any, text: str, results: list[Any], constraints: list[str], operands: list[Any]
) -> list[Any]:
    returned = ir.LiteralStructType(results) if len(results) > 1 else results[0] if results else ir.VoidType()
    function = ir.FunctionType(returned, [operand.type for operand in operands])
    call = builder.asm(function, text, ",".join(constraints).replace("p", "r"), operands, True)
    call.attributes.add("convergent")
    return [builder.extract_value(call, i) for i in range(len(results))] if len(results) > 1 else [call]


def _variadic(returns: Any, wanted: list[Any], generate: Callable[..., Any]) -> Any:
    """An intrinsic that casts its arguments to the wanted types (None: as it comes) for `generate`."""

    def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = signature.args[0]
        values = [
            context.cast(builder, builder.extract_value(packed[0], i), kind, goal or kind)
            for i, (kind, goal) in enumerate(zip(given, wanted, strict=True))
        ]
        return generate(context, builder, given, values)

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        return returns(types.StarArgTuple.from_types(arguments)), lower

    return call


def instruction(text: str, inputs: str = "", outputs: str = "") -> Any:
    """PTX as a function for kernels. `$0`, `$1`, … stand for its outputs and then its inputs."""
    results = [_OPERANDS[letter] for letter in outputs]
    returns = types.Tuple(results) if len(results) > 1 else results[0] if results else types.void

    def generate(context: Any, builder: Any, _: Any, operands: list[Any]) -> Any:
        constraints = [f"={letter}" for letter in outputs] + list(inputs)
        values = _emit(
            builder, text, [context.get_value_type(kind) for kind in results], constraints, operands
        )
        if len(results) > 1:
            return context.make_tuple(builder, returns, values)
        return values[0] if results else context.get_dummy_value()

    return _variadic(returns, [_OPERANDS[letter] for letter in inputs], generate)


def accumulating(text: str, count: int, inputs: str = "") -> Any:
    """PTX that updates `count` floats of a local array in place: called as f(array, first, *inputs)."""

    def generate(context: Any, builder: Any, given: Any, values: list[Any]) -> Any:
        array, first, *operands = values
        start = builder.gep(context.make_array(given[0])(context, builder, array).data, [first])
        cells = [builder.gep(start, [ir.IntType(32)(i)]) for i in range(count)]
        constraints = ["=f"] * count + list(inputs) + [str(i) for i in range(count)]
        operands += [builder.load(cell) for cell in cells]
        for cell, value in zip(
            cells, _emit(builder, text, [ir.FloatType()] * count, constraints, operands), strict=True
        ):
            builder.store(value, cell)
        return context.get_dummy_value()

    return _variadic(types.void, [None, types.int32, *(_OPERANDS[letter] for letter in inputs)], generate)


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, ir.IntType(64))

    return types.int64(array), lower


@intrinsic
def unrolled(_: Any, stop: Any) -> Any:
    """`range(stop)` for a loop that must be unrolled, like `#pragma unroll` in CUDA C++.

    A local array stays in registers only if every index into it is a constant.
    """
    signature = types.range_state64_type(types.int64)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        # LLVM reads the request from the jump back to the loop's head, which Numba has yet to emit.
        # The next jump to a block of the Python function (B12, say) enters the loop, and so finds its head.
        module, branch = builder.module, builder.branch
        head: list[Any] = []
        request = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.full")])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, request)

        def marking_branch(target: Any) -> Any:
            if target in head:  # an empty block would be merged away, and the request with it
                _emit(builder, "", [], [], [])
            jump = branch(target)
            if target in head:
                jump.set_metadata("llvm.loop", loop)
            elif not head and re.fullmatch(r"B\d+", target.name):
                head.append(target)
            return jump

        result = context.get_function(range, signature)(builder, values)
        builder.branch = marking_branch
        return result

    return signature, lower
