"""Measuring on many GPUs through Dask. Each Dask worker has one GPU, and drives it as a local sweep would."""

import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from gemmviz.gpu.case import Case, Meter
from gemmviz.gpu.extras import install_advice
from gemmviz.problem import Row
from gemmviz.sweeps.local import LocalGpu, OnBuilt, OutOfTime

if TYPE_CHECKING:
    from distributed import Client, Future

Task = tuple[str, tuple[object, ...], str | None]  # a method of LocalGpu, its arguments, and the worker
BATCH = 16  # cases a task: enough to hide Dask's milliseconds, and little to lose with a worker
WORKER_WAIT = 60.0

_lock = threading.Lock()  # a Dask worker may have many threads, but it has one GPU
_open: dict[str, LocalGpu] = {}  # in a Dask worker, by sweep


class ClusterGpus:
    """The same calls as LocalGpu, over a `distributed` client or a scheduler's address."""

    def __init__(
        self, client: "Client | str", make_meter: Callable[[], Meter], deadline: float = math.inf
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError(f"Sweeping on a cluster needs Dask: {install_advice('dask')}.") from None
        self._owns_client = isinstance(client, str)
        if not self._owns_client and not isinstance(client, distributed.Client):
            raise ValueError(f"client must be a distributed.Client or a scheduler's address, not {client!r}.")
        self._client = distributed.Client(client, set_as_default=False) if isinstance(client, str) else client
        self._answered = threading.Event()  # `distributed.wait` needs a default client, and ours is none
        self._make_meter, self._deadline, self._sweep = make_meter, deadline, uuid.uuid4().hex
        self._running: set[Future] = set()
        self.count = 0

    def open(self) -> tuple[Row, bool]:
        answers = list(self._results([("open", (), worker) for worker in self._workers()]))
        provenances = [provenance for provenance, _ in answers]
        self.count = len(answers)
        models = sorted({provenance["gpu"] for provenance in provenances})
        if len(models) > 1:
            raise ValueError(
                f"The workers have different GPUs ({', '.join(models)}): sweep each model apart."
            )
        boards = [provenance["board"] for provenance in provenances if provenance.get("board")]
        if len(set(boards)) < len(boards):
            raise ValueError("Two Dask workers share a GPU: start each with its own CUDA_VISIBLE_DEVICES.")
        self._model = models[0]
        return provenances[0], any(shared for _, shared in answers)

    def build(self, cases: Sequence[Case], on_built: OnBuilt) -> list[str]:
        workers, hashes = self._workers(), []
        for built in self._results([("build", (cases,), worker) for worker in workers]):
            hashes.append(built)
            on_built(len(hashes), len(workers))
        if any(built != hashes[0] for built in hashes):
            raise ValueError("The workers compile different kernels: install the same packages on each.")
        return hashes[0]

    def measure(
        self, cases: Sequence[Case], time_cap: float, everywhere: Sequence[Case] = ()
    ) -> Iterator[Row]:
        tasks: list[Task] = [("measure", (everywhere, time_cap), worker) for worker in self._workers()]
        size = max(1, min(BATCH, len(cases) // self.count))
        tasks += [("measure", (cases[i : i + size], time_cap), None) for i in range(0, len(cases), size)]
        for rows in self._results(tasks):
            if rows and rows[0]["gpu"] != self._model:
                raise ValueError(
                    f"A worker with a {rows[0]['gpu']} joined a sweep of {self._model}: stop it."
                )
            yield from rows

    def profile(self, cases: Sequence[Case]) -> list[Row]:
        (rows,) = self._results([("profile", (cases,), None)])
        return list(rows)

    def close(self) -> None:
        with suppress(OSError):  # the scheduler may be why the sweep ended
            self._client.cancel(list(self._running))
            self._client.run(_release, self._sweep, on_error="ignore")
        if self._owns_client:
            self._client.close()

    def _workers(self) -> list[str]:
        give_up = time.monotonic() + WORKER_WAIT
        while not (workers := list(self._client.nthreads())):
            if time.monotonic() > self._deadline:
                raise OutOfTime
            if time.monotonic() > give_up:
                raise ValueError("The Dask cluster has no workers: start one for each GPU, and sweep again.")
            time.sleep(0.1)
        return workers

    def _results(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """In order of completion. Dask runs the tasks of a dead worker again elsewhere."""
        waiting, meant_for = deque(tasks), {}
        while waiting or self._running:
            workers = self._workers()
            while waiting and len(self._running) < 2 * len(workers):
                method, arguments, worker = waiting.popleft()
                call = partial(_call, self._sweep, self._make_meter, method, arguments)
                future = self._client.submit(call, key=f"gemmviz-{uuid.uuid4().hex}", workers=worker)
                future.add_done_callback(lambda _: self._answered.set())
                self._running.add(future)
                meant_for[future.key] = worker
            left = self._deadline - time.monotonic()
            if left <= 0:
                raise OutOfTime
            self._answered.wait(min(1.0, left))
            self._answered.clear()
            for future in list(self._running):
                if future.done():
                    with suppress(TimeoutError):  # the result went with its worker, and is being made again
                        result = future.result(timeout=1.0)
                        self._running.remove(future)
                        yield result
                elif meant_for[future.key] not in (None, *workers):
                    self._running.remove(future)


def _call(sweep: str, make_meter: Callable[[], Meter], method: str, arguments: tuple[object, ...]) -> object:
    """One call of a worker's LocalGpu. In a partial, its cases are hidden from Dask's search for keys."""
    with _lock:
        for abandoned in _open.keys() - {sweep}:
            _release(abandoned)
        result = getattr(_open.setdefault(sweep, LocalGpu(make_meter)), method)(*arguments)
        return list(result) if method == "measure" else result


def _release(sweep: str) -> None:
    if gpu := _open.pop(sweep, None):
        gpu.close()
