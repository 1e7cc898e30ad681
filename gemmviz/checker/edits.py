"""The small edits that undo a beginner's usual slips, found in a function's source and compiled."""

import ast
import linecache
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from types import CodeType

from gemmviz.checker.report import Site

Changes = dict[ast.AST, ast.AST | list[ast.stmt]]  # a node, and what takes its place
Proposal = tuple[ast.expr | ast.stmt, str, Changes]  # where, what to tell the author, and the edit


@dataclass(frozen=True)
class Edit:
    site: Site
    advice: str
    code: CodeType
    definition: ast.FunctionDef
    changes: Changes

    def can_move_an_access_on(self, lines: set[int]) -> bool:
        """An edit within `array[first, second]` moves no access but its own."""
        return any(
            not (isinstance(old, ast.Subscript) and isinstance(old.slice, ast.Tuple)) or old.lineno in lines
            for old in self.changes
        )

    def compiled(self) -> CodeType:
        # deepcopy takes whatever its memo holds for a node as that node's copy.
        edited = deepcopy(self.definition, {id(old): new for old, new in self.changes.items()})
        for node in ast.walk(edited):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [one for part in body for one in (part if isinstance(part, list) else [part])]
        return _compile(edited, self.code)


def usual_edits(codes: list[CodeType]) -> Iterator[list[Edit]]:
    """The edits for each kind of slip in turn, likeliest first. Code with no source has none."""
    definitions = {code: definition for code in codes if (definition := _definition(code))}
    for propose in _SLIPS:
        yield [
            Edit(Site(code.co_filename, node.lineno), advice, code, definition, changes)
            for code, definition in definitions.items()
            for node, advice, changes in propose(definition)
        ]


def _definition(code: CodeType) -> ast.FunctionDef | None:
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            starts_there = code.co_firstlineno == min([node.lineno, *(d.lineno for d in node.decorator_list)])
            # The file may have been changed since the function was defined.
            if starts_there and _outline(_compile(node, code)) == _outline(code):
                return node
    return None


def _outline(code: CodeType) -> tuple[object, ...]:
    return code.co_varnames, code.co_names, code.co_freevars


def _compile(definition: ast.FunctionDef, original: CodeType) -> CodeType:
    module = ast.parse(f"def enclosing({', '.join(original.co_freevars)}): pass")
    enclosing = module.body[0]
    assert isinstance(enclosing, ast.FunctionDef)
    enclosing.body = [definition]
    code = compile(ast.fix_missing_locations(module), original.co_filename, "exec")
    for name in ("enclosing", definition.name):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
    return code


def _write(old: ast.expr | ast.stmt, new: ast.expr | ast.stmt, slip: str) -> Proposal:
    advice = f"{slip}: write `{ast.unparse(new)}`, not `{ast.unparse(old)}`."
    return old, advice, {old: ast.copy_location(new, old)}


def _cells(node: ast.AST) -> Iterator[tuple[ast.Subscript, ast.expr, ast.expr]]:
    """Each `array[first, second]` with its indices, reads before writes."""
    subscripts = [part for part in ast.walk(node) if isinstance(part, ast.Subscript)]
    for cell in sorted(subscripts, key=lambda part: (isinstance(part.ctx, ast.Store), part.lineno)):
        if isinstance(cell.slice, ast.Tuple) and len(cell.slice.elts) == 2:
            yield cell, cell.slice.elts[0], cell.slice.elts[1]


def _indexed(cell: ast.Subscript, *indices: ast.expr) -> ast.Subscript:
    return ast.copy_location(ast.Subscript(cell.value, ast.Tuple(list(indices), ast.Load()), cell.ctx), cell)


def _loops(node: ast.AST) -> list[ast.For]:
    return [part for part in ast.walk(node) if isinstance(part, ast.For)]


