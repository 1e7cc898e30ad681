"""The few things that a call asks of PyTorch or CuPy. They are asked on every call, so each is quick."""

import math
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np

Description = tuple[Any, ...]  # the fields of a `Stored`, which are quicker to make and hash in a plain tuple


class Library(Protocol):
    def describe(self, array: Any) -> Description: ...

    def address(self, array: Any) -> int: ...

    def stream(self, gpu: int) -> int:
        """The handle of the current one."""

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any: ...

    def workspace(self, like: Any, size: int) -> Any:
        """Bytes that work on the current stream may still use after they are dropped, in a graph too."""


class Torch:
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        # As Triton does, since the public call builds a Stream object and takes longer than a launch.
        self.stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.address = torch.Tensor.data_ptr
        # As the code from `torch.compile` does, since it takes half the time of `new_empty`.
        self._on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda

    def describe(self, array: Any) -> Description:
        gpu = array.get_device() if array.is_cuda else None
        return array.shape, array.stride(), array.itemsize, array.dtype, gpu, array.data_ptr() % 16

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if like.get_device() == self._torch.cuda.current_device():
            return self._on_current_gpu(shape, _packed_strides(shape), getattr(self._torch, dtype))
        return like.new_empty(shape, dtype=getattr(self._torch, dtype))

    def workspace(self, like: Any, size: int) -> Any:
        return self.empty(like, (size,), "uint8")


@lru_cache
def _packed_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape)))


class CuPy:
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def describe(self, array: Any) -> Description:
        return array.shape, array.strides, 1, array.dtype, array.data.device_id, array.data.ptr % 16

    def address(self, array: Any) -> int:
        return array.data.ptr

    def stream(self, gpu: int) -> int:
        return self._cupy.cuda.get_current_stream(gpu).ptr

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self._cupy.empty(shape, dtype)

    def workspace(self, like: Any, size: int) -> Any:
        with self.temporaries():
            return self._cupy.empty(size, "uint8")

    def temporaries(self) -> Any:
        """CuPy's pool would give a graph's memory to others between replays, so a graph allocates its own."""
        cuda = self._cupy.cuda
        capturing = cuda.get_current_stream().is_capturing()
        return cuda.using_allocator(cuda.malloc_async if capturing else cuda.get_allocator())


torch_library, cupy_library = cache(Torch), cache(CuPy)


@cache
def _library_of(kind: type) -> Any:
    if "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor):
        return torch_library()
    if "cupy" in sys.modules and issubclass(kind, sys.modules["cupy"].ndarray):
        return cupy_library()
    return None


library_of: Callable[[type], Any] = _library_of  # the `Library` of arrays of a class, or None


def is_followed(torch: Any, *arrays: Any) -> bool:
    """Whether PyTorch must see the product: to trace it, for a derivative, or for a tensor's own rules."""
    is_traced = torch.compiler.is_compiling() or torch._C._is_tracing()
    if is_traced or torch.autograd.forward_ad._current_level >= 0:
        return any(isinstance(each, torch.Tensor) for each in arrays)
    for each in arrays:
        if type(each) is torch.Tensor or type(each) is torch.nn.Parameter:
            if each.is_neg() or (each.requires_grad and torch.is_grad_enabled()):
                return True
        elif each is not None and isinstance(each, torch.Tensor):
            return True
    return False


def shape_and_type(name: str, array: Any) -> tuple[tuple[int, ...], object]:
    if hasattr(array, "shape") and hasattr(array, "dtype"):
        return tuple(array.shape), array.dtype
    if stated := getattr(array, "__cuda_array_interface__", None):
        return tuple(stated["shape"]), np.dtype(stated["typestr"])
    raise ValueError(f"{name} must be a 2-D array, or 3-D for a batch, and it is a {type(array).__name__}.")


def read_only(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return not array.flags.writeable
    stated = None if library_of(type(array)) else getattr(array, "__cuda_array_interface__", None)
    return bool(stated and stated["data"][1])
