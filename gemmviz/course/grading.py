"""`grade` and `hint`: from an answer's name to its exercise."""

import dis
import linecache
import math
import textwrap
from collections import Counter
from dataclasses import replace

from gemmviz.checker.launch import function_of
from gemmviz.checker.profiling.sample import KernelFaultError
from gemmviz.checker.profiling.trace import trace_of
from gemmviz.checker.report import Site, definition_of, finding, in_its_words
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.kernels import Function
from gemmviz.course.challenge import grade_challenge
from gemmviz.course.exercise import Exercise
from gemmviz.course.functions import grade_function
from gemmviz.course.kernels import grade_product, grade_result
from gemmviz.course.lessons import EXERCISES, NUMBERS
from gemmviz.course.progress import note_solved
from gemmviz.course.speed import predict_speed
from gemmviz.course.verdict import Verdict, describe_launch, is_kernel, not_a_kernel
from gemmviz.views.words import quantity

_hints_asked: Counter[str] = Counter()


def grade(answer: object, exercise: Exercise | None = None) -> Verdict:
    """Checks an answer to an exercise.

    A solved kernel that is timed also gets its predicted time and energy on an H200, in `speed`.

    Parameters
    ----------
    answer
        The function or the kernel.
    exercise
        A lecturer's own. Without it, the answer's name chooses one of the lessons', such as `exercise_2`.

    Examples
    --------
    >>> from gemmviz import course
    >>> def exercise_7(runs, deadline):
    ...     return None
    >>> course.grade(exercise_7).ok
    False
    """
    function, exercise = _with_its_exercise("grade", answer, exercise)
    verdict = grade_as(exercise, function, is_kernel(answer), timed=True)
    if verdict and exercise is EXERCISES.get(exercise.name):
        note_solved(exercise.name, verdict.speed.time if verdict.speed else math.inf)
    return verdict


def hint(answer: object, exercise: Exercise | None = None) -> None:
    """Prints the exercise's hints: one more each time that it is called.

    Parameters
    ----------
    answer, exercise
        As in `grade`.

    Examples
    --------
    >>> from gemmviz import course
    >>> def exercise_7(runs, deadline):
    ...     return None
    >>> course.hint(exercise_7)
    Hint 1 of 3: Energy is seconds times watts.
    ...
    """
    function, exercise = _with_its_exercise("hint", answer, exercise)
    _hints_asked[name := exercise.name] += 1
    hints = [in_its_words(definition_of(function), words) for words in exercise.hints] or ["There is none."]
    for number, words in enumerate(hints[: _hints_asked[name]], 1):
        print(textwrap.fill(f"Hint {number} of {len(hints)}: {words}", 100, subsequent_indent="  "))
    if _hints_asked[name] < len(hints):
        print("Run this again for the next.")


def _with_its_exercise(caller: str, answer: object, exercise: object) -> tuple[Function, Exercise]:
    function = function_of(answer)
    if function is None or not isinstance(exercise := exercise or EXERCISES.get(function.__name__), Exercise):
        given = function.__name__ if function else f"a {type(answer).__name__}"
        raise ValueError(
            f"{caller} takes a function named after its exercise, such as exercise_2, not {given}. The "
            f"exercises are {', '.join(NUMBERS)}. Pass a lecturer's Exercise second, and for any other "
            "kernel use gemmviz.check."
        )
    if function.__name__ != exercise.name:  # or it would be solved here, and missing when it is marked
        raise ValueError(f"This answer must be called {exercise.name}, and not {function.__name__}.")
    return function, exercise


def grade_as(exercise: Exercise, function: Function, is_jitted: bool = True, timed: bool = False) -> Verdict:
    """An answer whose time decides its mark is always timed."""
    if exercise.launch and not is_jitted:
        return not_a_kernel(function)
    top, of_a_kernel = _definition(function), grade_result if exercise.result else grade_product
    grader = of_a_kernel if exercise.launch else grade_function if exercise.judge else grade_challenge
    try:
        verdict = grader(exercise, function, top)
        if verdict.sample and exercise.timed and (timed or exercise.most_seconds):
            verdict = replace(verdict, speed=predict_speed(exercise, trace_of(verdict.sample)))
    except KernelFaultError as error:
        verdict = Verdict((error.fault,), launch=describe_launch(error.launch))
    except ValueError as refusal:
        verdict = Verdict((finding("cannot-check", top, str(refusal)),))
    if verdict.speed and verdict.speed.time > (most := exercise.most_seconds or math.inf):
        times = f"{quantity(verdict.speed.time, 's')}, and must take at most {quantity(most, 's')}"
        verdict = Verdict((finding("goal-missed", top, f"It is right, but is predicted to take {times}."),))
    if not verdict.ok and (line := first_blank(function)):
        blank = finding("blank", Site(top.file, line), "Replace each ... with your own code.")
        verdict = Verdict((blank,))
    call = f"course.hint({exercise.name})" if exercise.name in EXERCISES else "the same call with course.hint"
    return replace(verdict, hint_call=call if exercise.hints else "", sample=None)


def _definition(function: Function) -> Site:
    """The line of `def`, below the decorator."""
    file, line, _ = definition_of(function)
    return Site(file, line + linecache.getline(file, line).lstrip().startswith("@"))


def first_blank(function: Function) -> int | None:
    """The line of the first `...` that is not an index, as in `tile[...] = 0`."""
    instructions = [] if isinstance(function, CudaFunction) else list(dis.get_instructions(function))
    for blank, after in zip(instructions, [*instructions[1:], *instructions[-1:]], strict=True):
        index = "SUBSCR" in after.opname or after.argrepr == "[]"
        values = blank.argval if isinstance(blank.argval, tuple) else (blank.argval,)
        if Ellipsis in values and not index and blank.positions:
            return blank.positions.lineno
    return None
