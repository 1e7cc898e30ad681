"""What tells one compiled kernel from another."""

from dataclasses import dataclass, replace

from gemmviz.configs import TEACHING_FAMILIES, Config
from gemmviz.problem import ITEM_BYTES, Problem

MAX_GRID_Y = 65535
SUMMING_THREADS = 256


@dataclass(frozen=True)
class Variant:
    config: Config
    layout: str
    regular: bool  # the matrices suit the rung's faster form, such as 16-byte accesses
    cc: tuple[int, int]

    @property
    def starts_early(self) -> bool:
        """Whether it may start while the previous launch runs, since it waits for that one itself."""
        return self.config.kernel in ("wgmma", "sum") and self.cc >= (9, 0)


@dataclass(frozen=True)
class Operands:
    """The matrices' addresses, and the elements from one stored row to the next. C has no gaps."""

    a: int
    b: int
    c: int
    lda: int
    ldb: int

    def aligned(self, dtype: str) -> bool:
        """Whether every stored row of A and B starts on a multiple of 16 bytes."""
        starts = (self.a, self.b, self.lda * ITEM_BYTES[dtype], self.ldb * ITEM_BYTES[dtype])
        return all(start % 16 == 0 for start in starts)


def packed_operands(problem: Problem, a: int = 0, b: int = 0, c: int = 0) -> Operands:
    return Operands(a, b, c, problem.stored_a[1], problem.stored_b[1])


def variant_for(config: Config, problem: Problem, operands: Operands, cc: tuple[int, int]) -> Variant:
    packed = packed_operands(problem)
    inputs = operands.aligned(problem.dtype) and packed.aligned(problem.dtype)
    result = operands.c % 16 == 0 and problem.n * ITEM_BYTES[problem.dtype] % 16 == 0
    if config.kernel in TEACHING_FAMILIES:  # a grid that is too tall runs on slices, which have gaps
        whole = config.grid(problem.m, problem.n)[1] <= MAX_GRID_Y
        regular = whole and (operands.lda, operands.ldb) == (packed.lda, packed.ldb)
    else:
        staged = result and problem.beta == 0 and config.split_k == 1
        regular = {"cutlass": True, "wgmma": staged, "mma": inputs}.get(config.kernel, inputs and result)
    # Unused bytes and the number of parts are set at the launch. Only FP16 needs other code for a split.
    split_k = min(config.split_k, 2 if problem.dtype == "float16" else 1)
    return Variant(replace(config, unused=0, split_k=split_k), problem.layout, regular, cc)


def summing_variant(dtype: str, cc: tuple[int, int]) -> Variant:
    return Variant(Config("sum", dtype), "nn", True, cc)
