"""The checker's own `numba.cuda`: what each name that a kernel may use does on the CPU."""

import math
import operator
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import NoReturn

from gemmviz.checker.allocation import Allocator
from gemmviz.checker.arrays import UNKNOWN, Array
from gemmviz.checker.machine import Machine
from gemmviz.checker.report import unsupported
from gemmviz.checker.scalars import fma
from gemmviz.devices import WARP_SIZE

_FULL_MASK = 0xFFFFFFFF
_ATOMICS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add, "sub": operator.sub, "max": max, "min": min, "and_": operator.and_,
    "or_": operator.or_, "xor": operator.xor, "exch": lambda old, new: new,
}  # fmt: skip


def first_axes(values: tuple[int, ...], ndim: int) -> int | tuple[int, ...]:
    if ndim not in (1, 2, 3):
        raise ValueError(f"a grid has 1, 2 or 3 dimensions, not {ndim}")
    return values[0] if ndim == 1 else values[:ndim]


def intrinsics(machine: Machine, wait: Callable[..., float | None]) -> dict[str, object]:
    """By their dotted names below `numba.cuda`. `wait` is as the scheduler's."""
    allocator = Allocator(machine)
    thread, block, block_dim = machine.thread_idx, machine.block_idx, machine.block_dim
    size = tuple(map(operator.mul, machine.grid_dim, block_dim))

    def grid(ndim: int) -> int | tuple[int, ...]:
        x, y = block.x * block_dim.x + thread.x, block.y * block_dim.y + thread.y
        return first_axes((x, y, block.z * block_dim.z + thread.z), ndim)

    def shuffle(source: Callable[[int, int], int]) -> Callable[[int, float, int], float | None]:
        def call(mask: int, value: float, argument: int) -> float | None:
            if isinstance(argument, float | tuple | Array):
                raise TypeError("the last argument counts lanes, so it must be a whole number")

            def exchange(values: dict[int, float], lane: int) -> float:
                other = source(lane, argument)
                return values.get(other, UNKNOWN) if 0 <= other < WARP_SIZE else value

            return wait(value, exchange, mask & _FULL_MASK, orders=False)

        return call

    def vote(count: Callable[[dict[int, float]], int]) -> Callable[[int, object], float | None]:
        return lambda mask, vote: wait(
            bool(vote), lambda votes, _: count(votes), mask & _FULL_MASK, orders=False
        )

    def block_vote(count: Callable[[Iterable[float]], float]) -> Callable[[object], float | None]:
        return lambda vote: wait(bool(vote), lambda votes, _: int(count(votes.values())))

    def atomic(combine: Callable[[float, float], float]) -> Callable[[Array, object, object], float]:
        return lambda ary, idx, val: ary.update(idx, combine, val)

    def vector(*parts: float) -> SimpleNamespace:
        return SimpleNamespace(**dict(zip("xyzw", map(machine.scalar_type("float32"), parts), strict=False)))

    return {
        "threadIdx": thread,
        "blockIdx": block,
        "blockDim": block_dim,
        "gridDim": machine.grid_dim,
        "warpsize": WARP_SIZE,
        "grid": grid,
        "gridsize": lambda ndim: first_axes(size, ndim),
        "shared.array": allocator.shared,
        "local.array": allocator.local,
        "const.array_like": lambda array: array,
        "syncthreads": lambda: wait(),
        "syncthreads_count": block_vote(sum),
        "syncthreads_and": block_vote(all),
        "syncthreads_or": block_vote(any),
        "syncwarp": lambda mask=_FULL_MASK: wait(mask=mask & _FULL_MASK),
        "shfl_sync": shuffle(lambda lane, source: source % WARP_SIZE),
        "shfl_up_sync": shuffle(operator.sub),
        "shfl_down_sync": shuffle(operator.add),
        "shfl_xor_sync": shuffle(operator.xor),
        "all_sync": vote(lambda votes: all(votes.values())),
        "any_sync": vote(lambda votes: any(votes.values())),
        "ballot_sync": vote(lambda votes: sum(1 << lane for lane, vote in votes.items() if vote)),
        **dict.fromkeys(("threadfence", "threadfence_block", "threadfence_system"), lambda: None),
        **{f"atomic.{name}": atomic(combine) for name, combine in _ATOMICS.items()},
        **dict.fromkeys(("fma", "libdevice.fma", "libdevice.fmaf", "libdevice.fmaf_rn"), fma),
        **dict.fromkeys(("ldca", "ldcg", "ldcs", "ldlu", "ldcv"), operator.getitem),
        **dict.fromkeys(("stcg", "stcs", "stwb", "stwt"), operator.setitem),
        **dict.fromkeys(("float32x2", "float32x3", "float32x4"), vector),
        "libdevice.fadd_rn": operator.add,
        "libdevice.fmul_rn": operator.mul,
        "selp": lambda test, a, b: a if test else b,
        "popc": int.bit_count,
        "cbrt": math.cbrt,
    }


class Namespace:
    """A module as a kernel sees it. Each name is looked up when first used."""

    def __init__(self, look_up: Callable[[str], object]) -> None:
        self._look_up = look_up

    def __getattr__(self, name: str) -> object:
        value = self._look_up(name)
        if name != "laneid":  # the one plain number that differs between threads
            setattr(self, name, value)
        return value


class Unsupported:
    """Something that the checker cannot run. It says so only if the kernel really uses it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise unsupported(self._name)

    def __getattr__(self, name: str) -> "Unsupported":
        return Unsupported(f"{self._name}.{name}")

    __call__ = __getitem__ = __bool__ = __index__ = __iter__ = __eq__ = __lt__ = __gt__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __mod__ = __floordiv__ = __and__ = _refuse
    __hash__ = object.__hash__
