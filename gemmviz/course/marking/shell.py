"""An IPython shell that gets past failing statements, and leaves out shell lines, drawing and GPUs."""

import __future__

import ast
import builtins
import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

import gemmviz
from gemmviz.gpu.compiled import define_kernels
from gemmviz.magic import load_ipython_extension

_WRAPPING_MAGICS = ("time", "capture", "prun")  # their code is run as it stands
_KEPT_MAGICS = ("writefile", "file", "run", "reset", "env", "cuda_c")
# These draw, or take seconds, and no answer is made of them.
_IDLE_MODULES = re.compile(
    r"(matplotlib|mpl_toolkits|pylab|seaborn|plotly|bokeh|altair|ipywidgets|shap|gemmviz\.(views|models))\b"
)
_CAPTURE = re.compile(r"^(\s*\w+\s*=\s*)!.*")  # Colab's IPython 7 cannot parse `x = !ls` under Python 3.12
_IDLE_NAMES = ("views", "models", "explore", "fit", "model_for", "sweep")
# np.empty often gives zeros, which would pass for a zeroed C. Numba needs the real module unchanged.
_STUDENTS_NUMPY = ModuleType("numpy")
vars(_STUDENTS_NUMPY).update(vars(np), empty=np.ones, empty_like=np.ones_like)

# Is given a statement and the call that runs it, which gives its exception if it raises one.
StatementRunner = Callable[[ast.stmt, Callable[[], BaseException | None]], None]


class MarkingShell(InteractiveShell):
    run_statement: StatementRunner
    on_syntax_error: Callable[[str, BaseException], None]

    def run(self, cell: str) -> None:
        if error := self.run_cell(cell, silent=True).error_before_exec:
            self.on_syntax_error(cell, error)

    async def run_ast_nodes(
        self, nodelist: Sequence[ast.stmt], cell_name: str, *_: Any, compiler: Any = compile, **__: Any
    ) -> bool:
        def run(node: ast.stmt) -> BaseException | None:
            result = ExecutionResult(None)
            running = InteractiveShell.run_ast_nodes(self, [node], cell_name, "none", compiler, result)
            next(running.__await__(), None)  # what really waits for something is left waiting
            return result.error_in_exec or result.error_before_exec

        for node in nodelist:
            self.run_statement(node, lambda node=node: run(node))  # type: ignore[misc]
        return False

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> None:
        if magic_name == "time":
            self.run(line)
        elif magic_name in _KEPT_MAGICS:
            super().run_line_magic(magic_name, line)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> None:
        if magic_name in _WRAPPING_MAGICS:
            self.run(f"#\n{cell}")  # the magic's own line still counts
        elif magic_name in _KEPT_MAGICS:
            super().run_cell_magic(magic_name, line, cell)

    def getoutput(self, *_: Any, **__: Any) -> SList:
        return SList()

    def _do_nothing(self, *_: Any, **__: Any) -> None:
        pass

    system = showtraceback = showsyntaxerror = showindentationerror = _do_nothing


def start_shell(folder: str) -> MarkingShell:
    """It changes this process for good."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = MarkingShell.instance(config=config, ipython_dir=folder, autoawait=False)
    shell.compile.flags |= __future__.annotations.compiler_flag  # a missing package's types do no harm
    shell.input_transformers_cleanup.append(lambda lines: [_CAPTURE.sub(r"\1[]", line) for line in lines])
    vars(gemmviz).update({name: MagicMock() for name in _IDLE_NAMES})
    extras = {"__import__": _import, "display": MagicMock(), "get_ipython": shell.get_ipython}
    extras["__define_kernels__"] = define_kernels  # a .cu file is one call of this
    load_ipython_extension(shell)
    shell.user_ns["__builtins__"] = vars(builtins) | extras
    return shell


def _import(name: str, scope: Any = None, _: Any = None, wanted: Any = (), level: int = 0) -> ModuleType:
    if not _IDLE_MODULES.match(name):
        module = __import__(name, scope, None, wanted, level)
        return _STUDENTS_NUMPY if module is np else module
    return gemmviz if name.startswith("gemmviz") and not wanted else MagicMock()
