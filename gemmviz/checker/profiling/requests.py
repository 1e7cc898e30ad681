"""Joins the paths' accesses into the requests of warps."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from gemmviz.analysis.wavefronts import IDLE
from gemmviz.checker.profiling.explore import Exploration
from gemmviz.checker.profiling.lanes import Vector, values_at
from gemmviz.checker.profiling.path import Access
from gemmviz.devices import WARP_SIZE

Request = dict[int, Access]  # one instruction's access in each path that has it


class Requests:
    def __init__(self, explored: Exploration) -> None:
        self.explored, self.path_of = explored, explored.path_of.ravel()
        self.threads = [np.flatnonzero(self.path_of == number) for number in range(len(explored.paths))]
        self.warp_weights = np.repeat(explored.block_weights, explored.sample.padded // WARP_SIZE)
        self.in_warp = np.zeros((len(explored.paths), len(self.warp_weights)), bool)  # each path in each warp
        joined: defaultdict[object, Request] = defaultdict(dict)
        for number, path in enumerate(explored.paths):
            self.in_warp[number, self.threads[number] // WARP_SIZE] = True
            visits: Counter[object] = Counter()
            for access in path.accesses if len(self.threads[number]) else ():
                if access.width:
                    key = access.calls, access.position, access.buffer.number, access.operation, access.width
                    visits[key] += 1
                    joined[key, visits[key]][number] = access
        self.all = list(joined.values())

    def addresses(self, request: Request) -> np.ndarray:
        """In bytes, a row a warp."""
        addresses = np.full(len(self.path_of), IDLE)
        for number, access in request.items():
            threads, buffer = self.threads[number], access.buffer
            addresses[threads] = buffer.address + values_at(access.cell, threads) * buffer.scalar.itemsize
        # A thread that was only taken to be on a path may be out of bounds there.
        return np.maximum(addresses, IDLE).reshape(-1, WARP_SIZE)

    def repeats(self, request: Request) -> np.ndarray:
        """How often the launch makes each traced warp's request."""
        weights = np.array([access.during.weight for access in request.values()])
        return (self.in_warp[list(request)] * weights[:, None]).max(0) * self.warp_weights

    def alike(self, requests: list[Request], period: int) -> Iterator[tuple[Request, int]]:
        """One of each set that differ only by a multiple of `period` bytes, and the size of the set."""
        sets: defaultdict[object, list[Request]] = defaultdict(list)
        for request in requests:
            first = first_of(request)
            base, size = first.cell[1], first.buffer.scalar.itemsize
            pattern: list[tuple[int, Vector | None, int, float]] = [
                (number, access.cell[0], access.cell[1] - base, access.during.weight)
                for number, access in request.items()
            ]
            line = self.explored.tracer.sites[first.calls[0]][:2]
            sets[line, first.buffer.number, first.width, base * size % period, *pattern].append(request)
        return ((same[0], len(same)) for same in sets.values())


def first_of(request: Request) -> Access:
    return next(iter(request.values()))
