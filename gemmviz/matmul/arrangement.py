"""What product some arrays ask for, and how a kernel can read them where they lie. Needs no GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gemmviz.configs import Config
from gemmviz.dtypes import DTYPES, dtype_named
from gemmviz.families import KERNEL_DTYPES
from gemmviz.kernels.variant import MAX_BATCH, Operands, packed_operands
from gemmviz.problem import Problem

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Product:
    shape: Shape  # of the result
    k: int
    dtype: str
    reads_c: bool
    config: Config | None

    @property
    def problem(self) -> Problem:
        """An empty side counts as 1."""
        batch, m, n, k = (max(side, 1) for side in (1, *self.shape, self.k)[-4:])
        return Problem(m, n, k, self.dtype, beta=float(self.reads_c), batch=batch)

    @property
    def needs_aligned_rows(self) -> bool:
        by_cublas_lt = self.config and self.config.family.is_library and DTYPES[self.dtype].cublas_lt
        return bool(self.config and (self.config.needs_aligned_rows or by_cublas_lt))


def checked(given: Mapping[str, tuple[Shape, object]], reads_c: bool, config: Config | None) -> Product:
    """From the shape and the type of "a", "b" and perhaps "c"."""
    shape, k = _result_shape({name: shape for name, (shape, _) in given.items()})
    if reads_c and "c" not in given:
        raise ValueError("beta is not 0 but there is no c to scale: pass c, or leave beta 0.")
    dtypes = {name: _supported(dtype) for name, (_, dtype) in given.items()}
    dtype, result = dtypes["a"], DTYPES[dtypes["a"]].result
    if dtypes["b"] == dtype != result != dtypes.get("c", result):
        raise ValueError(f"A product in {dtype} gives {result}, and c is {dtypes['c']}: convert it.")
    if dtypes["b"] != dtype or dtypes.get("c", result) != result:
        one, other, *_ = sorted(set(dtypes.values()), key=KERNEL_DTYPES.index)
        raise ValueError(f"The matrices mix {one} and {other}: convert them to one of the two.")
    config = config and config.in_dtype(dtype)
    if config and config.dtype not in (None, dtype):
        raise ValueError(f"{config} computes in {config.dtype} and the matrices are {dtype}: convert them.")
    return Product(shape, k, dtype, reads_c, config)


def _result_shape(shapes: Mapping[str, Shape]) -> tuple[Shape, int]:
    for name, shape in shapes.items():
        if len(shape) not in (2, 3):
            raise ValueError(f"{name} must be a 2-D array, or 3-D for a batch, and it has shape {shape}.")
    (*of_a, m, k), (*of_b, rows, n) = shapes["a"], shapes["b"]
    if k != rows:
        raise ValueError(f"a is {m}×{k} and b is {rows}×{n}: a needs as many columns as b has rows.")
    if of_a and of_b and of_a != of_b and [1] not in (of_a, of_b):
        raise ValueError(
            f"a is a batch of {of_a[0]} and b of {of_b[0]}: they must match, unless one is a single matrix."
        )
    shape = (*(of_b if of_a in ([], [1]) and of_b else of_a), m, n)
    if shapes.get("c", shape) != shape:
        wanted, found = ("×".join(map(str, sides)) for sides in (shape, shapes["c"]))
        raise ValueError(f"The product is {wanted} and c is {found}: they must match.")
    return shape, k


def _supported(dtype: object) -> str:
    name = dtype_named(str(dtype))
    if name not in KERNEL_DTYPES:
        raise ValueError(f"dtype {str(dtype)!r} is not supported: use one of {', '.join(KERNEL_DTYPES)}.")
    return name


class Stored(NamedTuple):
    """How an array lies in memory."""

    shape: Shape
    strides: Shape
    stride_bytes: int  # what a stride of 1 means
    dtype: object
    gpu: int | None
    offset: int  # its address, less a multiple of 16

    @property
    def transposed(self) -> "Stored":
        shape, strides = ((*sides[:-2], sides[-1], sides[-2]) for sides in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def rows(self, item: int) -> tuple[int, int] | None:
        """The elements from one row to the next, and from one matrix to the next, if rows have no gaps."""
        count, rows, cols = (1, *self.shape)[-3:]
        step, down, across = (stride * self.stride_bytes for stride in (0, *self.strides)[-3:])
        down, step = down if rows > 1 else cols * item, step if count > 1 else 0
        whole = not (down % item or step % item or self.offset % item)
        if whole and (cols == 1 or across == item) and down >= cols * item and step >= 0:
            return down // item, step // item
        return None

    def is_packed(self, item: int) -> bool:
        count, rows, cols = (1, *self.shape)[-3:]
        return self.rows(item) == (cols, rows * cols if count > 1 else 0)

    def span(self, item: int) -> int:
        """The bytes from its first element to the end of its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return item + self.stride_bytes * sum((side - 1) * stride for side, stride in steps)


@dataclass(frozen=True)
class Arrangement:
    problem: Problem
    operands: Operands  # with offsets in place of addresses
    swapped: bool  # the kernel computes Cᵀ = Bᵀ·Aᵀ


def arrange(product: Product, a: Stored, b: Stored, c: Stored | None) -> Arrangement | None:
    """None if an array must be copied first, or the product be empty or be done in pieces."""
    problem, config = product.problem, product.config
    item, result_item = problem.element.bytes, problem.element.result_bytes
    # A column-major C is the row-major result of the transposed product, and so is a single column.
    swapped = bool(c and not c.is_packed(result_item))
    if swapped and c and not c.transposed.is_packed(result_item):
        return None
    if swapped := swapped or (problem.n == 1 < problem.m and not config):
        a, b, problem = b.transposed, a.transposed, replace(problem, m=problem.n, n=problem.m)
    is_column = problem.k == 1 and product.needs_aligned_rows  # its rows of one are never aligned
    found = _lying(a, "tn" if is_column else "nt", item), _lying(b, "tn" if problem.n == 1 else "nt", item)
    if 0 in (*product.shape, product.k) or not (found[0] and found[1]):
        return None
    (a_letter, lda, a_step), (b_letter, ldb, b_step) = found[0], found[1]
    problem = replace(problem, layout=a_letter + b_letter)
    if problem.m == 1 and a_step >= problem.k and not b_step and a_letter == "n":
        lda = a_step
    if a_letter == "n" and a_step == problem.m * lda and not b_step:  # one tall product reads B less often
        problem, a_step = replace(problem, m=problem.batch * problem.m, batch=1), 0
    operands = Operands(a.offset, b.offset, c.offset if c else 0, lda, ldb, a_step, b_step)
    if product.needs_aligned_rows:
        packed = packed_operands(problem)
        if any(operands.aligned(problem, each) != packed.aligned(problem, each) for each in "abc"):
            return None
    return Arrangement(problem, operands, swapped) if problem.batch <= MAX_BATCH else None


def _lying(matrix: Stored, letters: str, item: int) -> tuple[str, int, int] | None:
    """The first layout letter that describes it, with its row distance and its step."""
    for letter in letters:
        if found := (matrix if letter == "n" else matrix.transposed).rows(item):
            return letter, *found
    return None


def is_readable(matrix: Stored, item: int) -> bool:
    return bool(_lying(matrix, "nt", item))
