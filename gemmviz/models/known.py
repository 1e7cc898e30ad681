"""Launches whose kernel is known: from counts, through busy times, to a time."""

import numpy as np

from gemmviz.devices import Device
from gemmviz.models import timing
from gemmviz.models.boxes import box_features
from gemmviz.models.busy import Times
from gemmviz.models.cases import TRACED, Cases, code_of
from gemmviz.models.counts import profile_of
from gemmviz.models.counts.staged import main_loops_of
from gemmviz.models.factors import factors_of
from gemmviz.models.launch import Launch
from gemmviz.models.load import Load
from gemmviz.models.records import Array, Columns, look_up, marked
from gemmviz.models.timing import TimeCoefficients

_SEEN = """m n k tile_m tile_n tile_k warps split_k steps down across stages pad cluster wide swapped
    a_alignment b_alignment c_alignment a_transposed b_transposed reads_c narrow
    cold batch repackings""".split()


class KnownKernels:
    START = TimeCoefficients()

    def __init__(self, cases: Cases, gpu: Device) -> None:
        self.cases = c = Launch(cases, gpu)
        self.gpu, self.sms, self.rate, self._profile = gpu, c.sms, c.rate, profile_of(c)
        self._load = Load(self._profile, c, gpu)
        self.busy = self._load.busy
        loops, index = main_loops_of(c)
        loop = np.where(c.teaching, "plain", np.array([each.name for each in loops], object)[index])
        self.family = marked(np.where(c.traced, TRACED, loop), ~c.teaching & (c.item == 1), "fp8")
        code = marked(look_up(c.config, code_of, object), c.narrow, "narrow")
        self.config = marked(code, c.tensor & (c.split_k > 1), "split")  # it writes other results
        # What a split of k pads beyond whole steps is the split's cost, and counts as instructions.
        padded = c.blocks / c.split_k * c.tile_m * c.tile_n * np.ceil(c.k / c.tile_k) * c.tile_k
        self.overhang = np.minimum(self._profile.multiply_adds, padded) / c.work
        self.rounds, self.unseen = c.blocks / c.sms, np.zeros(len(c))

    def times(self, c: TimeCoefficients) -> Times:
        return timing.times_of(self._load, c)

    def counts(self) -> Columns:
        p = self._profile
        return {
            "instructions": p.instructions,
            "shared_wavefronts": p.shared_wavefronts,
            "global_wavefronts": p.global_wavefronts,
            "l2_bytes": p.l2_read_bytes + p.l2_write_bytes,
            "dram_bytes": self._load.missed.dram_bytes,
            "waves": self.rounds / self._load.resident,
            "blocks": p.blocks,
            "round_trips": p.l1_round_trips + p.l2_round_trips,
        }

    def factors(self, c: TimeCoefficients) -> Columns:
        x, own = Load(self._profile, self.cases, self.gpu, full=True), self.times(c)
        block, never_waiting, blocks = timing.Block(x, c), timing.Block(x, c), self.rounds / self.overhang
        never_waiting.loads = never_waiting.waits = np.zeros(len(blocks))
        running = {
            "efficiency_loss": timing.steady_time(x, never_waiting, c, blocks),
            "waiting_loss": timing.steady_time(x, block, c, blocks) + timing.unhidden_time(x, c),
            "waves_loss": np.minimum(timing.times_of(x, c).total, own.total) - own.launch,
            "occupancy_loss": own.total - own.launch,
        }
        return factors_of(self.cases.work, own.launch, x.busy, self.overhang, **running)

    def features(self, c: TimeCoefficients, seconds: Array) -> list[Array]:
        """The launch's counts, some ratios that a tree cannot form, and each cause's share of the time."""
        x, case, cache, b = self._load, self.cases, self.gpu.l2_bytes, timing.Block(self._load, c)
        (m, n, k), (full_waves, last_wave) = (case.m, case.n, case.k), timing.waves_of(x)
        causes = [
            *(x.sm_blocks * part for part in (b.compute, b.shared, b.global_, b.loads)),
            *((full_waves + 1) * part for part in (b.waits, b.chain, b.ends)),
            *(c.l2 * x.l2, c.dram * x.dram, timing.unhidden_time(x, c), timing.launch_time(x, c)),
        ]
        return [
            *(getattr(case, name) for name in _SEEN),
            *(np.minimum(m, n), m / n, k / np.sqrt(m * n), self.overhang, self.rounds, x.resident * x.warps),
            *(case.footprint / cache, k * n * case.item / cache, x.sm_blocks / x.resident),
            *(m / case.tile_m, n / case.tile_n, m / case.down + n / case.across, case.operand_alignment),
            np.minimum(np.where(m > n, case.a_alignment, case.b_alignment), 256),
            *(cause / seconds for cause in causes),
            case.a_transposed * 1.0 - case.b_transposed,
            np.where(m > n, case.a_transposed, ~case.b_transposed),
            *(self.rounds - np.ceil(self.rounds), last_wave / x.resident, x.displaced, x.late_starts),
            *(x.missed.first_reads, x.missed.rereads),
            *box_features(case, x.sm_blocks, seconds * self.gpu.clock),
        ]
