"""A launch of a product, from the arguments of `check`, and whether a GPU would accept it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gemmviz.checker.machine import Argument, Buffer, Dim3, Program, TooLargeError
from gemmviz.checker.operands import matrices
from gemmviz.checker.parameters import SIZES, Role, asks_shapes, bound_roles
from gemmviz.checker.report import Finding, definition_of, finding, say
from gemmviz.checker.sass.translation import checked_program
from gemmviz.checker.source import python_function, translate
from gemmviz.compiling.cubin import Binary, assemble
from gemmviz.compiling.cuda_c import HOPPER, CudaFunction
from gemmviz.compiling.kernels import Array, Function, passed, ptx_for, values_of
from gemmviz.devices import MAX_SHARED_PER_BLOCK, MAX_THREADS_PER_BLOCK
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_size

MOST_PRODUCTS, MOST_THREADS = 128**3, 2**21
_SIDE_LIMITS = {"block": Dim3(1024, 1024, 64), "grid": Dim3(2**31 - 1, 65535, 65535)}
_OPTIONS = {"alpha": 1.5, "beta": 0.5, "layout": "nn", "shared_bytes": None}
Sides = int | Sequence[int] | np.ndarray  # a grid or a block, as in kernel[grid, block]


@dataclass(frozen=True)
class Launch:
    function: Function
    problem: Problem
    grid: Dim3
    block: Dim3
    shared_bytes: int | None
    roles: tuple[Role, ...]  # of the arguments, in order
    flat: bool = False  # the matrices are passed as 1-D arrays
    given: Program | None = None  # CUDA C's is made when it is first needed, which measuring never does

    program = property(lambda self: self.given or checked_program(self.function))
    sizes = property(lambda self: (self.problem.m, self.problem.n, self.problem.k))
    refusal = property(lambda self: refusal_of(self.function, self.grid, self.block, self.shared_bytes))

    def arguments(self, buffers: Sequence[Buffer]) -> list[Argument]:
        values = values_of(self.roles, self.problem, range(3))  # with its number for each matrix's address
        return [buffers[value.address] if isinstance(value, Array) else value for value in values]

    def translated(self, edited: dict | None = None) -> "Launch":
        buffers = matrices(self.problem, self.flat, is_sampled=True)
        return replace(self, given=program_of(self.function, self.arguments(buffers), buffers, edited))

    def binary(self, cc: tuple[int, int] = HOPPER) -> Binary:
        values = values_of(self.roles, self.problem, flat=self.flat)
        return assemble(ptx_for(self.function, values, cc, self.grid, self.block.size))


def parse_launch(kernel: object, shape: Any, grid: Sides, block: Sides, /, **options: Any) -> Launch:
    """The options are those of `check`."""
    function, sizes, shared_bytes = parse_kernel(kernel), parse_shape(shape), options.get("shared_bytes")
    grid, block = parse_sides("grid", grid), parse_sides("block", block)
    roles = bound_roles(function, tile_side(block), {k: v for k, v in options.items() if k not in _OPTIONS})
    scaling = {name: options.get(name, _OPTIONS[name]) for name in ("alpha", "beta") if name in roles}
    problem = Problem(*sizes, layout=options.get("layout", "nn"), **scaling)
    shared_bytes = shared_bytes and parse_size("shared_bytes", shared_bytes)
    if "size" in roles and len(set(sizes)) > 1:
        raise ValueError(say("refusal.square", function.__name__, sizes))
    if isinstance(function, CudaFunction):
        passed(function, values_of(roles, problem))  # refuses other types, and sizes that do not fit theirs
        return Launch(function, problem, grid, block, shared_bytes, roles, flat=True)
    launch = Launch(function, problem, grid, block, shared_bytes, roles).translated()
    # The matrices are 1-D if the kernel cannot be compiled for 2-D ones, and gives none two indices.
    has_sizes = any(role in SIZES or isinstance(role, int) for role in roles)
    may_be_flat = has_sizes or not asks_shapes(function)
    if not may_be_flat or all(found.kind != "crash" for found in launch.program.findings):
        return launch
    flat = replace(launch, flat=True).translated()
    return launch if any("dimensions, and gets" in each.message for each in flat.program.findings) else flat


def program_of(function: Function, arguments: list, buffers: list, edited: dict | None = None) -> Program:
    """The one that is searched for faults."""
    if isinstance(function, CudaFunction):
        return checked_program(function)
    return translate(function, arguments, buffers, edited or {})


def function_of(kernel: object) -> Function | None:
    """The function under `@cuda.jit` or in a compiled kernel, or a function itself."""
    definition = getattr(kernel, "definition", kernel)
    return definition if isinstance(definition, CudaFunction) else python_function(definition)


def parse_kernel(kernel: object) -> Function:
    if (function := function_of(kernel)) is None:
        raise ValueError(say("refusal.kernel", type(kernel).__name__))
    return function


def parse_sides(name: str, sides: Sides) -> Dim3:
    is_listed = isinstance(sides, tuple | list) or (isinstance(sides, Iterable) and np.ndim(sides) == 1)
    listed: list = [*sides] if is_listed else [sides]  # type: ignore[misc]
    if not 1 <= len(listed) <= 3 or not all(isinstance(side, Integral) for side in listed):
        raise ValueError(say("refusal.sides", name, sides))
    return Dim3(*map(int, listed))


def tile_side(block: Dim3) -> int:
    """Of the square that a block's threads stand for. A row of 256 threads stands for 16×16."""
    return block.x if block.y > 1 else max(math.isqrt(max(block.x, 0)), 1)


def refusal_of(function: Function, grid: Dim3, block: Dim3, shared_bytes: int | None) -> Finding | None:
    reasons = [say("launch.empty", grid=(*grid,), block=(*block,))] if min(*grid, *block) < 1 else []
    if block.size > MAX_THREADS_PER_BLOCK:
        reasons.append(say("launch.threads", block, MAX_THREADS_PER_BLOCK))
    for name, sides in (("block", block), ("grid", grid)):
        axes = zip(sides, "xyz", _SIDE_LIMITS[name], strict=True)
        reasons += [say("launch.side", name, side, axis, most) for side, axis, most in axes if side > most]
    if (shared_bytes or 0) > MAX_SHARED_PER_BLOCK:
        reasons.append(say("launch.shared", shared_bytes, MAX_SHARED_PER_BLOCK))
    return finding("launch-limit", definition_of(function), reasons[0]) if reasons else None


def refuse_large(problem: Problem, threads: int) -> None:
    if problem.m * problem.n * problem.k > MOST_PRODUCTS or threads > MOST_THREADS:
        raise TooLargeError(say("refusal.large", problem, threads, MOST_THREADS))
