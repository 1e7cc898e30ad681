"""Seeded one-place changes to the solutions, the first three rungs and the students' kernels."""

import ast
import hashlib
import inspect
import json
import random
import textwrap
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np

from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.naive import naive
from gemmviz.kernels.tiled import make_tiled
from gemmviz.resources import bundled
from studies.notebook_kernels import CONTESTS, numba_in
from studies.student_kernels import Student, students, students_set_aside

# Of each kind of change, for a solution, a rung and a student's kernel.
_EACH = {"solution": 28, "rung": 14, "student": 3}
_TYPES = ("np.float16", "int32", "float64")


@dataclass(frozen=True)
class Original:
    name: str
    source: str
    scope: dict[str, Any]
    launch: Callable[[int, int, int], tuple[Any, Any]]
    exercise: str = ""  # without one, it is graded as an entry to the challenge
    layout: str = "nn"


@dataclass(frozen=True)
class Mutant:
    original: Original
    kind: str
    change: str
    tree: ast.AST
    replaced: tuple[ast.AST, str]

    @cached_property
    def source(self) -> str:
        node, text = self.replaced
        return ast.unparse(deepcopy(self.tree, {id(node): ast.parse(text, mode="eval").body}))

    @property
    def name(self) -> str:
        return "m" + hashlib.sha256(f"{self.original.name} {self.change}".encode()).hexdigest()[:10]

    def kernel(self, source: str | None = None, **names: Any) -> Any:
        tree = ast.parse(source or self.source)
        tree.body[0].name = self.name  # type: ignore[attr-defined]
        scope = self.original.scope | {"np": np, "int32": numba.int32, "float64": numba.float64} | names
        exec(compile(tree, self.name, "exec"), scope)
        return scope[self.name]


def _original(name: str, kernel: Any, source: str, launch: Any, **others: Any) -> Original:
    function = kernel.py_func
    found = (node for node in ast.parse(textwrap.dedent(source)).body if isinstance(node, ast.FunctionDef))
    definition = next(node for node in found if node.name == function.__name__)
    for argument in definition.args.args:
        argument.annotation = None
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals
    return Original(name, ast.unparse(definition), scope, launch, **others)


def originals() -> Iterator[Original]:
    for number, contest in CONTESTS.items():
        solution, kernel = contest.solution, numba_in(contest.solution)
        cells = json.loads((bundled("notebooks") / f"{solution.notebook}.ipynb").read_bytes())["cells"]
        source = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        launch = lambda *shape, of=solution: (of.grid(shape), of.block)  # noqa: E731
        exercise = "" if number == "11" else number
        yield _original(
            f"solution-{number}", kernel, source, launch, exercise=exercise, layout=contest.layout
        )
    rungs = (
        Student("rung", "naive", naive, (32, 8), (32, 8), x_down_rows=True),
        Student("rung", "coalesced", coalesced, (32, 8), (8, 32)),
        Student("rung", "tiled-16", make_tiled(16), (16, 16), (16, 16)),
    )
    for each in (*rungs, *students(), *students_set_aside()):
        yield _original(each.name, each.kernel, inspect.getsource(each.kernel.py_func), each.launch)


def _changes(function: ast.AST) -> Iterator[tuple[str, Any, str]]:
    """The kind, the node, and the text that takes its place."""
    nodes = list(ast.walk(function))
    parts = [part for node in nodes if isinstance(node, ast.Subscript) for part in ast.walk(node.slice)]
    tests = [part for node in nodes if isinstance(node, ast.Compare) for part in ast.walk(node)]
    whole = sorted({part.id for part in parts + tests if isinstance(part, ast.Name) and part.id not in "ABC"})

    def near(kind: str, node: ast.expr) -> Iterator[tuple[str, Any, str]]:
        text = ast.unparse(node)
        yield from ((kind, node, f"({text}) {sign} 1") for sign in "+-")
        for name in (part for part in ast.walk(node) if isinstance(part, ast.Name) and part.id in whole):
            yield from ((kind, name, other) for other in whole if other != name.id)

    for node in nodes:
        match node:
            case ast.Subscript(value=ast.Attribute(attr="shape"), slice=ast.Constant(value=int(axis))):
                yield "bound", node.slice, str(1 - axis)
                yield from (("bound", node.value, f"{other}.shape") for other in "ABC")
            case ast.Subscript(slice=ast.Tuple(elts=indices)):
                yield "index", node.slice, ", ".join(map(ast.unparse, reversed(indices)))
                yield from (change for index in indices for change in near("index", index))
            case ast.Subscript(slice=ast.BinOp() | ast.Name() as index):
                yield from near("index", index)
            case ast.Call(func=ast.Name(id="range"), args=bounds):
                for kind, bound in zip(("bound", "bound", "step"), bounds, strict=False):
                    yield from near(kind, bound)
                    yield from (
                        (kind, bound, form.format(ast.unparse(bound))) for form in ("({}) * 2", "min({}, 40)")
                    )
            case ast.Compare(left=left, comparators=[right]):
                yield from (
                    ("guard", node, f"{ast.unparse(left)} {s} {ast.unparse(right)}") for s in ("<=", "!=")
                )
                yield from (("guard", node, "True"), *near("guard", left), *near("guard", right))
            case ast.BoolOp(op=operator):
                yield (
                    "guard",
                    node,
                    (" or " if isinstance(operator, ast.And) else " and ").join(
                        map(ast.unparse, node.values)
                    ),
                )
            case ast.BinOp(left=left, right=right) if not any(
                isinstance(x, ast.Subscript) for x in (left, right)
            ):
                yield from (
                    ("step", node, f"({ast.unparse(left)}) {s} ({ast.unparse(right)})")
                    for s in ("+", "-", "*", "//", "/")
                )
            case ast.Call(func=ast.Attribute(attr="syncthreads")):
                yield from (
                    ("barrier", node, text)
                    for text in ("None", "cuda.syncwarp()", "cuda.threadfence_block()")
                )
                yield "barrier", node, "cuda.syncthreads() if cuda.threadIdx.x < 2 else None"
            case ast.Name(id="float32"):
                yield from (("type", node, text) for text in _TYPES)
            case ast.Call(func=ast.Name(id="float32")):
                yield from (("type", node, text) for text in ("0", "0.0", "float32(1)"))
            case ast.AugAssign(value=ast.BinOp(op=ast.Mult()) as term):
                yield from (("type", term, f"{text}({ast.unparse(term)})") for text in _TYPES)


@cache
def mutants() -> dict[str, Mutant]:
    made = {}
    for original in originals():
        tree, by_kind = ast.parse(original.source), {}  # type: ignore[var-annotated]
        for kind, node, text in _changes(tree):
            by_kind.setdefault(kind, []).append((node.lineno, node.col_offset, ast.unparse(node), text, node))
        for kind, changes in sorted(by_kind.items()):
            changes = sorted(
                {each[:4]: each for each in changes if each[2] != ast.unparse(ast.parse(each[3]))}.values(),
                key=lambda c: c[:4],
            )
            random.Random(f"{original.name} {kind}").shuffle(changes)
            for line, column, old, new, node in changes[
                : _EACH.get(original.name.partition("-")[0], _EACH["student"])
            ]:
                mutant = Mutant(original, kind, f"{line}:{column} {old} -> {new}", tree, (node, new))
                made[mutant.name] = mutant
    return made
