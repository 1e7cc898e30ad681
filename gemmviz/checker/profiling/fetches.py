"""What each block fetches from the L2. Blocks are taken to share nothing in the L1."""

import numpy as np

from gemmviz.analysis.wavefronts import IDLE
from gemmviz.checker.profiling.lanes import values_at
from gemmviz.checker.profiling.path import Place
from gemmviz.checker.profiling.requests import Request, Requests, first_of
from gemmviz.devices import SECTOR_BYTES

Key = tuple[int, Place]  # a matrix, and a pass
Loads = dict[Key, list[Request]]

_CELL_BYTES = 4
# Of a typical GPU, to tell whether a block still has in the L1 what it read a pass ago.
_L1_BYTES, _SMS, _THREADS_AN_SM = 192 * 1024, 128, 2048


def fetched_bytes(requests: Requests, loads: Loads) -> dict[Key, np.ndarray]:
    """By each traced block, for the loads of each matrix in each pass."""
    touched = {key: _touched_bytes(requests, loads, key) for key in loads}
    launch = requests.explored.launch
    blocks_an_sm = min(_THREADS_AN_SM // launch.block.size, -(-launch.grid.size // _SMS))
    of_passes: dict[Place, float] = {}  # with the loops inside them
    for key, size in touched.items():
        during, total = first_of(loads[key][0]).during, float(size.max())
        while during.outer:
            of_passes[during.place] = of_passes.get(during.place, 0) + total
            during, total = during.outer, total * during.repeats

    def is_cached(key: Key) -> bool:
        place = key[1]
        return any(
            traced_before > 0
            and _advance(requests, loads, key, depth) == 0
            and of_passes[place[: depth + 1]] * blocks_an_sm <= _L1_BYTES
            for depth, (_, traced_before) in enumerate(place)
        )

    return {key: 0 * size if is_cached(key) else size for key, size in touched.items()}


def _touched_bytes(requests: Requests, loads: Loads, key: Key) -> np.ndarray:
    """Whole sectors, unless the loop creeps along them, so that its next passes use the rest."""
    advance = _advance(requests, loads, key, len(key[1]) - 1) if key[1] else None
    unit = _CELL_BYTES if advance and advance < SECTOR_BYTES else SECTOR_BYTES
    blocks = len(requests.explored.block_weights)
    units = np.sort(np.hstack([requests.addresses(load).reshape(blocks, -1) // unit for load in loads[key]]))
    return np.asarray(unit * (np.diff(units, prepend=IDLE) > 0).sum(1))


def _advance(requests: Requests, loads: Loads, key: Key, depth: int) -> int | None:
    """The bytes by which the first of these loads moves from one pass of an enclosing loop to the next."""
    matrix, place = key
    first, second = (
        loads.get((matrix, (*place[:depth], (place[depth][0], number), *place[depth + 1 :])))
        for number in (0, 1)
    )
    if not first or not second or not (paths := first[0].keys() & second[0].keys()):
        return None
    path = min(paths)
    before, after = (values_at(load[0][path].cell, requests.threads[path][:1]) for load in (first, second))
    return abs(int(after[0] - before[0])) * _CELL_BYTES
