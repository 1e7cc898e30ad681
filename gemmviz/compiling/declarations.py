"""What the compiler's output does not tell of CUDA C: the names of kernels and parameters, and sizes."""

import linecache
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gemmviz.compiling.toolkit import BuildError

_POINTER = 128  # added to a letter by prelude.cuh
_KERNEL = r"\b__global__\b[^;{{}}]*?\b(?!__launch|__maxnreg|__attribute)({})\s*\(([^;{{}}]*)\)\s*\{{"
_FIELD_TYPES = {"double": "d", "float": "f", "size_t": "Q", "long": "q", "int64_t": "q", "int": "i"}
_FIELD_TYPES |= dict.fromkeys(("unsigned", "uint", "int32_t", "uint32_t"), "i")


class Parameter(NamedTuple):
    """A struct gives one for each of its fields."""

    name: str
    dtype: np.dtype | None  # of the number, or of what the pointer points to, if that is a plain number
    is_pointer: bool
    place: int  # among the kernel's own parameters


def without_comments(source: str) -> str:
    """With its lines kept, and its strings emptied."""
    noise = r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
    return re.sub(noise, lambda found: " " + "\n" * found[0].count("\n"), source, flags=re.DOTALL)


def bare(name: str) -> str:
    """Without a namespace, or a template's arguments."""
    return name.partition("<")[0].rpartition("::")[2].strip()


def kernels_in(source: str) -> list[str]:
    """A template is named as the source first launches or instantiates it, if it does."""
    code = without_comments(source)
    names = dict.fromkeys(name for name, _ in re.findall(_KERNEL.format(r"\w+"), code))
    return [[*re.findall(rf"\b{name}\s*<[^<;(){{]+>(?=\s*(?:<<<|\())", code), name][0] for name in names]


def only_kernel(source: str) -> str:
    if len(names := kernels_in(source)) != 1:
        found = " and ".join(names) or "no whole `__global__ void` function"
        raise BuildError(f"The source has {found}: give the name of one kernel, here or in a header.")
    return names[0]


def definition(name: str, files: Sequence[str], letters: list[int]) -> tuple[str, range, tuple]:
    """The kernel's file, lines and parameters. Those that a macro declares get numbers for names."""
    codes = {file: without_comments("".join(linecache.getlines(file))) for file in files}
    where, lines, declared = files[0], range(1, 2), list[str]()
    for file, code in reversed(codes.items()):
        if found := re.search(_KERNEL.format(re.escape(bare(name))) + r"(?s:.*?)(?m:^\}|\Z)", code):
            first, last = (code.count("\n", 0, at) + 1 for at in (found.start(1), found.end()))
            where, lines, declared = file, range(first, last + 1), found[2].split(",")
    declared = declared if len(declared) == len(letters) else [f"arg{at}" for at in range(len(letters))]
    each, code = enumerate(zip(declared, letters, strict=True)), "".join(codes.values())
    return where, lines, tuple(x for at, pair in each for x in _parameters(at, *pair, code))


def _parameters(place: int, declared: str, letter: int, code: str) -> Iterator[Parameter]:
    *kinds, name = re.findall(r"[A-Za-z_]\w*", re.split(r"[=[]", declared)[0])
    dtype = None if (own := chr(letter % _POINTER)) == "?" else np.dtype(own)
    if letter >= _POINTER or dtype is not None:
        yield Parameter(name if kinds or "arg" in name else f"arg{place}", dtype, letter >= _POINTER, place)
        return
    kind = "|".join(kinds)
    body = r"\s*\{([^{}]*)\}\s*"
    struct = re.search(rf"struct\s+(?:{kind}){body}|struct[\w\s]*{body}(?:{kind})\b", code)
    members = (struct[1] or struct[2]).split(";")[:-1] if struct else [""]
    for member in members:
        own = next((own for word, own in _FIELD_TYPES.items() if re.search(rf"\b{word}\b", member)), "")
        if not own or "[" in member:
            raise BuildError(f"{name} must be a number, a pointer, or a struct of those with no methods.")
        for field in member.split(","):
            is_only_pointer = "*" in field and "".join(members).count("*") == 1
            word = name if is_only_pointer else "_".join((name, re.findall(r"\w+", field)[-1]))
            yield Parameter(word, np.dtype(own), "*" in field, place)


def stated_launch(source: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """From a comment such as `// block 16x16, tile 128x128`: the threads, and their rows and columns of C."""
    found = re.search(r"//\s*block\s+([\dx× ]+?)\s*,\s*tile\s+(\d+\s*[x×]\s*\d+)", source)
    block, tile = ((*map(int, re.findall(r"\d+", part)),) for part in (found.groups() if found else ("", "")))
    return block, tile


def launched_block(name: str, code: str) -> tuple[int, ...]:
    """That of the host code's own launch, if it is made of plain constants."""
    given = re.search(rf"\b{name}\b[^;(]*<<<[^,(]*(?:\(.*?\))?\s*,\s*(?:dim3\s*\((.*?)\)|(\w+))", code)
    named = given and re.search(rf"dim3[^;]*\b{given[2]}\b[\s=]*(?:dim3)?[({{](.*?)[)}}]", code)
    text = named[1] if named else given[1] or given[2] if given else ""
    return sides if all(sides := tuple(_constant(side, code) for side in text.split(","))) else ()


def _constant(text: str, code: str) -> int:
    """Of a sum of numbers and of names that stand for one number, and otherwise 0."""
    named = re.findall(r"(?:#define|const(?:expr)? +\w+) +(\w+)[ =(]+(\d+)\)? *[;\n]", code)
    terms = [dict(named).get(term.strip(), term.strip()) for term in text.split("+")]
    return sum(map(int, terms)) if all(map(str.isdecimal, terms)) else 0


def shared_array(name: str, code: str) -> tuple[bool, int]:
    """Whether it holds integers, and the length of its rows, or 0 if that is no sum of plain constants."""
    size = r"\[([^][]*)\]\s*"
    found = re.search(rf"__shared__([^;]*?)\b{name}\s*(?:{size})?(?:{size})*[,;]", code)
    kind, _, width = found.groups("") if found else ("", "", "")
    is_whole = re.search(r"\b(unsigned|u?int(\d+_t)?|long|short|char)\b", kind.partition("[")[0])
    return bool(is_whole), _constant(width, code)
