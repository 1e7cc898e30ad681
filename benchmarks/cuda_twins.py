"""The teaching rungs against the same kernels in CUDA C, in one race. Needs a GPU and nvcc, and a minute.

python benchmarks/cuda_twins.py    # fails if a rung takes over 1.15 times as long as its twin
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_float, c_int32, c_int64
from functools import partial
from pathlib import Path

import pandas as pd

from gemmviz.compiling.cubin import describe_binary
from gemmviz.compiling.toolkit import find_tool
from gemmviz.configs import parse_config
from gemmviz.gpu.bench import Bench
from gemmviz.gpu.build import build_all
from gemmviz.kernels.variant import packed_operands, variant_for
from gemmviz.problem import Problem

PROBLEM, LIMIT = Problem(2048, 2048, 2048), 1.15
TILED = [f"tiled-{side}-pad{pad}" for side in range(1, 33) for pad in (0, 1, 4)]
CONFIGS = [parse_config(name) for name in ("naive", "coalesced", *TILED)]


def build_twin(config, cc):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "twin.cubin")
        command = [
            find_tool("nvcc"),
            "-cubin",
            "-O3",
            "-Xptxas=-v",
            "-arch=sm_{}{}".format(*cc),
            "-o",
            output,
        ]
        command += [f"-DTILE={config.tile_m}", f"-DPAD={config.pad}", Path(__file__).with_suffix(".cu")]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return describe_binary(output.read_bytes(), config.kernel, log, 0)


def bind_twin(config, binary, operands, workspace):
    from gemmviz.gpu.driver import current_gpu, load_kernel
    from gemmviz.gpu.launch import Prepared

    p = PROBLEM
    arguments = [*map(c_int64, (operands.a, operands.b, operands.c)), *map(c_int32, (p.m, p.n, p.k))]
    arguments += [c_float(p.alpha), c_float(p.beta)]
    return Prepared(
        [load_kernel(binary, current_gpu()).bind(config.grid(p.m, p.n), config.block, 0, arguments)]
    )


def main():
    bench = Bench()
    cc = bench.device.cc
    build_all(variant_for(config, PROBLEM, packed_operands(PROBLEM), cc) for config in CONFIGS)
    with ThreadPoolExecutor() as pool:
        binaries = pool.map(partial(build_twin, cc=cc), CONFIGS)
    twins = {f"{c} in C": partial(bind_twin, c, binary) for c, binary in zip(CONFIGS, binaries, strict=True)}
    ms = 1e3 * bench.race(PROBLEM, bench.entrants(PROBLEM, CONFIGS) | twins).time
    table = pd.DataFrame({"Numba": ms[list(map(str, CONFIGS))]}).assign(C=ms[list(twins)].to_numpy())
    table["ratio"] = table.Numba / table.C
    print(f"Milliseconds for {PROBLEM}, measured on {bench.device.name}\n{table.round(3).to_string()}")
    ratio = table.ratio
    print(f"Median {ratio.median():.3f}; best {ratio.min():.3f}; worst {ratio.max():.3f} ({ratio.idxmax()}).")
    return not (ratio <= LIMIT).all()  # a wrong result has no time, and fails too


if __name__ == "__main__":
    sys.exit(main())
