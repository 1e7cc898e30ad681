"""`gemmviz check`: a folder of submissions, marked into a CSV."""

from __future__ import annotations

import math
import re
import signal
import sys
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gemmviz.cli import Commands
from gemmviz.datasets.files import check_output
from gemmviz.problem import Problem
from gemmviz.shapes import parse_shape, parse_typed_size, split_sides

if TYPE_CHECKING:
    import pandas as pd

    from gemmviz.course.marking.rows import Assignment, Row
    from gemmviz.course.marking.submissions import Submission

_A_DAY = 86_400  # seconds. The system's timers overflow on far longer waits


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "check",
        help="mark a folder of students' scripts and notebooks, into a CSV",
        description="Marks the lessons' exercises in each .py, .cu and .ipynb file or, where a file has "
        "none, its kernels. This runs the students' code with your rights: use a container.",
        epilog="example: gemmviz check submissions marks.csv --exercise 2",
    )
    add = parser.add_argument
    add("folder", type=Path, help="searched with its subfolders and zips; or one file")
    add("output", nargs="?", type=Path, help="the CSV file to write (default: standard output)")
    add("--exercise", nargs="+", default=[], metavar="N", help="mark only these, such as 2 5b, in every file")
    add("--kernel", nargs="+", default=[], metavar="NAME", help="mark only these kernels, in every file")
    add("--shape", metavar="MxNxK", help="for kernels other than the exercises (default: 33x17x40)")
    add("--block", metavar="XxY", help="default: the student's own, or the size of the kernel's shared tile")
    add("--grid", metavar="XxY", help="default: a thread for each cell of C, either way round")
    add("--scalar", action="append", default=[], metavar="NAME=NUMBER", help="a kernel's other argument")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for each answer (default: %(default)s)")
    add("--force", action="store_true", help="replace the output if it exists")
    parser.set_defaults(run=run)


def _sides(option: str, text: str | None, example: str) -> list[int] | None:
    if text is None:
        return None
    refusal = ValueError(f"--{option} takes whole numbers of at least 1, such as {example}, not {text!r}.")
    try:
        sides = (
            parse_shape(text)
            if option == "shape"
            else [parse_typed_size(option, s) for s in split_sides(text)]
        )
    except ValueError:
        raise refusal from None
    if len(sides) > 3:
        raise refusal
    return list(sides)


def _names(arguments: Namespace) -> list[str]:
    from gemmviz.course.grading import NUMBERS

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


def _assignment(arguments: Namespace) -> Assignment:
    from gemmviz.checker.launch import refuse_large
    from gemmviz.course.marking.rows import Assignment

    examples = {"shape": "33x17x40", "grid": "2x3", "block": "16x16"}
    shape, grid, block = (_sides(name, getattr(arguments, name), text) for name, text in examples.items())
    if arguments.exercise and not arguments.kernel and (shape or grid or block or arguments.scalar):
        raise ValueError("An exercise fixes its own launch: leave out --shape, --grid, --block and --scalar.")
    if shape:
        refuse_large(Problem(shape[0], shape[1], shape[2]), shape[0] * shape[1])
    if not 0 < arguments.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {arguments.timeout:g}.")
    names, scalars, seconds = _names(arguments), _scalars(arguments.scalar), min(arguments.timeout, _A_DAY)
    return Assignment(names=names, shape=shape, grid=grid, block=block, scalars=scalars, seconds=seconds)


def run(arguments: Namespace) -> None:
    from tqdm import tqdm

    from gemmviz.course.marking.pool import mark_all
    from gemmviz.course.marking.submissions import CODE, find_submissions
    from gemmviz.datasets.export import write_csv

    folder, output = arguments.folder.expanduser(), arguments.output and arguments.output.expanduser()
    assignment = _assignment(arguments)
    if output and output.suffix.lower() in (*CODE, ".zip"):
        raise ValueError(
            f"The second argument is the CSV to write, not {output.name}: name the files' folder."
        )
    check_output(output, arguments.force)
    with _signals_as_exits(), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        found = find_submissions(folder, Path(scratch))
        submissions = [each for each in found if not output or each.path.resolve() != output.resolve()]
        if not submissions:
            raise ValueError(f"{folder} holds no .py, .cu or .ipynb file, and no zip.")
        marks: dict[Submission, list[Row]] = {}
        is_saved = False
        try:
            with closing(mark_all(submissions, assignment, Path(scratch))) as marked:
                for each, rows in tqdm(
                    marked, "Marking", len(submissions), leave=False, disable=None, unit="file"
                ):
                    marks[each] = rows
                    if output and (output.is_file() or not output.exists()):  # so that no kill loses a row
                        with suppress(OSError, ValueError):
                            write_csv(_table(submissions, marks), output, arguments.force or is_saved)
                            is_saved = True
        finally:
            if marks:
                _write(table := _table(submissions, marks), output, arguments.force or is_saved)
                counts = ", ".join(f"{count} {status}" for status, count in Counter(table.status).items())
                print(f"Marked {len(marks)} of {len(submissions)} files: {counts}.", file=sys.stderr)


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """So that a kill or a closed terminal runs the clean-up, as Ctrl-C does."""

    def leave(number: int, _: object) -> None:
        for each in numbers:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in known if in_main_thread and signal.getsignal(n) == signal.SIG_DFL]  # not nohup's
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _table(submissions: list[Submission], marked: dict[Submission, list[Row]]) -> pd.DataFrame:
    import pandas as pd

    from gemmviz.course.marking.rows import COLUMNS

    rows = [{"file": each.name} | row for each in submissions for row in marked.get(each, ())]
    marks = pd.DataFrame(rows, columns=COLUMNS)
    marks["rank"] = marks.predicted_time[marks.counted_from == "machine code"].rank(method="min")
    return marks.astype(dict.fromkeys(("cell", "line", "global_reads", "shared_reads", "rank"), "Int64"))


def _write(marks: pd.DataFrame, output: Path | None, force: bool) -> None:
    from gemmviz.datasets.export import write_csv

    try:
        write_csv(marks, output, force)
    except (OSError, ValueError):  # the disk has filled up, or another program has the file
        if output:
            write_csv(marks)
        raise
