"""The model of a GPU whose runs come with gemmviz."""

from functools import cache

import xarray as xr

from gemmviz.datasets.storage import load
from gemmviz.devices import find_device
from gemmviz.models.model import Model, fit

# The students' kernels set the tracer's costs, and the test sets are never fitted.
STUDIES = {"H200 SXM": ("h200", "h200-layers", "h200-gemm", "h200-sms"), "H100 SXM": ("h100", "h100-gemm")}


def bundled_runs(gpu: str) -> xr.Dataset:
    return xr.concat([load(name) for name in STUDIES[find_device(gpu).name]], "run")


@cache
def bundled_model(name: str) -> Model:
    """Fitted to all of the GPU's studies, once in a process."""
    return fit(bundled_runs(name))
