"""The PTX of any rung, or of a user's kernel."""

import pickle
import re
from contextlib import nullcontext
from importlib import import_module

from numba import cuda, float32, int32, int64, types

from gemmviz.configs import Config
from gemmviz.devices import REGISTERS_PER_SM
from gemmviz.families import REPACK, SUM_PARTS
from gemmviz.kernels.compiler import to_ptx
from gemmviz.kernels.own import OwnKernel
from gemmviz.kernels.plain_loops import plain_loops
from gemmviz.kernels.variant import HELPER_THREADS, MAP_BYTES, Variant

_SCALARS = (float32, float32)


def array_signature(layout: str, packed: bool) -> tuple[types.Type, ...]:
    """The types of `kernel(A, B, C, alpha, beta)`. A transposed operand is a column-major array."""
    orders = [{"n": "C", "t": "F"}[letter] if packed else "A" for letter in layout + "n"]
    return *(types.Array(float32, 2, order) for order in orders), *_SCALARS


def ptx_of(variant: Variant) -> str:
    config, family, cc = variant.config, variant.config.family, variant.cc
    if isinstance(config, OwnKernel):
        return _own_ptx(config, variant)
    kernel = import_module(f"gemmviz.kernels.{family.name}").make_kernel(variant)
    if family is SUM_PARTS:
        return to_ptx(kernel, (int64, int64, int64, int32, *_SCALARS), cc, (HELPER_THREADS,))
    if family is REPACK:
        return to_ptx(kernel, (int64, int64, int64, *[int32] * 4), cc, (HELPER_THREADS,))
    if family.teaching:
        with plain_loops(kernel, small=variant.regular):
            return to_ptx(kernel, array_signature(variant.layout, variant.regular), cc, (config.threads,))
    if family.uses_tma:
        ptx = to_ptx(kernel, (*[int64] * 4, *[int32] * 10, *_SCALARS), cc, (config.threads, 1))
        return _maps_by_value(re.sub(r"\.target sm_90\b", ".target sm_90a", ptx))
    return to_ptx(kernel, (*[int64] * 3, *[int32] * 5, *_SCALARS, int64, int64), cc, _launch_bounds(config))


def _own_ptx(own: OwnKernel, variant: Variant) -> str:
    """From a copy, since Numba keeps what it has compiled of a kernel's device functions."""
    function = pickle.loads(own.pickled)
    kinds = dict(
        zip(("A", "B", "C", "alpha", "beta"), array_signature(variant.layout, packed=True), strict=True)
    )
    if own.flat:
        kinds |= dict.fromkeys("ABC", types.Array(float32, 1, "C"))
    signature = [kinds.get(str(role), float32 if isinstance(role, float) else int64) for role in own.roles]
    if left_out := function.__code__.co_argcount - len(signature):
        signature += map(types.Omitted, function.__defaults__[-left_out:])
    kernel = cuda.jit(function)
    with plain_loops(kernel, small=variant.regular) if own.plain_loops else nullcontext():
        return to_ptx(kernel, signature, variant.cc, (own.threads,))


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
