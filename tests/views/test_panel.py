import sys
from xml.etree import ElementTree

import ipywidgets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from views.browser import WIDGETS
from views.reading import open_widgets

import gemmviz as gv
from gemmviz import views
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.colours import BLUE
from gemmviz.views.drawing.markup import rect, svg, text
from gemmviz.views.drawing.page import caption
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.words import quantity


def reciprocal(x):
    if x == 13:
        raise ValueError("13 is past the <limit>.")
    return caption(f"one over x is {1 / x:.2f}")


@pytest.fixture
def panel():
    return Panel(reciprocal, x=slider("x", range(101), 4))


@pytest.mark.parametrize(
    ("x", "message"),
    [(13, "13 is past the <limit>."), (0, "Drawing failed. ZeroDivisionError: division by zero")],
)
def test_an_error_replaces_the_picture_and_the_next_good_value_recovers(panel, x, message):
    panel.controls["x"].value = x
    assert panel.text == message
    panel.controls["x"].value = 2
    assert (panel.text, panel.error) == ("one over x is 0.50", None)


def test_a_hundred_moves_make_no_widget_and_no_figure(panel):
    def open_things():
        pyplot = sys.modules.get("matplotlib.pyplot")
        return len(open_widgets()), pyplot and pyplot.get_fignums()

    before = open_things()
    for x in range(1, 101):
        panel.controls["x"].value = x
    assert open_things() == before
    assert panel.text == "one over x is 0.01"


@pytest.mark.parametrize("cell", [*(cell for cell, _ in WIDGETS.values()), "gv.explore()"])
def test_closing_a_panel_closes_every_widget_that_it_made(cell):
    before = set(open_widgets())
    panel = eval(cell, {"gv": gv, "views": views})
    assert len(open_widgets()) > len(before)
    panel.close()
    panel.close()
    assert set(open_widgets()) == before


def test_closing_a_panel_closes_its_nested_widgets_and_no_other_panel(panel):
    before = set(open_widgets())
    other = Panel(lambda step: None, step=ipywidgets.IntSlider())
    other.bar.children += (ipywidgets.VBox([ipywidgets.HBox([ipywidgets.Play()])]),)
    other.close()
    assert set(open_widgets()) == before


def test_setting_several_controls_draws_once():
    drawn = []
    panel = Panel(lambda a, b: drawn.append((a, b)), a=slider("a", [1, 2], 1), b=menu("b", "xy", "x"))
    panel.set(a=2, b="y")
    assert drawn == [(1, "x"), (2, "y")]


def test_a_value_that_a_control_lacks_is_refused_with_the_choices():
    panel = Panel(lambda a, b: None, a=menu("a", [("one", 1), ("two", 2)], 1), b=ipywidgets.IntSlider(max=9))
    with pytest.raises(ValueError, match="a cannot be 3: use one of 1, 2"):
        panel.set(a=3)
    with pytest.raises(ValueError, match="b must be from 0 to 9"):
        panel.set(b=10)
    with pytest.raises(ValueError, match="no control 'c'"):
        panel.set(c=1)


@settings(derandomize=True, max_examples=50)
@given(st.text("<>&\"'/ab=;#", min_size=1))
def test_names_stay_text(name):
    root = ElementTree.fromstring(svg(9, 9, text(0, 0, name), rect(0, 0, 1, 1, BLUE, name), label=name))
    assert [element.tag for element in root.iter()] == ["svg", "text", "rect", "title"]
    assert root.get("aria-label") == root[0].text == root[1][0].text == name


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (0.00214, "s", "2.14 ms"),
        (0.0009996, "s", "1 ms"),
        (1.5e-6, "s", "1.5 µs"),
        (4321, "s", "4,320 s"),
        (0, "W", "0 W"),
        (66.9e12, "FLOP/s", "66.9 TFLOP/s"),
        (float("nan"), "J", "unknown"),
    ],
)
def test_quantities(value, unit, shown):
    assert quantity(value, unit) == shown


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.floats(1e-9, 1e15) | st.just(float("nan")), max_size=4), st.booleans())
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(values, log):
    axis = Axis.around("time", values, "s", log)
    assert all(0 <= axis.fraction(value) <= 1 for value in values if value == value)
    assert 2 <= len({axis.show(tick) for tick in axis.ticks()}) == len(axis.ticks()) <= 7
    chart = Chart(axis, axis)
    assert "nan" not in chart.draw(chart.curve(values, values, BLUE), [chart.dot(v, v, BLUE) for v in values])


def test_a_tuple_that_is_not_on_offer_is_refused_by_name():
    panel = Panel(lambda shape: "", shape=menu("Shape", [("1×2", (1, 2))], (1, 2)))
    with pytest.raises(ValueError, match="shape cannot be"):
        panel.set(shape=(3, 4, 5))
