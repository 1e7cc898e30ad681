"""The third step of the model: the time of a launch whose kernel is known. See docs/reference/formulas.md."""

from dataclasses import dataclass

import numpy as np

from gemmviz.models.busy import SCHEDULERS, Times, smooth_maximum
from gemmviz.models.coefficients import prior
from gemmviz.models.load import Load
from gemmviz.models.records import Array


@dataclass(frozen=True)
class TimeCoefficients:
    """Each has a starting value, and then how far it may stray for a GPU, a family and a config."""

    # A unit's time over its rated time. These barely move, so that the counts decide an explanation.
    issue: Array = prior(1.1, 0.1, 0.1, 0.05)
    arithmetic: Array = prior(1.1, 0.1, 0.1, 0.05)
    wavefront: Array = prior(1.04, 0.05, 0.05, 0.03)
    l2: Array = prior(1.4, 0.3, 0.3)
    dram: Array = prior(1.1, 0.05, 0.05)
    code: Array = prior(1.0, 0.02, 0.02, 0.05)  # all of the SM's work

    # Cycles of an SM.
    tag_lookup: Array = prior(0.35, 0.3, 1.0, 0.12)  # for a 128-byte line
    l2_port: Array = prior(1.2, 0.3, 0.3, 0.12)  # for 128 bytes between the L2 and one SM
    split_line: Array = prior(0.5, 0.5, 1.5, 0.2)  # more, if they start inside a sector
    transposed_line: Array = prior(1.0, 0.5, 1.5, 0.5)  # for a line that a copy transposes
    dependent_issue: Array = prior(1.0, 0.5, 0.5, 0.12)  # between a warp's instructions
    shared_latency: Array = prior(1.0, 0.5, 0.7, 0.12)  # left unhidden, for each of a warp's wavefronts
    barrier: Array = prior(2, 0.5, 1.0, 0.12)  # for each warp that meets there
    line_latency: Array = prior(20, 0.7, 0.7, 0.12)  # for each line that a warp's own loads wait for
    l1_latency: Array = prior(200, 0.5, 0.5, 0.2)
    l2_latency: Array = prior(300, 0.3, 0.7, 0.12)
    dram_latency: Array = prior(350, 0.3, 0.7, 0.12)  # beyond the L2's
    first_read_latency: Array = prior(300, 0.5, 0.7, 0.12)  # the same, for a first read
    block_start: Array = prior(300, 0.5, 0.7, 0.2)
    result_line: Array = prior(2.5, 0.5, 0.7, 0.2)  # to write 128 bytes of C
    unstaged_result_line: Array = prior(8.0, 0.5, 1.0, 0.2)  # more, piecemeal or with beta
    dispatch: Array = prior(1.0, 0.5)  # of the whole GPU, for each block

    # Shares.
    serial: Array = prior(1.0, 0.2, 1.0, 0.2)  # scales the work that a block's own waits cannot overlap
    contention: Array = prior(0.2, 0.5, 0.7, 0.2)  # of the other blocks' work, which a block queues behind
    uneven_schedulers: Array = prior(0.7, 0.5, 0.7, 0.12)  # of the idle schedulers' time that is lost
    empty_blocks: Array = prior(1.0, 0.5, 1.0, 0.2)  # of those that displace real ones
    drift: Array = prior(0.3, 0.7, 1.0, 0.2)  # the odds that a last wave fills gaps
    drain: Array = prior(0.2, 0.7, 1.0, 0.2)  # of a lone block's time, at the end
    overlapped_ends: Array = prior(0.1, 0.7, 1.0, 0.2)  # of the other blocks' ends, which one waits for
    unhidden_memory: Array = prior(0.06, 0.7, 1.0, 0.2)  # of the time in DRAM, which nothing overlaps
    unhidden_writes: Array = prior(1.0, 0.7, 1.0, 0.2)  # the same, of the L2's time for writes
    split_writes: Array = prior(0.5, 0.7, 1.0, 0.2)  # more, in rows that start inside a sector
    unhidden_repacking: Array = prior(1.0, 0.3, 0.3)  # of its time in DRAM

    # Less one, the exponents of the smooth maxima.
    unit_overlap: Array = prior(6.0, 0.1, 0.1, 0.03)
    latency_overlap: Array = prior(4.0, 0.5, 0.5, 0.12)
    memory_overlap: Array = prior(4.0, 0.5, 0.5)

    # Seconds. A graph launches in microseconds, and a framework in tens of them.
    launch: Array = prior(1.3e-6, 2.5, 0.5, 0.12)
    second_launch: Array = prior(1.5e-6, 0.7, 0.5, 0.12)
    late_start: Array = prior(0.5e-6, 0.5, 0.7)
    cluster_sum: Array = prior(1e-6, 0.5, 0.5, 0.3)


