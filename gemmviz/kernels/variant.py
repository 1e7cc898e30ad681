"""What tells one compiled kernel from another."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gemmviz.configs import Config
from gemmviz.dtypes import DTYPES, DType
from gemmviz.families import BF16_PARTS, REPACK, SUM_PARTS, Family
from gemmviz.kernels.own import OwnKernel
from gemmviz.problem import Problem

MAX_GRID_Y = MAX_BATCH = 65535
HELPER_THREADS = 256  # of the launches that repack an operand, and that add the parts of a split k
MAP_BYTES = 128  # of a tensor map
REPACK_TILE = (32, 128)
# Within these, plain kernels index in 32 bits: the longest side of a matrix or a grid, and a matrix's size.
SMALL_SIDE, SMALL_BYTES = 2**20, 2**31 - 1


@dataclass(frozen=True)
class Variant:
    config: Config
    layout: str
    regular: bool  # the matrices suit the rung's faster form, such as 16-byte accesses
    cc: tuple[int, int]
    batched: bool = False  # a separate form, so that a single product pays nothing for it

    @property
    def element(self) -> DType:
        return DTYPES[self.config.usual_dtype]

    @property
    def result(self) -> DType:
        return DTYPES[self.element.result]

    @property
    def starts_early(self) -> bool:
        """Whether it may start while the previous launch runs, since it waits for that one itself."""
        return self.config.family.starts_early and self.cc >= (9, 0)


@dataclass(frozen=True)
class Operands:
    """The matrices' addresses, and the elements from one stored row to the next. C has no gaps."""

    a: int
    b: int
    c: int
    lda: int
    ldb: int
    a_step: int = 0  # elements from one matrix of a batch to the next; 0 if all products share one
    b_step: int = 0

    def of(self, matrix: str) -> tuple[int, int, int]:
        """The address, the row distance and the step of "a" or "b"."""
        return (self.a, self.lda, self.a_step) if matrix == "a" else (self.b, self.ldb, self.b_step)

    def aligned(self, problem: Problem, matrix: str) -> bool:
        """Whether every stored row of "a", "b" or "c" is made of whole, aligned 16-byte pieces."""
        address, ld, step = (self.c, 0, 0) if matrix == "c" else self.of(matrix)
        item = problem.element.bytes
        return all(size % 16 == 0 for size in (address, ld * item, step * item, problem.row_bytes(matrix)))


class SplitOperand(NamedTuple):
    """A, or B transposed, as rung 8 is handed it. Distances are in bytes."""

    address: int
    parts: int  # the address of its bfloat16 parts
    rows: int
    groups: int  # of 8 rows, in whole tiles
    down: int  # from one row to the next
    along: int  # from one step of k to the next
    step: int  # from one matrix of a batch to the next; 0 if all products share one


def packed_operands(problem: Problem, a: int = 0, b: int = 0, c: int = 0) -> Operands:
    steps = (problem.m * problem.k, problem.k * problem.n) if problem.batch > 1 else ()
    return Operands(a, b, c, problem.stored_a[1], problem.stored_b[1], *steps)


def repacked(config: Config, problem: Problem, operands: Operands) -> dict[str, bool]:
    """Which of "a" and "b" a launch copies first, and whether the copy transposes it."""
    turned = {
        matrix: matrix in config.along_k and letter != along_k
        for matrix, letter, along_k in zip("ab", problem.layout, "nt", strict=True)
    }
    return {
        matrix: turned[matrix]
        for matrix in "ab"
        if config.family.repacks and (turned[matrix] or not operands.aligned(problem, matrix))
    }


def kernel_layout(config: Config, problem: Problem) -> str:
    """The layout after any repacking."""
    fixed = "ab" if config.family.splits_floats else config.along_k
    return ("n" if "a" in fixed else problem.layout[0]) + ("t" if "b" in fixed else problem.layout[1])


def variant_for(config: Config, problem: Problem, operands: Operands, cc: tuple[int, int]) -> Variant:
    if isinstance(config, OwnKernel):
        small = _is_small(problem) and max(config.launch_grid) <= SMALL_SIDE
        return Variant(replace(config, launch_grid=(1, 1, 1), dynamic_bytes=None), problem.layout, small, cc)
    # Unused bytes and the number of parts are set at the launch. Partial sums are float32, so only a
    # narrower C needs other code for a split.
    split_k = min(config.split_k, 2 if problem.element.result_bytes < 4 else 1)
    regular = _suits_faster_form(config, problem, operands)
    batched = problem.batch > 1 and not config.family.uses_wgmma
    return Variant(
        replace(config, unused=0, split_k=split_k), kernel_layout(config, problem), regular, cc, batched
    )


def _is_small(problem: Problem) -> bool:
    _, middle, longest = sorted((problem.m, problem.n, problem.k))
    return longest <= SMALL_SIDE and longest * middle * problem.element.bytes <= SMALL_BYTES


def _suits_faster_form(config: Config, problem: Problem, operands: Operands) -> bool:
    family, packed = config.family, packed_operands(problem)
    if family.teaching:  # a grid that is too tall runs on slices, which have gaps
        whole = config.grid(problem.m, problem.n)[1] <= MAX_GRID_Y
        return whole and _is_small(problem) and (operands.lda, operands.ldb) == (packed.lda, packed.ldb)
    if family.stores_by_tma and (problem.beta or config.split_k > 1):  # it only stores finished tiles
        return False
    return all(operands.aligned(problem, matrix) for matrix in family.fast_if_aligned)


class _Helper(Config):
    threads = HELPER_THREADS

    @property
    def family(self) -> Family:
        return next(family for family in (SUM_PARTS, REPACK, BF16_PARTS) if family.name == self.kernel)


SPLITTING = Variant(_Helper(BF16_PARTS.name), "nt", True, (9, 0))


def summing_variant(dtype: str, cc: tuple[int, int]) -> Variant:
    return Variant(_Helper(SUM_PARTS.name, dtype), "nn", True, cc)


def repacking_variant(dtype: str, transposing: bool, cc: tuple[int, int]) -> Variant:
    return Variant(_Helper(REPACK.name, dtype), "tn" if transposing else "nn", True, cc)


def variants_of_launch(
    config: Config, problem: Problem, operands: Operands, cc: tuple[int, int]
) -> list[Variant]:
    """Its main kernel, and then those that help it."""
    variants = [variant_for(config, problem, operands, cc), *[SPLITTING] * config.family.splits_floats]
    variants += [
        repacking_variant(problem.dtype, turned, cc)
        for turned in repacked(config, problem, operands).values()
    ]
    return [*variants, summing_variant(problem.dtype, cc)] if config.sums_apart else variants
