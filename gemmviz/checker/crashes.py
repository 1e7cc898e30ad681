"""Says why a kernel raised an exception, in the terms of its own source."""

import dis
import re
from types import CodeType

from gemmviz.checker.compiling import inside_call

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
# The classes that stand for the kernel's values, as Python's own errors name them.
_STAND_INS = {
    "Single|Real": "float32", "Double": "float64", "Integer": "int", "Array|TracedArray": "array",
    "Position|Dim3": "(x, y, z)", "Namespace|SimpleNamespace|Unsupported": "module",
    "ScalarType|Cast": "number type", "Steps": "range", "functools.partial|method": "function",
}  # fmt: skip
_HINTS = {
    r"\(x, y, z\)": "cuda.threadIdx, blockIdx, blockDim and gridDim each hold three numbers: choose one, as "
    "in cuda.threadIdx.x.",
    r"unpack|'tuple' and '(int|float)|'int' and 'tuple'|concatenate tuple|type tuple": "Give each value a "
    "name of its own, as in col, row = cuda.grid(2) or m, k = A.shape.",
    r"local variable": "Give it a value before this line, in every thread: a sum starts with total = "
    "float32(0), above its loop.",
    r"name '(cuda|float32)' is not defined": "Run `from numba import cuda, float32` first.",
    r"is not defined": "Check its spelling, and that the line or cell which defines it has run.",
    r"'(array|tuple)' object is not callable": "Index with square brackets, as in A[row, i] or A.shape[0].",
    r"'function' object is not": "Call a function with parentheses, as in cuda.grid(2).",
}


def explain_crash(error: Exception, code: CodeType | None, offset: int) -> str:
    """What follows "Thread ... ". The kernel's code was at this offset."""
    reason = _in_kernel_terms(str(error))
    called = _called_name(code, offset) if code else ""
    about_parameters = re.search(r"\w\(\) |>\(\) ", reason)  # Python names the function that stands in
    for pattern, call in _CALLS.items():
        if name := re.search(rf"(?:^|\.)({pattern})$", called):
            detail = "" if about_parameters or "'" in reason else f": {reason}"
            return f"cannot call {called} like this{detail}. Write {call.format(name[1])}."
    if called and about_parameters and not reason.startswith(f"{called}()"):
        return f"calls {called} with the wrong arguments: check how many it takes, and their order."
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, reason)), "")
    return f"stops with {type(error).__name__}: {reason}. {hint}".strip()


def _in_kernel_terms(text: str) -> str:
    text = re.sub(r"<(?:gemmviz[\w.]*\.)?(\w+) [^ ]+ at 0x\w+>", r"an object of type \1", text)
    for classes, meaning in _STAND_INS.items():
        text = re.sub(rf"(?:(?<=['\"])|(?<=not )|(?<=type )|(?<=iterable ))(?:{classes})\b", meaning, text)
    return text


def _called_name(code: CodeType, offset: int) -> str:
    """Such as "cuda.atomic.add", if the instruction at this offset is a call."""
    instructions = list(dis.get_instructions(code))
    if "CALL" not in [i.opname for i in instructions if i.offset <= offset][-1]:
        return ""
    names: list[str] = []
    for instruction in inside_call(instructions, offset):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") or (
            not names
            and instruction.opname.removesuffix("_BORROW") in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")
        ):
            names.append(instruction.argval)
        elif names:
            break
    return ".".join(names)
