"""Rewrites a kernel for a build in which luck hides no fault."""

import re
from typing import NamedTuple

from gemmviz.compiling.declarations import without_comments

_SHARED_SPACE = 2**23  # bytes that an address in shared memory can name
_SHARED = re.compile(r"^\s*(?:\.\w+ )*?\.shared (?:\.align \d+ )?\.\w(\d+) ([\w$]+)(\[\d*\])?;", re.MULTILINE)


class SharedArray(NamedTuple):
    name: str
    address: int
    size: int  # in bytes
    is_dynamic: bool  # the launch adds to that


def with_tested_indices(source: str) -> str:
    """The compiler drops a use of a thread's own array that lies outside it, unless that is tested first."""
    code = without_comments(source)

    def tested(use: re.Match) -> str:
        # A declaration follows a type, or has constant sizes. The machine itself tests shared memory.
        is_left = use[1] or not re.search("[a-z]", use[3]) or re.search(rf"__shared__[^;]*\b{use[2]}\b", code)
        return use[0] if is_left else f"::gemmviz::inside({use[0]}, {use[2]}, 0)"

    return re.sub(r"(\w +|[.>&:])?\b([A-Za-z_]\w*)((?:\[[^][\n]+\])+)(?!\[)", tested, source)


def exposed(ptx: str) -> tuple[str, list[SharedArray]]:
    """Shared arrays lie far apart, so a read past one's end lands in no other. Variables start as NaN."""
    declared, arrays, ptx = _SHARED.findall(ptx), dict[int, SharedArray](), _SHARED.sub("", ptx)
    gap = _SHARED_SPACE // (len(declared) + 2) // 1024 * 1024
    for number, (bits, symbol, count) in enumerate(declared, 2):
        address, cells = (gap, 0) if count == "[]" else (number * gap, int(count[1:-1] or 1))
        # An access takes no number for its address, so that gets a register.
        through_register = rf"{{ .reg .b32 %at; mov.b32 %at, {address}; \1[%at\2 }}"
        ptx = re.sub(rf"^(.*)\[{re.escape(symbol)}([]+].*;)", through_register, ptx, flags=re.MULTILINE)
        ptx = re.sub(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", str(address), ptx)
        size = cells * int(bits) // 8
        arrays.setdefault(address, SharedArray(_unmangled(symbol), address, size, not cells))
    return re.sub(r"\.reg \.[fb](32|64)\s+(%\w+)<(\d+)>;", _poisoned, ptx), [*arrays.values()]


def _poisoned(found: re.Match) -> str:
    nan = hex(2 ** (int(found[1]) - 1) - 1)
    return found[0] + "".join(f"\nmov.b{found[1]} {found[2]}{at}, {nan};" for at in range(int(found[3])))


def _unmangled(symbol: str) -> str:
    """C++ ends such a name with the variable's length and name, and a number if it is used twice."""
    endings = re.findall(r"(?=(?:E|^_Z)(\d+)([A-Za-z_]\w*))", symbol)
    return next((x[: int(n)] for n, x in endings if re.fullmatch(rf"\w{{{n}}}E?(_+\d+_?)?", x)), symbol)
