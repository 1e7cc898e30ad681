"""The small edits that undo a beginner's usual slips, found in a function's source."""

import ast
import linecache
from ast import unparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import permutations, product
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
        source = unparse(_replaced(self.definition, self.changes)).replace("\n", "\n ")
        code = compile(f"def enclosing({', '.join(self.code.co_freevars)}):\n {source}", "<edited>", "exec")
        for name in ("enclosing", self.definition.name):
            code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
        return code


def usual_edits(codes: Sequence[CodeType]) -> Iterator[list[Edit]]:
    """The edits for each kind of slip in turn. Code with no source has none."""
    functions = [unedited for code in codes for unedited in _definitions(code)]
    yield [edit for function in functions for edit in _resets(function)]
    for slip, rules in MESSAGES["slips"].items():
        yield [edit for rule, function in product(rules, functions) for edit in _edits(function, slip, *rule)]


def _definitions(code: CodeType) -> Iterator[Edit]:
    with suppress(SyntaxError):
        for node in _all(ast.FunctionDef, ast.parse("".join(linecache.getlines(code.co_filename)))):
            unedited = Edit(Site(code.co_filename, node.lineno), "", code, node, {})
            starts_there = code.co_firstlineno == min(each.lineno for each in (node, *node.decorator_list))
            # The file may have been changed since the function was defined.
            if starts_there and unedited.compiled().co_varnames == code.co_varnames:
                yield unedited


def _replaced(node: Any, changes: dict[Any, Any]) -> Any:
    return deepcopy(node, {id(old): new for old, new in changes.items()})  # it takes its memo for copies


def _all(kind: Any, node: ast.AST) -> list[Any]:
    return [part for part in ast.walk(node) if isinstance(part, kind)]


def _parsed(text: str) -> Any:
    statement = ast.parse(text).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


def _matches(pattern: Any, node: Any, bound: dict[str, Any]) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.isupper():
        is_whole = not isinstance(node, ast.Slice | ast.Starred | ast.Tuple | ast.List)
        return is_whole and bound.setdefault(pattern.id, node) is node
    if type(pattern) is not type(node) or not isinstance(pattern, list | ast.AST):
        return pattern == node
    if isinstance(pattern, ast.AST):
        return all(_matches(x, getattr(node, f), bound) for f, x in ast.iter_fields(pattern) if f != "ctx")
    return len(pattern) == len(node) and all(_matches(x, node[at], bound) for at, x in enumerate(pattern))


def _edits(function: Edit, slip: str, written: str, meant: str) -> Iterator[Edit]:
    tree, pattern, template = function.definition, _parsed(written), _parsed(meant)
    names = [name for name in _all(ast.Name, template) if name.id.isupper()]
    nodes, inputs = _all(type(pattern), tree), [argument.arg for argument in tree.args.args]
    of_inputs = [cell for cell in _all(ast.Subscript, tree) if unparse(cell.value) in inputs]
    for node in sorted(nodes, key=lambda each: (type(getattr(each, "ctx", None)) is ast.Store, each.lineno)):
        bound: dict[str, Any] = {}
        if not _matches(pattern, node, bound) or (written[0] == "A" and node not in of_inputs):
            continue
        choices = [[bound[x.id]] if x.id in bound else _choices(x.id, tree, inputs, node) for x in names]
        alike = [each for each in nodes if unparse(each) == unparse(node)] if meant == "M[J, I]" else []
        for chosen in product(*choices):
            new = _replaced(template, dict(zip(names, chosen, strict=True)))
            cause = slip.format(**{name: unparse(part) for name, part in bound.items()})
            advice = f"{cause}: write `{unparse(new)}`, not `{unparse(node)}`."
            edit = function._replace(site=function.site._replace(line=node.lineno))
            for places in ([node], alike)[: 0 if unparse(new) == unparse(node) else 1 + (len(alike) > 1)]:
                everywhere = f" Do so in all {len(places)} places." if places[1:] else ""
                yield edit._replace(advice=advice + everywhere, changes=dict.fromkeys(places, new))


def _choices(name: str, tree: ast.FunctionDef, inputs: list[str], node: Any) -> list[Any]:
    loops, used = _all(ast.For, tree), _all(ast.Name, node)
    if name == "COUNTER":  # of a loop around it, which it does not use
        around = [loop.target for loop in loops if node in ast.walk(loop)]
        return [counter for counter in around if unparse(counter) not in map(unparse, used)]
    if name == "TILE":  # the length of an inner loop, in the loop that holds a barrier
        outer = [loop for loop in loops if loop.iter is node and "syncthreads" in unparse(loop)]
        return [x.iter.args[0] for loop in outer for x in _all(ast.For, loop)[1:] if type(x.iter) is ast.Call]
    if name == "OTHER_ARRAY":  # B for A, and one tile for the other
        arrays = {unparse(each.value) for each in _all(ast.Subscript, tree) if type(each.slice) is ast.Tuple}
        kin = inputs[:2] if (own := unparse(node.value)) in inputs else sorted(arrays - {*inputs})
        return [ast.Name(other) for other in kin if own in kin and other != own]
    # Names that are set together, as in `col, row = ...`.
    tuples = [each for each in _all(ast.Tuple, tree) if type(each.ctx) is ast.Store and each.elts[1:]]
    groups = [[*map(unparse, x.elts[:2])] for x in tuples if name == "MIRROR" or len(x.elts) == 2]
    swaps = [(x, y) for group in groups for x, y in permutations(group)]
    if name == "MIRROR":  # what was written for A, with rows and columns exchanged
        names: dict = dict([*swaps, *zip(inputs[:1], inputs[1:], strict=False)])
        mirror = _replaced(node, {each: ast.Name(names.get(each.id, each.id)) for each in used})
        for index in _all(ast.Tuple, mirror):
            index.elts.reverse()
        return [mirror] if groups[1:] else []
    if name == "SAME_AXIS":  # a place in the tile for a place in the matrix
        swaps = [(a[at], b[at]) for a, b in permutations(groups, 2) for at in (0, 1)]
    return [_replaced(node, {each: ast.Name(new)}) for each in used for old, new in swaps if each.id == old]


def _resets(function: Edit) -> Iterator[Edit]:
    for loop in _all(ast.For, function.definition):
        for reset in _all(ast.Assign, loop):
            if any(_matches(_parsed(pattern), reset, {}) for pattern in ("S = 0", "S = F(0)")):
                advice = say("reset.sum", unparse(loop.target), unparse(loop.iter))
                moved = ast.If(ast.Constant(True), [reset, _replaced(loop, {reset: ast.Pass()})], [])
                site = function.site._replace(line=reset.lineno)
                yield function._replace(site=site, advice=advice, changes={loop: moved})
