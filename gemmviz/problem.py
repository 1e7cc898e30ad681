"""What is computed: C = alpha·A·B + beta·C, where C is m×n and k is the reduction."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

# Matrices are row-major; "t" means that the operand (A first, then B) is stored transposed.
LAYOUTS = ("nn", "nt", "tn", "tt")
ITEM_BYTES = {"float32": 4, "float16": 2}
INPUTS = ("random", "constant")
_DTYPE_ALIASES = {"fp32": "float32", "f32": "float32", "fp16": "float16", "f16": "float16"}


def parse_dtype(dtype: Any) -> str:
    """'float32' or 'float16', from any usual spelling or a NumPy dtype."""
    text = (
        _DTYPE_ALIASES.get(dtype.strip().lower(), dtype.strip().lower()) if isinstance(dtype, str) else dtype
    )
    try:
        name = np.dtype(text).name
    except TypeError:
        name = None
    if name not in ITEM_BYTES:
        raise ValueError(f"dtype {name or dtype!r} is not supported: use float32 or float16.")
    return str(name)


def parse_layout(layout: Any) -> str:
    name = str(layout).strip().lower()
    if name not in LAYOUTS:
        raise ValueError(f"Unknown layout {layout!r}: use one of {', '.join(LAYOUTS)}.")
    return name


def parse_size(name: str, value: Any) -> int:
    """A Python int, so that products of sizes never overflow."""
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Real) or not 1 <= number < math.inf or number % 1:
        shown = repr(value) if isinstance(value, str) else value
        raise ValueError(f"{name} must be a whole number of at least 1, not {shown}.")
    return int(number)


def parse_scalar(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int
    dtype: str = "float32"
    layout: str = "nn"
    alpha: float = 1.0
    beta: float = 0.0
    inputs: str = "random"

    def __post_init__(self) -> None:
        for name in ("m", "n", "k"):
            object.__setattr__(self, name, parse_size(name, getattr(self, name)))
        for name in ("alpha", "beta"):
            object.__setattr__(self, name, parse_scalar(name, getattr(self, name)))
        object.__setattr__(self, "dtype", parse_dtype(self.dtype))
        object.__setattr__(self, "layout", parse_layout(self.layout))
        if self.inputs not in INPUTS:
            raise ValueError(f"inputs must be 'random' or 'constant', not {self.inputs!r}.")

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        """The size of A, B and C together."""
        return (self.m * self.k + self.k * self.n + self.m * self.n) * ITEM_BYTES[self.dtype]

    @property
    def stored_a(self) -> tuple[int, int]:
        """A's rows and columns as it lies in memory."""
        return (self.m, self.k) if self.layout[0] == "n" else (self.k, self.m)

    @property
    def stored_b(self) -> tuple[int, int]:
        return (self.k, self.n) if self.layout[1] == "n" else (self.n, self.k)

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k} {self.dtype} {self.layout}"
