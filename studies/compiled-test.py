"""More such kernels as `compiled.py` has, in styles that are set aside as a test."""

from collections.abc import Iterator

from gemmviz.sweeps.plans import Case
from studies.compiled import cases_of
from studies.cuda_kernels import cuda_students_set_aside
from studies.student_kernels import large_students_set_aside


def plan() -> Iterator[Case]:
    for students in (cuda_students_set_aside(), large_students_set_aside()):
        yield from (case for student in students for case in cases_of(student))
