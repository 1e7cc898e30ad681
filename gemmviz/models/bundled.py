"""The model of a GPU whose runs come with gemmviz."""

from functools import cache

import xarray as xr

from gemmviz.datasets.storage import load
from gemmviz.devices import Device, find_device
from gemmviz.models.model import Model, fit

# The students' kernels set the tracer's costs, and the test sets are never fitted.
STUDIES = {"H200 SXM": ("h200", "h200-layers", "h200-sms"), "H100 SXM": ("h100",)}


def model_for(gpu: str | Device) -> Model:
    """The default model of a bundled GPU, fitted to all of its studies. It is fitted once in a process."""
    device = find_device(gpu)
    if device.name not in STUDIES or device != find_device(device.name):
        raise ValueError(
            f"No runs of {device.name} are bundled: use {' or '.join(STUDIES)}, or fit your own "
            "with gemmviz.fit."
        )
    return _fitted(device.name)


def bundled_runs(gpu: str) -> xr.Dataset:
    return xr.concat([load(name) for name in STUDIES[find_device(gpu).name]], "run")


@cache
def _fitted(name: str) -> Model:
    return fit(bundled_runs(name))
