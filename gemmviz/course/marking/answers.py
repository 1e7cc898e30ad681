"""Runs one submission's cells, and marks each answer in the state in which the student graded it."""

import ast
import dis
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any
from unittest import mock

from gemmviz import course
from gemmviz.checker.launch import function_of
from gemmviz.checker.sass.translation import checked_program
from gemmviz.checker.source import globals_read, python_function
from gemmviz.compiling import declarations
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.kernels import Function
from gemmviz.course import grading
from gemmviz.course.marking.attempts import Attempt, OwnLaunch, counting_row
from gemmviz.course.marking.judging import judge
from gemmviz.course.marking.no_gpu import stand_in
from gemmviz.course.marking.rows import Assignment, Row, error
from gemmviz.course.marking.shell import MarkingShell
from gemmviz.course.marking.statements import ANY_NAME, containers_used, kernels_in, names_in, names_set
from gemmviz.course.marking.submissions import Cell, read_cells
from gemmviz.resources import bundled

# Is told that a statement or an answer begins. If an earlier run was stopped in it, it gives that row.
Begin = Callable[[bool], Row | None]
_LEFT_OUT = error("cannot-check", "Drawing and the models are left out while marking.")


@cache
def lesson_cells() -> frozenset[str]:
    return frozenset(
        c.source.strip() for path in bundled("notebooks").glob("*.ipynb") for c in read_cells(path)
    )


