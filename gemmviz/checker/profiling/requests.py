"""Joins the paths' accesses into the requests of warps, and counts their wavefronts and L2 traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gemmviz.analysis import wavefronts
from gemmviz.analysis.wavefronts import IDLE, LINE_BYTES
from gemmviz.checker.machine import READ
from gemmviz.checker.profiling.explore import Exploration
from gemmviz.checker.profiling.lanes import Vector
from gemmviz.checker.profiling.path import Access
from gemmviz.devices import SECTOR_BYTES, WARP_SIZE

Request = dict[int, Access]  # one instruction's access in each path that has it


class Traffic(NamedTuple):
    """Totals of the launch, for one site."""

    site: int
    shared_wavefronts: float = 0
    global_wavefronts: float = 0
    global_lines: float = 0
    l2_read_bytes: float = 0
    l2_write_bytes: float = 0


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
            (vector, offset), threads = access.cell, self.threads[number]
            cells = offset + (vector.values[threads] if vector else 0)
            addresses[threads] = np.maximum(
                access.buffer.address + cells * access.buffer.scalar.itemsize, IDLE
            )
        return addresses.reshape(-1, WARP_SIZE)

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


def traffic(requests: Requests) -> Iterator[Traffic]:
    shared, stores = [], []
    loads: defaultdict[tuple[int, tuple[tuple[int, int], ...]], list[Request]] = defaultdict(list)
    for request in requests.all:
        access = first_of(request)
        if access.buffer.space == "shared":
            shared.append(request)
        elif access.operation == READ:
            loads[access.buffer.number, access.during.place].append(request)
        else:
            stores.append(request)
    for request, count in requests.alike(shared, wavefronts.BANK_BYTES):
        access = first_of(request)
        each = wavefronts.shared_wavefronts(requests.addresses(request), access.width)
        yield Traffic(access.calls[0], shared_wavefronts=count * each @ requests.repeats(request))
    for request, count in requests.alike(stores, LINE_BYTES):
        addresses, repeats = requests.addresses(request), count * requests.repeats(request)
        yield Traffic(
            first_of(request).calls[0],
            global_wavefronts=wavefronts.global_wavefronts(addresses, 0) @ repeats,
            global_lines=wavefronts.lines(addresses) @ repeats,
            l2_write_bytes=SECTOR_BYTES * wavefronts.sectors(addresses) @ repeats,
        )
    for (buffer, place), together in loads.items():
        first, second = (
            (loads.get((buffer, (*place[:-1], (place[-1][0], at)))) for at in (0, 1))
            if place
            else (None, None)
        )
        advance = (
            abs(_leading_cell(requests, second[0]) - _leading_cell(requests, first[0]))
            if first and second
            else None
        )
        yield from _load_traffic(requests, together, advance)


def _leading_cell(requests: Requests, request: Request) -> int:
    number, access = next(iter(request.items()))
    vector, offset = access.cell
    return int(offset + (vector.values[requests.threads[number][0]] if vector else 0))


def _load_traffic(requests: Requests, loads: list[Request], advance: int | None) -> Iterator[Traffic]:
    """For the loads of one matrix in one pass. `advance` is how many cells further on the next pass reads.

    A block fetches each sector once. Where a pass reads only a part of it, the next passes use the rest.
    """
    blocks = len(requests.explored.block_weights)
    unit = 4 if advance and advance * 4 < SECTOR_BYTES else SECTOR_BYTES
    touched = np.sort(np.hstack([requests.addresses(load).reshape(blocks, -1) // unit for load in loads]))
    fetched = unit * (np.diff(touched, prepend=IDLE) > 0).sum(1)
    distinct = [
        (first_of(load).calls[0], requests.addresses(load), count, requests.repeats(load))
        for load, count in requests.alike(loads, LINE_BYTES)
    ]
    asked = [SECTOR_BYTES * wavefronts.sectors(addresses) * count for _, addresses, count, _ in distinct]
    misses = fetched / np.maximum(np.sum(asked, 0).reshape(blocks, -1).sum(1), 1)
    misses = np.repeat(misses, len(requests.warp_weights) // blocks)
    for (site, addresses, count, repeats), size in zip(distinct, asked, strict=True):
        yield Traffic(
            site,
            global_wavefronts=count * wavefronts.global_wavefronts(addresses, misses) @ repeats,
            global_lines=count * wavefronts.lines(addresses) @ repeats,
            l2_read_bytes=size * misses @ repeats,
        )
