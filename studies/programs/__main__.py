"""Compares the CPU's results with the H200's. Given a file's name, on a GPU, it stores that GPU's."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import gemmviz as gv
from studies.programs.making import BLOCKS, THREADS, arguments, programs

ON_GPU = Path(__file__).with_name("on_h200.json")


def _summary(name: str, given: list) -> Any:
    """Every bit counts, except in the approximate functions."""
    if name == "approximate":
        return [float(f"{value:.8g}") for value in np.trim_zeros(given[3], "b")]
    rows = np.concatenate([given[2], given[3].view(np.uint64)]).reshape(-1, THREADS * BLOCKS)
    return " ".join(hashlib.sha256(row.tobytes()).hexdigest()[:8] for row in rows if row.any())


def on_cpu(name: str) -> Any:
    report = gv.simulate(gv.compile_kernel(programs()[name]), BLOCKS, THREADS, *(given := arguments()))
    return _summary(name, given) if report.ok else str(report)


def _on_gpu(name: str) -> Any:
    gv.compile_kernel(programs()[name])[BLOCKS, THREADS](*(given := arguments()))
    return _summary(name, given)


def agrees(name: str, found: Any) -> bool:
    expected = json.loads(ON_GPU.read_bytes())[name]
    return bool(
        np.allclose(found, expected, rtol=2e-6, atol=2e-6) if isinstance(found, list) else found == expected
    )


def main(output: str = "") -> int:
    found = dict(
        zip(programs(), Parallel(-1)(map(delayed(_on_gpu if output else on_cpu), programs())), strict=True)
    )
    if output:
        Path(output).write_text(json.dumps(found, indent=0) + "\n")
        return 0
    differing = {name: result for name, result in found.items() if not agrees(name, result)}
    print(*differing.items(), f"{len(differing)} of {len(found)} programs differ.", sep="\n")
    return len(differing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) > 0)
