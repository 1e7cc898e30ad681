"""One parser reads every spelling of a shape, for every command."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.shapes import parse_shape, parse_shapes

TYPED = ["33x17x40", "33X17X40", "33×17×40", " 33 x 17 x 40 ", "(33, 17, 40)", "033x17.0x40.00", "33*17*40"]


@pytest.mark.parametrize(
    "shape", [*TYPED, "33,17,40", (33, 17, 40), [33.0, "17", np.int32(40)], np.array([33, 17, 40])], ids=repr
)
def test_every_spelling_is_the_same_shape(shape):
    assert parse_shape(shape) == (33, 17, 40)


@pytest.mark.parametrize("shape", [64, "64", [64], np.int64(64), "(64)"], ids=repr)
def test_one_size_is_a_cube(shape):
    assert parse_shape(shape) == (64, 64, 64)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ("8,16 32", [(8, 8, 8), (16, 16, 16), (32, 32, 32)]),
        ("8, 1 x 2 x 3,(4, 5, 6)", [(8, 8, 8), (1, 2, 3), (4, 5, 6)]),
        ((1, 2, 3), [(1, 2, 3)]),
        ([1, 2, 3], [(1, 1, 1), (2, 2, 2), (3, 3, 3)]),
        ([8, (1, 2, 3), "4x5x6"], [(8, 8, 8), (1, 2, 3), (4, 5, 6)]),
        (8, [(8, 8, 8)]),
    ],
)
def test_a_list_is_split_between_its_shapes(shapes, expected):
    assert parse_shapes(shapes) == expected


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("8x8", "MxNxK"),
        (None, "MxNxK"),
        ("8x0x8", "n must be a whole number"),
        ("8x8x-8", "k must be a whole number"),
        ("1.000", "m must be a whole number"),
        ((8, 8.5, 8), "n must be a whole number"),
        ("", "m must be a whole number"),
        ((8, 10**400, 8), "n has more than 300 digits"),
        ((8, 8, -(10**400)), "k has more than 300 digits"),
    ],
)
def test_a_bad_shape_names_the_cause(shape, cause):
    with pytest.raises(ValueError, match=cause):
        parse_shape(shape)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.integers(1, 2**40)] * 3), min_size=1, max_size=4),
    st.sampled_from(["x", "X", "×", " x "]),
    st.sampled_from([",", " ", ", "]),
)
def test_written_shapes_read_back(shapes, times, between):
    assert parse_shapes(between.join(times.join(map(str, shape)) for shape in shapes)) == shapes


@pytest.mark.parametrize("text", TYPED)
def test_every_command_takes_every_spelling(text, tmp_path, monkeypatch, capsys):
    from gemmviz.cli import _marking, bench, build_parser, model
    from gemmviz.sweeps import sweep

    def parsed(*words):
        return build_parser().parse_args(words)

    (tmp_path / "times.csv").write_text("tile,time_ms\n16,2\n")
    paths = [str(tmp_path / name) for name in ("times.csv", "runs.nc")]
    assert main(["import", *paths, "--gpu", "T4", "--shape", text]) == 0
    monkeypatch.setattr(sweep, "run_cases", lambda cases, *_, **__: cases)
    problems = [
        gv.load(paths[1]).isel(run=0),
        gv.sweep(text, "naive", "unused.nc")[0].problem,
        *bench._problems(parsed("bench", "--shapes", text), "float32"),
    ]
    assert [(p.m, p.n, p.k) for p in problems] == [(33, 17, 40)] * 3
    assert _marking._assignment(parsed("check", ".", "--shape", text), {}).shape == [33, 17, 40]
    assert model._query(parsed("predict", "--shapes", text), ())[0] == {"m": [33], "n": [17], "k": [40]}
