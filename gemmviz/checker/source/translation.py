"""Translates a kernel, with the functions that it calls and their branches and loops, into one program."""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core import ir

from gemmviz.checker.machine import Argument, Buffer, Loop, Operation, Program, Source
from gemmviz.checker.report import Site, Stop, definition_of, say, unsupported
from gemmviz.checker.source.arithmetic import BOOL, INT64, Numeric, convert, number, register
from gemmviz.checker.source.arrays import whole_array
from gemmviz.checker.source.expressions import Frame
from gemmviz.checker.source.functions import ERRORS, blocks_of, explain_crash
from gemmviz.checker.source.joins import joined, leaves, move
from gemmviz.checker.source.writer import WRITER, Edge, Writer, out

# By loop and variable, a value of each type that it has ended a pass with.
Carried = dict[object, dict[object, Any]]
_RETURN = -1  # in place of a block's label
_MOST_DEPTH = 24
_ROUND = 8  # passes of an innermost loop with no barrier, in which it creeps along a sector


def translate(kernel: FunctionType, arguments: list[Argument], buffers: list, edited: dict) -> Program:
    """For all arguments of these types. `edited` gives code to use in place of a function's own."""
    carried: Carried = {}
    while True:  # a loop may widen the type that a variable enters it with
        known, values, parameters = sum(map(len, carried.values())), [], list[Any]()
        WRITER.set(Writer(definition_of(kernel), buffers, edited))
        for each in arguments:
            dtypes = [INT64] * len(each.sides) if isinstance(each, Buffer) else [each.dtype]
            parameters += (given := tuple(register(dtype, Source.LAUNCH) for dtype in dtypes))
            values.append(whole_array(buffers.index(each), given) if isinstance(each, Buffer) else given[0])
        out().count(Operation.THREAD_START)
        with _faults_noted(), np.errstate(all="ignore"):
            _inline(carried, kernel, None, *values)
        # Numba refuses a narrow shuffle at once, before it has widened anything.
        if known == sum(map(len, carried.values())) or "a shuffle passes" in str(out().program.findings):
            return out().finish([each.code for each in parameters])


@contextmanager
def _faults_noted() -> Iterator[None]:
    """A fault ends its path. What the checker cannot run matters only if a thread comes to it."""
    try:
        yield
    except Stop as stop:
        out().site = stop.site or out().site
        if stop.kind in ("unsupported", "exception"):
            out().call("halt", stop.kind, out().new_site(), out().name(stop.message))
        elif stop.kind:
            out().report(stop.kind, stop.message)
    except ERRORS as error:
        out().report("crash", explain_crash(str(error)))


def _inline(carried: Carried, function: Any, outer: Frame | None, /, *given: Any, **named: Any) -> Any:
    if len(out().statements) > _MOST_DEPTH:
        raise unsupported("a function that calls itself")
    code = out().edited.get(function.__code__, function.__code__)
    bound = inspect.signature(function, follow_wrapped=False).bind(*given, **named)
    bound.apply_defaults()
    blocks, inline = blocks_of(code, code.co_filename), partial(_inline, carried)
    return Call(carried, code, Frame(function, blocks, bound.arguments, outer, inline, {})).write()


