"""A page in the course's folder that lists what is solved, with the best times."""

import json
import math
from contextlib import suppress
from pathlib import Path

from gemmviz.course.lessons import NUMBERS
from gemmviz.datasets.files import replace_file
from gemmviz.resources import PROGRESS_PAGE, bundled
from gemmviz.views.words import quantity

_STORE = Path(".progress.json")  # the best seconds by exercise, and Infinity for one that has no time


def note_solved(name: str, seconds: float) -> None:
    """Only where the lessons are, so that grading elsewhere leaves no file. A failure costs no verdict."""
    if not Path("glossary.ipynb").exists():
        return
    with suppress(OSError, ValueError):
        best = json.loads(_STORE.read_bytes()) if _STORE.exists() else {}
        best[name] = min(seconds, best.get(name, math.inf))
        replace_file(_STORE, json.dumps(best).encode())
        replace_file(PROGRESS_PAGE, _page(best).encode())


def _page(best: dict[str, float]) -> str:
    lines = [f"# You have solved {len(best)} of the {len(NUMBERS)} exercises\n"]
    lines += ["| Exercise | Lesson | Solved | Your best predicted time |", "|---|---|---|---|"]
    for number in NUMBERS:
        lesson = max(bundled("notebooks").glob(f"{int(number.rstrip('b')):02}-*.ipynb"))  # and not the tour
        seconds = best.get(f"exercise_{number}")
        time = quantity(seconds, "s") if seconds and seconds < math.inf else ""
        lines.append(
            f"| {number} | [{lesson.stem}]({lesson.name}) | {'✓ yes' if seconds else 'not yet'} | {time} |"
        )
    return "\n".join(lines) + "\n"
