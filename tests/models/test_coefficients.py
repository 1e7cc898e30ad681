import numpy as np
import pytest

from gemmviz.models.coefficients import fit_coefficients
from gemmviz.models.intervals import covering
from gemmviz.models.launch import tiled_bank_cycles


def test_known_coefficients_are_found_despite_outliers_and_a_new_config_gets_its_familys():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.normal(0, 1.5, (2, 600)))
    config = np.array(["x1", "x2", "y1", "y2"], object)[np.arange(600) % 4]
    family = np.array([name[0] for name in config], object)
    slope = np.array([2.0, 2.4, 0.5, 0.6])[np.arange(600) % 4]
    target = np.log(np.hypot(slope * a, 3 * b)) + rng.normal(0, 0.01, 600) + (rng.random(600) < 0.05)
    found, _ = fit_coefficients(
        lambda x: np.log(np.hypot(x["a"], x["b"])),
        {"a": {"a": a}, "b": {"b": b}},
        {},
        target,
        family,
        config,
        np.array([[1.0] * 2, [1.0] * 2, [0.2] * 2]),
    )
    asked = np.array(["x1", "x2", "y1", "y2", "x3"], object)
    sums = found.quantities({"a": {"a": 1}, "b": {"b": 1}}, np.array(list("xxyyx"), object), asked)
    assert sums["a"] == pytest.approx([2.0, 2.4, 0.5, 0.6, 2.19], rel=0.02)
    assert sums["b"] == pytest.approx(3, rel=0.02)


def test_a_margin_from_19_errors_covers_nine_new_ones_in_ten():
    errors = np.random.default_rng(0).standard_cauchy((4000, 20))
    assert np.mean([abs(row[0]) <= covering(row[1:]) for row in errors]) == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize(("pad", "ways"), [(0, 32), (1, 1), (2, 2), (4, 4)])
def test_a_column_of_a_32_wide_tile_conflicts_as_the_textbook_says(pad, ways):
    assert tiled_bank_cycles(32, pad)[1:] == (32, 32 * ways)
