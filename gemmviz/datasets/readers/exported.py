"""The CSV that `gemmviz export` writes: the schema's own variables, in SI units."""

from functools import partial

import numpy as np
import xarray as xr

from gemmviz.datasets.export import FORMULA_STARTS
from gemmviz.datasets.readers.assemble import assemble
from gemmviz.datasets.readers.cells import by_name, has_header, read_cells
from gemmviz.datasets.readers.numbers import read_numbers
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import Hints
from gemmviz.datasets.schema import VARIABLES

_COLUMNS = by_name(["m", "n", "k", "time", "time_spread", "status", "reason", "gpu"], VARIABLES)


def recognises(source: Source) -> bool:
    return has_header(source, _COLUMNS)


def read(source: Source, hints: Hints) -> xr.Dataset:
    table = read_cells(source, _COLUMNS)
    texts = {name: table.map(_unescape, name) for name in table.cells if isinstance(VARIABLES[name], str)}
    rejected = (texts["status"] != "ok") & (table.status == "ok")
    explained = rejected & (texts["status"] != "") & (texts["reason"] != "")
    table.status[explained], table.reason[explained] = texts["status"][explained], texts["reason"][explained]
    table.reject(rejected, "failed", partial(table.describe, "status"))
    numbers = read_numbers(table, [name for name in table.cells if name not in texts], hints.decimal)
    columns = numbers | texts
    if "sm_partition" in numbers:  # a whole number has no NaN for a row that could not be read
        columns["sm_partition"] = np.nan_to_num(numbers["sm_partition"])
    if hints.gpu is not None:
        columns = {name: values for name, values in columns.items() if not name.startswith("gpu")}
    table.cells["gpu"] = texts["gpu"]
    runs = assemble(table, columns, hints, "table")
    kept = runs.status.values == "ok"
    runs.reason.values[kept] = texts["reason"][kept]
    return runs


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS) else cell
