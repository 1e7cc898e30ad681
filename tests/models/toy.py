"""Runs of an imaginary GPU, whose law is simple, known, and not the model's."""

import numpy as np

from gemmviz.configs import parse_config
from gemmviz.datasets.schema import config_fields, device_fields, from_rows
from gemmviz.devices import find_device

# config: (multiply-adds a second, watts above idle, registers). The fastest is not the greenest.
LAWS = {
    "tiled-8": (2.5e12, 400, 32),
    "tiled-16": (4e12, 420, 32),
    "tiled-16-unused46000": (3.3e12, 350, 32),
    "tiled-32": (4.4e12, 300, 32),
    "register-64x64x16-4x8": (18e12, 250, 96),
    "cutlass-128x128x8-32x64-s2": (22e12, 560, 128),
    "wgmma-128x128x64-s4": (200e12, 500, 90),
    "cublas": (25e12, 550, np.nan),
}


def true_time(m, n, k, config):
    return 3e-6 + m * n * k / LAWS[config][0]


def toy_runs(count=240, configs=tuple(LAWS), seed=0, **overrides):
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        config = parse_config(configs[index % len(configs)])
        m, n, k = (
            (2048, 2048, 2048) if index < len(configs) else 8 * np.exp2(rng.uniform(7, 9, 3)).astype(int)
        )
        time = true_time(m, n, k, config.name) * rng.lognormal(0, 0.01)
        _, watts, registers = LAWS[config.name]
        row = {
            "m": m,
            "n": n,
            "k": k,
            "dtype": config.dtype or "float32",
            "layout": "nn",
            "alpha": 1,
            "beta": 0,
        }
        row |= {"time": time, "power": 100 + watts * (1 - 3e-6 / time), "registers": registers}
        rows.append(row | config_fields(config) | device_fields(find_device("H200")) | overrides)
    return from_rows(rows)
