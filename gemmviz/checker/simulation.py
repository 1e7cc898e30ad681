"""`simulate`: any kernel, on a user's own arrays."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmviz.checker.execution import report_on
from gemmviz.checker.launch import MOST_THREADS, Sides, parse_kernel, parse_sides, refusal_of
from gemmviz.checker.machine import Buffer, Run, TooLargeError
from gemmviz.checker.races import find_races
from gemmviz.checker.report import Finding, Report, say
from gemmviz.checker.source import Argument, registers_of, translate
from gemmviz.checker.unset import find_unset_reads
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
    function, sides = (
        parse_kernel("simulate", kernel),
        (parse_sides("grid", grid), parse_sides("block", block)),
    )
    shared_bytes, threads = (
        shared_bytes and parse_size("shared_bytes", shared_bytes),
        sides[0].size * sides[1].size,
    )
    try:
        bound = inspect.signature(function).bind(*arguments).arguments
    except TypeError as error:
        raise ValueError(f"{function.__name__} gets {len(arguments)} arguments: {error}.") from None
    by_id = {id(value): _argument(name, value) for name, value in reversed(bound.items())}
    given = [by_id[id(value)] for value in arguments]  # an array that is passed twice is one piece of memory
    buffers = [each for each in dict.fromkeys(given) if isinstance(each, Buffer)]
    if not (refusal := refusal_of(function, *sides, shared_bytes)) and threads > MOST_THREADS:
        raise TooLargeError(say("refusal.threads", threads, MOST_THREADS))
    longest = max([1, *(b.size for b in buffers), *(abs(int(x)) for x in given if isinstance(x, np.integer))])
    run = Run(translate(function, given, buffers, {}), *sides, buffers, longest, longest, refusal)
    run.launch(registers_of(given), range(run.grid.size), shared_bytes)
    errors = [run.stopped] if run.stopped else find_races(run) or _unset_reads(run)
    return report_on(run, errors, success="no fault was found.")


def _argument(name: str, value: Any) -> Argument:
    if isinstance(value, int | float | np.number | np.bool_) and np.asarray(value).dtype.kind in "fiub":
        return np.asarray(value)[()]
    if (
        not isinstance(value, np.ndarray)
        or value.dtype.kind not in "fiub"
        or not (value.ndim and value.flags.forc)
    ):
        what = (
            f"an array of {value.dtype} with strides {value.strides}" if isinstance(value, np.ndarray) else ""
        )
        raise ValueError(say("refusal.argument", name, what or f"a {type(value).__name__}"))
    return Buffer(
        name, "global", value.shape, value.dtype, value.ravel("K"), transposed=not value.flags.c_contiguous
    )


def _unset_reads(run: Run) -> list[Finding]:
    """An unset float is a fault only if it is used. It then shows as NaN in what is written."""
    writes = (each for each in run.accesses if each.values is not None and not each.is_shared)
    for table in (run.table([each]) for each in writes if np.isnan(each.values).any()):
        return find_unset_reads(run, table.block[np.isnan(table.value)][0], True)
    return find_unset_reads(run, 0, False)
