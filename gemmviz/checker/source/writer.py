"""Writes a program's steps as Python functions, each of which takes and gives its live registers."""

import re
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from gemmviz.checker.machine import END, Buffer, Loop, Program
from gemmviz.checker.report import Site, finding
from gemmviz.checker.source.runtime import Runtime, register_of

WRITER: ContextVar["Writer"] = ContextVar("WRITER")
out = WRITER.get  # the writer of the kernel that is being translated


class Name(str):
    """Stands in a step's text without quotes."""

    __repr__ = str.__str__


@dataclass(eq=False)
class Edge:
    origin: "Step"
    target: "Step | None" = None  # none ends the thread
    moves: dict[str, str] = field(default_factory=dict)  # what the target's registers get

    def passed(self) -> tuple[Name, ...]:
        names = sorted(self.target.live) if self.target else []
        return tuple(Name(self.moves.get(name, name)) for name in names)


@dataclass(eq=False)
class Step:
    address: int
    lines: list[tuple[str, str]] = field(default_factory=list)  # a register and its expression
    ending: str = "END"  # with {} for each edge
    edges: list[Edge] = field(default_factory=list)
    source: str = "registers"  # of its live registers
    live: set[str] = field(default_factory=set)

    def text(self, taken: list[str]) -> str:
        jumps = [(edge.target.address, edge.passed()) if edge.target else END for edge in self.edges]
        lines = [f"[{', '.join(taken)}] = {self.source}", *(f"{a} = {b}" for a, b in self.lines)]
        header, ending = "@steps.append\ndef step(registers):", f"return {self.ending.format(*jumps)}"
        return "\n    ".join([header, *lines, ending])


class Writer:
    def __init__(self, site: Site, buffers: list[Buffer], edited: dict[CodeType, CodeType]) -> None:
        self.program, self.site, self.buffers, self.edited = Program(), site, list(buffers), edited
        self.names: dict[str, object] = {"END": END}  # that the steps use
        self.steps: list[Step] = []
        self.loops: list[Loop] = []  # around the code that is being written
        self.declared: dict[object, int] = {}  # buffers' numbers, by their place in the source
        self.statements: list[int] = []  # the one that is being translated, after the calls that lead to it
        self.registers = 0
        self.is_guarded = False  # a branch has come since the last access
        self.begin()

    def begin(self) -> Step:
        self.step = Step(len(self.steps))
        self.steps.append(self.step)
        self.program.operations.append([(self.new_site(), None)])
        return self.step

    def end(self, ending: str = "{}", edges: int = 1) -> list[Edge]:
        self.step.ending, self.step.edges = ending, [Edge(self.step) for _ in range(edges)]
        return self.step.edges

    def new_site(self) -> int:
        self.program.sites.append(self.site)
        return len(self.program.sites) - 1

    def count(self, operation: object) -> None:
        self.program.operations[self.step.address].append((self.new_site(), operation))

    def report(self, kind: str, message: str) -> None:
        self.program.findings.append(finding(kind, self.site, message))

    def name(self, value: object) -> Name:
        self.names[name := Name(f"c{len(self.names)}")] = value
        return name

    def call(self, function: str, *arguments: object, into: Any = None) -> Any:
        """Of one of `Runtime`'s functions, or of a name."""
        self.step.lines.append((into.code if into else "_", f"{function}{arguments!r}"))
        return into

    def finish(self, parameters: list[str]) -> Program:
        read = [set(re.findall(r"\bv\d+\b", f"{step.ending} {step.lines}")) for step in self.steps]
        before = None
        while before != (before := [step.live for step in self.steps]):
            for step in reversed(self.steps):
                passed = {each for edge in step.edges for each in edge.passed() if each[0] == "v"}
                step.live = (read[step.address] | passed) - {target for target, _ in step.lines}
        texts = (step.text(sorted(step.live) if step.address else parameters) for step in self.steps)
        code, names = compile("\n".join(texts), "<steps>", "exec"), self.names

        def bind(machine: Any, arguments: list[Any]) -> tuple[list, list]:
            runtime, steps = Runtime(machine), []  # type: ignore[var-annotated]
            exec(code, names | {name: getattr(runtime, name) for name in dir(runtime)} | {"steps": steps})
            parts = (x.sides if isinstance(x, Buffer) else [register_of(np.asarray(x))] for x in arguments)
            return steps, [value for part in parts for value in part]

        self.program.bind = bind
        return self.program
