"""Numbers as people write them: with either decimal mark, grouped digits and units."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from babel import Locale
from babel.numbers import parse_decimal
from numpy.typing import ArrayLike

from gemmviz.datasets.readers.table import Table

NAN = math.nan
_PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "μ": 1e-6, "micro": 1e-6, "n": 1e-9, "nano": 1e-9}
SECONDS = {
    prefix + name: scale
    for prefix, scale in _PREFIXES.items()
    for name in ("s", "sec", "secs", "second", "seconds")
}
WATTS = {"w": 1.0, "watt": 1.0, "watts": 1.0, "mw": 1e-3, "milliwatts": 1e-3, "kw": 1e3}
JOULES = {"j": 1.0, "joule": 1.0, "joules": 1.0, "mj": 1e-3, "uj": 1e-6, "μj": 1e-6, "kj": 1e3}
FLOPS = {"mflops": 1e6, "gflops": 1e9, "tflops": 1e12, "pflops": 1e15, "gops": 1e9, "tops": 1e12}
BYTES = {"b": 1.0, "bytes": 1.0, "kb": 1024.0, "kib": 1024.0}
UNITS = {"time": SECONDS, "power": WATTS, "energy": JOULES, "rate": FLOPS, "shared_bytes": BYTES}
_SIZES = ("m", "n", "k", "batch")
_BLANKS = {"", "-", "--", "–", "—", "?", "na", "n/a", "[n/a]", "#n/a", "n.a.", "nan", "none", "null", "\\n"}
_CELL = re.compile(r"([+-]?[\d.,][\d.,'’_ ]*(?:e[+-]?\d+)?)(?: ?(?:±|\+/-) ?[\d.,]+)? ?([a-zμ]*)", re.ASCII)
_PLAIN = re.compile(r"(\d+(?:([.,])(?:\d{4,}|\d\d?))?) ?([a-zA-Z]*)", re.ASCII)  # most cells: Babel is slow
_GROUPS = re.compile("['’_ ]")
_LOCALES = {".": (",", (Locale("en"), Locale("en", "IN"))), ",": (".", (Locale("de"),))}  # by decimal mark


def fold(text: str) -> str:
    """One spelling for letter cases, both micro signs, and every width of space and digit."""
    return unicodedata.normalize("NFKC", text).lower().replace("−", "-").strip()


def is_blank(cell: str) -> bool:
    return fold(cell) in _BLANKS


def _with_mark(digits: str, decimal: str) -> float:
    group, locales = _LOCALES[decimal]
    digits = _GROUPS.sub(group, digits)
    for locale in () if "e" in digits and group in digits else locales:
        with suppress(ValueError, ArithmeticError):
            return float(parse_decimal(digits, locale, strict=True))
    return NAN


def _parse(cell: str, units: Mapping[str, float]) -> tuple[float, float, float]:
    """The value if the decimal mark is a point, the value if it is a comma, and the scale of its unit."""
    if plain := _PLAIN.fullmatch(cell):
        digits, mark, unit = plain.groups()
        value = float(digits.replace(",", ".")) if not unit or unit.lower() in units else NAN
        return NAN if mark == "," else value, NAN if mark == "." else value, units.get(unit.lower(), NAN)
    match = _CELL.fullmatch(fold(cell[:100]).lstrip("'"))
    if match is None or (match[2] and match[2] not in units):
        return NAN, NAN, NAN
    digits = match[1].strip()
    return _with_mark(digits, "."), _with_mark(digits, ","), units.get(match[2], NAN)


def read_numbers(
    table: Table,
    columns: Sequence[str],
    decimal: str | None,
    scales: Mapping[str, ArrayLike] | None = None,
    lenient: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """These columns in SI units, NaN where blank. A row with any other text in them is unreadable.

    A `lenient` column with other text is set aside instead.
    `scales` holds the unit of cells that state none. Where it is NaN so are they, but a time is asked about.
    """
    parsed = {}
    for column in columns:
        codes, cells = table.distinct(column)
        units = UNITS.get(column, {})
        values = np.fromiter((_parse(cell, units) for (cell,) in cells), (float, 3), len(cells))
        wrong = ~np.isfinite(values[:, :2]).any(axis=1)
        values[wrong] = NAN
        wrong[wrong] = [not is_blank(cells[index][0]) for index in np.flatnonzero(wrong)]
        if column in lenient and wrong.any():
            table.set_aside(column)
            values[:] = NAN
        else:
            table.reject(wrong[codes], "unreadable", partial(table.describe, column))
        parsed[column] = values[codes].T
    use_comma = (decimal or _decimal_mark(table, parsed)) == ","
    numbers = {}
    for column, (point, comma, scale) in parsed.items():
        value = np.where(np.isnan(point) | (use_comma & ~np.isnan(comma)), comma, point)
        scale = np.where(np.isnan(scale), (scales or {}).get(column, 1.0), scale)
        bare = np.flatnonzero(np.isnan(scale) & ~np.isnan(value) & (table.status == "ok"))
        if bare.size and column == "time":
            raise ValueError(
                f"{table.name}, line {table.lines[bare[0]]}: {table.describe(column, bare[0])}, "
                'with no unit: put it in the header, or pass unit="s", "ms", "us" or "ns" (for a speed, '
                '"gflops" or "tflops").'
            )
        with np.errstate(over="ignore"):
            numbers[column] = value * scale
    return numbers


def _decimal_mark(table: Table, parsed: Mapping[str, np.ndarray]) -> str:
    """What the cells that can be read only one way say of those, such as 1,024, that can be read in two."""
    marks, marks_of_sizes, doubtful = set(), set(), []
    sound = table.status == "ok"
    for column, (point, comma, _) in parsed.items():
        as_point, as_comma = ~np.isnan(point) & sound, ~np.isnan(comma) & sound
        marks |= {
            mark for mark, rows in ((".", as_point & ~as_comma), (",", as_comma & ~as_point)) if rows.any()
        }
        both = as_point & as_comma & (point != comma)
        if column in _SIZES:  # which are whole, and never 1,000 for 1 between commas
            for mark, own, other in ((".", point, comma), (",", comma, point)):
                no_size = (other != np.floor(other)) | (mark == "." and table.delimiter == ",")
                marks_of_sizes |= {mark} if (both & (own > other) & no_size).any() else set()
        # Only where semicolons hint at a decimal comma is a time of 1.024 in doubt.
        if column not in _SIZES and table.delimiter != ";":
            doubtful += [(column, row) for row in np.flatnonzero(both & (abs(point) > abs(comma)))[:1]]
        else:
            doubtful += [(column, row) for row in np.flatnonzero(both)[:1]]
    if len(marks := marks or marks_of_sizes) == 1:
        return marks.pop()
    if doubtful:
        column, row = doubtful[0]
        raise ValueError(
            f"{table.name}, line {table.lines[row]}: {table.describe(column, row)}, "
            'which has either decimals or thousands: pass decimal="." or decimal=",".'
        )
    return "."
