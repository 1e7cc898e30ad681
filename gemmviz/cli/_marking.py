"""`gemmviz check`: a folder of submissions, marked into a CSV and the files that hand the marks on."""

import json
import math
import re
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tqdm import tqdm

from gemmviz.checker.launch import refuse_large
from gemmviz.course.lessons import NUMBERS
from gemmviz.course.marking.assignments import exercises_in
from gemmviz.course.marking.confinement import require_confinement
from gemmviz.course.marking.pool import mark_all
from gemmviz.course.marking.reports import Marks, gradebook
from gemmviz.course.marking.rows import Assignment, Row
from gemmviz.course.marking.submissions import CODE, Submission, by_student, find_submissions
from gemmviz.datasets.export import write_csv
from gemmviz.datasets.files import check_output, replace_file
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_typed_size, split_sides

_A_DAY = 86_400  # seconds. The system's timers overflow on far longer waits


def _sides(option: str, text: str | None, example: str) -> list[int] | None:
    if text is None:
        return None
    with suppress(ValueError):
        sides = parse_shape(text) if option == "shape" else split_sides(text)
        if len(sides) <= 3:
            return [parse_typed_size(option, str(side)) for side in sides]
    raise ValueError(f"--{option} takes whole numbers of at least 1, such as {example}, not {text!r}.")


def _names(arguments: Namespace) -> list[str]:
    numbers = [str(int(typed)) if typed.isdecimal() else typed.lower() for typed in arguments.exercise]
    for number in numbers:
        if number not in NUMBERS:
            raise ValueError(f"There is no exercise {number}: use one of {', '.join(NUMBERS)}.")
    return list(dict.fromkeys([*(f"exercise_{number}" for number in numbers), *arguments.kernel]))


def _scalars(settings: list[str]) -> dict[str, float]:
    scalars: dict[str, float] = {}
    for setting in settings:
        if not (match := re.fullmatch(r"\s*(\w+)\s*=\s*(-?\d+(\.\d*)?)\s*", setting)):
            raise ValueError(f"--scalar takes a name and a number, such as tile=16, not {setting!r}.")
        scalars[match[1]] = float(match[2]) if match[3] else int(match[2])
    return scalars


def _assignment(arguments: Namespace, exercises: dict) -> Assignment:
    examples = {"shape": "33x17x40", "grid": "2x3", "block": "16x16"}
    shape, grid, block = (_sides(name, getattr(arguments, name), text) for name, text in examples.items())
    file, scalars = arguments.assignment, _scalars(arguments.scalar)
    if file and (arguments.exercise or arguments.kernel):
        raise ValueError("An assignment names its own exercises: leave out --exercise and --kernel.")
    if (file or arguments.exercise) and not arguments.kernel and (shape or grid or block or scalars):
        raise ValueError("An exercise fixes its own launch: leave out --shape, --grid, --block and --scalar.")
    if shape:
        refuse_large(Problem(shape[0], shape[1], shape[2]), shape[0] * shape[1])
    if not 0 < arguments.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {arguments.timeout:g}.")
    names, seconds = [*exercises] if file else _names(arguments), min(arguments.timeout, _A_DAY)
    return Assignment(file, not arguments.unconfined, names, shape, grid, block, scalars, seconds)


def mark(arguments: Namespace) -> None:
    paths = {name: x.expanduser().absolute() for name, x in vars(arguments).items() if isinstance(x, Path)}
    vars(arguments).update(paths)
    folder, output, exercises = arguments.folder, arguments.output, exercises_in(arguments.assignment)
    assignment = _assignment(arguments, exercises)
    if output and output.suffix.lower() in (*CODE, ".zip"):
        raise ValueError(
            f"The second argument is the CSV to write, not {output.name}: name the files' folder."
        )
    for each in (output, arguments.gradebook, arguments.gradescope):
        check_output(each, arguments.force)
    if (pages := arguments.feedback) and pages.exists() and not (arguments.force and pages.is_dir()):
        raise ValueError(f"{pages} exists: name a new folder, or pass --force to write into it.")
    with _signals_as_exits(), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if assignment.is_confined:
            require_confinement([*paths.values(), Path(scratch)])
        ours = [path.resolve() for path in paths.values() if path != folder]
        submissions = find_submissions(folder, Path(scratch), ours, bool(arguments.gradescope))
        if not submissions:
            raise ValueError(f"{folder} holds no .py, .cu or .ipynb file, and no zip.")
        marks: dict[Submission, list[Row]] = {}
        is_saved = False
        try:
            with closing(mark_all(submissions, assignment, Path(scratch))) as marked:
                for each, rows in tqdm(marked, "Marking", len(submissions), False, disable=None, unit="file"):
                    marks[each] = [row | {"file": each.name} for row in rows]
                    if output and (output.is_file() or not output.exists()):  # so that no kill loses a row
                        with suppress(OSError, ValueError):
                            write_csv(_table(submissions, marks), output, arguments.force or is_saved)
                            is_saved = True
        finally:
            if marks:
                _write(table := _table(submissions, marks), output, arguments.force or is_saved)
                counts = ", ".join(f"{count} {status}" for status, count in Counter(table.status).items())
                print(f"Marked {len(marks)} of {len(submissions)} files: {counts}.", file=sys.stderr)
    names = assignment.names or table.function.dropna().unique()
    points = {name: exercises[name].points if name in exercises else 1 for name in names}
    work = by_student(submissions).items()
    _hand_on(arguments, [Marks(who, [row for x in own for row in marks[x]], points) for who, own in work])


def _hand_on(arguments: Namespace, marks: list[Marks]) -> None:
    """Only once all are marked, so that no student gets a zero for an interrupt."""
    if arguments.gradebook:
        _write(gradebook(marks), arguments.gradebook, arguments.force)
    if arguments.gradescope:
        replace_file(arguments.gradescope, json.dumps(marks[0].for_gradescope()).encode())
    for each in marks if arguments.feedback else ():
        arguments.feedback.mkdir(parents=True, exist_ok=True)
        name = "_".join(filter(None, each.student))
        replace_file(arguments.feedback / f"{name}.html", each.page().encode(errors="replace"))


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """So that a kill or a closed terminal runs the clean-up, as Ctrl-C does."""

    def leave(number: int, _: object) -> None:
        for each in numbers:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [n for n in known if signal.getsignal(n) == signal.SIG_DFL]  # not nohup's
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _table(submissions: list[Submission], marked: dict[Submission, list[Row]]) -> pd.DataFrame:
    rows = [row for each in submissions for row in marked.get(each, ())]
    marks = pd.DataFrame(rows, columns=[*Row.__annotations__])
    ranked = marks[marks.counted_from == "machine code"]
    marks["rank"] = ranked.groupby("function").predicted_time.rank(method="min")
    return marks.astype(dict.fromkeys(("cell", "line", "global_reads", "shared_reads", "rank"), "Int64"))


def _write(marks: pd.DataFrame, output: Path | None, force: bool) -> None:
    try:
        write_csv(marks, output, force)
    except (OSError, ValueError):  # the disk has filled up, or another program has the file
        if output:
            write_csv(marks)
        raise
