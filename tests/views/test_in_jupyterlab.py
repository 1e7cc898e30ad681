"""nbval passes a widget whose JavaScript is broken, so these move each one in a real browser."""

import re
import time

import pytest
from playwright.sync_api import expect
from views.browser import IMPORTS, PATIENCE_MS, WIDGETS, press, projector_faults, slider_handle

from gemmviz import __version__, views

COMMAND = "found = !gemmviz --version\nassert found == [gv.__version__], found"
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
UNREADABLE = """<div style="width: 2000px; height: 600px"></div><svg viewBox="0 0 2000 100">
    <text x="50" y="50">one</text><text x="55" y="50">two</text><text x="1990" y="50">three</text></svg>"""


class TestTheWidgets:
    @pytest.fixture(scope="class")
    @classmethod
    def panels(cls, opened):
        found = opened.run(IMPORTS, COMMAND, *(cell for cell, _ in WIDGETS.values()), LONG)
        expect(found.locator(".gv-picture")).to_have_count(len(WIDGETS) + 1)
        return dict(zip([*WIDGETS, "long"], found.all(), strict=True))

    def test_none_is_left_out(self):
        assert set(WIDGETS) == set(views.__all__) - {"measured"}

    @pytest.fixture(scope="class", params=["collapseLeft", "expandLeft"], ids=["wide", "narrow"])
    @classmethod
    def file_browser(cls, opened, request):
        opened.page.evaluate(f"jupyterapp.shell.{request.param}()")

    @pytest.mark.parametrize("name", WIDGETS)
    def test_it_fits_a_projector(self, panels, file_browser, name):
        assert projector_faults(panels[name]) == []

    @pytest.mark.parametrize("name", WIDGETS)
    def test_a_slider_changes_the_picture(self, panels, name):
        press(panels[name], slider_handle(panels[name], WIDGETS[name][1]), "ArrowRight")
        expect(panels[name].locator(".gv-picture svg").first).to_be_visible()
        expect(panels[name].get_by_role("alert")).to_have_count(0)

    def test_long_labels_and_the_further_bars_fit(self, panels):
        assert panels["long"].locator("[data-group]").count() == 8  # with the power limit's
        assert panels["long"].locator("svg").evaluate_all(MISPLACED_WORDS) == []

    def test_the_animation_plays(self, panels):
        picture = panels["tiling"].locator(".gv-picture")
        panels["tiling"].locator("button:has(.fa-play)").click()
        expect(picture).not_to_contain_text(re.compile(r"step [1-4] of"))
        panels["tiling"].locator("button:has(.fa-pause)").click()

    def test_full_screen_fills_the_window_and_a_slider_follows_the_pointer(self, opened, panels):
        page, panel = opened.page, panels["occupancy"]
        before = panel.bounding_box()
        panel.get_by_role("button", name="Full screen").press("Enter")
        page.wait_for_function("document.querySelector('.gv-presented')?.style.scale > 1")
        shown = panel.bounding_box()
        assert max(shown["width"] / 1280, shown["height"] / 720) == pytest.approx(1, abs=0.01)
        assert min(shown["x"], shown["y"]) > -1

        handle = slider_handle(panel, "Registers")
        track = handle.locator("xpath=ancestor::*[@class='noUi-base']").bounding_box()
        words = panel.locator(".gv-picture").text_content()
        handle.hover()
        page.mouse.down()
        page.mouse.move(target := track["x"] + 0.75 * track["width"], track["y"], steps=3)
        page.mouse.up()
        expect(panel.locator(".gv-picture")).not_to_have_text(words)
        knob = handle.bounding_box()
        assert knob["x"] + knob["width"] / 2 == pytest.approx(target, abs=4)

        cells = page.locator(".jp-Cell").count()
        for key in ("b", "Escape"):  # in the notebook, b adds a cell
            page.keyboard.press(key)
        expect(page.locator(".gv-presented")).to_have_count(0)
        assert (panel.bounding_box()["width"], page.locator(".jp-Cell").count()) == (before["width"], cells)

    def test_each_kind_of_projector_fault_is_found(self, panels):
        panel = panels["warp"]
        panel.locator(".gv-picture").evaluate("(picture, markup) => picture.innerHTML = markup", UNREADABLE)
        kinds = {re.match(r"\w+ \w+", fault)[0] for fault in projector_faults(panel)}
        assert kinds == {"too tall", "overflows sideways", "small text", "clipped text", "overlapping text"}


def test_no_question_about_news_is_asked(opened):
    opened.command("apputils:display-notifications")
    expect(opened.page.locator(".jp-Notification-Center")).to_contain_text("No notifications")
    opened.command("apputils:display-notifications")
    assert not list(opened.folder.parent.glob("settings/**/notification.jupyterlab-settings"))


def test_a_terminal_starts_among_the_notebooks_and_knows_the_command(opened):
    line = "gemmviz --version > version.partial; mv version.partial version.txt\r"
    opened.page.evaluate(
        """async line => {
            const terminal = await jupyterapp.serviceManager.terminals.startNew();
            terminal.send({type: "stdin", content: [line]});
        }""",
        line,
    )
    file, deadline = opened.folder / "version.txt", time.monotonic() + PATIENCE_MS / 1000
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert file.read_text().strip() == __version__


def test_a_student_solves_lesson_2_in_cuda_c(opened):
    page = opened.page
    opened.command("docmanager:open", path="02-tiles.ipynb")
    opened.wait_for("02-tiles.ipynb")
    front = page.locator(f"[id='{page.evaluate('jupyterapp.shell.currentWidget.id')}']")

    def run_in_a_new_cell(text):
        opened.command("notebook:insert-cell-below")
        opened.command("notebook:enter-edit-mode")
        page.keyboard.insert_text(text)
        page.keyboard.press("Control+Enter")
        return front.locator(".jp-mod-active .jp-OutputArea")

    run_in_a_new_cell("from gemmviz import course")
    page.evaluate("(book = jupyterapp.shell.currentWidget.content).activeCellIndex = book.widgets.length - 2")
    folded = front.locator("details:has(summary:has-text('CUDA C'))")
    expect(folded.locator("pre")).to_be_hidden()
    folded.locator("summary").click()
    template = folded.locator("pre").inner_text()
    expect(run_in_a_new_cell(template)).to_contain_text("Replace each ... with your own code")
    copy = "start + y < k && col < n ? B[(start + y) * n + col] : 0.0f; __syncthreads()"
    solved = template.replace("...", copy, 1).replace(
        "...;\n        }", "tile_b[i][x];\n        } __syncthreads();"
    )
    run_in_a_new_cell(solved)
    verdict = run_in_a_new_cell("course.grade(exercise_2)")
    expect(verdict).to_contain_text(
        re.compile("Solved.*Predicted for an H200.*from its machine code", re.DOTALL)
    )
