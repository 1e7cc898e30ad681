"""A table that someone typed, or saved from a spreadsheet: m, n, k, a time, and perhaps more."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from gemmviz.datasets.readers import conventions
from gemmviz.datasets.readers.assemble import assemble, derive
from gemmviz.datasets.readers.cells import Namer, find_header, read_cells
from gemmviz.datasets.readers.headers import LABELS, meanings, unit_in, words
from gemmviz.datasets.readers.names import describe_kernel, sides
from gemmviz.datasets.readers.numbers import SECONDS, UNITS, fold, is_blank, read_numbers
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import Hints, Table, repeated
from gemmviz.datasets.schema import Row
from gemmviz.dtypes import DEFAULT_DTYPE, dtype_named
from gemmviz.problem import CACHES, LAYOUTS

_NUMBERS = ("m", "n", "k", "batch", "alpha", "beta", "registers", "time")
_PASSED = {
    "ok", "okay", "pass", "passed", "success", "successful", "succeeded", "done", "complete", "completed",
    "finished", "good", "correct", "valid", "verified", "true", "yes", "y", "✓", "✔", "✅",
}  # fmt: skip
_MOST_WATTS = 3000  # above this, a bare number is more likely NVML's milliwatts


def read(source: Source, hints: Hints) -> xr.Dataset:
    namer: Namer = partial(meanings, time_column=hints.time_column)
    found = find_header(source, namer)
    if found is None:
        raise ValueError(
            f"{source.name} is in no known format: a table needs a header that names m, n, k and a time, "
            "such as m,n,k,time_ms."
        )
    header = found[2]
    if conventional := conventions.apply_to(header):
        namer, hints = conventions.with_own_columns(namer), conventions.with_unit(hints)
    names = namer(header)
    titles = _titles(source.name, header, names, chosen=hints.time_column is not None)
    table = read_cells(source, namer, ragged=True, on_header=partial(_same_units, source.name, titles, namer))
    table = _take_row_of_units(table, titles)
    _reject_failures(table)
    _supply_shape(table, hints.shape)
    columns = _numbers(table, titles, hints) | _kernels(table, hints.dtype)
    columns["layout"] = table.map(lambda text: fold(text) if fold(text) in LAYOUTS else "", "layout")
    ignored = ["", "iterations"]
    if (cache := _cache_states(table)) is None:
        ignored.append("cache")
    else:
        columns["cache"] = cache
    unused = [cell.strip() for cell, name in zip(header, names, strict=True) if name in ignored]
    if conventional:
        columns |= conventions.implied_columns(table, columns, hints)
    runs = assemble(table, columns, hints, "table")
    if conventional:
        runs = conventions.with_board_facts(runs, columns)
    return runs.assign_attrs(unused_columns=list(filter(None, unused)))


def _cache_states(table: Table) -> np.ndarray | None:
    """None if no cell says warm or cold, as in a column of sizes."""
    states = table.map(lambda text: "" if is_blank(text) else " ".join(words(text)), "cache")
    stated = np.isin(states, CACHES)
    if not stated.any():
        return None
    table.reject(
        ~stated & (states != ""),
        "unreadable",
        lambda row: f"{table.describe('cache', row)}, not warm or cold",
    )
    return np.where(states == "cold", "cold", "warm")


def _titles(name: str, header: Sequence[str], names: Sequence[str], chosen: bool) -> dict[str, str]:
    times = [cell.strip() for cell, meaning in zip(header, names, strict=True) if meaning == "time"]
    if len(times) != 1:
        choices = ", ".join(repr(cell.strip()[:40]) for cell in (times or header)[:30])
        raise ValueError(f"Which column of {name} is the time? Pass time_column= one of {choices}.")
    if "iterations" in names and "total" in words(times[0]) and not chosen:
        raise ValueError(
            f"{times[0]!r} in {name} may be the time of all iterations: add a column with the time of one, "
            "or pass time_column= to take it as it is."
        )
    return dict(zip(names, header, strict=True))


def _same_units(name: str, titles: dict[str, str], namer: Namer, row: Sequence[str]) -> None:
    """A header further down may reorder the columns, but the first one's units scale every row."""
    for cell, meaning in zip(row, namer(row), strict=True):
        if meaning in UNITS and unit_in(cell, meaning) != unit_in(titles.get(meaning, cell), meaning):
            raise ValueError(f"{name} has headers with different units for {meaning}: split it there.")


