"""A picture as HTML that needs no kernel, script or style sheet.

Jupyter strips <svg> and <style> from a notebook that it does not trust, and keeps <img> and most inline
styles. So each drawing becomes an image, and each rule is written on the elements that it selects.
"""

import re
from base64 import b64encode
from collections.abc import Iterable

import css_inline
from bs4 import BeautifulSoup, Tag

from gemmviz.views.drawing.markup import tag
from gemmviz.views.drawing.styles import CSS, MARKS

# An image cannot see the page's theme, so a still is always in the light one, on its own paper.
_PALETTE = dict(reversed(re.findall(r"(--gv-[\w-]+):\s*([^;}]+)", CSS)))
_VARIABLE = re.compile(r"var\((--[\w-]+)(?:,\s*([^()]*))?\)")
_DEFINITION = re.compile(r"--[\w-]+:[^;]*;?")
_DRAWING = re.compile(r"(<svg\b[^>]*>)(.*?)</svg>", re.DOTALL)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SVG = "http://www.w3.org/2000/svg"
_FONT = "system-ui, sans-serif"


def still(markup: str, settings: str, classes: Iterable[str] = ()) -> str:
    """The picture under a line that gives its controls' values. `classes` are those of its panel."""
    note = tag("p", tag("b", "Still picture. "), settings, class_="gv-settings")
    markup = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", f"{note}{markup}")
    outline = _DRAWING.sub(r"\1</svg>", markup)  # the marks are too many to parse quickly
    panel_classes = " ".join(["gv-panel", *classes])
    html = f'<div class="{panel_classes}"><div class="gv-picture">{outline}</div></div>'
    page = BeautifulSoup(css_inline.inline_fragment(html, CSS), "html.parser")
    for button in page.select("button"):
        button.decompose()
    for element in page.select("[style]"):
        element["style"] = _resolved(_DEFINITION.sub("", str(element["style"])))
    for frame, (_, drawing) in zip(page.select("svg"), _DRAWING.findall(markup), strict=True):
        frame.replace_with(_image(page, frame, drawing))
    for element in page.select("[class]"):
        del element["class"]
    return str(page)


def _resolved(css: str) -> str:
    return _VARIABLE.sub(lambda found: _PALETTE.get(found[1]) or found[2] or "inherit", css)


def _image(page: BeautifulSoup, frame: Tag, drawing: str) -> Tag:
    box, style = str(frame["viewbox"]), str(frame.get("style", ""))
    width, height = box.split()[2:]
    fonts = "".join(f"{found};" for found in re.findall(r"font[\w-]*:[^;]*", style))
    sheet = f"svg{{font-family:{_FONT};{fonts}}}{MARKS}"
    # Only in tags: between them are users' words.
    marks = re.sub(r"<[^>]*>", lambda found: _resolved(found[0]), drawing)
    source = (
        f'<svg xmlns="{_SVG}" role="img" viewBox="{box}" width="{width}" height="{height}">'
        f"<style>{_resolved(sheet)}</style>{marks}</svg>"
    )
    address = "data:image/svg+xml;base64," + b64encode(source.encode()).decode()
    label = str(frame.get("aria-label", ""))
    return page.new_tag("img", src=address, alt=label, style=f"margin:0;height:auto;{style}")
