"""Python that runs here, but that Numba would refuse to compile for a GPU."""

import dis
from itertools import pairwise
from types import CodeType, FrameType

from gemmviz.checker.machine import Machine

_OBJECTS = {"BUILD_LIST": "a list", "BUILD_MAP": "a dict", "BUILD_SET": "a set"}
_KNOWN_AT_LAUNCH = ("blockDim", "gridDim", "shape")


def notice_python_objects(machine: Machine, code: CodeType) -> None:
    instructions = list(dis.get_instructions(code))
    if any("LIST_TO_TUPLE" in i.opname + i.argrepr for i in instructions):
        return  # Python spells (*a, b) with a list
    for instruction in instructions:
        if what := _OBJECTS.get(instruction.opname):
            message = f"Numba cannot make {what} on a GPU: use a tuple, or cuda.local.array."
            machine.notice("will-not-compile", message, machine.site(code, instruction.offset))


def notice_uncalled_barrier(machine: Machine, code: CodeType) -> None:
    for load, after in pairwise(dis.get_instructions(code)):
        if load.argval == "syncthreads" and after.opname == "POP_TOP":
            machine.uncalled_barrier = machine.site(code, load.offset)
            return


def notice_computed_shape(machine: Machine, frame: FrameType) -> None:
    """The frame is in a call of cuda.shared.array or cuda.local.array."""
    instructions = list(dis.get_instructions(frame.f_code))
    computed = {
        store.argval
        for source, store in pairwise(instructions)
        if store.opname == "STORE_FAST" and _computes(source, ("x", "y", "z"))
    }
    for instruction in inside_call(instructions, frame.f_lasti):
        variable = instruction.opname.startswith("LOAD_FAST") and instruction.argval in computed
        if variable or _computes(instruction, _KNOWN_AT_LAUNCH):
            message = (
                "Numba compiles this only if the shape is a constant, and it does not work out even TILE + "
                "1. Name the value outside the kernel (WIDTH = TILE + 1). The check went on as if you had."
            )
            machine.notice("will-not-compile", message)


def _computes(instruction: dis.Instruction, attributes: tuple[str, ...]) -> bool:
    if instruction.opname == "LOAD_ATTR":
        return instruction.argval in attributes
    return instruction.opname == "BINARY_OP" and instruction.argrepr != "[]"


def inside_call(instructions: list[dis.Instruction], offset: int) -> list[dis.Instruction]:
    spans = [
        (i, (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for i in instructions
        if (at := i.positions) and None not in at
    ]
    if not spans:
        return []
    call_start, call_end = [(start, end) for i, start, end in spans if i.offset <= offset][-1]
    return [i for i, start, end in spans if call_start <= start and end <= call_end]
