"""The exercises whose answer is a plain function. Each tries it on cases, and gives the first fault."""

import textwrap
import traceback
from collections.abc import Callable, Iterator
from itertools import product
from numbers import Real
from random import Random
from types import FunctionType
from typing import Any

from gemmviz.analysis.occupancy import occupancy
from gemmviz.checker.report import Site, finding
from gemmviz.course.exercise import Exercise
from gemmviz.course.verdict import Verdict

Answer = Callable[..., object]
Runs = dict[str, tuple[int, int]]  # seconds and watts


def grade_function(exercise: Exercise, function: Any, top: Site) -> Verdict:
    if not isinstance(function, FunctionType):
        raise ValueError(f"{exercise.name} is no kernel: answer it with a Python function.")
    calls = []

    def answer(*arguments: object) -> object:
        calls.append(textwrap.shorten(", ".join(map(repr, arguments)), 80, placeholder=" …"))
        return function(*arguments)

    try:
        fault = exercise.judge(answer)
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code is function.__code__]
        message = f"Called with ({''.join(calls[-1:])}), it stops with {type(error).__name__}: {error}."
        return Verdict((finding("crash", Site(top.file, lines[-1]) if lines else top, message),))
    return Verdict((finding("wrong-result", top, fault),) if fault else ())


def blocks_on_a_t4(answer: Answer) -> str | None:
    sizes = product((256, 32, 128, 1024, 384, 96), (32, 64, 128, 72), (1024, 20480, 49152, 0, 24576, 32768))
    for threads, registers, shared in sizes:
        room = {
            "thread": 1024 / threads,
            "register": 65536 / (threads * registers),
            "shared memory": 65536 / shared if shared else 16,
            "block": 16,
        }
        scarcest = min(room, key=room.__getitem__)
        right = int(room[scarcest])
        if right != occupancy("T4", threads, registers, shared).blocks_per_sm:
            continue  # an answer may leave the hardware's rounding out
        given = answer(threads, registers, shared)
        if not isinstance(given, Real):
            return f"It gives {given!r}: return the number of blocks."
        if given != right:
            rounded_up = right < float(given) < room[scarcest] + 1
            return (
                f"For (threads, registers, shared_bytes) = {threads, registers, shared} it gives {given!r}, "
                f"and a T4 holds {right}: the {scarcest} limit decides."
            ) + (
                f" There is room for {room[scarcest]:.2f}, but only whole blocks run: round down, with //."
                if rounded_up and room[scarcest] % 1
                else ""
            )
    return None


def _deadlines() -> Iterator[tuple[Runs, float]]:
    """First one case for each way to go wrong, then random ones."""
    yield {"a": (2, 600), "b": (5, 200), "c": (9, 150)}, 10
    yield {"a": (2, 600), "b": (5, 200)}, 4
    yield {"a": (2, 600), "b": (5, 200)}, 5
    yield {"a": (2, 600), "b": (5, 200)}, 1
    random = Random(7)
    for deadline in (9, 4, 0.5) * 8:
        times, powers = random.sample(range(1, 10), 3), random.sample(range(100, 700, 10), 3)
        yield dict(zip("abc", zip(times, powers, strict=True), strict=True)), deadline


def greenest_in_time(answer: Answer) -> str | None:
    for runs, deadline in _deadlines():
        given = answer(dict(runs), deadline)
        if reason := _not_greenest(given, runs, deadline):
            return f"For {runs} and deadline {deadline} it gives {given!r}. {reason}"
    return None


def _not_greenest(given: object, runs: Runs, deadline: float) -> str | None:
    joules = {name: seconds * watts for name, (seconds, watts) in runs.items() if seconds <= deadline}
    best = min(joules, key=joules.__getitem__, default=None)
    if given is not None and not (isinstance(given, str) and given in runs):
        return "Return the name of a run, or None."
    if given is not None and given not in joules:
        return f"That takes {runs[given][0]} s, so it does not end in time."
    if best is None or (given is not None and joules[given] == joules[best]):
        return None
    if runs[best][0] == deadline:
        return f"{best!r} uses the least energy, and a run that ends exactly at the deadline is in time."
    if given is None:
        return f"But {best!r} ends in time: return its name."
    return (
        f"That uses {joules[given]:,} J, and {best!r} ends in time with {joules[best]:,} J. "
        "Choose by energy, which is seconds times watts."
    )


def holds_out_whole_shapes(answer: Answer) -> str | None:
    random, sides = Random(8), (256, 512, 1024, 2048, 4096)
    for count, choices in ((100, sides), (300, (128, *sides, 8192))):
        distinct = random.sample(list(product(choices, repeat=3)), count)
        shapes = [shape for shape in distinct for _ in range(random.randint(2, 6))]
        random.shuffle(shapes)
        if fault := _bad_split(answer(list(shapes)), shapes):
            return fault
    return None


def _bad_split(given: object, shapes: list[tuple[int, ...]]) -> str | None:
    marks = list(given) if hasattr(given, "__iter__") else []
    if len(marks) != len(shapes) or not all(mark in (True, False) for mark in marks):
        return f"It must give one True or False for each of the {len(shapes):,} runs."
    test, train = (
        {s for s, mark in zip(shapes, marks, strict=True) if mark == side} for side in (True, False)
    )
    if both := test & train:
        return (
            f"{len(both)} shapes, such as {min(both)}, have runs on both sides: the model has seen the test. "
            "Choose among the distinct shapes, and let each run follow its shape."
        )
    if not 0.1 <= len(test) / len(test | train) <= 0.3:
        return (
            f"It holds out {len(test)} of the {len(test | train)} shapes, and should hold out about a fifth, "
            "however many there are. True marks a run that is held out."
        )
    return None
