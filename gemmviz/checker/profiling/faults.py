"""Faults that no single path shows: barriers that differ, races, and a C that is not covered."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gemmviz.checker.machine import READ, TooLargeError
from gemmviz.checker.profiling.explore import NO_PATH, Exploration, Explorer
from gemmviz.checker.profiling.lanes import values_at
from gemmviz.checker.profiling.path import Access, Address, Calls, Path
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Finding, finding
from gemmviz.checker.result import coverage_hint
from gemmviz.checker.scheduler import divergence
from gemmviz.checker.trace import ACCESS

_WIDENED = ("block", "phase", "warp_phase", "cell", "address")  # a launch of the real size outgrows 32 bits
_WIDE_ACCESS = np.dtype([(name, "i8" if name in _WIDENED else ACCESS[name]) for name in ACCESS.names or ()])
_PRIME_IN_FLOAT32 = 16_777_213
_MOST_ROWS = 400_000
_PLAINLY_SHORT = 0.8  # of C's cells, by the sample's estimate


def find_faults(explorer: Explorer, explored: Exploration) -> Iterator[Finding]:
    if any(path.guessed for path in explored.paths):
        return
    yield from _divergent_barriers(explored)
    yield from find_races(explored.tracer, _table(explored))
    yield from _uncovered(explorer, explored)


def _in_blocks(explored: Exploration, path: Path) -> np.ndarray:
    return path.threads[path.threads < explored.sample.in_blocks]


def _divergent_barriers(explored: Exploration) -> Iterator[Finding]:
    """Paths may skip other passes, so they must agree only on how often they reach each barrier."""
    tracer, sample, paths = explored.tracer, explored.sample, explored.paths
    reached: list[Counter[Calls]] = [Counter() for _ in paths]
    seen = np.full(sample.in_blocks, NO_PATH)
    for number, path in enumerate(paths):
        seen[_in_blocks(explored, path)] = number
        for calls, during in path.barriers:
            reached[number][calls] += int(during.weight)
    for block, path_of in zip(sample.blocks, seen.reshape(-1, sample.padded), strict=True):
        numbers = np.unique(path_of[path_of != NO_PATH])
        for number in numbers:
            if others := [other for other in numbers if reached[number] - reached[other]]:
                absent = np.flatnonzero(np.isin(path_of, others)).tolist()
                other = path_of[absent[0]]
                missed = next(iter(reached[number] - reached[other]))
                here, there = (
                    tuple(tracer.sites[site] for site in calls)
                    for calls in (missed, _barrier_instead(missed, paths[number], paths[other]))
                )
                tracer.block = int(block)
                stop = divergence(tracer, int(np.argmax(path_of == number)), here, absent, there)
                yield finding(stop.kind, stop.site or here[0], stop.message)


def _barrier_instead(missed: Calls, path: Path, other: Path) -> Calls:
    pairs = zip(path.barriers, other.barriers, strict=False)
    return next((theirs for (mine, _), (theirs, _) in pairs if mine == missed != theirs), ())


def _table(explored: Exploration) -> np.recarray:
    """As the checker's, but only of accesses that may race. Shared ones are the first and last block's."""
    sample = explored.sample
    written = {
        (access.buffer.address, access.phase)
        for path in explored.paths
        for access in path.accesses
        if access.buffer.space == "shared" and access.operation != READ
    }
    parts, rows = [np.zeros(0, _WIDE_ACCESS)], 0
    for path in explored.paths:
        threads = _in_blocks(explored, path)
        at_ends = threads[np.isin(sample.block[threads], sample.blocks[[0, -1]])]
        for access in path.accesses:
            if access.during.follows_skip or rows > _MOST_ROWS:
                continue
            if access.buffer.label == "C":
                parts.append(_rows(explored, access, threads))
            elif access.buffer.space == "shared" and (access.buffer.address, access.phase) in written:
                parts.append(_rows(explored, access, at_ends))
            else:
                continue
            rows += len(parts[-1])
    return np.concatenate(parts).view(np.recarray)


def _rows(explored: Exploration, access: Access, threads: np.ndarray) -> np.ndarray:
    sample, buffer = explored.sample, access.buffer
    rows = np.zeros(len(threads), _WIDE_ACCESS)
    rows["block"], rows["thread"] = sample.block[threads], sample.thread[threads]
    rows["phase"], rows["warp_phase"], rows["operation"] = access.phase, access.warp_phase, access.operation
    rows["site"], rows["line"] = access.calls[0], explored.tracer.sites[access.calls[0]].line
    rows["array"], rows["shared"] = buffer.number, buffer.space == "shared"
    rows["cell"] = values_at(access.cell, threads)
    rows["address"] = buffer.address + rows["cell"] * buffer.scalar.itemsize
    if access.operation != READ:
        rows["value"] = _fingerprint(access.value, threads)
    return rows


def _fingerprint(value: object, threads: np.ndarray) -> np.ndarray:
    """Equal for values that may be equal. Different cells of shared memory may hold copies of one value."""
    fingerprint = np.zeros(len(threads), np.int64)
    for origin in getattr(value, "origins", ()):
        if origin.buffer.space == "global":
            fingerprint = (fingerprint * 8191 + values_at(origin.cell, threads) + 1) % _PRIME_IN_FLOAT32
    return fingerprint


def writes_to_c(path: Path) -> list[Access]:
    return [access for access in path.accesses if access.buffer.label == "C" and access.operation != READ]


def _cells_written(path: Path) -> float:
    """At most. A cell that a loop writes again and again counts once."""
    weights: dict[Address, float] = {}
    for access in writes_to_c(path):
        weights[access.address] = min(access.during.weight, weights.get(access.address, math.inf))
    return sum(weights.values())


def _uncovered(explorer: Explorer, explored: Exploration) -> Iterator[Finding]:
    launch, (m, n, _) = explored.launch, explored.launch.sizes
    of_paths = np.array([*map(_cells_written, explored.paths), 0])
    of_blocks = of_paths[explored.path_of].sum(1)
    by_all, by_busy = of_blocks.max() * np.array([launch.grid.size, (of_blocks > 0) @ explored.block_weights])
    if by_all >= m * n and by_busy >= _PLAINLY_SHORT * m * n:
        return
    if explored.paths[0].shortened:  # the skipped passes may write more than those that stand for them
        with suppress(TooLargeError):
            if _cells_written(explorer.trace_in_full(0)) > of_paths[0]:
                return
    sites = [access.calls[0] for path in explored.paths for access in writes_to_c(path)]
    message = (
        f"The launch writes no more than about {by_busy:,.0f} of C's {m * n:,} cells, and the others are "
        f"never written. {coverage_hint(explored.tracer, bool(sites))}"
    )
    yield finding(
        "unwritten-result", explored.tracer.sites[sites[0]] if sites else launch.definition, message
    )
