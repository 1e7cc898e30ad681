"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from gemmviz.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md")) + [
    ROOT / name for name in ("README.md", "CHANGELOG.md", "data/README.md", "studies/README.md")
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages(wanted):
    return pytest.mark.parametrize(
        "page", list(filter(wanted, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
    )


@pages(lambda page: blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for number, block in enumerate(blocks(page, "python")):
        script = tmp_path / f"example_{number}.py"  # a real file, since the checker reads a kernel's source
        script.write_text(block)
        code = compile(block, script, "exec")
        if not block.startswith("# needs"):
            exec(code, namespace)


@pages(lambda page: any("gemmviz " in block for block in blocks(page, "sh")))
def test_commands_parse(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines):
        if words[:1] == ["gemmviz"]:
            assert callable(build_parser().parse_args(words[1:]).run)


@pages(lambda page: "](" in page.read_text())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pages(lambda page: page.name != "CHANGELOG.md")
def test_the_files_that_it_names_exist(page):
    named = re.findall(r"\b(?:benchmarks|studies|tests|binder|gemmviz)/[\w/.-]*[\w/]", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_task_pages_stay_short():
    """What a reader looks up belongs in docs/reference/."""
    tasks = [page for page in ROOT.glob("docs/*.md") if page.name != "accuracy.md"]
    assert sum(len(page.read_text("utf-8").split()) for page in tasks) < 12_000


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    names = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [name for name in names if f"]({name})" not in readme] == []
