"""Finds the submissions in a folder or a zip, and reads their cells."""

import json
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gemmviz.course.marking.students import Student, owners_of
from gemmviz.datasets.text import decode

CODE = (".py", ".cu", ".ipynb")
MOST_ZIP_BYTES = 256 * 2**20  # unpacked
MOST_ZIP_FILES = 10_000
_MOST_ZIP_DEPTH = 3  # a platform's export, a student's zip in it, and one more
_NOT_SUBMITTED = {"__pycache__", "__MACOSX", "site-packages", "Thumbs.db", "desktop.ini"}
_CELL_MARK = re.compile(r"^(?=# ?%%|# In\[)", re.MULTILINE)  # of editors, and of an exported notebook


class Submission(NamedTuple):
    name: str
    path: Path
    refusal: str = ""  # why it cannot be marked
    student: Student = Student("")
    own_name: str = ""  # its path in that student's work


class Cell(NamedTuple):
    source: str
    number: int | None = None  # in a notebook, counting its code cells from 1
    turn: int = 0  # in which it was last run, as the notebook has saved it
    says_solved: bool = False  # its saved output does, which proves nothing


def find_submissions(place: Path, scratch: Path, ours: list[Path], is_one_student: bool) -> list[Submission]:
    """Every file in it and below, but for `ours` and what editors leave. Zips unpack in `scratch`."""
    if not place.exists():
        raise ValueError(f"{place} does not exist: name a folder or a zip of .py, .cu or .ipynb files.")
    if place.is_dir():
        found = list(_in_folder(place, "", scratch, 0))
    elif place.suffix.lower() == ".zip":
        found = list(_in_folder(_unpacked(place, scratch, 0), "", scratch, 1))
    else:
        found = list(_in_file(place.resolve(), place.name, scratch, 0))
    found = [each for each in found if not any(map(each.path.resolve().is_relative_to, ours))]
    names = [each.name for each in found]
    owners = [(Student(place.stem), name) for name in names] if is_one_student else owners_of(names)
    return [Submission(*each[:3], *owner) for each, owner in zip(found, owners, strict=True)]


def by_student(submissions: Iterable[Submission]) -> dict[Student, list[Submission]]:
    work: dict[Student, list[Submission]] = {}
    for each in submissions:
        work.setdefault(each.student, []).append(each)
    return work


def _in_folder(folder: Path, prefix: str, scratch: Path, depth: int) -> Iterator[Submission]:
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not any(part[0] == "." or part in _NOT_SUBMITTED for part in relative.parts):
            yield from _in_file(path, prefix + relative.as_posix(), scratch, depth)


def _in_file(path: Path, name: str, scratch: Path, depth: int) -> Iterator[Submission]:
    name = name.encode(errors="replace").decode()
    suffix = Path(re.sub(r"\.(txt|json)$", "", path.name.lower())).suffix  # browsers add these
    if path.is_symlink():  # it could lead to a file of the lecturer's
        yield Submission(name, path, "It is a link: put the file itself there.")
    elif suffix in CODE:
        yield Submission(name, path)
    elif suffix != ".zip":
        yield Submission(name, path, "It is no .py, .cu or .ipynb file: mark it yourself.")
    else:
        try:
            inside = list(_in_folder(_unpacked(path, scratch, depth), f"{name}/", scratch, depth + 1))
        except ValueError as refusal:
            yield Submission(name, path, str(refusal))
        else:
            yield from inside or [Submission(name, path, "The zip holds no file.")]


def _unpacked(path: Path, scratch: Path, depth: int) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            small = len(members) <= MOST_ZIP_FILES and sum(m.file_size for m in members) <= MOST_ZIP_BYTES
            if small and depth < _MOST_ZIP_DEPTH:
                for member in members:  # some Windows tools write backslashes
                    member.filename = member.filename.replace("\\", "/")
                archive.extractall(folder, members)
                return folder
    except Exception as error:  # zipfile reports damage and passwords through many types
        raise ValueError(f"{path.name} cannot be unpacked ({error}): ask for it again.") from None
    raise ValueError(
        f"{path.name} holds over {MOST_ZIP_BYTES // 2**20} MiB or {MOST_ZIP_FILES:,} files, or lies too deep "
        "in other zips: unpack it yourself."
    )


def _cell(saved: dict, number: int) -> Cell:
    turn, outputs = int(saved.get("execution_count") or 0), str(saved.get("outputs"))
    return Cell("".join(saved["source"]), number, turn, "Solved." in outputs)


def read_cells(path: Path) -> list[Cell]:
    """A script's cells keep their line numbers, as if the lines above them were comments."""
    text = re.sub(r"\r\n?", "\n", decode(path.read_bytes()).lstrip("\ufeff"))
    if ".cu" in map(str.lower, path.suffixes[-2:]):
        return [Cell(f"__define_kernels__(globals(), {text!r}, path={path.name!r})")]
    if ".ipynb" in path.name.lower() or text.lstrip().startswith("{"):
        try:
            code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
            return [_cell(each, number) for number, each in enumerate(code, 1)]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ValueError("This is not a Jupyter notebook: save it again from JupyterLab.") from None
    cells, above = [], 0
    for part in _CELL_MARK.split(re.sub(r"\A[ \t]*\n", "#\n", text)):  # IPython drops blank lines at the top
        cells.append(Cell("#\n" * above + part))
        above += part.count("\n")
    return cells
