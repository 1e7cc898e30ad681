"""The counts of kernels that stage tiles in shared memory ahead of their use, and hold C in registers."""

from dataclasses import dataclass

import numpy as np

from gemmviz.analysis.profile import KernelProfile
from gemmviz.analysis.wavefronts import LINE_BYTES
from gemmviz.devices import WARP_SIZE
from gemmviz.families import FAMILIES
from gemmviz.main_loops import MainLoop, of_cutlass
from gemmviz.models.cases import Columns, factorize, with_trait
from gemmviz.models.counts.tiles import geometry, l2_reads, operand_tiles, result_tile

MMA_MULTIPLY_ADDS = 16 * 8 * 16  # of one mma.sync
SUM_INSTRUCTIONS, SUM_PART_INSTRUCTIONS = 60, 8  # of a warp of the launch that adds a split k's parts


@dataclass(frozen=True)
class Counted:
    """A launch's total: what follows from its tiles, and how often it pays each of its MainLoop's costs."""

    exact: np.ndarray
    times: np.ndarray  # a column for each cost

    def total(self, costs: np.ndarray) -> np.ndarray:
        return self.exact + (self.times * costs).sum(1)


def main_loops_of(c: Columns) -> tuple[list[MainLoop], np.ndarray]:
    """The different loops, and which one each case runs."""
    kernel, kernels = factorize(c["kernel"])
    index, keys = factorize((kernel * 2 + c["tensor"]) * 64 + np.minimum(c["stages"], 63).astype(int))
    chooser = [FAMILIES[name].main_loop if name in FAMILIES else of_cutlass for name in kernels]
    return [chooser[key // 128](bool(key // 64 % 2), key % 64) for key in keys], index


def counted(c: Columns) -> dict[str, Counted]:
    """By the name of the MainLoop's field that prices each."""
    loops, index = main_loops_of(c)
    blocks, warps, steps, area = c["blocks"], c["warps"], c["steps"], c["tile_m"] * c["tile_n"]
    arithmetic, loads, reading = _operand_loads(c, np.array([loop.paired_lanes for loop in loops])[index])
    a_lines, b_lines = (
        blocks * steps * c["tile_k"] * c[side] * c["item"] / LINE_BYTES for side in ("tile_m", "tile_n")
    )
    along_k = a_lines * ~c["a_transposed"] + b_lines * c["b_transposed"]
    across_k = a_lines + b_lines - along_k
    width = np.array([loop.copy_bytes for loop in loops], float)[index].T
    width = np.where(c["narrow"], width[2], width[:2])
    copies = (
        np.array([along_k, across_k]) * LINE_BYTES / np.where(width > 0, WARP_SIZE * width, np.inf)
    ).sum(0)

    split, outputs = c["split_k"] > 1, blocks * area / WARP_SIZE
    unstaged = split | (c["narrow"] & (c["c_alignment"] < 16)) | c["reads_c"]
    summing_warps = split * c["batch"] * c["m"] * c["n"] / WARP_SIZE
    result_lines = blocks * area * np.where(split, 4, c["result_item"]) / LINE_BYTES
    # Rows whose lines start in different banks conflict less.
    same_bank = np.where(c["a_transposed"], c["b_alignment"] >= LINE_BYTES, c["a_alignment"] >= LINE_BYTES)
    lines = [along_k, along_k * same_bank, across_k, (along_k + across_k) * c["narrow"]]
    lines += [result_lines, result_lines * unstaged]
    filled = c["work"] / (blocks * steps * c["tile_k"] * area)
    loaded = [count * np.sqrt(filled) for count in lines]
    return {
        "instructions": Counted(
            blocks * steps * (arithmetic + loads)
            + summing_warps * (SUM_INSTRUCTIONS + SUM_PART_INSTRUCTIONS * c["split_k"]),
            np.column_stack([blocks * warps * steps, copies, blocks * warps, outputs, outputs * unstaged]),
        ),
        "shared": Counted(blocks * steps * reading, np.column_stack(lines)),
        "global_": Counted(summing_warps * (1 + c["split_k"]), np.column_stack(loaded)),
    }


def _operand_loads(c: Columns, paired: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a block's step: its arithmetic instructions, its loads from shared memory, and their wavefronts."""
    area, depth = c["tile_m"] * c["tile_n"], c["tile_k"]
    named = (c["warp_m"] > 0) & (c["warp_n"] > 0)
    warp_m, warp_n = (np.where(named, c[side], np.sqrt(area / c["warps"])) for side in ("warp_m", "warp_n"))
    warp_steps = area / (warp_m * warp_n) * depth

    # A warp's lanes are 4 by 8, with the 8 along its longer side, and each load is of four floats.
    tall = ~(c["thread_m"] > 0) & (warp_m > warp_n)
    few, many = np.where(tall, warp_n, warp_m) / 4, np.where(tall, warp_m, warp_n) / 8
    paired = paired & (np.minimum(few, many) > 4)
    on_cores = (
        area * depth / WARP_SIZE,
        warp_steps * (few + many) / 4,
        warp_steps * (2 * few + np.where(paired, 2, 4) * many) / 4,
    )

    # Four warps of wgmma read B as one, straight from shared memory.
    by_tma = with_trait(c, lambda family: family.uses_tma)
    lines = warp_steps * (warp_m + warp_n / np.where(by_tma, 4, 1)) * c["item"] / LINE_BYTES
    on_tensor_cores = (
        np.where(by_tma, warp_steps / 16, area * depth / MMA_MULTIPLY_ADDS),
        lines / 4 * ~by_tma,
        lines,
    )
    arithmetic, loads, wavefronts = np.where(c["tensor"], on_tensor_cores, on_cores)
    return arithmetic, loads, wavefronts


def staged_profile(c: Columns) -> KernelProfile:
    loops, index = main_loops_of(c)
    instructions, shared, global_ = (
        count.total(np.array([getattr(loop, name) for loop in loops])[index])
        for name, count in counted(c).items()
    )
    blocks, steps, (a, b), result = c["blocks"], c["steps"], operand_tiles(c), result_tile(c)
    partial_sums = (c["split_k"] > 1) * blocks * result.sector_bytes
    singly = c["narrow"] & with_trait(c, lambda family: family.copies_unaligned_singly)
    spilled = np.nan_to_num(c["spill_bytes"]) * blocks * c["warps"] / 4
    none = np.zeros(len(blocks))
    return KernelProfile(
        **geometry(c),
        multiply_adds=blocks * steps * c["tile_m"] * c["tile_n"] * c["tile_k"],
        instructions=instructions + spilled,
        float64_instructions=none,
        shared_wavefronts=shared,
        global_wavefronts=global_ + spilled,
        global_lines=blocks * (steps * (a.lines + b.lines) + result.lines),
        l2_read_bytes=l2_reads(c, blocks * steps * (a.sector_bytes + b.sector_bytes / c["cluster"]))
        + partial_sums,
        l2_write_bytes=blocks * result.sector_bytes + (c["split_k"] > 1) * c["result_bytes"],
        barriers=steps,
        l2_round_trips=steps / np.where(singly, 1, np.maximum(c["stages"] - 1, 1)),
        l1_round_trips=none,
    )