class Marker:
    """It changes this process for good."""

    def __init__(self, shell: MarkingShell, assignment: Assignment, exercises: dict, begin: Begin) -> None:
        self.shell, self.assignment, self.exercises, self.begin = shell, assignment, exercises, begin
        self.names: dict[str, Any] = shell.user_ns
        self.wanted = assignment.names or list(exercises)
        self.attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
        self.kernels: list[Function] = []
        self.doubts: dict[str, Row] = {}  # names that a failed statement should have set, and its error
        self.syntax_errors: list[Row] = []
        self.in_lesson_cell = False
        self.cell: int | None = None
        shell.run_statement, shell.on_syntax_error = self._run_statement, self._note_syntax_error
        stand_in(self.kernels.append, self._note_use)
        vars(course)["grade"] = vars(grading)["grade"] = self._grade

    def mark(self, cells: Sequence[Cell]) -> list[Row]:
        texts = [cell.source for cell in cells]
        for at, cell in enumerate(cells):
            if self._all_are_graded(texts[at:]):
                break
            self.in_lesson_cell, self.cell = cell.source.strip() in lesson_cells(), cell.number
            self.shell.run(cell.source)
            for attempts in self.attempts.values():
                self._keep_state(attempts[-1])
        return self._rows("\n".join(texts), is_script=self.cell is None)

    def _rows(self, text: str, is_script: bool) -> list[Row]:
        for name in {*kernels_in(text), *names_in(text) & {*self.wanted}} - self._names_met():
            message = f"{name} is written in the file, but running the file does not define it."
            self.attempts[name].append(Attempt(None, row=error("not-defined", message)))
        exercises = [name for name in self.exercises if name in self.attempts]
        names = self.assignment.names or exercises or self._kernel_names()
        if self.syntax_errors and (is_script or not names):
            absent = self.syntax_errors[0]
        else:
            what = "this name" if names else "an exercise or a @cuda.jit kernel"
            absent = {"status": "missing", "message": f"The file does not define {what}."}
        return [Row(function=name) | (self._row(name, len(names)) or absent) for name in names] or [absent]

    def _row(self, name: str, among: int) -> Row | None:
        if name not in self.attempts:
            return None
        row = counting_row(self.attempts[name], partial(self._judge, name))
        kernel = self.attempts[name][-1].function
        is_one_of_several = name not in self.wanted and among > 1
        if row["status"] == "failed" and is_one_of_several and kernel and not _has_a_loop(kernel):
            return error("cannot-check", "It has no loop, so it may be no matrix product: use --kernel.")
        return row

    def _names_met(self) -> set[str]:
        return {*self.attempts, *(function.__name__ for function in self.kernels)}

    def _all_are_graded(self, later_cells: list[str]) -> bool:
        """And that is the last of them, so that the later cells need not run."""
        last = [self.attempts[name][-1] for name in self.wanted if name in self.attempts]
        enough = len(last) == len(self.wanted) or (bool(last) and not self.assignment.names)
        mentioned = any(name in cell for name in self.wanted for cell in later_cells)
        return enough and not mentioned and all(attempt.is_graded and attempt.row for attempt in last)

    def _run_statement(self, node: ast.stmt, run: Callable[[], BaseException | None]) -> None:
        names, before = names_set(node), dict(self.names)
        if stopped := self.begin(False):
            why = stopped["message"]
        elif raised := run():
            why = f"It stopped with {type(raised).__name__}: {raised}."
            strings = (str(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant))
            in_c = {declarations.bare(name) for name in declarations.kernels_in("\n".join(strings))}
            if kernels := in_c - self.names.keys():
                self._note_compiler_error(kernels, str(raised))
        else:
            why = ""
            self.doubts = {name: row for name, row in self.doubts.items() if name not in names}
        self._note_definitions()
        if why:
            text = ast.unparse(node)
            failure = error("not-defined", f"`{text.splitlines()[0][:80]}` did not run. {why}", node.lineno)
            unset = {name for name in names if self.names.get(name) is before.get(name)}
            self._note_failure(unset | containers_used(node, before), kernels_in(text) & unset, failure)

    def _note_syntax_error(self, cell: str, raised: BaseException) -> None:
        message = f"SyntaxError: {getattr(raised, 'msg', raised)}."
        self.syntax_errors.append(error("syntax", message, getattr(raised, "lineno", None)))
        self._note_failure(names_in(cell), kernels_in(cell), self.syntax_errors[-1])

    def _note_compiler_error(self, kernels: set[str], message: str) -> None:
        line = re.search(r"Line (\d+)", message)
        row = error("syntax" if line else "cannot-check", " ".join(message.split()), line and int(line[1]))
        self._note_failure(kernels, kernels, row)

    def _note_failure(self, names: set[str], kernels: set[str], row: Row) -> None:
        self.doubts |= dict.fromkeys(names, row)
        for name in names & {*self.wanted, *kernels}:
            self.attempts[name].append(Attempt(None, self.cell, row=row))

    def _note_definitions(self) -> None:
        for name, value in list(self.names.items()):
            if isinstance(function := function_of(value), CudaFunction) and function not in self.kernels:
                self.kernels.append(function)
            if name not in self.wanted and (function is value or function not in self.kernels):
                continue
            attempts = self.attempts[name]
            if function and all(attempt.function is not function for attempt in attempts):
                attempts.append(self._attempt(function))
            elif not attempts:
                attempts.append(Attempt(None, row=error("not-defined", f"{name} is not a function.")))

    def _attempt(self, function: Function) -> Attempt:
        is_template = self.in_lesson_cell or grading.first_blank(function) is not None
        return Attempt(function, self.cell, is_template)

    def _keep_state(self, attempt: Attempt) -> None:
        if attempt.names is None:
            attempt.names, attempt.doubts = dict(self.names), dict(self.doubts)

    def _grade(self, answer: object, exercise: object = None) -> object:
        self._note_definitions()
        function = function_of(answer)
        for name in self.wanted:
            if function and (function.__name__ == name or self.names.get(name) is answer):
                attempts = self.attempts[name]
                if not attempts or attempts[-1].function is not function or attempts[-1].is_graded:
                    attempts.append(self._attempt(function))
                attempt = attempts[-1]
                attempt.is_graded, attempt.names = True, None
                attempt.is_template &= self._attempt(function).is_template
                self._keep_state(attempt)
                row = self._judge(name, attempt)
                # Cells may have been run out of order: then a later one defines the name.
                attempt.row = None if _lacks_a_name(row) else row
                self.begin(False)
        return mock.MagicMock()

    def _note_use(self, kernel: object, launch: OwnLaunch) -> None:
        """Numba fixes a kernel's globals when it is first launched."""
        self._note_definitions()
        function = function_of(kernel)
        if function and not any(a.function is function for kept in self.attempts.values() for a in kept):
            self.attempts[function.__name__].append(self._attempt(function))
        for attempt in (a for kept in self.attempts.values() for a in kept if a.function is function):
            self._keep_state(attempt)
            attempt.launch = max(launch, attempt.launch, key=lambda each: (each.size, each.grid is not None))

    def _kernel_names(self) -> list[str]:
        """Those that no other kernel calls. One that no variable holds goes by its function's name."""
        named = {attempt.function for attempts in self.attempts.values() for attempt in attempts}
        for function in self.kernels:
            if function not in named:
                self.attempts[function.__name__].append(self._attempt(function))
        called = {name for function in self.kernels for name in globals_read(function)}
        last = {attempts[-1].function or name: name for name, attempts in reversed(self.attempts.items())}
        return [name for name in self.attempts if name in last.values() and name not in called]

    def _judge(self, name: str, attempt: Attempt) -> Row:
        assert attempt.function
        if stopped := self.begin(True):
            return stopped
        kept = attempt.names or {}
        with mock.patch.dict(self.names, kept):
            is_jitted = attempt.function in self.kernels
            row = judge(
                self.exercises.get(name), attempt.function, self.assignment, attempt.launch, is_jitted
            )
            values = globals_read(attempt.function)
        read = {*values, *([ANY_NAME] if _lacks_a_name(row) else [])}
        doubts = {name: why for name, why in self.doubts.items() if name not in kept} | attempt.doubts
        doubts |= {name: _LEFT_OUT for name, value in values.items() if isinstance(value, mock.Mock)}
        return _excused(row, read, doubts) if row["status"] == "failed" and row["kind"] != "blank" else row


def _has_a_loop(kernel: Function) -> bool:
    if isinstance(kernel, CudaFunction):
        return bool(checked_program(kernel).loops)
    functions = filter(None, map(python_function, (kernel, *globals_read(kernel).values())))
    return any("JUMP_BACKWARD" in step.opname for each in functions for step in dis.get_instructions(each))


def _lacks_a_name(row: Row) -> bool:
    return bool(re.search(r"NameError|name '\w+' is not defined", row.get("message", "")))


def _excused(row: Row, read: set[str], doubts: Mapping[str, Row]) -> Row:
    """A failure is not the student's for sure if the answer uses a name that we could not set."""
    for name in sorted(read & doubts.keys()):
        return doubts[name] | {"message": f"It needs {name}. {doubts[name]['message']}"}
    return row
