"""A dataset that grows a row at a time, and loses no row to an interrupt, a kill or a full disk."""

import json
import os
import sys
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import filelock
import xarray as xr

from gemmviz.datasets.files import PathLike, writable_path
from gemmviz.datasets.schema import FORMAT_1, VARIABLES, from_rows, upgraded
from gemmviz.datasets.storage import read_dataset, write_dataset

SYNC_PERIOD = 5.0  # a killed process loses nothing, and a power cut at most this many seconds


class Journal:
    """New rows go to PATH.journal, one JSON line each, until `fold` moves them into the dataset at PATH.

    The journal's first line is a random id. The dataset records the id that it last took in, so that a
    kill between saving the one and deleting the other doubles no row.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lines = path, Path(f"{path}.journal")
        self.runs = read_dataset(path, path) if path.exists() else from_rows([])
        if missing := [name for name in VARIABLES if name in FORMAT_1 and name not in self.runs]:
            raise ValueError(
                f"{path} has no variable {missing[0]!r}, so no sweep wrote it: give another path."
            )
        stored, self.runs = self.runs, upgraded(self.runs)
        if renamed := sorted(map(str, self.runs.variables.keys() - stored.variables.keys())):
            message = f"gemmviz now uses a name that you did in {path}: yours becomes {', '.join(renamed)}."
            warnings.warn(message, stacklevel=2)
        self._file: FileIO | None = None
        self._synced = time.monotonic()
        self.fold()

    def append(self, row: Mapping[str, str | float]) -> None:
        line = json.dumps(row, default=lambda number: number.item()) + "\n"
        if self._file is None:
            self._file = FileIO(self._lines, "w")
            line = f"{uuid.uuid4().hex}\n{line}"
        unwritten = line.encode()
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        if time.monotonic() - self._synced > SYNC_PERIOD:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def fold(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
        if not self._lines.exists():
            return
        rows = []
        with self._lines.open(errors="replace") as lines:
            identity = lines.readline().strip()
            for line in lines:
                with suppress(ValueError):  # a torn line is no row, and its case is measured again
                    rows.append(json.loads(line))
        if rows and identity != self.runs.attrs.get("journal"):
            old = self.runs.drop_vars("run", errors="ignore")  # an index, from pandas say, that new rows lack
            joined = xr.concat([old, from_rows(rows)], "run", data_vars="minimal")
            self.rewrite(joined.assign_attrs(journal=identity))
        self._lines.unlink()

    def rewrite(self, runs: xr.Dataset) -> None:
        write_dataset(runs, self.path)
        self.runs = runs


@contextmanager
def open_journal(path: PathLike) -> Iterator[Journal]:
    """The only writer of this path. However the block ends, its rows are saved if the disk allows."""
    target = writable_path(path)
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"Another sweep is writing {path}: wait for it, or give another path.") from None
    except (OSError, NotImplementedError) as error:
        if not os.access(target.parent, os.W_OK):
            raise ValueError(f"The folder {target.parent} cannot be written: give another path.") from None
        message = (
            f"{target.parent} has no file locks ({error}): see that no other sweep writes {target.name}."
        )
        warnings.warn(message, stacklevel=3)
    try:
        journal = Journal(target)
        try:
            yield journal
        finally:
            journal.fold()
    finally:
        if sys.platform != "win32":  # while still held: filelock retries a lock on a deleted file
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
