"""The CPU time of marking each exercise, and whether it is within the limit.

Each submission is the lesson's whole notebook, with the solution or a wrong answer in the template's place.
Run it alone, on Linux or macOS: python benchmarks/marking_speed.py
"""

import csv
import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from gemmviz.course.lessons import NUMBERS
from gemmviz.course.marking.submissions import read_cells
from gemmviz.resources import bundled

LIMIT = 3.0  # seconds of CPU a submission, the workers' start included
CLASS_SIZE = 10
CHALLENGE = "11"  # it is traced at its real size and timed by the model, so the limit is not for it


def submission(number: str, is_right: bool) -> str:
    (solutions,) = (bundled("notebooks") / "solutions").glob(f"{int(number.rstrip('b')):02}-*.ipynb")
    answer = next(cell for cell, *_ in read_cells(solutions) if f"def exercise_{number}(" in cell)
    if not is_right:
        answer = (
            re.sub(r"(C\[row, col\] =|\(row, col\),) ", r"\1 2 * ", answer)
            if "jit" in answer
            else answer.replace("return ", "return 0 and ")
        )
    lesson = read_cells(bundled("notebooks") / solutions.name)
    cells = [answer if f"def exercise_{number}(" in cell else cell for cell, *_ in lesson]
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds_a_submission(number: str, is_right: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for student in range(CLASS_SIZE):
            Path(folder, f"{student}.ipynb").write_text(submission(number, is_right))
        before = cpu_seconds()
        command = [sys.executable, "-m", "gemmviz", "check", folder, "--exercise", number]
        marks = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    passed = [row["status"] == "passed" for row in csv.DictReader(marks.splitlines())]
    assert passed == [is_right] * CLASS_SIZE, marks
    return (cpu_seconds() - before) / CLASS_SIZE


def main() -> int:
    over = False
    print("exercise  right    wrong")
    for number in NUMBERS:
        times = [seconds_a_submission(number, is_right) for is_right in (True, False)]
        print(f"{number:<8}  {times[0]:.2f} s   {times[1]:.2f} s", flush=True)
        over |= number != CHALLENGE and max(times) > LIMIT
    return over


if __name__ == "__main__":
    sys.exit(main())
