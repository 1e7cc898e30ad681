"""An exercise: one record, for the lessons' and for a lecturer's own."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from gemmviz.checker import Report
from gemmviz.checker.report import WARNINGS
from gemmviz.shapes import Shape


@dataclass(frozen=True, eq=False)
class Exercise:
    """What an answer must do. `course.grade` and `gemmviz check --assignment` take it.

    Parameters
    ----------
    name
        What the student must call the answer.
    shapes
        Tuples of sizes on which a kernel is tried. Its goals are judged on the first.
    launch
        From a shape's sizes to `(grid, block)`. Without it, the exercise is a challenge: the answer gives a
        matrix product with a launch of its own, and is ranked by its predicted time.
    arguments
        From a NumPy random generator and a shape's sizes to the kernel's arguments. A kernel may leave the
        last ones out. Fill its output with NaN, so that a cell that it never writes is seen.
    result
        From those arguments to what the last array should then hold, or to a tuple for the last few.
        Without it, the kernel must compute C = A·B, and it is also tried on shapes from its own tile.
    hidden_shapes
        More shapes, which no message names. Add them in a file that you do not hand out.
    tolerance
        The largest error of a float, as a share of the result's largest value. Integers must be exact.
    goals
        Functions from the checker's report to what is missing in words, or to None.
    forbidden
        Warnings that fail the answer, such as "uncoalesced" and "bank-conflict".
    timed
        The (m, n, k) at which a kernel that takes A, B and C gets a predicted time on an H200.
    layout
        Of A and B there, and in a product's other trials.
    most_seconds
        The longest predicted time that passes.
    hints
        What `course.hint` prints, one more each time.
    points
        What a solved answer earns.
    judge
        For an answer that is no kernel: from the student's function to its fault in words, or to None.

    Examples
    --------
    >>> import numpy as np
    >>> from gemmviz import course
    >>> from numba import cuda
    >>> doubling = course.Exercise(
    ...     "double",
    ...     shapes=[(64,), (70,)],
    ...     launch=lambda n: ((n + 31) // 32, 32),
    ...     arguments=lambda random, n: (random.random(n), np.full(n, np.nan)),
    ...     result=lambda x, out: 2 * x,
    ... )
    >>> @cuda.jit
    ... def double(x, out):
    ...     i = cuda.grid(1)
    ...     if i < out.size:
    ...         out[i] = 2 * x[i]
    >>> course.grade(double, doubling)
    Solved.
    """

    name: str
    shapes: Sequence[Any] = ()
    launch: Any = None
    _: KW_ONLY
    arguments: Any = None
    result: Any = None
    hidden_shapes: Sequence[Any] = ()
    tolerance: float = 1e-4
    goals: Sequence[Callable[[Report], str | None]] = ()
    forbidden: Sequence[str] = ()
    timed: Shape | None = None
    layout: str = "nn"
    most_seconds: float | None = None
    hints: Sequence[str] = ()
    points: float = 1
    judge: Any = None

    def __post_init__(self) -> None:
        shapes = *self.shapes, *self.hidden_shapes
        needs = {
            "a name that a function can have": self.name.isidentifier(),
            "shapes that are tuples, such as [(64,), (70,)]": all(type(each) is tuple for each in shapes),
            "both shapes and a launch": bool(self.shapes) == bool(self.launch) >= bool(self.result or shapes),
            "both arguments and a result": bool(self.arguments) == bool(self.result),
            "a timed shape": self.timed or (self.launch or self.judge) and not self.most_seconds,
            f"a list of forbidden warnings from {sorted(WARNINGS)}": WARNINGS.issuperset(self.forbidden),
            "a list of hints, and not one text": not isinstance(self.hints, str),
        }
        for need in (need for need, is_met in needs.items() if not is_met):
            raise ValueError(f"The exercise {self.name!r} needs {need}.")
