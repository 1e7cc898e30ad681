"""The measured rows that a widget draws, and the choices that they offer."""

import re
from collections.abc import Sequence

import pandas as pd
import xarray as xr

from gemmviz.datasets.storage import load
from gemmviz.problem import parse_size

Shape = tuple[int, int, int]
SHAPE = ["m", "n", "k"]
MOST_SHAPES = 60

_COLUMNS = (
    "m n k dtype layout alpha beta kernel config threads registers shared_bytes time power power_time "
    "experiment gpu"
).split()


def given_or_bundled(runs: xr.Dataset | None) -> xr.Dataset:
    if runs is not None and not (isinstance(runs, xr.Dataset) and "run" in runs.dims):
        raise ValueError(f"This takes runs from gemmviz.load or gemmviz.read, not a {type(runs).__name__}.")
    return load("h200") if runs is None else runs


def good_rows(runs: xr.Dataset) -> pd.DataFrame:
    """The single products of random matrices that ran well, with their energy."""
    good = (runs.status.values == "ok") & (runs.inputs.values == "random") & (runs.batch.values == 1)
    rows = pd.DataFrame({name: runs[name].values[good] for name in _COLUMNS}).query("time > 0")
    if rows.empty:
        raise ValueError("These runs hold no successful product of random matrices: load others.")
    return rows.assign(energy=rows.power * rows.power_time.fillna(rows.time))


def usual(rows: pd.DataFrame, names: list[str], variety: str) -> pd.DataFrame:
    """The rows that agree in `names`, at the setting with the most different values of `variety`."""
    groups = rows.groupby(names, dropna=False)
    return rows[groups.ngroup() == groups[variety].nunique().argmax()]


def at_shape(rows: pd.DataFrame, shape: Shape) -> pd.DataFrame:
    return rows[(rows.m == shape[0]) & (rows.n == shape[1]) & (rows.k == shape[2])]


def shape_name(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def offered_shapes(
    rows: pd.DataFrame, wanted: Sequence[int] | None, most: int = MOST_SHAPES
) -> tuple[list[Shape], Shape]:
    """The shapes with the most configs, smallest first, and the one to start on."""
    ranked = rows.groupby(SHAPE).config.nunique().sort_values(ascending=False, kind="stable")
    shapes = [(int(m), int(n), int(k)) for m, n, k in ranked.index]
    start = shapes[0] if wanted is None else _parse_shape(wanted)
    if start not in shapes:
        examples = ", ".join(map(str, shapes[:3]))
        raise ValueError(f"These runs have nothing to draw at {shape_name(start)}: try {examples}.")
    return sorted({*shapes[:most], start}, key=lambda s: (s[0] * s[1] * s[2], s)), start


def _parse_shape(shape: Sequence[int]) -> Shape:
    if not isinstance(shape, tuple | list) or len(shape) != 3:
        raise ValueError(f"A shape is (m, n, k), not {shape!r}.")
    return parse_size("m", shape[0]), parse_size("n", shape[1]), parse_size("k", shape[2])


def natural_order(names: Sequence[str]) -> list[str]:
    """tiled-8 before tiled-16."""
    return sorted(set(names), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
