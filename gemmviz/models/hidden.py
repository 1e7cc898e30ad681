"""Launches of a library, which chooses its kernel for each shape and does not say which.

It is taken to have a usual set of tiles and splits of k, and to pick a good one. Only the size, the waves of
that likely tile and the roofs are known.
"""

from dataclasses import dataclass, replace

import numpy as np

from gemmviz.analysis.counts import round_up
from gemmviz.devices import Device
from gemmviz.families import OWN
from gemmviz.models.busy import Busy, l2_bandwidth, smooth_maximum
from gemmviz.models.cases import COUNTS, Columns, families, marked
from gemmviz.models.catalogue import narrow_form
from gemmviz.models.coefficients import prior
from gemmviz.models.counts.dram import first_misses
from gemmviz.models.factors import Factors, factors_of
from gemmviz.models.load import Array

TILES = np.array(
    [(m, n) for m in (32, 64, 128) for n in (32, 64, 128)] + [(128, 256), (256, 128), (8, 64), (64, 8)],
    np.float32,
)
SPLITS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 32], np.float32)
_REFETCHED = 3  # times that narrow loads bring each sector from the L2
_SEEN = "m n k batch a_alignment b_alignment c_alignment a_transposed b_transposed reads_c cold".split()


@dataclass(frozen=True)
class LibraryCoefficients:
    """Each has a starting value, and then how far it may stray for a GPU, a family and a config."""

    # Weights of two views of the SMs' time, which add up.
    likely_tiles: Array = prior(0.45, 0.7, 0.7, 0.25)
    padded_arithmetic: Array = prior(0.5, 0.7, 0.7, 0.25)
    code: Array = prior(1.0, 0.05, 0.05, 0.2)
    # Factors on that time.
    unaligned: Array = prior(2.5, 0.5, 0.5, 0.25)  # tensor cores, and rows that do not start on 16 bytes
    odd: Array = prior(1.6, 0.5, 0.5, 0.25)  # more, if they do not start on 4
    split_lines: Array = prior(1.04, 0.05, 0.05, 0.02)  # rows that do not start on 128
    vector: Array = prior(0.02, 1.0, 1.0, 0.25)  # m or n is 1, which needs no tiles
    # A unit's time over its rated time.
    l2: Array = prior(2.5, 0.5, 0.5, 0.25)
    dram: Array = prior(1.1, 0.1, 0.1, 0.05)
    # Shares.
    unhidden_operands: Array = prior(0.1, 0.7, 1.0, 0.25)
    unhidden_results: Array = prior(0.6, 0.7, 1.0, 0.25)
    unaligned_results: Array = prior(1.0, 0.7, 1.0, 0.25)  # more, if C's rows do not start on 16 bytes
    throttling: Array = prior(0.1, 0.7, 1.0, 0.25)
    overlap: Array = prior(2.0, 0.5, 0.5, 0.1)  # less one, the exponent of the smooth maximum
    # Seconds.
    launch: Array = prior(1.5e-6, 2.5, 0.5, 0.25)
    step: Array = prior(1e-7, 0.5, 1.0, 0.25)  # the least for a block's step along k
    cold_step: Array = prior(7e-8, 0.5, 1.0, 0.25)  # more, if it comes from DRAM
    block: Array = prior(1e-7, 1.0, 1.5, 0.25)  # of an SM, for each block
    long_k: Array = prior(
        2e-6, 0.7, 1.0, 0.25
    )  # to fill the pipeline and split k, as that grows to some thousands
    cold_start: Array = prior(1e-6, 0.7, 0.5, 0.25)


