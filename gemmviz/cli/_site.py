"""Runs a notebook, and turns it into a page of the site that `gemmviz pages` builds."""

import html
import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import nbformat
from bs4 import BeautifulSoup
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook

# JupyterLab's look, without the scripts that nbconvert would fetch from the network.
_TEMPLATE = """
{% extends "lab/index.html.j2" %}
{% block html_head_js %}{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block html_head_css %}
<link rel="icon" href="data:,">
<style>
  :root { --jp-content-font-size1: 16px; --jp-ui-font-size1: 15px; --jp-code-font-size: 15px; }
  main { max-width: 940px; margin: auto; }
  .jp-InputArea-editor, .jp-InputArea-editor .highlight { overflow-x: auto; }
  summary { cursor: pointer; }
</style>
{% endblock %}
"""
_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(folder: Path, name: Path) -> NotebookNode:
    """The notebook after all its cells have run, in its own folder and in this Python."""
    try:
        notebook = nbformat.read(folder / name, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise ValueError(f"{name} is not a Jupyter notebook.") from None
    quiet = ["--IPKernelApp.log_level=ERROR"]  # its warnings would break up the progress bar
    client = NotebookClient(notebook, kernel_name="python3", store_widget_state=False, extra_arguments=quiet)
    try:
        return client.execute(cwd=str((folder / name).parent))
    except CellExecutionError as failure:
        cell = client.code_cells_executed
        # When showing a cell's value fails, only its outputs name the error.
        outputs = [c for c in notebook.cells if c.cell_type == "code" and c.source.strip()][cell - 1].outputs
        error = next((output for output in outputs if output.output_type == "error"), failure)
        raise ValueError(f"{name} stopped at code cell {cell}. {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise ValueError(f"The kernel of {name} died at code cell {client.code_cells_executed}.") from None


def title_of(notebook: NotebookNode) -> str | None:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# +(.+)", prose, re.MULTILINE)
    return heading[1] if heading else None


def write_page(notebook: NotebookNode, folder: Path, name: Path, title: str, names: Collection[Path]) -> None:
    """Writes the page of the notebook `name`, which is one of `names`."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _WIDGET not in output.get("data", {})]
    contents = "../" * (len(name.parts) - 1) + "index.html"
    notebook.cells.insert(0, new_markdown_cell(f"[All pages]({contents})"))
    _write(_linked(_html(notebook, title), name, names), folder / name.with_suffix(".html"))


def write_index(folder: Path, titles: Mapping[Path, str]) -> None:
    cells = []
    for heading, depth in (("# Matrix multiplication on GPUs", 1), ("## Solutions", 2)):
        items = [
            f'<li><a href="{quote(name.with_suffix(".html").as_posix())}">{html.escape(title)}</a></li>'
            for name, title in titles.items()
            if len(name.parts) == depth
        ]
        if items:
            cells.append(new_markdown_cell(f"{heading}\n\n<ul>{''.join(items)}</ul>"))
    _write(_html(new_notebook(cells=cells), "gemmviz"), folder / "index.html")


def _html(notebook: NotebookNode, title: str) -> str:
    notebook.metadata.title = title
    notebook.metadata.pop("widgets", None)
    exporter = HTMLExporter(raw_template=_TEMPLATE, exclude_input_prompt=True, exclude_output_prompt=True)
    return exporter.from_notebook_node(notebook)[0]


def _linked(page: str, name: Path, names: Collection[Path]) -> str:
    """With each link to a notebook led to its page. One to a notebook that has no page becomes plain text."""
    soup = BeautifulSoup(page, "html.parser")
    for link in soup.select("a[href]"):
        address = urlsplit(str(link["href"]))
        if address.netloc or not address.path.endswith(".ipynb"):
            continue
        if Path(posixpath.normpath(f"{name.parent.as_posix()}/{unquote(address.path)}")) in names:
            link["href"] = address._replace(path=address.path.removesuffix("ipynb") + "html").geturl()
        else:
            link.unwrap()
    return str(soup)


def _write(page: str, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(page, encoding="utf-8")
