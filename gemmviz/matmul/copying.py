"""Products on arrays that need a copy: on the host, strided, overlapping or of two libraries."""

import math
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from gemmviz.dtypes import DTYPES
from gemmviz.gpu.driver import external_stream
from gemmviz.gpu.workload import require_memory, too_large
from gemmviz.kernels.variant import MAX_BATCH
from gemmviz.matmul.arrangement import Product, Stored, is_readable
from gemmviz.matmul.call import Call
from gemmviz.matmul.libraries import Description, Torch, cupy_library, library_of, shape_and_type

Planner = Callable[..., Call | None]


def multiply_with_copies(
    a: Any, b: Any, c: Any, alpha: float, beta: float, product: Product, planned: Planner
) -> Any:
    problem, given = product.problem, [matrix for matrix in (a, b, c) if matrix is not None]
    gpus = {_bits(matrix).device.id for matrix in given if _on_gpu(matrix)}
    if len(gpus) > 1:
        raise ValueError(f"The matrices are on different GPUs, {sorted(gpus)}: move them to one.")
    with cp.cuda.Device(*gpus) as device:
        needed = sum(math.prod(shape_and_type("", matrix)[0]) for matrix in (a, b)) * problem.element.bytes
        needed += math.prod(product.shape) * problem.element.result_bytes
        require_memory(problem, needed)
        handles = [library_of(type(each)).stream(device.id) for each in given if _has_stream(each)]
        stream, *others = [*map(external_stream, dict.fromkeys(handles))] or [cp.cuda.get_current_stream()]
        for other in others:
            stream.wait_event(other.record())
        try:
            if c is None:
                c = _empty(a, product.shape, problem.element.result)
            if 0 not in product.shape:
                with stream, cupy_library().temporaries():
                    _on_stream(a, b, c, alpha, beta, product, planned)
        except cp.cuda.memory.OutOfMemoryError:
            raise too_large(problem, needed) from None
        for other in others:
            other.wait_event(stream.record())
        if any(_on_gpu(matrix) and not _has_stream(matrix) for matrix in given):
            stream.synchronize()  # its library has no current stream that could wait
    return c


def _on_stream(a: Any, b: Any, c: Any, alpha: float, beta: float, product: Product, planned: Planner) -> None:
    element, config = DTYPES[product.dtype], product.config
    held = _bits(c) if _on_gpu(c) else _host_bits(c)
    if any(side > 1 and not stride for side, stride in zip(held.shape, held.strides, strict=True)):
        raise ValueError("c is broadcast, so that its cells share memory: pass a copy.")
    if product.k and alpha:
        strict, turned = product.needs_aligned_rows, -2 if element.cublas_lt else -1  # FP8 is read along k
        left = _readable(_bits(a), strict)
        right = _readable(_bits(b).swapaxes(-1, turned), strict).swapaxes(-1, turned)
    else:  # an empty sum. As in BLAS, an alpha of 0 leaves A and B unread
        *rows, n = product.shape
        left, right = (cp.zeros(shape, f"i{element.bytes}") for shape in ((*rows, 1), (1, n)))
        config = None
    target = _bits(c) if _on_gpu(c) or beta else cp.empty(product.shape, f"i{element.result_bytes}")

    def multiply(left: cp.ndarray, right: cp.ndarray, out: cp.ndarray) -> bool:
        described = (
            _described(left, product.dtype),
            _described(right, product.dtype),
            _described(out, element.result),
        )
        call = planned(*described, product.reads_c, config)
        return call is not None and call(cupy_library(), left, right, out, alpha, beta) is not None

    out = target
    if not multiply(left, right, out):
        out = target.copy()
        for first in range(0, product.problem.batch, MAX_BATCH):
            parts = (
                x[first : first + MAX_BATCH] if x.ndim == 3 and len(x) > 1 else x for x in (left, right, out)
            )
            if not multiply(*parts):
                raise ValueError(f"{config} cannot read these arrays: choose another config.")
    if not _on_gpu(c):
        held[...] = out.get()
    elif out is not target:
        target[...] = out


def _described(matrix: cp.ndarray, dtype: str) -> Description:
    return tuple(Stored(*cupy_library().describe(matrix))._replace(dtype=dtype))


def _readable(matrix: cp.ndarray, aligned: bool) -> cp.ndarray:
    """The matrix, or a packed copy of it."""
    stored = Stored(*cupy_library().describe(matrix))
    gaps = not (matrix.flags.c_contiguous or matrix.flags.f_contiguous)
    if is_readable(stored, matrix.itemsize) and not (aligned and (stored.offset or gaps)):
        return matrix
    return matrix.copy(order="F" if matrix.ndim == 2 and not (gaps or matrix.flags.c_contiguous) else "C")


def _is_torch(matrix: object) -> bool:
    return isinstance(library_of(type(matrix)), Torch)


def _on_gpu(matrix: Any) -> bool:
    return (
        bool(matrix.is_cuda)
        if _is_torch(matrix)
        else isinstance(matrix, cp.ndarray) or hasattr(matrix, "__cuda_array_interface__")
    )


def _has_stream(matrix: Any) -> bool:
    return _on_gpu(matrix) and library_of(type(matrix)) is not None


def _empty(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    if _is_torch(like):
        return library_of(type(like)).empty(like, shape, dtype)
    return (cp if _on_gpu(like) else np).empty(shape, dtype)


def _torch_bits(matrix: Any) -> Any:
    import torch

    return matrix.detach().view(getattr(torch, f"int{8 * matrix.itemsize}"))


def _host_bits(matrix: Any) -> np.ndarray:
    array = _torch_bits(matrix).numpy() if _is_torch(matrix) else np.asarray(matrix)
    return array.view(f"i{array.itemsize}")


def _bits(matrix: Any) -> cp.ndarray:
    """As CuPy integers, since CuPy lacks some types: the same memory if it is on a GPU, else a copy."""
    if not _on_gpu(matrix):
        return cp.asarray(_host_bits(matrix), blocking=True)
    array = cp.asarray(_torch_bits(matrix) if _is_torch(matrix) else matrix)
    return array.view(f"i{array.itemsize}")
