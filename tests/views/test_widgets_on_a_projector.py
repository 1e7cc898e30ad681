"""The lessons' widgets in a 1280x720 JupyterLab, at the ends of their controls."""

from itertools import cycle, product

import pytest
from playwright.sync_api import expect
from views.browser import IMPORTS, press, projector_faults, slider_handle

from gemmviz import views

pytestmark = pytest.mark.usefixtures("opened")

STARVED = ["tiled-16", *(f"tiled-16-unused{size}" for size in (34000, 52000, 100000, 200000))]
CALLS = {
    "launch": "views.launch()",
    "warp": "views.warp()",
    "tiling": "views.tiling()",
    "banks": "views.banks()",
    "occupancy": "views.occupancy('H200', threads=256, registers=32, shared_bytes=2048)",
    "starved": f"views.compare({STARVED})",
    "ladder": "views.compare(['tiled-32', 'register', 'pipelined', 'cublas', 'mma', 'wgmma'], size=4096)",
    "roofline": "views.roofline(shape=(2048, 2048, 2048), config='tiled-32')",
    "waves": "views.waves(config='pipelined', n=2816)",
    "pareto": "views.pareto(shape=(2048, 2048, 2048))",
    "power_trace": "views.power_trace()",
    "two ladders": "views.compare(['tiled-32', 'register', 'pipelined', 'cublas', 'mma', 'wgmma'], gpu='T4')",
    "two rooflines": "views.roofline(gpu='RTX 4070')",
    "two staircases": "views.waves(gpu='T4')",
}


@pytest.fixture(scope="module")
def panels(opened):
    found = opened.run("\n".join([IMPORTS, *(f"display({call})" for call in CALLS.values())]))
    expect(found.locator(".gv-picture")).to_have_count(len(CALLS))
    return dict(zip(CALLS, found.all(), strict=True))


def pictures_at_the_ends(panel):
    for ends in product((0, -1), repeat=2):
        for control, end in zip(panel.controls.values(), cycle(ends)):
            if hasattr(control, "options"):
                control.index = end % len(control.options)
            else:
                control.value = (control.min, control.max)[end]
        yield repr(panel), panel.picture.markup


@pytest.mark.parametrize("name", CALLS)
def test_it_fits(panels, name):
    assert projector_faults(panels[name]) == []
    # Drawing here saves a trip to the kernel for each position.
    for position, markup in pictures_at_the_ends(eval(CALLS[name], {"views": views})):
        panels[name].locator(".gv-picture").evaluate(
            "(picture, markup) => picture.innerHTML = markup", markup
        )
        assert projector_faults(panels[name]) == [], position


@pytest.mark.parametrize(
    ("name", "menu", "choice", "slider", "last"),
    [
        ("waves", "Config", "tiled-32", "n", "n = 1537 took"),
        ("waves", "Config", "pipelined", "n", "n = 6152 took"),
        ("roofline", "Config", "naive", "Shape", "4096×4096×4096"),
        ("pareto", "Precision", "float16", "Shape", "4096×4096×4096"),
    ],
)
def test_a_slider_has_the_range_of_the_menus_choice(panels, name, menu, choice, slider, last):
    panel, twin = panels[name], eval(CALLS[name], {"views": views})
    leader, follower = list(twin.controls.values())[:2]
    leader.label = choice
    panel.get_by_label(menu).select_option(label=choice)
    expect(slider_handle(panel, slider)).to_have_attribute("aria-valuemax", f"{len(follower.options) - 1}.0")
    for key in ("Home", "End"):
        press(panel, slider_handle(panel, slider), key)
    expect(panel.locator(".gv-picture")).to_contain_text(last)


@pytest.mark.parametrize(
    ("name", "leader", "follower", "beyond"),
    [("launch", "Block shape", "Thread", "Thread 64 of"), ("tiling", "m = n = k", "Step", "step 69 of 225")],
)
def test_a_slider_passes_its_old_end_when_another_makes_room(panels, name, leader, follower, beyond):
    for label, key in ((follower, "End"), (leader, "End"), (follower, "ArrowRight")):
        press(panels[name], slider_handle(panels[name], label), key)
    expect(panels[name].locator(".gv-picture")).to_contain_text(beyond)
