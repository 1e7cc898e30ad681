"""Seeded one-place changes to the solutions in CUDA C, and the form in which a GPU watches one."""

import hashlib
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import gemmviz as gv
from gemmviz.compiling.declarations import without_comments
from studies.mutants.making import Mutant, Original, mutants
from studies.notebook_kernels import CONTESTS, cuda_c_in

_EACH = 20  # of each kind of change, for each solution
_NAMES = "x y row col start i j r c top left part b_row b_col m n k".split()
_SIZE = r"\b(?:[mnk]|\d+|TILE)\b(?![.\]]f?\w)"
# Each array tests its indices and starts as NaN, and each loop ends.
_WATCHERS = """
__device__ int strays;
__device__ int inside(int index, int length) {
    return 0 <= index && index < length ? index : (strays = 1, 0);
}
struct Row {
    float* cells; int length, start;
    __device__ float& operator[](int index) const { return cells[inside(start + index, length)]; }
};
struct Tile {
    float* cells; int length, width;
    __device__ Row operator[](int row) const { return {cells, length, row * width}; }
};
template <class T> __device__ void poison(T* cells, int count) {
    for (int at = 0; at < count; at++) cells[at] = __int_as_float(0x7fffffff);
    __syncthreads();
}
#define for(...) for (__VA_ARGS__) if (++passes > 200000) { strays = 1; return; } else
"""


@dataclass(frozen=True)
class CudaMutant:
    original: Original
    kind: str
    change: str
    source: str

    @property
    def name(self) -> str:
        return "c" + hashlib.sha256(f"{self.original.name} {self.change}".encode()).hexdigest()[:10]

    def kernel(self) -> Any:
        return gv.compile_kernel(self.source)

    def for_the_gpu(self, watched: bool) -> str:
        """Under its own name, which the sanitizers quote, and with a k."""
        source = re.sub(r"__global__(.*)exercise_\w+", rf'extern "C" __global__\1{self.name}', self.source)
        source = source.replace("int m, int n)", "int m, int n, int k)")
        if not watched:
            return source
        source = source.replace("#pragma unroll", "")  # or a loop that only its watcher ends is unrolled
        matrices = "int passes = 0; Row A{a_, m * k, 0}, B{b_, k * n, 0}, C{c_, m * n, 0};"
        source = re.sub(
            r"\(const float\* A.*",
            rf"(float* a_, float* b_, float* c_, int m, int n, int k) {{ {matrices}",
            source,
        )
        tile = r"__shared__ float \1_[\2 * \3]; poison(\1_, \2 * \3); Tile \1{\1_, \2 * \3, \3};"
        source = re.sub(r"__shared__ float (\w+)\[(\w+)\]\[(\w+)\];", tile, source)
        return (
            "#include <cuda_fp16.h>\n"
            + _WATCHERS
            + source.replace("const float* matrix", "Row matrix").replace("#include <cuda_fp16.h>", "")
        )


def _changes(line: str, names: list[str]) -> Iterator[tuple[str, int, str, str]]:
    """The kind, the column, the old text and the new. All threads of a block still come to each barrier."""
    is_loop, is_declaration = "for (" in line, re.match(r"\s*(__|#|float sums)", line)
    rules = [("barrier", r"__syncthreads\(\)", ["", "__syncwarp()", "__threadfence_block()"])]
    rules.append(("type", r"(?<=^)\s*float(?= (total|sums|a0|b0))", ["int", "double", "short"]))
    rules.append(("type", r"0\.0f", ["1.0f", "0.0", "0"]))
    rules.append(("type", r"(?<=total) = 0\.0f| = \{\}", [""]))
    rules.append(("type", r"(?<=\+= )(?=\w.* \* )", ["(int)", "(double)", "(float)(__half)"]))
    if not is_declaration:
        rules += [("guard", r" < ", [" <= ", " != "][: 2 - is_loop]), ("guard", "&&", ["||"])]
        rules.append(("guard", r"\b\w+( \+ \w+)? < \w+(?!;|\w)", ["true"]))
        rules.append(
            ("bound", rf"(?<=< ){_SIZE}|(?<== )0(?=;)", ["({} + 1)", "({} - 1)", "min({}, 40)", *"mnk"])
        )
        rules.append(("step", r"(?<=\+= )(\d+|TILE)\b", ["({} + 1)", "({} * 2)", "(({} + 1) / 2)"]))
        rules += [
            ("step", r" \+ ", [" - ", " * "]),
            ("step", r" \* ", [" + "]),
            ("step", r"(?<=[]l]) \+= ", [" = "]),
        ]
    if not is_declaration and not is_loop:
        rules.append(("index", rf"(?<![.\w])({'|'.join(names)})\b(?! =)", ["({} + 1)", "({} - 1)", *names]))
    for kind, pattern, forms in rules:
        for found in re.finditer(pattern, line):
            yield from ((kind, found.start(), found[0], form.replace("{}", found[0])) for form in forms)


@cache
def cuda_mutants() -> dict[str, CudaMutant]:
    made = {}
    for number, contest in CONTESTS.items():
        source = without_comments(cuda_c_in(contest.solution.notebook)[f"exercise_{number}"])
        launch = lambda *shape, of=contest.solution: (of.grid(shape), of.block)  # noqa: E731
        original = Original(
            f"c-solution-{number}", source, {}, launch, "" if number == "11" else number, contest.layout
        )
        lines, names = source.split("\n"), [name for name in _NAMES if re.search(rf"\b{name}\b", source)]
        changes = [
            (at, *each)
            for at, line in enumerate(lines)
            for each in _changes(line, names)
            if each[2] != each[3]
        ]
        for kind in sorted({each[1] for each in changes}):
            own = sorted({each for each in changes if each[1] == kind})
            for at, _, column, old, new in random.Random(f"{number} {kind}").sample(
                own, min(_EACH, len(own))
            ):
                line = lines[at][:column] + new + lines[at][column + len(old) :]
                text = "#include <cuda_fp16.h>\n" * ("__half" in new) + "\n".join(
                    [*lines[:at], line, *lines[at + 1 :]]
                )
                mutant = CudaMutant(original, kind, f"{at + 1}:{column} {old.strip()} -> {new.strip()}", text)
                made[mutant.name] = mutant
    return made


def mutant_named(name: str) -> Mutant | CudaMutant:
    return cuda_mutants()[name] if name.startswith("c") else mutants()[name]
