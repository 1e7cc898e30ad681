"""What passes, as JSON, between `folder.py` and the process that marks one file."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

Launch = Mapping[str, Sequence[int] | None]  # the shape, grid and block; None where it is to be guessed


class Row(TypedDict, total=False):
    """One function's line of the CSV. It has no status until its marking has ended."""

    function: str
    status: str
    kind: str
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