def likely_tiles(c: Columns) -> Columns:
    """The best tile and split of k by a rough count of cycles, and a blend of the good tiles' cycles."""
    m, n, k, batch, rate, item, sms = (
        c[name].astype(np.float32) for name in ("m", "n", "k", "batch", "rate", "item", "sms")
    )
    tile_m, tile_n, split = TILES[:, :1, None], TILES[:, 1:, None], SPLITS[:, None]
    area = tile_m * tile_n
    rounds = np.ceil(batch * np.ceil(m / tile_m) * np.ceil(n / tile_n) * split / sms)
    step = np.hypot(area / rate, (tile_m + tile_n) * item / 18)
    latency = np.where(c["tensor"], np.float32(3), np.float32(25))
    summing = (split > 1) * (5000 + batch * m * n * split / (6 * sms))
    cycles = k / split * np.hypot(rounds * step, latency) + rounds * (0.03 * area * item) + summing
    cycles = np.where((split > 1) & (batch > 1), np.inf, cycles)  # its batched kernels do not split k
    of_tiles = cycles.min(1) + 1500
    best, tile = of_tiles.min(0), of_tiles.argmin(0)
    return {
        "tile_m": TILES[tile, 0],
        "tile_n": TILES[tile, 1],
        "split_k": SPLITS[cycles[tile, :, np.arange(len(m))].argmin(1)],
        "cycles": best * ((best / of_tiles) ** 16).mean(0) ** (-1 / 16),
    }


