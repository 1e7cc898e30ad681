"""What an answer rests on, whether that kind of answer was ever tested, and what doubt that adds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmviz.devices import Device
from gemmviz.models.cases import Cases
from gemmviz.models.records import Array, look_up

RUNS, DATA_SHEET, CALIBRATED = "runs", "data sheet", "calibrated"
WORDS = {RUNS: "from its runs", DATA_SHEET: "from its data sheet", CALIBRATED: "calibrated by your runs"}
HOPPER = (9, 0)  # whose runs give other GPUs their registers and coefficients

# Margins in logs. Only the first was set by runs of another GPU, and the rest are judgements.
SAME_CHIP_MARGIN = 0.08
OTHER_CHIP_MARGIN = 0.35
POWER_MARGINS = (0.1, 0.35)  # on the same chip, and on another
GUESSED_FIGURE_MARGIN = 0.4
GUESSED_PEAK_MARGIN = 0.75  # the tensor cores of one chip's cards differ by a factor of two
CHANGE_MARGIN = 0.25  # of the log of a changed figure's effect
POWER_NOISE = 0.02  # a board holds its limit only roughly


def _guessed_peak(cases: Cases, gpu: Device) -> Array:
    return cases.tensor & np.isnan(look_up(cases.dtype, gpu.peak_flops))


def time_margin(cases: Cases, gpu: Device, fitted_to: Device | None) -> Array:
    """What it adds that the fit is of another GPU. That of all GPUs allows for a new one's usual shapes."""
    hopper_alone = ~cases.hidden | (cases.tensor & ((cases.alignment < 16) | (cases.batch > 1)))
    of_chip = hopper_alone * OTHER_CHIP_MARGIN if gpu.cc != HOPPER else SAME_CHIP_MARGIN * bool(fitted_to)
    return np.hypot(of_chip, figures_margin(cases, gpu))


def figures_margin(cases: Cases, gpu: Device) -> Array:
    of_peak = GUESSED_PEAK_MARGIN * _guessed_peak(cases, gpu)
    return np.hypot(GUESSED_FIGURE_MARGIN * _guessed_rates(gpu), of_peak)


def _guessed_rates(gpu: Device) -> bool:
    return bool(np.isnan(gpu.clock * gpu.bandwidth))


def power_margin(gpu: Device, fitted_to: Device | None) -> float:
    return 0 if gpu == fitted_to else POWER_MARGINS[gpu.cc != (fitted_to.cc if fitted_to else HOPPER)]


def tested_elsewhere(cases: Cases, gpu: Device) -> Array:
    """Whether times from a data sheet were ever compared with runs of such a kernel on such a GPU.

    cuBLAS was, from Volta to Blackwell. Our kernels were on Hopper, and the tiled one on three generations.
    """
    tiled = cases.has(lambda family: family.has_square_tile) & (gpu.capability in ("7.5", "8.6", "8.9"))
    ours = ((gpu.cc == HOPPER) | tiled) & (~cases.cold | cases.has(lambda family: family.is_fast_rung))
    return np.asarray((cases.hidden | ours) & ~(_guessed_peak(cases, gpu) | _guessed_rates(gpu)))


def in_words(prediction: Mapping[Any, Any]) -> str:
    """For one case, such as "from its data sheet; power is untested"."""
    targets = [name for name in ("time", "power") if np.isfinite(prediction[name])]
    untested = [name for name in targets if not prediction[f"{name}_tested"]]
    caveat = f"; {' and '.join(untested)} {'are' if untested[1:] else 'is'} untested" if untested else ""
    too_large = "" if prediction["fits_in_memory"] else "; the matrices do not fit its memory"
    return WORDS[np.asarray(prediction["basis"]).item()] + caveat + too_large
