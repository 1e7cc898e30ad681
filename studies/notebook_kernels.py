"""The kernels that the notebooks show, and the challenge's solution as each hint leaves it."""

import ast
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from numba import cuda, float32

from gemmviz.course.lessons import EXERCISES, Tiles
from gemmviz.resources import bundled
from gemmviz.shapes import Shape


@dataclass(frozen=True)
class LessonKernel:
    notebook: str
    name: str
    block: tuple[int, ...]
    tile: tuple[int, ...]
    parts: int = 1

    def grid(self, shape: Shape) -> tuple[int, ...]:
        return Tiles(self.block, self.tile, self.parts)(*shape)[0]


@dataclass(frozen=True)
class Contest:
    """A timed exercise, with the kernel that solves it."""

    number: str
    solution: LessonKernel
    shape: Shape
    layout: str


def _contest(number: str, notebook: str) -> Contest:
    exercise: Any = EXERCISES[f"exercise_{number}"]
    name, launch = (
        (exercise.name, exercise.launch) if exercise.launch else ("fastest", ((16, 16), (128, 128)))
    )
    return Contest(
        number, LessonKernel(f"solutions/{notebook}", name, *launch), exercise.timed, exercise.layout
    )


_NOTEBOOKS = {"0": "00-what-is-a-gpu", "1": "01-coalescing", "2": "02-tiles", "3": "03-banks"}
_NOTEBOOKS |= {"5": "05-registers", "5b": "05-registers", "6": "06-waves", "11": "11-challenge"}
CONTESTS = {number: _contest(number, notebook) for number, notebook in _NOTEBOOKS.items()}


class _DownRows(LessonKernel):
    def grid(self, shape: Shape) -> tuple[int, ...]:
        return super().grid((shape[1], shape[0], shape[2]))


_STARTS = {
    "0": LessonKernel("00-what-is-a-gpu", "one_thread", (1, 1), (2048, 2048)),
    "1": _DownRows("01-coalescing", "naive", (32, 8), (32, 8)),
    "2": CONTESTS["1"].solution,
    "3": replace(CONTESTS["3"].solution, notebook="03-banks"),
    "5": CONTESTS["2"].solution,
    "5b": CONTESTS["5"].solution,
    "6": replace(CONTESTS["1"].solution, block=(8, 8), tile=(8, 8)),
    "11": replace(CONTESTS["2"].solution, notebook="11-challenge", name="fastest"),
}


def start_and_solution(contest: Contest) -> dict[str, LessonKernel]:
    """By the names of their rows."""
    return {
        f"start-{contest.number}": _STARTS[contest.number],
        f"solution-{contest.number}": contest.solution,
    }


def numba_in(kernel: LessonKernel) -> Any:
    """Runs the notebook's functions, and the constants of the cell that defines this one."""
    cells = json.loads((bundled("notebooks") / f"{kernel.notebook}.ipynb").read_bytes())["cells"]
    scope = {"__name__": "__main__", "cuda": cuda, "float32": float32}
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        wanted = (ast.FunctionDef, ast.Assign) if f"def {kernel.name}(" in source else (ast.FunctionDef,)
        tree = ast.parse(source)
        tree.body = [node for node in tree.body if isinstance(node, wanted)]
        exec(compile(tree, kernel.notebook, "exec"), scope)
    return scope[kernel.name]


def cuda_c_in(notebook: str) -> dict[str, str]:
    """By kernel: its `%%cuda_c` cell, or its block in the text, without that first line."""
    cells = [
        "".join(cell["source"])
        for cell in json.loads((bundled("notebooks") / f"{notebook}.ipynb").read_bytes())["cells"]
    ]
    sources = [
        source for cell in cells for source in re.findall(r"^%%cuda_c\n(.*?)(?:```|\Z)", cell, re.S | re.M)
    ]
    return {re.findall(r"(\w+)\(const float\* A", source)[0]: source for source in sources}


@cuda.jit(device=True)
def _cell_or_zero(matrix: Any, row: int, col: int) -> Any:
    return matrix[row, col] if row < matrix.shape[0] and col < matrix.shape[1] else float32(0)


def make_hinted(in_runs: bool) -> Any:
    """Exercise 5b with 8×8 cells a thread; then with those in runs of four, and the tile of A transposed."""
    a_sides, run = ((16, 132), 4) if in_runs else ((128, 16), 1)

    @cuda.jit
    def hinted(A: Any, B: Any, C: Any) -> None:
        tile_a, tile_b = cuda.shared.array(a_sides, float32), cuda.shared.array((16, 144), float32)
        sums, a, b = (
            cuda.local.array((8, 8), float32),
            cuda.local.array(8, float32),
            cuda.local.array(8, float32),
        )
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        top, left = cuda.blockIdx.y * 128, cuda.blockIdx.x * 128
        for r in range(8):
            for c in range(8):
                sums[r, c] = 0
        for start in range(0, A.shape[1], 16):
            for j in range(8):
                if in_runs:
                    tile_a[x, y + 16 * j] = _cell_or_zero(A, top + y + 16 * j, start + x)
                else:
                    tile_a[y + 16 * j, x] = _cell_or_zero(A, top + y + 16 * j, start + x)
                tile_b[y, x + 16 * j] = _cell_or_zero(B, start + y, left + x + 16 * j)
            cuda.syncthreads()
            for i in range(16):
                for j in range(8):
                    offset = j % run + 16 * run * (j // run)
                    a[j] = tile_a[i, run * y + offset] if in_runs else tile_a[y + offset, i]
                    b[j] = tile_b[i, run * x + offset]
                for r in range(8):
                    for c in range(8):
                        sums[r, c] += a[r] * b[c]
            cuda.syncthreads()
        for r in range(8):
            for c in range(8):
                row = top + run * y + r % run + 16 * run * (r // run)
                col = left + run * x + c % run + 16 * run * (c // run)
                if row < C.shape[0] and col < C.shape[1]:
                    C[row, col] = sums[r, c]

    return hinted
