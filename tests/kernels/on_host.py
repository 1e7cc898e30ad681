"""Runs the LLVM IR that Numba makes of a kernel on this CPU, a thread at a time, so with no barriers."""

import ctypes
import re
from itertools import product
from unittest import mock

import llvmlite.binding as llvm
import numpy as np

from gemmviz.compiling.kernels import numba_ptx
from gemmviz.gpu.build import own_ptx

REGISTERS = [f"{name}.{axis}" for name in ("tid", "ctaid", "ntid", "nctaid") for axis in "xyz"]
# A GPU's compiler may do anything with an assumption that is false. Here it is counted.
SUPPORT = """
@registers = global [12 x i32] zeroinitializer
@broken = global i32 0
define void @assume(i1 %holds) {
  %old = load i32, ptr @broken
  %more = add i32 %old, 1
  %new = select i1 %holds, i32 %old, i32 %more
  store i32 %new, ptr @broken
  ret void
}
""" + "".join(
    f"define i32 @{name}() {{\n"
    f"  %value = load i32, ptr getelementptr (i32, ptr @registers, i32 {place})\n  ret i32 %value\n}}\n"
    for place, name in enumerate(REGISTERS)
)


def host_module(variant):
    from numba.cuda.cudadrv import nvvm

    with mock.patch.object(nvvm, "compile_ir", wraps=nvvm.compile_ir) as compile_ir:
        numba_ptx.cache_clear()
        own_ptx(variant)
    (text,) = compile_ir.call_args.args[0]
    text = re.sub(
        r'^(target |@"llvm\.used"|!nvvm|declare .*(sreg|llvm\.assume)).*', "", text, flags=re.MULTILINE
    )
    text = re.sub(r'@"llvm\.(?:nvvm\.read\.ptx\.sreg\.([\w.]+)|(assume))"', r"@\1\2", text)
    (entry,) = re.findall(r'^define void @"([^"]+)"', text, re.MULTILINE)
    return llvm.parse_assembly(text + SUPPORT), entry


def as_numba_passes(matrix):
    words = (0, 0, matrix.size, matrix.itemsize, matrix.ctypes.data, *matrix.shape, *matrix.strides)
    return list(map(ctypes.c_int64, words))


def run_on_host(own, variant, a, b):
    """C, and how often something that the compiler was told to assume was false."""
    module, entry = host_module(variant)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_mcjit_compiler(
        module, llvm.Target.from_default_triple().create_target_machine(opt=0)
    )
    engine.finalize_object()
    (m, k), n = a.shape, b.shape[1]
    c = np.full((m, n), 99, "float32")
    by_role = {role: as_numba_passes(matrix) for role, matrix in zip("ABC", (a, b, c), strict=True)}
    by_role |= {role: [ctypes.c_int64(size)] for role, size in zip("mnk", (m, n, k), strict=True)}
    by_role |= {"alpha": [ctypes.c_float(1)], "beta": [ctypes.c_float(0)]}
    arguments = [word for role in own.roles for word in by_role[role]]
    kernel = ctypes.CFUNCTYPE(None, *map(type, arguments))(engine.get_function_address(entry))
    registers = (ctypes.c_int32 * 12).from_address(engine.get_global_value_address("registers"))
    sides = (*own.launch_block, *own.launch_grid)
    for position in product(*map(range, sides)):
        registers[:] = (*position, *sides)
        kernel(*arguments)
    return c, ctypes.c_int32.from_address(engine.get_global_value_address("broken")).value
