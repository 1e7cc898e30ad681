"""The GPUs for tests that draw random products on each."""

import pytest

from gemmviz.devices import DEVICES

_FIRST_OF_ITS_KIND = {gpu.capability: name for name, gpu in reversed(DEVICES.items())}
# `make test` takes a GPU of each compute capability and the bundled ones, and `make validate` the others.
_QUICK = {*_FIRST_OF_ITS_KIND.values(), "H100 SXM", "H200 SXM"}
EACH_GPU = [name if name in _QUICK else pytest.param(name, marks=pytest.mark.validation) for name in DEVICES]
