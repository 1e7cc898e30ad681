"""From a binary to a program for the machine: its steps, its loops and its memory."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from gemmviz.checker.machine import Argument, Buffer, Loop, Machine, Program, Source
from gemmviz.checker.report import Site, definition_of
from gemmviz.checker.sass.listing import Instruction, instructions_of, target_of
from gemmviz.checker.sass.memory import ATOMICS, GLOBAL, LOADS, LOCAL, SHARED, STORES
from gemmviz.checker.sass.processor import WARP_BARRIERS, Processor, finish
from gemmviz.checker.sass.registers import U32, RegisterFile
from gemmviz.compiling import declarations
from gemmviz.compiling.cubin import Binary, assemble, disassemble
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.kernels import Array, Function, passed, record
from gemmviz.devices import WARP_SIZE

_PARAMETERS, _FIRST_SHARED = 0x210, 0x400  # in constant bank 0; after what Hopper keeps for itself
_SHARED_SPACE = 2**23  # bytes that an address in shared memory can name
_ROUND, _INNERMOST_ROUND = 2, 8  # passes after which a loop repeats. An innermost one creeps along a sector
_RING_ROUND = 12  # for 2, 3, 4 or 6 stages
_DECLARATION = re.compile(
    r"^\s*(?:\.\w+\s+)*?\.shared\s+(?:\.align \d+\s+)?\.\w(\d+)\s+([\w$]+)(\[\d*\])?;", re.M
)
_ENDS_A_STEP = ("BRA", "jump", "EXIT", "BAR", *WARP_BARRIERS)
Regions = tuple[
    tuple[str, int, int | None], ...
]  # shared arrays: name, address, and bytes unless it is dynamic


@lru_cache(maxsize=32)
def checked_program(function: CudaFunction) -> Program:
    """From a build of its own, in which luck hides no fault.

    Its shared arrays lie far apart, so that a read past one's end does not land in the next. Its variables start as NaN.
    """
    declared = _DECLARATION.findall(ptx := function.ptx)
    gap, regions = _SHARED_SPACE // (len(declared) + 2) // 1024 * 1024, dict[int, Any]()
    ptx = _DECLARATION.sub("", ptx)
    for number, (bits, symbol, count) in enumerate(declared, 2):
        size, address = (
            (None, gap) if count == "[]" else (int(bits) // 8 * int(count[1:-1] or 1), number * gap)
        )
        # An access takes no number for its address, so that gets a register.
        through_register = rf"{{ .reg .b32 %at; mov.b32 %at, {address}; \1[%at\2 }}"
        ptx = re.sub(rf"^(.*)\[{re.escape(symbol)}([]+].*;)", through_register, ptx, flags=re.MULTILINE)
        ptx = re.sub(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", str(address), ptx)
        regions.setdefault(address, (_unmangled(symbol), address, size))
    ptx = re.sub(r"\.reg \.([fb](?:32|64))\s+(%\w+)<(\d+)>;", _poisoned, ptx)
    return _program(function, assemble(ptx), tuple(regions.values()), 0)


def _poisoned(found: re.Match) -> str:
    nan = "0x7FFFFFFF" + "FFFFFFFF" * ("64" in found[1])
    return found[0] + "".join(f"\nmov.b{found[1][1:]} {found[2]}{at}, {nan};" for at in range(int(found[3])))


def _unmangled(symbol: str) -> str:
    """C++ ends such a name with the variable's length and name, and a number if it is used twice."""
    endings = re.finditer(r"(?=(?:E|^_Z)(\d+)([A-Za-z_]\w*))", symbol)
    fits = (x[2][: int(x[1])] for x in endings if re.fullmatch(rf"\w{{{x[1]}}}E?(_+\d+_?)?", x[2]))
    return next(fits, symbol)


def program_of(function: Function, binary: Binary) -> Program:
    """Of the very code that a GPU runs."""
    return _program(function, binary, (("shared", _FIRST_SHARED, None),), binary.shared_bytes)


@lru_cache(maxsize=32)
def _listing(binary: Binary, top: Site) -> list[Instruction]:
    return instructions_of(disassemble(binary), binary.entry, top)


