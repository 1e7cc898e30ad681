"""Times reading, saving and loading, and fails if a limit is passed. Needs no GPU, and Linux or macOS.

python benchmarks/data_speed.py [read | storage]
"""

import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import xarray as xr

import gemmviz as gv

ROWS, MOST_SECONDS, MOST_BYTES = 1_000_000, 30, 2e9
MOST_GROWTH = 12  # for ten times the rows
CUTLASS = (
    "Problem,Provider,OperationKind,Operation,Disposition,Status,gemm_kind,m,n,k,A,B,C,alpha,beta,"
    "split_k_slices,batch_count,op_class,accum,cta_m,cta_n,cta_k,stages,warps_m,warps_n,warps_k,inst_m,inst_n,"
    "inst_k,min_cc,max_cc,Bytes,Flops,Runtime,GB/s,GFLOPs",
    "{row},CUTLASS,gemm,cutlass_simt_sgemm_128x128_8x2_nn_align1,passed,success,universal,{m},{n},{k},"
    "f32:column,f32:column,f32:column,1,0,1,1,simt,f32,128,128,8,2,4,2,1,1,1,1,50,1024,{m}{n},{m}{n}{k},"
    "{time:.6g},{power:.6g},{power:.6g}",
)
TUNED = dict.fromkeys("MWG NWG KWG MDIMC NDIMC MDIMA NDIMB KWI VWM VWN SA SB PRECISION".split(), 32)
# Each format's header, the pattern of a row, and its decimal mark.
FORMATS = {
    "typed table": ("m,n,k,tile,time_ms,power", "{m},{n},{k},16,{time},{power}", "."),
    "decimal commas, units in cells": ("m;n;k;tile;time;power", "{m};{n};{k};16;{time} ms;{power} W", ","),
    "cutlass_profiler": (*CUTLASS, "."),
    "NeuSight": ("OPName,Latency,Device,B,M,N,K", "linear,{time},Tesla T4,1,{m},{n},{k}", "."),
    "Kernel Tuner": (
        '{"device_name": "Tesla T4", "cache": {',
        '"{row}": {' + json.dumps(TUNED)[:-1] + ', "time": {time}, "nvml_power": {power}}},',
        ".",
    ),
}


def write_made_up(path, header, pattern, decimal):
    """Hardly any time or power repeats, which is the readers' slowest case."""
    chance = random.Random(0)
    with path.open("w") as file:
        print(header, file=file)
        for row in range(ROWS):
            sizes = {side: chance.randint(1, 2048) for side in "mnk"}
            line = pattern.format(
                row=row, time=chance.uniform(20, 99), power=chance.uniform(30, 700), **sizes
            )
            print(line.replace(".", decimal), file=file)


def timed_read(path):
    began = time.perf_counter()
    runs = gv.read(path, gpu="T4", shape=(4096, 4096, 4096))
    seconds = time.perf_counter() - began
    if (runs.status.values == "ok").sum() != ROWS:
        raise SystemExit("Not every row was read.")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def read(path):
    passed = True
    for name, layout in FORMATS.items():
        write_made_up(path, *layout)
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as fresh:  # so that the peak is its own
            seconds, peak = fresh.submit(timed_read, path).result()
        within = seconds < MOST_SECONDS and peak < MOST_BYTES
        size = path.stat().st_size / 1e6
        print(
            f"{name:<32}{ROWS:,} rows {size:4.0f} MB {seconds:5.1f} s {peak / 1e9:5.2f} GB",
            "OVER" * (not within),
        )
        passed &= within
    return passed


def cost(call):
    """The best of five times, and the most memory that it allocates."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def storage(path):
    bundled, costs = gv.load("h200"), []
    for copies in (1, 10):
        runs = xr.concat([bundled] * copies, "run")
        saving, loading = cost(lambda runs=runs: gv.save(runs, path)), cost(lambda: gv.load(path))
        costs.append([*saving, *loading])
        print(
            f"{runs.sizes['run']:>9,} rows, {path.stat().st_size / 1e6:4.1f} MB: "
            f"save {saving[0]:.2f} s {saving[1] / 1e6:.0f} MB, "
            f"load {loading[0]:.2f} s {loading[1] / 1e6:.0f} MB"
        )
    growth = [large / small for small, large in zip(*costs, strict=True)]
    print("Growth of those four costs:", ", ".join(f"{factor:.1f}×" for factor in growth))
    return max(growth) < MOST_GROWTH


if __name__ == "__main__":
    parts = {"read": read, "storage": storage}
    with tempfile.TemporaryDirectory() as folder:
        results = [parts[name](Path(folder) / "runs") for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
