"""Marks each file in a process of its own, a file for each core, and stops a process when its time is up.

When a statement or an answer ends the process or outruns its time, the file is run again without that step.
"""

import json
import multiprocessing
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any
from unittest import mock

import joblib
import psutil

from gemmviz.course.marking.rows import Assignment, Row, error
from gemmviz.course.marking.submissions import Cell, Submission, by_student, read_cells
from gemmviz.course.marking.worker import STARTING_SECONDS, Stops, mark_cells

_MOST_AT_ONCE, _MOST_STOPS = 8, 12
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg", "PYTHONUTF8": "1",
    "PYTHONIOENCODING": "utf-8:replace", "CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0",
    "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": "1",
}  # fmt: skip
_INHERITED = re.compile(r"(LD_LIBRARY_|PYTHON)?PATH|PYTHON\w+|CUDA_HOME|LANG")  # others may hold secrets
# A fork starts with everything loaded, but only on Linux is it safe.
_CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


def mark_all(
    submissions: Sequence[Submission], assignment: Assignment, scratch: Path
) -> Generator[tuple[Submission, list[Row]], None, None]:
    """Each one's rows, as soon as they are ready. Closing the iterator ends every process."""
    _CONTEXT.set_forkserver_preload(["gemmviz.course.marking.preloaded"])
    ending, going_on = _CONTEXT.Pipe()
    threads = ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_AT_ONCE))
    inherited = {x: y for x, y in os.environ.items() if _INHERITED.fullmatch(x) or sys.platform != "linux"}
    work = by_student(submissions)
    with mock.patch.dict(os.environ, inherited | _ENVIRONMENT, clear=True), ending, threads, going_on:
        try:
            jobs = (_Job(each, work[each.student], assignment, scratch, ending) for each in submissions)
            begun = {threads.submit(job.rows): job.submission for job in jobs}
            yield from ((begun[done], done.result()) for done in as_completed(begun))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _Job:
    submission: Submission
    work: list[Submission]  # all of that student's
    assignment: Assignment
    scratch: Path
    ending: Any  # a pipe, whose other end closes when marking must end

    def rows(self) -> list[Row]:
        if self.submission.refusal:
            return [error("unreadable", self.submission.refusal)]
        try:
            cells = read_cells(self.submission.path)
        except (ValueError, OSError) as refusal:
            return [error("unreadable", str(refusal))]
        rows = self._rows_of(cells)
        as_run = sorted((cell for cell in cells if cell.turn), key=lambda cell: cell.turn)
        solved = "".join(cell.source for cell in cells if cell.says_solved)
        doubted = [row for row in rows if row["status"] != "passed" and row.get("function", "\0") in solved]
        if doubted and as_run != cells:
            passed = {row["function"]: row for row in self._rows_of(as_run) if row["status"] == "passed"}
            for row in (passed[row["function"]] for row in doubted if row["function"] in passed):
                row["warnings"] = f"{row.get('warnings', '')} saved-order".strip()
                rows = [row if each.get("function") == row["function"] else each for each in rows]
        return rows

    def _rows_of(self, cells: list[Cell]) -> list[Row]:
        stops: Stops = {}
        while True:
            step, outcome = self._run(cells, stops)
            if isinstance(outcome, list):
                return outcome
            if step in stops or len(stops) == _MOST_STOPS:
                return [error("crash", f"Too much of it could not be run. {outcome['message']}")]
            stops[step] = outcome

    def _copy_work(self, folder: Path) -> Path:
        """For the student's own modules and headers. Gives the copy of the file that is marked."""
        for each in (each for each in self.work if not each.path.is_symlink()):
            with suppress(OSError):
                (folder / each.own_name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(each.path, folder / each.own_name)
        return folder / self.submission.own_name

    def _run(self, cells: list[Cell], stops: Stops) -> tuple[int, list[Row] | Row]:
        """The last step that began, and the file's rows or the row of that step."""
        ours, theirs = _CONTEXT.Pipe()
        step, seconds = -1, STARTING_SECONDS
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder, ours:
            arguments = theirs, Path(folder), self._copy_work(Path(folder)), cells, self.assignment, stops
            child = _CONTEXT.Process(target=mark_cells, args=arguments)
            child.start()
            theirs.close()
            try:
                while ready := wait([ours, self.ending], seconds):
                    if self.ending in ready:
                        raise CancelledError
                    if isinstance(message := json.loads(ours.recv_bytes()), list):  # a pickle could run code
                        return step, message
                    step, seconds = step + 1, message
                return step, Row(status="timeout", message=f"It was stopped after {seconds:g} s (--timeout).")
            except (EOFError, OSError, ValueError):
                child.join(1)
                return step, error("crash", f"Python ended early, with status {child.exitcode}.")
            finally:
                _end_with_children(child.pid)
                child.join()


def _end_with_children(pid: int) -> None:
    family = [pid]
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # or it could start another child meanwhile
        family += [child.pid for child in root.children(recursive=True)]
    for member in family:
        with suppress(AttributeError, OSError):  # an orphan is still in its group, which Windows lacks
            os.killpg(member, signal.SIGKILL)
        with suppress(psutil.Error):
            psutil.Process(member).kill()
