"""Exercises, the lessons' and a lecturer's own, checked in a notebook or over a folder of submissions."""

from gemmviz.course.exercise import Exercise
from gemmviz.course.goals import uses_shared_memory
from gemmviz.course.grading import grade, hint
from gemmviz.course.pasted import kernel_in_this_cell
from gemmviz.course.verdict import Verdict

__all__ = ["Exercise", "Verdict", "grade", "hint", "kernel_in_this_cell", "uses_shared_memory"]
