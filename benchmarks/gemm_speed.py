"""Races `gemmviz.gemm` against cuBLAS and PyTorch on fresh shapes: the table in docs/gemm.md.

    python benchmarks/gemm_speed.py SEED [--count 24] [--kinds KIND ...] [--csv FILE]

It needs a GPU and PyTorch. No shape is in a bundled study, and the layers are of other models than theirs.
"""

import argparse
import math
import time
from functools import partial
from itertools import cycle, islice

import cupy as cp
import numpy as np
import pandas as pd
import torch

import gemmviz as gv
from gemmviz.gpu.bench import ROUNDS, Bench
from gemmviz.gpu.build import build_all
from gemmviz.gpu.launch import Prepared
from gemmviz.gpu.trial import COLD_FOOTPRINT
from gemmviz.kernels.variant import packed_operands, variants_of_launch
from gemmviz.matmul.choice import choose_config
from studies.calls import draw

# As studies.layers.MODELS.
OTHER_MODELS = {
    "GPT-2 XL": (1600, 1600, 1600, 6400, 6400, 50257),
    "Qwen2.5 1.5B": (1536, 1536, 256, 17920, 8960, 151936),
    "Phi-3 mini": (3072, 3072, 3072, 16384, 8192, 32064),
    "Llama 2 7B": (4096, 4096, 4096, 22016, 11008, 32000),
    "Gemma 2 9B": (3584, 4096, 2048, 28672, 14336, 256000),
    "Qwen2.5 14B": (5120, 5120, 1024, 27648, 13824, 152064),
}
KINDS = ("skinny", "middling", "large", "odd", "fp8", "attention", "fp32", "fp32 any", "fp32 large")
MORE_SHAPES = {"skinny": 4}  # whose ratios differ most, and which take the least time
WITH_ENERGY = "fp32 large"
LOOP_SECONDS = 0.02


def fresh_problems(seed, count, kinds):
    runs = gv.model_for("H200 SXM").runs
    seen = set(zip(*(runs[size].values.tolist() for size in ("m", "n", "k", "batch")), strict=True))
    for kind in kinds:
        unseen = (p for p in draw(kind, seed, OTHER_MODELS) if (p.m, p.n, p.k, p.batch) not in seen)
        yield from ((kind, problem) for problem in islice(unseen, count * MORE_SHAPES.get(kind, 1)))


def tensor_at(address, problem, dtype, stored, letter):
    dtype = getattr(torch, dtype)
    size = problem.batch * math.prod(stored) * dtype.itemsize
    memory = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(address, size, None), 0)
    tensor = torch.from_dlpack(cp.ndarray(size, "uint8", memory)).view(dtype)
    tensor = tensor.view(problem.batch, *stored).squeeze(0)
    return tensor.mT if letter == "t" else tensor


def on_tensors(multiply, problem, operands, workspace):
    a = tensor_at(operands.a, problem, problem.dtype, problem.stored_a, problem.layout[0])
    b = tensor_at(operands.b, problem, problem.dtype, problem.stored_b, problem.layout[1])
    c = tensor_at(operands.c, problem, problem.element.result, (problem.m, problem.n), "n")
    return Prepared([lambda stream: multiply(a, b, c)])


def race(bench, problem, power):
    """PyTorch may add the parts of a split k in 16 bits, unless that makes its result wrong."""
    one, allowed = torch.ones((), device="cuda"), torch.backends.cuda.matmul

    def by_torch(a, b, c):
        if a.itemsize == 1:
            torch._scaled_mm(a, b, one, one, out_dtype=c.dtype, out=c)
        else:
            torch.matmul(a, b, out=c)

    entrants = {
        "gemm": partial(on_tensors, gv.gemm, problem),
        "torch": partial(on_tensors, by_torch, problem),
    }
    for allow in (True, False):
        allowed.allow_fp16_reduced_precision_reduction = allowed.allow_bf16_reduced_precision_reduction = (
            allow
        )
        table = bench.race(problem, entrants, power, cache="cold")
        if not table.note.any():
            return table
    raise SystemExit(f"{problem}: {table.note.to_dict()}")


def whole_calls(side, l2_bytes):
    """The seconds of a call in a Python loop, which takes turns among more matrices than the L2 holds."""
    sets = math.ceil(COLD_FOOTPRINT * l2_bytes / (4 * side**2))
    pairs = [tuple(torch.randn(side, side, device="cuda").half() for _ in "ab") for _ in range(sets)]
    a, b = pairs[0]
    torch.testing.assert_close(gv.gemm(a, b).double(), a.double() @ b.double(), rtol=2e-3, atol=2e-2)

    def loop(multiply, calls):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for a, b in islice(cycle(pairs), calls):
            multiply(a, b)
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls

    entrants = {"gemm": gv.gemm, "torch": torch.matmul}
    calls = math.ceil(LOOP_SECONDS / min(loop(each, 50) for each in [*entrants.values()] * 2))
    orders = np.random.default_rng(0).permuted([list(entrants)] * 3 * ROUNDS, axis=1).tolist()
    return pd.DataFrame([{name: loop(entrants[name], calls) for name in order} for order in orders])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, help="0 is the studies' own")
    parser.add_argument("--count", type=int, default=24, help="shapes of each kind")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--csv", help="a file for each shape's result")
    arguments, bench, rows = parser.parse_args(), Bench(), []
    device, problems = bench.device, list(fresh_problems(arguments.seed, arguments.count, arguments.kinds))
    chosen = {problem: choose_config(problem, device) for _, problem in problems}
    build_all(
        variant
        for problem, config in chosen.items()
        for variant in variants_of_launch(config, problem, packed_operands(problem), device.cc)
    )
    print(f"Measured on {device.name}, driver {bench.sensor.driver}, with PyTorch {torch.__version__}.")
    for side in (1024, 4096):
        times = whole_calls(side, device.l2_bytes)
        ours, theirs = 1e6 * times[["gemm", "torch"]].median()
        ratio = (times.torch / times.gemm).median()
        print(f"A whole call at {side}³: {ours:.1f} µs, and PyTorch's {theirs:.1f}: {ratio:.3f}", flush=True)
    with bench.stream, torch.cuda.stream(torch.cuda.ExternalStream(bench.stream.ptr)):
        for kind, problem in problems:
            table = race(bench, problem, power=kind == WITH_ENERGY)
            energy = table.energy["gemm"] / table.energy["cublas"]
            ratio = table.ratio["gemm"] / table.ratio[["cublas", "torch"]].max()
            rows.append(
                {
                    "kind": kind,
                    **vars(problem),
                    "config": chosen[problem],
                    **table.time,
                    "ratio": ratio,
                    "energy": energy,
                }
            )
            if arguments.csv:
                pd.DataFrame(rows).to_csv(arguments.csv, index=False)
    ratios = pd.DataFrame(rows).set_index("kind").ratio
    summary = {"geometric mean": lambda each: np.exp(np.log(each).mean()), "worst": "min", "best": "max"}
    print(ratios.groupby("kind", sort=False).agg(**summary).round(3))
    energy = np.exp(np.log(pd.DataFrame(rows).energy.dropna()).mean())
    print(f"The energy of {WITH_ENERGY}, as a share of cuBLAS's: {energy:.3f}")


if __name__ == "__main__":
    main()
