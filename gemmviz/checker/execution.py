"""One run of a kernel on the CPU, and the findings that it leads to."""

import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from types import CodeType, FunctionType

import numpy as np

from gemmviz.checker.arrays import Array
from gemmviz.checker.crashes import explain_crash
from gemmviz.checker.intrinsics import intrinsics
from gemmviz.checker.launch import Launch
from gemmviz.checker.loops import LoopGuard
from gemmviz.checker.machine import READ, WRITE, Buffer, Machine, TooLargeError
from gemmviz.checker.races import find_races
from gemmviz.checker.rebind import Rebinder
from gemmviz.checker.report import Finding, Site, Stop, finding
from gemmviz.checker.result import Operands, compare, make_operands, wrong_cells
from gemmviz.checker.scalars import Single
from gemmviz.checker.scheduler import Scheduler
from gemmviz.checker.stale import find_stale_read
from gemmviz.checker.trace import cells_written, tabulate
from gemmviz.checker.traffic import find_slow_accesses

_BAD_ACCESSES = ("out-of-bounds", "input-written")


class Execution:
    """Runs these blocks. With `edited` code in place of a function's own, it ends at the first bad access."""

    def __init__(
        self, launch: Launch, blocks: Iterable[int], edited: dict[CodeType, CodeType] | None = None
    ) -> None:
        machine = Machine(launch.grid, launch.block, launch.sizes, launch.shared_bytes)
        machine.fatal_kinds = _BAD_ACCESSES if edited else ()
        self.launch, self.machine = launch, machine
        self.operands, self.scheduler = make_operands(launch.problem), Scheduler(machine)
        arguments = launch.arguments(
            _global_arrays(machine, self.operands, launch.flat), launch.sizes, Single
        )
        rebinder = Rebinder(machine, intrinsics(machine, self.scheduler.wait), LoopGuard(machine))
        self.codes = rebinder.codes
        rebinder.edited = edited or {}

        def run() -> None:
            self.scheduler.launch(partial(run_thread, rebinder.function(launch.function), arguments), blocks)

        self.stopped = execute(machine, run, launch.definition)

    @cached_property
    def table(self) -> np.recarray:
        return tabulate(self.machine)

    @cached_property
    def errors(self) -> list[Finding]:
        """The causes, without what merely follows from them: a race also spoils the result."""
        machine, table = self.machine, self.table
        errors = self._noticed("out-of-bounds", "input-written")
        if self.stopped:
            return errors if errors and self.stopped.kind == "out-of-bounds" else [self.stopped, *errors]
        if errors := errors + list(find_races(machine, table)):
            return errors
        errors = list(compare(machine, table, self.operands, self.launch.definition))
        if not any(found.kind == "wrong-result" for found in errors):
            return errors
        if garbage := self._garbage_in_c():
            in_shared = [found for found in garbage if found.kind == "unwritten-shared"]
            return in_shared or garbage + [found for found in errors if found.kind != "wrong-result"]
        return [*find_stale_read(machine, table, self._wrong_writes()), *errors]

    def _garbage_in_c(self) -> list[Finding]:
        """Reading an unset cell is a mistake only if its value reaches C, where it shows as NaN."""
        has_nan = any(cell != cell for cell in self.machine.buffers[2].cells)
        if not has_nan and not self.machine.read_unset_integer:
            return []
        return self._noticed("wrong-result", "unwritten-local", "unwritten-shared")

    def noticed_warnings(self) -> list[Finding]:
        return [found for found in self.machine.noticed.values() if found.severity == "warning"]

    def slow_accesses(self) -> list[Finding]:
        return list({(f.kind, f.line): f for f in find_slow_accesses(self.machine, self.table)}.values())

    def faulty_block(self) -> int:
        """A block that shows the first error, where one can be named."""
        if self.errors[0].kind in self.machine.first_blocks:
            return self.machine.first_blocks[self.errors[0].kind]
        writes = self._wrong_writes()
        blocks = writes.block[writes.operation == WRITE]
        return int(blocks[0]) if len(blocks) else 0

    def _wrong_writes(self) -> np.recarray:
        writes = self.table[(self.table.array == 2) & (self.table.operation != READ)]
        return writes[wrong_cells(self.machine, self.operands)[writes.cell]]

    def wrote_only_right_cells(self) -> bool:
        """As far as some of the blocks can tell: a cell that atomic additions build up is not judged."""
        wrong = wrong_cells(self.machine, self.operands)
        return not self.stopped and not wrong[cells_written(self.machine, 2)].any()

    def _noticed(self, *kinds: str) -> list[Finding]:
        return [found for found in self.machine.noticed.values() if found.kind in kinds]


def _global_arrays(machine: Machine, operands: Operands, flat: bool) -> list[Array]:
    layout = operands.problem.layout + "n"
    for name, values, letter in zip("ABC", (operands.a, operands.b, operands.c), layout, strict=True):
        stored = values.T if letter == "t" else values
        unset = name == "C" and operands.problem.beta == 0
        cells: list[float | None] = (
            [None] * values.size if unset else list(map(Single, stored.ravel().tolist()))
        )
        scalar = machine.scalar_type(np.float32)
        machine.add_logged(Buffer("global", values.shape, scalar, cells, name, transposed=letter == "t"))
    matrices = [Array(machine, buffer) for buffer in machine.buffers]
    return [matrix.as_stored() for matrix in matrices] if flat else matrices


def run_thread(kernel: FunctionType, arguments: list[object]) -> None:
    if kernel(*arguments) is not None:
        raise Stop("crash", "The kernel returns a value, which Numba refuses: store the result in C.")


def execute(machine: Machine, run: Callable[[], None], definition: Site) -> Finding | None:
    """Calls `run`, which runs the kernel. Gives the finding that ended it early, if one did."""
    tracer = sys.gettrace()
    try:
        with np.errstate(all="ignore"):
            run()
    except TooLargeError:
        raise
    except (Stop, Exception) as error:
        site, code, offset, call = definition, None, 0, error.__traceback__
        while call:
            if id(call.tb_frame.f_code) in machine.first_site:
                code, offset = call.tb_frame.f_code, call.tb_lasti
                site = Site(code.co_filename, call.tb_lineno)
            call = call.tb_next
        if isinstance(error, Stop):
            return finding(error.kind, error.site or site, error.message)
        return finding("crash", site, f"Thread {machine.who()} {explain_crash(error, code, offset)}")
    finally:
        sys.settrace(tracer)
    return None
