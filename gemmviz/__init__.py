"""Measure, predict and explain the runtime and energy of matrix multiplication on NVIDIA GPUs."""

import sys

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that `import gemmviz` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    from gemmviz.magic import load_ipython_extension

    load_ipython_extension(_shell)
