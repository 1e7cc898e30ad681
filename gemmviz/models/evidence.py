"""What an answer rests on, and whether any measurement has tested that kind of answer."""

import numpy as np
import xarray as xr

from gemmviz.devices import Device
from gemmviz.models.cases import Columns, with_trait
from gemmviz.models.catalogue import FITTED_CAPABILITY
from gemmviz.models.launch import is_hidden

RUNS, DATA_SHEET, CALIBRATED = "runs", "data sheet", "calibrated"
WORDS = {RUNS: "from its runs", DATA_SHEET: "from its data sheet", CALIBRATED: "calibrated by your runs"}


def tested_elsewhere(cases: Columns, gpu: Device, throttles: bool) -> np.ndarray:
    """Whether times from a data sheet were ever compared with runs of such a kernel on such a GPU.

    cuBLAS was, from Volta to Blackwell. Our kernels were on Hopper, and the tiled one on the paper's Ada
    GPU, but never on a board that its power limit holds back.
    """
    tiled = with_trait(cases, lambda family: family.has_square_tile)
    ours = (gpu.cc == FITTED_CAPABILITY) | (tiled & (gpu.cc == (8, 9)))
    return np.asarray(is_hidden(cases) | (ours & ~cases["cold"] & (not throttles)))


def in_words(prediction: xr.Dataset) -> str:
    """For one case, such as "from its data sheet; power is untested"."""
    untested = [
        target
        for target in ("time", "power")
        if not prediction[f"{target}_tested"].item() and np.isfinite(prediction[target].item())
    ]
    caveat = (
        f"; {' and '.join(untested)} {'is' if len(untested) == 1 else 'are'} untested" if untested else ""
    )
    quantising = "; with converting A to FP8" if prediction.get("quantising_time", 0) > 0 else ""
    return WORDS[prediction.basis.item()] + quantising + caveat
