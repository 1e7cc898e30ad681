"""Measure, predict and explain the runtime and energy of matrix multiplication on NVIDIA GPUs."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `import gemmviz` loads none of numba, shap or matplotlib.
_HOMES = {
    "Device": "devices",
    "PowerSampler": "gpu.power",
    "check": "checker",
    "device": "devices",
    "explore": "views.dashboard.explore",
    "fit": "models",
    "gemm": "matmul.gemm",
    "load": "datasets.storage",
    "model_for": "models",
    "occupancy": "analysis.occupancy",
    "read": "datasets.readers",
    "save": "datasets.storage",
    "sweep": "sweeps.sweep",
    "transformer_products": "transformer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gemmviz' has no attribute {name!r}")
    return getattr(import_module(f"gemmviz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
