"""The time of grading each kernel exercise, for the solution and for wrong answers.

It uses only public calls, so it also runs on an older checkout: python benchmarks/grading_speed.py
"""

import json
import linecache
import time

import gemmviz as gv
from gemmviz import course
from gemmviz.resources import bundled

REPEATS = 3
NOTEBOOKS = {"0": "00", "1": "01", "2": "02", "3": "03", "5": "05", "5b": "05", "6": "06", "11": "11"}
# No edit of the checker's mends the first, so its whole search runs.
SLIPS = {
    "right": {},
    "doubled": {"C[row, col] = ": "C[row, col] = 2 * ", "(row, col), total": "(row, col), 2 * total"},
    "swapped": {"C[row, col] =": "C[col, row] =", "(row, col), total": "(col, row), total"},
    "unguarded": {
        "if row < C.shape[0] and col < C.shape[1]:\n": "if True:\n",
        "if row < m and col < n:": "if True:",
    },
}


def answer(number, edits):
    (path,) = (bundled("notebooks") / "solutions").glob(f"{NOTEBOOKS[number]}-*.ipynb")
    cells = ("".join(c["source"]) for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code")
    source = "\n".join(cell.rpartition("course.grade")[0] for cell in cells)
    for old, new in edits.items():
        source = source.replace(old, new)
    file, scope = f"<answer {time.perf_counter_ns()}>", {}
    source = source.replace("(A, B, C):\n", f"(A, B, C):\n    {file!r}\n")  # so that nothing is cached
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec"), scope)
    return scope[f"exercise_{number}"]


def seconds(number, slip):
    function, began = answer(number, SLIPS[slip]), time.perf_counter()
    assert course.grade(function).ok == (slip == "right")
    return time.perf_counter() - began


def challenge_seconds(language):
    """With compiling. The first call also loads the compiler and the model."""
    (path,) = (bundled("notebooks") / "solutions").glob("11-*.ipynb")
    text = "".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
    source = text.partition("%%cuda_c")[2].partition("```")[0] + f"// {time.perf_counter_ns()}"
    function, began = answer("11", {}), time.perf_counter()
    assert course.grade(function if language == "Numba" else gv.compile_kernel(source)).speed
    return time.perf_counter() - began


if __name__ == "__main__":
    for language in ("Numba", "CUDA C")[: 1 + hasattr(gv, "compile_kernel")]:
        print(
            f"The challenge in {language}:", *(f"{challenge_seconds(language):.1f} s" for _ in range(REPEATS))
        )
    print("exercise", *(f"{slip:>10}" for slip in SLIPS))
    for number in NOTEBOOKS:
        times = (min(seconds(number, slip) for _ in range(REPEATS)) for slip in SLIPS)
        print(f"{number:<8}", *(f"{each:>10.3f}" for each in times), flush=True)
