"""`check`: one launch on the CPU, from the arguments to the report."""

import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType

import numpy as np

from gemmviz.checker.arrays import Array
from gemmviz.checker.intrinsics import intrinsics
from gemmviz.checker.launch import Sides, parse_launch, refuse_large
from gemmviz.checker.loops import LoopGuard
from gemmviz.checker.machine import READ, WRITE, Buffer, Machine, TooLargeError
from gemmviz.checker.races import find_races
from gemmviz.checker.rebind import Rebinder
from gemmviz.checker.report import Counts, Finding, Report, Site, Stop, finding
from gemmviz.checker.result import Operands, compare, make_operands
from gemmviz.checker.scalars import Single
from gemmviz.checker.scheduler import Scheduler
from gemmviz.checker.stale import find_stale_read
from gemmviz.checker.trace import tabulate
from gemmviz.checker.traffic import find_slow_accesses


def check(
    kernel: Callable[..., object],
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    *,
    alpha: float = 1.5,
    beta: float = 0.5,
    layout: str = "nn",
    shared_bytes: int | None = None,
) -> Report:
    """Runs a `@cuda.jit` kernel on the CPU, and reports what is wrong or slow in it. Needs no GPU.

    The kernel is `kernel(A, B, C)` or `kernel(A, B, C, alpha, beta)`, on 2-D float32 arrays. `shape` is
    (m, n, k): C is m×n. `shared_bytes` is the size of `cuda.shared.array(0, ...)`, 48 KiB if not given.
    """
    launch = parse_launch("check", kernel, shape, grid, block, alpha, beta, layout, shared_bytes)
    machine = Machine(launch.grid, launch.block, launch.sizes, launch.shared_bytes)
    if launch.refusal:
        return Report((launch.refusal,), Counts(), tabulate(machine), (), ())
    problem, definition = launch.problem, launch.definition
    refuse_large(problem, machine.grid_dim.size * machine.block_dim.size)

    operands, scheduler = make_operands(problem), Scheduler(machine)
    arguments = launch.arguments(_global_arrays(machine, operands), launch.sizes, Single)

    def run() -> None:
        rebinder = Rebinder(machine, intrinsics(machine, scheduler.wait), LoopGuard(machine))
        scheduler.launch(partial(run_thread, rebinder.function(launch.function), arguments))

    stopped = execute(machine, run, definition)
    table = tabulate(machine)
    findings = _judge(machine, table, operands, definition, stopped)
    reads, writes = (
        np.bincount(table.shared[table.operation != other], minlength=2) for other in (WRITE, READ)
    )
    counts = Counts(int(reads[0]), int(writes[0]), int(reads[1]), int(writes[1]), scheduler.barriers)
    names, shapes = zip(*((buffer.name, buffer.shape) for buffer in machine.buffers), strict=True)
    return Report(findings, counts, table, names, shapes)


def _global_arrays(machine: Machine, operands: Operands) -> list[Array]:
    layout = operands.problem.layout + "n"
    for name, values, letter in zip("ABC", (operands.a, operands.b, operands.c), layout, strict=True):
        stored = values.T if letter == "t" else values
        unset = name == "C" and operands.problem.beta == 0
        cells: list[float | None] = (
            [None] * values.size if unset else list(map(Single, stored.ravel().tolist()))
        )
        scalar = machine.scalar_type(np.float32)
        machine.add_logged(Buffer("global", values.shape, scalar, cells, name, transposed=letter == "t"))
    return [Array(machine, buffer) for buffer in machine.buffers]


def run_thread(kernel: FunctionType, arguments: list[object]) -> None:
    if kernel(*arguments) is not None:
        raise Stop("crash", "The kernel returns a value, which Numba refuses: store the result in C.")


def execute(machine: Machine, run: Callable[[], None], definition: Site) -> Finding | None:
    """Calls `run`, which runs the kernel. Gives the finding that ended it early, if one did."""
    tracer = sys.gettrace()
    try:
        with np.errstate(all="ignore"):
            run()
    except TooLargeError:
        raise
    except (Stop, Exception) as error:
        frames = traceback.walk_tb(error.__traceback__)
        sites = [Site(f.f_code.co_filename, line) for f, line in frames if id(f.f_code) in machine.first_site]
        site = sites[-1] if sites else definition
        if isinstance(error, Stop):
            return finding(error.kind, error.site or site, error.message)
        return finding("crash", site, f"Thread {machine.who()} stops with {type(error).__name__}: {error}.")
    finally:
        sys.settrace(tracer)
    return None


def _judge(
    machine: Machine, table: np.recarray, operands: Operands, definition: Site, stopped: Finding | None
) -> tuple[Finding, ...]:
    """The causes, without what merely follows from them: a race also spoils the result."""

    def noticed(*kinds: str) -> list[Finding]:
        return [found for found in machine.noticed.values() if found.kind in kinds]

    errors = noticed("out-of-bounds", "input-written")
    if stopped:
        errors.insert(0, stopped)
    else:
        errors += list(find_races(machine, table)) or noticed("unwritten-shared")
    if not errors:
        errors = list(compare(machine, table, operands, definition))
        # Garbage from C or from a local array is a mistake only if it reaches the result.
        garbage = noticed("wrong-result", "unwritten-local")
        if any(found.kind == "wrong-result" for found in errors):
            rest = [found for found in errors if found.kind != "wrong-result"]
            errors = garbage + rest if garbage else [*find_stale_read(machine, table), *errors]
    warnings = [found for found in machine.noticed.values() if found.severity == "warning"]
    slow = {(found.kind, found.line): found for found in find_slow_accesses(machine, table)}
    return (*errors, *sorted([*warnings, *slow.values()], key=lambda found: found.line))
