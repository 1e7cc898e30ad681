"""Measuring on this machine's GPU, in a worker process that is replaced when a kernel kills it."""

import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from gemmviz.datasets.schema import config_fields
from gemmviz.gpu.case import Case, GpuFaultError, Meter
from gemmviz.problem import Row

HANG_SECONDS = 30.0  # a row has hung once it takes this long, plus HANG_CAPS times the time cap
HANG_CAPS = 5
OnBuilt = Callable[[int, int], None]


class OutOfTime(Exception):
    """The sweep's budget is spent."""


class LocalGpu:
    """A plain subprocess, since multiprocessing would run an unguarded script a second time."""

    count = 1

    def __init__(self, make_meter: Callable[[], Meter], deadline: float = math.inf) -> None:
        self._make_meter, self._deadline = make_meter, deadline
        self._process: subprocess.Popen[bytes] | None = None
        self._hashes: dict[Case, str] = {}  # of what the present process has built

    def open(self) -> tuple[Row, bool]:
        """The GPU's provenance, and whether another process is using it."""
        if self._process is None:
            paths = [str(path) for path in sys.path]
            program = f"import sys; sys.path[:] = {paths!r}; from gemmviz.sweeps.worker import serve; serve()"
            self._process = subprocess.Popen(
                [sys.executable, "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the sweep, and must not look like a crashed kernel
            )
            self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
            threading.Thread(target=_collect, args=(self._process.stdout, self._answers), daemon=True).start()
            self._send(self._make_meter)
            self._provenance, self._shared = self._receive()
        return self._provenance, self._shared

    def build(self, cases: Sequence[Case], on_built: OnBuilt = lambda done, total: None) -> list[str]:
        self.open()
        if new := [case for case in cases if case not in self._hashes]:
            self._send(("build", new, None))
            while isinstance(answer := self._receive(), tuple):  # its progress, and then the hashes
                on_built(*answer)
            self._hashes.update(zip(new, answer, strict=True))
        return [self._hashes[case] for case in cases]

    def measure(
        self, cases: Sequence[Case], time_cap: float, everywhere: Sequence[Case] = ()
    ) -> Iterator[Row]:
        """A row for each case. The worker gets them all at once, so that it never waits for us."""
        cases = [*everywhere, *cases]
        while cases:
            hashes = self.build(cases)
            self._send(("measure", cases, time_cap))
            measured = 0
            while measured < len(cases) and self._process is not None:
                try:
                    result = self._receive(HANG_SECONDS + HANG_CAPS * time_cap)
                except GpuFaultError as fault:
                    result = {"status": "failed", "reason": str(fault)}
                yield _row(cases[measured], hashes[measured], self._provenance | result)
                measured += 1
            cases = cases[measured:]

    def profile(self, cases: Sequence[Case]) -> list[Row]:
        self.build(cases)
        self._send(("profile", cases, None))
        return self._receive()

    def close(self) -> None:
        process, self._process, self._hashes = self._process, None, {}
        if process is None:
            return
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        with suppress(OSError):
            assert process.stdin
            process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # its context must go before the next one is counted
            process.wait(min(10.0, max(0.0, self._deadline - time.monotonic())))

    def _send(self, request: object) -> None:
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):  # the next answer says why
            pickle.dump(pickle.dumps(request), self._process.stdin)
            self._process.stdin.flush()

    def _receive(self, patience: float = math.inf) -> Any:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        try:
            answer = self._answers.get(timeout=min(patience, left, threading.TIMEOUT_MAX))
        except queue.Empty:
            if left <= patience:
                raise OutOfTime from None
            answer = GpuFaultError(f"The kernel hung: it gave no result in {patience:.0f} s.")
        if isinstance(answer, Exception):
            self.close()
            raise answer
        return answer


def _collect(pipe: IO[bytes], answers: "queue.SimpleQueue[Any]") -> None:
    with pipe, suppress(Exception):
        while True:
            answers.put(pickle.load(pipe))
    answers.put(GpuFaultError("The measuring process crashed."))


def _row(case: Case, kernel_hash: str, result: Row) -> Row:
    # A row shows that power was asked for by naming a method, if only "none".
    method = (result.get("power_method") or "none") if case.power else ""
    asked = {"experiment": case.experiment, "kernel_hash": kernel_hash, "power_method": method}
    return config_fields(case.config) | result | case.identity | asked
