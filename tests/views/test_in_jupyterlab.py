"""nbval passes a widget whose JavaScript is broken, so these move each one in a real browser."""

import re

import pytest
from playwright.sync_api import expect
from views.browser import CHROMIUM, IMPORTS, NO_CHROMIUM, PATIENCE_MS, WIDGETS, open_lab, press, slider_handle

from gemmviz import views

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason=NO_CHROMIUM)
expect.set_options(timeout=PATIENCE_MS / 2)

NAME = "<img src=x onerror=console.error(1)>"
IMPORTED = f"""
rows = "".join(f"{{size}},64,64,{NAME},{{size / 100}}\\n" for size in range(100, 1100, 100))
with open("mine.csv", "w") as file:
    file.write("m,n,k,config,time_ms\\n" + rows)
gv.explore(gv.read("mine.csv", gpu="T4"))
"""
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


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), height=800) as lab:
        yield lab


@pytest.fixture(autouse=True)
def no_console_error(opened):
    yield
    errors, opened.errors[:] = opened.errors[:], []
    assert errors == []


class TestTheFirstNotebook:
    @pytest.fixture(scope="class")
    @classmethod
    def dashboard(cls, opened):
        opened.command("docmanager:open", path="00-start-here.ipynb")
        return opened.run_all()

    @pytest.mark.parametrize("label", ["m", "n", "k", "Tile", "Unused bytes", "Row padding"])
    def test_each_slider_works_by_keyboard(self, dashboard, label):
        before = dashboard.locator("code").inner_text()
        press(dashboard, slider_handle(dashboard, label), "ArrowRight")
        expect(dashboard.locator("code")).not_to_have_text(before)
        press(dashboard, slider_handle(dashboard, label), "ArrowLeft")

    def test_the_menus_show_their_choice(self, dashboard):
        press(dashboard, dashboard.get_by_label("Versus"), "Home")
        expect(dashboard.get_by_label("Versus").locator("option:checked")).to_have_text("the average run")
        expect(dashboard.locator(".gv-picture")).to_contain_text("the average run:")

    def test_the_button_pins_the_position(self, dashboard):
        press(dashboard, dashboard.get_by_role("button", name="Pin this"), "Enter")
        expect(dashboard.get_by_label("Versus").locator("option:checked")).to_contain_text("tiled-8 at ")

    def test_an_impossible_position_names_its_limit_and_the_next_recovers(self, dashboard):
        press(dashboard, slider_handle(dashboard, "Unused bytes"), "End")
        expect(dashboard.get_by_role("alert")).to_contain_text("the limit is 232,448")
        press(dashboard, slider_handle(dashboard, "Unused bytes"), "Home")
        expect(dashboard.locator(".gv-card")).to_have_count(3)

    def test_the_sliders_stay_in_sight_of_the_explanation(self, dashboard):
        dashboard.locator(".gv-code").evaluate("line => line.scrollIntoView({block: 'end'})")
        expect(dashboard.locator("[data-group=occupancy]")).to_be_in_viewport()
        expect(slider_handle(dashboard, "m")).to_be_in_viewport()

    def test_the_line_of_python_is_copied(self, opened, dashboard):
        opened.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        dashboard.get_by_role("button", name="Copy").click()
        expect(dashboard.get_by_role("button", name="Copied")).to_be_visible()
        assert (
            opened.page.evaluate("navigator.clipboard.readText()") == dashboard.locator("code").inner_text()
        )

    def test_the_ink_follows_the_theme(self, opened, dashboard):
        words = dashboard.locator("[data-group=occupancy] text").first
        expect(words).to_have_css("fill", "rgb(27, 31, 36)")
        opened.theme("Dark")
        expect(words).to_have_css("fill", "rgb(238, 241, 244)")


class TestTheOtherWidgets:
    @pytest.fixture(scope="class")
    @classmethod
    def panels(cls, opened):
        found = opened.run(IMPORTS, *(cell for cell, _ in WIDGETS.values()), IMPORTED, LONG)
        expect(found.locator(".gv-picture")).to_have_count(len(WIDGETS) + 2)
        return dict(zip([*WIDGETS, "imported", "long"], found.all(), strict=True))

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

    def test_a_name_from_a_file_stays_text(self, panels):
        expect(panels["imported"].locator(".gv-heading").first).to_contain_text(NAME)
        expect(panels["imported"].locator("img")).to_have_count(0)
