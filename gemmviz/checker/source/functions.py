"""A kernel's Python functions, and their basic blocks as Numba reads them."""

import dis
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from numba.core import ir
from numba.core.compiler import run_frontend

from gemmviz.checker.report import MESSAGES, Site, Stop, say

ERRORS = (TypeError, ValueError, LookupError, NameError, AttributeError)


def python_function(kernel: object) -> FunctionType | None:
    """The function under `@cuda.jit` or `@njit`, or a plain function itself."""
    if isinstance(kernel, FunctionType):
        return kernel
    function = getattr(kernel, "py_func", None) if type(kernel).__module__.startswith("numba") else None
    return function if isinstance(function, FunctionType) else None


def globals_read(function: object) -> dict[str, object]:
    """The globals that it reads, and those of the functions that it calls. One that is not set is None."""
    read: dict[str, object] = {}
    waiting = [function] if isinstance(function, FunctionType) else []  # CUDA C has none
    while waiting:
        caller = waiting.pop()
        for name in sorted(_names(caller.__code__) - read.keys()):
            read[name] = caller.__globals__.get(name)
            if (called := python_function(read[name])) and called.__globals__ is caller.__globals__:
                waiting.append(called)
    return read


def _names(code: CodeType) -> set[str]:
    """The globals that this code, and the functions defined inside it, read."""
    own = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    return own.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def function_from(code: CodeType, scope: dict[str, Any], defaults: Any = None) -> FunctionType:
    return FunctionType(code, scope, None, defaults, tuple(CellType() for _ in code.co_freevars))


class Blocks:
    """Numba's untyped form of a function. It holds no global's value, so it stays true when one changes."""

    def __init__(self, code: CodeType) -> None:
        try:
            read = run_frontend(function_from(code, {"__name__": "__main__"}))
        except Exception as error:  # Numba refuses bytecode with several types of error
            line = getattr(getattr(error, "loc", None), "line", None) or code.co_firstlineno
            reason = re.sub(r"\x1b\[\d+m| Raised from .*", "", str(error)).strip().splitlines()[0]
            raise Stop("crash", explain_crash(reason), Site(code.co_filename, line)) from None
        self.blocks, self.graph = read.blocks, read.variable_lifetime.cfg
        live = read.variable_lifetime.livemap
        self.live = {label: sorted({*names, *code.co_cellvars}) for label, names in live.items()}
        self.loops = {head: loop.body for head, loop in self.graph.loops().items()}
        assignments = {label: list(block.find_insts(ir.Assign)) for label, block in self.blocks.items()}
        self.definitions = {each.target.name: each.value for some in assignments.values() for each in some}
        changed = {label: {each.target.name for each in some} for label, some in assignments.items()}
        for label, block in self.blocks.items():  # a for loop also changes its iterator
            changed[label] |= {each.value.name for each in block.find_exprs("iternext")}
        self.changed = {head: set().union(*(changed[x] for x in body)) for head, body in self.loops.items()}
        statements = [statement for block in self.blocks.values() for statement in block.body]
        self.mentions = Counter(each.name for statement in statements for each in statement.list_vars())

    def in_order(self, labels: set[int], head: int | None = None) -> Iterator[int]:
        """Each block after all that lead to it. An inner loop is named once, by its head."""
        left = labels - {head}
        while left:
            before = {each: {at for at, _ in self.graph.predecessors(each)} & left for each in left}
            label = min(each for each in left if before[each] <= self.loops.get(each, set()))
            left -= self.loops.get(label, {label})
            yield label

    def written_name(self, value: Any) -> str:
        """Such as "cuda.atomic.add", or empty for what has no name in the source."""
        if isinstance(value, ir.Var) and value.name.startswith("$"):
            return self.written_name(self.definitions.get(value.name))
        if isinstance(value, ir.Expr) and value.op == "getattr":
            return f"{self.written_name(value.value)}.{value.attr}"
        return value.name.partition(".")[0] if isinstance(value, ir.Var | ir.Global | ir.FreeVar) else ""


@lru_cache(maxsize=256)
def blocks_of(code: CodeType, file: str) -> Blocks:
    """Equal code objects may come from different files."""
    return Blocks(code)


def explain_crash(reason: str, called: str = "") -> str:
    """From one of Python's errors. `called` is such as "cuda.atomic.add", if the error came from a call."""
    reason = re.sub(r"'(Array|Number)'", lambda ours: ours[0].lower(), reason.rstrip("."))
    is_about_arguments = called and re.search(r"\(\) |argument|values to unpack|out of range", reason)
    for pattern, call in MESSAGES["calls"].items():
        if name := re.search(rf"(?:^|\.)({pattern})$", called):
            detail = "" if is_about_arguments or "'" in reason else f": {reason}"
            return say("numba.call", called, detail, call.format(name[1]))
    hint = next((hint for pattern, hint in MESSAGES["hints"].items() if re.search(pattern, reason)), "")
    return say("numba.arguments", called) if is_about_arguments else say("numba.crash", reason, hint).strip()
