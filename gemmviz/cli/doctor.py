"""`gemmviz doctor`: what this machine can do, and what to install for the rest."""

import math
import sys
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

import gemmviz as gv
from gemmviz.cli import Commands


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("doctor", help="say what this machine can do, and what the rest needs")
    parser.set_defaults(run=run)


def _explore() -> str:
    return f"{gv.load('h200').sizes['run']:,} bundled runs of the H200."


def _run_kernels() -> str:
    ones = np.ones((8, 8), "float32")
    if not (gv.gemm(ones, ones, config="tiled-8") == 8).all():
        raise ValueError("A small product came out wrong: check the driver and the CUDA packages' versions.")

    from gemmviz.gpu.driver import current_gpu, live_device

    device = live_device(current_gpu())
    return f"{device.name}, compute capability {device.capability}."


def _have_packages() -> str:
    from gemmviz.gpu.availability import require_packages
    from gemmviz.gpu.extras import fitting_extra

    if sys.platform == "darwin":
        raise ValueError("macOS has no CUDA, so no extra fits. Everything but measuring works without one.")
    fit = "The extra {} fits this machine, since {}.".format(*fitting_extra())
    try:
        require_packages()
    except ValueError as error:
        raise ValueError(f"{error} {fit}") from None
    return fit


def _read_power() -> str:
    from gemmviz.gpu.nvml import Sensor

    watts = Sensor().power()
    if math.isnan(watts):
        raise ValueError("This GPU reports no power, so sweeps will record time alone.")
    return f"the GPU draws {watts:.0f} W now."


def _compile() -> str:
    from gemmviz.compiling.toolkit import require_compiler, tool_version

    require_compiler()
    return f"CUDA {tool_version('ptxas')}."


def _build_cutlass() -> str:
    from gemmviz.compiling.toolkit import require_host_compiler, tool_version
    from gemmviz.gpu.cutlass import find_headers

    find_headers()
    require_host_compiler()
    return f"nvcc {tool_version('nvcc')}."


def _find_profiler() -> str:
    from gemmviz.gpu.counters import find_ncu

    return f"{find_ncu()}, if this user may read the GPU's counters."


def _use_dask() -> str:
    from gemmviz.gpu.extras import install_advice

    if find_spec("distributed") is None:
        raise ValueError(f"Dask is not installed: {install_advice('dask')}.")
    return "Dask is installed."


_ABILITIES: dict[str, Callable[[], str]] = {
    "Explore, predict and check kernels": _explore,
    "Compile CUDA C, and count machine code": _compile,
    "Run kernels on a GPU": _run_kernels,
    "Load the CUDA packages": _have_packages,
    "Read power": _read_power,
    "Build CUTLASS kernels": _build_cutlass,
    "Read hardware counters": _find_profiler,
    "Sweep on many GPUs": _use_dask,
}


def run(_: object) -> None:
    for ability, attempt in _ABILITIES.items():
        try:
            print(f"yes  {ability}: {attempt()}", flush=True)
        except Exception as error:  # a broken installation fails in any way, and each is a finding
            print(f"no   {ability}: {error}", flush=True)
