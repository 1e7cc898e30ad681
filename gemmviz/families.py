"""One record for each kernel family. Other code asks a record for a trait, and never compares names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from gemmviz.devices import WARP_SIZE, Device
from gemmviz.dtypes import item_bytes, on_tensor_cores

if TYPE_CHECKING:
    from gemmviz.configs import Config

FP32_ROW_PAD = 4  # floats added to each shared row of the register and pipelined rungs
WGMMA_STAGING_BYTES = 4096  # each computing warp passes C through two 16×64 boxes of halves
WGMMA_ROWS = (64, 128, 192)  # of one, two or three warpgroups
GEMV_PATCHES = 4  # of 4×4 floats of B, that a thread of gemv loads in a turn
PARTS_DEPTH = 32  # the steps of k in a turn of bf16x6
PARTS_BYTES, PARTS_PRODUCTS = 6, 6  # of a float32 as three bfloat16 parts, and their products that count
STATIC_SHARED_LIMIT = 48 * 1024
GROUP_ROWS = 8  # of tiles, which the fast rungs number down before they move across

Parameters = Mapping[str, int]  # fields of a Config
Rules = Mapping[str, bool]  # each rule in words, and whether it holds


class Interface(Enum):
    """How a kernel is built, and how it is handed its matrices."""

    ARRAYS = auto()  # Numba, as a student writes it: kernel(A, B, C, alpha, beta)
    ADDRESSES = auto()  # Numba: addresses, sizes and row distances
    TENSOR_MAPS = auto()  # Numba: descriptions for the copy engine (TMA)
    PARTS = auto()  # Numba: float32 operands, each beside its bfloat16 parts
    OWN = auto()  # Numba: a user's kernel, with arrays and sizes in any order
    CUTLASS = auto()
    CUBLAS = auto()


def _tiles_bytes(c: Config, row_pad: int = 0) -> int:
    return c.stages * c.tile_k * (c.tile_m + c.tile_n + 2 * row_pad) * item_bytes(str(c.dtype))


def _usual_threads(c: Config) -> int:
    """A warp for each warp's tile, or with none a thread for each cell."""
    return WARP_SIZE * (c.tile_m // c.warp_m) * (c.tile_n // c.warp_n) if c.warp_m else c.tile_m * c.tile_n


@dataclass(frozen=True)
class Family:
    """A Numba family's code is `make_kernel` in `gemmviz/kernels/NAME.py`."""

    name: str
    interface: Interface
    dtypes: tuple[str, ...]  # a config of any but the first has its PTX name as a last part; none: any type
    parts: tuple[str, ...] = ()  # of a config's name, after the family's
    options: tuple[str, ...] = ()  # further parts, left out at their defaults
    usual: str = ""  # the parts that the bare name stands for
    implied: Callable[[Parameters], Parameters] = lambda given: {}  # what a name leaves out
    rules: Callable[[Config], Rules] = lambda c: {}
    shared_bytes: Callable[[Config], int] = _tiles_bytes  # of a block, without the unused ones
    oldest: Callable[[Config], tuple[int, int]] = lambda c: (7, 0)  # the compute capability that it needs
    # Of "a", "b" and "c": the matrices whose rows must start on multiples of 16 bytes,
    must_align: Callable[[Config], str] = lambda c: ""
    fast_if_aligned: str = ""  # and those that let a faster form run if they do
    repacks: bool = False  # a launch first copies A or B to aligned rows, if it has none
    swapped: Callable[[Config], bool] = lambda c: False  # it computes the transposed product
    x_down_rows: bool = False  # threadIdx.x runs down a column of C, so that its accesses are not coalesced
    threads: Callable[[Config], int] = _usual_threads  # of a block
    starts_early: bool = False  # on Hopper it starts as the previous launch ends, and waits for it itself
    sums_in_cluster: bool = False  # the parts of a split k meet in shared memory, with no second launch

    @property
    def teaching(self) -> bool:
        """Whether it is plain Numba, with a thread for each cell of C."""
        return self.interface is Interface.ARRAYS

    @property
    def is_fast_rung(self) -> bool:
        return self.interface in (Interface.ADDRESSES, Interface.TENSOR_MAPS, Interface.PARTS)

    @property
    def batched(self) -> bool:
        """Whether one launch can compute a batch."""
        return self.is_fast_rung or self.is_library

    @property
    def uses_tma(self) -> bool:
        return self.interface is Interface.TENSOR_MAPS

    @property
    def splits_floats(self) -> bool:
        """Whether it multiplies float32 on tensor cores, as bfloat16 parts that a first launch makes."""
        return self.interface is Interface.PARTS

    @property
    def uses_wgmma(self) -> bool:
        return self.uses_tma or self.splits_floats

    @property
    def stores_by_tma(self) -> bool:
        """Whether its faster form hands finished tiles to the copy engine."""
        return self.uses_tma and not self.sums_in_cluster

    @property
    def uses_cutlass(self) -> bool:
        return self.interface is Interface.CUTLASS

    @property
    def is_library(self) -> bool:
        """Whether it chooses its own kernel, and hides it."""
        return self.interface is Interface.CUBLAS

    @property
    def in_numba(self) -> bool:
        return not (self.uses_cutlass or self.is_library)

    @property
    def has_square_tile(self) -> bool:
        """Whether one number gives its tile, as in the paper."""
        return self.parts == ("{tile_k}",)


def _thread_a_cell(side: int, stages: int) -> Parameters:
    return {"tile_m": side, "tile_n": side, "thread_m": 1, "thread_n": 1, "stages": stages}


def _lanes_4_by_8(given: Parameters) -> Parameters:
    return {"warp_m": 4 * given["thread_m"], "warp_n": 8 * given["thread_n"]}


def _tiled_bytes(c: Config) -> int:
    return 2 * 4 * c.tile_k * (c.tile_k + c.pad)


def _with_barriers(c: Config, tiles: int) -> int:
    barriers, room_to_align = 16 * c.stages, 1024
    return tiles + barriers + room_to_align


def _wgmma_rows(c: Config) -> int:
    return c.tile_n if c.swapped else c.tile_m


def _wgmma_warp_tile(given: Parameters) -> Parameters:
    if given["tile_m"] in WGMMA_ROWS:
        return {"warp_m": 16, "warp_n": given["tile_n"]}
    return {"warp_m": given["tile_m"], "warp_n": 16}


def _wgmma_bytes(c: Config) -> int:
    whole_boxes = c.tile_n + -c.tile_n % 64
    tiles = c.stages * (c.tile_m + whole_boxes) * c.tile_k * item_bytes(str(c.dtype))
    return _with_barriers(c, tiles + WGMMA_STAGING_BYTES * _wgmma_rows(c) // 16)


def _wgmma_threads(c: Config) -> int:
    """Registers are handed over a warpgroup at a time, so a large tile has a whole one to load."""
    return 2 * _wgmma_rows(c) + (WARP_SIZE if _wgmma_rows(c) == 64 else 4 * WARP_SIZE)


def skinny_tiles_bytes(c: Config) -> int:
    """The block's sums take the place of its tiles at the end."""
    return max(_tiles_bytes(c), 4 * c.tile_m * (c.tile_n + FP32_ROW_PAD))


def _gemv_bytes(c: Config) -> int:
    return 4 * c.tile_m * (c.tile_n + FP32_ROW_PAD) * c.tile_k // (4 * GEMV_PATCHES)


def _tiled_rules(c: Config) -> Rules:
    fits = _tiled_bytes(c) <= STATIC_SHARED_LIMIT
    return {f"its padded tiles pass the limit of {STATIC_SHARED_LIMIT:,} static bytes": fits}


def _warp_tile_rules(c: Config) -> dict[str, bool]:
    whole_warps = c.tile_m % c.warp_m == 0 and c.tile_n % c.warp_n == 0
    return {
        f"the block tile must be a multiple of the warp's {c.warp_m}×{c.warp_n}": whole_warps,
        "it needs 2 to 8 stages": 2 <= c.stages <= 8,
    }


def _power_of_two_rules(c: Config) -> dict[str, bool]:
    powers = all(side.bit_count() == 1 for side in (c.tile_m, c.tile_n, c.tile_k))
    return _warp_tile_rules(c) | {"the sides of the block tile must be powers of two": powers}


def _thread_tile_rules(c: Config) -> Rules:
    return _power_of_two_rules(c) | {
        "a thread's tile has sides of 4, 8 or 16": {c.thread_m, c.thread_n} <= {4, 8, 16},
        "a thread has registers for at most 128 outputs": c.thread_m * c.thread_n <= 128,
        "the step along k must be 8, 16 or 32": c.tile_k in (8, 16, 32),
    }


def _mma_rules(c: Config) -> Rules:
    return _power_of_two_rules(c) | {
        "a warp's tile has sides of 16, 32 or 64": {c.warp_m, c.warp_n} <= {16, 32, 64},
        "the block tile's sides must be at least 32": min(c.tile_m, c.tile_n, c.tile_k) >= 32,
        "the step along k must be 32 or 64": c.tile_k in (32, 64),
    }


def _line_rule(c: Config) -> dict[str, bool]:
    depths = (128,) if item_bytes(str(c.dtype)) == 1 else (64, 128)
    return {f"the step along k is {' or '.join(map(str, depths))} in {c.dtype}": c.tile_k in depths}


def _wgmma_rules(c: Config) -> Rules:
    return {
        "one side of the block tile must be 64, 128 or 192": _wgmma_rows(c) in WGMMA_ROWS,
        "the block tile's rows are a multiple of 8, from 64 to 248": c.tile_m in range(64, 249, 8),
        "the block tile's columns are a multiple of 16, from 64 to 256": c.tile_n in range(64, 257, 16),
        "it needs 2 to 16 stages": 2 <= c.stages <= 16,
        "only a block tile of 64, 128 or 192 rows can split k": c.split_k == 1 or not c.swapped,
        **_line_rule(c),
        "a cluster has sides of 1, 2 or 4, and at most 8 blocks": {c.cluster, c.wide} <= {1, 2, 4}
        and c.cluster_size <= 8,
        "each block's share of a tile must be a multiple of 8": c.tile_m % (8 * c.wide) == 0
        and c.tile_n % (8 * c.cluster) == 0,
    }


def _bf16x6_rules(c: Config) -> Rules:
    return {
        "the block tile has 64 or 128 rows": c.tile_m in (64, 128),
        "the block tile's columns are a multiple of 16, from 32 to 144": c.tile_n in range(32, 145, 16),
        f"the step along k is {PARTS_DEPTH}": c.tile_k == PARTS_DEPTH,
        "it needs 2 to 16 stages": 2 <= c.stages <= 16,
    }


def _skinny_rules(c: Config) -> Rules:
    return _line_rule(c) | {
        "the block tile's rows are a multiple of 8, up to 256": c.tile_m in range(8, 257, 8),
        "the block tile has 64 or 128 columns": c.tile_n in (64, 128),
        "it needs 2 to 16 stages": 2 <= c.stages <= 16,
        "k can be split at most 8 ways, the size of a cluster": c.split_k <= 8,
    }


def _gemv_rules(c: Config) -> Rules:
    return {
        "the block tile has at most 8 rows": c.tile_m <= 8,
        "the block tile has 4 to 128 columns, a power of two": c.tile_n in (4, 8, 16, 32, 64, 128),
        "a block has 64 to 512 threads, each for 4 columns and 16 steps of k": c.tile_k % 16 == 0
        and c.threads in (64, 128, 256, 512),
    }


_BLOCK, _THREAD, _WARP = "{tile_m}x{tile_n}x{tile_k}", "{thread_m}x{thread_n}", "{warp_m}x{warp_n}"
_STAGES, _SPLIT = "s{stages}", "split{split_k}"
_HOPPER_DTYPES = ("float16", "bfloat16", "float8_e4m3fn")
_RECORDS = (
    Family(
        "naive",
        Interface.ARRAYS,
        ("float32",),
        implied=lambda given: _thread_a_cell(32, stages=0),
        x_down_rows=True,
    ),
    Family(
        "coalesced",
        Interface.ARRAYS,
        ("float32",),
        implied=lambda given: _thread_a_cell(32, stages=0),
    ),
    Family(
        "tiled",
        Interface.ARRAYS,
        ("float32",),
        parts=("{tile_k}",),
        options=("pad{pad}", "unused{unused}"),
        usual="16",
        implied=lambda given: _thread_a_cell(given["tile_k"], stages=1),
        rules=_tiled_rules,
        shared_bytes=_tiled_bytes,
    ),
    Family(
        "register",
        Interface.ADDRESSES,
        ("float32",),
        parts=(_BLOCK, _THREAD),
        usual="128x128x16-8x16",
        implied=lambda given: {**_lanes_4_by_8(given), "stages": 2},
        rules=_thread_tile_rules,
        shared_bytes=lambda c: _tiles_bytes(c, FP32_ROW_PAD),
        fast_if_aligned="abc",
    ),
    Family(
        "pipelined",
        Interface.ADDRESSES,
        ("float32",),
        parts=(_BLOCK, _THREAD, _STAGES),
        options=(_SPLIT,),
        usual="128x128x8-8x16-s4",
        implied=_lanes_4_by_8,
        rules=_thread_tile_rules,
        shared_bytes=lambda c: _tiles_bytes(c, FP32_ROW_PAD),
        oldest=lambda c: (8, 0),
        fast_if_aligned="abc",
    ),
    Family(
        "mma",
        Interface.ADDRESSES,
        ("float16", "bfloat16"),
        parts=(_BLOCK, _WARP, _STAGES),
        options=(_SPLIT,),
        usual="128x128x64-64x64-s3",
        rules=_mma_rules,
        oldest=lambda c: (7, 5),
        repacks=True,
    ),
    Family(
        "wgmma",
        Interface.TENSOR_MAPS,
        _HOPPER_DTYPES,
        parts=(_BLOCK, _STAGES),
        options=("c{cluster}", "w{wide}", _SPLIT),
        usual="128x256x64-s4-c2",
        implied=_wgmma_warp_tile,
        rules=_wgmma_rules,
        shared_bytes=_wgmma_bytes,
        fast_if_aligned="c",
        repacks=True,
        swapped=lambda c: c.tile_m not in WGMMA_ROWS,
        threads=_wgmma_threads,
        starts_early=True,
    ),
    Family(
        "bf16x6",
        Interface.PARTS,
        ("float32",),
        parts=(_BLOCK, _STAGES),
        options=(_SPLIT,),
        usual="128x128x32-s4",
        implied=_wgmma_warp_tile,
        rules=_bf16x6_rules,
        shared_bytes=lambda c: _with_barriers(c, c.stages * c.tile_k * (c.tile_m + c.tile_n) * PARTS_BYTES),
        threads=_wgmma_threads,
        starts_early=True,
    ),
    Family(
        "skinny",
        Interface.TENSOR_MAPS,
        _HOPPER_DTYPES,
        parts=(_BLOCK, _STAGES),
        options=(_SPLIT,),
        usual="16x64x64-s10",
        implied=lambda given: {"warp_m": given["tile_m"], "warp_n": 16},
        rules=_skinny_rules,
        shared_bytes=lambda c: _with_barriers(c, skinny_tiles_bytes(c)),
        repacks=True,
        swapped=lambda c: True,
        threads=lambda c: 2 * c.tile_n + WARP_SIZE,
        starts_early=True,
        sums_in_cluster=True,
    ),
    Family(
        "gemv",
        Interface.ADDRESSES,
        ("float32",),
        parts=(_BLOCK,),
        options=(_SPLIT,),
        usual="1x32x512",
        implied=lambda given: {"thread_m": given["tile_m"], "thread_n": 4},
        rules=_gemv_rules,
        shared_bytes=_gemv_bytes,
        fast_if_aligned="ab",
        threads=lambda c: c.tile_n * c.tile_k // (16 * GEMV_PATCHES),
        starts_early=True,
    ),
    Family(
        "cutlass",
        Interface.CUTLASS,
        ("float32", "float16"),
        parts=(_BLOCK, _WARP, _STAGES),
        usual="128x128x8-32x64-s2",
        rules=_warp_tile_rules,
        # Only two stages of FP32 do without asynchronous copies.
        oldest=lambda c: (8, 0) if c.stages > 2 or on_tensor_cores(str(c.dtype)) else (7, 0),
        must_align=lambda c: "abc" if on_tensor_cores(str(c.dtype)) else "",
    ),
    Family("cublas", Interface.CUBLAS, ()),
)
FAMILIES = {family.name: family for family in _RECORDS}
NUMBA_FAMILIES = tuple(family.name for family in _RECORDS if family.in_numba)
# The types that some kernel of known code computes in. The others are cuBLAS's alone.
KERNEL_DTYPES = tuple(dict.fromkeys(dtype for family in _RECORDS for dtype in family.dtypes))
# The second launch of a split k, and the copies before a launch that repacks or splits floats.
# No name selects them.
SUM_PARTS = Family("split_k", Interface.ADDRESSES, KERNEL_DTYPES, starts_early=True)
REPACK = Family("repack", Interface.ADDRESSES, _HOPPER_DTYPES, starts_early=True)
BF16_PARTS = Family("bf16_parts", Interface.ADDRESSES, ("float32",), starts_early=True)
OWN = Family("own", Interface.OWN, ("float32",))  # users' kernels, under names of their choosing


def peak_flops(device: Device, dtype: str, kernel: str = "") -> float:
    """The compute roof of a row's `kernel`. NaN if it is not known."""
    if has_trait(kernel, lambda family: family.splits_floats):
        return device.peak_flops("bfloat16") / PARTS_PRODUCTS
    return device.peak_flops(dtype)


def has_trait(kernel: str, trait: Callable[[Family], bool]) -> bool:
    """For a row's `kernel`, which may be another tool's and then has no trait."""
    return kernel in FAMILIES and trait(FAMILIES[kernel])
