"""The process that owns the GPU. A faulting kernel ruins its CUDA context, so it must be replaceable.

Requests come pickled on stdin, and answers go pickled to stdout. An error is the last answer.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from gemmviz.gpu.availability import require_gpu
from gemmviz.gpu.case import Case, GpuFaultError, Meter
from gemmviz.problem import Row

SHARING_CHECK_PERIOD = 1.0


def gpu_meter() -> Meter:
    """Called in the worker, so that only it imports CUDA."""
    require_gpu()
    from gemmviz.gpu.meter import GpuMeter

    return GpuMeter()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what kernels and compilers print must not mix with the answers
    source = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()

    def send(answer: object) -> None:
        answers.write(pickle.dumps(answer))
        answers.flush()

    try:
        meter: Meter = pickle.loads(requests.get())()
        send((meter.provenance(), meter.is_shared()))
        while True:
            task, cases, time_cap = pickle.loads(requests.get())
            if task == "profile":
                send(meter.profile(cases))
            elif task == "build":
                send(meter.build(cases, lambda done, total: send((done, total))))
            else:
                _measure(meter, cases, time_cap, send)
    except BrokenPipeError:
        _end()
    except ValueError as error:
        send(error)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        send(GpuFaultError(f"{type(error).__name__}: {error}"))
    _end()


def _listen(source: BinaryIO, requests: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            requests.put(pickle.load(source))
    finally:  # the sweep has gone, perhaps by kill -9
        _end()


def _end() -> None:
    """At once, with any compilers: cleaning up a broken context can hang."""
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _measure(meter: Meter, cases: Sequence[Case], time_cap: float, send: Callable[[Row], None]) -> None:
    shared, checked = meter.is_shared(), time.monotonic()
    for case in cases:
        try:
            row = meter.measure(case, time_cap)
        except GpuFaultError:
            raise
        except Exception as error:
            row = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        was_shared = shared
        if time.monotonic() - checked > SHARING_CHECK_PERIOD:
            shared, checked = meter.is_shared(), time.monotonic()
        if shared or was_shared:
            row["flags"] = f"{row.get('flags', '')},shared-gpu".lstrip(",")
        send(row)
