"""What is computed: C = alpha·A·B + beta·C, where C is m×n and k is the reduction."""

import math
from dataclasses import dataclass, fields
from numbers import Real

from gemmviz.dtypes import DEFAULT_DTYPE, DTYPES, DType, parse_dtype
from gemmviz.shapes import parse_size

# Matrices are row-major; "t" means that the operand (A first, then B) is stored transposed.
LAYOUTS = ("nn", "nt", "tn", "tt")
Row = dict[str, str | float]  # some variables of one run
INPUTS = ("random", "constant")
# Whether a launch finds its operands in the L2 cache, if they fit, or must fetch them from DRAM.
CACHES = ("warm", "cold")


def _parse_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise ValueError(f"Unknown {name} {value!r}: use one of {', '.join(choices)}.")
    return text


def parse_layout(layout: object) -> str:
    return _parse_choice("layout", layout, LAYOUTS)


def parse_cache(cache: object) -> str:
    return _parse_choice("cache", cache, CACHES)


def parse_scalar(name: str, value: object) -> float:
    # `gemm` asks on every call, and the test for Real alone is slow.
    if not isinstance(value, (int, float, Real)) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int
    dtype: str = DEFAULT_DTYPE
    layout: str = "nn"
    alpha: float = 1.0
    beta: float = 0.0
    inputs: str = "random"
    batch: int = 1  # products of this shape in one launch, each with its own A, B and C

    def __post_init__(self) -> None:
        for name in ("m", "n", "k", "batch"):
            object.__setattr__(self, name, parse_size(name, getattr(self, name)))
        for name in ("alpha", "beta"):
            object.__setattr__(self, name, parse_scalar(name, getattr(self, name)))
        object.__setattr__(self, "dtype", parse_dtype(self.dtype))
        object.__setattr__(self, "layout", parse_layout(self.layout))
        object.__setattr__(self, "inputs", _parse_choice("inputs", self.inputs, INPUTS))

    @property
    def element(self) -> DType:
        """The type of A and B."""
        return DTYPES[self.dtype]

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def bytes(self) -> int:
        """The size of every A, B and C together."""
        operands = (self.m * self.k + self.k * self.n) * self.element.bytes
        return (operands + self.m * self.n * self.element.result_bytes) * self.batch

    @property
    def stored_a(self) -> tuple[int, int]:
        """A's rows and columns as it lies in memory."""
        return (self.m, self.k) if self.layout[0] == "n" else (self.k, self.m)

    @property
    def stored_b(self) -> tuple[int, int]:
        return (self.k, self.n) if self.layout[1] == "n" else (self.n, self.k)

    def row_bytes(self, matrix: str) -> int:
        """The size of a stored row of "a", "b" or "c"."""
        if matrix == "c":
            return self.n * self.element.result_bytes
        return {"a": self.stored_a, "b": self.stored_b}[matrix][1] * self.element.bytes

    def __str__(self) -> str:
        product = f"{self.m}×{self.n}×{self.k} {self.dtype} {self.layout}"
        return product if self.batch == 1 else f"{self.batch} of {product}"


# What was run. Rows that differ in any of these are never taken for repeats of each other.
IDENTITY = (*(field.name for field in fields(Problem)), "config", "cache", "sm_partition")
