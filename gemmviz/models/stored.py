"""The fits that come with gemmviz. Each file has plain arrays, and one JSON text that refers to them."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gemmviz.datasets.storage import load
from gemmviz.devices import Device
from gemmviz.models.fits import Cases, Coefficients, Fit, Forest, GpuFits
from gemmviz.models.reach import Examples

FOLDER = Path(__file__).with_name("fitted")  # made by `make fits`
REFERENCE_GPU = "H200 SXM"  # it has runs of every config and type
ALL_GPUS = "all GPUs"
# The students' kernels set the tracer's costs, and the test sets are never fitted.
STUDIES = {
    REFERENCE_GPU: (
        "h200",
        "h200-layers",
        "h200-gemm",
        "h200-sms",
        "h200-choice",
        "h200-sides",
        "h200-bf16x6",
    ),
    "H100 SXM": ("h100", "h100-gemm"),
}
DRIVER_NAMES = {REFERENCE_GPU: "NVIDIA H200", "H100 SXM": "NVIDIA H100 80GB HBM3"}
_RECORDS = {kind.__name__: kind for kind in (Cases, Coefficients, Device, Examples, Fit, Forest, GpuFits)}


@cache
def studies_of(gpu: str | None) -> list[xr.Dataset]:
    return [load(name) for name in STUDIES[gpu]] if gpu else []


def path_of(gpu: str, kind: type) -> Path:
    return FOLDER / f"{gpu.split()[0]}-{kind.__name__.removeprefix('Gpu')}.npz".lower()


@cache
def stored(gpu: str, kind: type = GpuFits) -> Any:
    """The GPU's `GpuFits` or its `Examples`."""

    def revived(plain: dict[str, Any]) -> object:
        if "record" in plain:
            return _RECORDS[plain.pop("record")](**plain)
        if "objects" in plain:
            return np.array(plain["objects"], object)
        return arrays[plain["array"]] if "array" in plain else plain

    with np.load(path_of(gpu, kind)) as arrays:
        return json.loads(arrays["json"].tobytes(), object_hook=revived)


@cache
def candidate_names() -> dict[str, dict[str, list[str]]]:
    """The configs that `gemm` chooses among: on "Hopper" and on "others", by type."""
    return dict(json.loads((FOLDER / "candidates.json").read_bytes()))
