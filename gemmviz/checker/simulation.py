"""`simulate`: any kernel, on a user's own arrays."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmviz.checker.arguments import parse_kernel
from gemmviz.checker.execution import report_on
from gemmviz.checker.launch import MOST_THREADS, Sides, parse_sides, refusal_of
from gemmviz.checker.machine import READ, Buffer, Run, TooLargeError
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Finding, Report
from gemmviz.checker.source.translation import Argument, registers_of, translate
from gemmviz.checker.unset import find_unset_read
from gemmviz.shapes import parse_size


def simulate(
    kernel: Callable[..., object], grid: Sides, block: Sides, *arguments: Any, shared_bytes: int | None = None
) -> Report:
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
    function, grid, block = (
        parse_kernel("simulate", kernel),
        parse_sides("grid", grid),
        parse_sides("block", block),
    )
    shared_bytes = parse_size("shared_bytes", shared_bytes) if shared_bytes else shared_bytes
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise ValueError(
            f"{function.__name__}{inspect.signature(function)} gets {len(arguments)} arguments: {error}."
        ) from None
    by_id: dict[int, Argument] = {}  # an array that is passed twice is one piece of memory
    names = [
        *function.__code__.co_varnames[: function.__code__.co_argcount],
        *["an argument"] * len(arguments),
    ]
    given = [
        by_id.setdefault(id(value), _argument(name, value))
        for name, value in zip(names, arguments, strict=False)
    ]
    buffers = [each for each in by_id.values() if isinstance(each, Buffer)]
    refusal = refusal_of(function, grid, block, shared_bytes)
    if not refusal and grid.size * block.size > MOST_THREADS:
        raise TooLargeError(
            f"{grid.size * block.size:,} threads are too many to follow on the CPU, where the limit is "
            f"{MOST_THREADS:,}. Small arrays show the same mistakes."
        )
    sizes = [each.size for each in buffers] + [
        abs(int(each)) for each in given if isinstance(each, np.integer)
    ]
    longest = max(sizes, default=1)
    run = Run(translate(function, given, buffers, {}), grid, block, buffers, longest, longest, refusal)
    run.launch(registers_of(given), range(grid.size), shared_bytes)
    errors = [run.stopped] if run.stopped else find_races(run) or _unset_reads(run)
    return report_on(run, errors, success="no fault was found.")


def _argument(name: str, value: Any) -> Argument:
    if (
        not isinstance(value, np.ndarray | np.generic | int | float)
        or np.asarray(value).dtype.kind not in "fiub"
    ):
        kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise ValueError(
            f"{name} is {kind}: pass a number, or a NumPy array of floats, integers or booleans."
        )
    array = np.asarray(value)
    if not isinstance(value, np.ndarray):
        return array[()]
    if not (array.flags.c_contiguous or array.flags.f_contiguous) or not array.ndim:
        raise ValueError(f"{name} is not contiguous, or has no axis: pass np.ascontiguousarray({name}).")
    return Buffer(
        name, "global", array.shape, array.dtype, array.ravel("K"), transposed=not array.flags.c_contiguous
    )


def _unset_reads(run: Run) -> list[Finding]:
    """Only if the value is used: a float then shows as NaN in what is written."""
    for access in run.accesses:
        if access.operation != READ and access.pattern.buffer.space == "global" and access.values is not None:
            if (nans := np.isnan(access.values)).any():
                block = access.pattern.mask.threads.block[access.pattern.mask.lanes[nans][0]]
                return list(find_unset_read(run, block, True))
    return list(find_unset_read(run, 0, False))
