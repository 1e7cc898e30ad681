"""The counts of kernels that stage tiles in shared memory ahead of their use, and hold C in registers."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gemmviz.devices import LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from gemmviz.models.counts.main_loops import MainLoop, main_loop_of
from gemmviz.models.counts.tiles import l2_reads, operand_tiles, partial_sums, result_tile
from gemmviz.models.launch import Launch
from gemmviz.models.records import Array, Columns, groups

MMA_MULTIPLY_ADDS = 16 * 8 * 16  # of one mma.sync
_WAVEFRONTS_A_REQUEST = 2  # at least, since these kernels move 16 bytes a lane
COSTS_FILE = Path(__file__).with_name("costs.json")  # made by `make fits`


@dataclass(frozen=True)
class Counted:
    """A launch's total: what follows from its tiles, and how often it pays each of its loop's costs."""

    exact: Array
    times: Columns  # by the cost's name

    def total(self, costs: list[dict[str, float]], index: Array) -> Array:
        """`index` says which loop's costs each case pays."""
        prices = np.array([[own[name] for own in costs] for name in self.times])[:, index]
        return self.exact + (np.array(list(self.times.values())) * prices).sum(0)


@cache
def _costs() -> dict[str, dict[str, dict[str, float]]]:
    return dict(json.loads(COSTS_FILE.read_text(encoding="utf-8")))


def main_loops_of(c: Launch) -> tuple[list[MainLoop], Array]:
    """The different loops, and which one each case runs."""
    index, firsts = groups(c.kernel, c.tensor, c.stages)
    return list(map(main_loop_of, c.kernel[firsts], c.tensor[firsts], c.stages[firsts])), index


def counted(c: Launch) -> dict[str, Counted]:
    """By the name of the counter."""
    loops, index = main_loops_of(c)
    blocks, steps, by_tma = c.blocks, c.steps, c.has(lambda family: family.uses_wgmma)
    # Of a warpgroup that loads, only one warp works.
    warps = np.where(by_tma, c.tile_m * c.tile_n / (c.warp_m * c.warp_n) + 1, c.warps)
    arithmetic, loads, reading = _operand_loads(c, np.array([loop.paired_lanes for loop in loops])[index])
    along_k_width, across_k_width, narrow_width = np.array([loop.copy_bytes for loop in loops])[index].T

    # What goes through the L1 for each 128 bytes depends on how the rows lie. Copies also run past the end.
    lines: Columns = {}
    copies = np.zeros(len(blocks))
    operands = (c.tile_m, ~c.a_transposed, c.a_alignment), (c.tile_n, c.b_transposed, c.b_alignment)
    for name, tile, (side, along_k, alignment) in zip("ab", operand_tiles(c), operands, strict=True):
        copied = blocks * (steps + c.stages - 1) * c.tile_k * side * c.item / LINE_BYTES
        inside = blocks * steps * tile.rows * tile.row_bytes / LINE_BYTES
        width = np.where(c.narrow, narrow_width, np.where(along_k, along_k_width, across_k_width))
        copies = copies + copied * LINE_BYTES / np.where(width > 0, WARP_SIZE * width, np.inf)
        more = {
            f"{name} along k": inside * along_k,
            f"{name} across k": inside * ~along_k,
            "outside": copied - inside,
            "same banks": inside * along_k * (alignment >= LINE_BYTES),
            "split sectors": inside * (alignment < SECTOR_BYTES),
            "deep": inside * along_k * (c.tile_k > 8),
            "narrow": copied * c.narrow,
        }
        lines |= {term: lines.get(term, 0) + count for term, count in more.items()}

    split, outputs = c.sums_apart, blocks * c.tile_m * c.tile_n / WARP_SIZE
    unstaged = (c.narrow & (c.c_alignment < 16)) | c.reads_c
    written = c.batch * c.m * c.n / WARP_SIZE
    summing = split * written  # warps of the launch that adds the parts
    # Some add each turn's sums in float32. With Kahan's correction, that takes three additions and a move.
    turns_sums = (by_tma * (c.item == 1) + 4 * c.splits_floats) * outputs * steps
    others = {
        "warps": blocks * warps,
        "spills": blocks * warps * steps * np.nan_to_num(c.spill_bytes) / 4,
        "outputs": outputs,
        "written": written * ~split,
        "unstaged": written * unstaged * ~split,
        "parts": written * c.split_k * (c.split_k > 1),
        "repacked": c.repacked_bytes / c.item / WARP_SIZE,
    }
    paid = {"steps": blocks * warps * steps, "copies": copies, **others, "sums": summing}
    return {
        "instructions": Counted(blocks * steps * (arithmetic + loads) + turns_sums, paid),
        "shared_wavefronts": Counted(blocks * steps * reading, lines | others),
        "global_wavefronts": Counted(np.zeros(len(blocks)), lines | others),
    }


def _operand_loads(c: Launch, paired: Array) -> Array:
    """For a block's step: its arithmetic instructions, its loads from shared memory, and their wavefronts."""
    area, depth = c.tile_m * c.tile_n, c.tile_k
    named = (c.warp_m > 0) & (c.warp_n > 0)
    warp_m, warp_n = np.where(named, [c.warp_m, c.warp_n], np.sqrt(area / c.warps))
    warp_steps = area / (warp_m * warp_n) * depth

    # A warp's lanes are 4 by 8, with the 8 along its longer side, and each load is of four floats.
    tall = ~(c.thread_m > 0) & (warp_m > warp_n)
    few, many = np.where(tall, warp_n, warp_m) / 4, np.where(tall, warp_m, warp_n) / 8
    paired = paired & (np.minimum(few, many) > 4)
    wavefronts = warp_steps * (2 * few + np.where(paired, 2, 4) * many) / 4
    on_cores = area * depth / WARP_SIZE, warp_steps * (few + many) / 4, wavefronts

    # Four warps of wgmma read the wider operand as one, straight from shared memory.
    by_tma = c.has(lambda family: family.uses_wgmma)
    warp_steps = warp_steps * np.where(c.splits_floats, 2, 1)  # six products, of three parts
    lines = warp_steps * np.where(by_tma, 16 + warp_m * warp_n / 64, warp_m + warp_n) * c.item / LINE_BYTES
    arithmetic = np.where(by_tma, warp_steps * c.item / 32, area * depth / MMA_MULTIPLY_ADDS)
    return np.where(c.tensor, (arithmetic, lines / 4 * ~by_tma, lines), on_cores)


def staged_profile(c: Launch) -> Columns:
    loops, index = main_loops_of(c)
    costs = [_costs()[loop.name] for loop in loops]
    totals = {name: count.total([own[name] for own in costs], index) for name, count in counted(c).items()}
    blocks, steps, (a, b), result = c.blocks, c.steps, operand_tiles(c), result_tile(c)
    fetched = l2_reads(c, blocks * steps * (a.sector_bytes / c.wide + b.sector_bytes / c.cluster))
    return {
        "multiply_adds": blocks * steps * c.tile_m * c.tile_n * c.tile_k,
        **totals,
        "shared_requests": totals["shared_wavefronts"] / _WAVEFRONTS_A_REQUEST,
        "global_lines": blocks * (steps * (a.lines + b.lines) + result.lines),
        "l2_read_bytes": fetched + partial_sums(c) + c.repacked_bytes,
        "l2_write_bytes": blocks * result.sector_bytes + c.sums_apart * c.result_bytes + c.repacked_bytes,
        "barriers": steps,
        "l2_round_trips": steps / np.maximum(c.stages - 1, 1),
    }
