"""The `gemmviz` command. Each public module adds its subcommands, and imports heavy things only when run."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeAlias

from gemmviz import __version__

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gemmviz", description="Measure, predict and explain GEMM on GPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry every letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"gemmviz: {message}", file=sys.stderr)
            return arguments.run(arguments) or 0
    except (ValueError, OSError) as error:
        print(f"gemmviz: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gemmviz: interrupted.", file=sys.stderr)
        return 130
