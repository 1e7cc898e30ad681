"""`gemmviz pages`: the notebooks, run and saved as web pages that need no network."""

import argparse
import shutil
import tempfile
from pathlib import Path

from gemmviz.cli import Commands
from gemmviz.cli.lab import add_solutions, copy_missing, notebooks_in, offer_commands
from gemmviz.resources import bundled


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "pages",
        help="run the notebooks and save them as web pages that work offline",
        description="Runs a copy of each notebook, and writes its page and an index.html to the folder.",
    )
    parser.add_argument("folder", nargs="?", type=Path, default="gemmviz-pages", help="default: %(default)s")
    parser.add_argument("--notebooks", type=Path, metavar="FOLDER", help="default: the bundled notebooks")
    add_solutions(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    source = (arguments.notebooks or bundled("notebooks")).expanduser()
    folder = arguments.folder.expanduser().resolve()
    names = [*(notebooks := notebooks_in(source, arguments.solutions))]
    if not names:
        raise ValueError(f"{source} holds no notebook: name a folder of .ipynb files.")
    if Path("index.ipynb") in names:
        raise ValueError(f"The page of {source / 'index.ipynb'} would replace the index: rename it.")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: name a folder for the pages.")
    folder.mkdir(parents=True, exist_ok=True)
    from tqdm import tqdm

    from gemmviz.cli import _site

    offer_commands()
    titles = {}
    with tempfile.TemporaryDirectory() as scratch, tqdm(names, unit="notebook") as progress:
        copy = shutil.copytree(source, Path(scratch, "notebooks"), ignore=shutil.ignore_patterns(".*"))
        copy_missing(notebooks, copy)
        for name in progress:
            progress.set_postfix_str(name.as_posix())
            notebook = _site.executed(copy, name)
            titles[name] = _site.title_of(notebook) or name.stem
            _site.write_page(notebook, folder, name, titles[name], names)
    _site.write_index(folder, titles)
    print(f"Open {folder / 'index.html'}")
    if not arguments.solutions and any((folder / "solutions").glob("*.html")):
        print(f"{folder / 'solutions'} is from an earlier build: delete it to withhold the solutions.")
