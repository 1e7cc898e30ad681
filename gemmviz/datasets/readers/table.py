"""What a reader works on: columns of text, with each row's line and what is wrong with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gemmviz.devices import Device

MAX_ROWS = 2_000_000
UNREAD = "?"  # starts the key of a column whose meaning is not known; its title follows


@dataclass(frozen=True)
class Hints:
    """What the user says of a file, where it does not say so itself."""

    gpu: str | Device | None = None
    unit: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    decimal: str | None = None
    time_column: str | None = None


def check_row_count(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise ValueError(f"{name} has more than {MAX_ROWS:,} rows: split it.")


def repeated(text: str, count: int) -> np.ndarray:
    return np.array([text], object).repeat(count)


class Table:
    def __init__(
        self,
        name: str,
        cells: Mapping[str, ArrayLike],
        lines: Sequence[int] | np.ndarray,
        delimiter: str = ",",
        titles: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.lines, self.delimiter = name, np.asarray(lines, int), delimiter
        self.titles = dict(titles or {})  # of the columns, as the file has them
        self.cells = {column: np.asarray(values, object) for column, values in cells.items()}
        self.status, self.reason = repeated("ok", len(lines)), repeated("", len(lines))

    @classmethod
    def from_records(cls, name: str, columns: Sequence[str], records: Sequence[Sequence[object]]) -> "Table":
        """Each record is a line number, and then the cells."""
        check_row_count(name, len(records))
        grid = np.array(records, object).reshape(len(records), len(columns) + 1)
        return cls(name, dict(zip(columns, grid.T[1:], strict=True)), grid[:, 0].tolist())

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        """One after another. A column that a part lacks is blank there."""
        titles = {column: title for part in parts for column, title in part.titles.items()}
        cells = {
            column: np.concatenate([part.cells.get(column, repeated("", len(part.lines))) for part in parts])
            for column in dict.fromkeys(column for part in parts for column in part.cells)
        }
        lines, status, reason = (
            np.concatenate([vars(p)[name] for p in parts]) for name in ("lines", "status", "reason")
        )
        table = cls(parts[0].name, cells, lines, parts[0].delimiter, titles)
        table.status, table.reason = status, reason
        return table

    def take(self, rows: np.ndarray | slice) -> "Table":
        cells = {column: values[rows] for column, values in self.cells.items()}
        table = Table(self.name, cells, self.lines[rows], self.delimiter, self.titles)
        table.status, table.reason = self.status[rows], self.reason[rows]
        return table

    def unread(self) -> list[str]:
        return [column for column in self.cells if column.startswith(UNREAD)]

    def rename(self, column: str, name: str) -> None:
        self.cells = {name if key == column else key: values for key, values in self.cells.items()}
        self.titles = {name if key == column else key: title for key, title in self.titles.items()}

    def set_aside(self, *columns: str) -> None:
        for column in self.cells.keys() & columns:
            self.rename(column, f"{UNREAD}{self.titles[column]}")

    def distinct(self, *columns: str) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Each row's place among the distinct combinations of these cells. A missing column is blank."""
        codes = np.zeros(len(self.lines), np.int64)
        arrays = [self.cells.get(column, repeated("", len(codes))) for column in columns]
        for array in arrays:
            own, labels = pd.factorize(array)
            codes = pd.factorize(codes * len(labels) + own)[0]
        first = np.unique(codes, return_index=True)[1]
        return codes, list(zip(*(map(str.strip, array[first]) for array in arrays), strict=True))

    def map(self, function: Callable[..., object], *columns: str) -> np.ndarray:
        codes, combinations = self.distinct(*columns)
        return np.fromiter((function(*cells) for cells in combinations), object, len(combinations))[codes]

    def text(self, column: str) -> np.ndarray:
        return self.map(str, column)

    def reject(self, rows: Sequence[int] | np.ndarray, status: str, why: str | Callable[[int], str]) -> None:
        """Gives these rows a status, unless they are already rejected."""
        chosen = np.arange(len(self.lines))[rows]
        for row in chosen[self.status[chosen] == "ok"].tolist():
            self.status[row] = status
            self.reason[row] = f"line {self.lines[row]}: {why if isinstance(why, str) else why(row)}"

    def describe(self, column: str, row: int, instead: str = "") -> str:
        return f"{column} is {self.cells[column][row].strip()[:40]!r}" + (
            f", not {instead}" if instead else ""
        )
