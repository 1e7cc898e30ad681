"""Stand-ins for what a submission asks of a GPU, which tell the marker of each kernel and each launch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from types import FunctionType
from typing import Any
from unittest.mock import MagicMock

import numpy as np

import gemmviz
from gemmviz.checker.launch import parse_sides
from gemmviz.course.marking.attempts import Array, OwnLaunch
from gemmviz.gpu.compiled import CompiledKernel
from gemmviz.kernels.numba_cuda import cuda


def stand_in(
    on_kernel: Callable[[FunctionType], None], on_launch: Callable[[object, OwnLaunch], None]
) -> None:
    """This changes the process."""
    first_user: dict[int, tuple] = {}  # by an array's id: the array, and the first kernel to get it
    real_jit = cuda.jit

    def jit(first: object = None, *_: object, device: bool = False, **__: object) -> object:
        """Without its signature, with which Numba would compile at once."""
        if not isinstance(first, FunctionType):
            return lambda function: jit(function, device=device)
        if not device:
            on_kernel(first)
        return real_jit(first, device=device)

    def described(argument: object, kernel: object) -> object:
        if not isinstance(argument, np.ndarray):
            return argument if isinstance(argument, Real) else None
        _, user = first_user.setdefault(id(argument), (argument, kernel))
        return Array(argument.shape, user is not kernel or not argument.any())

    def configure(kernel: object, configuration: Any) -> Callable[..., None]:
        grid, block, *others = configuration  # those are a stream, and the bytes of shared memory
        own = OwnLaunch(parse_sides("block", block), parse_sides("grid", grid), *others[1:2])
        on_launch(kernel, own)  # working out the arguments may fail
        return lambda *given: on_launch(
            kernel, replace(own, arguments=tuple(described(x, kernel) for x in given))
        )

    def check(kernel: object, shape: object, grid: object, block: Any, **_: object) -> object:
        with suppress(ValueError):
            on_launch(kernel, OwnLaunch(parse_sides("block", block)))
        return MagicMock()

    type(real_jit(lambda: None)).__getitem__ = CompiledKernel.__getitem__ = configure  # type: ignore[method-assign]
    vars(gemmviz)["check"] = check
    # So that the code gets as far as its launch, which is then believed. np.empty could give zeros by chance.
    on_host = {"to_device": np.asarray, "device_array": np.ones, "device_array_like": np.ones_like}
    vars(cuda).update(on_host, jit=jit, is_available=lambda: True, synchronize=lambda: None)
