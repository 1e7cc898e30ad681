"""Where paths meet, a variable gets one type and one register, as in Numba."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gemmviz.checker.machine import Source, garbage
from gemmviz.checker.source.arithmetic import Number, Numeric, convert, number, register, unified
from gemmviz.checker.source.arrays import Array
from gemmviz.checker.source.library import Items
from gemmviz.checker.source.writer import Edge, out


@dataclass(frozen=True, eq=False)
class Position:
    """How far a for loop has come."""

    items: Items
    at: Any


def _parts(value: Any) -> tuple[Any, ...]:
    is_record = isinstance(value, Array | Position)
    return tuple(vars(value).values()) if is_record else value if isinstance(value, tuple) else ()


def leaves(value: Any) -> Iterator[Any]:
    yield from (leaf for part in _parts(value) for leaf in leaves(part)) if _parts(value) else [value]


def joined(name: str, values: Sequence[Any], source: object = None) -> Any:
    """A value that can hold each of these. With a `source` of its own, it shares no register with them."""
    first = values[0]
    if not source and all(value is first for value in values):
        return first
    if all(isinstance(value, Numeric) for value in values):
        own = Source.DATA if unified(*values).kind == "f" else source or Source.LAUNCH
        return register(unified(*values), *map(number, values), own)
    if any(len(_parts(x)) != len(_parts(first)) or not (_parts(x) or x == first) for x in values):
        raise TypeError(f"{name} has different types on two paths that meet here, and Numba needs one")
    parts = [joined(name, column, source) for column in zip(*map(_parts, values), strict=True)]
    if isinstance(first, tuple):
        return tuple.__new__(type(first), parts)
    return type(first)(*parts) if parts else first


def move(edge: Edge, target: Any, value: Any) -> None:
    """A variable that this path has not set holds garbage."""
    if value is target:
        return
    step, out().step, given = out().step, edge.origin, leaves(value)
    for leaf in leaves(target):
        if (source := next(given, None)) is not leaf and isinstance(leaf, Number):
            source = garbage(leaf.dtype) if source is None else source
            edge.moves[leaf.code] = convert(source, leaf.dtype).code
    out().step = step
