"""Finds the CUDA toolkit's programs, and sets up the processes that run them."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gemmviz.gpu.cubin import BuildError
from gemmviz.gpu.extras import fitting_extra, install_advice


def child_environment() -> dict[str, str]:
    """For a Python process that must import what this one can."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])}


def find_tool(name: str) -> str:
    """NVIDIA's wheels come first, since they match the compiler that numba-cuda uses."""
    wheels = find_spec("nvidia")
    folders = [
        *(
            str(folder)
            for root in (wheels and wheels.submodule_search_locations) or []
            for folder in sorted(Path(root).glob("*/bin"))
        ),
        *os.get_exec_path(),
        str(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")),
    ]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        advice = "install the CUDA toolkit and set CUDA_HOME"
        if name != "nvcc" or fitting_extra()[0] == "cu13":  # CUDA 12's wheels have no nvcc
            advice = f"{install_advice()}, or {advice}"
        raise BuildError(f"Building this kernel needs {name}: {advice}.")
    return path


@cache
def tool_version(name: str) -> str:
    banner = subprocess.run([find_tool(name), "--version"], capture_output=True, text=True).stdout
    return "".join(re.findall(r", V([\d.]+)", banner))
