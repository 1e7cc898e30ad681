"""A launch, and whether a GPU would accept it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from types import FunctionType

import numpy as np

from gemmviz.checker.machine import Dim3, TooLargeError
from gemmviz.checker.parameters import Role
from gemmviz.checker.report import Finding, Site, finding
from gemmviz.devices import MAX_SHARED_PER_BLOCK, MAX_THREADS_PER_BLOCK
from gemmviz.problem import Problem
from gemmviz.shapes import Shape

MOST_PRODUCTS = 128**3
MOST_THREADS = 2**18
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

    @property
    def sizes(self) -> Shape:
        return self.problem.m, self.problem.n, self.problem.k

    @property
    def definition(self) -> Site:
        return Site(self.function.__code__.co_filename, self.function.__code__.co_firstlineno)

    @property
    def refusal(self) -> Finding | None:
        limit = _broken_limit(self.grid, self.block, self.shared_bytes or 0)
        return finding("launch-limit", self.definition, limit) if limit else None

    def arguments(
        self,
        matrices: Sequence[object],
        sizes: Sequence[object],
        real: Callable[[float], object],
        whole: Callable[[int], object] = int,
    ) -> list[object]:
        values = dict(zip("ABCmnk", (*matrices, *sizes), strict=True))
        values |= {"size": sizes[2], "alpha": real(self.problem.alpha), "beta": real(self.problem.beta)}
        return [
            values[role] if isinstance(role, str) else whole(role) if isinstance(role, int) else real(role)
            for role in self.roles
        ]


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
