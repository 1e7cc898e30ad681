"""How a product is computed: a kernel family and its parameters, under one short name."""

import re
from dataclasses import dataclass
from functools import lru_cache

from gemmviz.devices import MAX_SHARED_PER_BLOCK, MAX_THREADS_PER_BLOCK, WARP_SIZE, Device
from gemmviz.problem import ITEM_BYTES, Problem

TEACHING_FAMILIES = ("naive", "coalesced", "tiled")
NUMBA_FAMILIES = (*TEACHING_FAMILIES, "register", "pipelined", "mma", "wgmma")
FAMILIES = (*NUMBA_FAMILIES, "cutlass", "cublas")

FP32_ROW_PAD = 4  # floats added to each shared row of the register and pipelined rungs
WGMMA_STAGING_BYTES = 4096  # each computing warp passes C through two 16×64 boxes of halves
STATIC_SHARED_LIMIT = 48 * 1024

_BLOCK = r"-(?P<tile_m>\d+)x(?P<tile_n>\d+)x(?P<tile_k>\d+)"
_THREAD = r"-(?P<thread_m>\d+)x(?P<thread_n>\d+)"
_WARP = r"-(?P<warp_m>\d+)x(?P<warp_n>\d+)"
_STAGES = r"-s(?P<stages>\d+)"
_SPLIT = r"(?:-split(?P<split_k>\d+))?"
# family: (what follows its name, what its bare name stands for)
_GRAMMAR = {
    "naive": ("", "naive"),
    "coalesced": ("", "coalesced"),
    "tiled": (r"-(?P<tile_k>\d+)(?:-pad(?P<pad>\d+))?(?:-unused(?P<unused>\d+))?", "tiled-16"),
    "register": (_BLOCK + _THREAD, "register-128x128x16-8x16"),
    "pipelined": (_BLOCK + _THREAD + _STAGES + _SPLIT, "pipelined-128x128x8-8x16-s4"),
    "mma": (_BLOCK + _WARP + _STAGES + _SPLIT, "mma-128x128x64-64x64-s3"),
    "wgmma": (_BLOCK + _STAGES + r"(?:-c(?P<cluster>\d+))?" + _SPLIT, "wgmma-128x256x64-s4-c2"),
    "cutlass": (_BLOCK + _WARP + _STAGES + r"(?P<half>-f16)?", "cutlass-128x128x8-32x64-s2"),
    "cublas": ("", "cublas"),
}


