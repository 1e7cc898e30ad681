"""Checks a kernel that is no exercise, guessing whatever the lecturer did not say of its launch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from types import FunctionType

from gemmviz.checker.arguments import parse_launch, tile_side
from gemmviz.checker.execution import Execution
from gemmviz.checker.launch import Launch, refuse_large
from gemmviz.checker.machine import Dim3
from gemmviz.checker.parameters import UNKNOWN, lone_size, parameter_roles, scalar_names
from gemmviz.checker.rebind import globals_read
from gemmviz.checker.report import finding
from gemmviz.checker.result import wrong_cells
from gemmviz.checker.run import report_of
from gemmviz.checker.trace import cells_written
from gemmviz.course.marking.rows import Assignment
from gemmviz.course.verdict import Verdict, describe_launch, faults_of
from gemmviz.shapes import Shape

RAGGED, SQUARE = (33, 17, 40), (33, 33, 33)
_TINY = (2, 3, 5)
_USUAL_SIDE = 16
_OTHER_BLOCKS = ((8, 8), (32, 32), (4, 4), (64,), (128,))
_MOST_PADDING = 4
_MOST_GUESSED_SCALARS = 4
_PLACE_IN_GRID = {"blockIdx", "grid"}
Sides = tuple[int, ...]
Meanings = Mapping[str, str]  # by a parameter's name: "m", "n", "k" or "tile"


def check_kernel(kernel: FunctionType, assignment: Assignment, own_block: Sides | None) -> Verdict:
    """Raises ValueError where a fault may be the guess's and not the student's."""
    return _Search(kernel, assignment, own_block).verdict()


class _Search:
    def __init__(self, kernel: FunctionType, assignment: Assignment, own_block: Sides | None) -> None:
        self.kernel, self.assignment, self.roles = kernel, assignment, parameter_roles(kernel)
        self.given = {n: v for n, v in assignment["scalars"].items() if n in scalar_names(kernel)}
        self.square = bool(lone_size(kernel)) or "size" in self.roles.values()
        m, n, k = assignment["shape"] or (SQUARE if self.square else RAGGED)
        self.shape = m, n, k
        self.tiles, has_local_arrays = self._shared_tiles()
        self.known_block = assignment["block"] or own_block
        uneven = has_local_arrays or any(max(tile) > min(tile) + _MOST_PADDING for tile in self.tiles)
        # A thread may then compute several cells, so that the tiles do not give the block away.
        self.block_in_doubt = uneven and not self.known_block
        self.blocks = [(*assignment["block"],)] if assignment["block"] else self._likely_blocks(own_block)

    def verdict(self) -> Verdict:
        unknown = [name for name, role in self.roles.items() if role == UNKNOWN and name not in self.given]
        meanings = self._meanings(unknown) if unknown else {}
        if meanings is None:
            options = " ".join(f"--scalar {name}=NUMBER" for name in unknown)
            raise ValueError(f"No guess at {' and '.join(unknown)} makes it right: pass {options}.")
        run = self._best_run(self.shape, meanings)
        if run.errors and self._is_one_block(run):
            side = min(map(min, self.tiles))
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
        if self.block_in_doubt:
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
        names = {name for code in run.codes for name in code.co_names}
        guessed = self.square and not self.assignment["shape"]
        overflows = run.errors[0].kind == "out-of-bounds" and bool(self.tiles)
        return guessed and overflows and not names & _PLACE_IN_GRID

    def _shared_tiles(self) -> tuple[list[Sides], bool]:
        ones = {name: 1 for name, role in self.roles.items() if role == UNKNOWN} | self.given
        run = Execution(parse_launch("check", self.kernel, (1, 1, 1), 1, 1, scalars=ones), [0])
        static = [buffer for buffer in run.machine.buffers[3:] if not buffer.is_dynamic]
        tiles = [b.shape[-2:] if len(b.shape) > 1 else (math.isqrt(b.shape[0]),) * 2 for b in static]
        return tiles, any("local" in code.co_names for code in run.codes)

    def _likely_blocks(self, own_block: Sides | None) -> list[Sides]:
        """A tile's shorter side is its true one, since the longer may be padded."""
        constants = [v for v in globals_read(self.kernel).values() if type(v) is int and 4 <= v <= 32]
        sides = [side for side in (*map(min, self.tiles[:1]), *constants, _USUAL_SIDE) if 1 < side <= 32]
        blocks = [*([own_block] if own_block else []), *((side, side) for side in sides), (sides[0] ** 2,)]
        return list(dict.fromkeys([*blocks, *(_OTHER_BLOCKS if self.block_in_doubt else ())]))

    def _grids(self, shape: Shape, block: Dim3) -> list[Sides]:
        """x along either side of C, a grid that covers k too, and one cell after another."""
        if self.assignment["grid"]:
            return [(*self.assignment["grid"],)]
        m, n, _ = shape
        x, y = block[:2] if block.y > 1 else (tile_side(block),) * 2
        grids: list[Sides] = [(-(-n // x), -(-m // y)), (-(-m // x), -(-n // y))]
        if block.y == 1:
            grids.insert(0, (-(-m * n // block.x),))
        is_known = self.known_block and block == Dim3(*self.known_block)
        if block.y == 1 and is_known:  # with a guessed block, these would hide a missing guard
            grids += [(-(-n // block.x), m), (-(-m // block.x), n)]
        if "gridDim" in self.kernel.__code__.co_names:
            grids.append((-(-max(shape) // x), -(-max(shape) // y)))
        return list(dict.fromkeys(grids))

    def _runs(self, shape: Shape, meanings: Meanings, blocks: Sequence[Sides]) -> Iterator[Execution]:
        for block in blocks:
            for grid in self._grids(shape, Dim3(*block)):
                scalars = self._scalars(shape, Dim3(*block), meanings)
                run = _run(parse_launch("check", self.kernel, shape, grid, block, scalars=scalars))
                yield run
                if not _unwritten(run) and "gridDim" not in self.kernel.__code__.co_names:
                    break  # another grid can only add threads with nothing to do

    def _best_run(self, shape: Shape, meanings: Meanings) -> Execution:
        """The first that is right, or else the one that gets the most of C done."""
        faulty = []
        for run in self._runs(shape, meanings, self.blocks):
            if not run.errors:
                return run
            faulty.append(run)
        return min(faulty, key=lambda run: (_unwritten(run), wrong_cells(run.machine, run.operands).sum()))

    def _meanings(self, names: Sequence[str]) -> Meanings | None:
        """What these parameters must be for the kernel to be right on a tiny shape."""
        shape = _TINY if not self.square else (_TINY[-1],) * 3
        choices = product(("m", "n", "k", "tile"), repeat=len(names))
        for choice in choices if len(names) <= _MOST_GUESSED_SCALARS else ():
            meanings = dict(zip(names, choice, strict=True))
            if any(not run.errors for run in self._runs(shape, meanings, self.blocks[:1])):
                return meanings
        return None

    def _scalars(self, shape: Shape, block: Dim3, meanings: Meanings) -> dict[str, float]:
        values = dict(zip("mnk", shape, strict=True)) | {"tile": tile_side(block)}
        return {name: values[meaning] for name, meaning in meanings.items()} | self.given

    def _described(self, run: Execution, meanings: Meanings, limit: str = "") -> Verdict:
        launch, report = run.launch, report_of(run)
        if limit:
            warning = finding("one-block", launch.definition, limit)
            report = replace(report, findings=(*report.findings, warning))
        grid, block = ((*sides,) if sides.z > 1 else sides[:2] for sides in (launch.grid, launch.block))
        scalars = self._scalars(launch.sizes, launch.block, meanings)
        words = [describe_launch(launch.sizes, grid, block), *(f"{n}={v}" for n, v in scalars.items())]
        return Verdict(() if report.ok else faults_of(report), report, ", ".join(words))


def _run(launch: Launch) -> Execution:
    if launch.refusal:
        raise ValueError(launch.refusal.message)
    refuse_large(launch.problem, launch.grid.size * launch.block.size)
    return Execution(launch, range(launch.grid.size))


def _unwritten(run: Execution) -> int:
    return run.operands.c.size - len(set(cells_written(run.machine, 2)))
