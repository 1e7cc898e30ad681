"""From a problem, a config and matrices on the GPU to something that can be launched."""

import ctypes
import pickle
from collections.abc import Sequence
from ctypes import c_float, c_int32, c_int64
from dataclasses import dataclass, field, replace
from functools import cache, partial

import cupy as cp
import numpy as np

from gemmviz.compiling.kernels import Array, passed, values_of
from gemmviz.configs import Config
from gemmviz.gpu.cublas import WORKSPACE_BYTES, bind_cublas
from gemmviz.gpu.driver import Argument, Kernel, Launch, current_gpu, kernel_for, live_device, load_kernel
from gemmviz.gpu.plan import Plan
from gemmviz.kernels.own import OwnKernel
from gemmviz.kernels.variant import MAX_BATCH, MAX_GRID_Y, Operands, variant_for
from gemmviz.problem import Problem, Row


@dataclass(frozen=True)
class Prepared:
    launches: Sequence[Launch]
    facts: Row = field(default_factory=dict)  # of the built kernel, under the schema's names
    workspace: cp.ndarray | None = None  # must live as long as the launches
    may_read_c: bool = False  # even when beta is 0, as `alpha * total + beta * C[row, col]` does

    def __call__(self, stream: int) -> None:
        for launch in self.launches:
            launch(stream)


def prepare(
    problem: Problem, config: Config, operands: Operands, workspace: cp.ndarray | None = None, sms: int = 0
) -> Prepared:
    """`workspace` is that of an earlier call with this problem and config, to share. `sms` is the size of the
    part of the GPU that it will be launched on, or 0 for the whole.
    """
    plan = plan_of(problem, config, operands, sms)
    workspace = cp.empty(plan.workspace_bytes, "uint8") if workspace is None else workspace
    if isinstance(plan, Rebinding):
        return replace(_bind(problem, config, operands, workspace.data.ptr, sms), workspace=workspace)
    addresses = operands.a, operands.b, operands.c, workspace.data.ptr
    return Prepared([partial(plan.launch, *addresses, problem.alpha, problem.beta)], plan.facts, workspace)


def plan_of(problem: Problem, config: Config, operands: Operands, sms: int = 0) -> "Plan | Rebinding":
    _require_possible(problem, config, operands)
    return (Plan if config.family.is_fast_rung else Rebinding)(problem, config, operands, sms)


@dataclass(frozen=True)
class Rebinding:
    """Stands in for a `Plan` in the other families, whose arguments are bound anew for each call."""

    problem: Problem
    config: Config
    operands: Operands
    sms: int

    @property
    def workspace_bytes(self) -> int:
        return WORKSPACE_BYTES if self.config.family.is_library else 0

    def launch(self, a: int, b: int, c: int, workspace: int, alpha: float, beta: float, stream: int) -> None:
        problem = replace(self.problem, alpha=alpha, beta=beta)
        _bind(problem, self.config, replace(self.operands, a=a, b=b, c=c), workspace, self.sms)(stream)


def _require_possible(problem: Problem, config: Config, operands: Operands) -> None:
    if refusal := config.refusal(problem, live_device(current_gpu())):
        raise ValueError(refusal)
    if max(problem.m, problem.n, problem.k, operands.lda, operands.ldb) > 2**31 - 2**10:
        raise ValueError(f"{problem} has a side too long for 32-bit indices: multiply it in pieces.")
    if problem.batch > MAX_BATCH and not config.family.is_library:
        raise ValueError(f"A launch of {config} takes a batch of at most {MAX_BATCH:,}: use cublas.")


