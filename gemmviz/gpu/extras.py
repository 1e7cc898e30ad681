"""Which of the package's extras fits this machine, and the command that installs one."""

import ctypes
import re
from importlib import metadata
from typing import NamedTuple

from gemmviz.gpu.nvml import cuda_driver

_OLDEST_FOR_CUDA_13 = (7, 5)
_CAPABILITY_ATTRIBUTES = (75, 76)  # the driver's numbers for its major and minor part
_OF_CUDA_12 = re.compile(r".*-cu12|cupy-cuda12x")


class Driver(NamedTuple):
    cuda: int  # the latest major version that it supports
    capability: tuple[int, int]  # of the first GPU


def find_driver() -> Driver | None:
    """None if it finds no GPU."""
    driver, version, count = cuda_driver(), ctypes.c_int(), ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = ctypes.c_int(), ctypes.c_int()
    for part, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, 0)
    return Driver(version.value // 1000, (major.value, minor.value))


def installed_versions() -> dict[str, str]:
    found = reversed(list(metadata.distributions()))  # the first on the path is the one that is imported
    return {each.name.lower().replace("_", "-"): each.version for each in found if each.name}


def fitting_extra() -> tuple[str, str]:
    """cu12 or cu13, and why."""
    driver, installed = find_driver(), installed_versions()
    if driver and driver.capability < _OLDEST_FOR_CUDA_13:
        return "cu12", "CUDA 13 has dropped compute capability {}.{}".format(*driver.capability)
    if driver and driver.cuda < 13:
        return "cu12", "the driver is too old for CUDA 13"
    bindings = installed.get("cuda-bindings", "")
    of_cuda_12 = (
        ["cuda-bindings"] if bindings.startswith("12.") else sorted(filter(_OF_CUDA_12.fullmatch, installed))
    )
    if of_cuda_12 and not bindings.startswith("13."):
        return "cu12", f"packages of CUDA 12 are installed, such as {of_cuda_12[0]}"
    return "cu13", "nothing here needs CUDA 12"


def install_advice(extra: str | None = None) -> str:
    """For the extra that fits, unless another is named. Double quotes work in every shell."""
    return f'run `pip install ".[{extra or fitting_extra()[0]}]"` in gemmviz\'s folder'
