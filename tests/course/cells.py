"""The notebooks' code, run in this process so that tests can reach their variables."""

import ast
import linecache
from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"  # which has the solutions, as a wheel does not
LESSONS = [path for path in sorted(NOTEBOOKS.glob("[01]*.ipynb")) if path.stem != "00-start-here"]


def cells(path, kind):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def code_cells(number, folder=""):
    return cells(NOTEBOOKS / folder / LESSONS[number].name, "code")


def run_cell(source, scope):
    """Under a name of its own, with its lines at hand, as Jupyter does."""
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(ast.parse(source), name, "exec"), scope)
    return scope


def answer(number, edits=None, folder="solutions"):
    """The function of an exercise, after replacing some of its text. A string replaces all of it."""
    scope = run_cell("from numba import cuda, float32", {})
    if number == "5b":  # it uses the helper of the exercise before
        scope = answer("5").py_func.__globals__
    source = edits
    if not isinstance(edits, str):
        sources = code_cells(int(number.rstrip("b")), folder)
        (source,) = (
            cell.rpartition("course.grade")[0] for cell in sources if f"def exercise_{number}(" in cell
        )
        for old, new in (edits or {}).items():
            assert old in source, old
            source = source.replace(old, new)
    return run_cell(source, scope)[f"exercise_{number}"]