class HiddenKernels:
    START = LibraryCoefficients()

    def __init__(self, cases: Columns, gpu: Device, placed: bool) -> None:
        self.cases, self._gpu, self._likely = cases, gpu, likely_tiles(cases)
        c, likely = cases, self._likely
        m, n, k, batch = c["m"], c["n"], c["k"], c["batch"]
        self._vector = np.minimum(m, n) == 1
        self._unaligned = narrow_form(c, c["tensor"] & ~self._vector)
        self._alignment = np.minimum(c["a_alignment"], c["b_alignment"])
        self._odd = self._unaligned & (np.minimum(self._alignment, c["c_alignment"]) < 4)
        # Users' own kernels have nothing in common, so each is a family.
        self.family = marked(
            np.where(c["kernel"] == OWN.name, c["config"], families(c)), batch > 1, "batched"
        )
        self.config = marked(c["config"], self._vector, "vector")

        of_output = round_up(k, np.where(c["tensor"], 32, 8)) / (c["rate"] * c["sms"] * gpu.clock)
        self._padded = batch * round_up(np.minimum(m, n), 8) * round_up(np.maximum(m, n), 64) * of_output
        down, across = np.ceil(m / likely["tile_m"]), np.ceil(n / likely["tile_n"])
        self._rounds = batch * down * across * likely["split_k"] / c["sms"]
        self._steps = k / likely["split_k"] / np.where(c["tensor"], 64, 8)
        self._missed = first_misses(c, gpu)
        unknown = np.full(len(m), np.nan)
        self.busy = Busy(
            issue=unknown,
            arithmetic=c["work"] / (c["rate"] * c["sms"] * gpu.clock),
            shared=unknown,
            global_=unknown,
            l2=(
                batch * (m * across + n * down) * k * c["item"] * np.where(self._unaligned, _REFETCHED, 1)
                + c["result_bytes"]
            )
            / l2_bandwidth(gpu),
            dram=self._missed * (c["footprint"] + c["reads_c"] * c["result_bytes"]) / gpu.bandwidth,
        )
        self.overhang = np.ones(len(m))
        # How much its SMs do that no roof shows. Unaligned rows take many narrow loads.
        self.unseen = np.where(self._unaligned, 3.0, 1.0)
        self.busy_sms = np.minimum(self._rounds, 1) * c["sms"] / gpu.sms

    def launch_time(self, c: LibraryCoefficients) -> Array:
        k = self.cases["k"]
        return c.launch + c.long_k * k / (k + 2048)

    def _misalignment(self, c: LibraryCoefficients) -> Array:
        return (
            np.where(self._unaligned, c.unaligned, 1)
            * np.where(self._odd, c.odd, 1)
            * np.where(self._alignment < 128, c.split_lines, 1)
        )

    def parts(self, c: LibraryCoefficients) -> dict[str, Array]:
        case, gpu = self.cases, self._gpu
        tiles = c.likely_tiles * self._likely["cycles"] / gpu.clock + c.padded_arithmetic * self._padded
        unhidden = c.unhidden_operands * case["operand_bytes"] + (
            c.unhidden_results + c.unaligned_results * (case["c_alignment"] < 16)
        ) * case["result_bytes"] * (1 + case["reads_c"])
        return {
            "sms": c.code * tiles * self._misalignment(c) * np.where(self._vector, c.vector, 1)
            + c.block * self._rounds,
            "waits": (c.step + c.cold_step * self._missed) * self._steps,
            "l2": c.l2 * case["footprint"] / l2_bandwidth(gpu),
            "dram": c.dram * self.busy.dram,
            "unhidden": unhidden / gpu.bandwidth + c.cold_start * self._missed,
        }

    def _running_time(self, c: LibraryCoefficients) -> Array:
        t = self.parts(c)
        # A long kernel reaches the power limit, and its clock drops.
        on_sms = t["sms"] * (1 + c.throttling * t["sms"] / (t["sms"] + 1e-3))
        return smooth_maximum([on_sms, t["waits"], t["l2"], t["dram"]], 1 + c.overlap) + t["unhidden"]

    def log_time(self, c: LibraryCoefficients) -> Array:
        return np.log(self.launch_time(c) + self._running_time(c))

    def counts(self) -> Columns:
        return dict.fromkeys((*COUNTS, "blocks", "round_trips"), self.busy.issue) | {"waves": self._rounds}

    def factors(self, c: LibraryCoefficients, seconds: Array) -> Factors:
        t, case, running = self.parts(c), self.cases, self._running_time(c)
        compute = c.code * (c.likely_tiles + c.padded_arithmetic) * self.busy.arithmetic
        roofs = replace(self.busy, l2=case["footprint"] / l2_bandwidth(self._gpu))
        aligned = replace(c, unaligned=np.ones(1), odd=np.ones(1), split_lines=np.ones(1))
        return factors_of(
            case["work"],
            self.launch_time(c),
            roofs,
            self.overhang,
            seconds,
            efficiency_loss=smooth_maximum([compute, t["l2"], t["dram"]], 1 + c.overlap),
            waves_loss=self._running_time(aligned) - t["unhidden"],
            waiting_loss=running,
            occupancy_loss=running,  # which is not known
        )

    def bound(self, c: LibraryCoefficients) -> Array:
        """By the roofs, and by the narrow loads that unaligned rows call for."""
        t = self.parts(c)
        memory = np.maximum(t["l2"], t["dram"])
        brief = self.launch_time(c) > self._running_time(c)
        return np.where(
            brief, "launch", np.where((self.busy.arithmetic > memory) & ~self._unaligned, "compute", "memory")
        ).astype(object)

    def features(self, c: LibraryCoefficients, seconds: Array) -> list[Array]:
        case, likely = self.cases, self._likely
        m, n, k, batch = case["m"], case["n"], case["k"], case["batch"]
        sizes = [
            *(case[name] + 1.0 for name in _SEEN),
            *(likely[name] for name in ("tile_m", "tile_n", "split_k")),
            *(np.minimum(m, n), np.maximum(m, n), batch * m * n / case["sms"], m / n, k / np.sqrt(m * n)),
            *(case["footprint"] / self._gpu.l2_bytes, case["work"] / case["footprint"], self._rounds),
            self._padded / self.busy.arithmetic,
            self._alignment,
            np.minimum(np.minimum(self._alignment, case["c_alignment"]), 16),
        ]
        return [
            *np.log(sizes),
            *(
                part / seconds
                for part in (*self.parts(c).values(), self.launch_time(c), self.busy.arithmetic)
            ),
            case["a_transposed"] * 1.0 - case["b_transposed"],
            np.where(m > n, case["a_transposed"], ~case["b_transposed"]),
            self._rounds - np.ceil(self._rounds),
            self._unaligned,
        ]
