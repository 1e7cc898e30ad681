"""What the columns of a typed table mean, from headers such as `Time (ms)`, `time_us` or `Tile Size`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gemmviz.datasets.readers.numbers import JOULES, SECONDS, WATTS, fold

_FILLERS = {"size", "dim", "dimension", "matrix", "problem", "name", "in", "per", "count", "model"}
_PLAIN = {
    "m": "m", "n": "n", "k": "k", "shape": "shape", "mxnxk": "shape", "m n k": "shape", "m x n x k": "shape",
    "tile": "tile", "tilesize": "tile", "tile width": "tile", "block": "tile", "blocksize": "tile",
    "config": "config", "configuration": "config", "kernel": "kernel", "implementation": "kernel",
    "impl": "kernel", "variant": "kernel", "library": "kernel", "gpu": "gpu", "device": "gpu",
    "dtype": "dtype", "datatype": "dtype", "data type": "dtype", "precision": "dtype", "layout": "layout",
    "alpha": "alpha", "beta": "beta", "batch": "batch", "batches": "batch", "batchsize": "batch",
    "batchcount": "batch", "num batches": "batch", "b": "batch", "bs": "batch", "status": "status",
    "registers": "registers", "regs": "registers",
}  # fmt: skip
_MEASURES = {
    "time": ({"time", "times", "runtime", "walltime", "latency", "duration", "elapsed", "t"}, SECONDS),
    "power": ({"power"}, WATTS),
    "energy": ({"energy"}, JOULES),
}
# Words that make a column something other than the typical value of one launch.
_OTHER = {
    "std", "stdev", "stddev", "sd", "dev", "spread", "error", "err", "min", "max", "low", "high", "compile",
    "stamp", "date", "start", "end", "limit", "cap", "idle", "gflops", "tflops", "flops", "cpu", "method",
}  # fmt: skip


def _words(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header[:200])  # TimeMs, but not mW
    glued = re.sub(r"(time|latency)(?=[nuμm]?s\b(?<!times))|(power)(?=m?w\b)", r"\g<0> ", fold(spaced))
    return re.findall(r"[^\W_]+", glued)


def unit_in(header: str, measure: str) -> float | None:
    units = _MEASURES[measure][1]
    return next((units[word] for word in reversed(_words(header)) if word in units), None)


@lru_cache(maxsize=1024)
def meaning(header: str) -> str:
    words = _words(header)
    for candidate in (words, _words(re.split(r"[(\[]", header)[0])):  # "M (rows)" is m
        if plain := _PLAIN.get(" ".join(word for word in candidate if word not in _FILLERS)):
            return plain
    if not words or _OTHER & set(words):
        return ""
    for measure, (names, units) in _MEASURES.items():
        if names & set(words) or (words[-1] in units and (len(words) == 1 or len(words[-1]) > 1)):
            return measure
    return ""


def meanings(row: Sequence[str], time_column: str | None) -> list[str]:
    """Each cell's meaning, or [] if the row is no header."""
    names = [meaning(cell) for cell in row]
    if time_column is not None:
        chosen = [fold(cell) == fold(time_column) for cell in row]
        names = [
            "time" if it else "" if name == "time" else name for name, it in zip(names, chosen, strict=True)
        ]
    found = set(names) - {""}
    return names if {"m", "n", "k"} <= found or ("time" in found and len(found) > 1) else []
