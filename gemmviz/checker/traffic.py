"""Warns of a warp's requests that waste sectors of global memory, or take turns at the banks of shared memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from gemmviz.analysis.wavefronts import BANK_BYTES, BANKS, IDLE, sectors, shared_wavefronts
from gemmviz.checker.machine import ATOMIC, READ, Access, Run
from gemmviz.checker.report import Finding, finding
from gemmviz.devices import SECTOR_BYTES, WARP_SIZE

_FULL_REQUEST_SECTORS = 4  # 32 neighbouring floats
_WIDTHS = (16, 8)  # bytes
_MOST_SAMPLED = 64  # of each instruction's accesses. Of global ones, a few are enough
_FEW = 3


def merged(accesses: Iterable[Access]) -> Iterator[tuple[Access, int]]:
    """With their widths in bytes. The compiler makes one access of neighbouring shared ones that are aligned."""
    neighbours: defaultdict[object, dict[int, Access]] = defaultdict(dict)
    for access in accesses:
        earlier = neighbours[access.pattern.key, access.operation].setdefault(access.first_byte, access)
        if earlier.site != access.site and access.operation != READ:
            yield access, access.pattern.buffer.dtype.itemsize
    for by_byte in neighbours.values():
        first = next(iter(by_byte.values()))
        buffer, size = first.pattern.buffer, first.pattern.buffer.dtype.itemsize
        may_merge = buffer.space == "shared" and not buffer.is_dynamic and first.operation != ATOMIC
        for width in (width for width in _WIDTHS if may_merge and len(by_byte) * size >= width > size):
            for byte in [] if (first.pattern.cells * size % width).any() else list(by_byte):
                if byte % width == 0 and all(part in by_byte for part in range(byte, byte + width, size)):
                    yield [by_byte.pop(part) for part in range(byte, byte + width, size)][0], width
        yield from ((access, size) for access in by_byte.values())


def find_slow_accesses(run: Run) -> list[Finding]:
    by_site: defaultdict[int, list[Access]] = defaultdict(list)
    for access in run.accesses:
        if len(sample := by_site[access.site]) < _MOST_SAMPLED:
            sample.append(access)
    shared = [each for sample in by_site.values() for each in sample if each.pattern.buffer.space == "shared"]
    requests = {(each.site, each.pattern.key, width): each for each, width in reversed(list(merged(shared)))}
    found: dict[tuple[str, int], Finding] = {}
    for (site, _, width), access in reversed(requests.items()):
        key = "bank-conflict", run.program.sites[site].line
        if key not in found and _turns(access.addresses(), width).max() > 1:
            found |= (
                dict.fromkeys([key], conflict) if (conflict := _bank_conflict(run, access, shared)) else {}
            )
    for sample in (sample for sample in by_site.values() if sample[0].pattern.buffer.space == "global"):
        if waste := _uncoalesced(run, sample[:_FEW]):
            found[waste.kind, waste.line] = waste
    return list(found.values())


def _turns(addresses: np.ndarray, width: int) -> np.ndarray:
    """For each warp, its wavefronts as a multiple of the fewest that such a request may need."""
    return -(-shared_wavefronts(addresses, width) // max(width // BANK_BYTES, 1))


def _uncoalesced(run: Run, sample: list[Access]) -> Finding | None:
    each_warps = [access.addresses() for access in sample]
    addresses, size = np.concatenate(each_warps), sample[0].pattern.buffer.dtype.itemsize
    moved, active = sectors(addresses), addresses != IDLE
    if moved[active.any(1)].mean() <= _FULL_REQUEST_SECTORS:
        return None
    used = size * (np.diff(np.sort(addresses), prepend=IDLE) > 0).sum(1)
    neighbours = active[:, 1:] & active[:, :-1]
    jumps = neighbours & (abs(np.diff(addresses)) > size)
    # Short rows waste sectors too, but no indexing cures that: warn only where most neighbours are apart.
    if 2 * used.sum() > SECTOR_BYTES * moved.sum() or 2 * jumps.sum() <= neighbours.sum():
        return None
    warp = row = int(np.argmax(moved * jumps.any(1)))
    for access, warps in zip(sample, map(len, each_warps), strict=True):  # noqa: B007
        if warp < warps:
            break
        warp -= warps
    lanes = np.argmax(jumps[row]) + np.arange(2)
    one, other = addresses[row, lanes]
    message = (
        f"{_two_lanes(run, access, warp, lanes)}, {abs(other - one):,} bytes apart. Global memory moves in "
        f"pieces of {SECTOR_BYTES} bytes, called sectors, so their warp ({WARP_SIZE} threads that run together) "
        f"moves {moved[row]} sectors to use {used[row]} bytes. {_coalescing_advice(run, access, one // size, other // size)}"
    )
    return finding("uncoalesced", run.program.sites[access.site], message)


def _coalescing_advice(run: Run, access: Access, one: int, other: int) -> str:
    buffer = access.pattern.buffer
    name, length = buffer.name, buffer.shape[0 if buffer.transposed else -1]
    if one // length == other // length:
        return (
            "Give neighbouring threads neighbouring cells: a thread that has several should take them a "
            "block's width apart, not side by side."
        )
    stored, index = (
        ("transposed, column by column", "first") if buffer.transposed else ("row by row", "second")
    )
    storage = f"{name} is stored {stored}, so threadIdx.x should run along its {index} index."
    firsts = {each.site: each for each in reversed(run.accesses) if each.pattern.buffer.space == "global"}
    runs_along = any(np.ptp(each.pattern.cells[:2]) == 1 for each in firsts.values())
    if not buffer.transposed and not runs_along:
        return (
            f"{storage} Exchange the roles of x and y in the whole kernel and its grid, so that x chooses "
            "the column of C and y the row."
        )
    later = (
        each for each in run.accesses if each.site > access.site and each.pattern.buffer.space == "shared"
    )
    if access.operation == READ and (copy := next(later, None)) and copy.operation != READ:
        tile = copy.pattern.buffer.name
        return (
            f"{storage} In this copy alone, exchange threadIdx.x and threadIdx.y everywhere: in {name}'s "
            f"indices (a row or column from cuda.grid hides one), in their guard and in {tile}'s indices. If "
            f"that brings a bank conflict, keep the change and pad {tile}."
        )
    return (
        f"{storage} Exchanging x and y would only move the waste to another matrix: copy tiles of {name} "
        "into shared memory in that direction, and compute from the tiles."
    )


def _bank_conflict(run: Run, access: Access, shared: list[Access]) -> Finding | None:
    addresses = access.addresses()
    turns = _turns(addresses, access.pattern.buffer.dtype.itemsize)
    if turns[warp := int(np.argmax(turns))] == 1:
        return None
    words, lanes = np.unique(addresses[warp] // BANK_BYTES, return_index=True)
    words, lanes = words[words != IDLE], lanes[words != IDLE]
    bank = np.argmax(np.bincount(words % BANKS))
    message = (
        f"{_two_lanes(run, access, warp, lanes[words % BANKS == bank][:2])}, both in bank {bank}. Shared memory "
        f"deals its floats out to {BANKS} banks in turn, and a bank serves one at a time, so the warp "
        f"({WARP_SIZE} threads that run together) needs {turns[warp]} turns. This bank conflict is "
        f"{turns[warp]}-way. {_bank_advice(access, [each for each in shared if each.pattern.number == access.pattern.number])}"
    )
    return finding("bank-conflict", run.program.sites[access.site], message)


def _bank_advice(conflict: Access, accesses: list[Access]) -> str:
    """Advises padding only if some length of row frees this access, and slows no other."""
    buffer = conflict.pattern.buffer
    name, width, size = buffer.name, buffer.shape[-1], buffer.dtype.itemsize
    if len(buffer.shape) == 1:
        return (
            f"If {name} holds rows end to end, leave unused cells between them, and otherwise give "
            f"neighbouring threads neighbouring cells of {name}."
        )
    used = max(int((access.cells % width).max()) for access in accesses) + 1
    sample = [conflict, *{access.site: access for access in reversed(accesses)}.values()]
    addresses = np.stack([access.addresses()[: conflict.pattern.mask.threads.warps] for access in sample])
    row, column = np.divmod((addresses - buffer.address) // size, width)

    def turns(length: int) -> np.ndarray:
        return _turns(np.where(addresses == IDLE, IDLE, (row * length + column) * size), size).max(1)

    allowed = np.append(1, turns(width)[1:])
    if (turns(used) <= allowed).all():
        return f"The unused cells in its rows cause this: take the padding off {name}."
    if not any((turns(length) <= allowed).all() for length in range(used + 1, used + BANKS)):
        return (
            f"No padding cures this one: give neighbouring threads neighbouring cells in a row of {name}, so "
            "that a thread with several takes them a block's width apart, singly or in runs of four."
        )
    if width > used:
        return (
            f"Rows of {width} still put two of this warp's cells in one bank. Keep the indices, and try "
            f"another padding of {name}: the cell in row r and column c is in bank (r * width + c) % {BANKS}."
        )
    return (
        "Unused cells at the end of each row, called padding, move the later rows to other banks. Keep the "
        f"indices, and pad {name}: raise the last number of its shape until the conflict goes."
    )


def _two_lanes(run: Run, access: Access, warp: int, lanes: np.ndarray) -> str:
    buffer, threads = access.pattern.buffer, access.pattern.mask.threads
    one, other = warp % threads.warps * WARP_SIZE + lanes
    cells = map(buffer.cell_name, (access.addresses()[warp, lanes] - buffer.address) // buffer.dtype.itemsize)
    return (
        f"Threads {run.block.label(one)} and {run.who(other, threads.blocks[warp // threads.warps])} "
        f"{'read' if access.operation == READ else 'write'} {' and '.join(cells)} at once"
    )
