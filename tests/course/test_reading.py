"""The lessons as text, for a reader who has only the earlier ones behind them."""

import re

import pytest
from course.cells import LESSONS, NOTEBOOKS, cells

ENTRIES = re.findall(
    r"^\| \*\*(.+?)\*\* \|.*\| \[(\d+)\]\((.+)\) \|$",
    cells(NOTEBOOKS / "glossary.ipynb", "markdown")[0],
    re.M,
)
EVERYDAY = {"fit", "store", "unit"}  # these are used in their plain sense too


def prose(path):
    """Without its headings, code and links, which may name what is to come, and two labels."""
    text = "\n".join(cells(path, "markdown"))
    return " ".join(
        re.sub(
            r"^#.*|<summary>.*?CUDA C</summary>|Block shape|<code>.*?</code>|`[^`]*`|\[[^\]]*\]\([^)]*\)",
            " ",
            text,
            flags=re.M,
        ).split()
    )


def pattern(term):
    return rf"(?<![\w-]){re.escape(term)}(?:e?s)?(?![\w-])"


@pytest.mark.parametrize(("term", "number", "link"), ENTRIES, ids=[entry[0] for entry in ENTRIES])
def test_a_term_is_defined_where_it_is_first_used(term, number, link):
    lesson = LESSONS[int(number)]
    assert link == lesson.name
    defined = re.search(rf"\*\*{pattern(term)}\*\*", prose(lesson), re.I)
    assert defined, f"{lesson.name} does not define it"
    if term not in EVERYDAY:
        sentence = prose(lesson)[: defined.start()].rpartition(". ")[0]
        for text in (*map(prose, LESSONS[: int(number)]), sentence):
            early = re.search(pattern(term), text, re.I)
            assert not early, text[max(early.start() - 60, 0) : early.end() + 60]


def test_the_glossary_is_whole_and_in_order():
    terms = [term.lower() for term, _, _ in ENTRIES]
    assert terms == sorted(set(terms)) and {"kernel", "register", "atomic", "flop", "shap value"} <= set(
        terms
    )


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_each_numbered_question_has_an_answer_and_each_link_a_notebook(path):
    text = "\n\n".join(cells(path, "markdown"))
    for item in re.findall(r"^\d+\. .*(?:\n(?: .*)?)*", text, re.M):
        question, _, answer = item.partition("<details><summary>Answer</summary>")
        assert "?" not in question or len(answer.partition("</details>")[0].split()) > 5, item
    assert all((NOTEBOOKS / name).exists() for name in re.findall(r"\]\(([\w-]+\.ipynb)\)", text))


def test_each_lesson_leads_to_the_next():
    for path, following in zip(LESSONS, LESSONS[1:], strict=False):
        assert f"]({following.name})" in cells(path, "markdown")[-1]
