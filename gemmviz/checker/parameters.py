"""What each of a kernel's parameters takes, going by its name and its place."""

import re
from collections.abc import Mapping
from numbers import Integral, Real

from gemmviz.checker.report import say
from gemmviz.compiling.kernels import Function, parameter_names

MATRICES = ("A", "B", "C")
SIZES = ("m", "n", "k", "size")  # "size" stands for all three
UNKNOWN = ""
Role = str | int | float  # a matrix, a size, "alpha" or "beta"; or the very number that is passed

_PLAIN = {name: name for name in ("alpha", "beta", *SIZES)} | {"width": "size"}
_SIDES = {"a": "mk", "b": "kn", "c": "mn"}
_ROWS, _COLUMNS = "(?:rows?|height|h)", "(?:col(?:umn)?s?|width|w)"
# Patterns for a name in lower case, without underscores or digits.
_SPELLINGS = {
    rf"(?:num|n)?(?:{matrix}{axis}|{axis}{matrix})": size
    for matrix, sizes in _SIDES.items()
    for axis, size in zip((_ROWS, _COLUMNS), sizes, strict=True)
} | {
    "(?:num|n)?rows": "m",
    "(?:num|n)?col(?:umn)?s|ld[bc]|[bc](?:stride|ld)": "n",
    "(?:inner|common|shared)(?:dim|size)?|depth|lda|a(?:stride|ld)": "k",
    "(?:mat(?:rix)?)?(?:size|width|dim|side)": "size",
    "(?:tile|block)(?:size|width|dim)?|t[sw]|bs|tpb": "tile",
}
_RESULT = re.compile(r"(?:d_?|dev_)?(?:c|out|output|res|result|dst)(?:_(?:d|dev|gpu))?", re.I)


def parameter_roles(function: Function) -> dict[str, str]:
    """By name: a role, "tile" or UNKNOWN. A last one such as `tile=16` keeps its default, and has none."""
    names = parameter_names(function)
    for _ in function.__defaults__ or ():
        if len(names) > 3 and names[-1].lower() not in _PLAIN:
            names = names[:-1]
    if len(names) < 3:
        raise ValueError(say("refusal.matrices", _takes(function)))
    roles = {name: _role(name) for name in names}
    unnamed = [name for name in names if not roles[name]]
    lettered = [name for name in unnamed if name.upper() in MATRICES]
    # Matrices may be called M and N too.
    in_front = len(unnamed) < 3 or _RESULT.fullmatch(names[2])
    matrices = lettered if len(lettered) == 3 else names[:3] if in_front else unnamed[:3]
    if len(pointers := [each.name for each in getattr(function, "parameters", ()) if each.is_pointer]) == 3:
        matrices = matrices if {*matrices} == {*pointers} else pointers
    roles |= zip(matrices, "CAB" if _RESULT.fullmatch(matrices[0]) else "ABC", strict=True)
    if list(roles.values())[3:] == [UNKNOWN, UNKNOWN]:
        roles |= zip(names[3:], ("alpha", "beta"), strict=True)
    return roles


def _takes(function: Function) -> str:
    return f"{function.__name__} takes ({', '.join(parameter_names(function))})"


def _role(name: str) -> str:
    bare = re.sub(r"[_\d]", "", name.lower())
    spelt = (role for pattern, role in _SPELLINGS.items() if re.fullmatch(pattern, bare))
    return _PLAIN.get(name.lower()) or next(spelt, UNKNOWN)


def scalar_names(function: Function) -> list[str]:
    roles = parameter_roles(function)
    return [name for name in parameter_names(function) if roles.get(name) not in MATRICES]


def bound_roles(function: Function, tile: int, scalars: Mapping[str, object]) -> tuple[Role, ...]:
    """Each argument of a launch, in order. A number in `scalars` wins over what its name suggests."""
    names = parameter_names(function)
    roles: dict[str, Role] = {n: tile if r == "tile" else r for n, r in parameter_roles(function).items()}
    for name, value in scalars.items():
        if name not in scalar_names(function):
            raise ValueError(say("refusal.scalar", _takes(function), name))
        if not isinstance(value, Real):
            raise ValueError(f"{name} must be a number, not {value!r}.")
        roles[name] = int(value) if isinstance(value, Integral) else float(value)
    if unknown := [name for name, role in roles.items() if role == UNKNOWN]:
        raise ValueError(say("refusal.unknown", _takes(function), " and ".join(unknown), "=, ".join(unknown)))
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    last = max(map(names.index, roles))
    return tuple(roles[name] if name in roles else defaults[name] for name in names[: last + 1])


def asks_shapes(function: Function) -> bool:
    return hasattr(function, "__code__") and "shape" in function.__code__.co_names


def lone_size(function: Function) -> str | None:
    """The name of the only size that it takes, which means square matrices.

    A kernel that takes k or m, and asks the matrices for the other sizes, is written for any shape.
    """
    sizes = {name: role for name, role in parameter_roles(function).items() if role in SIZES}
    if len(sizes) != 1:
        return None
    ((name, role),) = sizes.items()
    return None if role in ("m", "k") and asks_shapes(function) else name
