"""The small edits that undo a beginner's usual slips, found in a function's source."""

import ast
import linecache
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from itertools import product
from types import CodeType
from typing import Any, NamedTuple

from gemmviz.checker.report import MESSAGES, Site, say


class Edit(NamedTuple):
    site: Site
    advice: str
    code: CodeType
    definition: ast.FunctionDef
    changes: dict[Any, Any]  # a node, and what takes its place

    def compiled(self) -> CodeType:
        return _compile(_replaced(self.definition, self.changes), self.code)


def usual_edits(codes: Sequence[CodeType]) -> Iterator[list[Edit]]:
    """The edits for each kind of slip in turn. Code with no source has none."""
    definitions = {code: definition for code in codes if (definition := _definition(code))}
    yield [edit for pair in definitions.items() for edit in _resets(*pair)]
    for slip, rules in MESSAGES["slips"].items():
        yield [edit for rule in rules for pair in definitions.items() for edit in _edits(*pair, slip, *rule)]


def _definition(code: CodeType) -> ast.FunctionDef | None:
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            starts_there = code.co_firstlineno == min([node.lineno, *(d.lineno for d in node.decorator_list)])
            # The file may have been changed since the function was defined.
            if starts_there and _compile(node, code).co_varnames == code.co_varnames:
                return node
    return None


def _compile(definition: ast.FunctionDef, original: CodeType) -> CodeType:
    text = f"def enclosing({', '.join(original.co_freevars)}):\n{ast.unparse(definition)}".replace(
        "\n", "\n    "
    )
    code = compile(text, "<edited>", "exec")
    for name in ("enclosing", definition.name):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
    return code


def _replaced(node: Any, changes: dict[Any, Any]) -> Any:
    return deepcopy(node, {id(old): new for old, new in changes.items()})  # it takes its memo for copies


def _all(kind: Any, node: ast.AST) -> list[Any]:
    return [part for part in ast.walk(node) if isinstance(part, kind)]


@cache
def _parsed(text: str) -> Any:
    statement = ast.parse(text).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


def _matches(pattern: Any, node: Any, bound: dict[str, Any]) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.isupper():
        return bound.setdefault(pattern.id, node) is node
    if type(pattern) is not type(node) or not isinstance(pattern, list | ast.AST):
        return pattern == node
    if isinstance(pattern, list):
        return len(pattern) == len(node) and all(
            _matches(*pair, bound) for pair in zip(pattern, node, strict=True)
        )
    return all(
        _matches(part, getattr(node, name), bound) for name, part in ast.iter_fields(pattern) if name != "ctx"
    )


def _edits(code: CodeType, function: ast.FunctionDef, slip: str, written: str, meant: str) -> Iterator[Edit]:
    inputs, pattern = [argument.arg for argument in function.args.args], _parsed(written)
    nodes = sorted(
        _all(type(pattern), function), key=lambda n: (isinstance(getattr(n, "ctx", 0), ast.Store), n.lineno)
    )
    for node in nodes:
        if not _matches(pattern, node, bound := {}) or (
            "A" in bound and ast.unparse(bound["A"]) not in inputs
        ):
            continue
        names = [name for name in _all(ast.Name, _parsed(meant)) if name.id.isupper()]
        for chosen in product(
            *([bound[n.id]] if n.id in bound else _choices(n.id, function, node) for n in names)
        ):
            new = _replaced(_parsed(meant), dict(zip(names, chosen, strict=True)))
            cause = slip.format(**{name: ast.unparse(part) for name, part in bound.items()})
            advice, site = (
                f"{cause}: write `{ast.unparse(new)}`, not `{ast.unparse(node)}`.",
                Site(code.co_filename, node.lineno),
            )
            yield Edit(site, advice, code, function, {node: new})
            if (
                meant == "M[J, I]"
                and len(alike := [n for n in nodes if ast.unparse(n) == ast.unparse(node)]) > 1
            ):
                yield Edit(
                    site,
                    f"{advice} Do so in all {len(alike)} places.",
                    code,
                    function,
                    dict.fromkeys(alike, new),
                )


def _choices(name: str, function: ast.FunctionDef, node: Any) -> list[Any]:
    inputs, loops, used = (
        [each.arg for each in function.args.args],
        _all(ast.For, function),
        _all(ast.Name, node),
    )
    groups = [
        [x.id for x in _all(ast.Name, each.targets[0])]
        for each in _all(ast.Assign, function)
        if isinstance(each.targets[0], ast.Tuple)
    ]
    pairs = [group for group in groups if len(group) == 2]  # as in `col, row = ...`
    if name == "COUNTER":  # of a loop around it, which it does not use
        around = [loop.target for loop in loops if node in ast.walk(loop)]
        return [counter for counter in around if ast.unparse(counter) not in map(ast.unparse, used)]
    if name == "TILE":  # the length of an inner loop, in the loop that holds a barrier
        outer = [loop for loop in loops if loop.iter is node and "syncthreads" in ast.unparse(loop)]
        return [
            each.iter.args[0]
            for loop in outer
            for each in _all(ast.For, loop)[1:]
            if isinstance(each.iter, ast.Call)
        ]
    if name == "OTHER_ARRAY":  # B for A, and one tile for the other
        tiles = {
            ast.unparse(each.value)
            for each in _all(ast.Subscript, function)
            if isinstance(each.slice, ast.Tuple)
        }
        kin = inputs[:2] if (own := ast.unparse(node.value)) in inputs else sorted(tiles - {*inputs})
        return [ast.Name(other) for other in kin if own in kin and other != own]
    if name == "MIRROR":  # what was written for A, with rows and columns exchanged
        swaps = {x: y for group in groups for x, y in (group[:2], group[1::-1])} | dict(
            [inputs[:2]] if inputs[1:] else []
        )
        mirror = _replaced(node, {each: ast.Name(swaps.get(each.id, each.id)) for each in used})
        for index in _all(ast.Tuple, mirror):
            index.elts.reverse()
        return [mirror]
    others = [(pair[at], pair[1 - at]) for pair in pairs for at in (0, 1)]  # x for y, and row for col
    if name == "SAME_AXIS":  # a place in the tile for a place in the matrix
        others = [
            (one[at], other[at]) for one, other in product(pairs, pairs) for at in (0, 1) if one != other
        ]
    return [_replaced(node, {each: ast.Name(new)}) for each in used for old, new in others if each.id == old]


def _resets(code: CodeType, function: ast.FunctionDef) -> Iterator[Edit]:
    for loop in _all(ast.For, function):
        for reset in _all(ast.Assign, loop):
            if any(_matches(_parsed(pattern), reset, {}) for pattern in ("S = 0", "S = F(0)")):
                advice = say("reset.sum", ast.unparse(loop.target), ast.unparse(loop.iter))
                moved = ast.If(ast.Constant(True), [reset, _replaced(loop, {reset: ast.Pass()})], [])
                yield Edit(Site(code.co_filename, reset.lineno), advice, code, function, {loop: moved})