class Block:
    """A block's seconds, with the coefficients applied."""

    def __init__(self, x: Load, c: TimeCoefficients) -> None:
        self.compute = c.code * np.maximum(c.issue * x.issue, c.arithmetic * x.arithmetic)
        self.shared, self.global_ = c.code * c.wavefront * x.shared, c.code * c.wavefront * x.global_
        # Tag lookups, and the SM's port to the L2.
        self.loads = c.code * (c.tag_lookup * x.lines + c.l2_port * x.l2_lines + c.split_line * x.split_lines)
        # For global memory.
        self.waits = c.line_latency * x.own_lines + c.l1_latency * x.l1_trips + c.l2_latency * x.l2_trips
        self.waits += c.dram_latency * x.dram_trips + c.first_read_latency * x.first_trips
        # A warp's own instructions, one after another.
        dependent = c.dependent_issue * x.own_issue + c.shared_latency * x.own_shared
        self.chain = c.code * (dependent + c.transposed_line * x.transposed_lines + c.barrier * x.barriers)
        self.serial = np.minimum(c.serial * x.serial, 1)
        results = c.result_line * x.result_lines + c.unstaged_result_line * x.unstaged_lines
        self.ends = c.block_start * x.start + results


def waves_of(x: Load) -> tuple[Array, Array]:
    """The busiest SM's full waves, and the blocks of its last one."""
    full = np.ceil(x.sm_blocks / x.resident) - 1
    return full, np.clip(x.sm_blocks - full * x.resident, 1, x.resident)


def queue_time(blocks: Array, service: Array, b: Block, c: TimeCoefficients) -> Array:
    """Blocks that take turns at an SM. While one waits, the others' work can go on."""
    own = b.serial * service
    others = blocks * service - own
    alone = b.waits + np.maximum(b.chain - own, 0) + c.contention * others
    return own + smooth_maximum([alone, others], 1 + c.latency_overlap)


def sm_time(x: Load, b: Block, c: TimeCoefficients) -> Array:
    full, last = waves_of(x)
    others = smooth_maximum([b.shared + b.global_, b.loads], 1 + c.unit_overlap)

    def wave(blocks: Array) -> Array:
        # An SM's four schedulers each keep their own warps, so five warps take nearly as long as eight.
        warps = blocks * x.warps
        rounded_up = np.ceil(warps / SCHEDULERS) * SCHEDULERS / warps
        uneven = 1 + c.uneven_schedulers * (warps > SCHEDULERS) * (rounded_up - 1)
        service = smooth_maximum([b.compute * uneven, others], 1 + c.unit_overlap)
        loop = queue_time(blocks, service, b, c)
        return loop + b.ends * (1 + c.overlapped_ends * (blocks - 1))

    # Empty blocks take their turn when a first wave is dealt out, so some SMs get more than their share.
    unfair = c.empty_blocks * np.sqrt(x.displaced) / (1 + 9 * np.minimum(full, 1))
    whole, alone = wave(x.resident), wave(np.ones_like(last))
    tail = wave(np.minimum(last + unfair, x.resident))
    # Blocks drift out of step, so a last wave partly fills gaps, and the very last blocks finish alone.
    drift = (full > 0) * c.drift / (1 + c.drift)
    draining = c.drain * alone * np.maximum(1 - alone / np.where(full > 0, whole, tail), 0)
    return full * whole + (1 - drift) * tail + drift * whole * last / x.resident + draining


def steady_time(x: Load, b: Block, c: TimeCoefficients, blocks: Array) -> Array:
    """If each SM ran this many blocks, always in full waves, and none had a start or an end."""
    service = smooth_maximum([b.compute, b.shared + b.global_, b.loads], 1 + c.unit_overlap)
    wave = queue_time(x.resident, service, b, c)
    return smooth_maximum([wave * blocks / x.resident, c.l2 * x.l2, c.dram * x.dram], 1 + c.memory_overlap)


def launch_time(x: Load, c: TimeCoefficients) -> Array:
    return c.launch + c.second_launch * x.more_launches + c.late_start * x.late_starts


def unhidden_time(x: Load, c: TimeCoefficients) -> Array:
    writes = c.unhidden_writes * x.writes + c.split_writes * x.split_writes
    return c.unhidden_memory * (x.dram + x.memory) + writes + c.unhidden_repacking * x.repacking


def times_of(x: Load, c: TimeCoefficients) -> Times:
    b, launch = Block(x, c), launch_time(x, c)
    dispatching = c.dispatch * x.dispatches
    dispatching = dispatching + np.minimum(b.waits + b.ends, dispatching)  # the last block has yet to run
    core = smooth_maximum([sm_time(x, b, c), c.l2 * x.l2, dispatching], 1 + c.memory_overlap)
    running = smooth_maximum([core, c.dram * x.dram], 1 + c.memory_overlap) + unhidden_time(x, c)
    fixed = launch + c.cluster_sum * x.cluster_sums
    return Times(fixed + running, fixed + core, launch)