def _swapped_indices(function: ast.FunctionDef) -> Iterator[Proposal]:
    alike: dict[str, list[Proposal]] = {}
    for cell, first, second in _cells(function):
        slip = f"The two indices of {ast.unparse(cell.value)} are swapped"
        proposal = _write(cell, _indexed(cell, second, first), slip)
        alike.setdefault(ast.unparse(cell), []).append(proposal)
        yield proposal
    for (node, advice, changes), *others in alike.values():
        if others:
            everywhere = changes | {old: new for *_, more in others for old, new in more.items()}
            yield node, f"{advice} Do so in all {len(everywhere)} places.", everywhere
    for call in ast.walk(function):
        match call:
            case ast.Call(args=[array, ast.Tuple(elts=[first, second]) as index, _]):  # an atomic operation
                slip = f"The two indices of {ast.unparse(array)} are swapped"
                yield _write(index, ast.Tuple([second, first], ast.Load()), slip)


def _lost_sums(function: ast.FunctionDef) -> Iterator[Proposal]:
    for loop in _loops(function):
        for statement in ast.walk(loop):
            match statement:
                case ast.Assign(
                    targets=[ast.Name() | ast.Subscript() as total], value=ast.BinOp(op=ast.Mult()) as product
                ):
                    slip = "Each pass of the loop replaces the sum, and should add to it"
                    if isinstance(product.left, ast.UnaryOp) and isinstance(product.left.op, ast.UAdd):
                        product = ast.BinOp(product.left.operand, ast.Mult(), product.right)
                    yield _write(statement, ast.AugAssign(total, ast.Add(), product), slip)
                case ast.Assign(value=ast.Constant(value=0) | ast.Call(args=[ast.Constant(value=0)])):
                    advice = (
                        "This sets the sum back to 0 in every pass of the loop, and should run once. Move it "
                        f"above `for {ast.unparse(loop.target)} in {ast.unparse(loop.iter)}:`."
                    )
                    yield statement, advice, {loop: [statement, deepcopy(loop, {id(statement): ast.Pass()})]}


def _off_by_one(function: ast.FunctionDef) -> Iterator[Proposal]:
    for node in ast.walk(function):
        match node:
            case ast.Compare(left=left, ops=[ast.LtE()], comparators=sizes):
                slip = "Indices start at 0, so the last is one less than the size"
                yield _write(node, ast.Compare(left, [ast.Lt()], sizes), slip)
            case ast.Compare(left=left, ops=[ast.Gt()], comparators=sizes):
                slip = "Indices start at 0, so one that equals the size is already outside"
                yield _write(node, ast.Compare(left, [ast.GtE()], sizes), slip)
            case ast.Call(func=ast.Name(id="range"), args=bounds):
                for at, bound in enumerate(bounds[:2]):
                    match bound:
                        case ast.BinOp(left=mended, op=ast.Add() | ast.Sub(), right=ast.Constant(value=1)):
                            slip = "The loop is off by one, as a range stops just before its end"
                        case ast.Constant(value=1):
                            mended, slip = ast.Constant(0), "The loop skips index 0"
                        case _:
                            continue
                    yield _write(
                        node, ast.Call(node.func, [*bounds[:at], mended, *bounds[at + 1 :]], []), slip
                    )


def _wrong_steps(function: ast.FunctionDef) -> Iterator[Proposal]:
    """In the loop over tiles, which is the one that holds a barrier."""
    for loop in (loop for loop in _loops(function) if "syncthreads" in ast.unparse(loop)):
        match loop.iter:
            case ast.Call(func=name, args=[*_, ast.BinOp(left=end, op=ast.FloorDiv(), right=tile)]):
                tiles = [tile]
                rounded = ast.BinOp(ast.BinOp(end, ast.Add(), tile), ast.Sub(), ast.Constant(1))
                slip = "The last tile may be a part of one, so round the count up"
                yield _write(loop.iter, ast.Call(name, [ast.BinOp(rounded, ast.FloorDiv(), tile)], []), slip)
            case ast.Call(func=name, args=[end] | [ast.Constant(value=0), end]):
                tiles = [inner.iter.args[0] for inner in _loops(loop)[1:] if isinstance(inner.iter, ast.Call)]
            case _:
                continue
        for tile in tiles:
            slip = "Each pass must move on by a whole tile"
            yield _write(loop.iter, ast.Call(name, [ast.Constant(0), end, tile], []), slip)


