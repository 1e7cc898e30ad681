"""`compile_kernel`: a kernel in CUDA C or Numba, as the machine code that is counted and launched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gemmviz.checker.launch import parse_kernel, parse_launch, parse_sides, refusal_of
from gemmviz.compiling.cubin import Binary, assemble
from gemmviz.compiling.cuda_c import CudaFunction, compile_cuda
from gemmviz.compiling.declarations import bare, kernels_in, only_kernel
from gemmviz.compiling.kernels import Array, Function, passed, ptx_for
from gemmviz.compiling.toolkit import BuildError, require_compiler
from gemmviz.datasets.text import decode
from gemmviz.gpu.availability import require_gpu


@dataclass(frozen=True, repr=False)
class CompiledKernel:
    """Its figures are for an H200. Numba compiles for each block, and here they are for 16×16 threads."""

    definition: Function

    registers = property(lambda self: self._binary.registers)
    shared_bytes = property(lambda self: self._binary.shared_bytes)
    spill_bytes = property(lambda self: self._binary.spill_bytes)

    @cached_property
    def _binary(self) -> Binary:
        if isinstance(self.definition, CudaFunction):
            return assemble(self.definition.ptx)
        return parse_launch(self.definition, 64, 1, (16, 16)).binary()

    def __repr__(self) -> str:
        return f"<compiled kernel {getattr(self.definition, 'name', self.definition.__name__)}>"

    def __getitem__(self, launch: tuple[Any, ...]) -> Callable[..., None]:
        """As in Numba: the grid, the block, and then any stream and bytes of dynamic shared memory."""
        if not isinstance(launch, tuple) or not 2 <= len(launch) <= 4:
            raise ValueError("Launch it as kernel[grid, block](...), or kernel[grid, block, 0, bytes](...).")
        stream, shared_bytes = (*launch[2:], None, None)[:2]
        grid, block = parse_sides("grid", launch[0]), parse_sides("block", launch[1])
        if refusal := refusal_of(self.definition, grid, block, shared_bytes):
            raise ValueError(refusal.message)
        return lambda *arguments: self._launch(grid, block, stream, shared_bytes, arguments)

    def _launch(self, grid: Any, block: Any, stream: Any, shared_bytes: Any, arguments: tuple) -> None:
        require_gpu()
        import cupy as cp

        from gemmviz.gpu import driver

        index, function = driver.current_gpu(), self.definition
        stream = cp.cuda.Stream.from_external(stream) if stream else cp.cuda.get_current_stream()
        with stream:
            arrays = {id(each): cp.asarray(each) for each in arguments if np.ndim(each)}
            values = [_value(arrays.get(id(each), each), function) for each in arguments]
            parameters, cc = passed(function, values), driver.live_device(index).cc
            kernel = driver.load_kernel(assemble(ptx_for(function, values, cc, grid, block.size)), index)
            kernel.bind(grid, block, kernel.dynamic_bytes(shared_bytes), parameters)(stream.ptr)
            for each in arguments:
                if isinstance(each, np.ndarray) and each.ndim and each.flags.writeable:
                    each[...] = arrays[id(each)].get()


def _value(argument: Any, function: Function) -> Any:
    if not np.ndim(argument):
        is_alpha = type(argument) is float and not isinstance(function, CudaFunction)
        return np.float32(argument) if is_alpha else np.asarray(argument)[()]
    if not (argument.flags.c_contiguous or argument.flags.f_contiguous):
        raise ValueError(f"An array of shape {argument.shape} has gaps: pass a contiguous copy.")
    return Array(argument.data.ptr, argument.shape, argument.dtype, "FC"[argument.flags.c_contiguous])


def compile_kernel(source: Any, name: str | None = None) -> CompiledKernel:
    """Compiles a kernel for `check`, `simulate`, `predict_kernel` and the like. Needs the extra `compile`.

    It has `registers`, `shared_bytes` and `spill_bytes`. On a GPU, `kernel[grid, block](...)` launches it.

    Parameters
    ----------
    source
        CUDA C as text, the path of a `.cu` file, or a `@cuda.jit` function. Host code is never run.
    name
        Which kernel, if the source has several, with a template's arguments, as in "tiled<16>".

    Examples
    --------
    >>> kernel = gv.compile_kernel('''
    ... __global__ void mine(const float* A, const float* B, float* C, int m, int n, int k) {
    ...     int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    ...     if (row >= m || col >= n) return;
    ...     float total = 0;
    ...     for (int i = 0; i < k; i++) total += A[row * k + i] * B[i * n + col];
    ...     C[row * n + col] = total;
    ... }''')
    >>> kernel.spill_bytes
    0
    >>> gv.check(kernel, (33, 17, 40), grid=(1, 5), block=(32, 8)).ok
    True
    """
    require_compiler()
    if not isinstance(source, str | PathLike):
        return CompiledKernel(parse_kernel(source))
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return CompiledKernel(compile_cuda(source, name))
    if not (path := Path(source).expanduser()).is_file():
        raise ValueError(f"{path} is no file, and no CUDA C: give a kernel's whole text, or its file's path.")
    return CompiledKernel(compile_cuda(decode(path.read_bytes()).lstrip("\ufeff"), name, path))


def define_kernels(names: dict[str, Any], source: str, chosen: str = "", path: str = "") -> None:
    """Sets a variable for each kernel of this CUDA C. One that does not compile is left with none."""
    wanted, errors = [chosen] if chosen else kernels_in(source) or [only_kernel(source)], []
    for name in wanted:
        names.pop(bare(name), None)
        try:
            names[bare(name)] = CompiledKernel(compile_cuda(source, name, Path(path) if path else None))
        except BuildError as error:
            errors.append(error)
    if errors:
        raise errors[0]
