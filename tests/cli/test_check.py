import csv
import io
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from course.messy_class import solution

from gemmviz.cli import main

LINGERS = """import os, subprocess, time
def exercise_4(*launch):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with open({!r}, "w") as file:  # which only --unconfined allows
        print(os.getpid(), child.pid, file=file)
    time.sleep(600)
"""


def wait_until_one_is_marked_and_one_lingers(command, folder):
    files = folder / ".pids", folder / "marks.csv"
    while command.poll() is None and not all(file.exists() and file.read_text() for file in files):
        time.sleep(0.05)


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_keeps_the_finished_rows_and_ends_the_students_code(tmp_path, name):
    number, pids = getattr(signal, name), tmp_path / ".pids"
    (tmp_path / "a.py").write_text(solution("7"))
    (tmp_path / "b.py").write_text(LINGERS.format(str(pids)))
    command = subprocess.Popen(
        [sys.executable, "-m", "gemmviz", "check", tmp_path, tmp_path / "marks.csv", "--unconfined"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    wait_until_one_is_marked_and_one_lingers(command, tmp_path)
    command.send_signal(number)
    assert command.wait(10) == 128 + number
    (row,) = csv.DictReader((tmp_path / "marks.csv").read_text().splitlines())
    assert (row["file"], row["status"]) == ("a.py", "passed")
    assert not any(is_running(int(pid)) for pid in pids.read_text().split())


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_even_sigkill_keeps_the_finished_rows(tmp_path):
    pids, marks = tmp_path / ".pids", tmp_path / "marks.csv"
    (tmp_path / "a.py").write_text(solution("7"))
    (tmp_path / "b.py").write_text(LINGERS.format(str(pids)))
    command = psutil.Popen([sys.executable, "-m", "gemmviz", "check", tmp_path, marks, "--unconfined"])
    wait_until_one_is_marked_and_one_lingers(command, tmp_path)
    for process in (command, *command.children(recursive=True)):
        process.kill()
    assert command.wait(10) == -signal.SIGKILL
    assert [(row["file"], row["status"]) for row in csv.DictReader(marks.read_text().splitlines())] == [
        ("a.py", "passed")
    ]


def test_a_console_that_lacks_a_letter_still_gets_the_marks(tmp_path):
    (tmp_path / "Łucja.py").write_text(
        solution("7").replace("    joules =", "    print('✓')\n    joules ="), "utf-8"
    )
    command = [sys.executable, "-m", "gemmviz", "check", tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    (row,) = csv.DictReader(io.StringIO(printed.decode("cp1252")))
    assert (row["file"], row["status"]) == ("\\u0141ucja.py", "passed")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_marks_that_cannot_be_saved_are_printed(tmp_path, capsys):
    (tmp_path / "report.pdf").touch()
    assert main(["check", str(tmp_path), "/dev/full"]) == 1
    assert "report.pdf,,error" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "does not exist"),
        (["empty"], "no .py, .cu or .ipynb"),
        ([".", "old.csv"], "--force"),
        (["a.py", "b.py", "--force"], "CSV to write"),
        ([".", "nowhere/marks.csv"], "does not exist"),
        ([".", "--exercise", "9"], "one of 0, 1, 2, 3, 4, 5, 5b, 6, 7, 8, 11"),
        ([".", "--exercise", "2", "--block", "8x8"], "its own launch"),
        ([".", "--shape", "4x4"], "33x17x40"),
        ([".", "--shape", "4096"], "too large"),
        ([".", "--block", "0x8"], "at least 1"),
        ([".", "--scalar", "16"], "tile=16"),
        ([".", "/proc/marks.csv" if sys.platform == "linux" else "/no/marks.csv"], "give another path"),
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
