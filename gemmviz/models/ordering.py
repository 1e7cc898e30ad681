"""Keeps related answers in order: a warm cache never slows a product, and a batch is never faster than one.

The formulas nearly keep to both rules, but trees and calibration do not know them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gemmviz.models.cases import Cases
from gemmviz.models.records import Array, Columns, take

MOST_BATCH_LOSS = 4.4  # a batch over as many single products: the most that cuBLAS was measured to take


def in_order(cases: Cases, usually_cold: Array, estimate: Callable[[Cases], Columns]) -> Columns:
    """Bounds the seconds and joules in `draws`, from which the power limit then gives times in that order.

    The answer in the cache state that most of a family's runs had bounds the answer in the other state.
    `usually_cold` has a column for its runs of time and one for those of power, since they can differ.
    """
    unusual = cases.cold[:, None] != usually_cold
    other_state, batched = unusual.any(1), cases.batch > 1
    if not (other_state | batched).any():
        return _at_most_a_batch(cases, estimate)
    usual = replace(cases, cache=np.where(cases.cold, "warm", "cold").astype(object))
    singles = [replace(each, batch=np.ones(len(cases))) for each in (cases, usual)]
    needed = np.array([np.ones(len(cases), bool), other_state, batched, other_state & batched])
    asked = [each[rows] for each, rows in zip((cases, usual, *singles), needed, strict=True)]
    found = _at_most_a_batch(Cases.joined(*asked), estimate)
    rows = np.cumsum(needed).reshape(needed.shape) - 1
    rows[1] = np.where(other_state, rows[1], rows[0])
    rows[2] = np.where(batched, rows[2], rows[0])
    rows[3] = np.where(other_state & batched, rows[3], np.where(batched, rows[2], rows[1]))

    def bounded(own: Array, of_usual: Array) -> Array:
        held = np.where(cases.cold[:, None], np.maximum(own, of_usual), np.minimum(own, of_usual))
        of_joules = np.arange(own.shape[1]) // 2 % 2  # a draw is two of seconds, and then two of joules
        return np.where(unusual[:, of_joules], held, own)

    (own, of_usual, single, single_usual), most = found["draws"][rows], MOST_BATCH_LOSS * cases.batch[:, None]
    single, of_usual = bounded(single, single_usual), np.clip(of_usual, single_usual, single_usual * most)
    return take(found, slice(len(cases))) | {"draws": bounded(np.clip(own, single, single * most), of_usual)}


def _at_most_a_batch(cases: Cases, estimate: Callable[[Cases], Columns]) -> Columns:
    """cuBLAS is slower on some small products with few rows than on 16 of them, and the batch is believed."""
    found, small = estimate(cases), (cases.batch == 1) & (cases.m <= 8) & (cases.work <= 2**22)
    if small.any() and (rows := small & cases.has(lambda family: family.is_library)).any():
        batches = estimate(replace(cases[rows], batch=np.full(rows.sum(), 16.0)))
        found["draws"][rows] = np.minimum(found["draws"][rows], batches["draws"])
    return found
