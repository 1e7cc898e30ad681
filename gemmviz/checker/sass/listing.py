"""Reads nvdisasm's listing into instructions, with each called function written out where it is called."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote

from gemmviz.checker.report import Site, say

MOST_INSTRUCTIONS, _MOST_DEPTH = 60_000, 8
LOADS, STORES = ("LD", "LDG", "LDS", "LDL"), ("ST", "STG", "STS", "STL")
ATOMICS = ("ATOM", "ATOMG", "ATOMS", "RED", "REDG")
# The compiler writes NOP for a __syncwarp() at which it knows the warp to be together.
BARRIERS, JUMPS = ("BAR", "WARPSYNC", "NOP"), ("BRA", "EXIT", "CALL", "RET")
IDLE = ("BSSY", "BSYNC", "BREAK", "YIELD", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL")
_LINE = re.compile(r'\s+/\*\w+\*/\s+((?:@(\S+)\s+)?(\S+?)(?:\s+(.*?))?)\s*(?:\(\*".*)?;')
_NOT_THE_USERS = re.compile(r"[/\\](site-packages|dist-packages|cuda[-\d.]*|CUDA|gemmviz[/\\]compiling)[/\\]")
# A warp has one copy of a uniform register. Here each thread has its own, so UMOV and the like are as MOV.
_UNIFORM = re.compile(r"^U(?=IADD|IMAD|ISETP|LDC|LEA|LOP|MOV|PLOP|PRMT|SEL|SHF|FLO|POPC|BREV|BMSK|SGXT)")
_is_predicate = re.compile(r"!?U?P[\dT]$").match


@dataclass(eq=False)
class Instruction:
    name: str  # such as LDS
    flags: list[str]  # such as 128, of LDS.128
    operands: list[str]
    guard: str  # the predicate under which it runs
    site: Site
    text: str
    labels: list[str]
    target: int | None = None  # the instruction that it jumps to

    @cached_property
    def width(self) -> int:
        """The bytes that it loads or stores."""
        return int([*re.findall(r"\b[USF]?(\d+)\b", " ".join(self.flags)), 32][0]) // 8

    @cached_property
    def outputs(self) -> int:
        """How many of its operands it writes. They come first."""
        if self.name in (*STORES, *BARRIERS, *JUMPS, *IDLE, "RED", "REDG", "LDGSTS", "DEPBAR"):
            return 0
        if self.name in ("PLOP3", "SHFL", "ATOM", "ATOMG", "LOP3") and _is_predicate(self.operands[0]):
            return 2
        return 1 + len([*takewhile(_is_predicate, self.operands[1 : -1 if "VOTE" in self.name else None])])

    @cached_property
    def registers(self) -> tuple[list[str], list[str]]:
        """Those that it writes, and those that it reads. Only a load names more than the first of several."""
        parts = self.operands[: self.outputs], [*self.operands[self.outputs :], self.guard]
        written, read = (re.findall(r"\bU?[RP]\d+", " ".join(part)) for part in parts)
        more = range(1, self.width // 4 if self.name in LOADS else 1)
        return written + [f"R{int(name[1:]) + word}" for name in written for word in more], read


def instructions_of(listing: str, entry: str, top: Site) -> list[Instruction]:
    """`top` is the site of those that have no line of the user's."""
    functions: dict[str, list[Instruction]] = {}
    body, places, labels, site = list[Instruction](), list[Site](), list[str](), top
    for line in listing.replace(".reuse", "").splitlines():
        if place := re.match(r'\s+//## File "(.*?)", line (\d+)', line):
            # Numba compiles a copy of the kernel, which has lost its file's name, or has it in a folder.
            file = top.file if unquote(place[1]).endswith((">", top.file)) else unquote(place[1])
            places += [Site(file, int(place[2]))] * (file == top.file or not _NOT_THE_USERS.search(file))
        elif line.endswith(":") and line[0] == ".":
            labels.append(line[:-1])
        elif line.endswith(":"):
            body = functions[line[:-1]] = []
        elif found := _LINE.match(line):
            for depth, each in enumerate(reversed(places)):  # from the kernel's line to the innermost call's
                site = each._replace(caller=site if depth else None)
            name, *flags = _UNIFORM.sub("", found[3]).split(".")
            operands = [each.strip(" `()") for each in (found[4] or "").split(",") if each]
            body.append(Instruction(name, flags, operands, found[2] or "", site, found[1], labels))
            places, labels = [], []
    return _written_out(functions, entry, [], 0)


def _written_out(functions: dict, name: str, code: list[Instruction], depth: int) -> list[Instruction]:
    """Adds a copy of the function to the code. Its returns and exits jump past its end."""
    # A warp always meets before a shuffle here, so the code at the end, for one that has not, is left out.
    for_a_split_warp = {each.operands[-1] for each in functions[name] if "DIV" in each.flags}
    places, jumps = dict[str, int](), list[Instruction]()
    for each in map(replace, takewhile(lambda x: for_a_split_warp.isdisjoint(x.labels), functions[name])):
        if len(code) > MOST_INSTRUCTIONS:
            raise ValueError(say("refusal.instructions", MOST_INSTRUCTIONS))
        places |= dict.fromkeys(each.labels, len(code))
        code.append(each)
        if each.name == "CALL" and each.operands[0] in functions and depth < _MOST_DEPTH:
            # It becomes a jump over the function, for the threads that do not call it.
            each.guard = f"!{each.guard or 'PT'}".removeprefix("!!")
            each.target = len(_written_out(functions, each.operands[0], code, depth + 1))
        elif each.name in JUMPS:
            jumps.append(each)
            each.guard = "!PT" if "DIV" in each.flags else each.guard
    for each in jumps:
        is_leaving = each.name in ("RET", "EXIT") or "DIV" in each.flags
        each.target = len(code) if is_leaving else places.get(each.operands[-1])
    return code
