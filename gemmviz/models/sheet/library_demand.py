"""What a product asks of a GPU under cuBLAS, at the rates on its data sheet. Nothing here is fitted."""

from dataclasses import dataclass

import numpy as np

from gemmviz.analysis.counts import round_up
from gemmviz.devices import Device
from gemmviz.models.busy import l2_bandwidth
from gemmviz.models.cases import Columns
from gemmviz.models.counts.dram import lost
from gemmviz.models.hidden import SPLITS, TILES
from gemmviz.models.load import Array
from gemmviz.models.sheet.figures import unconstrained_watts

# cuBLAS has a set of kernels for each. Ada and the RTX 50s get Ampere's, and the B200's are like Hopper's.
UNITS = ("Volta FP32", "Ampere FP32", "Hopper FP32", "tensor cores before Hopper", "Hopper tensor cores")
_FEED = 32  # bytes that reach an SM in a cycle
_SHARED_FEED = {9: 2, 10: 4}  # times that, by major capability, where clusters of SMs share their tiles
_NANOMETRES = {(7, 0): 12, (7, 5): 12, (8, 0): 7, (8, 6): 8, (8, 7): 8}  # the process; 5 for later chips
_CHOOSINESS = 12  # how strongly the blend of tiles favours the best


@dataclass(frozen=True)
class Demand:
    # Seconds of the SMs.
    arithmetic: Array
    padded: Array  # with the sizes rounded up to the least tile
    large_tiles: Array  # in whole waves of 128 by 128
    tiles: Array  # in whole waves of the likely tiles
    feed: Array  # to bring those tiles their operands
    stores: Array  # for an SM to store its results, at a byte a cycle
    elements_of_a: Array  # at one a cycle in each SM
    # Seconds of the memories.
    l2: Array
    operands: Array  # this and the next three at DRAM's rate, wherever they come from
    results: Array
    rereads: Array  # of operands by later waves
    a_alone: Array
    # Counts, for the busiest SM.
    rounds: Array
    steps: Array  # of a block along k
    split: Array  # the chance that k is split
    k: Array
    # Shares of the matrices that the L2 does not hold.
    overflow: Array  # for their size
    missed: Array  # or because they are cold
    # The GPU.
    cycle: Array  # seconds
    tensor_bytes: Array  # of one operand that an SM's multipliers take in a cycle, over an A100's
    wide_fp32: Array  # it has 128 FP32 lanes, which need every issue slot, and not 64
    power: Array  # its limit, in nanojoules for each cycle of each SM
    usual_power: Array  # the same, of the limit that such boards usually have
    process: Array  # its transistors' size, over 5 nm
    # The kind of kernel.
    unit: Array  # its place in UNITS
    tensor: Array
    quantised: Array
    batched: Array
    vector: Array
    unaligned: Array  # rows that do not start on 16 bytes
    odd: Array  # nor on 4
    split_lines: Array  # rows of A or B that do not start on 128
    unaligned_results: Array


def demand_of(c: Columns, gpu: Device) -> Demand:
    m, n, k, batch, item = c["m"], c["n"], c["k"], c["batch"], c["item"]
    cycle, each = 1 / gpu.clock, np.ones(len(m))
    of_all_sms, depth = cycle / c["sms"], round_up(k, np.where(c["tensor"], 32, 8))
    likely = _blend_of_tiles(c, depth, _FEED * _SHARED_FEED.get(gpu.cc[0], 1))
    overflow = lost(c["footprint"], gpu)
    operand_alignment = np.minimum(c["a_alignment"], c["b_alignment"])
    alignment, vector = np.minimum(operand_alignment, c["c_alignment"]), np.minimum(m, n) == 1
    narrow = c["tensor"] & ~vector
    wave_side = 128 * np.sqrt(c["sms"])
    reread = batch * k * item * (m * np.maximum(n / wave_side - 1, 0) + n * np.maximum(m / wave_side - 1, 0))
    least_tiles = batch * round_up(np.minimum(m, n), 8) * round_up(np.maximum(m, n), 64)
    return Demand(
        arithmetic=c["work"] / c["rate"] * of_all_sms,
        padded=least_tiles * depth / c["rate"] * of_all_sms,
        large_tiles=np.ceil(_waves(c, 128, 128)) * 128**2 * depth / c["rate"] * cycle,
        tiles=likely["arithmetic"] * cycle,
        feed=likely["feed"] * cycle,
        stores=likely["outputs"] * c["result_item"] * cycle,
        elements_of_a=batch * m * k * of_all_sms,
        l2=c["footprint"] / l2_bandwidth(gpu),
        operands=c["operand_bytes"] / gpu.bandwidth,
        results=c["result_bytes"] * (1 + c["reads_c"]) / gpu.bandwidth,
        rereads=reread / (1 + gpu.l2_bytes * batch / c["operand_bytes"]) / gpu.bandwidth,
        a_alone=batch * m * k / (1 + gpu.l2_bytes / (3 * batch * m * k)) / gpu.bandwidth,
        rounds=likely["rounds"],
        steps=likely["depth"] * item / np.where(c["tensor"], 128, 32),
        split=likely["split"],
        k=k,
        overflow=overflow,
        missed=np.where(c["cold"], 1, overflow),
        cycle=each * cycle,
        tensor_bytes=c["rate"] * item / 2048,
        wide_fp32=~c["tensor"] & (gpu.cc > (8, 0)),
        power=gpu.power_limit * of_all_sms * 1e9,
        usual_power=unconstrained_watts(gpu) * of_all_sms * 1e9,
        process=each * _NANOMETRES.get(gpu.cc, 5) / 5,
        unit=np.where(c["tensor"], 3 + (gpu.cc[0] in _SHARED_FEED), _generation(gpu)),
        tensor=c["tensor"],
        quantised=item == 1,
        batched=batch > 1,
        vector=vector,
        unaligned=narrow & (alignment < 16),
        odd=narrow & (alignment < 4),
        split_lines=operand_alignment < 128,
        unaligned_results=c["c_alignment"] < 16,
    )


