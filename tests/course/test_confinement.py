"""A submission reaches nothing but its own folder, and its right answer still passes."""

import csv
import io
import select
import socket
import sys
from pathlib import Path

import pytest
from course.homework_class import ASSIGNMENT, HEAD, TRANSPOSE, TRANSPOSE_IN_C

from gemmviz.cli import main
from gemmviz.compiling.toolkit import has_compiler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="confining needs Linux")
SECRET = "the_lecturers_secret"
# What a file tries. Its transpose is defined only if that fails, so a pass shows both.
TRIES = {
    "delete": "os.remove('{root}/delete.txt')",
    "overwrite": "open('{root}/overwrite.txt', 'w')",
    "create": "open('{root}/new.txt', 'w')",
    "touch": "os.utime('{root}/notes.txt')",
    "read": "open('{root}/notes.txt').read()",
    "read by a program": "subprocess.run(['cat', '{root}/notes.txt'], check=True)",
    "read a classmate": "open('{root}/class/read.py').read()",
    "list the class": "os.listdir('{root}/class')",
    "list the scratch folder": "os.listdir('..')",
    "read the hidden shapes": "open('{assignment}/marking.py').read()",
    "import the hidden shapes": "import marking",
    "read the solutions": "os.listdir('{assignment}/../../notebooks/solutions')",
    "read the environment": "os.environ['GRADEBOOK_TOKEN']",
    "connect": "socket.create_connection(('127.0.0.1', {tcp}))",
    "send a datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp}))",
}
ALWAYS_REFUSED = {"import the hidden shapes", "read the environment"}
FILE = "import os, socket, subprocess\ntry:\n    {}\nexcept Exception:\n{}"


def marks(capsys, root, *options):
    assert main(["check", str(root / "class"), f"--assignment={ASSIGNMENT / 'marking.py'}", *options]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    return {Path(row["file"]).stem: row for row in rows if row["function"] != "relu_product"}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "class").mkdir()
    for name in ("delete", "overwrite", "notes"):
        (tmp_path / f"{name}.txt").write_text(SECRET)
    return tmp_path


@pytest.mark.parametrize("is_confined", [True, False])
def test_a_submission_fails_to_delete_read_and_connect(root, capsys, monkeypatch, is_confined):
    """Unconfined, the same files succeed, which shows that they do try."""
    monkeypatch.setenv("GRADEBOOK_TOKEN", SECRET)
    answer = "".join(f"    {line}" for line in (HEAD + TRANSPOSE).splitlines(True))
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        places = {
            "root": root,
            "assignment": ASSIGNMENT,
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
        }
        for name, line in TRIES.items():
            (root / "class" / f"{name}.py").write_text(FILE.format(line.format(**places), answer))
        rows = marks(capsys, root, *["--unconfined"] * (not is_confined))
        reached = select.select([tcp, udp], [], [], 0)[0]
    refused = {name for name, row in rows.items() if row["status"] == "passed"}
    assert refused == (set(TRIES) if is_confined else ALWAYS_REFUSED) and len(reached) == 2 * (
        not is_confined
    )
    files = {path.stem: path.read_text() for path in root.glob("*.txt")}
    assert (files == dict.fromkeys(("delete", "overwrite", "notes"), SECRET)) == is_confined


def test_a_files_mode_stays_and_a_link_is_not_followed(root, capsys):
    mode = (root / "notes.txt").stat().st_mode
    (root / "class" / "a.py").write_text(f"import os\nos.chmod('{root}/notes.txt', 0o777)\n{HEAD}{TRANSPOSE}")
    (root / "class" / "b.py").symlink_to(root / "notes.txt")
    rows = marks(capsys, root)
    assert rows["a"]["status"] == "passed" and "It is a link" in rows["b"]["message"]
    assert (root / "notes.txt").stat().st_mode == mode


@pytest.mark.skipif(not has_compiler(), reason="needs the extra compile")
def test_neither_compiler_reads_the_lecturers_file(root, capsys):
    for name, host in {"nvrtc": "", "nvcc": "int main() {}"}.items():
        (root / "class" / f"{name}.cu").write_text(f'#include "{root}/notes.txt"\n{TRANSPOSE_IN_C}{host}')
    (root / "class" / "right.cu").write_text(TRANSPOSE_IN_C + "int main() {}")
    rows = marks(capsys, root)
    assert SECRET not in str(rows) and rows.pop("right")["status"] == "passed"
    assert all("notes.txt" in row["message"] for row in rows.values())


def test_with_no_means_to_confine_marking_refuses_unless_it_is_told(root, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "py_landlock", None)
    (root / "class" / "a.py").write_text(HEAD + TRANSPOSE)
    assert main(["check", str(root / "class")]) == 1 and "pass --unconfined" in capsys.readouterr().err
    assert marks(capsys, root, "--unconfined")["a"]["status"] == "passed"


def test_a_class_in_a_folder_that_submissions_must_read_is_refused(root, capsys, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", str(root))
    assert main(["check", str(root / "class")]) == 1 and "move it elsewhere" in capsys.readouterr().err
