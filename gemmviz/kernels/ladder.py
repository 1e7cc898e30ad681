"""The PTX of any rung, or of a user's kernel."""

import re
import warnings
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from numba import cuda, float32, from_dtype, int32, int64, types

from gemmviz.configs import Config
from gemmviz.devices import REGISTERS_PER_SM
from gemmviz.families import BF16_PARTS, REPACK, SUM_PARTS
from gemmviz.kernels.compiler import to_ptx
from gemmviz.kernels.plain_loops import plain_loops
from gemmviz.kernels.variant import HELPER_THREADS, MAP_BYTES, SplitOperand, Variant

_SCALARS = (float32, float32)
_SPLIT = (*[types.NamedUniTuple(int64, len(SplitOperand._fields), SplitOperand)] * 2, int32)


def array_signature(layout: str, packed: bool) -> tuple[types.Type, ...]:
    """The types of `kernel(A, B, C, alpha, beta)`. A transposed operand is a column-major array."""
    orders = [{"n": "C", "t": "F"}[letter] if packed else "A" for letter in layout + "n"]
    return *(types.Array(float32, 2, order) for order in orders), *_SCALARS


def ptx_of(variant: Variant) -> str:
    config, family, cc = variant.config, variant.config.family, variant.cc
    kernel = import_module(f"gemmviz.kernels.{family.name}").make_kernel(variant)
    if family is SUM_PARTS:
        return to_ptx(kernel, (int64, int64, int64, int32, *_SCALARS), cc, (HELPER_THREADS,))
    if family is REPACK:
        return to_ptx(kernel, (int64, int64, int64, *[int32] * 4), cc, (HELPER_THREADS,))
    if family is BF16_PARTS:
        return to_ptx(kernel, _SPLIT, cc, (HELPER_THREADS, 8))
    if family.teaching:
        with plain_loops(kernel, small=variant.regular):
            return to_ptx(kernel, array_signature(variant.layout, variant.regular), cc, (config.threads,))
    if family.uses_wgmma:
        given = (*[int64] * 4, *[int32] * 10) if family.uses_tma else (*_SPLIT, int64, int32, int32)
        ptx = to_ptx(kernel, (*given, *_SCALARS), cc, (config.threads, 1))
        ptx = re.sub(r"\.target sm_90\b", ".target sm_90a", ptx)
        return _maps_by_value(ptx) if family.uses_tma else ptx
    return to_ptx(kernel, (*[int64] * 3, *[int32] * 5, *_SCALARS, int64, int64), cc, _launch_bounds(config))


def plain_ptx(function: Any, kinds: tuple, cc: tuple[int, int], threads: int, small: bool | None) -> str:
    """Of a user's kernel. A kind is a dtype, with an array's axes and order. No `small`: Numba's loops."""
    signature = [types.Array(from_dtype(x), *axes) if axes else from_dtype(x) for x, *axes in kinds]
    if left_out := function.__code__.co_argcount - len(signature):
        signature += map(types.Omitted, function.__defaults__[-left_out:])
    kernel = cuda.jit(function)
    quietly = warnings.catch_warnings(action="ignore")  # Numba doubts its line numbers below a decorator
    with quietly, nullcontext() if small is None else plain_loops(kernel, small):
        ptx = to_ptx(kernel, signature, cc, (threads,), lines=True)
        # While it keeps the source's lines, NVVM now and then loses a label.
        is_whole = all(f"\n{label}:" in ptx for label in re.findall(r"bra\S*\s+(\$\w+);", ptx))
        return ptx if is_whole else to_ptx(kernel, signature, cc, (threads,))


def _launch_bounds(config: Config) -> tuple[int, int]:
    """Holds a thread with few outputs to 128 registers, so that more blocks share an SM."""
    outputs = config.tile_m * config.tile_n // config.threads
    blocks = REGISTERS_PER_SM // (config.threads * 128) if outputs <= 64 else 1
    return config.threads, max(blocks, 1)


def _maps_by_value(ptx: str) -> str:
    """Makes the first three parameters hold tensor maps themselves, and gives the kernel their addresses.

    This is CUDA C++'s `__grid_constant__`, which Numba cannot spell.
    """
    ptx, declared = re.subn(
        r"\.param \.[ub]64 (\w+_param_[012])\b", rf".param .align 64 .b8 \1[{MAP_BYTES}]", ptx
    )
    ptx, read = re.subn(
        r"ld\.param\.[ub]64\s+(%\w+), \[(\w+_param_[012])\];", r"mov.b64 \1, \2; cvta.param.u64 \1, \1;", ptx
    )
    if declared != 3 or not read:
        raise ValueError("This CUDA compiler writes parameters in a way that wgmma does not expect: use mma.")
    return ptx
