"""From the arguments of `check` to a launch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FunctionType

from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, Sides, parse_sides
from gemmviz.checker.machine import Dim3, TooLargeError
from gemmviz.checker.parameters import SIZES, Role, bound_roles
from gemmviz.checker.rebind import python_function
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_size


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
    function = python_function(kernel)
    if function is None:
        raise ValueError(
            f"{caller} needs a @cuda.jit function, not {type(kernel).__name__}: pass the kernel's name "
            "alone, without [grid, block] or arguments."
        )
    sizes, grid, block = parse_shape(shape), parse_sides("grid", grid), parse_sides("block", block)
    roles = bound_roles(function, tile_side(block), scalars or {})
    alpha, beta = alpha if "alpha" in roles else 1, beta if "beta" in roles else 0
    problem = Problem(*sizes, layout=layout, alpha=alpha, beta=beta)
    shared_bytes = parse_size("shared_bytes", shared_bytes) if shared_bytes else shared_bytes
    if "size" in roles and len(set(sizes)) > 1:
        raise ValueError(f"{function.__name__} takes one size, so m, n and k must be equal, not {sizes}.")
    return Launch(function, problem, grid, block, shared_bytes, roles, _takes_flat_arrays(function, roles))


def tile_side(block: Dim3) -> int:
    """Of the square that a block's threads stand for. A row of 256 threads stands for 16×16."""
    return block.x if block.y > 1 else max(math.isqrt(max(block.x, 0)), 1)


def _takes_flat_arrays(function: FunctionType, roles: tuple[Role, ...]) -> bool:
    """Whether one thread crashes on 2-D matrices of one cell, and gets further on 1-D ones."""
    has_sizes = any(role in SIZES or isinstance(role, int) for role in roles)
    if not has_sizes and "shape" in function.__code__.co_names:  # a flat array does not know its rows
        return False
    probe = Launch(function, Problem(1, 1, 1), Dim3(1), Dim3(1), None, roles)
    try:
        square = Execution(probe, [0])
        if not square.stopped or square.stopped.kind != "crash":
            return False
        flat = Execution(replace(probe, flat=True), [0])
    except TooLargeError:
        return False
    return len(flat.machine.log) > len(square.machine.log) and "dimensions, and gets" not in str(flat.stopped)
