"""What the columns of a typed table mean, from headers such as `Time (ms)`, `time_us` or `Tile Size`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gemmviz.datasets.readers.numbers import UNITS, fold

LABELS = (
    "config",
    "kernel",
    "implementation",
    "algorithm",
    "variant",
    "library",
)  # together, a config's name
_FILLERS = {"size", "dim", "dimension", "matrix", "problem", "name", "in", "model", "type", "used"}
_SPELLINGS = {
    "m": "m", "n": "n", "k": "k", "shape": "shape, mxnxk, m n k, m x n x k, mnk",
    "tile": "tile, tilesize, tile width, tiling, tile shape",
    **{f"tile_{s}": f"tile {s}, tile{s}, block {s}, block{s}, cta {s}, b{s}" for s in "mnk"},
    "config": "config, configuration, cfg", "kernel": "kernel", "implementation": "implementation, impl",
    "algorithm": "algorithm, algo, method", "variant": "variant",
    "library": "library, lib, backend, provider",
    "gpu": "gpu", "dtype": "dtype, datatype, data type", "layout": "layout", "alpha": "alpha, α",
    "beta": "beta, β", "batch": "batch, batches, batchsize, batchcount", "status": "status",
    "correct": "correct, correctness, verified, verification, passed, valid", "registers": "registers, regs",
    "unit": "unit, units, time unit", "iterations": "iterations, iters, repeats, reps, runs, calls",
    "cache": "cache, cache state",
}  # fmt: skip
# These count only where no column has a plainer name.
_LOOSE_SPELLINGS = {
    "shape": "sizes, dims, dimensions", "tile": "block, blocksize", "gpu": "device, card",
    "dtype": "precision, gemm dtype", "batch": "b, bs, l, nbatch", "status": "success, ok", "time": "t",
}  # fmt: skip
_MEANINGS = {
    spelling: (name, rank)
    for rank, spellings in ((2, _SPELLINGS), (1, _LOOSE_SPELLINGS))
    for name, listed in spellings.items()
    for spelling in listed.split(", ")
}
_MEASURES = {
    "time": {"time", "times", "runtime", "walltime", "exectime", "latency", "duration", "elapsed"},
    "power": {"power"},
    "energy": {"energy"},
}
# Words that make a column something other than the typical value of one launch.
_OTHER = {
    "std", "stdev", "stddev", "sd", "dev", "spread", "error", "err", "min", "max", "peak", "low", "high",
    "compile", "stamp", "date", "start", "end", "limit", "cap", "tdp", "idle", "gflops", "tflops", "flops",
    "cpu", "method", "efficiency", "ratio", "speedup", "state", "percent",
}  # fmt: skip


def words(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header[:200])  # TimeMs, but not mW
    glued = re.sub(r"(time|latency)(?=[nuμm]?s\b(?<!times))|(power)(?=m?w\b)", r"\g<0> ", fold(spaced))
    return re.findall(r"[^\W_]+", glued.replace("/", " per ").replace("%", " percent "))


def unit_in(header: str, measure: str) -> float | None:
    """None too where a factor, as in `10^-3 s`, changes it."""
    if re.search(r"10(?:\^|\*\*|⁻)|\de-?\d|[x×*] ?10", header[:200]):
        return None
    return next((UNITS[measure][word] for word in reversed(words(header)) if word in UNITS[measure]), None)


@lru_cache(maxsize=1024)
def _meaning(header: str) -> tuple[str, int]:
    """The column's name, and how plainly the header says so."""
    said = words(header)
    if "cache" in said and "size" in said:  # not the cache's state, though "size" is a filler elsewhere
        return "", 0
    if known := _listed(said):
        return known
    if not said or _OTHER & set(said):
        return "", 0
    for measure, names in _MEASURES.items():
        if names & set(said):
            return measure, 2
    outside, inside = map(words, header[:200].replace("[", "(").partition("(")[::2])
    # "ms per call" is a time, and "GB per sec" is none.
    quantity = said[: said.index("per", 1)] if "per" in said[1:] and said[0] != "t" else said
    unit = quantity[-1]
    for measure, units in UNITS.items():
        if unit in units and (len(unit) > 1 or [unit] in (quantity, inside) or said[0] in ("t", "p")):
            return measure, 2 if measure == "time" else 1
    if known := _listed(outside):  # "M (rows)"
        return known
    if inside in (["m"], ["n"], ["k"]):  # "Rows (M)", while "Temperature (K)" yields to K
        return inside[0], 1
    if said[-1] == "size" and set(said) <= _FILLERS:
        return "shape", 1
    return ("batch", 1) if {"batch", "batches"} & set(said) else ("", 0)


def _listed(said: list[str]) -> tuple[str, int] | None:
    return _MEANINGS.get(" ".join(said)) or _MEANINGS.get(" ".join(w for w in said if w not in _FILLERS))


def meanings(row: Sequence[str], time_column: str | None) -> list[str]:
    """Each cell's meaning, or [] if the row is no header."""
    found = [_meaning(cell) for cell in row]
    cells = [fold(cell) for cell in row]
    if "a" in cells:  # then B is the other operand, and no batch
        found = [("", 0) if cell == "b" else it for cell, it in zip(cells, found, strict=True)]
    if time_column is not None:
        found = [
            ("time", 3) if cell == fold(time_column) else ("", 0) if it[0] == "time" else it
            for cell, it in zip(cells, found, strict=True)
        ]
    plainest = dict(sorted(found))
    names = [name if rank == plainest[name] else "" for name, rank in found]
    names = ["" if name == "iterations" and name in names[:at] else name for at, name in enumerate(names)]
    named = set(names) - {""}
    return names if {"m", "n", "k"} <= named or ("time" in named and len(named) > 1) else []
