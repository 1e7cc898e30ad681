import math

from hypothesis import given, settings
from hypothesis import strategies as st

from gemmviz.analysis.spread import used_columns, used_rows

SIDES = st.integers(1, 300_000)


@settings(derandomize=True, deadline=None)
@given(SIDES, st.sampled_from([64, 128, 192]), st.sampled_from([8, 16, 64]))
def test_the_used_rows_fit_a_tile_and_cover_the_matrix(m, tile_m, unit):
    down = math.ceil(m / tile_m)
    rows = used_rows(m, down, unit)
    assert rows <= tile_m and down * rows >= m and (down == 1 or rows % unit == 0)


@settings(derandomize=True, deadline=None)
@given(
    SIDES,
    st.sampled_from([64, 128]),
    st.integers(1, 40),
    st.sampled_from([1, 2]),
    st.integers(1, 144),
    st.sampled_from([8, 16]),
)
def test_narrower_tiles_never_add_a_wave(n, tile_n, down, split, sms, unit):
    def waves(columns):
        return math.ceil(math.ceil(n / columns) * down * split / sms)

    columns = used_columns(n, tile_n, down * split, split, sms, unit)
    assert unit <= columns <= tile_n and columns % unit == 0 and waves(columns) == waves(tile_n)


def test_96_wide_tiles_become_128_narrower_ones_on_132_sms():
    assert used_columns(12288, 128, 1, 1, 132, 8) == 96
