"""The rows that a spreadsheet's user adds below the measurements."""

import re
import warnings
from collections.abc import Mapping
from itertools import islice

import numpy as np

from gemmviz.datasets.readers.table import Table

_SUMMARY = re.compile(
    r"[*_]*(?:grand |sub-? ?|geo-? ?|geometric )?(?:(?P<mean>mean|average|avg|median)|"
    r"totals?|totale|sum|summe|gesamt|overall|std\.? ?(?:dev)?|min|max)(?: time)?\W*",
    re.IGNORECASE,
)


def summary_kind(row: list[str]) -> str | None:
    """By its first two cells that are not blank, since a row's number may come before its label."""
    for label in islice(filter(None, row), 2):
        if match := not label.isdigit() and _SUMMARY.fullmatch(label.strip()):
            return "mean" if match["mean"] else "total"
    return None


def without_summaries(table: Table, kinds: Mapping[int, str]) -> Table:
    """`kinds` is by row. In a table of nothing but statistics, the means are the measurements."""
    only_these = len(kinds) == len(table.lines)
    rows = [row for row, kind in kinds.items() if not (only_these and kind == "mean")]
    if len(rows) in (0, len(table.lines)):
        return table
    listed = ", ".join(map(str, table.lines[rows[:5]])) + (", ..." if len(rows) > 5 else "")
    message = f"A total or other statistic is no product, and is left out: {table.name}, line {listed}."
    warnings.warn(message, stacklevel=6)
    return table.take(np.delete(np.arange(len(table.lines)), rows))


def ends_in_its_sums(columns: Mapping[str, np.ndarray]) -> bool:
    """Whatever that last row is called."""
    with np.errstate(all="ignore"):
        return len(columns["m"]) > 2 and all(
            np.isclose(np.nansum(columns[name][:-1]), columns[name][-1], rtol=1e-3 * (name == "time"), atol=0)
            for name in ("m", "n", "k", "time")
        )
