"""`grade` and `hint`: from an answer's name to its exercise."""

import dis
import linecache
import textwrap
from collections import Counter
from dataclasses import replace

from gemmviz.checker.launch import function_of
from gemmviz.checker.report import Site, definition_of, finding, in_its_words
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.compiling.kernels import Function
from gemmviz.course.function_exercises import FUNCTION_EXERCISES
from gemmviz.course.hints import HINTS
from gemmviz.course.kernel_exercises import KERNEL_EXERCISES
from gemmviz.course.verdict import Verdict, is_kernel, not_a_kernel

EXERCISES = tuple(HINTS)
NUMBERS = tuple(name.removeprefix("exercise_") for name in EXERCISES)
_hints_asked: Counter[str] = Counter()


def grade(answer: object) -> Verdict:
    """Checks an answer to a lesson's exercise.

    A solved kernel also gets its predicted time and energy on an H200, in `speed`.

    Parameters
    ----------
    answer
        The function, whose name says which exercise it answers, such as `exercise_2`.

    Examples
    --------
    >>> from gemmviz import course
    >>> def exercise_7(runs, deadline):
    ...     return None
    >>> course.grade(exercise_7).ok
    False
    """
    function = _answer_to_an_exercise("grade", answer)
    verdict = grade_as(function.__name__, function, is_kernel(answer))
    exercise = KERNEL_EXERCISES.get(function.__name__.removeprefix("exercise_"))
    if not (exercise and verdict.sample):
        return verdict
    from gemmviz.checker.profiling.trace import trace_of
    from gemmviz.course.speed import predict_speed  # marking does without the model

    return replace(verdict, speed=predict_speed(exercise.contest, trace_of(verdict.sample)), sample=None)


def hint(answer: object) -> None:
    """Prints the exercise's hints: one more each time that it is called.

    Parameters
    ----------
    answer
        The function, whose name says which exercise it answers, such as `exercise_2`.

    Examples
    --------
    >>> from gemmviz import course
    >>> def exercise_7(runs, deadline):
    ...     return None
    >>> course.hint(exercise_7)
    Hint 1 of 3: Energy is seconds times watts.
    ...
    """
    function = _answer_to_an_exercise("hint", answer)
    name = function.__name__
    _hints_asked[name] += 1
    hints = [in_its_words(definition_of(function), words) for words in HINTS[name]]
    for number, words in enumerate(hints[: _hints_asked[name]], 1):
        print(textwrap.fill(f"Hint {number} of {len(hints)}: {words}", 100, subsequent_indent="  "))
    if _hints_asked[name] < len(hints):
        print("Run this again for the next.")


def _answer_to_an_exercise(caller: str, answer: object) -> Function:
    function = function_of(answer)
    if function is None or function.__name__ not in EXERCISES:
        given = function.__name__ if function else f"a {type(answer).__name__}"
        raise ValueError(
            f"{caller} takes a function named after its exercise, such as exercise_2, not {given}. The "
            f"exercises are {', '.join(NUMBERS)}. For any other kernel, use gemmviz.check."
        )
    return function


def grade_as(name: str, function: Function, is_jitted: bool = True) -> Verdict:
    """Only the challenge is timed here, since its time is its score."""
    number, top = name.removeprefix("exercise_"), _definition(function)
    if isinstance(function, CudaFunction) and number in FUNCTION_EXERCISES:
        raise ValueError(f"{name} is no kernel: answer it with a Python function.")
    if number in KERNEL_EXERCISES and not is_jitted:
        verdict = not_a_kernel(function)
    elif exercise := (KERNEL_EXERCISES | FUNCTION_EXERCISES).get(number):
        verdict = exercise.grade(function, top)  # type: ignore[arg-type]
    else:
        from gemmviz.course.challenge import grade_challenge  # it loads the model, which takes seconds

        verdict = grade_challenge(function, top)
    if not verdict.ok and (line := first_blank(function)):
        blank = finding("blank", Site(top.file, line), "Replace each ... with your own code.")
        verdict = Verdict((blank,))
    return replace(verdict, hint=HINTS[name][0], exercise=name)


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
