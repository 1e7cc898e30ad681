"""What is loaded once for the whole class, in the process that each file's is forked from."""

import gc

from gemmviz.course.marking import pool  # noqa: F401
from gemmviz.course.marking.answers import lesson_cells
from gemmviz.course.speed import GPU, model_for

lesson_cells()
model_for(GPU)
gc.freeze()  # or each child's collector would touch, and so copy, all that is loaded
