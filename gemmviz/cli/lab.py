"""`gemmviz lab`: the notebooks, in a folder of the user's, in JupyterLab."""

import argparse
import os
import sysconfig
from pathlib import Path

from gemmviz.cli import Commands
from gemmviz.datasets.files import replace_file
from gemmviz.resources import PROGRESS_PAGE, bundled, solutions_in

FIRST_NOTEBOOK = "00-start-here.ipynb"
# Defaults that turn off the question about news. What the user has chosen in Settings still wins.
JUPYTER_DEFAULTS = Path(__file__).with_name("jupyter")


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "lab",
        help="copy the notebooks to a folder and open the first in JupyterLab",
        description="Copies the notebooks that the folder lacks, and never changes a file that it has.",
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default="gemmviz-notebooks", help="default: %(default)s"
    )
    add_solutions(parser)
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    parser.add_argument("--no-browser", action="store_true", help="only print JupyterLab's address")
    parser.add_argument("--port", type=int, help="default: 8888, or the next that is free")
    parser.set_defaults(run=run)


def add_solutions(parser: argparse.ArgumentParser) -> None:
    words = "with the solutions, from this clone of gemmviz (default: the one that is running)"
    parser.add_argument(
        "--solutions", nargs="?", type=Path, const=bundled("data").parent, metavar="CLONE", help=words
    )


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.folder.expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: name a folder for the notebooks.")
    if arguments.port is not None and not 0 < arguments.port < 65536:
        raise ValueError(f"The port must be from 1 to 65535, not {arguments.port}.")
    copied, kept = copy_missing(notebooks_in(bundled("notebooks"), arguments.solutions), folder)
    print(f"Copied {copied} new {'file' if copied == 1 else 'files'} to {folder}.")
    if kept:
        print(f"Kept your own {', '.join(kept)}. Rename one to get a fresh copy next time.")
    if not arguments.copy_only:
        _serve(folder, arguments.no_browser, arguments.port)


def _serve(folder: Path, no_browser: bool, port: int | None) -> None:
    offer_commands()
    _put_first("JUPYTER_CONFIG_PATH", str(JUPYTER_DEFAULTS))
    os.chdir(folder)  # where terminals start
    from gemmviz.cli._server import serve

    # Rented GPUs come as containers whose only user is root. Jupyter's token still guards the server.
    options = ["--allow-root", f"--notebook-dir={folder}"]
    first = PROGRESS_PAGE if Path(PROGRESS_PAGE).exists() else FIRST_NOTEBOOK
    options.append(f"--LabApp.default_url=/lab/tree/{first}")
    if no_browser:
        options.append("--no-browser")
    if port:
        options.append(f"--port={port}")
    serve(options)


def offer_commands() -> None:
    """Lets kernels and terminals find `gemmviz` and this Python, as if its environment were activated."""
    _put_first("PATH", sysconfig.get_path("scripts"))


def _put_first(variable: str, folder: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, (folder, os.environ.get(variable))))


def notebooks_in(folder: Path, clone: Path | None) -> dict[Path, Path]:
    """By their names in a copy. With a clone, the solutions too: the folder's own, or else the clone's."""
    notebooks = {Path(path.name): path for path in sorted(folder.glob("[!.]*.ipynb"))}
    if not clone:
        return notebooks
    solutions = folder / "solutions" if (folder / "solutions").is_dir() else solutions_in(clone)
    return notebooks | {Path("solutions", path.name): path for path in sorted(solutions.glob("[!.]*.ipynb"))}


def copy_missing(notebooks: dict[Path, Path], folder: Path) -> tuple[int, list[str]]:
    """How many files were copied, and the names of those that the folder holds in a version of its own."""
    copied, kept = 0, []
    for name, original in notebooks.items():
        target, content = folder / name, original.read_bytes()
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(target, content)  # a copy cut short would pass for the user's edit next time
            copied += 1
        elif not target.is_file() or target.read_bytes() != content:
            kept.append(name.as_posix())
    return copied, kept
