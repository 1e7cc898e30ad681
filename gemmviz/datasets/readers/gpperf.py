"""GPPerf, the code of arXiv 2411.16954: its CUTLASS records and its two tables of the tiled kernel."""

import re
from collections.abc import Sequence

import xarray as xr
from numpy.typing import ArrayLike

from gemmviz.configs import parse_config
from gemmviz.datasets.readers.assemble import assemble, derive
from gemmviz.datasets.readers.cells import by_name, has_header, read_cells
from gemmviz.datasets.readers.names import describe_kernel
from gemmviz.datasets.readers.numbers import SECONDS, read_numbers
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import Hints, Table
from gemmviz.datasets.schema import config_fields
from gemmviz.problem import Row

# A record's first line. A piece of the header may be glued to its front.
_RECORD = re.compile(r"\d{10},[^,\n]*,[^,\n]*,[^,\n]*,cutlass")
_CONTINUATIONS = ("arithmetic_intensity", "uses_shared_memory", "computation_pattern", "problem_size_")
_FIELD_COUNT = 35
_ASKED_BLOCK = ("asked_block_m", "asked_block_n", "asked_block_k")  # options that the profiler ignored
_FIELDS = {
    "m": 1, "n": 2, "k": 3, "name": 4, **dict(zip(_ASKED_BLOCK, (6, 7, 8), strict=True)), "alpha": 11,
    "beta": 12, "time": 13, "power": 15, "clock": 16, "temperature": 18, "gpu": 21,
}  # fmt: skip
_NAME = re.compile(r"(.*?_(\d+)x(\d+)_(\d+)x(\d+))_([nt]{2})(?:_|$)")
_TILE_TABLE = {"m": "m", "n": "n", "k": "k", "tile size": "tile"}
_TILE_MEASURES = {"execution time": "time", "average power usage (w)": "power"}


def recognises(source: Source) -> bool:
    return _has_records(source) or has_header(source, _tile_columns)


def read(source: Source, hints: Hints) -> xr.Dataset:
    return _read_records(source, hints) if _has_records(source) else _read_tile_table(source, hints)


def _has_records(source: Source) -> bool:
    return bool(_RECORD.search(source.head)) and _CONTINUATIONS[0] in source.head


def _read_records(source: Source, hints: Hints) -> xr.Dataset:
    records: list[tuple[int | str, ...]] = []
    torn, seen = [], dict[str, str]()
    for number, line in enumerate(source.lines(), 1):
        if line.startswith(_CONTINUATIONS) or not line.strip(", \n"):
            continue
        start = _RECORD.search(line)
        if start is None and "timestamp" in line.lower():
            continue
        fields = line[start.start() if start else 0 :].split(",")
        if len(fields) != _FIELD_COUNT:
            torn.append(len(records))
            fields = [""] * _FIELD_COUNT
        records.append((number, *(seen.setdefault(fields[i], fields[i]) for i in _FIELDS.values())))
    table = Table.from_records(source.name, list(_FIELDS), records)
    table.reject(torn, "unreadable", f"a record has {_FIELD_COUNT} fields")
    numeric = [name for name in _FIELDS if name not in ("name", "gpu")]
    columns = read_numbers(table, numeric, ".", {"time": 1e-3, "clock": 1e6})
    columns |= derive(table, _kernel, "name")
    columns["power_method"] = table.map(lambda power: "after-exit" if power[:1].isdigit() else "", "power")
    runs = assemble(table, columns, hints, "GPPerf: cutlass_profiler, then nvidia-smi")
    return runs.assign({name: ("run", columns[name]) for name in _ASKED_BLOCK})


def _kernel(name: str) -> Row:
    """The tile and the layout that really ran are in the kernel's name, in CUTLASS's opposite letters."""
    match = _NAME.match(name[:200])
    if match is None:
        return {"kernel": "cutlass", "config": name}
    layout = {"layout": match[6].translate(str.maketrans("nt", "tn"))}
    if match[1] == "cutlass_simt_sgemm_128x128_8x2":
        return config_fields(parse_config("cutlass-128x128x8-32x64-s2")) | layout
    tile = dict(zip(("tile_m", "tile_n", "tile_k", "stages"), map(float, match.groups()[1:5]), strict=True))
    dtype = "float16" if re.search(r"_f16|_h\d*gemm", name) else "float32"
    return {"kernel": "cutlass", "config": match[1], "dtype": dtype, **tile, **layout}


def _tile_columns(row: Sequence[str]) -> list[str]:
    names = [name for name in by_name(_TILE_TABLE, None)(row) if name]
    if len(names) != 5 or not set(names) & set(_TILE_MEASURES):
        return []
    return [(_TILE_TABLE | _TILE_MEASURES).get(name, "") for name in by_name(_TILE_TABLE, None)(row)]


def _read_tile_table(source: Source, hints: Hints) -> xr.Dataset:
    table = read_cells(source, _tile_columns)
    scales = {"time": SECONDS.get(hints.unit or "", 1e-3)}
    columns: dict[str, ArrayLike] = {
        **read_numbers(table, ["m", "n", "k", "time", "power"], hints.decimal, scales)
    }
    columns |= derive(table, lambda tile: describe_kernel("", tile), "tile")
    columns |= {"dtype": "float32", "layout": "nn", "alpha": 1, "beta": 0}
    columns |= {"flags": "cold-launch"} if "time" in table.cells else {"power_method": "whole-process"}
    return assemble(table, columns, hints, "GPPerf: tiled kernel")
