"""The rows that a spreadsheet's user adds below the measurements."""

import re
import warnings
from collections.abc import Mapping

import numpy as np

from gemmviz.datasets.readers.table import Table

_TOTAL = re.compile(
    r"(?:grand |sub-? ?|geo-? ?|geometric )?"
    r"(?:totals?|totale|sum|summe|gesamt|overall|mean|average|avg|median)(?: time)?\W*",
    re.IGNORECASE,
)


def without_totals(table: Table, labelled: list[int]) -> Table:
    """`labelled` are the rows that `is_total` chose. If all are, the word names a statistic or a kernel."""
    if len(labelled) in (0, len(table.lines)):
        return table
    listed = ", ".join(map(str, table.lines[labelled[:5]])) + (", ..." if len(labelled) > 5 else "")
    warnings.warn(
        f"A total or mean is no product, and is left out: {table.name}, line {listed}.", stacklevel=6
    )
    return table.take(np.delete(np.arange(len(table.lines)), labelled))


def is_total(row: list[str]) -> bool:
    """By its first two cells that are not blank, since a row's number may come before its label."""
    labels = [cell for cell in row if cell][:2]
    return any(_TOTAL.fullmatch(label.strip()) for label in labels)


def ends_in_its_sums(columns: Mapping[str, np.ndarray]) -> bool:
    """Whatever that last row is called."""
    with np.errstate(all="ignore"):
        return len(columns["m"]) > 2 and all(
            np.isclose(np.nansum(columns[name][:-1]), columns[name][-1], rtol=1e-3 * (name == "time"), atol=0)
            for name in ("m", "n", "k", "time")
        )
