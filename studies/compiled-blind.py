"""A second test of the speeds from machine code, in styles that no rule or fit has seen."""

from collections.abc import Iterator

from gemmviz.sweeps.plans import Case
from studies.compiled import cases_of
from studies.cuda_kernels import cuda_students_blind
from studies.student_kernels import students_blind


def plan() -> Iterator[Case]:
    for students in (cuda_students_blind(), students_blind()):
        yield from (case for student in students for case in cases_of(student))