def _wrong_operators(function: ast.FunctionDef) -> Iterator[Proposal]:
    for node in ast.walk(function):
        match node:
            case ast.BoolOp(op=ast.Or(), values=tests):
                yield _write(node, ast.BoolOp(ast.And(), tests), "Both tests must hold")
            case ast.BinOp(left=ast.Subscript() as a, op=ast.Add(), right=ast.Subscript() as b):
                yield _write(node, ast.BinOp(a, ast.Mult(), b), "The two cells must be multiplied")
            case ast.AugAssign(target=total, op=ast.Mult() | ast.Sub(), value=term):
                yield _write(node, ast.AugAssign(total, ast.Add(), term), "The products must be added up")


def _missing_offsets(function: ast.FunctionDef) -> Iterator[Proposal]:
    for loop in _loops(function):
        if isinstance(loop.target, ast.Name):
            counter = ast.Name(loop.target.id, ast.Load())
            for cell, first, second in _cells(loop):
                array = ast.unparse(cell.value)
                is_input = array in (argument.arg for argument in function.args.args)
                if is_input and not any(name.id == counter.id for name in _names(cell)):
                    slip = f"Every pass of the loop uses the same cells of {array}"
                    yield _write(cell, _indexed(cell, _moved(first, counter), second), slip)
                    yield _write(cell, _indexed(cell, first, _moved(second, counter)), slip)


def _moved(index: ast.expr, counter: ast.expr) -> ast.expr:
    return counter if ast.unparse(index) == "0" else ast.BinOp(counter, ast.Add(), index)


def _wrong_sides(function: ast.FunctionDef) -> Iterator[Proposal]:
    for node in ast.walk(function):
        match node:
            case ast.Subscript(value=ast.Attribute(attr="shape"), slice=ast.Constant(value=0 | 1 as axis)):
                slip = "shape[0] counts the rows, and shape[1] the columns"
                yield _write(node, ast.Subscript(node.value, ast.Constant(0 if axis else 1), node.ctx), slip)
            case ast.Assign(targets=[ast.Tuple(elts=[first, second, *rest])], value=ast.Call() as grid):
                swapped = ast.Assign([ast.Tuple([second, first, *rest], ast.Store())], grid)
                yield _write(node, ast.copy_location(swapped, node), "These two names are swapped")


def _wrong_names(function: ast.FunctionDef, same_axis: bool) -> Iterator[Proposal]:
    """x for y and row for col, or on the same axis, a place in the tile for a place in the matrix."""
    others: dict[str, list[str]] = {}
    pairs: list[tuple[str, str]] = []
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=x), ast.Name(id=y)])]):
                pairs.append((x, y))
    for pair in pairs:
        for axis, name in enumerate(pair):
            others[name] = (
                [other[axis] for other in pairs if other != pair] if same_axis else [pair[1 - axis]]
            )
    for cell, *indices in _cells(function):
        for used in _names(cell.slice):
            for other in others.get(used.id, ()):
                renamed = deepcopy(indices, {id(used): ast.Name(other, ast.Load())})
                yield _write(cell, _indexed(cell, *renamed), f"This index needs {other}")


def _wrong_arrays(function: ast.FunctionDef) -> Iterator[Proposal]:
    """A for B, and one tile for the other."""
    cells = [cell for cell, *_ in _cells(function)]
    inputs = [argument.arg for argument in function.args.args]
    tiles = sorted({cell.value.id for cell in cells if isinstance(cell.value, ast.Name)} - set(inputs))
    for cell in cells:
        name = ast.unparse(cell.value)
        for others in (inputs[:2], tiles):
            for other in (other for other in others if name in others and other != name):
                mended = ast.Subscript(ast.Name(other, ast.Load()), cell.slice, cell.ctx)
                yield _write(cell, mended, "This is the wrong array")


def _names(node: ast.AST) -> list[ast.Name]:
    return [part for part in ast.walk(node) if isinstance(part, ast.Name)]


_SLIPS: tuple[Callable[[ast.FunctionDef], Iterator[Proposal]], ...] = (
    _lost_sums, _wrong_steps, _off_by_one, _wrong_operators, _missing_offsets, _swapped_indices,
    partial(_wrong_names, same_axis=False), _wrong_arrays, _wrong_sides,
    partial(_wrong_names, same_axis=True),
)  # fmt: skip
