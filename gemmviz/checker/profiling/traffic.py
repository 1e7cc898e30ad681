"""What the warps' requests cost: wavefronts in the L1, and bytes to and from the L2."""

from collections import Counter
from typing import Any

import numpy as np

from gemmviz.analysis import wavefronts
from gemmviz.checker.machine import READ, Access
from gemmviz.checker.profiling.sample import Sample
from gemmviz.devices import LINE_BYTES, SECTOR_BYTES

# Of a typical GPU, to tell whether a block still has in the L1 what it read before.
_L1_BYTES, _SMS, _THREADS_AN_SM = 192 * 1024, 128, 2048
_RECENT = 64  # loads, within which a sector that is read again takes no more room


def traffic(sample: Sample, requests: list[tuple[Access, int]], resident: float = 1) -> Any:
    """Totals of the launch, by site and by the name of a count. `resident` blocks share an L1."""
    loads = [access for access, _ in requests if access.operation == READ and not access.is_shared]
    fetched, totals, costs = _sectors_fetched(sample, loads), Counter(), {}  # type: ignore[var-annotated]
    # A block reads one of so many strips of A, and of B. A strip that an SM's blocks share is fetched once.
    strips = np.maximum(sample.busy_blocks * np.divide(sample.tile, sample.launch.sizes[:2])[::-1], 1)
    unshared = dict(enumerate(strips * (1 - (1 - 1 / strips) ** resident) / resident))
    for access, width in requests:
        key = access.pattern.key, width, access.is_shared or access.first_byte % LINE_BYTES
        counts = costs[key] = costs.get(key) or _costs(sample, access, width)
        if not access.is_shared:  # every store and atomic operation goes through to the L2
            hit, miss, lines, size, asked = counts.values()
            misses = min(fetched[access.at] / max(asked, 1), 1)
            reads = {
                "read_bytes": size,
                "l2_read_bytes": misses * size * unshared.get(access.pattern.number, 1),
            }
            counts = {"l2_write_bytes": size} if access.operation else reads
            counts |= {"global_wavefronts": hit + misses * (miss - hit), "global_lines": lines}
        for name, count in counts.items():
            totals[access.site, name] += sample.weights[access.at] * count
    return totals


def _costs(sample: Sample, access: Access, width: int) -> dict[str, float]:
    threads, addresses = access.pattern.mask.threads, access.addresses()
    warps = np.repeat(sample.in_blocks(access.pattern.mask), threads.warps)
    if access.is_shared:
        each = wavefronts.shared_wavefronts(addresses, width)
        return {"shared_wavefronts": each @ warps, "shared_requests": (each > 0) @ warps}
    sectors = wavefronts.sectors(addresses)
    asked = sectors @ np.repeat(threads.blocks == sample.usual, threads.warps)
    hit, miss = wavefronts.global_wavefronts(addresses, np.array([[0], [1]]), width) @ warps
    lines, size = wavefronts.lines(addresses) @ warps, SECTOR_BYTES * sectors @ warps
    return {"hit": hit, "miss": miss, "lines": lines, "bytes": size, "asked by one block": asked}


def _sectors_fetched(sample: Sample, loads: list[Access]) -> np.ndarray:
    """By one block, at each place in the log."""
    table, places = sample.run.table(loads, sample.usual), np.array([load.at for load in loads], int)
    touches = np.unique((table.address // SECTOR_BYTES * 3 + table.array) * len(sample.weights) + table.at)
    sector, at = np.divmod(touches, len(sample.weights))

    def since_last_read(events: np.ndarray) -> np.ndarray:
        """How many of these events lie between, with those of the passes that were skipped."""
        counts = np.bincount(events, minlength=len(sample.weights)).astype(float)
        for end, skip in sample.skips:
            counts[end] = skip.rounds * counts[skip.start : end].sum()
        return np.where(np.diff(sector, prepend=-1), np.inf, np.diff(np.cumsum(counts)[at], prepend=0))

    blocks_an_sm = min(_THREADS_AN_SM // sample.launch.block.size, -(-sample.launch.grid.size // _SMS))
    takes_room = since_last_read(places) > _RECENT
    misses = takes_room & (since_last_read(at[takes_room]) * SECTOR_BYTES * blocks_an_sm > _L1_BYTES)
    return np.bincount(at[misses], minlength=len(sample.weights))
