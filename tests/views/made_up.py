"""Runs whose right answers can be worked out by hand."""

from gemmviz.configs import parse_config
from gemmviz.datasets.schema import config_fields, device_fields
from gemmviz.devices import find_device


def run(config, shape, time, gpu="H200", **more):
    problem = dict(zip("mnk", shape, strict=True)) | {"layout": "nn", "alpha": 1, "beta": 0}
    return (
        problem
        | config_fields(parse_config(config))
        | device_fields(find_device(gpu))
        | {"time": time}
        | more
    )


def imported(name, shape, time, gpu="T4", **more):
    """As another tool's file gives it: no layout, tiles, registers or power."""
    device = device_fields(find_device(gpu)) if gpu == "T4" else {"gpu": gpu}
    return (
        dict(zip("mnk", shape, strict=True))
        | {"kernel": "library", "config": name, "time": time}
        | device
        | more
    )