class Call:
    """One call of a function, whose blocks are written where it is called."""

    def __init__(self, carried: Carried, code: CodeType, frame: Frame) -> None:
        self.carried, self.frame, self.blocks, self.caller = carried, frame, frame.blocks, out().site
        self.file = code.co_filename if code.co_filename != inspect.getfile(Frame) else ""  # ours have none
        self.arrivals: dict[int, list[tuple[Edge, dict[str, Any]]]] = {}  # ways into a block, with variables
        self.bodies: list[set[int]] = []  # the blocks of the loops that are being written
        if self.file and code not in out().program.codes:
            out().program.codes.append(code)

    def write(self) -> Any:
        out().statements.append(0)
        self._jump(out().end()[0], 0)
        self._write_all(set(self.blocks.blocks))
        out().statements.pop()
        out().site = self.caller
        if not self._arrive(_RETURN, ["its result"]):
            raise Stop("", "")  # its own faults are noted already
        return self.frame.variables.get("its result")

    def _write_all(self, labels: set[int], head: int | None = None) -> None:
        for label in self.blocks.in_order(labels, head):
            with _faults_noted():
                if self._arrive(label, self.blocks.live[label]):
                    (self._write_loop if label in self.blocks.loops else self._write_block)(label)

    def _arrive(self, label: int, live: Sequence[str]) -> bool:
        """Joins the paths that lead to a block, if any do."""
        if not (arrivals := self.arrivals.pop(label, [])):
            return False
        out().step, self.frame.variables = arrivals[0][0].origin, {}
        if len(arrivals) == 1 and out().step is out().steps[-1] and out().step.ending == "{}":
            out().end("END", 0)  # it goes on in the same step
        else:
            out().begin()
        for name in live:
            if values := [variables[name] for _, variables in arrivals if name in variables]:
                source = None if len(values) == len(arrivals) else Source.LAUNCH
                self.frame.variables[name] = joined(name.partition(".")[0], values, source)
        for edge, variables in arrivals:
            edge.target = out().step
            for name, target in self.frame.variables.items() if len(arrivals) > 1 else ():
                move(edge, target, variables.get(name))
        return True

    def _write_loop(self, head: int) -> None:
        body, variables, program = self.blocks.loops[head], self.frame.variables, out().program
        self._go_to(min(each.loc.line for label in body for each in self.blocks.blocks[label].body))
        loop, loops_before, targets = Loop(out().site), len(program.loops), {}
        for each in self.blocks.blocks[head].find_exprs("iternext"):
            loop.is_counted = (variables[each.value.name].items.length.value or 0) < 2**32
        out().count(loop)
        out().call("enter", name := out().name(loop))
        (entry,), changed = out().end(), [x for x in self.blocks.live[head] if x in self.blocks.changed[head]]
        earlier = {x: self.carried.setdefault((*out().statements[:-1], head, x), {}) for x in changed}
        for each in changed:
            if values := [*([variables[each]] if each in variables else []), *earlier[each].values()]:
                targets[each] = joined(each.partition(".")[0], values, loop)
                move(entry, targets[each], variables.get(each))
        variables.update(targets)
        entry.target = step = out().begin()
        step.source, loop.head, first_site = f"again({name}, registers)", step.address, len(program.sites) - 1
        out().loops.append(loop)
        out().is_guarded = False
        self.bodies.append(body)
        with _faults_noted():
            self._write_block(head)
        self._write_all(body, head)
        out().loops.pop()
        self.bodies.pop()
        if self._arrive(head, changed):  # every way back is joined first, so that no thread runs ahead
            (back,) = out().end()
            back.target = step
            for each, value in self.frame.variables.items():
                if _type(value) != _type(targets.get(each)):
                    earlier[each].setdefault(_type(value), value)
            for each, target in targets.items():
                move(back, target, self.frame.variables.get(each))
        loop.sites = range(first_site, len(program.sites))
        kinds = {kind for operations in program.operations[loop.head :] for _, kind in operations}
        if len(program.loops) == loops_before and Operation.BARRIER not in kinds:
            loop.period = math.lcm(loop.period, _ROUND)
        program.loops.append(loop)

    def _go_to(self, line: int) -> None:
        out().site = Site(self.file, line, self.caller) if self.file else self.caller

    def _write_block(self, label: int) -> None:
        for statement in self.blocks.blocks[label].body:
            self._go_to(statement.loc.line)
            out().statements[-1] = id(statement)
            (self._leave if statement.is_terminator else self.frame.execute)(statement)

    def _leave(self, statement: Any) -> None:
        if isinstance(statement, ir.Return) and (result := self.frame.read(statement.value)) is not None:
            self.frame.variables["its result"] = result
            if len(out().statements) == 1:
                raise Stop("crash", say("numba.returns"), self.caller)
        elif not isinstance(statement, ir.Jump | ir.Branch | ir.Return):
            raise Stop("exception", "A thread comes to this line, which raises an exception.")
        labels = statement.get_targets() or [_RETURN]
        test = convert(self.frame.read(statement.cond) if len(labels) == 2 else True, BOOL)
        if test.value is not None:
            return self._jump(out().end()[0], labels[not test.value])
        unknown = {source for source in test.sources if not isinstance(source, Loop)}
        if self.bodies and not self.bodies[-1].issuperset(labels):
            out().loops[-1].depends_on |= unknown
        elif unknown:
            out().is_guarded = True
        for edge, label in zip(out().end(f"branch({test}, {{}}, {{}})", 2), labels, strict=True):
            self._jump(edge, label)

    def _jump(self, edge: Edge, label: int) -> None:
        self.arrivals.setdefault(label, []).append((edge, self.frame.variables))


def _type(value: Any) -> tuple[object, ...]:
    return tuple(number(leaf).dtype if isinstance(leaf, Numeric) else type(leaf) for leaf in leaves(value))
