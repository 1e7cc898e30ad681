"""nbval passes a widget whose JavaScript is broken, so these move each one in a real browser."""

import re

import pytest
from playwright.sync_api import expect
from views.browser import IMPORTS, WIDGETS, press, slider_handle

from gemmviz import views

LONG = "views.waterfall(size=4097, config='cublas', versus=dict(m=4096, n=4096, k=4096, dtype='bfloat16'))"
# Those that leave their drawing, or that a bar covers.
MISPLACED_WORDS = """drawings => drawings.flatMap(drawing => {
    const frame = drawing.viewBox.baseVal;
    const bars = [...drawing.querySelectorAll("rect")].map(bar => bar.getBBox());
    return [...drawing.querySelectorAll("text")].filter(words => {
        const {x, y, width, height} = words.getBBox(), middle = y + height / 2;
        const covers = b => b.x < x + width && x < b.x + b.width && b.y < middle && middle < b.y + b.height;
        return x < -1 || x + width > frame.width + 1 || bars.some(covers);
    }).map(words => words.textContent);
})"""


class TestTheWidgets:
    @pytest.fixture(scope="class")
    @classmethod
    def panels(cls, opened):
        found = opened.run(IMPORTS, *(cell for cell, _ in WIDGETS.values()), LONG)
        expect(found.locator(".gv-picture")).to_have_count(len(WIDGETS) + 1)
        return dict(zip([*WIDGETS, "long"], found.all(), strict=True))

    def test_none_is_left_out(self):
        assert set(WIDGETS) == set(views.__all__) - {"measured"}

    @pytest.mark.parametrize("name", WIDGETS)
    def test_a_slider_changes_the_picture(self, panels, name):
        press(panels[name], slider_handle(panels[name], WIDGETS[name][1]), "ArrowRight")
        expect(panels[name].locator(".gv-picture svg").first).to_be_visible()
        expect(panels[name].get_by_role("alert")).to_have_count(0)

    def test_long_labels_and_the_seventh_bar_fit(self, panels):
        assert panels["long"].locator("[data-group]").count() == 7
        assert panels["long"].locator("svg").evaluate_all(MISPLACED_WORDS) == []

    def test_the_animation_plays(self, panels):
        picture = panels["tiling"].locator(".gv-picture")
        panels["tiling"].locator("button:has(.fa-play)").click()
        expect(picture).not_to_contain_text(re.compile(r"step [1-4] of"))
        panels["tiling"].locator("button:has(.fa-pause)").click()
