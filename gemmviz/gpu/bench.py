"""Speed as a share of cuBLAS's. Nothing here imports CUDA until a GPU is known to be there."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gemmviz.configs import Config, parse_config
from gemmviz.dtypes import DTYPES
from gemmviz.gpu.availability import require_gpu
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape

if TYPE_CHECKING:
    from gemmviz.checker.launch import Sides
    from gemmviz.gpu.trial import Bind

ROUNDS = 9
GRAPH_SECONDS = 2e-3
LADDERS = {
    "float32": (
        "naive",
        "coalesced",
        "tiled-32",
        "register",
        "pipelined",
        "bf16x6",
        "cutlass",
        "cutlass-128x256x8-64x64-s4",
    ),
    "float16": ("mma", "wgmma", "cutlass-128x256x64-64x64-s3-f16"),
}
SUITE = (
    *((side,) * 3 for side in (1024, 2048, 4096, 8192, 3000)),
    (4097, 4095, 4099),
    (128256, 2048, 512),
    (2048, 11008, 4096),
    (64, 4096, 4096),
    (512, 512, 16384),
)


def suite(dtype: str) -> list[Problem]:
    if not DTYPES[dtype].tensor_cores:
        return [Problem(m, n, k) for m, n, k in SUITE]
    problems = [Problem(m, n, k, dtype, "nt") for m, n, k in SUITE]
    return [problem for problem in problems if problem.row_bytes("a") % 16 == 0]


class Bench:
    """Races kernels against cuBLAS on this process's GPU."""

    def __init__(self) -> None:
        require_gpu()
        import cupy as cp

        from gemmviz.gpu import driver, nvml, workload

        index = driver.current_gpu()
        self.device, self.sensor = driver.live_device(index), nvml.Sensor(nvml.gpu_uuid(index))
        self.pools, self.stream = workload.Pools(), cp.cuda.Stream(non_blocking=True)

    def entrants(self, problem: Problem, names: Iterable[str | Config]) -> dict[str, Bind]:
        """Each config as a function from operands to a launch."""
        from gemmviz.gpu.launch import prepare

        return {config.name: partial(prepare, problem, config) for config in map(parse_config, names)}

    def race(
        self, problem: Problem, entrants: Mapping[str, Bind], power: bool = False, cache: str = "warm"
    ) -> pd.DataFrame:
        """Verifies each entrant, then times them and cuBLAS in turn, in a new random order each round."""
        from gemmviz.gpu.power import sustained_power
        from gemmviz.gpu.timing import LONG_LAUNCH, SteadyLoad, replay
        from gemmviz.gpu.trial import run_trial

        rows: dict[str, dict[str, object]] = {}
        graphs, trials = {}, []  # a trial must live as long as its graph
        with self.stream:
            for name, bind in {**entrants, **self.entrants(problem, ["cublas"])}.items():
                try:
                    trials.append(run_trial(self.pools, problem, cache, bind, GRAPH_SECONDS))
                except ValueError as error:
                    rows[name] = {"note": str(error)}
                    continue
                rows[name] = {"note": "" if trials[-1].graph else "Wrong result."}
                if trials[-1].graph:
                    graphs[name] = trials[-1].graph
            if "cublas" not in graphs:
                raise ValueError(
                    f"cuBLAS failed on {problem}, so there is no baseline: {rows['cublas']['note']}"
                )

            rounds, generator = [], np.random.default_rng(0)
            for done in range(ROUNDS):  # the slowest rungs are steady, and one round is enough for them
                names = [
                    name for name, graph in graphs.items() if not done or graph.seconds < 4 * LONG_LAUNCH
                ]
                order = generator.permutation(sorted({*names, "cublas"})).tolist()
                rounds.append(dict(zip(order, replay([graphs[name] for name in order]), strict=True)))
            times = pd.DataFrame(rounds)
            for name, graph in graphs.items():
                ratios, seconds = times["cublas"] / times[name], times[name].median()
                low, ratio, high = ratios.quantile([0.25, 0.5, 0.75])
                rows[name] |= {"time": seconds, "tflops": problem.flops / seconds / 1e12, "ratio": ratio}
                rows[name]["spread"] = high - low if ratios.count() > 1 else np.nan
                if power and not graph.before:  # a steady load has no room for flushes
                    reading = sustained_power(self.sensor, SteadyLoad(graph))
                    rows[name]["energy"] = float(reading["power"]) * float(reading["power_time"])
        columns = ["time", "tflops", "ratio", "spread", "energy", "note"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="config"), columns)


def measure_kernel(
    kernel: object,
    shape: tuple[int, int, int],
    grid: Sides,
    block: Sides,
    *,
    layout: str = "nn",
    shared_bytes: int | None = None,
    **scalars: float,
) -> pd.DataFrame:
    """Races your kernel against the FP32 ladder and cuBLAS. Needs a GPU. Run `gemmviz.check` on it first.

    Parameters
    ----------
    kernel
        A `@cuda.jit` function that takes A, B and C.
    shape
        (m, n, k), or one size for a cube.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.
    layout
        "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
    shared_bytes
        The size of `cuda.shared.array(0, ...)`, which is 48 KiB if it is not given.
    **scalars
        The kernel's other numbers, by name, such as `tile=16`.

    Examples
    --------
    >>> from gemmviz.gpu.bench import measure_kernel
    >>> from numba import cuda, float32
    >>> @cuda.jit
    ... def mine(A, B, C):
    ...     col, row = cuda.grid(2)
    ...     total = float32(0)
    ...     for i in range(A.shape[1]):
    ...         total += A[row, i] * B[i, col]
    ...     C[row, col] = total
    >>> table = measure_kernel(mine, 1024, grid=(32, 128), block=(32, 8))
    >>> bool(table.time["yours"] > table.time["cublas"])
    True
    """
    from gemmviz.gpu.own import launched, own_kernel

    problem = Problem(*parse_shape(shape), layout=layout)
    sizes = problem.m, problem.n, problem.k
    own = launched(own_kernel("yours", kernel), sizes, grid, block, shared_bytes, scalars)
    bench = Bench()
    ladder = [config for config in map(parse_config, LADDERS["float32"]) if config.family.in_numba]
    return bench.race(problem, bench.entrants(problem, [own, *ladder]), power=True)
