"""The process that runs one file. It sends the time limit of each step as that begins, and then the rows."""

import faulthandler
import json
import os
import sys
import tempfile
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

from gemmviz.course.marking.answers import Marker
from gemmviz.course.marking.assignments import exercises_in
from gemmviz.course.marking.confinement import confine
from gemmviz.course.marking.rows import Assignment, Row
from gemmviz.course.marking.shell import start_shell
from gemmviz.course.marking.submissions import Cell

MOST_BYTES, STARTING_SECONDS = 4 * 2**30, 300
_LEAST_STATEMENT_SECONDS = 5
Stops = dict[int, Row]  # by the number of the step


def mark_cells(
    pipe: Connection, folder: Path, path: Path, cells: list[Cell], assignment: Assignment, stops: Stops
) -> None:
    with suppress(AttributeError, ImportError, ValueError, OSError):  # Windows has neither, macOS no limit
        os.setsid()
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    exercises = exercises_in(assignment.file)
    os.chdir(path.parent if path.is_file() else folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    if assignment.is_confined:
        confine(folder, pipe.fileno())
    sys.argv = [path.name]
    sys.path.append(os.getcwd())  # for a student's own modules, which must not hide ours
    steps, pid = count(), os.getpid()

    def begin(is_answer: bool) -> Row | None:
        if os.getpid() != pid:  # the student's code has forked
            os._exit(0)
        pipe.send_bytes(json.dumps(seconds := _time_limit(assignment.seconds, is_answer)).encode())
        faulthandler.dump_traceback_later(seconds + 10, file=2, exit=True)  # if the command is killed
        return stops.get(next(steps))

    rows = Marker(start_shell(str(folder)), assignment, exercises, begin).mark(cells)
    pipe.send_bytes(json.dumps(rows).encode())
    pipe.poll(STARTING_SECONDS)  # what the student started is found through this process, so it stays


def _time_limit(seconds: float, is_answer: bool) -> float:
    """Other statements get less, since a slow one is most often a benchmark that no answer needs."""
    return seconds if is_answer else min(seconds, max(seconds / 4, _LEAST_STATEMENT_SECONDS))
