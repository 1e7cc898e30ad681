"""The notebooks' code, run in this process so that tests can reach their variables."""

import nbformat

from gemmviz.resources import bundled


def code_cells(number, folder=""):
    (path,) = (bundled("notebooks") / folder).glob(f"0{number}-*.ipynb")
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def answer(number, edits=None, folder="solutions"):
    """The function of an exercise, after replacing some of its text."""
    (source,) = (cell for cell in code_cells(number, folder) if f"def exercise_{number}" in cell)
    for old, new in (edits or {}).items():
        assert old in source
        source = source.replace(old, new)
    scope = {}
    exec("from numba import cuda, float32\n" + source.rpartition("course.grade")[0], scope)
    return scope[f"exercise_{number}"]
