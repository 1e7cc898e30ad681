"""Reads nvdisasm's listing into instructions, with each called function written out where it is called."""

import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from gemmviz.checker.report import Site, say

MOST_INSTRUCTIONS = 60_000
_MOST_DEPTH = 8
_LINE = re.compile(r'\s+/\*\w+\*/\s+(?:@(\S+)\s+)?(\S+?)(?:\s+(.*?))?\s*(?:\(\*".*)?;')
_PLACE = re.compile(r'\s+//## File "(.*?)", line (\d+)')
_NOT_THE_USERS = re.compile(r"[/\\](site-packages|dist-packages|cuda[-\d.]*|CUDA|gemmviz[/\\]compiling)[/\\]")
# A warp has one copy of a uniform register. Here each thread has its own, so these are as the others.
_UNIFORM = re.compile(r"^U(?=IADD|IMAD|ISETP|LDC|LEA|LOP|MOV|PLOP|PRMT|SEL|SHF|FLO|POPC|BREV|BMSK|SGXT)")
_WAITS = ("BAR", "WARPSYNC", "CALL")


class Instruction(NamedTuple):
    name: str  # such as LDS. Ours are in lower case: a "label", and a "jump" that the GPU does not make
    site: Site
    operands: tuple[str, ...] = ()
    guard: str = ""  # the predicate under which it runs
    flags: tuple[str, ...] = ()  # such as 128, of LDS.128
    text: str = ""

    is_real = property(lambda self: self.name.isupper())

    @property
    def width(self) -> int:
        """The bytes that it loads or stores."""
        bits = (found[1] for flag in self.flags if (found := re.fullmatch(r"[USF]?(\d+)", flag)))
        return int(next(bits, 32)) // 8


def instructions_of(listing: str, entry: str, top: Site) -> list[Instruction]:
    """Those that a thread can come to. `top` is for those that have no line of the user's."""
    functions: dict[str, list[Instruction]] = {}
    body, places, site = list[Instruction](), list[Site](), top
    for line in listing.replace(".reuse", "").splitlines():
        if place := _PLACE.match(line):
            # Numba compiles a copy of the kernel, which has lost its file's name, or has it in a folder.
            file = top.file if place[1].endswith((">", top.file)) else place[1]
            places += [Site(file, int(place[2]))] * (file == top.file or not _NOT_THE_USERS.search(file))
        elif line.startswith(".L") and line.endswith(":"):
            body.append(Instruction("label", site, (line[:-1],)))
        elif line.endswith(":") and not line.startswith(".text"):
            body = functions[line[:-1]] = []
        elif found := _LINE.match(line):
            for depth, each in enumerate(reversed(places)):  # from the kernel's line to the innermost call's
                site = each._replace(caller=site if depth else None)
            name, *flags = _UNIFORM.sub("", found[2]).split(".")
            operands = tuple(each.strip(" `()") for each in (found[3] or "").split(",") if each)
            text, places = " ".join(line.partition("*/")[2].rstrip(" ;").split()), []
            body.append(Instruction(name, site, operands, found[1] or "", tuple(flags), text))
    return _reachable(list(_written_out(functions, entry, count(), 0)))


def _written_out(functions: dict, name: str, numbers: count, depth: int) -> Iterator[Instruction]:
    suffix = f"#{next(numbers)}"  # each copy has labels of its own
    for each in functions[name]:
        if (number := next(numbers)) > MOST_INSTRUCTIONS:
            raise ValueError(say("refusal.instructions", MOST_INSTRUCTIONS))
        each = each._replace(operands=tuple(x + suffix * x.startswith(".L") for x in each.operands))
        after = Instruction("label", each.site, (f"after {number}",))
        if each.name == "RET" or (each.name == "CALL" and each.operands[0].startswith(".L")):  # a long jump
            yield each._replace(
                name="BRA", operands=(suffix if each.name == "RET" else each.operands[0],), flags=()
            )
            continue
        if is_skipped := each.guard and each.name in _WAITS:
            yield Instruction("jump", each.site, after.operands, f"!{each.guard}".removeprefix("!!"))
        if each.name == "CALL" and each.operands[0] in functions and depth < _MOST_DEPTH:
            yield each._replace(name="YIELD", operands=())
            yield from _written_out(functions, each.operands[0], numbers, depth + 1)
        else:
            yield each
        yield from [after] * bool(is_skipped)
    yield Instruction("label", each.site, (suffix,))


def target_of(each: Instruction) -> str:
    """Warps always meet before a shuffle here, so the path for those that have not is never taken."""
    return each.operands[-1] if each.name in ("BRA", "jump") and "DIV" not in each.flags else ""


def tests_of(each: Instruction) -> list[str]:
    """The predicates that must all hold for it to jump, or to exit."""
    return [test for test in (each.guard, *each.operands[:-1]) if "P" in test]


def _reachable(code: list[Instruction]) -> list[Instruction]:
    labels = {each.operands[0]: at for at, each in enumerate(code) if each.name == "label"}
    reached, waiting = set(), [0]
    while waiting:
        if (at := waiting.pop()) not in reached and at < len(code):
            reached.add(at)
            target = target_of(each := code[at])
            waiting += [labels[target]] if target else []
            waiting += [at + 1] if tests_of(each) or not (target or each.name == "EXIT") else []
    targets = {target_of(code[at]) for at in reached}
    return [
        x for at, x in enumerate(code) if at in reached and (x.name != "label" or x.operands[0] in targets)
    ]