def _program(function: Function, binary: Binary, regions: Regions, static_bytes: int) -> Program:
    code = _listing(binary, definition_of(function))
    program = Program(sites=[each.site for each in code], instructions=code)
    program.widths = {
        at: x.width for at, x in enumerate(code) if x.name in (*LOADS, *STORES, *ATOMICS, "LDGSTS")
    }
    in_shared = [x for x in code if x.name in ("STS", "LDS", "ATOMS", "ST")]
    size = 8 if any(x.name == "ATOMS" and x.width == 8 for x in in_shared) else 4
    size = min([size, *(x.width for x in in_shared if x.width < 4)])
    for name, address, length in regions:
        is_whole, width = declarations.shared_array(name, getattr(function, "code", ""))
        cells, kind = (
            (static_bytes if length is None else length) // size,
            "u" if is_whole or size == 1 else "f",
        )
        shape = (cells // width, width) if width and not cells % width else (cells,)
        array = Buffer(
            name, "shared", shape, np.dtype(f"{kind}{size}"), address=address, is_dynamic=length is None
        )
        program.buffers.append(array)
    program.buffers.append(Buffer("(local arrays)", "local", (binary.local_bytes // 4,), U32))
    program.bind = partial(_bind, function, binary, _steps(program))
    return program


def _steps(program: Program) -> list[tuple[Any, ...]]:
    """For each: its sites, the loop that it enters or begins, the next step, and where it may jump."""
    code = program.instructions
    labels = {each.operands[0]: at for at, each in enumerate(code) if each.name == "label"}
    jumps = {at: labels[target] for at, each in enumerate(code) if (target := target_of(each))}
    loops = {head: Loop(code[at].site, sites=range(head, at + 1)) for at, head in jumps.items() if head <= at}
    ends = {0, len(code), *labels.values(), *(at + 1 for at, x in enumerate(code) if x.name in _ENDS_A_STEP)}
    runs = [
        run
        for first, end in pairwise(sorted(ends))
        for run in [range(first, first)] * (first in loops) + [range(first, end)]
    ]
    firsts = {run.start: address for address, run in reversed(list(enumerate(runs)))}
    for head, loop in loops.items():
        names = {each.name for each in code[head : loop.sites.stop]}
        is_innermost = "BAR" not in names and not any(other in loop.sites[1:] for other in loops)
        loop.head, loop.depends_on = firsts[head] + 1, {Source.LAUNCH}
        period = _INNERMOST_ROUND if is_innermost else _RING_ROUND if "LDGSTS" in names else _ROUND
        # What an atomic operation gives back may be the loop's counter.
        loop.period = 0 if names & {"ATOM", "ATOMG", "ATOMS"} else period
    program.loops, steps = [*loops.values()], []
    for address, run in enumerate(runs):
        last = run.stop - 1 if run else -1
        target = firsts[jumps[last]] + (jumps[last] <= last) if last in jumps else None
        target = len(runs) if run and code[last].name == "EXIT" else target
        steps.append((run, loops.get(run.start), address + 1, target))
        program.operations.append(
            [(run.start, None), *((at, code[at].name) for at in run if code[at].is_real)]
        )
    program.operations.append([(len(code) - 1, None)])
    return steps


def _bind(
    function: Function, binary: Binary, steps: list, machine: Machine, arguments: Sequence[Argument]
) -> Any:
    run, threads = machine.run, machine.threads
    places = {"global": lambda at, _: (at + 1) * GLOBAL, "shared": lambda _, x: SHARED + x.address}
    starts = {at: places.get(x.space, lambda *_: LOCAL)(at, x) for at, x in enumerate(run.buffers)}
    values = [
        Array(starts[run.buffers.index(x)], x.sides, x.dtype, "CF"[x.transposed])
        if isinstance(x, Buffer)
        else x
        for x in arguments
    ]
    bank = np.zeros(2**13 + _PARAMETERS, np.uint8)
    # The launch's sides, where shared and local memory lie, the top of the stack, and the dynamic bytes.
    bank[:48].view(U32)[:] = *run.block, *run.grid, 0, SHARED >> 32, 0, LOCAL >> 32, binary.local_bytes, 0
    given = np.frombuffer(record(passed(function, values)).tobytes(), np.uint8) if values else bank[:0]
    bank[_PARAMETERS:][: len(given)] = given
    constants = {
        f"c[0x0][{at:#x}]": bank[at : at + 4].view(U32)
        for at in (*range(0, 48, 4), *range(0x208, _PARAMETERS + len(given) + 4))
    }
    special = {"SR_LANEID": threads.thread % WARP_SIZE, "SR_CgaCtaId": [0], "SR_SWINHI": [SHARED >> 32]}
    special |= {"SR_LTMASK": 2 ** special["SR_LANEID"] - 1}
    for name, axes in (
        ("TID", run.block.unravel(threads.thread)),
        ("CTAID", run.grid.unravel(threads.block)),
    ):
        special |= {f"SR_{name}.{axis}": values for axis, values in zip("XYZ", axes, strict=True)}
    constants |= {name: np.asarray(each).astype(U32) for name, each in special.items()} | {
        "c[0x0][RZ]": bank[:4].view(U32)
    }
    processor = Processor(
        machine, file := RegisterFile(binary.registers, binary.local_bytes, constants), starts
    )
    return [*(partial(processor.step, *each) for each in steps), finish], file.values
