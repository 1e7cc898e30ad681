"""Builds CUTLASS kernels with nvcc, from the headers in NVIDIA's wheel."""

import re
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gemmviz.compiling.cubin import Binary, describe_binary
from gemmviz.compiling.toolkit import BuildError, find_tool, require_host_compiler, tool_version
from gemmviz.dtypes import DTYPES
from gemmviz.gpu.extras import install_advice
from gemmviz.kernels.variant import Variant

SOURCE = Path(__file__).with_name("cutlass_gemm.cu")
_OPTIONS = ("-cubin", "-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr", "-Xptxas=-v")


def find_headers() -> Path:
    package = find_spec("cutlass_library")
    if package is None or package.origin is None:
        raise BuildError(f"CUTLASS is not installed: {install_advice('cutlass')}.")
    return Path(package.origin).parent / "source" / "include"


@cache
def toolchain() -> str:
    """Everything but the variant that decides what is built."""
    return tool_version("nvcc") + (find_headers() / "cutlass" / "version.h").read_text() + SOURCE.read_text()


def build_cutlass(variant: Variant) -> Binary:
    require_host_compiler()
    config = variant.config
    half = DTYPES[config.usual_dtype].tensor_cores
    orders = {"n": "Rows", "t": "Columns"}
    sizes = ("tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "stages")
    macros = {size.upper(): getattr(config, size) for size in sizes} | {
        "HALF": int(half),
        "LAYOUT_A": orders[variant.layout[0]],
        "LAYOUT_B": orders[variant.layout[1]],
        # Sm50 selects CUTLASS's double buffering through registers, and Sm80 its asynchronous pipeline.
        "ARCH": "Sm80" if half or config.stages > 2 else "Sm50",
    }
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "gemm.cubin"
        command = [find_tool("nvcc"), *_OPTIONS, "-arch=sm_{}{}".format(*variant.cc), f"-I{find_headers()}"]
        command += ["-o", str(output), str(SOURCE), *(f"-D{name}={value}" for name, value in macros.items())]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            cause = re.findall(r"(?:error|fatal)\s*:\s*(.*)", run.stderr) or [run.stderr.strip()[-300:]]
            raise BuildError(f"CUTLASS cannot build {config} ({cause[0]}): try another block or warp tile.")
        cubin = output.read_bytes()
    entry = re.findall(r"entry function '(_ZN7cutlass\w+)'", run.stderr)[0]
    return describe_binary(cubin, entry, run.stderr, built_facts(cubin)["shared_bytes"])


def built_facts(cubin: bytes) -> dict[str, int]:
    """The sizes that the built kernel has, as its own types report them."""
    name = re.findall(rb"_Z5factsIJ((?:Li\d+E)+)", cubin)[0]
    values = map(int, re.findall(rb"\d+", name))
    return dict(zip(("shared_bytes", "threads", "tile_m", "tile_n", "tile_k"), values, strict=True))
