"""The names that other people give to kernels, as gemmviz's."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from gemmviz.configs import parse_config
from gemmviz.datasets.readers.assemble import derive
from gemmviz.datasets.readers.headers import LABELS, dtypes_in
from gemmviz.datasets.readers.numbers import fold, is_blank
from gemmviz.datasets.readers.table import Table
from gemmviz.datasets.schema import UNNAMED_CONFIG, config_fields
from gemmviz.devices import MAX_THREADS_PER_BLOCK, WARP_SIZE
from gemmviz.families import FAMILIES
from gemmviz.problem import Row

# What stands before each column's value in a config's name.
_SUFFIXES = {
    "block": "",
    "threads": "t",
    "warps": "w",
    "stages": "s",
    "split_k": "split",
    "shared_bytes": "smem",
}
_TYPE = r"(?:fp|bf|tf|b?float)\d+"  # in a kernel's name, half or s8 may mean something else
_CUBLAS = re.compile(
    r"(?:cublas(?:[\W_]?(?:lt|s?gemm(?:ex)?))?|(?:py)?torch[\W_](?:b?mm|matmul))"
    rf"(?:[\W_]+(?:baseline|ref|reference|{_TYPE}))*\W*"
)


def sides(text: str) -> list[str]:
    """The parts of `128x64x8` or `(128, 64, 8)`."""
    separator = r"\s*[x×*,]\s*" if text.startswith(("(", "[")) else r"\s*[x×*]\s*|, +"
    return re.split(separator, fold(text[:100]).strip("()[] "))


def describe_kernel(name: str, tile: str, tile_tells_apart: bool = False) -> Row:
    """One of our configs where the name, or a square tile alone, is one. Any other name is kept as it is."""
    sizes = [re.sub(r"[.,]0+$", "", side) for side in sides(tile)]
    sizes = sizes if len(sizes) <= 3 and all(side.isdecimal() for side in sizes) else []
    ours = re.sub(r"^tiled[ _]?(?=\d+$)", "tiled-", fold(name[:200]))
    if from_tile := ours in ("", "tiled") and len(set(sizes)) == 1:
        ours = f"tiled-{sizes[0]}"
    types = dtypes_in(name) if re.search(_TYPE, ours) else []
    dtype = types[0] if len(types) == 1 else ""
    with suppress(ValueError):
        config = parse_config("cublas" if _CUBLAS.fullmatch(ours) else ours)
        whole_name = ours not in FAMILIES or config.family.is_library  # anyone may call a kernel naive
        if whole_name and (from_tile or not (tile and tile_tells_apart)):
            return config_fields(config) | {"dtype": config.dtype or dtype}
    if tile and (tile_tells_apart or not name):
        name = f"{name or 'tile'}-{'x'.join(sizes) or tile}"
    known = zip(
        ("tile_m", "tile_n", "tile_k"),
        map(float, [*sizes, *sizes] if len(sizes) == 1 else sizes),
        strict=False,
    )
    tile_sides = {side: size for side, size in known if size}
    return {"kernel": "other", "config": name or UNNAMED_CONFIG, "dtype": dtype} | tile_sides


def label_cells(table: Table) -> np.ndarray:
    return table.map(_label, *LABELS)


def kernel_columns(table: Table, numbers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each row's config, its parameters, and the type that its name implies.

    A parameter joins the name where one kernel ran one shape with several values of it.
    """
    cells = table.cells
    cells.setdefault("label", label_cells(table))
    cells["whole tile"] = table.map(_tile, "tile", "tile_m", "tile_n", "tile_k")
    cells["block"] = table.map(lambda *sizes: _tile("", *sizes), "block_x", "block_y")
    tiles = Counter(label for label, _ in table.distinct("label", "whole tile")[1])

    def describe(label: str, tile: str) -> Row:
        return describe_kernel(label, tile, tiles[label] > 1 and not _names_tile(label))

    columns = derive(table, describe, "label", "whole tile")
    shapes = table.distinct("m", "n", "k")[0]
    for column, prefix in _SUFFIXES.items():
        if column not in cells:
            continue
        texts = table.map(lambda text: "" if is_blank(text) else re.sub(r"\.0\b", "", text), column)
        rivals = pd.Series(texts).groupby([columns["config"], shapes]).transform("nunique") > 1
        varies = rivals.groupby(columns["config"]).transform("any").to_numpy() & (texts != "")
        columns["config"][varies] += f"-{prefix}" + texts[varies]
        columns["kernel"][varies] = "other"
    for name, values in _parameters(numbers).items():
        columns[name] = np.where(np.isfinite(values) & (values >= 0), values, columns.get(name, np.nan))
    return columns


def _parameters(numbers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not numbers:
        return {}
    threads = numbers["threads"]
    for other in (WARP_SIZE * numbers["warps"], numbers["block_x"] * np.fmax(numbers["block_y"], 1)):
        threads = np.where(np.isnan(threads), other, threads)
    threads = np.where(threads <= MAX_THREADS_PER_BLOCK, threads, np.nan)  # more are a whole grid's
    counts = {"threads": threads, "stages": numbers["stages"], "split_k": numbers["split_k"]}
    counts = {name: np.where(values >= 1, values, np.nan) for name, values in counts.items()}
    return counts | {"shared_bytes": numbers["shared_bytes"]}


def _label(config: str, *others: str) -> str:
    """Every name that a row gives its kernel, unless the config says it all."""
    if _names_tile(config):
        return config
    return "-".join(dict.fromkeys(name for name in (*others, config) if not is_blank(name)))


def _names_tile(label: str) -> bool:
    return "tile_k" in describe_kernel(label, "") and any(map(str.isdigit, label))


def _tile(tile: str, *sizes: str) -> str:
    return "x".join(size for size in sizes if not is_blank(size)) if is_blank(tile) else tile
