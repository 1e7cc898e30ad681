"""NeuSight's tables of PyTorch operators. Its N is the reduction and its K the width of the output."""

from functools import partial

import xarray as xr

from gemmviz.datasets.readers.assemble import assemble, derive
from gemmviz.datasets.readers.cells import by_name, has_header, read_cells
from gemmviz.datasets.readers.numbers import read_numbers
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import Hints
from gemmviz.dtypes import DEFAULT_DTYPE
from gemmviz.problem import Row

_COLUMNS = by_name(["opname", "latency", "b", "m", "n", "k"], ["device"])
_RENAMED = {"latency": "time", "device": "gpu", "b": "batch", "n": "k", "k": "n"}
_OPERATORS = {"linear": {"layout": "nt", "flags": "bias-add"}, "bmm": {"layout": "nn"}}


def recognises(source: Source) -> bool:
    return has_header(source, _COLUMNS)


def read(source: Source, hints: Hints) -> xr.Dataset:
    table = read_cells(source, lambda row: [_RENAMED.get(name, name) for name in _COLUMNS(row)])
    columns = read_numbers(table, ["m", "n", "k", "batch", "time"], hints.decimal, {"time": 1e-3})
    other = table.map(lambda name: name.lower() not in _OPERATORS, "opname").astype(bool)
    table.reject(other, "unsupported", partial(table.describe, "opname"))
    columns |= derive(table, lambda name: _OPERATORS.get(name.lower(), {}), "opname")
    # The library chose each kernel by the shape, so they are one config.
    library: Row = {"kernel": "cublas", "config": "cublas", "dtype": hints.dtype or DEFAULT_DTYPE}
    return assemble(table, {**columns, **library, "alpha": 1, "beta": 0}, hints, "NeuSight")
