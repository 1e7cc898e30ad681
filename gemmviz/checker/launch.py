"""A launch's arguments: whether they make sense, and whether a GPU would accept them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from types import FunctionType

import numpy as np

from gemmviz.checker.machine import Dim3, TooLargeError
from gemmviz.checker.rebind import python_function
from gemmviz.checker.report import Finding, Site, finding
from gemmviz.devices import MAX_SHARED_PER_BLOCK, MAX_THREADS_PER_BLOCK
from gemmviz.problem import Problem
from gemmviz.shapes import Shape, parse_shape, parse_size

MOST_PRODUCTS = 128**3
MOST_THREADS = 2**18
_SIDE_LIMITS = {"block": Dim3(1024, 1024, 64), "grid": Dim3(2**31 - 1, 65535, 65535)}
_SCALARS = {name: name for name in ("alpha", "beta", "m", "n", "k", "size")} | {"width": "size"}
_RESULT_NAMES = ("c", "out", "output", "result")


Sides = int | Sequence[int] | np.ndarray  # a grid or a block, as in kernel[grid, block]


@dataclass(frozen=True)
class Launch:
    function: FunctionType
    problem: Problem
    grid: Dim3
    block: Dim3
    shared_bytes: int | None

    @property
    def sizes(self) -> Shape:
        return self.problem.m, self.problem.n, self.problem.k

    @property
    def definition(self) -> Site:
        return Site(self.function.__code__.co_filename, self.function.__code__.co_firstlineno)

    @property
    def refusal(self) -> Finding | None:
        limit = broken_limit(self.grid, self.block, self.shared_bytes or 0)
        return finding("launch-limit", self.definition, limit) if limit else None

    def arguments(
        self, matrices: Sequence[object], sizes: Sequence[object], scalar: Callable[[float], object]
    ) -> list[object]:
        values = dict(zip("ABCmnk", (*matrices, *sizes), strict=True))
        values |= {"size": sizes[2], "alpha": scalar(self.problem.alpha), "beta": scalar(self.problem.beta)}
        return [values[role] for role in parameter_roles(self.function)]


def parse_launch(
    caller: str,
    kernel: object,
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    alpha: float,
    beta: float,
    layout: str,
    shared_bytes: int | None,
) -> Launch:
    function = python_function(kernel)
    if function is None:
        raise ValueError(
            f"{caller} needs a @cuda.jit function, not {type(kernel).__name__}: pass the kernel's name "
            "alone, without [grid, block] or arguments."
        )
    sizes, roles = parse_shape(shape), parameter_roles(function)
    alpha, beta = alpha if "alpha" in roles else 1, beta if "beta" in roles else 0
    problem = Problem(*sizes, layout=layout, alpha=alpha, beta=beta)
    shared_bytes = parse_size("shared_bytes", shared_bytes) if shared_bytes else shared_bytes
    if "size" in roles and len(set(sizes)) > 1:
        raise ValueError(f"{function.__name__} takes one size, so m, n and k must be equal, not {sizes}.")
    return Launch(function, problem, parse_sides("grid", grid), parse_sides("block", block), shared_bytes)


def parse_sides(name: str, sides: Sides) -> Dim3:
    listed: list[object] = [sides]
    if isinstance(sides, tuple | list) or (isinstance(sides, Iterable) and np.ndim(sides) == 1):
        listed = list(sides)
    whole = [int(side) for side in listed if isinstance(side, Integral)]
    if not 1 <= len(listed) <= 3 or len(whole) < len(listed):
        raise ValueError(f"{name} must be one to three whole numbers, such as (16, 16), not {sides!r}.")
    return Dim3(*whole)


def parameter_roles(function: FunctionType) -> list[str]:
    """What each parameter takes: "A", "B", "C", "alpha", "beta", "m", "n", "k", or "size" for all three."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    for _ in function.__defaults__ or ():  # such as tile=16, which keeps its default
        if len(names) > 3 and names[-1].lower() not in _SCALARS:
            names = names[:-1]
    roles = [_SCALARS.get(name.lower(), "") for name in names]
    if all(roles[3:]):  # matrices may be called M and N too
        roles[:3] = [""] * 3
    elif roles == [""] * 5:
        roles[3:] = "alpha", "beta"
    matrices = [name.lower() for name, role in zip(names, roles, strict=False) if not role]
    if len(matrices) != 3:
        raise ValueError(
            f"{function.__name__} takes ({', '.join(names)}), and the checker calls kernel(A, B, C) or "
            "kernel(A, B, C, alpha, beta) with 2-D arrays. It can pass sizes too, if they are named m, n, k."
        )
    order = iter("CAB" if matrices[0] in _RESULT_NAMES else "ABC")
    return [role or next(order) for role in roles]


def broken_limit(grid: Dim3, block: Dim3, shared_bytes: int) -> str | None:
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
