"""Marks that can be handed on: a gradebook's table, a page for each student, and Gradescope's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gemmviz.course.marking.rows import Row
from gemmviz.course.marking.students import Student
from gemmviz.views.drawing.markup import tag
from gemmviz.views.words import quantity

_STYLE = "font: 18px/1.5 sans-serif; max-width: 48em; margin: 2em auto; padding: 0 1em; white-space: pre-wrap"
_BEST_FIRST = {"passed": "Solved.", "failed": "Not solved.", "timeout": "It took too long."}
_BEST_FIRST |= {"error": "It could not be marked.", "missing": "No answer was found."}
_CANVAS = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section")


class Marks:
    """One student's best row for each exercise. A file that could not be read stands for any exercise."""

    def __init__(self, student: Student, rows: list[Row], points: Mapping[str, float]) -> None:
        rows = sorted(
            rows, key=lambda row: ([*_BEST_FIRST].index(row["status"]), row.get("predicted_time", 0))
        )
        self.student, self.points, absent = student, points, Row(status="missing")
        self.best = {
            name: next((x for x in rows if x.get("function", name) == name), absent) for name in points
        }
        self.scores = {name: points[name] * (row["status"] == "passed") for name, row in self.best.items()}
        self.total = sum(self.scores.values())

    def page(self) -> str:
        title = f"{self.student.name}: {self.total:g} of {sum(self.points.values()):g} points"
        body = [tag("h1", title)]
        for name, row in self.best.items():
            body += (
                tag("h2", f"{name}: {self.scores[name]:g} of {self.points[name]:g}"),
                tag("p", _words(row)),
            )
        return f'<!DOCTYPE html><meta charset="utf-8">{tag("title", title)}{tag("body", body, style=_STYLE)}'

    def for_gradescope(self) -> dict[str, Any]:
        tests, times = [], []
        for name, row in self.best.items():
            score = {"score": self.scores[name], "max_score": self.points[name]}
            tests.append({"name": name, **score, "output": _words(row)})
            if row.get("counted_from") == "machine code":
                times.append({"name": f"{name} (ms)", "value": 1e3 * row["predicted_time"], "order": "asc"})
        return {"tests": tests, "leaderboard": times}


def gradebook(marks: Sequence[Marks]) -> pd.DataFrame:
    """Canvas needs the first five columns, and skips "Final Points". Moodle reads only its own three."""
    table = pd.DataFrame([(*each.student[:2], "", "", "") for each in marks], columns=_CANVAS)
    table = table.join(pd.DataFrame(each.scores | {"Final Points": each.total} for each in marks))
    if any(participants := [x.student.moodle and f"Participant {x.student.moodle}" for x in marks]):
        table["Identifier"], table["Grade"] = participants, table["Final Points"]
        table["Last modified (grade)"] = ""
    return table


def _words(row: Any) -> str:
    place = ", ".join(f"{part} {row[part]}" for part in ("file", "cell", "line") if row.get(part))
    lines = [
        _BEST_FIRST[row["status"]],
        row["status"] != "missing" and f"This is from {place}.",
        row.get("source"),
    ]
    lines += [row.get("message"), row.get("warnings") and f"Warnings: {row['warnings']}."]
    if seconds := row.get("predicted_time"):
        lines.append(f"Predicted for an H200, from its {row['counted_from']}: {quantity(seconds, 's')}.")
    return "\n".join(filter(None, lines))
