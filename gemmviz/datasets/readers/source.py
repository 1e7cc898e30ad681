"""Any file as UTF-8 text: unzipped, decoded, or taken out of a workbook, within a limit on its size."""

import csv
import gzip
import io
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from gemmviz.datasets.files import PathLike
from gemmviz.datasets.text import decode

MAX_BYTES = 512 * 2**20
MAX_WORKBOOK_BYTES = 64 * 2**20  # unzipped; a workbook reads far more slowly than text
MAX_LINES = 20_000_000
_HEAD_BYTES = 256 * 1024
_SHEET_ROWS = 2**20  # Excel's own limit
_NOT_CONTENT = re.compile(r"\x1b\[[\d;]*m|\ufeff")  # colours, and the byte-order marks of joined files


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes

    def lines(self) -> IO[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8")

    @cached_property
    def line_count(self) -> int:
        return max(self.data.count(b"\n"), self.data.count(b"\r"))

    @property
    def head(self) -> str:
        return self.data[:_HEAD_BYTES].decode(errors="ignore")


def open_source(path: PathLike, sheet: str | None = None) -> Source:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"A file's path is needed, not {type(path).__name__}: save the table as CSV first.")
    file = Path(path).expanduser()
    if not file.exists() or file.is_dir():
        raise ValueError(f"There is no file {path}: check its path.")
    name = file.name.encode(errors="replace").decode()
    if file.stat().st_size > MAX_BYTES:
        raise _too_large(name, MAX_BYTES)
    with file.open("rb") as stream:
        data = _within_limit(stream, name)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        except (OSError, EOFError, zlib.error):
            raise ValueError(f"{name} is a truncated or damaged gzip file: restore it from a copy.") from None
    if data.startswith(b"\x89HDF"):
        raise ValueError(f"{name} is netCDF or HDF5: if gemmviz saved it, use gemmviz.load.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{name} is an old or encrypted Excel workbook: save it as xlsx or CSV.")
    if data.startswith((b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")) or data[257:262] == b"ustar":
        raise ValueError(f"{name} is an archive: unpack it, and read the file that it holds.")
    text = _sheet_as_csv(data, name, sheet) if data.startswith(b"PK\x03\x04") else decode(data)
    text = _NOT_CONTENT.sub("", text).rstrip("\0\x1a")
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise ValueError(f"{name} is not text, since line {line} has a zero byte: save it as CSV or xlsx.")
    source = Source(name, text.encode())
    if source.line_count > MAX_LINES:
        raise ValueError(f"{name} has more than {MAX_LINES:,} lines: split it.")
    return source


def _too_large(name: str, limit: int) -> ValueError:
    remedy = "split it" if limit == MAX_BYTES else "save it as CSV"
    return ValueError(f"{name} holds more than {limit / 2**20:.0f} MiB, uncompressed: {remedy}.")


def _within_limit(stream: io.BufferedIOBase, name: str) -> bytes:
    contents = io.BytesIO()
    while piece := stream.read(2**20):
        if contents.write(piece) and contents.tell() > MAX_BYTES:
            raise _too_large(name, MAX_BYTES)
    return contents.getvalue()


def _sheet_as_csv(data: bytes, name: str, wanted: str | None) -> str:
    try:
        unzipped = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        sheets = dict(_sheets(data)) if unzipped <= MAX_WORKBOOK_BYTES else None
    except OverflowError:
        sheets = None
    except Exception as error:  # openpyxl reports damage through many types
        raise ValueError(f"{name} is not a whole xlsx workbook: unzip it, or save it as CSV.") from error
    if sheets is None:
        raise _too_large(name, MAX_WORKBOOK_BYTES)
    tables = [title for title, text in sheets.items() if re.search(r"\d,+\d", text)]  # not a page of notes
    tables = tables or list(sheets)[:1]
    if wanted is None and len(tables) <= 1:
        return sheets[tables[0]] if tables else ""
    if wanted not in sheets:
        raise ValueError(f"{name} has the sheets {', '.join(map(repr, sheets))}: choose one with sheet=.")
    return sheets[wanted]


def _sheets(data: bytes) -> Iterator[tuple[str, str]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # a writer may state them wrongly
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                writer.writerow(map(_cell_text, row))
                if text.tell() > MAX_WORKBOOK_BYTES or number > _SHEET_ROWS:
                    raise OverflowError
            yield sheet.title, text.getvalue()


def _cell_text(value: object) -> str:
    if isinstance(value, float):  # with an exponent, 1.024 cannot be taken for a thousand and twenty-four
        return str(int(value)) if value.is_integer() else f"{value:.16e}"
    return "" if value is None else " ".join(str(value).splitlines())
