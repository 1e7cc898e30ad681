"""`gemmviz check`: a folder of submissions, marked into a CSV."""

import math
import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from gemmviz.cli import Commands
from gemmviz.shapes import parse_shape, parse_typed_size, split_sides


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "check",
        help="mark a folder of students' scripts and notebooks, into a CSV",
        description="Marks the lessons' exercises in each .py and .ipynb file or, where a file has none, its "
        "@cuda.jit kernels. This runs the students' code with your rights: use a container.",
        epilog="example: gemmviz check submissions marks.csv --exercise 2",
    )
    add = parser.add_argument
    add("folder", type=Path, help="searched with its subfolders; or one file")
    add("output", nargs="?", type=Path, help="the CSV file to write (default: standard output)")
    add("--exercise", nargs="+", default=[], metavar="N", help="mark only these, such as 2 5b, in every file")
    add("--kernel", nargs="+", default=[], metavar="NAME", help="mark only these kernels, in every file")
    add("--shape", metavar="MxNxK", help="for kernels other than the exercises (default: 33x17x40)")
    add("--block", metavar="XxY", help="default: the size of the kernel's shared tile, or 16x16")
    add("--grid", metavar="XxY", help="default: a thread for each cell of C, either way round")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for each file (default: %(default)s)")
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


def _launch(arguments: Namespace) -> dict[str, list[int] | None]:
    from gemmviz.checker.launch import refuse_large
    from gemmviz.problem import Problem

    examples = {"shape": "33x17x40", "grid": "2x3", "block": "16x16"}
    launch = {name: _sides(name, getattr(arguments, name), example) for name, example in examples.items()}
    if arguments.exercise and not arguments.kernel and any(launch.values()):
        raise ValueError("An exercise fixes its own launch: leave out --shape, --grid and --block.")
    if shape := launch["shape"]:
        refuse_large(Problem(shape[0], shape[1], shape[2]), shape[0] * shape[1])
    return launch


def _names(arguments: Namespace) -> list[str]:
    from gemmviz.course.grading import NUMBERS

    numbers = [str(int(typed)) if typed.isdecimal() else typed.lower() for typed in arguments.exercise]
    for number in numbers:
        if number not in NUMBERS:
            raise ValueError(f"There is no exercise {number}: use one of {', '.join(NUMBERS)}.")
    return list(dict.fromkeys([*(f"exercise_{number}" for number in numbers), *arguments.kernel]))


def run(arguments: Namespace) -> None:
    import pandas as pd
    from tqdm import tqdm

    from gemmviz.course.folder import COLUMNS, SUFFIXES, find_files, mark_files
    from gemmviz.datasets.export import write_csv
    from gemmviz.datasets.files import refuse_overwrite, writable_path

    names, launch, folder = _names(arguments), _launch(arguments), arguments.folder.expanduser()
    if not 0 < arguments.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {arguments.timeout:g}.")
    output = arguments.output and writable_path(arguments.output)
    if output and output.suffix.lower() in SUFFIXES:
        raise ValueError(
            f"The second argument is the CSV to write, not {output.name}: name the files' folder."
        )
    refuse_overwrite(arguments.output, arguments.force)
    files = {
        path: path.relative_to(folder).as_posix() if path != folder else path.name
        for path in find_files(folder)
    }
    paths = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise ValueError(f"{folder} holds no .py or .ipynb file: unpack any archives first.")
    if others := [name for path, name in files.items() if path not in paths and path.resolve() != output]:
        listed = ", ".join(map(repr, others[:5]))
        if len(others) > 5:
            listed += f" and {len(others) - 5} more"
        print(f"Not marked, being neither .py nor .ipynb: {listed}.", file=sys.stderr)

    rows: list[dict[str, object]] = []
    try:
        with closing(mark_files(paths, names, launch, arguments.timeout)) as marked:
            for path in tqdm(paths, "Marking", leave=False, disable=None, unit="file"):
                rows += [{"file": files[path]} | row for row in next(marked)]
    finally:  # an interrupt keeps what has been marked
        if rows:
            marks = pd.DataFrame(rows, columns=COLUMNS)
            marks["rank"] = marks.predicted_time.astype(float).rank(method="min")
            numbers = dict.fromkeys(("line", "global_reads", "shared_reads", "rank"), "Int64")
            write_csv(marks.astype(numbers), output)
            statuses = ", ".join(f"{n} {status}" for status, n in Counter(r["status"] for r in rows).items())
            print(
                f"Marked {len({r['file'] for r in rows})} of {len(paths)} files: {statuses}.", file=sys.stderr
            )
