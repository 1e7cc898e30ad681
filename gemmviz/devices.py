"""GPUs and the limits of their architectures. All figures are SI."""

import math
import re
from dataclasses import dataclass

WARP_SIZE = 32
MAX_THREADS_PER_BLOCK = 1024
MAX_REGISTERS_PER_THREAD = 255
REGISTERS_PER_SM = 65536


@dataclass(frozen=True)
class Architecture:
    """What one SM of a compute capability can hold."""

    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    shared_per_block: int
    shared_reserved: int  # taken by the system for each block
    shared_unit: int  # allocations are rounded up to this


ARCHITECTURES = {
    "7.0": Architecture(2048, 32, 98304, 98304, 0, 256),
    "7.5": Architecture(1024, 16, 65536, 65536, 0, 256),
    "8.0": Architecture(2048, 32, 167936, 166912, 1024, 128),
    "8.6": Architecture(1536, 16, 102400, 101376, 1024, 128),
    "8.9": Architecture(1536, 24, 102400, 101376, 1024, 128),
    "9.0": Architecture(2048, 32, 233472, 232448, 1024, 128),
    "10.0": Architecture(2048, 32, 233472, 232448, 1024, 128),
    "12.0": Architecture(1536, 24, 102400, 101376, 1024, 128),
}
MAX_SHARED_PER_BLOCK = max(limits.shared_per_block for limits in ARCHITECTURES.values())


@dataclass(frozen=True)
class Device:
    """A GPU: listed, live or described by its user. A figure that is not known is NaN."""

    name: str
    capability: str
    sms: int
    clock: float = math.nan  # boost, Hz
    fp32_flops: float = math.nan
    fp16_flops: float = math.nan  # dense tensor cores, FP32 accumulation
    bandwidth: float = math.nan  # bytes a second
    l2_bytes: float = math.nan
    power_limit: float = math.nan

    def __post_init__(self) -> None:
        object.__setattr__(self, "capability", str(self.capability))
        if self.capability not in ARCHITECTURES:
            raise ValueError(
                f"Compute capability {self.capability} is not known: use one of {', '.join(ARCHITECTURES)}."
            )
        for field in ("sms", "clock", "fp32_flops", "fp16_flops", "bandwidth", "l2_bytes", "power_limit"):
            if getattr(self, field) <= 0:
                raise ValueError(f"A GPU's {field} must be positive, not {getattr(self, field)}.")

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.capability]

    @property
    def cc(self) -> tuple[int, int]:
        major, minor = self.capability.split(".")
        return int(major), int(minor)

    def peak_flops(self, dtype: str) -> float:
        return self.fp16_flops if dtype == "float16" else self.fp32_flops


# Rated figures from secondary sources, not from NVIDIA's data sheets; a live device's own figures win.
_MIB, _NAN = 2**20, math.nan
DEVICES = {
    device.name: device
    for device in (
        Device("V100 PCIe 32GB", "7.0", 80, 1370e6, 14.0e12, _NAN, 900e9, 6 * _MIB),
        Device("T4", "7.5", 40, 1590e6, 8.1e12, 65e12, 320e9, 4 * _MIB, 70),
        Device("A100 PCIe 40GB", "8.0", 108, 1410e6, 19.5e12, _NAN, 1555e9, 40 * _MIB, 250),
        Device("A100 SXM 40GB", "8.0", 108, 1410e6, 19.5e12, 312e12, 1555e9, 40 * _MIB, 400),
        Device("A100 SXM 80GB", "8.0", 108, 1410e6, 19.5e12, 312e12, 2039e9, 40 * _MIB, 400),
        Device("A10", "8.6", 72, 1695e6, 31.2e12, 125e12, 600e9, 6 * _MIB, 150),
        Device("RTX 3090", "8.6", 82, 1695e6, 35.6e12, 71e12, 936e9, 6 * _MIB, 350),
        Device("L4", "8.9", 58, 2040e6, 30.3e12, 121e12, 300e9, 48 * _MIB, 72),
        Device("RTX 4070", "8.9", 46, 2475e6, 29.1e12, _NAN, 504e9, 36 * _MIB, 200),
        Device("RTX 4090", "8.9", 128, 2520e6, 82.6e12, 165.2e12, 1008e9, 72 * _MIB, 450),
        Device("H100 SXM", "9.0", 132, 1980e6, 66.9e12, 989.4e12, 3350e9, 50 * _MIB, 700),
        Device("H200 SXM", "9.0", 132, 1980e6, 66.9e12, 989e12, 4800e9, 60 * _MIB, 700),
        Device("RTX 5090", "12.0", 170, 2407e6, 104.8e12, 209.5e12, 1792e9, 96 * _MIB, 575),
    )
}
# What drivers and people call them. Only whole names match, so that an A10G is never taken for an A10.
_ALIASES = {
    "H200": "H200 SXM",
    "H100": "H100 SXM",
    "H100 80GB HBM3": "H100 SXM",
    "A100-SXM4-40GB": "A100 SXM 40GB",
    "A100-SXM4-80GB": "A100 SXM 80GB",
}


def _key(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|[^a-z0-9]", "", name.lower())


_BY_KEY = {_key(name): DEVICES[_ALIASES.get(name, name)] for name in [*DEVICES, *_ALIASES]}


def listed_device(name: str) -> Device | None:
    return _BY_KEY.get(_key(name))


def find_device(gpu: "str | Device") -> Device:
    device = gpu if isinstance(gpu, Device) else listed_device(str(gpu))
    if device is None:
        raise ValueError(
            f"Unknown GPU {gpu!r}: use one of {', '.join(DEVICES)}, or describe yours with gemmviz.Device."
        )
    return device


def find_architecture(gpu: "str | float | Device") -> Architecture:
    """The limits of a compute capability such as "9.0", of a listed GPU's name, or of a Device."""
    if isinstance(gpu, Device):
        return gpu.architecture
    text = str(gpu).strip()
    if re.fullmatch(r"\d+\.\d", text):
        return Device(text, text, 1).architecture
    return find_device(text).architecture
