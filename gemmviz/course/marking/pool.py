"""Shares the submissions out among workers, one for each core."""

import json
import os
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import joblib

from gemmviz.course.marking.processes import end_with_children
from gemmviz.course.marking.rows import Assignment, Row, error
from gemmviz.course.marking.submissions import Submission

_MOST_WORKERS = 8
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg", "PYTHONUTF8": "1",
    "PYTHONIOENCODING": "utf-8:replace", "CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0",
}  # fmt: skip


class _Worker:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.is_ended = scratch, False
        self.process = self._start()

    def _start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [sys.executable, "-B", "-P", "-m", "gemmviz.course.marking.worker"],
            cwd=self.scratch,
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def mark(self, path: Path, assignment: Assignment) -> list[Row]:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError, ValueError):
            print(json.dumps([str(path.absolute()), assignment]), file=self.process.stdin, flush=True)
            return list(json.loads(self.process.stdout.readline()))
        if not self.is_ended:
            end_with_children(self.process.pid)
            self.close()
            self.process = self._start()
        return [error("crash", "The process that was marking it ended early.")]

    def end(self) -> None:
        self.is_ended = True
        end_with_children(self.process.pid)

    def close(self) -> None:
        with suppress(OSError), self.process:
            pass


def mark_all(
    submissions: Sequence[Submission], assignment: Assignment, scratch: Path
) -> Generator[tuple[Submission, list[Row]], None, None]:
    """Each one's rows, as soon as they are ready. Closing the iterator ends every process."""
    yield from ((each, [error("unreadable", each.refusal)]) for each in submissions if each.refusal)
    code = [each for each in submissions if not each.refusal]
    workers = [_Worker(scratch) for _ in range(min(joblib.cpu_count(), _MOST_WORKERS, len(code)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def mark(submission: Submission) -> tuple[Submission, list[Row]]:
        worker = idle.get()
        try:
            return submission, worker.mark(submission.path, assignment)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers) or 1)
    try:
        yield from (done.result() for done in as_completed([threads.submit(mark, each) for each in code]))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.end()
        threads.shutdown()
        for worker in workers:
            worker.close()
