"""cuBLAS on a GPU that has no runs."""

import numpy as np

from gemmviz.devices import Device
from gemmviz.models.hidden import HiddenKernels, LibraryCoefficients
from gemmviz.models.stage import Answer


def answer(kernels: HiddenKernels, gpu: Device) -> Answer[LibraryCoefficients]:
    start = kernels.START
    analytic = kernels.log_time(start)
    return Answer(start, analytic, np.zeros(len(analytic)), np.full(len(analytic), 0.4))
