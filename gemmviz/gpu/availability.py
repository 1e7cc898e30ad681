"""Whether this machine can run kernels. Safe to import anywhere, unlike the modules that use CUDA."""

import ctypes
from importlib.util import find_spec

from gemmviz.gpu.case import NoGpuError
from gemmviz.gpu.nvml import cuda_driver

_PACKAGES = {"numba_cuda": "numba-cuda", "cupy": "CuPy", "nvmath": "nvmath-python"}


def cuda_version() -> int | None:
    """The major CUDA version that the driver supports, or None if it finds no GPU."""
    driver, version, count = cuda_driver(), ctypes.c_int(), ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def missing_packages() -> list[str]:
    return [name for module, name in _PACKAGES.items() if find_spec(module) is None]


def require_gpu() -> None:
    version = cuda_version()
    if version is None:
        raise NoGpuError(
            "This needs an NVIDIA GPU and none was found: run it on a machine that has one and its driver, "
            'or use the bundled measurements, gemmviz.load("h200").'
        )
    if missing := missing_packages():
        extra = "cu13" if version >= 13 else "cu12"
        raise NoGpuError(
            f"This needs {', '.join(missing)}: run `pip install '.[{extra}]'` in gemmviz's folder."
        )
