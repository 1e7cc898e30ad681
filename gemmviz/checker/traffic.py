"""Warns of requests that waste sectors of global memory, or take turns at the banks of shared memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from gemmviz.analysis.wavefronts import BANK_BYTES, BANKS, IDLE, sectors, shared_wavefronts
from gemmviz.checker.machine import ATOMIC, READ, Access, Run
from gemmviz.checker.report import Finding, say
from gemmviz.devices import SECTOR_BYTES, WARP_SIZE

_FULL_REQUEST = 4  # sectors, of 32 neighbouring floats
_WIDTHS = (16, 8)  # bytes
_MOST_SAMPLED = 64  # of each instruction's accesses


def merged(accesses: Iterable[Access]) -> Iterator[tuple[Access, int]]:
    """With their widths in bytes. A compiler makes one access of aligned neighbours in shared memory."""
    neighbours: defaultdict[object, dict[int, Access]] = defaultdict(dict)
    for access in accesses:
        earlier = neighbours[access.pattern.key, access.operation].setdefault(access.first_byte, access)
        if earlier is not access and access.operation != READ and earlier.phase == access.phase:
            yield access, access.pattern.itemsize
    for by_byte in neighbours.values():
        first = next(iter(by_byte.values()))
        size = first.pattern.itemsize
        may_merge = first.is_shared and not first.pattern.buffer.is_dynamic and first.operation != ATOMIC
        for width in (width for width in _WIDTHS if may_merge and len(by_byte) * size >= width > size):
            for byte in [] if (first.pattern.cells * size % width).any() else list(by_byte):
                if byte % width == 0 and all(part in by_byte for part in range(byte, byte + width, size)):
                    yield [by_byte.pop(part) for part in range(byte, byte + width, size)][0], width
        yield from ((access, size) for access in by_byte.values())


def requests(run: Run, accesses: Iterable[Access]) -> Iterator[tuple[Access, int]]:
    """With their widths in bytes. Machine code states those, and logs a wide request cell by cell."""
    if not (widths := run.program.widths):
        return merged(accesses)
    return ((x, widths[x.site]) for x in accesses if not x.first_byte % widths[x.site])


def find_slow_accesses(run: Run) -> list[Finding]:
    """The first of each kind on each line."""
    by_site: defaultdict[int, list[Access]] = defaultdict(list)
    for access in run.accesses:
        if len(by_site[access.site]) < _MOST_SAMPLED:
            by_site[access.site].append(access)
    firsts = [sample[0] for sample in by_site.values()]
    shared = [access for sample in by_site.values() for access in sample if access.is_shared]
    made = {(x.site, x.pattern.key, width): x for x, width in reversed([*requests(run, shared)])}
    conflicts = {key[0]: each for key, each in made.items() if _turns(each.addresses(), key[2]).max() > 1}
    found = [_uncoalesced(run, each, firsts) for each in firsts if not each.is_shared]
    found += [_bank_conflict(run, conflicts[site], shared) for site in sorted(conflicts)]
    return [*{(each.kind, each.line): each for each in reversed(found) if each}.values()][::-1]


def _turns(addresses: np.ndarray, width: int) -> np.ndarray:
    """For each warp, its wavefronts as a multiple of the fewest that such a request may need."""
    return -(-shared_wavefronts(addresses, width) // max(width // BANK_BYTES, 1))


def _uncoalesced(run: Run, access: Access, firsts: list[Access]) -> Finding | None:
    addresses, buffer = access.addresses(), access.pattern.buffer
    moved, active = sectors(addresses), addresses != IDLE
    width = run.program.widths.get(access.site, buffer.dtype.itemsize)
    used = width * (np.diff(np.sort(addresses), prepend=IDLE) > 0).sum(1)
    neighbours = active[:, 1:] & active[:, :-1]
    jumps = neighbours & (abs(np.diff(addresses)) > width)
    wastes = moved[moved > 0].mean() > _FULL_REQUEST and 2 * used.sum() <= SECTOR_BYTES * moved.sum()
    # Short rows waste sectors too, but no indexing cures that: warn only where most neighbours are apart.
    if not wastes or 2 * jumps.sum() <= neighbours.sum():
        return None
    warp = int(np.argmax(moved * jumps.any(1)))
    pair = addresses[warp, lanes := np.argmax(jumps[warp]) + np.arange(2)]
    both = _two_lanes(run, access, warp, lanes)
    message = say("uncoalesced.found", both, np.ptp(pair), moved[warp], used[warp])
    storage = say("uncoalesced.columns" if buffer.transposed else "uncoalesced.rows", buffer.name)
    copy = next((each for each in firsts if each.site > access.site and each.is_shared), None)
    if not np.ptp(pair // (buffer.dtype.itemsize * buffer.shape[0 if buffer.transposed else -1])):
        message += say("uncoalesced.runs")
    elif not buffer.transposed and all(x.is_shared or np.ptp(x.pattern.cells[:2]) != 1 for x in firsts):
        message += storage + say("uncoalesced.exchange")
    elif access.operation == READ and copy and copy.operation != READ:
        message += storage + say("uncoalesced.copy", buffer.name, copy.pattern.buffer.name)
    else:
        message += storage + say("uncoalesced.stage", buffer.name)
    return run.finding("uncoalesced", access.site, message)


def _bank_conflict(run: Run, access: Access, shared: list[Access]) -> Finding | None:
    addresses, buffer = access.addresses(), access.pattern.buffer
    turns = _turns(addresses, run.program.widths.get(access.site, buffer.dtype.itemsize))
    if turns[warp := int(np.argmax(turns))] == 1:
        return None
    words, lanes = np.unique(addresses[warp] // BANK_BYTES, return_index=True)
    bank = np.argmax(np.bincount(words[words != IDLE] % BANKS))
    pair = _two_lanes(run, access, warp, lanes[(words != IDLE) & (words % BANKS == bank)][:2])
    is_plain = buffer.shape[1:] and run.program.widths.get(access.site, 0) <= buffer.dtype.itemsize
    cure = _cure(access, [x for x in shared if x.pattern.buffer is buffer]) if is_plain else "flat"
    message = say("bank.found", pair, bank, turns[warp]) + say(f"bank.{cure}", buffer.name, buffer.shape[-1])
    return run.finding("bank-conflict", access.site, message)


def _cure(conflict: Access, accesses: list[Access]) -> str:
    """Padding is advised only if some length of row frees this access, and slows no other."""
    buffer, warps = conflict.pattern.buffer, conflict.pattern.mask.threads.warps
    width, size = buffer.shape[-1], buffer.dtype.itemsize
    used = max(int((access.cells % width).max()) for access in accesses) + 1
    sample = [conflict, *{access.site: access for access in reversed(accesses)}.values()]
    addresses = np.stack([access.addresses()[:warps] for access in sample])
    row, column = np.divmod((addresses - buffer.address) // size, width)

    def turns(length: int) -> np.ndarray:
        return _turns(np.where(addresses == IDLE, IDLE, (row * length + column) * size), size).max(1)

    allowed = np.append(1, turns(width)[1:])
    cure = next((length for length in range(used, used + BANKS) if (turns(length) <= allowed).all()), None)
    return "incurable" if cure is None else "unpad" if cure == used else "repad" if width > used else "pad"


def _two_lanes(run: Run, access: Access, warp: int, lanes: np.ndarray) -> str:
    slot, in_block = divmod(warp, access.pattern.mask.threads.warps)
    rows = run.table([access], access.pattern.mask.threads.blocks[slot])
    one, other = rows[np.isin(rows.thread, in_block * WARP_SIZE + lanes)]
    cells = " and ".join(access.pattern.buffer.cell_name(each.cell) for each in (one, other))
    verb = "read" if access.operation == READ else "write"
    return f"Threads {run.block.label(one.thread)} and {run.who(other)} {verb} {cells} at once"
