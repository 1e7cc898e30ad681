"""A table that someone typed, or saved from a spreadsheet: m, n, k, a time, and perhaps more."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from gemmviz.configs import FAMILIES, parse_config
from gemmviz.datasets.readers.assemble import assemble, derive
from gemmviz.datasets.readers.cells import find_header, read_cells
from gemmviz.datasets.readers.headers import meanings, unit_in
from gemmviz.datasets.readers.numbers import SECONDS, UNITS, fold, read_numbers
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import Hints, Table
from gemmviz.datasets.schema import config_fields
from gemmviz.problem import LAYOUTS, parse_dtype

_NUMBERS = ("m", "n", "k", "batch", "alpha", "beta", "registers", "time", "power", "energy")
_PASSED = ("", "ok", "pass", "passed", "success", "done", "true", "yes")
_DTYPES = {"float": "float32", "32": "float32", "16": "float16", "bf16": "bfloat16", "tf32": "tfloat32"}
_MOST_WATTS = 3000  # above this, a bare number is more likely NVML's milliwatts
_TIMES = r"\s*[x×*]\s*"


def read(source: Source, hints: Hints) -> xr.Dataset:
    namer = partial(meanings, time_column=hints.time_column)
    header = find_header(source, namer)
    if header is None:
        raise ValueError(
            f"{source.name} is in no known format: a table needs a header that names m, n, k and a time, "
            "such as m,n,k,time_ms."
        )
    titles = _titles(source.name, header[2], namer(header[2]))
    table = read_cells(
        source, partial(_same_units, namer=namer, titles=titles, name=source.name), ragged=True
    )
    table = _take_row_of_units(table, titles)
    _supply_shape(table, hints.shape)
    failed = table.map(lambda status: fold(status) not in _PASSED, "status").astype(bool)
    table.reject(failed, "failed", partial(table.describe, "status"))

    columns: dict[str, Any] = read_numbers(table, _NUMBERS, hints.decimal, _scales(table, titles, hints.unit))
    if "power" in titles and not unit_in(titles["power"], "power") and (columns["power"] > _MOST_WATTS).any():
        raise ValueError(f"The power in {source.name} is too high for watts: add its unit, as in power_mW.")
    if "power" not in titles and unit_in(titles.get("energy", ""), "energy"):
        with np.errstate(all="ignore"):
            columns["power"] = columns["energy"] / columns["time"]
    columns |= _kernels(table, hints.dtype)
    columns["layout"] = table.map(lambda text: fold(text) if fold(text) in LAYOUTS else "", "layout")
    return assemble(table, columns, hints, "table")


def _titles(name: str, header: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    times = [cell.strip() for cell, meaning in zip(header, names, strict=True) if meaning == "time"]
    if len(times) != 1:
        choices = ", ".join(repr(cell.strip()[:40]) for cell in (times or header)[:30])
        raise ValueError(f"Which column of {name} is the time? Pass time_column= one of {choices}.")
    return dict(zip(names, header, strict=True))


def _same_units(row: Sequence[str], namer: Any, titles: dict[str, str], name: str) -> list[str]:
    """A header further down may reorder the columns, but the first one's units scale every row."""
    names = namer(row)
    for cell, meaning in zip(row, names, strict=False):
        if meaning in UNITS and meaning in titles and {"m", "n", "k"} <= set(names):
            if unit_in(cell, meaning) != unit_in(titles[meaning], meaning):
                raise ValueError(f"{name} has headers with different units for {meaning}: split it there.")
    return names


def _take_row_of_units(table: Table, titles: dict[str, str]) -> Table:
    if not len(table.lines) or any(re.search(r"\d", cells[0]) for cells in table.cells.values()):
        return table
    if not unit_in(table.cells["time"][0], "time"):
        return table
    titles |= {name: f"{titles[name]} {table.cells[name][0]}" for name in UNITS if name in titles}
    rest = Table(
        table.name, {n: cells[1:] for n, cells in table.cells.items()}, table.lines[1:], table.delimiter
    )
    rest.status, rest.reason = table.status[1:], table.reason[1:]
    return rest


def _supply_shape(table: Table, shape: tuple[int, ...] | None) -> None:
    for position, side in enumerate("mnk"):
        if side in table.cells:
            continue
        if "shape" in table.cells:
            table.cells[side] = table.map(partial(_side, position), "shape")
        elif shape:
            table.cells[side] = np.full(len(table.lines), str(shape[position]), object)
        else:
            raise ValueError(f"{table.name} has no column {side}: add it, or pass shape=(m, n, k).")


def _side(position: int, shape: str) -> str:
    sides = re.split(_TIMES, fold(shape[:100]))
    return sides[position] if len(sides) == 3 else f"{shape}?"


def _scales(table: Table, titles: dict[str, str], unit: str | None) -> dict[str, float]:
    stated = {name: unit_in(titles.get(name, ""), name) for name in UNITS}
    if unit and stated["time"] not in (None, SECONDS[unit]):
        raise ValueError(f"{table.name} heads its times {titles['time']!r}, not {unit}: leave out unit=.")
    scales = {name: scale for name, scale in stated.items() if scale}
    return {"time": SECONDS[unit] if unit else math.nan} | scales


def _kernels(table: Table, default_dtype: str | None) -> dict[str, np.ndarray]:
    label = "config" if "config" in table.cells else "kernel"
    tiles = Counter(name for name, _ in table.distinct(label, "tile")[1])

    def describe(name: str, tile: str, dtype: str) -> dict[str, Any]:
        fields = describe_kernel(name, tile, tile_tells_apart=tiles[name] > 1)
        dtype = _DTYPES.get(fold(dtype), fold(dtype))
        with suppress(ValueError, SyntaxError, Warning):
            dtype = dtype and parse_dtype(dtype)
        return fields | {"dtype": dtype or default_dtype or fields.get("dtype") or "float32"}

    return derive(table, describe, label, "tile", "dtype")


def describe_kernel(name: str, tile: str, tile_tells_apart: bool = False) -> dict[str, Any]:
    """One of our configs where the name, or a square tile alone, is one. Any other name is kept as it is."""
    sides = re.split(_TIMES, re.sub(r"[.,]0+$", "", fold(tile[:100])))
    sides = sides if len(sides) <= 3 and all(side.isdecimal() for side in sides) else []
    ours = name
    if fold(name) in ("", "tiled") and len(set(sides)) == 1:
        ours = f"tiled-{sides[0]}"
    with suppress(ValueError):
        config = parse_config(ours[:200])
        # The bare name of a family does not say which of its configs ran.
        if (fold(ours) not in FAMILIES or config.name == fold(ours)) and not (
            tile_tells_apart and ours == name
        ):
            return config_fields(config) | {"dtype": config.dtype}
    if tile and (tile_tells_apart or not name):
        name = f"{name or 'tile'}-{'x'.join(sides) or tile}"
    sizes = dict(
        zip(("tile_m", "tile_n", "tile_k"), map(float, sides * (1 + (len(sides) == 1))), strict=False)
    )
    return {"kernel": "other", "config": name or "unknown"} | {side: n for side, n in sizes.items() if n}
