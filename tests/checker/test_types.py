"""The checker refuses what Numba does, and gives numbers Numba's types. The compiler is the judge."""

import collections
import math
import types

import numpy as np
import pytest
from numba import cuda, float32, from_dtype, int32

import gemmviz as gv
from gemmviz.checker.source import expressions
from gemmviz.checker.source.arithmetic import number

pytest.importorskip("numba_cuda", reason="compiling needs numba-cuda")
DTYPES = ("f4", "f8", "i8", "i4", "u4", "u8", "?", "i1")
NUMBERS = {name: np.dtype(each).type for name, each in zip("fdijuUbs", DTYPES, strict=True)}
SETTINGS = types.ModuleType("settings")
SETTINGS.tile = 4
SCOPE = {"cuda": cuda, "np": np, "math": math, "float32": float32, "int32": int32, "settings": SETTINGS}
SCOPE |= {
    "SIDES": (4, 4),
    "NAMED": collections.namedtuple("Named", "tile")(4),
    "LISTED": [4],
    "TYPED": np.int32(4),
}
SCOPE |= {"plain": lambda x: x}
EXPRESSIONS = """\
f * 2; f * 2.0; f * float32(2); f * j; f * s; f * b; f / f; j / j; i // j; f // f; f % 2; j + j; b + b
u + u; u + j; U + i; j & j; b & b; j << j; u >> j; -j; ~j; -u; not f; f ** 2; f ** f; i ** 2; min(j, j)
max(f, 0); abs(j); f if b else 0; f if b else float32(0); j if b else 0; j if b else u; math.ceil(f)
math.ceil(i); math.sqrt(j); round(f); math.pow(f, 2); float(f); float(j); int(j); int(f); np.float16(f) * f
divmod(j, j)[0]; cuda.fma(f, f, d); cuda.grid(1); cuda.threadIdx.x; cuda.laneid; cuda.shfl_sync(-1, j, 1)
cuda.ballot_sync(-1, b); cuda.any_sync(-1, b); i < f"""
STATEMENTS = """\
cuda.shared.array(SIDES, float32); cuda.shared.array(SIDES[0], float32); cuda.shared.array(4, 'float32')
cuda.shared.array(SIDES[0] + 1, float32); cuda.shared.array(NAMED.tile, float32)
cuda.shared.array(settings.tile, int32); cuda.local.array(TYPED, float32)
cuda.local.array(len(SIDES), float32); cuda.local.array(i, float32); LISTED[0]
cuda.shared.array(cuda.blockDim.x, float32); cuda.shared.array(4, float); plain(f); [f, f][0]; {1: f}[1]
x[i / 1]; x[0 if b else 0.5]; x[i] if i > 5 else x[f]; x[0, 0] if i > 5 else 0; f & 1; x[math.ceil(f)]
x[int(f)]; (x if b else f); (1, 2) if b else (1, 2, 3); undefined if i > 5 else 0; x.size(); x.rows
range(f); sum((f, f)); cuda.shfl_sync(-1, np.float16(f), 1); np.zeros(3); x[1:][0]; x.reshape(1, -1)[0, 0]
x + x; len(f)"""


def function_of(parameters, line):
    exec(f"def kernel({', '.join(parameters)}):\n    {line}", scope := dict(SCOPE))
    return scope["kernel"]


def each_of(text):
    return text.replace("\n", "; ").split("; ")


@pytest.mark.parametrize("expression", each_of(EXPRESSIONS))
def test_an_expression_has_numbas_type(expression, monkeypatch):
    signature = tuple(from_dtype(np.dtype(each)) for each in NUMBERS.values())
    _, expected = cuda.compile_ptx(
        function_of(NUMBERS, f"return {expression}"), signature, device=True, cc=(9, 0)
    )
    seen = []
    monkeypatch.setitem(expressions.MEANINGS, id(print), lambda value: seen.append(number(value).dtype))
    # From 3.12 on, Python copies a short last statement into both branches, so that they never join.
    kernel = function_of(NUMBERS, f"value = {expression}; print(value); cuda.syncthreads()")
    assert gv.simulate(kernel, 1, 32, *(each(1) for each in NUMBERS.values())).ok
    assert from_dtype(seen[0]) == expected


@pytest.mark.parametrize("statement", each_of(STATEMENTS))
def test_only_what_numba_compiles_is_clean(statement):
    kernel = function_of(["x", *NUMBERS], f"value = {statement}")
    report = gv.simulate(kernel, 1, 1, np.ones(4, "f4"), *(each(1) for each in NUMBERS.values()))
    try:
        cuda.compile_ptx(
            kernel, (float32[::1], *(from_dtype(np.dtype(each)) for each in NUMBERS.values())), cc=(9, 0)
        )
    except Exception:
        assert report.findings
    else:
        assert not report.findings, report
