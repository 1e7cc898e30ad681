"""Loads and launches compiled kernels through the CUDA driver, in CuPy's context."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import cupy as cp
import numpy as np
from cuda.bindings import driver as cuda

from gemmviz.compiling.cubin import Binary
from gemmviz.configs import Config
from gemmviz.devices import Device
from gemmviz.families import STATIC_SHARED_LIMIT
from gemmviz.gpu.build import build
from gemmviz.gpu.describe import describe_gpu
from gemmviz.kernels.variant import MAP_BYTES, Variant
from gemmviz.problem import Row

Launch = Callable[[int], None]  # queues work on the stream with this handle
Argument = ctypes.c_int32 | ctypes.c_int64 | ctypes.c_float | ctypes.Array | np.ndarray  # of a kernel


class DriverError(ValueError):
    """The CUDA driver refused a call."""


def checked(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise DriverError(f"The CUDA driver reports {answer[0].name}.")
    return answer[1] if len(answer) > 1 else None


def current_gpu() -> int:
    """The index of CuPy's current GPU, whose context this makes current."""
    index: int = cp.cuda.runtime.getDevice()
    cp.cuda.runtime.setDevice(index)
    return index


@cache
def primary_context(index: int) -> int:
    """The one that CuPy and PyTorch use."""
    return int(checked(cuda.cuDevicePrimaryCtxRetain(checked(cuda.cuDeviceGet(index)))))


current_context = cp.cuda.driver.ctxGetCurrent  # CuPy's gives a plain number, which is quicker
enter_context, leave_context = cuda.cuCtxPushCurrent, cuda.cuCtxPopCurrent


def external_stream(handle: int) -> cp.cuda.Stream:
    return cp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


@cache
def live_device(index: int) -> Device:
    handle = checked(cuda.cuDeviceGet(index))

    def ask(attribute: str) -> int:
        key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return int(checked(cuda.cuDeviceGetAttribute(key, handle)))

    name = checked(cuda.cuDeviceGetName(256, handle)).split(b"\0")[0].decode(errors="replace").strip()
    return describe_gpu(name, ask)


class Kernel:
    """A binary, loaded on one GPU."""

    def __init__(self, binary: Binary, index: int, entry: str | None = None) -> None:
        self.binary, self._gpu_name = binary, live_device(index).name
        module = checked(cuda.cuModuleLoadData(binary.cubin))
        self._function = checked(cuda.cuModuleGetFunction(module, (entry or binary.entry).encode()))
        attribute = cuda.CUfunction_attribute
        self.static_bytes: int = checked(
            cuda.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function)
        )
        most = live_device(index).architecture.shared_per_block - self.static_bytes
        checked(
            cuda.cuFuncSetAttribute(
                self._function, attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most
            )
        )

    def dynamic_bytes(self, stated: int | None) -> int:
        """As in the checker, a kernel that has dynamic shared memory gets 48 KiB unless a size is stated."""
        return STATIC_SHARED_LIMIT * self.binary.has_dynamic_shared if stated is None else stated

    def facts(self, config: Config, shared_bytes: int) -> Row:
        """Under the schema's names. It raises if an SM holds no block."""
        asked = self._function, config.threads, shared_bytes - self.static_bytes
        if not (blocks := int(checked(cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(*asked)))):
            raise ValueError(
                f"{config} needs {self.binary.registers} registers a thread and {shared_bytes:,} shared "
                f"bytes, more than an SM of {self._gpu_name} has: use a smaller tile."
            )
        built = {name: getattr(self.binary, name) for name in ("registers", "spill_bytes", "kernel_hash")}
        return built | {"shared_bytes": shared_bytes, "driver_blocks_per_sm": blocks}

    def bind(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        dynamic_bytes: int,
        arguments: Sequence[Argument],
        cluster: int = 1,
        early: bool = False,
    ) -> Launch:
        """A launch, which reads the arguments' values each time. Only one thread may use it at once."""
        settings = cuda.CUlaunchConfig()
        settings.gridDimX, settings.gridDimY, settings.gridDimZ = (*grid, 1, 1)[:3]
        settings.blockDimX, settings.blockDimY, settings.blockDimZ = (*block, 1, 1)[:3]
        settings.sharedMemBytes = dynamic_bytes
        if attributes := _launch_attributes(cluster, early):
            settings.attrs, settings.numAttrs = attributes, len(attributes)
        places = (x.ctypes.data if isinstance(x, np.ndarray) else ctypes.addressof(x) for x in arguments)
        addresses = (ctypes.c_void_p * len(arguments))(*places)

        def launch(stream: int, _alive: object = arguments) -> None:
            settings.hStream = stream
            checked(cuda.cuLaunchKernelEx(settings, self._function, ctypes.addressof(addresses), 0))

        return launch


def _launch_attributes(cluster: int, early: bool) -> list[cuda.CUlaunchAttribute]:
    attributes = []
    if cluster > 1:
        clustered = cuda.CUlaunchAttribute()
        clustered.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = clustered.value.clusterDim
        size.x, size.y, size.z = cluster, 1, 1
        attributes.append(clustered)
    if early:
        overlapping = cuda.CUlaunchAttribute()
        overlapping.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        overlapping.value.programmaticStreamSerializationAllowed = 1
        attributes.append(overlapping)
    return attributes


load_kernel = cache(Kernel)


@cache
def kernel_for(variant: Variant, index: int) -> Kernel:
    return load_kernel(build(variant), index)


class TensorMap:
    """Describes a stored matrix, or a batch of them, to the copy engine, which moves boxes of it."""

    def __init__(self, shape: Sequence[int], strides: Sequence[int], item: int, box: Sequence[int]) -> None:
        """`shape` is the matrices, rows and columns, and `strides` the elements between matrices and rows.

        `box` is its rows and columns.
        """
        kinds = cuda.CUtensorMapDataType
        self._address = 0
        self._encoded = checked(
            cuda.cuTensorMapEncodeTiled(
                kinds.CU_TENSOR_MAP_DATA_TYPE_UINT16 if item == 2 else kinds.CU_TENSOR_MAP_DATA_TYPE_UINT8,
                3,
                self._address,
                [cuda.cuuint64_t(side) for side in reversed(shape)],
                [cuda.cuuint64_t(item * stride) for stride in reversed(strides)],
                [cuda.cuuint32_t(side) for side in (*reversed(box), 1)],
                [cuda.cuuint32_t(1)] * 3,
                cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
                getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{item * box[1]}B"),
                cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        )
        self.argument = (ctypes.c_char * MAP_BYTES).from_address(self._encoded.getPtr())
        self._bytes_at = lru_cache(128)(self._moved)  # weights and pooled arrays come back at their addresses

    def move_to(self, address: int) -> None:
        if address != self._address:
            self.argument.raw, self._address = self._bytes_at(address), address

    def _moved(self, address: int) -> bytes:
        checked(cuda.cuTensorMapReplaceAddress(self._encoded, address))
        return self.argument.raw
