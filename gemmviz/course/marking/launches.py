"""Checks a kernel that is no exercise, guessing whatever the lecturer did not say of its launch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from types import FunctionType

from gemmviz.checker.arguments import parse_launch, tile_side
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import refuse_large
from gemmviz.checker.machine import Dim3
from gemmviz.checker.parameters import MATRICES, UNKNOWN, lone_size, parameter_roles, scalar_names
from gemmviz.checker.report import finding
from gemmviz.checker.result import wrong_cells
from gemmviz.checker.run import report_of
from gemmviz.checker.trace import cells_written
from gemmviz.course.marking.attempts import OwnLaunch
from gemmviz.course.marking.geometry import Geometry, Sides
from gemmviz.course.marking.rows import Assignment
from gemmviz.course.verdict import Verdict, describe_launch, faults_of
from gemmviz.shapes import Shape

RAGGED, SQUARE = (33, 17, 40), (33, 33, 33)
_TINY = (2, 3, 5)
_MOST_GUESSED_SCALARS = 4
_PLACE_IN_GRID = {"blockIdx", "grid"}
_TRANSPOSED = re.compile(r"(?:d_)?[ab]_?(?:t|tr|trans\w*)", re.I)
Meanings = Mapping[str, str]  # by a parameter's name: "m", "n", "k" or "tile"


def check_kernel(kernel: FunctionType, assignment: Assignment, own: OwnLaunch) -> Verdict:
    """Raises ValueError where a fault may be the guess's and not the student's."""
    return _Search(kernel, assignment, own).verdict()


class _Search:
    def __init__(self, kernel: FunctionType, assignment: Assignment, own: OwnLaunch) -> None:
        self.kernel, self.assignment, self.roles = kernel, assignment, parameter_roles(kernel)
        self.given = {n: v for n, v in assignment["scalars"].items() if n in scalar_names(kernel)}
        self.unknown = [n for n, role in self.roles.items() if role == UNKNOWN and n not in self.given]
        self.square = bool(lone_size(kernel)) or "size" in self.roles.values()
        m, n, k = assignment["shape"] or (SQUARE if self.square else RAGGED)
        self.shape, self.tiny = (m, n, k), (_TINY[-1],) * 3 if self.square else _TINY
        self.may_add_to_c, self.adds_to_c = own.passes_zeros and "beta" not in self.roles.values(), False
        scalars = dict.fromkeys(self.unknown, 1) | self.given
        probe = Execution(parse_launch("check", kernel, (1, 1, 1), 1, 1, scalars=scalars), [0])
        self.geometry = Geometry(probe, assignment["block"], assignment["grid"], own.block)

    def verdict(self) -> Verdict:
        meanings = self._meanings(self.unknown) if self.unknown else {}
        if meanings is None:
            options = " ".join(f"--scalar {name}=NUMBER" for name in self.unknown)
            raise ValueError(f"No guess at {' and '.join(self.unknown)} makes it right: pass {options}.")
        run = self._best_run(self.shape, meanings)
        if run.errors and self.may_add_to_c and "wrong-result" in run.machine.first_blocks:  # it read unset C
            self.adds_to_c = True
            run = self._best_run(self.shape, meanings)
        if run.errors and _unwritten(run):
            run = self._run_in_whole_blocks(meanings) or run
        if run.errors and self._is_one_block(run):
            side = min(map(min, self.geometry.tiles))
            small = self._best_run((max(side - 3, 1),) * 3, meanings)
            if not small.errors:
                return self._described(small, meanings, f"It has no way past one block of {side}×{side}.")
        if run.errors and run.errors[0].kind not in ("crash", "unsupported"):
            self._refuse_a_doubtful_launch(run)
        if run.errors and not self.square:
            self._refuse_doubtful_sizes(run)
        return self._described(run, meanings)

    def _refuse_a_doubtful_launch(self, run: Execution) -> None:
        if self.square and len(set(self.shape)) > 1:
            raise ValueError(
                "It takes one size, so it is written for square matrices: give a square --shape."
            )
        for name, role in self.roles.items():
            if role in MATRICES and _TRANSPOSED.fullmatch(name):
                raise ValueError(f"By its name {name} is transposed, and the marker passes {role} as it is.")
        if self.geometry.block_in_doubt:
            raise ValueError(
                "Its threads may each compute several cells, and no usual block makes it right: pass "
                f"--block. With {tuple(run.launch.block[:2])}: {run.errors[0].message}"
            )

    def _refuse_doubtful_sizes(self, run: Execution) -> None:
        sizes = [n for n, role in self.roles.items() if role in ("m", "n", "k", "alpha", "beta")]
        named = [name for name in sizes if name.lower() not in ("alpha", "beta") and name not in self.given]
        other = self._meanings(named) if named else None
        if other and not self._best_run(self.shape, other).errors:
            values = self._scalars(self.shape, run.launch.block, other)
            options = " ".join(f"--scalar {name}={values[name]}" for name in other)
            raise ValueError(
                "It is right only if its numbers do not mean what their names suggest (C is m×n, and the sum "
                f"runs over k). If that is allowed, pass {options}."
            )

    def _is_one_block(self, run: Execution) -> bool:
        """Whether it keeps whole matrices in shared memory, which is then too small for our shape."""
        guessed = self.square and not self.assignment["shape"]
        overflows = run.errors[0].kind == "out-of-bounds" and bool(self.geometry.tiles)
        return guessed and overflows and not self.geometry.names & _PLACE_IN_GRID

    def _run(self, shape: Shape, grid: Sides, block: Sides, meanings: Meanings) -> Execution:
        scalars = self._scalars(shape, Dim3(*block), meanings)
        launch = parse_launch("check", self.kernel, shape, grid, block, scalars=scalars)
        if self.adds_to_c:  # what adds the product to any C is right when C starts as zeros
            launch = replace(launch, problem=replace(launch.problem, beta=1))
        if launch.refusal:
            raise ValueError(launch.refusal.message)
        refuse_large(launch.problem, launch.grid.size * launch.block.size)
        return Execution(launch, range(launch.grid.size))

    def _runs(self, shape: Shape, meanings: Meanings, blocks: Sequence[Sides]) -> Iterator[Execution]:
        for block in blocks:
            for grid in self.geometry.grids(shape, Dim3(*block)):
                run = self._run(shape, grid, block, meanings)
                yield run
                if not _unwritten(run) and "gridDim" not in self.geometry.names:
                    break  # another grid can only add threads with nothing to do

    def _best_run(self, shape: Shape, meanings: Meanings) -> Execution:
        """The first that is right, or else the one that gets the most of C done."""
        faulty = []
        for run in self._runs(shape, meanings, self.geometry.blocks):
            if not run.errors:
                return run
            faulty.append(run)
        return min(faulty, key=lambda run: (_unwritten(run), wrong_cells(run.machine, run.operands).sum()))

    def _run_in_whole_blocks(self, meanings: Meanings) -> Execution | None:
        """If a tiny C needs a block for each row or cell. Such grids would hide other kernels' faults."""
        if not all(map(_unwritten, self._runs(self.tiny, meanings, self.geometry.blocks[:1]))):
            return None
        tiny, full = map(self.geometry.whole_block_launches, (self.tiny, self.shape))
        runs = {
            launch: self._run(self.tiny, *each, meanings) for each, launch in zip(tiny, full, strict=True)
        }
        covering = [launch for launch, run in runs.items() if not _unwritten(run)]
        best = min(covering, key=lambda launch: len(runs[launch].errors), default=None)
        return self._run(self.shape, *best, meanings) if best else None

    def _is_right_when_tiny(self, meanings: Meanings) -> bool:
        return any(not run.errors for run in self._runs(self.tiny, meanings, self.geometry.blocks[:1]))

    def _meanings(self, names: Sequence[str]) -> Meanings | None:
        """What these parameters must be for the kernel to be right on a tiny shape."""
        if len(names) > _MOST_GUESSED_SCALARS:
            return None
        choices = product(("m", "n", "k", "tile"), repeat=len(names))
        guesses = (dict(zip(names, choice, strict=True)) for choice in choices)
        return next(filter(self._is_right_when_tiny, guesses), None)

    def _scalars(self, shape: Shape, block: Dim3, meanings: Meanings) -> dict[str, float]:
        values = dict(zip("mnk", shape, strict=True)) | {"tile": tile_side(block)}
        return {name: values[meaning] for name, meaning in meanings.items()} | self.given

    def _described(self, run: Execution, meanings: Meanings, limit: str = "") -> Verdict:
        launch, report = run.launch, report_of(run)
        limits = {"one-block": limit, "needs-zeroed-c": "It adds to C." if self.adds_to_c else ""}
        warnings = [finding(kind, launch.definition, words) for kind, words in limits.items() if words]
        report = replace(report, findings=(*report.findings, *warnings))
        grid, block = ((*sides,) if sides.z > 1 else sides[:2] for sides in (launch.grid, launch.block))
        scalars = self._scalars(launch.sizes, launch.block, meanings)
        words = [describe_launch(launch.sizes, grid, block), *(f"{n}={v}" for n, v in scalars.items())]
        return Verdict(() if report.ok else faults_of(report), report, ", ".join(words))


def _unwritten(run: Execution) -> int:
    return run.operands.c.size - len(set(cells_written(run.machine, 2)))
