"""What passes between the command and the processes that mark."""

from pathlib import Path
from typing import NamedTuple, TypedDict


class Assignment(NamedTuple):
    """What the lecturer asked for. A launch's None is guessed."""

    file: Path | None  # of a lecturer's own exercises
    is_confined: bool
    names: list[str]  # none: whatever each file defines
    shape: list[int] | None
    grid: list[int] | None
    block: list[int] | None
    scalars: dict[str, float]
    seconds: float  # for each answer


class Row(TypedDict, total=False):
    """One answer's line of the CSV."""

    file: str
    function: str
    status: str
    kind: str
    cell: int | None
    line: int | None
    source: str
    message: str
    warnings: str
    global_reads: int
    shared_reads: int
    launch: str
    predicted_time: float
    predicted_time_low: float
    predicted_time_high: float
    counted_from: str


def error(kind: str, message: str, line: int | None = None) -> Row:
    """For an answer of which the marker cannot know whether it is right."""
    return {"status": "error", "kind": kind, "line": line, "message": message}
