"""`gemmviz check`: its options."""

from argparse import Namespace
from pathlib import Path

from gemmviz.cli import Commands


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "check",
        help="mark a folder of students' scripts and notebooks, into a CSV",
        description="Marks the lessons' exercises in each .py, .cu and .ipynb file or, where a file has "
        "none, its kernels. The students' code is confined to a temporary folder, with no network.",
        epilog="example: gemmviz check submissions marks.csv --exercise 2",
    )
    add = parser.add_argument
    add("folder", type=Path, help="searched with its subfolders and zips; or one file")
    add("output", nargs="?", type=Path, help="the CSV file to write (default: standard output)")
    add("--assignment", type=Path, metavar="FILE", help="a Python file of your own exercises, to mark those")
    add("--gradebook", type=Path, metavar="CSV", help="also write a row of points for each student")
    add("--feedback", type=Path, metavar="FOLDER", help="also write a page for each student")
    add(
        "--gradescope", type=Path, metavar="JSON", help="also write results.json: all files are one student's"
    )
    add("--exercise", nargs="+", default=[], metavar="N", help="mark only these, such as 2 5b, in every file")
    add("--kernel", nargs="+", default=[], metavar="NAME", help="mark only these kernels, in every file")
    add("--shape", metavar="MxNxK", help="for kernels other than the exercises (default: 33x17x40)")
    add("--block", metavar="XxY", help="default: the student's own, or the size of the kernel's shared tile")
    add("--grid", metavar="XxY", help="default: a thread for each cell of C, either way round")
    add("--scalar", action="append", default=[], metavar="NAME=NUMBER", help="a kernel's other argument")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for each answer (default: %(default)s)")
    add("--unconfined", action="store_true", help="run the students' code with all of your rights")
    add("--force", action="store_true", help="replace the outputs that exist")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from gemmviz.cli._marking import mark

    mark(arguments)
