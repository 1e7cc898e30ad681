"""Work on several cores. Trees and NumPy both release the interpreter while they compute."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(min(joblib.cpu_count(), 4)) as pool:
        return list(pool.map(work, items))
