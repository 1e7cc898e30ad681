"""What one request of a warp costs in the L1, from the byte address of each lane.

Addresses have the 32 lanes on their last axis, and IDLE for a lane that takes no part. A wavefront is one
cycle of the L1's data pipe, which shared and global accesses both go through.
"""

import numpy as np

from gemmviz.devices import LINE_BYTES, SECTOR_BYTES, WARP_SIZE

IDLE = -1
BANKS, BANK_BYTES = 32, 4
# The wavefronts that the counters show for each further line of a request whose banks do not conflict. A
# load that misses the L1 gets its lines back at different times.
EXTRA_LINE_ON_HIT, EXTRA_LINE_ON_MISS = 0.07, 0.6


def _first_of_each(addresses: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """The lanes' units in order, and a mask that keeps each different one once."""
    units = np.sort(addresses // unit, axis=-1)
    return units, (np.diff(units, axis=-1, prepend=IDLE) > 0)


def lines(addresses: np.ndarray) -> np.ndarray:
    return _first_of_each(addresses, LINE_BYTES)[1].sum(-1)


def sectors(addresses: np.ndarray) -> np.ndarray:
    return _first_of_each(addresses, SECTOR_BYTES)[1].sum(-1)


def _deepest_bank(addresses: np.ndarray, width: int) -> np.ndarray:
    """The most different words that one bank must serve. Lanes that read the same word count once."""
    words, first = _first_of_each(addresses, width)
    banks = BANKS * BANK_BYTES // width
    request = np.arange(words.size // words.shape[-1]).reshape(*words.shape[:-1], 1)
    served = np.bincount((request * banks + words % banks)[first], minlength=request.size * banks)
    return served.reshape(*words.shape[:-1], banks).max(-1)


def shared_wavefronts(addresses: np.ndarray, width: int = BANK_BYTES, may_pair: bool = True) -> np.ndarray:
    """For accesses of `width` bytes a lane.

    A warp makes 8-byte accesses in halves and 16-byte ones in quarters. Two such parts go together if
    every lane has the address of its neighbour, or of the lane two away.
    """
    if width <= BANK_BYTES:
        return _deepest_bank(addresses, BANK_BYTES)
    lane, paired = np.arange(WARP_SIZE), np.zeros(addresses.shape[:-1], bool)
    for distance in (1, 2) if may_pair else ():
        partner = addresses[..., lane ^ distance]
        paired |= ((addresses == partner) | (addresses == IDLE) | (partner == IDLE)).all(-1)

    def in_parts(count: int) -> np.ndarray:
        parts = addresses.reshape(*addresses.shape[:-1], count, WARP_SIZE // count)
        return _deepest_bank(parts, width).sum(-1)

    parts = width // BANK_BYTES
    return np.where(paired, in_parts(parts // 2), in_parts(parts))


def global_wavefronts(addresses: np.ndarray, misses: float | np.ndarray, width: int = 4) -> np.ndarray:
    """Cached lines lie in the banks of shared memory, but parts never go together. `misses` is 0 to 1."""
    banks = shared_wavefronts(addresses, width, may_pair=False)
    extra = EXTRA_LINE_ON_HIT + misses * (EXTRA_LINE_ON_MISS - EXTRA_LINE_ON_HIT)
    return banks + extra * np.maximum(lines(addresses) - banks, 0)
