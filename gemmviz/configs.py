"""How a product is computed: a kernel family and its parameters, under one short name."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from gemmviz.devices import LINE_BYTES, MAX_THREADS_PER_BLOCK, Device
from gemmviz.dtypes import DEFAULT_DTYPE, DTYPES
from gemmviz.families import FAMILIES, Family
from gemmviz.problem import Problem


@dataclass(frozen=True)
class Config:
    """Made by `parse_config`. A parameter that the family lacks, or that cuBLAS hides, is 0."""

    kernel: str
    dtype: str | None = DEFAULT_DTYPE  # None: any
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
    wide: int = 1  # blocks that share their loads of A
    pad: int = 0  # floats added to each row of a shared tile
    unused: int = 0  # bytes of shared memory that are asked for and never touched

    @property
    def family(self) -> Family:
        return FAMILIES[self.kernel]

    @property
    def name(self) -> str:
        family, own, defaults = self.family, vars(self), vars(Config)
        chosen = [part for part in family.options if part.format_map(own) != part.format_map(defaults)]
        parts = [part.format_map(own) for part in (self.kernel, *family.parts, *chosen)]
        if self.dtype in family.dtypes[1:]:
            parts.append(DTYPES[str(self.dtype)].ptx)
        return "-".join(parts)

    def __str__(self) -> str:
        return self.name

    @property
    def usual_dtype(self) -> str:
        return self.dtype or DEFAULT_DTYPE

    @property
    def threads(self) -> int:
        return self.family.threads(self)

    @property
    def block(self) -> tuple[int, int]:
        return (self.tile_n, self.tile_m) if self.family.teaching else (self.threads, 1)

    def tiles(self, m: int, n: int) -> tuple[int, int]:
        """How many tiles cover C, down and across."""
        return -(-m // self.tile_m), -(-n // self.tile_n)

    def grid(self, m: int, n: int) -> tuple[int, int]:
        """The launch grid of a teaching rung."""
        down, across = self.tiles(m, n)
        return (down, across) if self.family.x_down_rows else (across, down)

    @property
    def shared_bytes(self) -> int:
        """Shared memory of a block. For CUTLASS it is a lower bound: the built kernel adds its padding."""
        return self.family.shared_bytes(self) + self.unused

    @property
    def needs_aligned_rows(self) -> bool:
        """Whether it reads A and B only in whole, aligned 16-byte pieces."""
        return bool(self.family.must_align(self))

    @property
    def swapped(self) -> bool:
        """Whether it computes the transposed product, so that B takes the rows of `wgmma`."""
        return self.family.swapped(self)

    @property
    def cluster_size(self) -> int:
        """The blocks that share their loads."""
        return self.cluster * self.wide

    @property
    def lines(self) -> int:
        """Of 128 bytes, in its step along k."""
        return self.tile_k * DTYPES[self.usual_dtype].bytes // LINE_BYTES

    @property
    def along_k(self) -> str:
        """Of "a" and "b", those whose rows must run along k. Others come only in 16 bits, 64 at a time."""
        if self.family.uses_tma and DTYPES[self.usual_dtype].bytes == 1:
            return "ab"
        return "a" if self.swapped and self.tile_m % 64 else ""

    @property
    def sums_apart(self) -> bool:
        """Whether a second launch adds the parts of a split k."""
        return self.split_k > 1 and not self.family.sums_in_cluster

    def in_dtype(self, dtype: str) -> "Config":
        """The same tiles, in bytes, in another of its family's types. If there is none, itself."""
        if self.dtype == dtype or dtype not in self.family.dtypes or not self.family.in_numba:
            return self
        depth = self.tile_k * DTYPES[str(self.dtype)].bytes // DTYPES[dtype].bytes
        return replace(self, dtype=dtype, tile_k=depth)

    def refusal(self, problem: Problem, device: Device) -> str | None:
        """Why this config cannot run the problem on the GPU, and what can. None if it can itself."""
        obstacle = self._obstacle(problem, device)
        smaller = ", or a smaller tile, or fewer stages or unused bytes" * ("shared memory" in str(obstacle))
        return obstacle and f"{obstacle}: {alternative(problem, device)}{smaller}."

    def _obstacle(self, problem: Problem, device: Device) -> str | None:
        family, element, most_shared = self.family, problem.element, device.architecture.shared_per_block
        if self.dtype not in (None, problem.dtype):
            return f"{self} computes in {self.dtype}, not {problem.dtype}"
        if problem.batch > 1 and not family.batched:
            return f"{self} computes one product a launch, not {problem.batch}"
        if family.uses_wgmma and device.cc != (9, 0):
            return f"{self} needs a Hopper GPU (9.0), and {device.name} is {device.capability}"
        for needy, (major, minor) in ((problem.dtype, element.capability), (self, family.oldest(self))):
            if device.cc < (major, minor):
                needed = f"compute capability {major}.{minor} or newer"
                return f"{needy} needs {needed}, and {device.name} is {device.capability}"
        if self.shared_bytes > most_shared:
            needed = f"{self.shared_bytes:,} bytes of shared memory a block"
            return f"{self} needs {needed}, and {device.name} allows {most_shared:,}"
        is_odd = problem.layout != "nt" or problem.row_bytes("a") % 16 or problem.row_bytes("c") % 16
        if family.is_library and element.cublas_lt and is_odd:
            return (
                f"cuBLAS multiplies {problem.dtype} only in layout nt, with k a multiple of "
                f"{16 // element.bytes} and n of {16 // element.result_bytes}, and not {problem}"
            )
        rows = [problem.row_bytes(matrix) // element.bytes for matrix in family.must_align(self)]
        if any(size % (unit := 16 // element.bytes) for size in rows):
            return f"{self} needs stored rows of a multiple of {unit} elements, and {problem} has {rows}"
        return None


def alternative(problem: Problem, device: Device) -> str:
    """Advice that works for this product on this GPU. Every GPU has cuBLAS in float16."""
    for name, layout in (("register", ""), ("mma", ""), ("cublas", ""), ("cublas", "nt"), ("wgmma", "")):
        config = parse_config(name).in_dtype(problem.dtype)
        if not config._obstacle(replace(problem, layout=layout) if layout else problem, device):
            return f"use {name}" + f" in layout {layout}" * bool(layout)
    return "use cublas in float16"


def parse_config(config: object) -> Config:
    """The config with this name. A family's bare name stands for its usual config."""
    return config if isinstance(config, Config) else _parse(str(config).strip().lower().replace("×", "x"))


@lru_cache(maxsize=65536)
def own_config(name: str) -> Config | None:
    """The config, if this is exactly a name of ours and not one from another tool."""
    try:
        config = parse_config(name)
    except ValueError:
        return None
    return config if config.name == name else None


@lru_cache(maxsize=4096)
def _parse(name: str) -> Config:
    family = FAMILIES.get(name.partition("-")[0])
    if family is None:
        examples = ", ".join(map(_usual_name, FAMILIES.values()))
        raise ValueError(f"Unknown config {name!r}: names look like {examples}.")
    text = _usual_name(family) if name == family.name else name
    dtype = family.dtypes[0] if family.dtypes else None
    for other in family.dtypes[1:]:
        if text.endswith(f"-{DTYPES[other].ptx}"):
            dtype, text = other, text.rpartition("-")[0]
    if text == family.name != name and family.in_numba:
        return _parse(text).in_dtype(str(dtype))
    match = re.fullmatch(_pattern(family), text)
    if match is None:
        raise ValueError(
            f"Unknown config {name!r}: a {family.name} config is named like {_usual_name(family)}."
        )
    given = {field: int(digits) for field, digits in match.groupdict().items() if digits}
    if any(value == 0 for field, value in given.items() if field not in ("pad", "unused")):
        raise ValueError(f"{name} is impossible: its sizes and counts must be at least 1.")
    config = Config(family.name, dtype, **given, **family.implied(given))
    if rule := _broken_rule(config):
        raise ValueError(f"{name} is impossible: {rule}.")
    return config


def _usual_name(family: Family) -> str:
    return f"{family.name}-{family.usual}" if family.usual else family.name


def _pattern(family: Family) -> str:
    required = "".join(f"-{part}" for part in family.parts)
    optional = "".join(f"(?:-{part})?" for part in family.options)
    return family.name + re.sub(r"\{(\w+)\}", r"(?P<\1>\\d+)", required + optional)


def _broken_rule(c: Config) -> str | None:
    if c.threads > MAX_THREADS_PER_BLOCK:
        return f"it needs {c.threads:,} threads a block, and the limit is {MAX_THREADS_PER_BLOCK:,}"
    rules = {**c.family.rules(c), "k can be split at most 64 ways": c.split_k <= 64}
    return next((rule for rule, holds in rules.items() if not holds), None)
