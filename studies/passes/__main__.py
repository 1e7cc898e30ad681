"""`python -m studies.passes FILE [MODEL ...]` measures whole passes, and adds those that the file lacks.

It needs a GPU, PyTorch and Triton. Each pass is replayed from a CUDA graph until the power has settled.
"""

import math
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import gemmviz as gv
from gemmviz.transformer.architecture import read_architecture
from studies.passes import fused
from studies.passes.architectures import CONFIGS, PASSES
from studies.passes.server import Server

SETTLING, WINDOW = 0.6, 0.8  # seconds
_KEY = ["model", "tokens", "sequences", "context"]


def _replay(graph: Any, times: int) -> float:
    """The seconds of each."""
    began = time.perf_counter()
    for _ in range(times):
        graph.replay()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def measure(run: Any) -> dict[str, Any]:
    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        scores, _ = run()
    graph.replay()
    assert 0.5 < scores.float().std() < 2, "the pass has lost its numbers"
    seconds = _replay(graph, math.ceil(SETTLING / _replay(graph, 1)))
    with gv.PowerSampler() as sampler:
        seconds = _replay(graph, math.ceil(WINDOW / seconds))
    return {"time": seconds, "power": sampler.watts, "flags": sampler.flags, **sampler.trace.attrs}


def main(path: str, *names: str) -> None:
    torch.set_default_device("cuda")
    fused.verify("cuda", torch.bfloat16)
    rows = gv.load(path).to_dataframe().to_dict("records") if Path(path).exists() else []
    for name in names or CONFIGS:
        done = {tuple(row[key] for key in _KEY) for row in rows}
        server = Server(read_architecture(CONFIGS[name]))
        for sizes in (sizes for sizes in PASSES if (name, *sizes) not in done):
            try:
                row: dict = dict(zip(_KEY, (name, *sizes), strict=True)) | measure(server.pass_of(*sizes))
            except torch.OutOfMemoryError:
                print(name, sizes, "does not fit")
                continue
            print(name, sizes, f"{1e3 * row['time']:.3f} ms, {row['power']:.0f} W", flush=True)
            rows.append(row | {"software": f"PyTorch {torch.__version__}"})
        gv.save(pd.DataFrame(rows).rename_axis("pass").to_xarray(), path)
        del server
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(*sys.argv[1:])