def _take_row_of_units(table: Table, titles: dict[str, str]) -> Table:
    if not len(table.lines) or any(re.search(r"\d", cells[0]) for cells in table.cells.values()):
        return table
    if not any(unit_in(table.cells[name][0], name) for name in UNITS if name in titles):
        return table
    titles |= {name: f"{titles[name]} {table.cells[name][0]}" for name in UNITS if name in titles}
    rest = Table(
        table.name, {n: cells[1:] for n, cells in table.cells.items()}, table.lines[1:], table.delimiter
    )
    rest.status, rest.reason = table.status[1:], table.reason[1:]
    return rest


def _reject_failures(table: Table) -> None:
    # A status of 1 may be an exit code, but a 1 under "correct" is a yes.
    for column, status, passed in (("status", "failed", _PASSED), ("correct", "incorrect", _PASSED | {"1"})):
        failed = table.map(lambda text, passed=passed: not (is_blank(text) or fold(text) in passed), column)
        table.reject(failed.astype(bool), status, partial(table.describe, column))
    on_cpu = table.map(lambda name: fold(name) == "cpu", "gpu").astype(bool)
    table.reject(on_cpu, "unsupported", partial(table.describe, "gpu"))


def _supply_shape(table: Table, shape: tuple[int, ...] | None) -> None:
    missing = [side for side in "mnk" if side not in table.cells]
    if not missing:
        return
    whole = table.map(lambda text: len(sides(text)) == 3, "shape").astype(bool)
    if whole.any():
        table.reject(~whole, "unreadable", lambda row: f"{table.describe('shape', row)}, not MxNxK")
    elif not shape or "shape" in table.cells:
        remedy = "write each shape as MxNxK" if "shape" in table.cells else "pass shape=(m, n, k)"
        raise ValueError(f"{table.name} has no column {missing[0]}: add it, or {remedy}.")
    for side in missing:
        place = "mnk".index(side)
        if shape and not whole.any():
            table.cells[side] = repeated(str(shape[place]), len(table.lines))
        else:
            table.cells[side] = table.map(lambda text, place=place: [*sides(text), "", ""][place], "shape")


def _numbers(table: Table, titles: dict[str, str], hints: Hints) -> dict[str, np.ndarray]:
    stated = {name: unit_in(titles.get(name, ""), name) for name in UNITS}
    if hints.unit and stated["time"] not in (None, SECONDS[hints.unit]):
        raise ValueError(
            f"{table.name} heads its times {titles['time']!r}, not {hints.unit}: leave out unit=."
        )
    if "unit" in table.cells:
        table.cells["time"] = table.map(_with_unit, "time", "unit")
    scales = {"time": SECONDS[hints.unit] if hints.unit else math.nan, "energy": math.nan}
    scales |= {name: scale for name, scale in stated.items() if scale}
    source_of_power = "power" if "power" in titles else "energy"
    columns = read_numbers(table, [*_NUMBERS, source_of_power], hints.decimal, scales)
    if "energy" in columns:
        with np.errstate(all="ignore"):
            columns["power"] = columns["energy"] / columns["time"]
    elif not stated["power"] and (columns["power"][table.status == "ok"] > _MOST_WATTS).any():
        raise ValueError(f"The power in {table.name} is too high for watts: add its unit, as in power_mW.")
    return columns


def _with_unit(time: str, unit: str) -> str:
    return f"{time} {unit}" if time[-1:].isdigit() and fold(unit) in SECONDS else time


def _kernels(table: Table, default_dtype: str | None) -> dict[str, np.ndarray]:
    table.cells["label"] = table.map(_label, *LABELS)
    table.cells["tile"] = table.map(_tile, "tile", "tile_m", "tile_n", "tile_k")
    tiles = Counter(label for label, _ in table.distinct("label", "tile")[1])

    def describe(label: str, tile: str, dtype: str) -> Row:
        fields = describe_kernel(label, tile, tile_tells_apart=tiles[label] > 1 and not _names_tile(label))
        stated = "" if is_blank(dtype) else dtype_named(fold(dtype))
        return fields | {"dtype": stated or default_dtype or fields.get("dtype") or DEFAULT_DTYPE}

    return derive(table, describe, "label", "tile", "dtype")


def _label(config: str, *others: str) -> str:
    """Every name that a row gives its kernel, unless the config says it all."""
    if _names_tile(config):
        return config
    return "-".join(dict.fromkeys(name for name in (*others, config) if not is_blank(name)))


def _names_tile(label: str) -> bool:
    return "tile_k" in describe_kernel(label, "") and any(map(str.isdigit, label))


def _tile(tile: str, *sizes: str) -> str:
    return "x".join(size for size in sizes if not is_blank(size)) if is_blank(tile) else tile
