"""A launch, and whether a GPU would accept it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from types import CodeType, FunctionType

import numpy as np

from gemmviz.checker.machine import Buffer, Dim3, Program, TooLargeError
from gemmviz.checker.operands import matrices
from gemmviz.checker.parameters import Role
from gemmviz.checker.report import Finding, definition_of, finding
from gemmviz.checker.source.translation import Argument, translate
from gemmviz.devices import MAX_SHARED_PER_BLOCK, MAX_THREADS_PER_BLOCK
from gemmviz.problem import Problem
from gemmviz.shapes import Shape

MOST_PRODUCTS = 128**3
MOST_THREADS = 2**21
_SIDE_LIMITS = {"block": Dim3(1024, 1024, 64), "grid": Dim3(2**31 - 1, 65535, 65535)}

Sides = int | Sequence[int] | np.ndarray  # a grid or a block, as in kernel[grid, block]


@dataclass(frozen=True)
class Launch:
    function: FunctionType
    problem: Problem
    grid: Dim3
    block: Dim3
    shared_bytes: int | None
    roles: tuple[Role, ...]  # of the arguments, in order
    flat: bool = False  # the matrices are passed as 1-D arrays
    program: Program = field(default_factory=Program)

    @property
    def sizes(self) -> Shape:
        return self.problem.m, self.problem.n, self.problem.k

    @property
    def refusal(self) -> Finding | None:
        return refusal_of(self.function, self.grid, self.block, self.shared_bytes)

    @property
    def is_small(self) -> bool:
        return math.prod(self.sizes) <= MOST_PRODUCTS and self.grid.size * self.block.size <= MOST_THREADS

    def arguments(self, buffers: Sequence[Buffer]) -> list[Argument]:
        values: dict = dict(zip("ABCmnk", (*buffers, *map(np.int64, self.sizes)), strict=True))
        values |= {
            "size": values["k"],
            "alpha": np.float32(self.problem.alpha),
            "beta": np.float32(self.problem.beta),
        }
        numbers = {int: np.int64, float: np.float32}
        return [values[role] if isinstance(role, str) else numbers[type(role)](role) for role in self.roles]

    def translated(self, edited: dict[CodeType, CodeType] | None = None) -> "Launch":
        buffers = matrices(self.problem, self.flat, is_sampled=True)
        return replace(self, program=translate(self.function, self.arguments(buffers), buffers, edited or {}))

    def resized(self, shape: Shape, grid: Sides) -> "Launch":
        problem = replace(self.problem, m=shape[0], n=shape[1], k=shape[2])
        return replace(self, problem=problem, grid=parse_sides("grid", grid))

    def __str__(self) -> str:
        """The arguments with which `check` repeats it."""
        grid, block = ((*sides,) if sides.z > 1 else sides[:2] for sides in (self.grid, self.block))
        layout = f", layout={self.problem.layout!r}" if self.problem.layout != "nn" else ""
        return f"shape={self.sizes}, grid={grid}, block={block}{layout}"


def refusal_of(function: FunctionType, grid: Dim3, block: Dim3, shared_bytes: int | None) -> Finding | None:
    limit = _broken_limit(grid, block, shared_bytes or 0)
    return finding("launch-limit", definition_of(function), limit) if limit else None


def parse_sides(name: str, sides: Sides) -> Dim3:
    listed: list[object] = [sides]
    if isinstance(sides, tuple | list) or (isinstance(sides, Iterable) and np.ndim(sides) == 1):
        listed = list(sides)
    whole = [int(side) for side in listed if isinstance(side, Integral)]
    if not 1 <= len(listed) <= 3 or len(whole) < len(listed):
        raise ValueError(f"{name} must be one to three whole numbers, such as (16, 16), not {sides!r}.")
    return Dim3(*whole)


def _broken_limit(grid: Dim3, block: Dim3, shared_bytes: int) -> str | None:
    if min(*grid, *block) < 1:
        return (
            f"The grid is {tuple(grid)} and the block {tuple(block)}, but every side must be at least 1. "
            "Round the grid up: (n + tile - 1) // tile."
        )
    if block.size > MAX_THREADS_PER_BLOCK:
        return (
            f"A block of {block.x}×{block.y}×{block.z} has {block.size:,} threads, and the limit is "
            f"{MAX_THREADS_PER_BLOCK:,}: use a smaller block."
        )
    for name, sides in (("block", block), ("grid", grid)):
        for axis, side, limit in zip("xyz", sides, _SIDE_LIMITS[name], strict=True):
            if side > limit:
                return (
                    f"The {name} is {side:,} long in {axis}, and the limit is {limit:,}: use x for the long "
                    "side."
                )
    if shared_bytes > MAX_SHARED_PER_BLOCK:
        return (
            f"A block asks for {shared_bytes:,} bytes of shared memory, and the limit is "
            f"{MAX_SHARED_PER_BLOCK:,}."
        )
    return None


def refuse_large(problem: Problem, threads: int) -> None:
    if problem.m * problem.n * problem.k > MOST_PRODUCTS or threads > MOST_THREADS:
        raise TooLargeError(
            f"{problem.m}×{problem.n}×{problem.k} with {threads:,} threads is too large to follow on the "
            f"CPU, where the limits are m·n·k = 128³ and {MOST_THREADS:,} threads. A small, ragged shape "
            "such as (33, 17, 40) finds the same mistakes."
        )
