"""What a check gives back."""

import linecache
import re
import textwrap
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

MESSAGES = tomllib.loads(Path(__file__).with_name("messages.toml").read_text("utf-8"))
WARNINGS = {"uncoalesced", "bank-conflict", "float64-accumulator", "negative-index", "will-not-compile"}
WARNINGS |= {"needs-zeroed-c", "one-block"}
_C_FILES = (".cu", ".cuh", ".h", ".hpp", ".c", ".cpp")


def say(key: str, *values: object, **named: object) -> str:
    """A message of messages.toml, by its table and its name, such as "race.early"."""
    table, name = key.split(".")
    return MESSAGES[table][name].format(*values, **named)


class Site(NamedTuple):
    """A place in a kernel's source."""

    file: str
    line: int
    caller: "Site | None" = None  # in a device function, the call


def source_of(site: Site) -> str:
    return linecache.getline(site.file, site.line).strip()


def definition_of(function: Any) -> Site:
    if not isinstance(function, FunctionType):
        return Site(function.file, function.lines.start)
    return Site(function.__code__.co_filename, function.__code__.co_firstlineno)


@dataclass(frozen=True)
class Finding:
    kind: str
    line: int  # counted in the file, notebook cell or string that defines the function
    message: str
    source: str = ""  # the text of that line, where Python still has it

    @property
    def severity(self) -> str:
        return "warning" if self.kind in WARNINGS else "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.kind}, line {self.line}"]
        if self.source:
            lines.append(f"  > {self.source}")
        prose, *quotes = self.message.split("\n")
        lines += [f"  {line}" for line in textwrap.wrap(prose, 98, break_on_hyphens=False)]
        return "\n".join(lines + [f"    {line}" for line in quotes])


def describe(findings: Iterable[Finding]) -> Iterator[str]:
    """Each finding as text, except that warnings which end in the same advice are spelt out only once."""
    findings = list(findings)
    for found in findings:
        alike = [other for other in findings if _advice(other) == _advice(found)]
        if found.severity == "error":
            yield str(found)
        elif found is alike[0]:
            others = [f"  Also on line {other.line}: {other.source}".rstrip(": ") for other in alike[1:]]
            yield "\n".join([str(found), *others])


def _advice(found: Finding) -> tuple[str, str]:
    return found.kind, found.message.partition("\n")[0].rpartition(". ")[2]


def in_its_words(site: Site, message: str) -> str:
    """Messages are written for Numba, and reworded for CUDA C. Quoted lines follow the first, and stay."""
    prose, *quotes = message.split("\n")
    for words, in_c in MESSAGES["in_c"].items() if site.file.endswith(_C_FILES) else ():
        prose = re.sub(words, in_c, prose)
    return "\n".join([prose, *quotes])


def finding(kind: str, site: Site, message: str) -> Finding:
    message = in_its_words(site, message)
    if "\n" not in message and _which_of_several(site):
        message = quoting(message, site)
    return Finding(kind, site.line, message, source_of(site))


def quoting(message: str, *sites: Site) -> str:
    """The message, then the source of these lines: a notebook's cells show no line numbers."""
    for site in sorted({Site(site.file, site.line) for site in sites}):
        if source := source_of(site):
            message += f"\nLine {site.line}: {source}{_which_of_several(site)}"
    return message


def _which_of_several(site: Site) -> str:
    """Tells a line from the others of its function that read the same, and is empty if there are none."""
    lines = [line.strip() for line in linecache.getlines(site.file)]
    if not 1 < site.line <= len(lines):
        return ""
    at = site.line - 1
    definitions = [number for number, line in enumerate(lines) if line.startswith(("def ", "__global__"))]
    start = max((number for number in definitions if number <= at), default=at)
    end = min((number for number in definitions if number > at), default=len(lines))
    twins = [number for number in range(start, end) if lines[number] == lines[at]]
    if len(twins) < 2:
        return ""
    above = next(line for line in reversed(lines[:at]) if line and not line.startswith("#"))
    return f"  (number {twins.index(at) + 1} of {len(twins)} such lines, below `{above}`)"


class Stop(Exception):
    """Ends a launch, or a path of a translation, that cannot go on."""

    def __init__(self, kind: str, message: str, site: Site | None = None) -> None:
        self.kind, self.message, self.site = kind, message, site


def unsupported(what: str) -> Stop:
    return Stop("unsupported", say("numba.unsupported", what))


@dataclass(frozen=True)
class Counts:
    """Derived by running the source. A compiler may keep some of these values in registers."""

    global_reads: int = 0
    global_writes: int = 0
    shared_reads: int = 0
    shared_writes: int = 0
    barriers: int = 0  # the most that one block passes


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    findings: tuple[Finding, ...]  # errors first
    counts: Counts
    run: Any  # the machine's record of the launch
    success: str = "C is right."

    arrays = property(lambda self: tuple(each.name for each in self.run.buffers))  # by `accesses.array`
    shapes = property(lambda self: tuple(each.shape for each in self.run.buffers))
    accesses = cached_property(lambda self: self.run.table())  # a record for each thread's, as they ran

    @property
    def ok(self) -> bool:
        return all(found.severity == "warning" for found in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        unchecked = any(found.kind == "unsupported" for found in self.findings)
        verdict = f"OK: {self.success}" if self.ok else "Not checked." if unchecked else "Not OK."
        counted = [say("report.counts", self.counts)] if self.ok else []
        return "\n".join([verdict, *describe(self.findings), *counted])
