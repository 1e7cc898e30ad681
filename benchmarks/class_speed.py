"""Marks made-up classes for examples/assignment: checks every mark, and times confining and growing."""

import csv
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from course.homework_class import ASSIGNMENT, export, points_in


def seconds_for(students: int, *options: str) -> float:
    with TemporaryDirectory() as folder:
        contents, expected = export(students)
        Path(folder, "class.zip").write_bytes(contents)
        command = [
            sys.executable,
            "-m",
            "gemmviz",
            "check",
            "class.zip",
            "marks.csv",
            "--gradebook=grades.csv",
        ]
        command += [f"--assignment={ASSIGNMENT / 'marking.py'}", "--feedback=pages", *options]
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True)
        seconds = time.perf_counter() - began
        with Path(folder, "grades.csv").open(encoding="utf-8-sig") as file:
            assert points_in(csv.DictReader(file)) == expected
    return seconds


if __name__ == "__main__":
    unconfined, confined = seconds_for(120, "--unconfined"), seconds_for(120)
    print(f"120 students: {confined:.1f} s, and {unconfined:.1f} s unconfined.")
    print(f"1,200 students take {seconds_for(1200) / confined:.1f} times as long.")