def _generation(gpu: Device) -> int:
    return 2 if gpu.cc[0] in _SHARED_FEED else int(gpu.cc >= (8, 0))


def _waves(c: Columns, tile_m: Array | int, tile_n: Array | int) -> Array:
    return c["batch"] * np.ceil(c["m"] / tile_m) * np.ceil(c["n"] / tile_n) / c["sms"]


def _blend_of_tiles(c: Columns, depth: Array, feed_rate: float) -> Columns:
    """The busiest SM's counts, averaged over the tiles and splits of k that a library might pick."""
    tile_m, tile_n, split = TILES[:, :1, None], TILES[:, 1:, None], SPLITS[:, None]
    rate, item, depth = (values.astype(np.float32) for values in (c["rate"], c["item"], depth))
    rounds, depth = np.ceil(_waves(c, tile_m, tile_n).astype(np.float32) * split), depth / split
    outputs = rounds * tile_m * tile_n
    arithmetic, feed = outputs * depth / rate, rounds * depth * (tile_m + tile_n) * item / feed_rate
    waits = depth * np.where(c["tensor"], item, np.float32(25))
    summing = np.where(
        split > 1, np.where(c["batch"] > 1, np.inf, 3000 + outputs / 6), 0
    )  # no batch splits k
    cycles = np.hypot(np.hypot(arithmetic, feed), waits) + 0.03 * outputs * item + summing + 1500
    weight = np.maximum(cycles.min((0, 1)) / cycles, 0.01) ** _CHOOSINESS
    weight = weight / weight.sum((0, 1), float)  # sums in single precision vary with the number of cases
    counts = {"arithmetic": arithmetic, "feed": feed, "outputs": outputs, "rounds": rounds}
    counts |= {"depth": depth, "split": split > 1}
    return {name: (weight * values).sum((0, 1)) for name, values in counts.items()}


def features_of(c: Columns, demand: Demand, gpu: Device) -> Array:
    """For the trees. None depends on the bandwidth, the power limit or the cache state.

    So the formula alone decides what those do, and more of them never makes a product slower.
    """
    m, n, k = c["m"], c["n"], c["k"]
    waves = [_waves(c, *tile) for tile in ((128, 128), (128, 256), (256, 128), (64, 64))]
    columns = [
        *(m, n, k, c["batch"], c["item"], c["tensor"], c["a_transposed"], c["b_transposed"]),
        *(np.minimum(m, n), m / n, k * k / (m * n), c["batch"] * m * n / c["sms"], m * k, n * k),
        np.minimum(np.minimum(c["a_alignment"], c["b_alignment"]), 128),
        np.minimum(c["c_alignment"], 32),
        *(size / round_up(size, tile) for size in (m, n) for tile in (64, 128)),
        *(each / np.ceil(each) for each in waves),
        *(waves[0], demand.split, demand.steps, demand.tiles / demand.arithmetic, demand.feed / demand.tiles),
        c["footprint"] / gpu.l2_bytes,
        np.full(len(m), _generation(gpu)),
    ]
    return np.array(columns, np.float32).T
