"""The lessons' exercises, checked in a notebook or over a folder of submissions."""

from gemmviz.course.grading import Verdict, grade

__all__ = ["Verdict", "grade"]
