"""Sizes and shapes, as people write them. Every command and function reads a shape here."""

import math
import re
from collections.abc import Iterable
from numbers import Real

Shape = tuple[int, int, int]  # m, n, k

_TIMES = r"\s*[xX×*]\s*"
# Three zeros after a point could be a thousands mark.
_WHOLE_NUMBER = re.compile(r"(\d{1,18})(?:\.0{0,2})?")


def parse_size(name: str, value: object) -> int:
    """A Python int, so that products of sizes never overflow."""
    if isinstance(value, Real) and not isinstance(value, bool):
        try:
            whole = int(math.floor(value)) if math.isfinite(value) else 0
        except OverflowError:
            raise too_many_digits(name) from None
        if whole >= 1 and value == whole:
            return whole
    shown = repr(value) if isinstance(value, str) else value
    raise ValueError(f"{name} must be a whole number of at least 1, not {shown}.")


def too_many_digits(name: str) -> ValueError:
    """For an int that no float holds. Python may refuse even to print it."""
    return ValueError(f"{name} has more than 300 digits, which is too many for a size.")


def parse_typed_size(name: str, value: object) -> int:
    """As `parse_size`, and also from text such as "1024"."""
    digits = _WHOLE_NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    return parse_size(name, int(digits[1]) if digits and int(digits[1]) else value)


def split_sides(text: str) -> list[str]:
    """The parts of "33x17x40", "33 × 17 × 40", "33,17,40" or "(33, 17, 40)"."""
    return re.split(rf"{_TIMES}|\s*,\s*", text.strip("()[] \t"))


def parse_shape(shape: object) -> Shape:
    """From (m, n, k), from text such as "MxNxK", or from one size for a cube."""
    given = split_sides(shape) if isinstance(shape, str) else shape
    sides = list(given) if isinstance(given, Iterable) else [given]
    if len(sides) == 1 and shape is not None:
        sides *= 3
    if len(sides) != 3:
        raise ValueError(f"A shape is (m, n, k), MxNxK or one size for a cube, not {shape!r}.")
    m, n, k = map(parse_typed_size, "mnk", sides)
    return m, n, k


def parse_shapes(shapes: object) -> list[Shape]:
    """From a list of shapes, or from one. In text, commas and spaces outside brackets separate shapes."""
    if isinstance(shapes, str):
        listed = re.findall(r"\([^)]*\)|\[[^]]*\]|[^,\s]+", re.sub(_TIMES, "x", shapes))
        return [parse_shape(shape) for shape in listed]
    is_one = isinstance(shapes, tuple) and len(shapes) == 3 and all(isinstance(side, Real) for side in shapes)
    if is_one or not isinstance(shapes, Iterable):
        return [parse_shape(shapes)]
    return [parse_shape(shape) for shape in shapes]
