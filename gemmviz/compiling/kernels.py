"""A user's kernel, in either language: its PTX for some arguments, and the values that it is passed."""

import pickle
import re
from collections.abc import Sequence
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple

import cloudpickle
import numpy as np

from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.toolkit import BuildError
from gemmviz.kernels.variant import SMALL_BYTES, SMALL_SIDE
from gemmviz.problem import Problem

Function = FunctionType | CudaFunction
Capability = tuple[int, int]


class Array(NamedTuple):
    """As a kernel gets it."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: str = "C"  # or "F", by columns
    strides: tuple[int, ...] = ()  # in bytes, if it has gaps


Value = Array | np.generic


def values_of(roles: Sequence, problem: Problem, addresses: Sequence = (0, 0, 0), flat: bool = False) -> list:
    """The arguments of a product. A role is a matrix, a size, "alpha" or "beta"; or the number itself."""
    values: dict = {name: getattr(problem, name) for name in "mnk"} | {"size": problem.k}
    values |= {"alpha": float(problem.alpha), "beta": float(problem.beta)}
    for at, (rows, columns) in enumerate((("m", "k"), ("k", "n"), ("m", "n"))):
        shape = (values[rows] * values[columns],) if flat else (values[rows], values[columns])
        order = "F" if problem.layout[at : at + 1] == "t" and not flat else "C"
        values["ABC"[at]] = Array(addresses[at], shape, np.dtype(np.float32), order)
    given = (values[role] if isinstance(role, str) else role for role in roles)
    return [x if type(x) is Array else np.float32(x) if type(x) is float else np.int64(x) for x in given]


def parameter_names(function: Function) -> tuple[str, ...]:
    if isinstance(function, CudaFunction):
        return tuple(parameter.name for parameter in function.parameters)
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def lines_of(function: Function) -> range:
    if isinstance(function, CudaFunction):
        return function.lines
    code = function.__code__
    return range(code.co_firstlineno, max(line or 0 for _, _, line in code.co_lines()) + 1)


def pickled(function: Function) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(f"{function.__name__} uses a global that no kernel can: {error}.") from None


def ptx_for(function: Function, values: Sequence, cc: Capability, grid: Sequence, threads: int) -> str:
    """CUDA C is compiled as it is written. Numba gets plain loops, which take every integer to be a size."""
    if isinstance(function, CudaFunction):
        return function.ptx_for(cc)
    kinds = tuple((x.dtype, len(x.shape), x.order) if isinstance(x, Array) else (x.dtype,) for x in values)
    arrays = [value for value in values if isinstance(value, Array)]
    sides = [*grid, *(int(value) for value in values if isinstance(value, np.integer))]
    sides += [side for each in arrays for side in each.shape if each.shape[1:] or not side]
    most_bytes = max((np.prod(each.shape) * each.dtype.itemsize for each in arrays), default=0)
    small, plain = max(sides) <= SMALL_SIDE and most_bytes <= SMALL_BYTES, all(0 < x <= 2**40 for x in sides)
    return numba_ptx(pickled(function), kinds, cc, threads, small if plain else None)


@lru_cache(maxsize=64)
def numba_ptx(copy: bytes, kinds: tuple, cc: Capability, threads: int, small: bool | None) -> str:
    """From a copy, since Numba keeps what it has compiled of a kernel's device functions."""
    function = pickle.loads(copy)
    try:
        from gemmviz.kernels.ladder import plain_ptx

        return plain_ptx(function, kinds, cc, threads, small)
    except Exception as error:  # a user's code fails in any way
        cause = " ".join(re.sub(r"\x1b\[[\d;]*m", "", str(error)).split())[:500]
        raise BuildError(f"Numba cannot compile {function.__name__}: {cause}") from None


def passed(function: Function | None, values: Sequence[Value]) -> list[np.ndarray]:
    """What each parameter of the machine code holds. None stands for any Numba kernel."""
    if not isinstance(function, CudaFunction):
        return [np.asarray(part) for value in values for part in _as_numba_passes(value)]
    fields: dict[int, list[np.generic]] = {}
    for (name, dtype, is_pointer, place), value in zip(function.parameters, values, strict=True):
        if isinstance(value, Array):
            fits = is_pointer and (dtype is None or dtype.str == value.dtype.str.replace("b1", "u1"))
        else:
            fits = not is_pointer and (np.dtype(dtype).kind == "f" or value == value.astype(dtype))
        if not fits:
            wanted = f"an array of {dtype or 'numbers'}" if is_pointer else f"a number that fits {dtype}"
            given = f"an array of {value.dtype}" if isinstance(value, Array) else value
            raise ValueError(f"{function.name} takes {wanted} as {name}, and gets {given}.")
        part = np.uint64(value.address) if isinstance(value, Array) else value.astype(dtype)
        fields.setdefault(place, []).append(part)
    return [record(parts) for parts in fields.values()]


def record(parts: Sequence[np.generic | np.ndarray]) -> np.ndarray:
    """Laid out as a C struct."""
    return np.array(tuple(parts), np.dtype([("", part.dtype) for part in parts], align=True))


def _as_numba_passes(value: Value) -> list[np.generic]:
    if not isinstance(value, Array):
        return [value]
    size, way = value.dtype.itemsize, 1 if value.order == "F" else -1
    strides = value.strides or np.cumprod([size, *value.shape[::way][:-1]])[::way]
    # Two unused pointers come first.
    return [*np.array([0, 0, np.prod(value.shape), size, value.address, *value.shape, *strides], np.int64)]
