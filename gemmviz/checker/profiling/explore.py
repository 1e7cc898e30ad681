"""Runs the kernel once for each path that the sampled threads take."""

from dataclasses import dataclass

import numpy as np

from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import TooLargeError
from gemmviz.checker.profiling.bindings import TracedKernel
from gemmviz.checker.profiling.operations import Operation
from gemmviz.checker.profiling.path import Path
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.tracer import Tracer
from gemmviz.checker.report import Finding
from gemmviz.checker.run import execute

_BUDGET = 120_000  # steps of all paths, after which a thread is taken to stay on the path it followed longest
_STEPS_TO_START = 300
NO_PATH = -1


class KernelFaultError(ValueError):
    def __init__(self, launch: Launch, fault: Finding) -> None:
        super().__init__(f"{launch.function.__name__} cannot be traced.\n{fault}")


@dataclass(frozen=True)
class Exploration:
    launch: Launch
    sample: Sample
    tracer: Tracer
    paths: list[Path]
    path_of: np.ndarray  # of each thread of the traced blocks, a row a block; NO_PATH in a warp's idle lanes
    block_weights: np.ndarray
    static_shared_bytes: int


class Explorer:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.sample = launch, Sample(launch.grid, launch.block)
        self.tracer = Tracer(launch, len(self.sample.thread))
        self.kernel = TracedKernel(self.tracer, launch, self.sample)

    def explore(self) -> Exploration:
        sample, tracer = self.sample, self.tracer
        paths: list[Path] = []
        path_of, loyalty = np.full(len(sample.thread), NO_PATH), np.full(len(sample.thread), -1)
        pending, steps = sample.exists.copy(), 0
        while pending.any() and (steps < _BUDGET or tracer.suspect is not None and steps < 2 * _BUDGET):
            waiting = np.flatnonzero(pending)
            suspect, tracer.suspect = tracer.suspect, None
            path = self._trace(
                int(waiting[0]) if suspect is None or not pending[suspect] else suspect, waiting
            )
            for step, threads in [*tracer.lanes.departures, (2**62, path.threads)]:
                threads = threads[loyalty[threads] < step]
                path_of[threads], loyalty[threads] = len(paths), step
            pending[path.threads] = False
            paths.append(path)
            steps += tracer.steps + _STEPS_TO_START
        work = np.array([*map(_work, paths), 0])[path_of]
        in_blocks = path_of[: sample.in_blocks].reshape(-1, sample.padded)
        weights, static = sample.block_weights(work), self.kernel.allocator.static_bytes
        return Exploration(self.launch, sample, tracer, paths, in_blocks, weights, static)

    def _trace(self, leader: int, threads: np.ndarray) -> Path:
        fault = self._run(leader, threads, shorten=True)
        if fault and self.tracer.path.shortened:
            # A variable that the skipped passes would have changed may be to blame.
            try:
                again = self._run(leader, threads, shorten=False)
            except TooLargeError:
                raise KernelFaultError(self.launch, fault) from None
            fault = again
        if fault and (not self.tracer.path.guessed or fault.kind in ("unsupported", "input-written")):
            raise KernelFaultError(self.launch, fault)
        self.tracer.path.threads = self.tracer.lanes.following
        return self.tracer.path

    def trace_in_full(self, thread: int) -> Path:
        self._run(thread, np.array([thread]), shorten=False)
        return self.tracer.path

    def _run(self, leader: int, threads: np.ndarray, shorten: bool) -> Finding | None:
        tracer = self.tracer
        tracer.start_path(shorten)
        tracer.lanes.lead(leader, threads)
        tracer.thread, tracer.block = int(self.sample.thread[leader]), int(self.sample.block[leader])
        return execute(tracer, self.kernel.run, self.launch.definition)


def _work(path: Path) -> float:
    return sum(
        count * each.weight
        for each in path.passes
        for (_, operation), count in each.operations.items()
        if operation
        in (Operation.MULTIPLY_ADD, Operation.FLOAT64, Operation.GUARDED_ACCESS, Operation.GLOBAL_ADDRESS)
    )
