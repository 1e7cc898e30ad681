"""Launches whose kernel is known: from counts, through busy times, to a time."""

from dataclasses import replace

import numpy as np

from gemmviz.devices import Device
from gemmviz.models import timing
from gemmviz.models.boxes import box_features
from gemmviz.models.cases import Columns, look_up, marked
from gemmviz.models.catalogue import code_of
from gemmviz.models.counts import profile_of
from gemmviz.models.counts.staged import main_loops_of
from gemmviz.models.estimator import BOUNDS
from gemmviz.models.factors import Factors, factors_of
from gemmviz.models.launch import with_tiles
from gemmviz.models.load import Array, Load, load_of
from gemmviz.models.timing import TimeCoefficients

_SEEN = """m n k tile_m tile_n tile_k warps split_k steps down across stages pad cluster wide swapped
    a_alignment b_alignment c_alignment a_transposed b_transposed reads_c narrow
    cold batch repackings""".split()


class KnownKernels:
    START = TimeCoefficients()

    def __init__(self, cases: Columns, gpu: Device, placed: bool) -> None:
        self.cases = c = with_tiles(cases)
        self._gpu, self._placed, self._profile = gpu, placed, profile_of(c)
        load, self.busy, self._misses = load_of(self._profile, c, gpu, placed)
        # Single precision halves the time of a fit, and is far finer than any measurement.
        self._single, self._load = Load(*(values.astype(np.float32) for values in vars(load).values())), load
        loops, index = main_loops_of(c)
        loop = np.where(c["teaching"], "plain", np.array([each.name for each in loops], object)[index])
        self.family = marked(loop, ~c["teaching"] & (c["item"] == 1), "fp8")
        code = marked(look_up(c["config"], code_of, object), c["narrow"], "narrow")
        self.config = marked(code, c["tensor"] & (c["split_k"] > 1), "split")  # it writes other results
        padded = c["blocks"] * c["tile_m"] * c["tile_n"] * c["steps"] * c["tile_k"]
        self.overhang = np.minimum(self._profile.multiply_adds, padded) / c["work"]
        self.unseen = np.zeros(len(padded))  # see HiddenKernels
        self.busy_sms = np.minimum(c["blocks"] / c["sms"], 1) * c["sms"] / gpu.sms

    def log_time(self, c: TimeCoefficients) -> Array:
        return timing.log_time(self._single if np.asarray(c.issue).dtype == np.float32 else self._load, c)

    def launch_time(self, c: TimeCoefficients) -> Array:
        return timing.launch_time(self._load, c)

    def counts(self) -> Columns:
        p = self._profile
        return {
            "instructions": p.instructions,
            "shared_wavefronts": p.shared_wavefronts,
            "global_wavefronts": p.global_wavefronts,
            "l2_bytes": p.l2_read_bytes + p.l2_write_bytes,
            "dram_bytes": self._misses.dram_bytes,
            "waves": p.blocks / (self.cases["sms"] * self._load.resident),
            "blocks": p.blocks,
            "round_trips": p.l1_round_trips + p.l2_round_trips,
        }

    def factors(self, c: TimeCoefficients, seconds: Array) -> Factors:
        x, busy, _ = load_of(self._profile, self.cases, self._gpu, self._placed, full=True)
        none, running = np.zeros(len(self.overhang)), timing.running_time(self._load, c)
        block, blocks = timing.block_of(x, c), self.cases["blocks"] / self.cases["sms"] / self.overhang
        return factors_of(
            self.cases["work"],
            timing.launch_time(x, c),
            busy,
            self.overhang,
            seconds,
            efficiency_loss=timing.steady_time(x, replace(block, loads=none, waits=none), c, blocks),
            waiting_loss=timing.steady_time(x, block, c, blocks) + timing.unhidden_time(x, c),
            waves_loss=np.minimum(timing.running_time(x, c), running),
            occupancy_loss=running,
        )

    def _parts(self, c: TimeCoefficients) -> dict[str, Array]:
        """The seconds that each cause would take alone."""
        x, b = self._load, timing.block_of(self._load, c)
        waves = timing.waves_of(x)[0] + 1
        return {
            **{name: x.sm_blocks * vars(b)[name] for name in ("compute", "shared", "global_", "loads")},
            **{name: waves * vars(b)[name] for name in ("waits", "chain", "ends")},
            "l2": c.l2 * x.l2,
            "dram": c.dram * x.dram,
            "unhidden": timing.unhidden_time(x, c),
            "launch": timing.launch_time(x, c),
        }

    def bound(self, c: TimeCoefficients) -> Array:
        """The resource that is busy longest. Waiting for loads is memory, and a block's start is launch."""
        t = self._parts(c)
        pipe, mostly_shared = t["shared"] + t["global_"], t["shared"] > t["global_"]
        longest = [
            np.maximum(t["compute"], t["chain"]),
            pipe * mostly_shared,
            np.maximum.reduce(
                [pipe * ~mostly_shared, t["loads"], t["waits"], t["l2"], t["dram"], t["unhidden"]]
            ),
            t["launch"] + t["ends"] / (timing.waves_of(self._load)[0] + 1),
        ]
        return BOUNDS[np.argmax(longest, axis=0)]

    def features(self, c: TimeCoefficients, seconds: Array) -> list[Array]:
        """The launch's counts, some ratios that a tree cannot form, and each cause's share of the time."""
        x, case, cache = self._load, self.cases, self._gpu.l2_bytes
        m, n, k, rounds = case["m"], case["n"], case["k"], case["blocks"] / case["sms"]
        least_alignment = np.minimum(case["a_alignment"], case["b_alignment"])
        sizes = [
            *(case[name] + 1.0 for name in _SEEN),
            *(np.minimum(m, n), m / n, k / np.sqrt(m * n), self.overhang, rounds, x.resident * x.warps),
            *(case["footprint"] / cache, k * n * case["item"] / cache, x.sm_blocks / x.resident),
            *(m / case["tile_m"], n / case["tile_n"], m / case["down"] + n / case["across"]),
            least_alignment,
            np.minimum(np.where(m > n, case["a_alignment"], case["b_alignment"]), 256),
        ]
        return [
            *np.log(sizes),
            *(part / seconds for part in self._parts(c).values()),
            case["a_transposed"] * 1.0 - case["b_transposed"],
            np.where(m > n, case["a_transposed"], ~case["b_transposed"]),
            rounds - np.ceil(rounds),
            timing.waves_of(x)[1] / x.resident,
            x.displaced,
            x.uninvited,
            self._misses.first_reads,
            self._misses.rereads,
            *box_features(case, x.sm_blocks, seconds * self._gpu.clock),
        ]
