"""The lessons' exercises, checked in a notebook or over a folder of submissions."""

from gemmviz.course.grading import grade, hint
from gemmviz.course.pasted import kernel_in_this_cell
from gemmviz.course.verdict import Verdict

__all__ = ["Verdict", "grade", "hint", "kernel_in_this_cell"]
