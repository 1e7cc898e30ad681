"""NVBench's CSV: a typed table whose axes are the sizes."""

from collections.abc import Sequence

from gemmviz.datasets.readers.cells import Namer
from gemmviz.datasets.readers.numbers import fold
from gemmviz.datasets.readers.table import Table, repeated

COLD_TIME = "GPU Time (sec)"  # it flushes the L2 before each of these launches, and not in a batch
_SIGNATURE = {"benchmark", "device name", "skipped", fold(COLD_TIME)}
_OWN_COLUMNS = {"benchmark": "implementation", "skipped": "skipped"}


def applies_to(header: Sequence[str]) -> bool:
    return _SIGNATURE <= {fold(cell) for cell in header}


def with_own_columns(namer: Namer) -> Namer:
    """An axis of powers of two comes twice: as 2^10, and as 1024."""

    def name(row: Sequence[str]) -> list[str]:
        names = namer(["" if cell.endswith("(pow2)") else cell for cell in row])
        return [_OWN_COLUMNS.get(fold(cell), meaning) for cell, meaning in zip(row, names, strict=False)]

    return name


def supply_facts(table: Table) -> None:
    table.reject(table.text("skipped") == "Yes", "unsupported", "NVBench skipped it")
    if fold(table.titles.get("time", "")) == fold(COLD_TIME):
        table.cells.setdefault("cache", repeated("cold", len(table.lines)))
