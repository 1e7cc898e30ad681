"""The style sheets of all pictures, for the live widgets and for their stills."""

import re
from pathlib import Path

_BASE = Path(__file__).with_name("picture.css")
_SHEETS = [_BASE, *sorted(set(_BASE.parents[1].glob("*/*.css")) - {_BASE})]
CSS = "".join(path.read_text(encoding="utf-8") for path in _SHEETS)

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_AT_RULE = re.compile(r"@[^{]*\{(?:[^{}]|\{[^{}]*\})*\}")
_RULE = re.compile(r"([^{}]+)\{([^{}]*)\}")
_BETWEEN_SELECTORS = re.compile(r",(?![^(]*\))")


def rules(css: str) -> list[tuple[str, list[str]]]:
    """Each selector and its declarations, the weakest first. What depends on the window is left out."""
    found = [
        (selector.strip(), [part.strip() for part in body.split(";") if part.strip()])
        for selectors, body in _RULE.findall(_AT_RULE.sub("", _COMMENT.sub("", css)))
        for selector in _BETWEEN_SELECTORS.split(selectors)
        if not re.search(r"::|:-|:(before|after)\b", selector)
    ]
    return sorted(found, key=lambda rule: _specificity(rule[0]))


def _specificity(selector: str) -> tuple[int, int]:
    return len(re.findall(r"[.\[:]", selector)), len(re.findall(r"(?:^|[ >+~])[a-z]", selector))
