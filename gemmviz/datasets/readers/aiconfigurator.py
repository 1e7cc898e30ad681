"""What a table leaves unsaid, where its header shows that aiconfigurator's collectors wrote it."""

from functools import partial

import numpy as np
import xarray as xr

from gemmviz.datasets.readers.assemble import derive
from gemmviz.datasets.readers.numbers import fold, read_numbers
from gemmviz.datasets.readers.table import Hints, Table
from gemmviz.dtypes import DTYPES, dtype_named, item_bytes
from gemmviz.problem import Row

SIGNATURE = {"op_name", "kernel_source", "gemm_dtype", "latency"}
OWN_COLUMNS = {name: name for name in ("op_name", "kernel_source", "power_limit")}
_COPIES = 6  # of the operands, which a timed CUDA graph takes in turn
_SHORTEST_FOR_POWER = 1e-4  # s. Below it, the readings of similar products scatter severalfold


def implied_columns(table: Table, columns: dict[str, np.ndarray], hints: Hints) -> dict[str, np.ndarray]:
    """Each row is a linear layer with no bias, as a serving framework runs it."""
    other = table.map(lambda name: fold(name) != "gemm", "op_name").astype(bool)
    table.reject(other, "unsupported", partial(table.describe, "op_name"))
    implied = derive(table, _describe, "dtype", "kernel_source")
    powered = columns["power"] > 0
    implied["power_method"] = np.where(powered, "one-second-average", "")
    lagging = powered & (columns["time"] < _SHORTEST_FOR_POWER)
    implied["flags"][lagging] = [f"{flags},power-lags".lstrip(",") for flags in implied["flags"][lagging]]
    implied["power_limit"] = read_numbers(table, ["power_limit"], hints.decimal)["power_limit"]
    return implied


def _describe(dtype: str, kernel_source: str) -> Row:
    layer: Row = {"layout": "nt", "alpha": 1, "beta": 0, "flags": ""}
    known = DTYPES.get(dtype_named(dtype))
    if known is None:  # block-scaled and 4-bit types have kernels of their own
        return layer | {"kernel": "other", "config": kernel_source or dtype}
    flags = "quantises-input" if known.bytes < known.result_bytes else ""
    return layer | {"kernel": "cublas", "config": "cublas", "flags": flags}


def supply_board_facts(runs: xr.Dataset, limit: np.ndarray, states_cache: bool) -> None:
    """The stated power limit, and the cache's state unless a column gives it."""
    runs.gpu_power_limit.values[limit > 0] = limit[limit > 0]
    if not states_cache:
        item = np.array([item_bytes(name) for name in runs.dtype.values], float)
        operand_bytes = item * runs.k.values * (runs.m.values + runs.n.values)
        runs.cache.values[_COPIES * operand_bytes > runs.gpu_l2_bytes.values] = "cold"
