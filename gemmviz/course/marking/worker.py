"""A process that loads the checker once, then marks each file in a child, which it stops when time is up.

It reads a line of JSON for each file, and answers with a line of rows. When a statement or an answer ends
the child or outruns its time, the file is run again without that step.
"""

import gc
import json
import multiprocessing
import os
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

from gemmviz.course.marking.answers import Marker, lesson_cells
from gemmviz.course.marking.processes import end_with_children
from gemmviz.course.marking.rows import Assignment, Row, error
from gemmviz.course.marking.shell import start_shell
from gemmviz.course.marking.submissions import Cell, read_cells

MOST_BYTES = 4 * 2**30
_MOST_STOPS = 12
_LEAST_STATEMENT_SECONDS = 5
_STARTING_SECONDS = 300
# A fork starts with everything loaded, but only on Linux is it safe.
_CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
Stops = dict[int, Row]  # by the number of the step


def mark_file(path: Path, assignment: Assignment) -> list[Row]:
    try:
        cells = read_cells(path)
    except (ValueError, OSError) as refusal:
        return [error("unreadable", str(refusal))]
    if "exercise_11" in (assignment["names"] or str(cells)) and _CONTEXT.get_start_method() == "fork":
        import_module("gemmviz.course.speed").model_for("H200")  # loaded once for the whole class
    rows = _mark_cells(path, cells, assignment)
    as_run = sorted((cell for cell in cells if cell.turn), key=lambda cell: cell.turn)
    solved = "".join(cell.source for cell in cells if cell.says_solved)
    doubted = [row for row in rows if row["status"] != "passed" and row.get("function", "\0") in solved]
    if doubted and as_run != cells:
        passed = {
            row["function"]: row for row in _mark_cells(path, as_run, assignment) if row["status"] == "passed"
        }
        for row in (passed[row["function"]] for row in doubted if row["function"] in passed):
            row["warnings"] = f"{row.get('warnings', '')} saved-order".strip()
            rows = [row if each.get("function") == row["function"] else each for each in rows]
    return rows


def _mark_cells(path: Path, cells: list[Cell], assignment: Assignment) -> list[Row]:
    stops: Stops = {}
    while True:
        step, outcome = _run_child(path, cells, assignment, stops)
        if isinstance(outcome, list):
            return outcome
        if step in stops or len(stops) == _MOST_STOPS:
            return [error("crash", f"Too much of it could not be run. {outcome['message']}")]
        stops[step] = outcome


def _run_child(
    path: Path, cells: list[Cell], assignment: Assignment, stops: Stops
) -> tuple[int, list[Row] | Row]:
    """The last step that began, and the file's rows or the row of that step."""
    ours, theirs = _CONTEXT.Pipe()
    step, seconds = -1, float(_STARTING_SECONDS)
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as folder, ours:
        arguments = theirs, os.path.abspath(folder), path, cells, assignment, stops
        child = _CONTEXT.Process(target=_mark, args=arguments)  # type: ignore[attr-defined]
        child.start()
        theirs.close()
        try:
            while ours.poll(seconds):
                if isinstance(message := ours.recv(), list):
                    return step, message
                step, is_answer = message
                seconds = _time_limit(assignment["seconds"], is_answer)
            return step, {"status": "timeout", "message": f"It was stopped after {seconds:g} s (--timeout)."}
        except (EOFError, OSError):
            child.join(1)
            return step, error("crash", f"Python ended early, with status {child.exitcode}.")
        finally:
            end_with_children(child.pid)
            child.join()


def _time_limit(seconds: float, is_answer: bool) -> float:
    """Other statements get less, since a slow one is most often a benchmark that no answer needs."""
    return seconds if is_answer else min(seconds, max(seconds / 4, _LEAST_STATEMENT_SECONDS))


def _mark(
    pipe: Connection, folder: str, path: Path, cells: list[Cell], assignment: Assignment, stops: Stops
) -> None:
    with suppress(AttributeError, ImportError, ValueError, OSError):  # Windows has neither, macOS no limit
        os.setsid()
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    os.chdir(folder)
    sys.argv = [path.name]
    sys.path += [folder, str(path.parent)]  # for a student's own modules, which must not hide ours
    steps, pid = count(), os.getpid()

    def begin(is_answer: bool) -> Row | None:
        if os.getpid() != pid:  # the student's code has forked
            os._exit(0)
        step = next(steps)
        pipe.send((step, is_answer))
        return stops.get(step)

    marker = Marker(start_shell(folder), assignment, begin)
    pipe.send(marker.mark(cells))
    pipe.poll(_STARTING_SECONDS)  # what the student started is found through this process, so it stays


def main() -> None:
    jobs, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(silence, stream)
    import_module("gemmviz.datasets.storage")  # most lessons load the bundled runs
    lesson_cells()
    gc.freeze()  # or each child's collector would touch, and so copy, all that is loaded
    for line in jobs:
        path, assignment = json.loads(line)
        print(json.dumps(mark_file(Path(path), assignment)), file=replies, flush=True)


if __name__ == "__main__":
    main()
