"""Times launches by replaying a CUDA graph of them, so that Python's cost for each launch stays out."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cupy as cp

from gemmviz.gpu.driver import Launch

GRAPH_SECONDS = 1e-3
MOST_LAUNCHES = 200
LONG_LAUNCH = 0.02  # seconds; past this, the replay that `capture` makes is enough
QUEUED_SECONDS = 0.012  # of work kept waiting in a sustained load, to outlast a slow sensor read


@dataclass(frozen=True)
class Graph:
    """Launches of one kernel, back to back."""

    graph: Any
    launches: int
    seconds: float  # of one replay


def capture(launch: Launch, rough_seconds: float, target: float = GRAPH_SECONDS) -> Graph:
    """A warmed-up graph that lasts about `target`. `rough_seconds` is a first launch's, with its delays."""

    def record(seconds: float) -> Graph:
        count = min(math.ceil(target / seconds), MOST_LAUNCHES)
        stream = cp.cuda.get_current_stream()
        stream.begin_capture()
        try:
            for _ in range(count):
                launch(stream.ptr)
        finally:
            graph = stream.end_capture()
        graph.upload(stream)
        return Graph(graph, count, count * seconds)

    graph = record(rough_seconds)
    (seconds,) = replay([graph])
    if graph.launches < MOST_LAUNCHES and graph.launches * seconds < 0.6 * target:
        return capture(launch, seconds, target)
    return Graph(graph.graph, graph.launches, graph.launches * seconds)


def replay(graphs: Sequence[Graph]) -> list[float]:
    """The seconds a launch took in each graph, all replayed in turn with no gap."""
    stream = cp.cuda.get_current_stream()
    if graphs[0].seconds < 3 * GRAPH_SECONDS:  # keeps the GPU busy while the host queues the timed ones
        graphs[0].graph.launch(stream)
    events = [stream.record()]
    for graph in graphs:
        graph.graph.launch(stream)
        events.append(stream.record())
    stream.synchronize()
    spans = [cp.cuda.get_elapsed_time(*pair) / 1e3 for pair in pairwise(events)]
    return [span / graph.launches for span, graph in zip(spans, graphs, strict=True)]


class SteadyLoad:
    """Replays a graph without gaps, for the power sensor."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._stream = graph, cp.cuda.get_current_stream()
        self._batch = math.ceil(2 * GRAPH_SECONDS / graph.seconds)
        self._depth = math.ceil(QUEUED_SECONDS / (self._batch * graph.seconds)) + 1
        self._queued: deque[Any] = deque()

    def start(self) -> None:
        self._since, self._replays = self._stream.record(), 0
        self.feed()

    def feed(self) -> None:
        while self._queued and self._queued[0].done:
            self._queued.popleft()
        for _ in range(self._depth - len(self._queued)):
            self._queue_batch()

    def mark(self) -> None:
        self._since, self._replays = self._stream.record(), 0

    def stop(self) -> float:
        if not self._replays:
            self._queue_batch()
        self._stream.synchronize()
        milliseconds: float = cp.cuda.get_elapsed_time(self._since, self._queued[-1])
        return milliseconds / 1e3 / (self._replays * self._graph.launches)

    def _queue_batch(self) -> None:
        for _ in range(self._batch):
            self._graph.graph.launch(self._stream)
        self._replays += self._batch
        self._queued.append(self._stream.record())
