"""`gemmviz import` and `gemmviz export`."""

import re
import sys
import warnings
from argparse import Namespace
from collections import Counter

from gemmviz.cli import Commands

# How the library's messages name an argument, and how the command line does.
_AS_OPTION = re.compile(r"\b(gpu|unit|shape|dtype|decimal|time_column|sheet)=(\(m, n, k\))?")


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "import",
        help="turn another tool's file, or a typed table, into a dataset",
        epilog="example: gemmviz import mine.csv runs.nc --gpu T4",
    )
    add = parser.add_argument
    add("file", help="from cutlass_profiler, Kernel Tuner, NeuSight or GPPerf, or a CSV, TSV or xlsx table")
    add("output", nargs="?", help="the dataset to write (default: only say what was read)")
    add("--gpu", help="the GPU's name, if the file lacks it")
    add("--unit", help="of the times, if the file lacks it: s, ms, us or ns")
    add("--shape", metavar="MxNxK", help="if the file lacks it")
    add("--dtype", help="if the file lacks it (default: float32)")
    add("--decimal", metavar="MARK", help="'.' or ',', if 1,024 could be read either way")
    add("--time-column", metavar="HEADER", help="if several columns could be the time")
    add("--sheet", help="if a workbook has several tables")
    add("--force", action="store_true", help="replace the output if it exists")
    parser.set_defaults(run=_import)

    parser = commands.add_parser("export", help="write a dataset as CSV, in SI units")
    parser.add_argument("dataset", help="a bundled name, such as h200, or a saved file")
    parser.add_argument("output", nargs="?", help="the CSV file to write (default: standard output)")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    parser.set_defaults(run=_export)


def _option(argument: re.Match[str]) -> str:
    option = f"--{argument[1].replace('_', '-')}"
    if argument[2]:
        return f"{option} MxNxK"
    return f"{option} " if argument.string.startswith('"', argument.end()) else option


def _import(arguments: Namespace) -> None:
    from gemmviz.datasets.files import check_output
    from gemmviz.datasets.readers import read
    from gemmviz.datasets.storage import save

    check_output(arguments.output, arguments.force)
    names = ("gpu", "unit", "shape", "dtype", "decimal", "time_column", "sheet")
    hints = {name: getattr(arguments, name) for name in names}
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as cautions:
        try:
            runs = read(arguments.file, **hints)
        except ValueError as error:
            raise ValueError(_AS_OPTION.sub(_option, str(error))) from None
    for caution in cautions:
        print(f"gemmviz: {caution.message}", file=sys.stderr)
    if arguments.output:
        save(runs, arguments.output)
    statuses = ", ".join(f"{count:,} {name}" for name, count in Counter(runs.status.values).most_common())
    gpus = ", ".join(sorted(set(runs.gpu.values)))
    print(f"{runs.sizes['run']:,} runs on {gpus} ({runs.method.values[0]}): {statuses}.")
    if unused := runs.attrs.get("unused_columns"):
        print(f"Columns not used: {', '.join(map(repr, unused))}.")
    print(f"Saved as {arguments.output}." if arguments.output else "Nothing was saved: name an output file.")


def _export(arguments: Namespace) -> None:
    from gemmviz.datasets.export import with_rates, write_csv
    from gemmviz.datasets.files import check_output
    from gemmviz.datasets.storage import load

    check_output(arguments.output, arguments.force)
    runs = load(arguments.dataset)
    write_csv(with_rates(runs) if "run" in runs.dims else runs, arguments.output)