@dataclass(frozen=True)
class Config:
    """Made by `parse_config`. A parameter that the family lacks, or that cuBLAS hides, is 0."""

    kernel: str
    dtype: str | None = "float32"  # None: any
    tile_m: int = 0  # the part of C that a block computes, and its step along k
    tile_n: int = 0
    tile_k: int = 0
    warp_m: int = 0  # the part that a warp computes
    warp_n: int = 0
    thread_m: int = 0  # the part that a thread computes, where no tensor core does it
    thread_n: int = 0
    stages: int = 0  # tiles of A and B held in shared memory at once
    split_k: int = 1  # blocks that share the reduction of one tile of C
    cluster: int = 1  # blocks that share their loads of B
    pad: int = 0  # floats added to each row of a shared tile
    unused: int = 0  # bytes of shared memory that are asked for and never touched

    @property
    def name(self) -> str:
        parts = [self.kernel]
        if self.kernel == "tiled":
            parts.append(str(self.tile_k))
        elif self.tile_k:
            parts.append(f"{self.tile_m}x{self.tile_n}x{self.tile_k}")
        if self.kernel in ("register", "pipelined"):
            parts.append(f"{self.thread_m}x{self.thread_n}")
        if self.kernel in ("mma", "cutlass"):
            parts.append(f"{self.warp_m}x{self.warp_n}")
        if self.kernel in ("pipelined", "mma", "wgmma", "cutlass"):
            parts.append(f"s{self.stages}")
        options = (("c", self.cluster, 1), ("split", self.split_k, 1), ("pad", self.pad, 0))
        parts += [f"{label}{value}" for label, value, default in options if value != default]
        if self.unused:
            parts.append(f"unused{self.unused}")
        if self.kernel == "cutlass" and self.dtype == "float16":
            parts.append("f16")
        return "-".join(parts)

    def __str__(self) -> str:
        return self.name

    @property
    def threads(self) -> int:
        if self.kernel == "cublas":
            return 0
        if self.kernel in TEACHING_FAMILIES:
            return self.tile_m * self.tile_n
        warps = (self.tile_m // self.warp_m) * (self.tile_n // self.warp_n)
        return WARP_SIZE * (warps + (self.kernel == "wgmma"))  # wgmma has one more warp, which only loads

    @property
    def block(self) -> tuple[int, int]:
        return (self.tile_n, self.tile_m) if self.kernel in TEACHING_FAMILIES else (self.threads, 1)

    def tiles(self, m: int, n: int) -> tuple[int, int]:
        """How many tiles cover C, down and across."""
        return -(-m // self.tile_m), -(-n // self.tile_n)

    def grid(self, m: int, n: int) -> tuple[int, int]:
        """The launch grid of a teaching rung. The naive one is slow because its x runs down the rows."""
        down, across = self.tiles(m, n)
        return (down, across) if self.kernel == "naive" else (across, down)

    @property
    def shared_bytes(self) -> int:
        """Shared memory of a block. For CUTLASS it is a lower bound: the built kernel adds its padding."""
        if self.kernel == "tiled":
            return 2 * 4 * self.tile_k * (self.tile_k + self.pad) + self.unused
        edges = self.tile_m + self.tile_n + 2 * FP32_ROW_PAD * (self.kernel in ("register", "pipelined"))
        tiles = self.stages * self.tile_k * edges * ITEM_BYTES[self.dtype or "float32"]
        if self.kernel == "wgmma":  # staging, barriers, and room to align the tiles to 1 KiB
            return tiles + WGMMA_STAGING_BYTES * self.tile_m // 16 + 16 * self.stages + 1024
        return tiles

    @property
    def needs_aligned_rows(self) -> bool:
        """Whether it reads A and B only in whole, aligned 16-byte pieces."""
        return self.kernel == "wgmma" or (self.kernel == "cutlass" and self.dtype == "float16")

    def refusal(self, problem: Problem, device: Device) -> str | None:
        """Why this config cannot run the problem on the GPU, or None if it can."""
        if self.dtype not in (None, problem.dtype):
            return f"{self} computes in {self.dtype}, not {problem.dtype}: choose a {problem.dtype} config."
        if self.kernel == "wgmma" and device.cc != (9, 0):
            return f"{self} needs a Hopper GPU (9.0), and {device.name} is {device.capability}: use mma."
        asynchronous = self.kernel == "pipelined" or (
            self.kernel == "cutlass" and (self.stages > 2 or self.dtype == "float16")
        )
        oldest = (8, 0) if asynchronous else (7, 5) if self.kernel == "mma" else (7, 0)
        if device.cc < oldest:
            return (
                f"{self} needs compute capability {oldest[0]}.{oldest[1]} or newer, and {device.name} is "
                f"{device.capability}: use register or cublas."
            )
        if self.shared_bytes > device.architecture.shared_per_block:
            return (
                f"{self} needs {self.shared_bytes:,} bytes of shared memory a block, and {device.name} "
                f"allows {device.architecture.shared_per_block:,}: use a smaller tile, or fewer stages or "
                "unused bytes."
            )
        rows = [problem.stored_a[1], problem.stored_b[1]] + [problem.n] * (self.kernel == "cutlass")
        if self.needs_aligned_rows and any(length % 8 for length in rows):
            return f"{self} needs stored rows of a multiple of 8 elements, and {problem} has {rows}: use mma."
        return None


def parse_config(config: "str | Config") -> Config:
    """The config with this name. A family's bare name stands for its usual config."""
    return config if isinstance(config, Config) else _parse(str(config).strip().lower().replace("×", "x"))


@lru_cache(maxsize=4096)
def _parse(name: str) -> Config:
    family = name.partition("-")[0]
    if family not in _GRAMMAR:
        examples = ", ".join(example for _, example in _GRAMMAR.values())
        raise ValueError(f"Unknown config {name!r}: names look like {examples}.")
    pattern, usual = _GRAMMAR[family]
    match = re.fullmatch(family + pattern, usual if name == family else name)
    if match is None:
        raise ValueError(f"Unknown config {name!r}: a {family} config is named like {usual}.")
    given = match.groupdict()
    half = given.pop("half", None) or family in ("mma", "wgmma")
    fields = {field: int(text) for field, text in given.items() if text}
    if any(value == 0 for field, value in fields.items() if field not in ("pad", "unused")):
        raise ValueError(f"{name} is impossible: its sizes and counts must be at least 1.")
    dtype = None if family == "cublas" else "float16" if half else "float32"
    config = Config(family, dtype, **fields, **_implied(family, fields))
    if rule := _broken_rule(config):
        raise ValueError(f"{name} is impossible: {rule}.")
    return config


def _implied(family: str, given: dict[str, int]) -> dict[str, int]:
    """The parameters that a name leaves out."""
    if family in TEACHING_FAMILIES:
        side = given.get("tile_k", 32)
        return {
            "tile_m": side,
            "tile_n": side,
            "thread_m": 1,
            "thread_n": 1,
            "stages": int(family == "tiled"),
        }
    if family in ("register", "pipelined"):  # the lanes of a warp form a 4×8 grid
        warp = {"warp_m": 4 * given["thread_m"], "warp_n": 8 * given["thread_n"]}
        return warp | ({"stages": 2} if family == "register" else {})
    return {"warp_m": 16, "warp_n": given["tile_n"]} if family == "wgmma" else {}


def _broken_rule(c: Config) -> str | None:
    if c.threads > MAX_THREADS_PER_BLOCK:
        return f"it needs {c.threads:,} threads a block, and the limit is {MAX_THREADS_PER_BLOCK:,}"
    if c.shared_bytes > MAX_SHARED_PER_BLOCK:
        return (
            f"it needs {c.shared_bytes:,} bytes of shared memory a block, and the limit is "
            f"{MAX_SHARED_PER_BLOCK:,}"
        )
    if c.kernel in (*TEACHING_FAMILIES, "cublas"):
        too_padded = c.shared_bytes - c.unused > STATIC_SHARED_LIMIT
        return (
            f"its padded tiles pass the limit of {STATIC_SHARED_LIMIT:,} static bytes" if too_padded else None
        )
    sides, warp = (c.tile_m, c.tile_n, c.tile_k), f"{c.warp_m}×{c.warp_n}"
    rules = {
        f"the block tile must be a multiple of the warp's {warp}": not (
            c.tile_m % c.warp_m or c.tile_n % c.warp_n
        ),
        "it needs 2 to 8 stages": 2 <= c.stages <= 8,
        "k can be split at most 64 ways": c.split_k <= 64,
    }
    if c.kernel in ("register", "pipelined", "mma"):
        rules["the sides of the block tile must be powers of two"] = all(s.bit_count() == 1 for s in sides)
    if c.kernel in ("register", "pipelined"):
        rules |= {
            "a thread's tile has sides of 4, 8 or 16": {c.thread_m, c.thread_n} <= {4, 8, 16},
            "a thread has registers for at most 128 outputs": c.thread_m * c.thread_n <= 128,
            "the step along k must be 8, 16 or 32": c.tile_k in (8, 16, 32),
        }
    if c.kernel == "mma":
        rules |= {
            "a warp's tile has sides of 16, 32 or 64": {c.warp_m, c.warp_n} <= {16, 32, 64},
            "the block tile's sides must be at least 32": min(sides) >= 32,
            "the step along k must be 32 or 64": c.tile_k in (32, 64),
        }
    if c.kernel == "wgmma":
        rules |= {
            "the block tile is 64 or 128, by 64, 128, 192 or 256, by 64": (
                c.tile_m in (64, 128) and c.tile_n in (64, 128, 192, 256) and c.tile_k == 64
            ),
            "a cluster has at most 2 blocks": c.cluster <= 2,
        }
    return next((rule for rule, holds in rules.items() if not holds), None)
