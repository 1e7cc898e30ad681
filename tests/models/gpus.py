"""The GPUs for tests that draw random products on each."""

import pytest

from gemmviz.devices import DEVICES

# `make test` takes one that rests on runs and two on their data sheets, and `make validate` the others.
_QUICK = {"H200 SXM", "T4", "RTX 4070"}
EACH_GPU = [name if name in _QUICK else pytest.param(name, marks=pytest.mark.validation) for name in DEVICES]
