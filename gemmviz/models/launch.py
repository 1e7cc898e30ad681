"""How a case of known tiles is laid out on the GPU: its blocks, and their steps along k."""

import numpy as np

from gemmviz.analysis.spread import used_tile
from gemmviz.configs import own_config
from gemmviz.devices import LINE_BYTES, MAX_REGISTERS_PER_THREAD, WARP_SIZE, Device
from gemmviz.families import PARTS_BYTES
from gemmviz.models.cases import SPARE_REGISTERS, Cases
from gemmviz.models.figures import rate_of, sms_of
from gemmviz.models.records import Array, look_up


class Launch(Cases):
    """A case with the usual value for each parameter that it does not state. A and B are as repacked."""

    def __init__(self, c: Cases, gpu: Device) -> None:
        super().__init__(**Cases.columns(c))
        self.pad, self.cluster, self.wide, self.swapped, *along_k = look_up(c.config, _named_parameters).T
        self._repack(*np.greater(along_k, 0))
        self.sms, self.rate, traced, area = sms_of(c, gpu), rate_of(c, gpu), c.traced, c.tile_m * c.tile_n
        # Such kernels fetch no tiles ahead.
        self.teaching = teaching = c.has(lambda family: family.teaching) | traced
        self.gemv = c.kernel == "gemv"
        self.tile_k = tile_k = _given(c.tile_k, np.where(teaching, 1, np.where(c.tensor, 64, 8)))
        self.threads = np.ceil(np.minimum(_given(c.threads, np.clip(area // 64, 128, 256)), 1024))
        self.warps = np.ceil(self.threads / WARP_SIZE)
        self.stages, self.split_k = _given(c.stages, np.where(teaching, 0, 2)), _given(c.split_k, 1)
        usual_registers = np.where(teaching, 32, area // self.threads + SPARE_REGISTERS)
        self.registers = np.minimum(_given(c.registers, usual_registers), MAX_REGISTERS_PER_THREAD)
        self.shared_bytes = _given(c.shared_bytes, self.stages * tile_k * (c.tile_m + c.tile_n) * c.item)

        in_cluster, used = c.has(lambda family: family.sums_in_cluster), np.array([c.tile_m, c.tile_n])
        if (by_tma := c.has(lambda family: family.uses_tma)).any():
            used = np.where(by_tma, used_tile(vars(self) | {"staged": ~in_cluster}), used)
        self.used_rows, self.used_columns = used  # of a tile, that the copy engine loads
        self.cluster_size = np.where(in_cluster, self.split_k, self.cluster * self.wide)
        self.sums_apart = (self.split_k > 1) & ~in_cluster  # a second launch adds the parts of a split k
        self.down = np.ceil(c.m / (c.tile_m * self.cluster)) * self.cluster  # tiles of C
        self.across = np.ceil(c.n / (self.used_columns * self.wide)) * self.wide
        self.blocks = c.batch * self.down * self.across * self.split_k
        self.blocks[traced] = [profile.blocks[0] for profile in c.profile[traced]]
        whole_steps = np.ceil(np.ceil(c.k / tile_k) / self.split_k)
        self.steps = np.where(traced, c.k / tile_k / self.split_k, whole_steps)

    def _repack(self, a_along_k: Array, b_along_k: Array) -> None:
        """Some kernels first copy an operand to aligned rows, to rows that run along k, or to its parts."""
        repacks, parts = self.has(lambda family: family.repacks), self.splits_floats
        a_copied = parts | repacks & ((self.a_alignment < 16) | (a_along_k & self.a_transposed))
        b_copied = parts | repacks & ((self.b_alignment < 16) | (b_along_k & ~self.b_transposed))
        self.a_transposed, self.b_transposed = self.a_transposed & ~a_along_k, self.b_transposed | b_along_k
        self.a_alignment = np.where(a_copied, LINE_BYTES, self.a_alignment)
        self.b_alignment = np.where(b_copied, LINE_BYTES, self.b_alignment)
        self.repackings = 1.0 * a_copied + b_copied - parts  # one launch splits both
        given, self.item = self.item, np.where(parts, PARTS_BYTES, self.item)
        self.tensor = self.tensor | parts
        item = (given + self.item) / 2  # as it is read, and as it is written
        self.repacked_bytes = (a_copied * self.m + b_copied * self.n) * self.batch * self.k * item


def _given(values: Array, otherwise: Array | float) -> Array:
    return np.where(values > 0, values, otherwise)


def _named_parameters(name: str) -> tuple[int, ...]:
    """Those that a run has no column for."""
    if (c := own_config(name)) is None:
        return 0, 1, 1, False, False, False
    return c.pad, c.cluster, c.wide, c.swapped, "a" in c.along_k, "b" in c.along_k
