"""`simulate`: any kernel, on a user's own arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from gemmviz.checker.execution import report_on
from gemmviz.checker.launch import MOST_THREADS, Sides, parse_kernel, parse_sides, program_of, refusal_of
from gemmviz.checker.machine import Buffer, Run, TooLargeError
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Finding, Report, say
from gemmviz.checker.unset import find_unset_reads
from gemmviz.compiling.kernels import parameter_names
from gemmviz.shapes import parse_size

_TAKEN = np.ndarray | np.generic | int | float


def simulate(kernel: Any, grid: Sides, block: Sides, *arguments: Any, shared_bytes: Any = None) -> Report:
    """Runs any `@cuda.jit` kernel on the CPU, as `kernel[grid, block](*arguments)` would on a GPU.

    It changes the arrays in place, and reports the faults that `check` does, except for a wrong result.

    Parameters
    ----------
    kernel
        A kernel that takes arrays and numbers.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.
    *arguments
        NumPy arrays and numbers. As in Numba, a Python float is a float64.
    shared_bytes
        The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.

    Examples
    --------
    >>> import numpy as np
    >>> from numba import cuda
    >>> @cuda.jit
    ... def add(x, y, out):
    ...     i = cuda.grid(1)
    ...     if i < out.size:
    ...         out[i] = x[i] + y[i]
    >>> out = np.zeros(3)
    >>> gv.simulate(add, 1, 32, np.arange(3), np.ones(3), out).ok
    True
    >>> out
    array([1., 2., 3.])
    """
    function, grid, block = parse_kernel(kernel), parse_sides("grid", grid), parse_sides("block", block)
    shared_bytes = shared_bytes and parse_size("shared_bytes", shared_bytes)
    names = parameter_names(function)
    if not 0 <= len(names) - len(arguments) <= len(function.__defaults__ or ()):
        raise ValueError(f"{function.__name__} gets {len(arguments)} arguments for {', '.join(names)}.")
    bound = dict(zip(names, arguments, strict=False))
    by_id = {id(value): _argument(name, value) for name, value in reversed(bound.items())}
    given = [by_id[id(value)] for value in arguments]  # an array that is passed twice is one piece of memory
    buffers = [each for each in dict.fromkeys(given) if isinstance(each, Buffer)]
    refusal = refusal_of(function, grid, block, shared_bytes)
    if not refusal and grid.size * block.size > MOST_THREADS:
        raise TooLargeError(say("refusal.threads", grid.size * block.size, MOST_THREADS))
    longest = max([1, *(b.size for b in buffers), *(abs(int(x)) for x in given if isinstance(x, np.integer))])
    run = Run(program_of(function, given, buffers), grid, block, buffers, longest, longest, refusal)
    run.launch(given, range(grid.size), shared_bytes)
    errors = [run.stopped] if run.stopped else find_races(run) or _unset_reads(run)
    return replace(report_on(run, errors), success="no fault was found.")


def _argument(name: str, value: Any) -> Any:
    if not isinstance(value, _TAKEN) or np.asarray(value).dtype.kind not in "fiub":
        raise ValueError(say("refusal.argument", name, getattr(value, "dtype", type(value).__name__)))
    if not isinstance(value, np.ndarray):
        return np.asarray(value)[()]
    if not value.ndim or not value.flags.forc:
        raise ValueError(say("refusal.strided", name))
    return Buffer(name, "global", value.shape, value.dtype, value.ravel("K"), transposed=value.flags.fnc)


def _unset_reads(run: Run) -> list[Finding]:
    """An unset float is a fault only if it is used. It then shows as NaN in what is written."""
    writes = (each for each in run.accesses if each.values is not None and not each.is_shared)
    for table in (run.table([each]) for each in writes if np.isnan(each.values).any()):
        return find_unset_reads(run, table.block[np.isnan(table.value)][0], True)
    return find_unset_reads(run, 0, False)
