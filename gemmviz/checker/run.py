"""`check`: one launch on the CPU, from the arguments to the report."""

from collections.abc import Sequence
from dataclasses import replace

from gemmviz.checker.execution import Execution, report_on
from gemmviz.checker.experiments import find_slip
from gemmviz.checker.launch import Launch, Sides, parse_launch, refuse_large
from gemmviz.checker.parameters import SIZES, lone_size
from gemmviz.checker.report import Report, say
from gemmviz.checker.source import globals_read


def check(
    kernel: object,
    shape: Sequence[int],
    grid: Sides,
    block: Sides,
    *,
    alpha: float = 1.5,
    beta: float = 0.5,
    layout: str = "nn",
    shared_bytes: int | None = None,
    **scalars: float,
) -> Report:
    """Runs a `@cuda.jit` kernel on the CPU, and reports what is wrong or slow in it. Needs no GPU.

    Parameters
    ----------
    kernel
        It takes A, B and C as 2-D or flat float32 arrays, and may take alpha, beta and the sizes.
    shape
        (m, n, k), or one size for a cube.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.
    alpha, beta
        The scalars of C = alpha·A·B + beta·C.
    layout
        "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
    shared_bytes
        The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.
    **scalars
        The kernel's other numbers, by name, such as `tile=16`.

    Examples
    --------
    >>> from numba import cuda, float32
    >>> @cuda.jit
    ... def mine(A, B, C):
    ...     col, row = cuda.grid(2)
    ...     total = float32(0)
    ...     for i in range(A.shape[1]):
    ...         total += A[row, i] * B[i, col]
    ...     C[row, col] = total
    >>> gv.check(mine, shape=(8, 8, 8), grid=(1, 1), block=(8, 8)).ok
    True
    >>> gv.check(mine, shape=(9, 8, 8), grid=(1, 2), block=(8, 8)).findings[0].kind
    'out-of-bounds'
    """
    options = {"alpha": alpha, "beta": beta, "layout": layout, "shared_bytes": shared_bytes}
    launch = parse_launch(kernel, shape, grid, block, **options, **scalars)
    if not launch.refusal:
        refuse_large(launch.problem, launch.grid.size * launch.block.size)
    return report_of(Execution(launch))


def report_of(run: Execution, others: Sequence[Launch] = ()) -> Report:
    """An edit is advised only if it also makes the other launches right."""
    errors, misfit = run.errors, _misfit(run)
    if slip := errors and find_slip(run, others):
        return report_on(run.run, [slip], is_mended=True)
    if misfit:
        errors = [replace(errors[0], message=errors[0].message.replace(". ", f". {misfit} ", 1)), *errors[1:]]
    return report_on(run.run, errors)


def _misfit(run: Execution) -> str:
    """A sentence on how the launch may be the cause of the first error, if the kernel hints at that."""
    launch, function, kind = run.launch, run.launch.function, run.errors[0].kind if run.errors else ""
    for tile in run.run.buffers if kind == "unwritten-shared" and launch.block.y > 1 else ():
        if min(tile.shape) > max(launch.block) and f"reads {tile.name}[" in run.errors[0].message:
            return say("misfit.tile", launch.block, tile.name, "×".join(map(str, tile.shape)))
    if kind not in ("out-of-bounds", "wrong-result", "unwritten-result"):
        return ""
    if (size := lone_size(function)) and len(set(launch.sizes)) > 1:
        return say("misfit.square", size)
    constants = {name: value for name, value in globals_read(function).items() if type(value) is int}
    names = {name for code in launch.program.codes for name in code.co_names}
    if constants and not ({*launch.roles} & {*SIZES} or names & {"shape", "size"}):
        name = max(constants, key=constants.__getitem__)
        return say("misfit.constant", name, constants[name])
    ends_early = "gridDim" in names and "the loop ends early" in run.errors[0].message
    return say("misfit.grid") if ends_early else ""
