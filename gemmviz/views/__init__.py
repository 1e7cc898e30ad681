"""The widgets that the notebooks call. Each is imported on first use, so that none pays for another."""

from importlib import import_module
from typing import Any

# No module directly in this package may have one of these names: once imported, it would hide the function.
_HOMES = {
    "banks": "widgets.banks",
    "compare": "widgets.compare",
    "launch": "widgets.launch",
    "measured": "widgets.compare",
    "occupancy": "widgets.occupancy",
    "pareto": "widgets.pareto",
    "power_trace": "widgets.power_trace",
    "roofline": "widgets.roofline",
    "tiling": "widgets.tiling",
    "warp": "widgets.warp",
    "waterfall": "widgets.waterfall",
    "waves": "widgets.waves",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gemmviz.views' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
