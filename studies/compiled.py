"""Kernels in CUDA C, and Numba kernels that spill and prefetch, with counters. A style is an experiment."""

from collections.abc import Iterator
from typing import Any

from gemmviz.gpu.own import launched, own_kernel
from gemmviz.problem import Problem
from gemmviz.sweeps.plans import Case
from studies.cuda_kernels import CudaStudent, cuda_students
from studies.student_kernels import Student, large_students, mixed_students


def measured() -> list[Any]:
    return [*cuda_students(), *large_students(), *mixed_students()]


def plan() -> Iterator[Case]:
    for student in measured():
        yield from cases_of(student)


def cases_of(student: CudaStudent | Student) -> Iterator[Case]:
    own = own_kernel(student.name, student.kernel)
    ragged = (1024, 1536, 768) if getattr(student, "multiple", 1) > 1 else (1000, 1500, 700)
    for shape in ((2048, 2048, 2048), (4096, 4096, 4096), ragged, (512, 768, 4096)):
        config = launched(own, shape, *student.launch(*shape), student.shared_bytes)
        yield Case(Problem(*shape), config, shape[0] == 2048, student.style, counters=True)