def _bind(problem: Problem, config: Config, operands: Operands, workspace: int, sms: int) -> Prepared:
    index = current_gpu()
    if config.family.is_library:
        return Prepared([bind_cublas(problem, operands, index, workspace, sms)])
    kernel = kernel_for(variant_for(config, problem, operands, live_device(index).cc), index)
    shared_bytes = _shared_bytes(kernel, config)
    facts = kernel.facts(config, shared_bytes)
    if isinstance(config, OwnKernel):
        launches = _bind_own(kernel, problem, config, operands, shared_bytes - kernel.static_bytes)
        return Prepared(launches, facts, may_read_c="beta" in config.roles)
    if config.family.teaching:
        return Prepared(_bind_teaching(kernel, problem, config, operands), facts)
    return Prepared([_bind_cutlass(kernel, problem, config, operands, index)], facts)


def _shared_bytes(kernel: Kernel, config: Config) -> int:
    if isinstance(config, OwnKernel):
        return kernel.static_bytes + kernel.dynamic_bytes(config.dynamic_bytes)
    return kernel.binary.shared_bytes + config.unused


def _array_arguments(problem: Problem, operands: Operands, rows: range, cols: range) -> list:
    """The arguments of a teaching rung for a part of C."""

    def array(address: int, ld: int, letter: str, down: range, across: range) -> Array:
        steps = (4 * ld, 4) if letter == "n" else (4, 4 * ld)
        start = address + down.start * steps[0] + across.start * steps[1]
        return Array(start, (len(down), len(across)), np.dtype(np.float32), strides=steps)

    a = array(operands.a, operands.lda, problem.layout[0], rows, range(problem.k))
    b = array(operands.b, operands.ldb, problem.layout[1], range(problem.k), cols)
    c = array(operands.c, problem.n, "n", rows, cols)
    return passed(None, [a, b, c, np.float32(problem.alpha), np.float32(problem.beta)])


def _bind_own(
    kernel: Kernel, problem: Problem, own: OwnKernel, operands: Operands, dynamic_bytes: int
) -> list[Launch]:
    """A kernel that adds atomically is taken to need a C of zeros, and clearing it is part of its launch."""

    def clear(stream: int) -> None:
        cp.cuda.runtime.memsetAsync(operands.c, 0, problem.m * problem.row_bytes("c"), stream)

    values = values_of(own.roles, problem, (operands.a, operands.b, operands.c), own.flat)
    arguments = passed(pickle.loads(own.pickled), values)
    launch = kernel.bind(own.launch_grid, own.launch_block, dynamic_bytes, arguments)
    return [clear, launch] if kernel.binary.adds_atomically else [launch]


def _bind_teaching(kernel: Kernel, problem: Problem, config: Config, operands: Operands) -> list[Launch]:
    """A grid has at most 65,535 blocks along y, so a taller one becomes several launches."""
    rows, cols, most = range(problem.m), range(problem.n), MAX_GRID_Y * config.tile_m
    if config.family.x_down_rows:
        parts = [(rows, cols[first : first + most]) for first in cols[::most]]
    else:
        parts = [(rows[first : first + most], cols) for first in rows[::most]]
    return [
        kernel.bind(
            config.grid(*map(len, part)),
            config.block,
            config.unused,
            _array_arguments(problem, operands, *part),
        )
        for part in parts
    ]


@cache
def _planning_stream(index: int) -> cp.cuda.Stream:
    """Apart from the caller's, so that planning does not wait for their work."""
    return cp.cuda.Stream(non_blocking=True)


def _bind_cutlass(kernel: Kernel, problem: Problem, config: Config, operands: Operands, index: int) -> Launch:
    with _planning_stream(index) as apart:
        plan = cp.empty(256, "int32")
        arguments: list[Argument] = [
            *map(c_int64, (plan.data.ptr, operands.a, operands.b, operands.c)),
            *map(c_int32, (problem.m, problem.n, problem.k, operands.lda, operands.ldb)),
            *map(c_float, (problem.alpha, problem.beta)),
        ]
        load_kernel(kernel.binary, index, "plan").bind([1], [1], 0, arguments)(apart.ptr)
        words = plan.get()
    *grid, size = words[:4].tolist()
    parameters = ctypes.create_string_buffer(words[4:].tobytes()[:size], size)
    return kernel.bind(grid, config.block, kernel.binary.shared_bytes, [parameters])
