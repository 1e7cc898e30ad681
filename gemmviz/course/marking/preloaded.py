"""What is loaded once for the whole class, in the process that each file's is forked from."""

import gc
from contextlib import suppress

from gemmviz.course.marking import pool  # noqa: F401
from gemmviz.course.marking.answers import lesson_cells
from gemmviz.course.marking.confinement import require_confinement
from gemmviz.course.speed import GPU, model_for

with suppress(ValueError):
    require_confinement([])  # which loads its libraries
lesson_cells()
model_for(GPU)
gc.freeze()  # or each child's collector would touch, and so copy, all that is loaded
