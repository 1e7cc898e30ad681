"""The measured rows that a widget draws, and the choices that they offer."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.configs import own_config, parse_config
from gemmviz.datasets.schema import upgraded
from gemmviz.datasets.selection import energy_of, plainly_measured, well_measured
from gemmviz.datasets.storage import load
from gemmviz.problem import LAYOUTS
from gemmviz.shapes import Shape, parse_shape

SHAPE = ["m", "n", "k"]
MOST_SHAPES = 60
_STORED = ("neither transposed", "B transposed", "A transposed", "both transposed")
LAYOUT_NAMES = {name: f"{name}: {words}" for name, words in zip(LAYOUTS, _STORED, strict=True)}

_COLUMNS = (
    "m n k dtype layout alpha beta batch cache kernel config threads registers shared_bytes time power "
    "power_time experiment gpu"
).split()


def given_or_bundled(runs: xr.Dataset | None) -> xr.Dataset:
    if runs is not None and not (isinstance(runs, xr.Dataset) and "run" in runs.dims):
        raise ValueError(f"This takes runs from gemmviz.load or gemmviz.read, not a {type(runs).__name__}.")
    return load("h200") if runs is None else runs


def good_rows(runs: xr.Dataset) -> pd.DataFrame:
    """The single products of random matrices that ran well, with their energy. Cold ones only if all are."""
    runs = upgraded(runs)
    chosen = plainly_measured(runs)
    if not chosen.any():
        chosen = well_measured(runs) & (runs.batch.values == 1) & (runs.sm_partition.values == 0)
    return _rows(runs, chosen, "single product of random matrices")


def all_cold(rows: pd.DataFrame) -> bool:
    return bool((rows.cache == "cold").all())


def with_cache_state(gpu: str, rows: pd.DataFrame) -> str:
    return f"{gpu} (cold cache)" if all_cold(rows) else gpu


def whole_gpu_rows(runs: xr.Dataset, required: bool = True) -> pd.DataFrame:
    """Those, and the batched and cold ones. Without `required`, there may be none."""
    runs = upgraded(runs)
    chosen = well_measured(runs) & (runs.sm_partition.values == 0)
    return _rows(runs, chosen, "product of random matrices" if required else None)


def _rows(runs: xr.Dataset, chosen: np.ndarray, wanted: str | None) -> pd.DataFrame:
    if wanted and not chosen.any():
        raise ValueError(f"These runs hold no successful {wanted}: load others.")
    return pd.DataFrame(
        {name: runs[name].values[chosen] for name in _COLUMNS} | {"energy": energy_of(runs)[chosen]}
    )


def usual(rows: pd.DataFrame, names: list[str], variety: str) -> pd.DataFrame:
    """The rows that agree in `names`, at the setting with the most different values of `variety`."""
    groups = rows.groupby(names, dropna=False)
    return rows[groups.ngroup() == groups[variety].nunique().argmax()]


def at_shape(rows: pd.DataFrame, shape: Shape) -> pd.DataFrame:
    return rows[(rows.m == shape[0]) & (rows.n == shape[1]) & (rows.k == shape[2])]


def shape_name(shape: Sequence[object]) -> str:
    return "×".join(map(str, shape))


def offered_shapes(
    rows: pd.DataFrame, wanted: Sequence[int] | None, most: int = MOST_SHAPES
) -> tuple[list[Shape], Shape]:
    """The shapes with the most configs, smallest first, and the one to start on."""
    ranked = rows.groupby(SHAPE).config.nunique().sort_values(ascending=False, kind="stable")
    shapes = [(int(m), int(n), int(k)) for m, n, k in ranked.index]
    start = shapes[0] if wanted is None else parse_shape(wanted)
    if start not in shapes:
        examples = ", ".join(map(str, shapes[:3]))
        raise ValueError(f"These runs have nothing to draw at {shape_name(start)}: try {examples}.")
    return sorted({*shapes[:most], start}, key=lambda s: (s[0] * s[1] * s[2], s)), start


def natural_order(names: Sequence[str]) -> list[str]:
    """tiled-8 before tiled-16."""
    return sorted(set(names), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))


def short_name(config: str) -> str:
    """As the lessons write it: "pipelined" for that family's default. A tile's side is worth keeping."""
    family = config.partition("-")[0]
    is_default = own_config(config) is not None and parse_config(family).name == config
    return family if is_default and config.count("-") > 1 else config
