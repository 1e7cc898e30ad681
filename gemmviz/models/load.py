"""A launch's counts as the formula for time reads them: for a block, for a warp, and for the whole GPU."""

from dataclasses import dataclass

import numpy as np

from gemmviz.analysis.occupancy import occupancy
from gemmviz.analysis.profile import KernelProfile
from gemmviz.analysis.spread import invites_next_launch, usable_sms
from gemmviz.devices import LINE_BYTES, SECTOR_BYTES, WARP_SIZE, Device
from gemmviz.models.busy import SCHEDULERS, Busy, busy_times, l2_bandwidth
from gemmviz.models.cases import Columns, with_trait
from gemmviz.models.counts.dram import Misses, misses

Array = np.ndarray

# Starting shares, which the fitted `serial` and `dependent_issue` scale.
_STAGED_SERIAL = 0.3  # of a block's work, where its tiles are fetched ahead
_OWN_ARITHMETIC = 0.5  # of a warp's time in its arithmetic unit, in which it cannot issue


@dataclass(frozen=True)
class Load:
    """What a launch asks of the GPU. Times are seconds, at rated speeds and a cycle for each count."""

    # Of one block on its SM.
    issue: Array
    arithmetic: Array
    shared: Array
    global_: Array
    lines: Array  # that need a tag lookup
    l2_lines: Array  # to and from the L2
    split_lines: Array  # of operands whose rows start inside a sector
    transposed_lines: Array  # of operands that the copy transposes, weighed by the rows that each fills
    result_lines: Array
    unstaged_lines: Array  # those of them that are written piecemeal, or read first
    start: Array  # a cycle, or none for a block that stays and takes tile after tile
    serial: Array  # the share of this that cannot overlap the block's own waits
    # Of one warp, in sequence.
    own_issue: Array
    own_shared: Array
    own_lines: Array  # that its loads fetch from the L2
    barriers: Array  # times the warps that meet there
    l1_trips: Array
    l2_trips: Array
    dram_trips: Array  # those among them for data that the L2 has lost,
    first_trips: Array  # and for data that it never had
    # Of the whole GPU.
    l2: Array
    dram: Array
    memory: Array  # the matrices' bytes, once through DRAM
    writes: Array
    split_writes: Array  # those in rows that start inside a sector
    dispatches: Array
    repacking: Array  # its bytes, in and out of DRAM
    # Counts.
    warps: Array  # of a block
    sm_blocks: Array  # of the busiest SM
    resident: Array  # blocks that an SM holds at once
    displaced: Array  # blocks that the busiest SM gets beyond its share, as empty ones take turns
    more_launches: Array  # that repack an operand, or add the parts of a split k
    cluster_sums: Array  # the waves that end by adding such parts within a cluster
    uninvited: Array  # 1 if it could have started early, and does not


