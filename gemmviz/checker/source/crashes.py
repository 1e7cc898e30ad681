"""Says why a line cannot be compiled, in the terms of its own source."""

import re

_MASK = ": the first argument has a bit set for each thread of the warp that takes part"
# By a pattern for the end of the called name. {} stands for that name.
_CALLS = {
    r"atomic\.\w+": "cuda.{}(C, (row, col), total): the array, then its indices as one tuple, then the value",
    r"(shared|local)\.array": "cuda.{}((16, 16), float32): the shape as one tuple, then the type",
    r"shared|local": "cuda.{}.array((16, 16), float32)",
    r"const\.array_like": "cuda.{}(table), with a NumPy array that was made outside the kernel",
    r"grid|gridsize": "x, y = cuda.{}(2): the argument is how many numbers you want, 1, 2 or 3",
    r"threadIdx|blockIdx|blockDim|gridDim": "cuda.{0}.x or cuda.{0}.y, with no parentheses",
    r"(threadIdx|blockIdx|blockDim|gridDim)\.[xyz]": "cuda.{}, with no parentheses",
    r"syncthreads|threadfence\w*|syncwarp": "cuda.{}(), with nothing between the parentheses",
    r"syncthreads_\w+": "cuda.{}(test), with one truth value",
    r"shfl_sync": "cuda.{}(0xFFFFFFFF, value, lane)" + _MASK,
    r"shfl_\w+_sync": "cuda.{}(0xFFFFFFFF, value, 1)" + _MASK,
    r"(all|any|ballot)_sync": "cuda.{}(0xFFFFFFFF, test)" + _MASK,
    r"fma": "cuda.{}(a, b, c), which gives a * b + c",
    r"selp": "cuda.{}(test, a, b), which gives a if the test holds, and otherwise b",
    r"popc|cbrt": "cuda.{}(number)",
    r"ld(ca|cg|cs|lu|cv)": "cuda.{}(A, (row, col))",
    r"st(cg|cs|wb|wt)": "cuda.{}(C, (row, col), value)",
    r"(float|u?int)\d+": "{}(0), with one number",
    r"range": "range(stop) or range(start, stop, step), with whole numbers and a step other than 0",
}
_HINTS = {
    r"(Idx|Dim)'? (is not|has no)": "cuda.threadIdx, blockIdx, blockDim and gridDim each hold three numbers: "
    "choose one, as in cuda.threadIdx.x.",
    r"unpacked|no len|whole tuple": "Give each value a name of its own, as in col, row = cuda.grid(2).",
    r"whole array": "A kernel must loop over its cells, and a matrix takes two indices, as in A[row, i].",
    r"Variable": "Give it a value before this line: a sum starts with total = float32(0), above its loop.",
    r"name '(cuda|float32)' is not defined": "Run `from numba import cuda, float32` first.",
    r"is not defined": "Check its spelling, and that the line or cell which defines it has run.",
    r"'(array|tuple)' object is not callable": "Index with square brackets, as in A[row, i] or A.shape[0].",
    r"'function' object is not": "Call a function with parentheses, as in cuda.grid(2).",
}
PYTHON_ERRORS = (TypeError, ValueError, LookupError, NameError, AttributeError)


def explain_crash(reason: str) -> str:
    reason = re.sub(r"'(Array|Number)'", lambda ours: ours[0].lower(), reason.rstrip("."))
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, reason)), "")
    return f"This line cannot be compiled: {reason}. {hint}".strip()


def explain_call(called: str, error: Exception) -> str:
    """`called` is such as "cuda.atomic.add"."""
    is_about_arguments = re.search(r"\(\) |argument|values to unpack|out of range", str(error))
    for pattern, call in _CALLS.items():
        if name := re.search(rf"(?:^|\.)({pattern})$", called):
            detail = "" if is_about_arguments or "'" in str(error) else f": {error}"
            return f"This line cannot call {called} like this{detail}. Write {call.format(name[1])}."
    if is_about_arguments:
        return f"This line calls {called} with the wrong arguments: check how many it takes, and their order."
    return explain_crash(str(error))
