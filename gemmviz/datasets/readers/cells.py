"""Delimited text as columns of cells, whatever its separator and whatever stands above its header."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter

import numpy as np

from gemmviz.datasets.readers.headers import unit_in
from gemmviz.datasets.readers.numbers import UNITS
from gemmviz.datasets.readers.source import Source
from gemmviz.datasets.readers.table import UNREAD, Table, check_row_count
from gemmviz.datasets.readers.totals import summary_kind, without_summaries

_WIDE = "  "  # two spaces or more, so that a cell may hold one
DELIMITERS = (",", ";", "\t", "|", _WIDE, " ")
HEADER_LINES = 200  # how far down a header is looked for
_LONGEST_HEADER = 10_000
# Between aligned columns, but not before a unit.
_SPACES = re.compile(r" (?![(\[]|(?:[nuµμm]?s|m?W|[Ss]ize)(?: |$))")
_COMMENT = re.compile(r"#(?!\d|[A-Z/0]+[!?]|N/A)|```")  # but no row number, and no spreadsheet's error
# Gives each cell of a header the name of its column ("" to leave it out), or [] for a row that is no header.
Namer = Callable[[Sequence[str]], list[str]]


def by_name(required: Iterable[str], optional: Iterable[str] | None = ()) -> Namer:
    """For columns with fixed names, in any case and order. None keeps every other column."""
    needed = set(required)
    kept = None if optional is None else needed | set(optional)

    def name(row: Sequence[str]) -> list[str]:
        names = [" ".join(cell.lower().split()) for cell in row]
        return [n if kept is None or n in kept else "" for n in names] if needed <= set(names) else []

    return name


def find_header(source: Source, namer: Namer) -> tuple[int, str, list[str]] | None:
    """The line number, delimiter and cells of the line that names the most columns."""
    best, most = None, (False, False, 0)
    for number, line in enumerate(islice(source.lines(), HEADER_LINES), 1):
        if best and most[0] and _is_data(line, best[1], len(best[2])):
            break
        for delimiter in DELIMITERS if len(line) < _LONGEST_HEADER else ():
            row = next(_split([line.lstrip("#")], delimiter))[1]
            names = set(namer(row)) - {""}
            # The words of a title can name columns too, but it has only single spaces between them.
            merit = ({"m", "n", "k"} <= names or "shape" in names, delimiter != " ", len(names))
            if names and merit > most:
                best, most = (number, delimiter, row), merit
        if best and most[0] and number > best[0] + 10:
            break
    return best


def _is_data(line: str, delimiter: str, width: int) -> bool:
    cells = next(_split([line[:_LONGEST_HEADER]], delimiter))[1]
    return len(cells) >= width and sum(cell[:1].isdigit() for cell in cells) >= min(width, 3)


def has_header(source: Source, namer: Namer) -> bool:
    return find_header(source, namer) is not None


def _split(lines: Iterable[str], delimiter: str, width: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line. Spaces part it in whichever way gives `width` cells."""
    if delimiter in (" ", _WIDE):
        for number, line in enumerate(lines, 1):
            row = [cell.strip() for cell in line.strip().split(_WIDE) if cell]
            if len(row) != width and (width or delimiter == " "):
                row = _SPACES.split(" ".join(line.split()))
            yield number, [cell.strip('"') for cell in row]
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            if reader.line_num > number and any(_holds_rows(cell, delimiter, width) for cell in row):
                raise csv.Error
            yield number, row
            number = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"Line {number} has an unclosed quote or an endless cell: correct it.") from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether an unclosed quote has swallowed the rows below it."""
    rows = [line.split(delimiter) for line in cell.splitlines()[1:]]
    return any(len(row) >= width or sum(part.strip().isdigit() for part in row) > 2 for row in rows)


def read_cells(source: Source, namer: Namer, *, typed: bool = False) -> Table:
    """The rows below the header. Blank rows, comments and totals are left out; a new header is followed.

    A row with the wrong number of cells is unreadable. A `typed` table may have short rows, and keeps the
    columns that have no name.
    """
    header = find_header(source, namer)
    if header is None:
        raise ValueError(f"{source.name} has no header in its first {HEADER_LINES} lines: add one.")
    start, delimiter, row = header
    check_row_count(source.name, source.line_count - start)
    spaced = delimiter in (" ", _WIDE)  # and spaces do not show which cell is missing
    titles = _titles(source.name, row, namer, typed)
    essential = {"m", "n", "k", "shape"}.intersection(titles) or {*namer(row)} - {""}  # in any later header
    flat: list[str] = []
    numbers: list[int] = []
    summaries: dict[int, str] = {}
    misfits: dict[int, str] = {}
    seen: dict[str, str] = {}  # equal cells share one string, which keeps a million rows small

    def layout(row: list[str]) -> tuple[int, Callable[[list[str]], tuple[str, ...]], int]:
        own = _titles(source.name, row, namer, typed)
        if typed:
            _refuse_other_meanings(source.name, titles, own)
        names, width = _keys(row, namer, typed), _width(row)
        positions = [names.index(name) if name in names else width for name in titles]
        return width, itemgetter(*positions, width), names.index("m") if "m" in names else positions[0]

    width, pick, probe = layout(row)
    below = ("\n" if number <= start else line for number, line in enumerate(source.lines(), 1))
    for number, row in _split(below, delimiter, width):
        if not (len(row) > probe and row[probe].isdigit() and row[0][:1] != "#"):
            text = " ".join(row).strip()
            if not text.strip("-=:+_ ") or _COMMENT.match(text):
                continue
            if len(row) < _LONGEST_HEADER and not any(map(str.isdigit, row)) and essential <= set(namer(row)):
                width, pick, probe = layout(row)
                continue
        if spaced and len(row) == width + 1 and row[0] == str(len(numbers)):  # as pandas prints a table
            del row[0]
        if kind := summary_kind(row):
            summaries[len(numbers)] = kind
        if len(row) != width:
            if "".join(row[width:]).strip() or (len(row) < width and (spaced or not typed)):
                misfits[len(numbers)] = f"it has {len(row)} cells, and the header {width}"
            row = row[:width] + [""] * (width - len(row))
        row.append("")  # stands for a column that this header lacks
        cells = pick(row)
        flat.extend(map(seen.setdefault, cells, cells))
        numbers.append(number)
    grid = np.array(flat, object).reshape(len(numbers), len(titles) + 1)
    table = Table(source.name, dict(zip(titles, grid.T, strict=False)), numbers, delimiter, titles)
    table.reject(list(misfits), "unreadable", misfits.__getitem__)
    return without_summaries(table, summaries)


def _width(header: Sequence[str]) -> int:
    return max(position for position, cell in enumerate(header) if cell.strip()) + 1


def _keys(header: Sequence[str], namer: Namer, typed: bool) -> list[str]:
    named = zip(header[: _width(header)], namer(header), strict=False)
    return [name or (f"{UNREAD}{cell.strip()}" if typed else "") for cell, name in named]


def _titles(name: str, header: Sequence[str], namer: Namer, typed: bool) -> dict[str, str]:
    titles: dict[str, str] = {}
    for cell, key in zip(header, _keys(header, namer, typed), strict=False):
        if key in titles and not key.startswith(UNREAD):
            raise ValueError(f"{name} has two columns for {key}: remove or rename one.")
        if key:
            titles.setdefault(key, cell.strip())
    return titles


def _refuse_other_meanings(name: str, first: Mapping[str, str], later: Mapping[str, str]) -> None:
    """A header further down may reorder the columns, but the first one says what every row holds."""
    for key, title in later.items():
        if key not in first and not key.startswith(UNREAD):
            raise ValueError(f"Only a later header of {name} has the column {title!r}: split the file there.")
        if key in UNITS and unit_in(title, key) != unit_in(first[key], key):
            raise ValueError(f"{name} has headers with different units for {key}: split it there.")
