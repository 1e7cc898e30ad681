"""tests/views/test_stills_in_jupyterlab.py reads the pages in a browser."""

import os

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from gemmviz.cli import _site, main


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    (tmp_path / "in" / "solutions").mkdir(parents=True)
    return lambda *options: main(["pages", str(tmp_path / "out"), f"--notebooks={tmp_path / 'in'}", *options])


def links(file):
    page = BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser")
    return {link.get_text(): link["href"] for link in page.select("a:not(.anchor-link)")}


def test_links_lead_to_pages(tmp_path, build, monkeypatch):
    monkeypatch.setattr(_site, "executed", lambda folder, name: nbformat.read(folder / name, 4))
    for name, prose in {
        "a b.ipynb": "# x < y\n[answer](solutions/a.ipynb) [theirs](https://example.org/a.ipynb)",
        "solutions/a.ipynb": "[lesson](../a%20b.ipynb#top)",
    }.items():
        nbformat.write(new_notebook(cells=[new_markdown_cell(prose)]), tmp_path / "in" / name)
    assert build("--solutions") == 0
    assert links(tmp_path / "out/index.html") == {"x < y": "a%20b.html", "a": "solutions/a.html"}
    assert links(tmp_path / "out/a b.html") == {
        "All pages": "index.html",
        "answer": "solutions/a.html",
        "theirs": "https://example.org/a.ipynb",
    }
    solution = links(tmp_path / "out/solutions/a.html")
    assert solution == {"All pages": "../index.html", "lesson": "../a%20b.html#top"}


def test_a_cell_that_fails_is_named(tmp_path, build, capsys):
    cells = ["class Unshowable:\n    def __repr__(self): 1 / 0", "Unshowable()"]
    nbformat.write(new_notebook(cells=[*map(new_code_cell, cells)]), tmp_path / "in/a.ipynb")
    assert build() == 1
    assert "a.ipynb stopped at code cell 2. ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.txt", "holds no notebook"), ("a.ipynb", "not a Jupyter notebook"), ("index.ipynb", "rename it")],
)
def test_a_folder_that_cannot_be_built_is_refused(tmp_path, build, capsys, name, message):
    (tmp_path / "in" / name).write_text("notes")
    assert build() == 1
    assert message in capsys.readouterr().err
