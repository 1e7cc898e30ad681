"""The exercises in a lecturer's file."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from gemmviz.course.exercise import Exercise
from gemmviz.course.lessons import EXERCISES


def exercises_in(file: Path | None) -> dict[str, Exercise]:
    """By name, or the lessons' with no file. What it imports from beside it, a submission can import too."""
    if file is None:
        return EXERCISES
    sys.path.append(str(file.parent))
    try:
        spec: Any = spec_from_file_location(file.stem, file)
        spec.loader.exec_module(module := module_from_spec(spec))
    except Exception as error:
        raise ValueError(f"{file} cannot be run: {type(error).__name__}: {error}") from None
    finally:
        sys.path.pop()
    if not (found := [each for each in vars(module).values() if isinstance(each, Exercise)]):
        raise ValueError(f"{file} must put each course.Exercise in a variable, and has none.")
    if not any(each.hidden_shapes for each in found):  # so it is the hand-out itself
        sys.modules.setdefault(file.stem, module)
    exercises = {each.name: each for each in found}
    return exercises | {each.name: each for each in found if each.hidden_shapes}
