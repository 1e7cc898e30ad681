"""From a binary to a program for the machine: its steps, its loops and its memory."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from gemmviz.checker.machine import Buffer, Loop, Machine, Program, Source
from gemmviz.checker.report import definition_of
from gemmviz.checker.sass.listing import ATOMICS, BARRIERS, JUMPS, LOADS, STORES, instructions_of
from gemmviz.checker.sass.memory import GLOBAL, LOCAL, SHARED
from gemmviz.checker.sass.processor import Processor
from gemmviz.checker.sass.registers import U32, RegisterFile
from gemmviz.compiling.cubin import Binary, assemble, disassemble
from gemmviz.compiling.cuda_c import HOPPER, CudaFunction
from gemmviz.compiling.declarations import shared_array
from gemmviz.compiling.exposing import SharedArray, exposed, with_tested_indices
from gemmviz.compiling.kernels import Array, Function, passed, record
from gemmviz.compiling.toolkit import BuildError
from gemmviz.devices import WARP_SIZE

_PARAMETERS, _FIRST_SHARED = 0x210, 0x400  # in constant bank 0; after what Hopper keeps for itself
# Passes after which a loop repeats. An innermost one creeps along a sector, and a ring has a few stages.
_ROUND, _INNERMOST_ROUND, _RING_ROUND = 2, 8, 12


@lru_cache(maxsize=32)
def checked_program(function: CudaFunction) -> Program:
    with suppress(BuildError):  # what was taken for a use of an array was none
        function = replace(function, ptx=function.ptx_for(HOPPER, with_tested_indices(function.source)))
    ptx, arrays = exposed(function.ptx)
    return machine_program(function, assemble(ptx), arrays)


def machine_program(function: Function, binary: Binary, arrays: list | None = None) -> Program:
    """Unless its arrays are given, all of shared memory is one."""
    code = instructions_of(disassemble(binary), binary.entry, definition_of(function))
    program = Program(sites=[each.site for each in code], instructions=code)
    using_memory = (*LOADS, *STORES, *ATOMICS, "LDGSTS")
    program.widths = {at: each.width for at, each in enumerate(code) if each.name in using_memory}
    size = 8 if any(each.name == "ATOMS" and each.width == 8 for each in code) else 4
    size = min([size, *(x.width for x in code if x.name in ("STS", "LDS", "ST") and x.width < 4)])
    whole = SharedArray("shared", _FIRST_SHARED, binary.shared_bytes, True)
    for name, address, length, is_dynamic in [whole] if arrays is None else arrays:
        (is_whole, width), cells = shared_array(name, getattr(function, "code", "")), length // size
        shape = (cells // width, width) if width and not cells % width else (cells,)
        array = Buffer(name, "shared", shape, np.dtype(f"{'u' if is_whole or size == 1 else 'f'}{size}"))
        program.buffers.append(replace(array, address=address, is_dynamic=is_dynamic))
    program.buffers.append(Buffer("(local arrays)", "local", (binary.local_bytes // 4,), U32))
    jumps = {at: each.target for at, each in enumerate(code) if each.target is not None}
    ends = {head: at + 1 for at, head in jumps.items() if head <= at}
    for head, end in ends.items():
        names = {each.name for each in code[head:end]}
        is_innermost = "BAR" not in names and not any(head < other < end for other in ends)
        period = _INNERMOST_ROUND if is_innermost else _RING_ROUND if "LDGSTS" in names else _ROUND
        period *= names.isdisjoint(("ATOM", "ATOMG", "ATOMS"))  # what those give may be the loop's counter
        program.loops.append(Loop(code[end - 1].site, head, range(head, end), {Source.LAUNCH}, period=period))
    after = (at + 1 for at, each in enumerate(code) if each.name in (*JUMPS, *BARRIERS))
    steps = [range(*ends) for ends in pairwise(sorted({0, len(code), *jumps.values(), *after}))]
    program.operations = {step.start: [(at, None) for at in step] for step in steps}
    program.bind = partial(_bind, function, binary, steps)
    return program


def _bind(function: Function, binary: Binary, steps: list[range], machine: Machine, arguments: Any) -> Any:
    run, threads, lanes = machine.run, machine.threads, machine.threads.thread % WARP_SIZE
    windows = {"shared": SHARED, "local": LOCAL}
    starts = [windows.get(each.space, at * GLOBAL) + each.address for at, each in enumerate(run.buffers, 1)]
    arrays = {x: Array(starts[at], x.sides, x.dtype, "CF"[x.transposed]) for at, x in enumerate(run.buffers)}
    parameters = record(passed(function, [arrays.get(each, each) for each in arguments]))
    # The launch's sides, where shared and local memory lie, the top of the stack, and the dynamic bytes.
    dynamic = sum(each.size_in_bytes - binary.shared_bytes for each in run.buffers if each.is_dynamic)
    head = U32.type([*run.block, *run.grid, 0, SHARED >> 32, 0, LOCAL >> 32, binary.local_bytes, dynamic])
    bank = head.tobytes().ljust(_PARAMETERS, b"\0") + parameters.tobytes()
    known = (*range(0, head.nbytes, 4), *range(_PARAMETERS - 8, len(bank)))
    constants: dict = {f"c[0x0][{at:#x}]": int.from_bytes(bank[at : at + 4], "little") for at in known}
    constants |= {"c[0x0][RZ]": run.block.x, "SR_SWINLO": 0, "SR_SWINHI": SHARED >> 32}
    constants |= {"SR_CgaCtaId": 0, "SR_LANEID": lanes, "SR_LTMASK": 2**lanes - 1}
    for name, sides, number in (("TID", run.block, threads.thread), ("CTAID", run.grid, threads.block)):
        constants |= {f"SR_{name}.{axis.upper()}": at for axis, at in sides.unravel(number)._asdict().items()}
    words = {name: np.array(each, U32, ndmin=1) for name, each in constants.items()}
    processor = Processor(machine, RegisterFile(binary.registers, binary.local_bytes, words), starts)
    return {step.start: partial(processor.step, step) for step in steps}, processor.file.values
