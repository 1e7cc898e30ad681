"""Finds the submissions in a folder, and marks each in a process of its own, with a time limit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import joblib

from gemmviz.course.rows import Launch, Row

COLUMNS = ["file", *Row.__annotations__]
SUFFIXES = (".py", ".ipynb")
_MAX_PROCESSES = 8
_NOT_SUBMITTED = ("__pycache__", "__MACOSX", "site-packages")


def find_files(place: Path) -> list[Path]:
    """Every file in the folder and below it, but for what editors and archivers leave there."""
    if not place.exists():
        raise ValueError(f"{place} does not exist: name a folder of .py or .ipynb files.")
    if not place.is_dir():
        return [place]
    return sorted(
        path
        for path in place.rglob("*")
        if path.is_file()
        and not any(part.startswith(".") or part in _NOT_SUBMITTED for part in path.relative_to(place).parts)
    )


def mark_files(
    paths: Sequence[Path], names: list[str], launch: Launch, seconds: float
) -> Generator[list[Row], None, None]:
    """Each file's rows, in order. Closing the iterator ends the processes that are still running."""
    cores = joblib.cpu_count()
    pool, stop = ThreadPoolExecutor(min(cores, _MAX_PROCESSES)), Event()
    try:
        yield from pool.map(lambda path: _mark_file(path, names, launch, seconds, stop), paths)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _mark_file(path: Path, names: list[str], launch: Launch, seconds: float, stop: Event) -> list[Row]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        results = Path(scratch) / ".results"
        results.touch()
        job = {"path": str(path.absolute()), "results": str(results), "names": names, "launch": launch}
        status = _run(json.dumps(job), scratch, seconds, stop)
        rows: dict[str, Row] = {}
        with suppress(OSError, ValueError):  # a killed process can leave half a line
            for line in results.read_text(encoding="utf-8").splitlines():
                row = json.loads(line)
                rows[row.get("function", "")] = row
    cut_short: Row
    if status is None:
        cut_short = {"status": "timeout", "message": f"The file was stopped after {seconds:g} s (--timeout)."}
    else:
        cut_short = {
            "status": "error",
            "kind": "crash",
            "message": f"Python ended early, with status {status}.",
        }
    return [row if "status" in row else row | cut_short for row in rows.values() or [Row()]]


def _run(job: str, folder: str, seconds: float, stop: Event) -> int | None:
    """The exit status, or None if the process had to be killed."""
    process = subprocess.Popen(
        [sys.executable, "-B", "-P", "-m", "gemmviz.course.marking", job],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    deadline = time.monotonic() + seconds
    while (status := process.poll()) is None and time.monotonic() < deadline and not stop.wait(0.02):
        pass
    if hasattr(os, "killpg"):  # and whatever it has started
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    return status
