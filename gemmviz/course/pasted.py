"""Finds the kernel that was pasted into a cell, whatever its name."""

import sys
from collections.abc import Callable

from gemmviz.checker.source import python_function


def kernel_in_this_cell() -> Callable[..., object]:
    """The `@cuda.jit` function that the calling cell defines, and that no other function there calls.

    Examples
    --------
    >>> from gemmviz import course
    >>> course.kernel_in_this_cell()  # call it below your kernel, in the same cell
    Traceback (most recent call last):
    ValueError: This cell defines no kernel: paste one above this line, with its @cuda.jit.
    """
    caller = sys._getframe(1)
    jitted = {
        function.__name__: (value, function.__code__)
        for value in caller.f_globals.values()
        if (function := python_function(value))
        and function is not value
        and function.__code__.co_filename == caller.f_code.co_filename
    }
    called = {name for _, code in jitted.values() for name in code.co_names}
    kernels = [name for name in jitted if name not in called]
    if not kernels:
        raise ValueError("This cell defines no kernel: paste one above this line, with its @cuda.jit.")
    if len(kernels) > 1:
        raise ValueError(f"This cell defines {' and '.join(kernels)}: keep only the kernel to be checked.")
    return jitted[kernels[0]][0]
