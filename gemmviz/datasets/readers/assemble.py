"""The last step of every reader: check the rows, name the GPU, and make the dataset."""

import re
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gemmviz.datasets.readers.numbers import is_blank
from gemmviz.datasets.readers.peaks import mark_impossible_speeds
from gemmviz.datasets.readers.table import Hints, Table
from gemmviz.datasets.schema import VARIABLES, device_fields, from_columns
from gemmviz.devices import Device, listed_device
from gemmviz.problem import Row

_LARGEST_SIZE = 2**40
_SHOWN = 5
_NO_NAME = re.compile(r"(?:cuda|gpu|cpu)?[: ]?\d{0,2}", re.I)  # a device's number does not say what it is


def derive(
    table: Table, describe: Callable[..., Mapping[str, object]], *columns: str
) -> dict[str, np.ndarray]:
    """Columns of the schema, from what `describe` says of each distinct combination of cells."""
    codes, combinations = table.distinct(*columns)
    described = [describe(*cells) for cells in combinations]
    derived = {}
    for name in set().union(*described):
        blank = VARIABLES[name]
        values = [fields.get(name, blank) for fields in described]
        derived[name] = np.array(values, object if isinstance(blank, str) else float)[codes]
    return derived


def whole_sizes(table: Table, columns: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """m, n, k and the batch. A row with an impossible one is unreadable, and gets 0."""
    sizes = {}
    for name in ("m", "n", "k", "batch"):
        given = np.nan_to_num(columns.get(name, 1.0), nan=1.0) if name == "batch" else columns[name]
        values = np.broadcast_to(np.asarray(given, float), len(table.lines))
        whole = (values >= 1) & (values <= _LARGEST_SIZE) & (values == np.floor(values))
        table.reject(~whole, "unreadable", f"{name} is not a whole number of at least 1")
        sizes[name] = np.where(whole, values, 0).astype(int)
    return sizes


def assemble(table: Table, columns: Mapping[str, ArrayLike], hints: Hints, method: str) -> xr.Dataset:
    count = len(table.lines)
    if not count:
        raise ValueError(f"{table.name} has no rows of measurements.")
    columns = {"method": method, "source": table.name, **_gpu_columns(table, hints.gpu), **columns}
    columns |= whole_sizes(table, columns)

    time = np.broadcast_to(columns.get("time", np.nan), count)
    power = np.broadcast_to(columns.get("power", np.nan), count)
    timed, powered = np.isfinite(time) & (time > 0), np.isfinite(power) & (power > 0)
    table.reject(np.isnan(time) & powered, "untimed", "it has power but no time")
    table.reject(np.isnan(time), "failed", "it has no time")
    table.reject(~timed, "failed", "its time is not a positive number")
    flags = np.array(np.broadcast_to(np.asarray(columns.get("flags", ""), object), count))
    bad_power = ~powered & ~np.isnan(power)
    flags[bad_power] = [f"{known},bad-power".lstrip(",") for known in flags[bad_power]]
    columns |= {"time": np.where(timed, time, np.nan), "power": np.where(powered, power, np.nan)}

    _report(table)
    runs = from_columns(columns | {"status": table.status, "reason": table.reason, "flags": flags})
    mark_impossible_speeds(runs, table.name, table.lines)
    return runs


def _report(table: Table) -> None:
    reasons = table.reason[table.status == "unreadable"]
    shown = "; ".join([*reasons[:_SHOWN], "..."] if len(reasons) > _SHOWN else reasons)
    if len(reasons) == len(table.lines):
        raise ValueError(f"No row of {table.name} can be read ({shown}): correct them.")
    if len(reasons):
        warnings.warn(
            f"{len(reasons):,} of {len(table.lines):,} rows of {table.name} are kept with the status "
            f'"unreadable" ({shown}).',
            stacklevel=5,
        )


def _gpu_columns(table: Table, given: str | Device | None) -> Mapping[str, ArrayLike]:
    names = table.map(lambda name: "" if is_blank(name) or _NO_NAME.fullmatch(name) else name, "gpu")
    table.cells["gpu"] = names
    named = set(pd.unique(names[table.status == "ok"])) - {""} or set(pd.unique(names)) - {""}
    unnamed = (names == "") & (table.status == "ok")
    if given is None and (not named or (len(named) > 1 and unnamed.any())):
        where = f", line {table.lines[unnamed][0]}," if named else ""
        raise ValueError(f'{table.name}{where} does not say which GPU ran it: pass gpu=, such as gpu="T4".')
    if len(named) > 1:
        own = ("", given.name) if isinstance(given, Device) else ("",)
        return derive(table, lambda name: _describe((given or "") if name in own else name), "gpu")
    stated = named.pop() if named else ""
    if isinstance(given, str) and listed_device(stated) not in (None, listed_device(given)):
        raise ValueError(f"{table.name} says that it ran on {stated}, not {given}: leave out gpu=.")
    return _describe(given or stated)


def _describe(gpu: str | Device) -> Row:
    """An unlisted GPU keeps its name, and gets no other GPU's figures."""
    device = gpu if isinstance(gpu, Device) else listed_device(gpu)
    return device_fields(device) if device else {"gpu": str(gpu)}