def load_of(
    profile: KernelProfile, c: Columns, gpu: Device, placed: bool, full: bool = False
) -> tuple[Load, Busy, Misses]:
    """`placed` is false if the number of SMs is a guess, so that no staircase of waves can be placed.

    `full` gives the launch as it would be at an occupancy of 100%.
    """
    held = occupancy(gpu, profile.threads, np.ceil(profile.registers), np.ceil(profile.shared_bytes))
    warps, rounds = np.ceil(profile.threads / WARP_SIZE), profile.blocks / c["sms"]
    most_warps = gpu.architecture.threads_per_sm / WARP_SIZE
    resident = np.maximum(most_warps / warps if full else held.blocks_per_sm, 1)
    missed = misses(c, resident, gpu)
    busy, cycle = busy_times(profile, missed.dram_bytes, c, gpu), np.full(len(resident), 1 / gpu.clock)
    usable = usable_sms(c["sms"], c["cluster_size"], resident)
    sm_blocks = np.ceil(profile.blocks / usable) if placed else np.maximum(rounds, 1)
    # The busiest SM has a whole tile, and then average ones, of which those on an edge have less to do.
    whole_tile = np.minimum(c["m"], profile.tile_m) * np.minimum(c["n"], profile.tile_n)
    average_tile = c["m"] * c["n"] / (c["down"] * c["across"])
    by_tma = with_trait(c, lambda family: family.uses_tma)  # these share the rows out evenly
    fullest = np.maximum(whole_tile / average_tile - 1, 0) * ~by_tma / sm_blocks + 1
    of_work = np.where(profile.barriers > 0, 1, fullest) / rounds
    of_block = fullest * cycle / profile.blocks
    # Writes past two floats for each cell are a loop's, and no part of the block's end.
    end_bytes = np.minimum(profile.l2_write_bytes * of_block, 8 * profile.tile_m * profile.tile_n * cycle)
    tile_lines = end_bytes / LINE_BYTES
    empty = with_trait(c, lambda family: family.uses_cutlass) * c["down"] * _empty_columns(c["across"])
    a_lines, b_lines = (
        c["batch"] * c["k"] * c["item"] * c[side] * c[readers] / LINE_BYTES * of_block
        for side, readers in (("m", "across"), ("n", "down"))
    )
    # A float32 tile that is 8 deep fills 8 rows of shared memory from each row of its operand.
    transposing = (c["stages"] > 1) * ~(c["tensor"] | c["gemv"]) * c["tile_k"] / 8
    # DRAM sends 64 bytes at a time, so a shorter step along k often finds its data already fetched.
    new_data = np.where(c["teaching"], np.minimum(c["tile_k"] * c["item"] / 64, 1) ** 1.5, 1)
    own_arithmetic = _OWN_ARITHMETIC * busy.arithmetic * SCHEDULERS / np.maximum(warps, SCHEDULERS)
    l2_trips = profile.l2_round_trips * cycle
    trips = l2_trips + profile.l1_round_trips * cycle
    load = Load(
        issue=busy.issue * of_work,
        arithmetic=busy.arithmetic * of_work,
        shared=busy.shared * of_work,
        global_=busy.global_ * of_work,
        lines=profile.global_lines * of_block,
        l2_lines=(profile.l2_read_bytes + profile.l2_write_bytes) / LINE_BYTES * of_block,
        split_lines=a_lines * (c["a_alignment"] < SECTOR_BYTES) / c["wide"]
        + b_lines * (c["b_alignment"] < SECTOR_BYTES) / c["cluster"],
        transposed_lines=(a_lines * ~c["a_transposed"] + b_lines * c["b_transposed"]) * transposing,
        result_lines=tile_lines,
        unstaged_lines=tile_lines * (1.0 * (c["narrow"] & (c["c_alignment"] < 16)) + c["reads_c"]),
        start=cycle * ~with_trait(c, lambda family: family.stores_by_tma),
        serial=np.where(profile.barriers == 0, 1 / warps, np.where(c["stages"] > 1, _STAGED_SERIAL, 1)),
        own_issue=np.maximum(busy.issue * SCHEDULERS / warps, own_arithmetic) * of_work,
        own_shared=busy.shared * of_work / warps,
        own_lines=profile.l2_read_bytes / LINE_BYTES * of_block / warps * c["teaching"],
        barriers=profile.barriers * warps * cycle,
        l1_trips=profile.l1_round_trips * cycle,
        l2_trips=l2_trips,
        dram_trips=trips * missed.rereads,
        first_trips=trips * missed.first_reads * (1 - missed.rereads) * new_data,
        l2=busy.l2,
        dram=busy.dram,
        memory=c["operand_bytes"] / gpu.bandwidth,
        writes=profile.l2_write_bytes / l2_bandwidth(gpu),
        split_writes=profile.l2_write_bytes / l2_bandwidth(gpu) * (c["c_alignment"] < SECTOR_BYTES),
        dispatches=profile.blocks * cycle,
        repacking=2 * c["repacked_bytes"] / gpu.bandwidth,
        warps=warps,
        sm_blocks=sm_blocks,
        resident=resident,
        displaced=np.ceil((profile.blocks + empty) / c["sms"]) - np.ceil(rounds),
        more_launches=c["repackings"] + c["sums_apart"],
        cluster_sums=((c["split_k"] > 1) & ~c["sums_apart"]) * np.ceil(sm_blocks / resident),
        uninvited=1.0 * (by_tma & ~invites_next_launch(c["down"], c["steps"], c["cluster"] * c["wide"])),
    )
    return load, busy, missed


def _empty_columns(across: Array) -> Array:
    """CUTLASS rounds its grid up to whole groups of columns. The extra blocks leave at once."""
    return -across % np.select([across >= 6, across >= 3, across >= 2], [8, 4, 2], 1)
