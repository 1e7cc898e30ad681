"""Finds which mutants are wrong by running them on a GPU. It uses nothing of the checker.

Each mutant first runs on many shapes, with every index and barrier tested and with unset memory holding NaN.
Those that are right then run as they are written, under memcheck and racecheck. A barrier that only some
threads reach may hang, which slows all the others, so such mutants come last.

Usage: python -m studies.mutants.judge studies/mutants/verdicts.csv [SECONDS]
A name that ends in _in_c.csv chooses the mutants in CUDA C.
"""

import ast
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.kernels.numba_cuda import cuda
from studies.mutants.in_c import CudaMutant, cuda_mutants, mutant_named
from studies.mutants.making import Mutant, mutants

_RANDOM = np.random.default_rng(26)
SHAPES = [
    *((1, 1, 1), (3, 2, 5), (256, 256, 256), (128, 384, 96), (530, 270, 139), (261, 523, 77), (70, 90, 1201)),
    *map(tuple, _RANDOM.integers(1, 200, (14, 3)).tolist()),
    *map(tuple, _RANDOM.integers(1, 40, (10, 3)).tolist()),
]
SANITIZED_SHAPES = [(35, 37, 139), (5, 3, 7), (20, 18, 530)]
_MOST_PASSES = 200_000  # of a while loop
_SECONDS_A_BATCH = 45
Launcher = Callable[..., None]  # takes the grid and the block, the shape, and then the arguments


