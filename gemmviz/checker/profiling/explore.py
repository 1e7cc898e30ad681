"""Runs the kernel once for each path that the sampled threads take."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gemmviz.checker.execution import execute
from gemmviz.checker.launch import Launch
from gemmviz.checker.machine import TooLargeError
from gemmviz.checker.profiling.bindings import TracedKernel
from gemmviz.checker.profiling.path import Path
from gemmviz.checker.profiling.sample import Sample
from gemmviz.checker.profiling.tracer import Tracer
from gemmviz.checker.report import Finding

_BUDGET = 120_000  # steps of all paths, after which a thread is taken to stay on the path it followed longest
_STEPS_TO_START = 300
NO_PATH = -1


class KernelFaultError(ValueError):
    def __init__(self, launch: Launch, fault: Finding) -> None:
        super().__init__(f"{launch.function.__name__} cannot be traced.\n{fault}")
        self.fault = fault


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
        path_of, followed = np.full(len(sample.thread), NO_PATH), np.zeros(len(sample.thread))
        pending, steps = sample.exists.copy(), 0
        while pending.any():
            waiting, suspect, tracer.suspect = np.flatnonzero(pending), tracer.suspect, None
            if suspect is not None and pending[suspect] and steps < 2 * _BUDGET:
                path = self._trace(suspect, waiting)
            elif steps < _BUDGET:
                path = self._trace(int(waiting[0]), waiting)
            else:
                break
            for branches, threads in [*tracer.lanes.departures, (math.inf, path.threads)]:
                threads = threads[followed[threads] < branches]
                path_of[threads], followed[threads] = len(paths), branches
            pending[path.threads] = False
            paths.append(path)
            steps += tracer.steps + _STEPS_TO_START
        work = np.array([*map(_work, paths), 0])[path_of]
        in_blocks = path_of[: sample.in_blocks].reshape(-1, sample.padded)
        weights, static = sample.block_weights(work), self.kernel.allocator.static_bytes
        return Exploration(self.launch, sample, tracer, paths, in_blocks, weights, static)

    def _trace(self, leader: int, threads: np.ndarray) -> Path:
        fault = self._run(leader, threads, shorten=True)
        if fault and self.tracer.path.guessed and fault.kind in ("out-of-bounds", "crash", "endless-loop"):
            doubt = "The trace does not follow integers from thread to thread, so this may be no fault."
            fault = replace(fault, message=f"{fault.message} {doubt}")
        elif fault and self.tracer.path.shortened:
            # A variable that the skipped passes would have changed may be to blame.
            with suppress(TooLargeError):
                fault = self._run(leader, threads, shorten=False) and fault
        if fault:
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
    return sum(access.during.weight for access in path.accesses)
