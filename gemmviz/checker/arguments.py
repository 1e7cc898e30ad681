"""From the arguments of `check` to a launch."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType

from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, Sides, parse_sides
from gemmviz.checker.machine import Dim3, TooLargeError
from gemmviz.checker.parameters import SIZES, Role, bound_roles
from gemmviz.checker.rebind import python_function
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_size

_PROBED_SIDES = (1, 64)  # one cell is quickest, but a loop over whole tiles skips it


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
    """Whether one thread crashes on 2-D matrices, and gets further on 1-D ones."""
    has_sizes = any(role in SIZES or isinstance(role, int) for role in roles)
    if not has_sizes and "shape" in function.__code__.co_names:  # a flat array does not know its rows
        return False
    with suppress(TooLargeError):
        for side in _PROBED_SIDES:
            # A whole number that was given may be a size, which must fit these matrices.
            fitted = tuple(min(role, side) if isinstance(role, int) else role for role in roles)
            probe = Launch(function, Problem(side, side, side), Dim3(1), Dim3(1), None, fitted)
            plain = Execution(probe, [0])
            if plain.stopped and plain.stopped.kind == "crash":
                flat = Execution(replace(probe, flat=True), [0])
                if "dimensions, and gets" in str(flat.stopped):
                    return False
                if len(flat.machine.log) > len(plain.machine.log):
                    return True
            elif (plain.table.array == 0).any():  # it has read A
                return False
    return False
