"""The widgets that the notebooks call. Each is imported on first use, so that none pays for another."""

from importlib import import_module
from typing import Any

# A module never has its function's name: once imported, it would hide the function.
_HOMES = {
    "banks": "conflicts",
    "compare": "bars",
    "measured": "bars",
    "occupancy": "limiters",
    "pareto": "front",
    "power_trace": "trace",
    "roofline": "roof",
    "tiling": "animation",
    "warp": "lanes",
    "waterfall": "attribution",
    "waves": "staircase",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gemmviz.views' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