class _Watched(ast.NodeTransformer):
    """Tests indices and barriers, poisons new arrays, and ends endless loops."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Name):
            node.slice = self._tested(node.value.id, node.slice, 0)
        return node

    def _tested(self, array: str, index: ast.expr, axis: int) -> ast.expr:
        if isinstance(index, ast.Tuple):
            index.elts = [self._tested(array, each, at) for at, each in enumerate(index.elts)]
        elif isinstance(index, ast.IfExp):
            index.body, index.orelse = (
                self._tested(array, each, axis) for each in (index.body, index.orelse)
            )
        elif not isinstance(index, ast.Slice):
            return ast.parse(f"inside({ast.unparse(index)}, {array}.shape[{axis}])", mode="eval").body
        return index

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node.func) == "cuda.atomic.add":
            node.args[1] = self._tested(ast.unparse(node.args[0]), node.args[1], 0)
        if ast.unparse(node.func) == "cuda.syncthreads":
            return ast.parse("all_came(cuda.syncthreads_count(int32(1)))", mode="eval").body
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if ".array(" not in (text := ast.unparse(node)) or "array(0" in text:
            return node
        names = [each.id for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name)]
        return [node, *ast.parse("".join(f"poison({name})\n" for name in names) + "cuda.syncthreads()").body]

    def visit_While(self, node: ast.While) -> Any:
        self.generic_visit(node)
        fuel = f"passes{node.lineno}"
        node.body[:0] = ast.parse(
            f"{fuel} += 1\nif {fuel} > {_MOST_PASSES}:\n    inside(1, 0)\n    return"
        ).body
        return [*ast.parse(f"{fuel} = 0").body, node]


@cache
def _watchers() -> tuple[Any, dict[str, Any]]:
    strays = cuda.to_device(np.zeros(1, np.int32))

    @cuda.jit(device=True)
    def inside(index: int, length: int) -> int:
        if -length <= index < length:
            return index
        strays[0] = 1
        return 0

    @cuda.jit(device=True)
    def all_came(count: int) -> None:
        inside(cuda.blockDim.x * cuda.blockDim.y - count, 1)

    @cuda.jit(device=True)
    def poison(array: Any) -> None:
        for index in np.ndindex(array.shape):
            array[index] = np.nan

    @cuda.jit(device=True)
    def cell_or_zero(matrix: Any, row: int, col: int) -> Any:
        if row < matrix.shape[0] and col < matrix.shape[1]:
            return matrix[inside(row, matrix.shape[0]), inside(col, matrix.shape[1])]
        return np.float32(0)

    return strays, {"inside": inside, "all_came": all_came, "poison": poison, "cell_or_zero": cell_or_zero}


@cache
def _operands(m: int, n: int, k: int, layout: str) -> tuple[Any, ...]:
    random = np.random.default_rng([m, n, k])
    a, b, c = (random.standard_normal(sides).astype(np.float32) for sides in ((m, k), (k, n), (m, n)))
    on_gpu = [
        cuda.to_device(np.asfortranarray(x) if t == "t" else x) for x, t in zip((a, b), layout, strict=True)
    ]
    return *on_gpu, c, a.astype(float) @ b.astype(float), abs(a).astype(float) @ abs(b) + abs(c)


def _in_numba(mutant: Mutant, kernel: Any) -> Launcher:
    threads = -(-np.prod(mutant.original.launch(1, 1, 1)[1]) // 128) * 128
    kernel = cuda.jit(kernel.py_func, max_registers=int(min(65536 // threads // 8 * 8, 255)))
    return lambda launch, _, *given: kernel[(*launch, 0, 49152 * ("array(0" in mutant.original.source))](
        *given
    )


def _verdict_in_c(mutant: CudaMutant, watched: bool) -> str:
    import cupy as cp

    try:
        module = cp.RawModule(code=mutant.for_the_gpu(watched))
        kernel = module.get_function(mutant.name)
    except cp.cuda.compiler.CompileException:
        return "does not compile"

    def launch(sides: Any, shape: Any, *matrices: Any) -> None:
        kernel(*sides, (*map(cp.asarray, matrices), *map(np.int32, shape)))
        cp.cuda.runtime.deviceSynchronize()

    def has_strayed() -> bool:
        return watched and bool(cp.ndarray(1, np.int32, module.get_global("strays")))

    shapes = SHAPES if watched else SANITIZED_SHAPES
    is_right = all(_is_right(mutant, launch, [shape]) and not has_strayed() for shape in shapes)
    return "strays" if has_strayed() else "right" if is_right else "wrong result"


def _is_right(mutant: Mutant | CudaMutant, launch: Launcher, shapes: Sequence[tuple[int, ...]]) -> bool:
    original = mutant.original
    for m, n, k in shapes:
        k = 1 if original.exercise == "0" else k
        scalars = np.array([1.5, 0.5 * (k % 3 > 0)] if "alpha" in original.source else [], np.float32)
        a, b, c, exact, scale = _operands(m, n, k, original.layout)
        start = c if len(scalars) else np.full_like(c, 0 if "atomic" in original.source else np.nan)
        result = cuda.to_device(start)
        launch(original.launch(m, n, k), (m, n, k), a, b, result, *scalars)
        expected = 1.5 * exact + scalars[1] * c if len(scalars) else exact
        if not (abs(result.copy_to_host() - expected) <= 2e-6 * scale).all():
            return False
    return True


def _watched_verdict(mutant: Mutant) -> str:
    strays, names = _watchers()
    strays[0] = 0
    kernel = mutant.kernel(ast.unparse(_Watched().visit(ast.parse(mutant.source))), **names)
    try:
        is_right = _is_right(mutant, _in_numba(mutant, kernel), SHAPES)
    except Exception as error:
        if "NumbaError" not in (kind.__name__ for kind in type(error).__mro__):
            raise
        return "does not compile"
    return "strays" if strays[0] else "right" if is_right else "wrong result"


def _work(stage: str, names: list[str]) -> None:
    for mutant in map(mutant_named, names):
        if isinstance(mutant, CudaMutant):
            verdict = _verdict_in_c(mutant, stage == "watched")
        elif stage == "watched":
            verdict = _watched_verdict(mutant)
        else:
            is_right = _is_right(mutant, _in_numba(mutant, mutant.kernel()), SANITIZED_SHAPES)
            verdict = "right" if is_right else "wrong result"
        print(f"verdict {mutant.name} {verdict}", flush=True)


def _batch(stage: str, names: list[str], deadline: float) -> dict[str, str]:
    """A mutant that ends its process is named, and the others go on in a new one."""
    verdicts: dict[str, str] = {}
    sanitizer = ["compute-sanitizer", "--tool", stage, "--report-api-errors", "no", "--print-limit", "0"]
    while (left := [name for name in names if name not in verdicts]) and time.monotonic() < deadline:
        command = [*sanitizer * (stage != "watched"), sys.executable, "-m", __spec__.name, stage, *left[:60]]
        seconds = str(int(min(_SECONDS_A_BATCH, deadline - time.monotonic())) + 1)
        ended = subprocess.run(["timeout", "-s", "KILL", seconds, *command], capture_output=True, text=True)
        found = dict(re.findall(r"^verdict (\w+) (.*)", ended.stdout, re.MULTILINE))
        faults = "".join(line for line in ended.stdout.splitlines() if line.startswith("========="))
        verdicts |= {name: stage if name in faults else verdict for name, verdict in found.items()}
        if unfinished := [name for name in left[:60] if name not in found]:
            if not found or ended.returncode > 0:
                verdicts[unfinished[0]] = (
                    "launch fails" if re.search("LAUNCH_FAILED|Illegal", ended.stderr) else ""
                )
                if ended.returncode < 0 and stage == "watched" and int(seconds) > _SECONDS_A_BATCH:
                    verdicts[unfinished[0]] = "hangs"
                print(unfinished[0], ended.returncode, ended.stderr[-300:], flush=True)
    return verdicts


def main(output: str, seconds: float = 540) -> None:
    """It goes on from the verdicts that the output already holds."""
    deadline, workers = time.monotonic() + float(seconds), os.cpu_count() or 1
    stages = ["watched", "memcheck", "racecheck"]
    chosen: dict = cuda_mutants() if output.endswith("_in_c.csv") else mutants()
    table = pd.DataFrame([(m.name, m.original.name, m.kind, m.change) for m in chosen.values()])
    table = table.set_axis(["name", "kernel", "kind", "change"], axis=1).set_index("name")
    earlier = (
        pd.read_csv(output, index_col="name") if os.path.exists(output) else pd.DataFrame(columns=stages)
    )
    table = table.join(earlier[stages]).astype(object).fillna("")
    may_hang = table.change.str.contains("syncthreads() if", regex=False)
    for group, (at, stage) in product((~may_hang, may_hang), enumerate(stages)):
        names = list(table.index[group & (table[stage] == "") & (table[stages[:at]] == "right").all(axis=1)])
        with ThreadPoolExecutor(workers) as pool:
            shares = [names[first::workers] for first in range(workers)]
            for verdicts in pool.map(_batch, [stage] * workers, shares, [deadline] * workers):
                table.loc[list(verdicts), stage] = list(verdicts.values())
        table.to_csv(output)
        print(table[stage].value_counts().to_dict(), f"{deadline - time.monotonic():.0f} s left", flush=True)


if __name__ == "__main__":
    _work(sys.argv[1], sys.argv[2:]) if "." not in sys.argv[1] else main(
        sys.argv[1], *map(float, sys.argv[2:])
    )
