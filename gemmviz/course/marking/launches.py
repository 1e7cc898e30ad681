"""Checks a kernel that is no exercise, and guesses what nobody has stated of its launch."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from numbers import Integral

from gemmviz.checker.execution import Execution, run_blocks
from gemmviz.checker.launch import MOST_PRODUCTS, MOST_THREADS, Launch, parse_launch, refusal_of, tile_side
from gemmviz.checker.machine import Dim3
from gemmviz.checker.parameters import (
    MATRICES,
    UNKNOWN,
    bound_roles,
    lone_size,
    parameter_roles,
    scalar_names,
)
from gemmviz.checker.profiling.sample import KernelFaultError, Sample
from gemmviz.checker.report import definition_of, finding
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.declarations import launched_block
from gemmviz.compiling.kernels import Function, parameter_names
from gemmviz.course.marking.attempts import Array, OwnLaunch
from gemmviz.course.marking.geometry import Geometry, Sides
from gemmviz.course.marking.rows import Assignment
from gemmviz.course.trials import LARGE, resized, sampled_execution, shapes_for
from gemmviz.course.verdict import Verdict, describe_launch, verdict_on
from gemmviz.shapes import Shape

RAGGED, SQUARE = (33, 17, 40), (33, 33, 33)
_TINY = (2, 3, 5)
_MOST_GUESSED_SCALARS = 4
_NEEDS_A_SQUARE = "It takes one size, so it is written for square matrices: give a square --shape."
_PLACE_IN_GRID = {"blockIdx", "grid"}
_TRANSPOSED = re.compile(r"(?:d_)?[ab]_?(?:t|tr|trans\w*)", re.I)
Meanings = Mapping[str, str]  # by a parameter's name: "m", "n", "k" or "tile"
Guesses = Callable[[Shape], list[tuple[Sides, Sides]]]  # grids and blocks


def check_kernel(kernel: Function, assignment: Assignment, own: OwnLaunch) -> Verdict:
    """Raises ValueError where a fault may be the guess's and not the student's."""
    return _Search(kernel, assignment, own).verdict()


class _Search:
    def __init__(self, kernel: Function, assignment: Assignment, own: OwnLaunch) -> None:
        self.kernel, self.assignment, self.roles = kernel, assignment, parameter_roles(kernel)
        self.given = {n: v for n, v in assignment.scalars.items() if n in scalar_names(kernel)}
        self.unknown = [n for n, role in self.roles.items() if role == UNKNOWN and n not in self.given]
        self.square = bool(lone_size(kernel)) or "size" in self.roles.values()
        m, n, k = assignment.shape or (SQUARE if self.square else RAGGED)
        self.shape, self.tiny = (m, n, k), (_TINY[-1],) * 3 if self.square else _TINY
        self.passed = dict(zip(parameter_names(kernel), own.arguments, strict=False))
        self.matrices = {role: self.passed.get(name) for name, role in self.roles.items() if role in MATRICES}
        c, self.adds_to_c = self.matrices["C"], False
        self.may_add_to_c = isinstance(c, Array) and c.is_cleared and "beta" not in self.roles.values()
        block, grid = (tuple(sides or ()) or None for sides in (assignment.block, assignment.grid))
        if isinstance(kernel, CudaFunction) and (sides := launched_block(kernel.__name__, kernel.code)):
            own = replace(own, block=own.block or Dim3(*sides))
        self.own = OwnLaunch() if block or grid else own
        self.translated = cache(self._translated)
        self.geometry = Geometry(self.translated(frozenset(self.unknown)), block or self.own.block, grid)
        self.geometry.parts = self.own.grid.z if self.own.grid else 1

    def _translated(self, whole_numbers: frozenset[str]) -> Launch:
        """Which parameters are whole numbers decides the kernel's types, and whether it takes an alpha."""
        return parse_launch(self.kernel, 1, 1, 1, **dict.fromkeys(whole_numbers, 1) | self.given)

    def verdict(self) -> Verdict:
        own = self.own
        if own.block and (
            refusal := refusal_of(self.kernel, own.grid or Dim3(1), own.block, own.shared_bytes)
        ):
            return Verdict((refusal,), launch=f"block={(*own.block,)}")
        meanings = self._meanings(self.unknown) if self.unknown else {}
        if meanings is None:
            options = " ".join(f"--scalar {name}=NUMBER" for name in self.unknown)
            raise ValueError(f"No guess at {' and '.join(self.unknown)} makes it right: pass {options}.")
        run, guesses = self._guessed_run(meanings)
        if not run.is_right and self.may_add_to_c and "before writing it" in run.errors[0].message:
            self.adds_to_c = True
            run, guesses = self._guessed_run(meanings)
        if not run.is_right and self._is_one_block(run):
            side = min(map(min, self.geometry.tiles))
            small = self._best_run((max(side - 3, 1),) * 3, meanings, guesses)
            verdict = self._described(small, meanings, f"It has no way past one block of {side}×{side}.")
            return self._with_own_launch(verdict)
        if not run.is_right and run.errors[0].kind not in ("crash", "unsupported"):
            self._refuse_a_doubtful_launch(run)
        if not run.is_right and not self.square:
            self._refuse_doubtful_sizes(run)
        if run.is_right and not self.assignment.shape and not self.assignment.grid:
            run = self._fault_on_its_own_shapes(meanings, guesses) or run
        return self._with_own_launch(self._described(run, meanings))

    def _guessed_run(self, meanings: Meanings) -> tuple[Execution, Guesses]:
        """The best, and the guesses of its kind for other shapes."""
        geometry = self.geometry
        run = self._best_run(self.shape, meanings, lambda shape: geometry.launches(shape, geometry.blocks))
        if _unwritten(run) and (in_blocks := self._in_whole_blocks(meanings)):
            return self._best_run(self.shape, meanings, in_blocks), in_blocks
        return run, lambda shape: geometry.launches(shape, [run.launch.block])

    def _fault_on_its_own_shapes(self, meanings: Meanings, guesses: Guesses) -> Execution | None:
        probe = run_blocks(self._launch(LARGE, *guesses(LARGE)[-1], meanings), [0], shortens=True)
        shapes = [
            (max(shape),) * 3 if self.square else shape
            for shape in shapes_for(probe)
            if not self.square or max(shape) < 256
        ]
        runs = (self._best_run(shape, meanings, guesses) for shape in dict.fromkeys(shapes))
        return next((run for run in runs if not run.is_right), None)

    def _with_own_launch(self, verdict: Verdict) -> Verdict:
        """A right kernel must also be right as the student launches it."""
        own, (a, b, c) = self.own, (self.matrices[name] for name in MATRICES)
        if not (verdict.report and own.grid and own.block and isinstance(c, Array)):
            return verdict
        for found in verdict.report.findings:
            if found.kind == "needs-zeroed-c" and not c.is_cleared:
                message = "It adds to C, and its own launch passes a C that is not zeros: clear C first."
                return replace(verdict, faults=(replace(found, kind="wrong-result", message=message),))
        if not (isinstance(a, Array) and isinstance(b, Array) and (shape := _product_of(a, b, c))):
            return verdict
        sizes = {name: x for name, x in self.passed.items() if self.roles.get(name) not in ("alpha", "beta")}
        scalars = {name: int(value) for name, value in sizes.items() if isinstance(value, Integral)}
        launch = self._launch(shape, own.grid, own.block, {}, scalars)
        is_small = math.prod(shape) <= MOST_PRODUCTS and own.grid.size * own.block.size <= MOST_THREADS
        try:
            run = Execution(launch) if is_small else sampled_execution(Sample(launch))
        except KernelFaultError as error:
            return Verdict((error.fault,), launch=describe_launch(launch))
        return verdict if run is None or run.is_right else verdict_on(run)

    def _refuse_a_doubtful_launch(self, run: Execution) -> None:
        if self.square and len(set(self.shape)) > 1:
            raise ValueError(_NEEDS_A_SQUARE)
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
        if other and self._guessed_run(other)[0].is_right:
            values = self._scalars(self.shape, run.launch.block, other)
            options = " ".join(f"--scalar {name}={values[name]}" for name in other)
            raise ValueError(
                "It is right only if its numbers do not mean what their names suggest (C is m×n, and the sum "
                f"runs over k). If that is allowed, pass {options}."
            )

    def _is_one_block(self, run: Execution) -> bool:
        """Whether it keeps whole matrices in shared memory, which is then too small for our shape."""
        guessed = self.square and not self.assignment.shape
        overflows = run.errors[0].kind == "out-of-bounds" and bool(self.geometry.tiles)
        return guessed and overflows and not self.geometry.names & _PLACE_IN_GRID

    def _launch(
        self,
        shape: Shape,
        grid: Sides,
        block: Sides,
        meanings: Meanings,
        own: Mapping[str, int] | None = None,
    ) -> Launch:
        scalars = {**self._scalars(shape, Dim3(*block), meanings), **(own or {})}
        roles = bound_roles(self.kernel, tile_side(Dim3(*block)), scalars)
        launch = replace(
            resized(self.translated(frozenset(scalars)), shape, grid),
            block=Dim3(*block),
            roles=roles,
            shared_bytes=self.own.shared_bytes if own is not None else None,
        )
        # What adds the product to any C is right when C starts as zeros.
        return replace(launch, problem=replace(launch.problem, beta=1)) if self.adds_to_c else launch

    def _run(self, shape: Shape, grid: Sides, block: Sides, meanings: Meanings) -> Execution:
        launch = self._launch(shape, grid, block, meanings)
        if launch.refusal:
            raise ValueError(launch.refusal.message)
        if "size" in launch.roles and len(set(shape)) > 1:
            raise ValueError(_NEEDS_A_SQUARE)
        return Execution(launch)

    def _best_run(self, shape: Shape, meanings: Meanings, guesses: Guesses) -> Execution:
        """The first that is right, or else the one that gets the most of C done."""
        faulty = []
        for run in (self._run(shape, *guess, meanings) for guess in guesses(shape)):
            if run.is_right:
                return run
            faulty.append(run)
        return min(faulty, key=_unwritten)

    def _in_whole_blocks(self, meanings: Meanings) -> Guesses | None:
        """If a tiny C needs a block for each row or cell. Such grids would hide other kernels' faults."""
        if not _unwritten(self._tiny_run(meanings)):
            return None
        runs = [
            self._run(self.tiny, *each, meanings) for each in self.geometry.whole_block_launches(self.tiny)
        ]
        covering = [at for at, run in enumerate(runs) if not run.unwritten]
        best = min(covering, key=lambda at: len(runs[at].errors), default=None)
        return None if best is None else lambda shape: [self.geometry.whole_block_launches(shape)[best]]

    def _tiny_run(self, meanings: Meanings) -> Execution:
        geometry = self.geometry
        return self._best_run(
            self.tiny, meanings, lambda shape: geometry.launches(shape, geometry.blocks[:1])
        )

    def _meanings(self, names: Sequence[str]) -> Meanings | None:
        """What these parameters must be for the kernel to be right on a tiny shape."""
        if len(names) > _MOST_GUESSED_SCALARS:
            return None
        choices = product(("m", "n", "k", "tile"), repeat=len(names))
        guesses = (dict(zip(names, choice, strict=True)) for choice in choices)
        return next((guess for guess in guesses if self._tiny_run(guess).is_right), None)

    def _scalars(self, shape: Shape, block: Dim3, meanings: Meanings) -> dict[str, float]:
        values = dict(zip("mnk", shape, strict=True)) | {"tile": tile_side(block)}
        return {name: values[meaning] for name, meaning in meanings.items()} | self.given

    def _described(self, run: Execution, meanings: Meanings, limit: str = "") -> Verdict:
        verdict, top = verdict_on(run), definition_of(self.kernel)
        assert verdict.report is not None
        limits = {"one-block": limit, "needs-zeroed-c": "It adds to C." if self.adds_to_c else ""}
        warnings = [finding(kind, top, words) for kind, words in limits.items() if words]
        report = replace(verdict.report, findings=(*verdict.report.findings, *warnings))
        scalars = self._scalars(run.launch.sizes, run.launch.block, meanings)
        words = [verdict.launch, *(f"{name}={value}" for name, value in scalars.items())]
        return Verdict(verdict.faults, report, ", ".join(words))


def _unwritten(run: Execution) -> int:
    """A run that was stopped does not show that its grid is too small."""
    return 0 if run.run.stopped else run.unwritten


def _product_of(a: Array, b: Array, c: Array) -> Shape | None:
    """The shape, if these arrays, flat or not, are those of a product."""
    in_a, in_b, in_c = (math.prod(each.shape) for each in (a, b, c))
    m = math.isqrt(in_a * in_c // max(in_b, 1))
    n, k = (in_c // m, in_a // m) if m else (0, 0)
    sides = zip((a, b, c), ((m, k), (k, n), (m, n)), strict=True)
    return (m, n, k) if m and all(each.shape in (pair, (math.prod(pair),)) for each, pair in sides) else None
