import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from checker.edited import SOURCE, edited_source

from gemmviz.cli import main
from gemmviz.course.definitions import Definitions
from gemmviz.course.marking import mark
from gemmviz.resources import bundled

GUESS = dict.fromkeys(("shape", "grid", "block"))
SLEEPS = "import time\ndef exercise_4(*launch):\n    {}\n    time.sleep(600)\n"


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": c.splitlines(True)} for c in cells]})


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def marked(tmp_path, content, name="a.py", names=(), **launch):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for row in mark(tmp_path / name, list(names), GUESS | launch) if "status" in row]


def test_a_folder_becomes_a_csv(tmp_path, capsys):
    folder = tmp_path / "class of 2027"
    (folder / "Zoë" / ".ipynb_checkpoints").mkdir(parents=True)
    for place in ("Zoë", "Zoë/.ipynb_checkpoints"):
        shutil.copy(bundled("notebooks") / "solutions" / "02-tiles.ipynb", folder / place)
    signed = edited_source(
        {"@cuda.jit": "@cuda.jit('void(f4[:,:], f4[:,:], f4[:,:], f4, f4)', fastmath=True)"}
    )
    files = {
        "=race.py": edited_source({"cuda.syncthreads()  # used": "print('a,b')"}),
        "exits.py": "import os\ndef exercise_4(*launch):\n    os._exit(3)",
        "numpy.py": signed + "input()\ncuda.to_device(A)",
        "report.pdf": "",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    assert main(["check", str(folder), str(tmp_path / "marks.csv")]) == 0
    rows = read(tmp_path / "marks.csv")
    assert {
        name: (row["function"], row["status"], row["kind"], row["line"]) for name, row in rows.items()
    } == {
        "'=race.py": ("kernel", "failed", "race", "12"),
        "Zoë/02-tiles.ipynb": ("exercise_2", "passed", "", ""),
        "exits.py": ("exercise_4", "error", "crash", ""),
        "numpy.py": ("kernel", "passed", "", ""),
    }
    assert rows["Zoë/02-tiles.ipynb"]["global_reads"] == str(35 * (18 * 2 + 21 * 2))
    assert "'report.pdf'" in (told := capsys.readouterr().err) and "Marked 4 of 4 files" in told


def test_a_file_that_hangs_keeps_the_marks_before_it(tmp_path, capsys):
    (tmp_path / "a.py").write_text(SLEEPS.format("pass"))
    assert main(["check", str(tmp_path / "a.py"), "--exercise", "1", "4", "--timeout", "8"]) == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [(row["function"], row["status"]) for row in rows] == [
        ("exercise_1", "missing"),
        ("exercise_4", "timeout"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_an_interrupt_keeps_the_marks_and_ends_the_students_code(tmp_path):
    pid = tmp_path / ".pid"
    (tmp_path / "a.py").write_text("")
    (tmp_path / "b.py").write_text(
        SLEEPS.format(
            f"time.sleep(2); print(__import__('os').getpid(), file=open({str(pid)!r}, 'w'), flush=True)"
        )
    )
    command = subprocess.Popen(
        [sys.executable, "-m", "gemmviz", "check", tmp_path, tmp_path / "marks.csv"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while command.poll() is None and not (pid.exists() and pid.read_text()):
        time.sleep(0.05)
    command.send_signal(signal.SIGINT)
    assert command.wait(10) == 130 and list(read(tmp_path / "marks.csv")) == ["a.py"]
    assert not (tmp_path / f"/proc/{int(pid.read_text())}").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_script_reads_however_it_was_saved(tmp_path, encoding):
    text = (SOURCE + "# Größe\n").replace("\n", "\r\n")
    (row,) = marked(tmp_path, text.encode(encoding), shape=(3, 3, 3))
    assert row["status"] == "passed" and "block=(8, 8)" in row["launch"]


def test_the_launch_is_guessed_either_way_round(tmp_path):
    source = SOURCE.replace("x, y = cuda", "y, x = cuda").replace("col, row =", "row, col =")
    (row,) = marked(tmp_path, source, shape=(17, 3, 9))
    assert row["status"] == "passed" and "grid=(3, 1)" in row["launch"]
    (row,) = marked(tmp_path, source.replace("alpha * total", "total"), shape=(17, 3, 9))
    assert row["kind"] == "wrong-result"
    (row,) = marked(tmp_path, source, shape=(17, 3, 9), grid=(1, 3))
    assert row["kind"] == "unwritten-result"


def test_only_what_a_kernel_needs_is_run(tmp_path):
    cells = [
        "%matplotlib inline\n!echo hello\nimport no_such_package\nfrom numba import *\nT = 4",
        "this is not Python (",
        f"A = open({str(tmp_path / 'ran')!r}, 'w')\nT = 8",
        "%%time\n" + SOURCE.replace("T = 8", "").replace(", float32, float64, int32", ""),
    ]
    (row,) = marked(tmp_path, notebook(*cells), "a.ipynb", shape=(3, 3, 3))
    assert row["status"] == "passed" and "block=(8, 8)" in row["launch"] and not (tmp_path / "ran").exists()


def test_a_constant_is_built_as_the_script_builds_it(tmp_path):
    (tmp_path / "a.py").write_text(
        "sizes = [0]\nfor i in range(3):\n    sizes[0] += i\nT = sizes[0]\nprint(1 / 0)"
    )
    assert Definitions(tmp_path / "a.py").build("T") == (3, None)


@pytest.mark.parametrize(
    ("name", "content", "names", "expected"),
    [
        ("a.py", "", (), ("missing", None, None)),
        ("a.py", "x = 1\ndef f(:\n", (), ("error", "syntax", 2)),
        ("a.py", "x = 1\ndef f(:\n", ("exercise_1",), ("error", "syntax", 2)),
        ("a.py", b"\x00\xff\x10", (), ("error", "syntax", None)),
        ("a.ipynb", notebook("x = 1", "def exercise_4():\nreturn"), (), ("error", "syntax", 2)),
        ("a.ipynb", '{"cells": [', (), ("error", "unreadable", None)),
        ("a.ipynb", "[1]", (), ("error", "unreadable", None)),
        ("a.py", "@cuda.jit\ndef f(A, B, C): pass", (), ("error", "not-defined", 2)),
        ("a.py", "exercise_4 = 7", (), ("error", "not-defined", None)),
        ("a.py", SOURCE.replace("alpha, beta):", "what):"), (), ("error", "cannot-check", None)),
        ("a.py", SOURCE, ("other",), ("missing", None, None)),
    ],
)
def test_a_file_that_cannot_be_marked_says_why(tmp_path, name, content, names, expected):
    (row,) = marked(tmp_path, content, name, names)
    assert (row["status"], row.get("kind"), row.get("line")) == expected and row["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "does not exist"),
        (["empty"], "no .py or .ipynb"),
        ([".", "old.csv"], "--force"),
        (["a.py", "b.py", "--force"], "CSV to write"),
        ([".", "nowhere/marks.csv"], "does not exist"),
        ([".", "--exercise", "9"], "one of 0, 1, 2, 3, 4, 5, 5b, 6, 7, 8, 11"),
        ([".", "--exercise", "2", "--block", "8x8"], "its own launch"),
        ([".", "--shape", "4x4"], "33x17x40"),
        ([".", "--shape", "4096"], "too large"),
        ([".", "--block", "0x8"], "at least 1"),
        ([".", "--timeout", "nan"], "positive"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("a.py", "old.csv"):
        (tmp_path / name).write_text("kept")
    assert main(["check", *arguments]) == 1
    assert words in capsys.readouterr().err and (tmp_path / "old.csv").read_text() == "kept"
