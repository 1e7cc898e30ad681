import numpy as np
import pytest
from checker.by_hand import bank_turns

from gemmviz.analysis.wavefronts import (
    EXTRA_LINE_ON_HIT,
    EXTRA_LINE_ON_MISS,
    IDLE,
    global_wavefronts,
    lines,
    sectors,
    shared_wavefronts,
)

LANE = np.arange(32)


@pytest.mark.parametrize(
    "addresses, in_lines, in_sectors",
    [
        (4 * LANE, 1, 4),
        (4 * LANE + 4, 2, 5),  # the last lane is in the next line
        (0 * LANE, 1, 1),
        (8192 * LANE, 32, 32),
        (LANE // 16 * 8192 + LANE % 16 * 4, 2, 4),
        (np.where(LANE < 9, 4 * LANE, IDLE), 1, 2),
        (np.full(32, IDLE), 0, 0),
    ],
)
def test_lines_and_sectors(addresses, in_lines, in_sectors):
    assert (lines(addresses), sectors(addresses)) == (in_lines, in_sectors)


@pytest.mark.parametrize(
    "addresses, width, expected",
    [
        (4 * LANE, 4, 1),
        (0 * LANE, 4, 1),  # a broadcast
        (8 * LANE, 4, 2),
        (128 * LANE, 4, 32),  # a column of a 32×32 tile
        (132 * LANE, 4, 1),  # and of a padded one
        (np.where(LANE < 5, 128 * LANE, IDLE), 4, 5),
        (np.full(32, IDLE), 4, 0),
        (8 * LANE, 8, 2),
        (8 * (LANE // 2), 8, 1),
        (16 * LANE, 16, 4),
        (0 * LANE, 16, 2),
        (64 * (LANE // 16), 16, 2),  # tiled-16 reads two rows of A's tile
        (32 * (LANE % 16), 16, 8),  # in each quarter, two lanes meet in a bank
    ],
)
def test_shared_wavefronts(addresses, width, expected):
    assert shared_wavefronts(addresses, width) == expected


def test_global_rows_take_turns_if_they_share_a_bank_and_else_cost_a_little_more():
    assert global_wavefronts(4 * LANE, 1.0) == 1
    assert global_wavefronts(8192 * LANE, 0.0) == 32
    apart = global_wavefronts(np.tile(8196 * LANE, (2, 1)), np.array([0.0, 1.0]))
    assert apart == pytest.approx([1 + 31 * EXTRA_LINE_ON_HIT, 1 + 31 * EXTRA_LINE_ON_MISS])


def test_many_requests_at_once_agree_with_the_checkers_bank_rule():
    addresses = 4 * np.random.default_rng(0).integers(0, 300, (5, 10, 32))
    turns = bank_turns(np.repeat(np.arange(50), 32), addresses.ravel())
    assert (shared_wavefronts(addresses) == turns.reshape(5, 10)).all()


def test_a_wide_global_request_takes_each_of_its_parts_even_at_one_address():
    assert [global_wavefronts(0 * LANE, 0.0, width) for width in (4, 8, 16)] == [1, 2, 4]
