"""Finds the CUDA toolkit's programs, and runs them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

MOST_SECONDS = 30
_INSTALL = 'run `pip install ".[compile]"` in gemmviz\'s folder'
_HOST_COMPILER = "install g++, or on Windows Visual Studio's Build Tools"
_ON_A_MAC = "NVIDIA has no compiler for macOS, so open this notebook on Binder or Colab, or use Numba"


class BuildError(ValueError):
    """A kernel could not be compiled."""


def child_environment() -> dict[str, str]:
    """For a Python process that must import what this one can."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [Path(__file__).parents[2], *sys.path]))}


def _path_of(name: str) -> str | None:
    """NVIDIA's wheels come first, since they match the compiler that numba-cuda uses."""
    wheels = find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/bin"))]
    folders += [*os.get_exec_path(), str(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


def find_tool(name: str) -> str:
    if (path := _path_of(name)) is None:
        # CUDA 12's wheels have no nvcc.
        advice = "install the CUDA toolkit and set CUDA_HOME" if _path_of("ptxas") else _INSTALL
        raise BuildError(f"Building this kernel needs {name}: {advice}.")
    return path


@cache
def has_compiler() -> bool:
    """Whether the `compile` extra, or one that holds it, is installed."""
    return bool(find_spec("numba_cuda") and _path_of("ptxas") and _path_of("nvdisasm"))


def require_compiler() -> None:
    if not has_compiler():
        advice = _ON_A_MAC if sys.platform == "darwin" else _INSTALL
        raise BuildError(f"This needs NVIDIA's compiler and disassembler, but no GPU: {advice}.")


@cache
def require_host_compiler() -> None:
    """nvcc needs one even for device code alone."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.cu")
        source.touch()
        run = run_tool(find_tool("nvcc"), "-E", source)
    if run.returncode:
        cause = " ".join(run.stderr.split())[:200]
        raise BuildError(f"nvcc has no C++ compiler that it can use ({cause}): {_HOST_COMPILER}.")


def run_tool(*command: str | Path) -> subprocess.CompletedProcess[str]:
    options: dict = {"env": child_environment(), "encoding": "utf-8", "errors": "replace"}
    try:
        return subprocess.run(command, capture_output=True, timeout=MOST_SECONDS, **options)
    except subprocess.TimeoutExpired:
        raise BuildError(f"Compiling took over {MOST_SECONDS} s: is a very long loop unrolled?") from None


@cache
def tool_version(name: str) -> str:
    return "".join(re.findall(r", V([\d.]+)", run_tool(find_tool(name), "--version").stdout))
