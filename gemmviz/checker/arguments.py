"""From the arguments of `check` to a launch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FunctionType

from gemmviz.checker.launch import Launch, Sides, parse_sides
from gemmviz.checker.machine import Dim3
from gemmviz.checker.parameters import SIZES, bound_roles
from gemmviz.checker.source.functions import python_function
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_size


def parse_kernel(caller: str, kernel: object) -> FunctionType:
    if (function := python_function(kernel)) is None:
        raise ValueError(
            f"{caller} needs a @cuda.jit function, not {type(kernel).__name__}: pass the kernel's name "
            "alone, without [grid, block] or arguments."
        )
    return function


def parse_launch(
    caller: str,
    kernel: object,
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    alpha: float = 1.5,
    beta: float = 0.5,
    layout: str = "nn",
    shared_bytes: int | None = None,
    scalars: Mapping[str, object] | None = None,
) -> Launch:
    function = parse_kernel(caller, kernel)
    sizes, grid, block = parse_shape(shape), parse_sides("grid", grid), parse_sides("block", block)
    roles = bound_roles(function, tile_side(block), scalars or {})
    alpha, beta = alpha if "alpha" in roles else 1, beta if "beta" in roles else 0
    problem = Problem(*sizes, layout=layout, alpha=alpha, beta=beta)
    shared_bytes = parse_size("shared_bytes", shared_bytes) if shared_bytes else shared_bytes
    if "size" in roles and len(set(sizes)) > 1:
        raise ValueError(f"{function.__name__} takes one size, so m, n and k must be equal, not {sizes}.")
    return _flat_if_need_be(Launch(function, problem, grid, block, shared_bytes, roles).translated())


def tile_side(block: Dim3) -> int:
    """Of the square that a block's threads stand for. A row of 256 threads stands for 16×16."""
    return block.x if block.y > 1 else max(math.isqrt(max(block.x, 0)), 1)


def _flat_if_need_be(launch: Launch) -> Launch:
    """The matrices are 1-D if the kernel cannot be compiled for 2-D ones, and gives none two indices."""
    has_sizes = any(role in SIZES or isinstance(role, int) for role in launch.roles)
    asks_for_sizes = not has_sizes and "shape" in launch.function.__code__.co_names  # which a flat one lacks
    if asks_for_sizes or not _crashes(launch):
        return launch
    flat = replace(launch, flat=True).translated()
    return launch if any("dimensions, and gets" in each for each in _crashes(flat)) else flat


def _crashes(launch: Launch) -> list[str]:
    return [found.message for found in launch.program.findings if found.kind == "crash"]
