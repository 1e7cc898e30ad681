"""What the warps' requests cost: wavefronts in the L1, and bytes to and from the L2."""

from collections import defaultdict

import numpy as np

from gemmviz.analysis import wavefronts
from gemmviz.checker.machine import READ
from gemmviz.checker.profiling.compiler import Request
from gemmviz.checker.profiling.sample import Sample
from gemmviz.devices import LINE_BYTES, SECTOR_BYTES

# Of a typical GPU, to tell whether a block still has in the L1 what it read before.
_L1_BYTES, _SMS, _THREADS_AN_SM = 192 * 1024, 128, 2048
_RECENT = 64  # loads, within which a sector that is read again takes no more room


def traffic(sample: Sample, requests: list[Request]) -> dict[tuple[int, str], float]:
    """Totals of the launch, by site and by the name of a count."""
    loads = [
        each
        for each in requests
        if each.access.operation == READ and each.access.pattern.buffer.space == "global"
    ]
    fetched, costs = _sectors_fetched(sample, loads), {}
    totals: defaultdict[tuple[int, str], float] = defaultdict(float)
    for request in requests:
        access, weight = request.access, sample.weights[request.at]
        is_shared = access.pattern.buffer.space == "shared"
        key = access.pattern.key, request.width, 0 if is_shared else access.first_byte % LINE_BYTES
        if key not in costs:
            costs[key] = _costs(sample, request)
        counts = costs[key]
        if not is_shared:  # every store and atomic operation goes through to the L2
            hit, miss, lines, sectors, of_usual_block = counts.values()
            misses = min(fetched.get(request.at, 0) / max(of_usual_block, 1), 1)
            moved = (
                {"l2_read_bytes": misses * sectors}
                if access.operation == READ
                else {"l2_write_bytes": sectors}
            )
            counts = {"global_wavefronts": hit + misses * (miss - hit), "global_lines": lines} | moved
        for name, count in counts.items():
            totals[access.site, name] += weight * count
    return totals


def _costs(sample: Sample, request: Request) -> dict[str, float]:
    mask, addresses = request.access.pattern.mask, request.access.addresses()
    warps = np.repeat(sample.in_blocks(mask), mask.threads.warps)
    if request.access.pattern.buffer.space == "shared":
        each = wavefronts.shared_wavefronts(addresses, request.width)
        return {"shared_wavefronts": each @ warps, "shared_requests": (each > 0) @ warps}
    sectors, is_usual = (
        wavefronts.sectors(addresses),
        np.repeat(mask.threads.blocks == sample.usual, mask.threads.warps),
    )
    hit, miss = wavefronts.global_wavefronts(addresses, np.array([[0], [1]])) @ warps
    lines, size = wavefronts.lines(addresses) @ warps, SECTOR_BYTES * sectors @ warps
    return {"hit": hit, "miss": miss, "lines": lines, "bytes": size, "of the usual block": sectors @ is_usual}


def _sectors_fetched(sample: Sample, loads: list[Request]) -> dict[int, float]:
    """By one block, for each load's place in the log. Blocks are taken to share nothing in the L1."""
    parts, known = [np.zeros((2, 0), np.int64)], {}
    for access, size, at in loads:
        pattern, (first, shift) = access.pattern, divmod(access.first_byte, SECTOR_BYTES)
        if (pattern, shift) not in known:
            cells = pattern.cells[pattern.mask.threads.block[pattern.mask.lanes] == sample.usual]
            known[pattern, shift] = np.unique((shift + cells * size) // SECTOR_BYTES) + (pattern.number << 56)
        parts.append(np.stack(np.broadcast_arrays(known[pattern, shift] + first, at)))
    sector, at = (touches := np.hstack(parts))[:, np.lexsort(touches[::-1])]
    is_first, before = np.diff(sector, prepend=-1) != 0, np.roll(at, 1)

    def since_last_read(places: np.ndarray) -> np.ndarray:
        """How many of these events lie between, with those of the passes that were skipped."""
        counts = np.bincount(places, minlength=len(sample.log)).astype(float)
        for end, skip in sample.skips:
            counts[end] = skip.rounds * counts[skip.start : end].sum()
        clock = np.cumsum(counts)
        return np.where(is_first, np.inf, clock[at] - clock[before])

    launch = sample.launch
    blocks_an_sm = min(_THREADS_AN_SM // launch.block.size, -(-launch.grid.size // _SMS))
    takes_room = since_last_read(np.array([load.at for load in loads], int)) > _RECENT
    misses = takes_room & (since_last_read(at[takes_room]) * SECTOR_BYTES * blocks_an_sm > _L1_BYTES)
    return dict(enumerate(np.bincount(at[misses]).tolist()))
