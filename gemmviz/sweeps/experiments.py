"""Controlled experiments: each changes one thing, for the lessons and to test the explanations."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmviz.configs import parse_config
from gemmviz.gpu.bench import LADDERS
from gemmviz.gpu.case import Case
from gemmviz.problem import INPUTS, LAYOUTS, Problem
from gemmviz.shapes import Shape
from gemmviz.sweeps.lessons import CONTESTS, LADDER
from gemmviz.sweeps.shapes import cubes, pick

if TYPE_CHECKING:
    from gemmviz.sweeps.students import Student

# From no change in occupancy down to one block an SM, on a GPU with 228 KiB of shared memory an SM.
UNUSED_BYTES = (0, 4000, 12000, 24000, 34000, 42000, 52000, 72000, 100000, 200000)
_OBLONGS = [(4096, 1024, 256), (384, 3072, 1536), (3000, 700, 1100), (2560, 2560, 640)]
# On both sides of the L2's size. The second six are a test, which no model may be developed on.
_MORE_SHAPES = {
    "unused": [
        *cubes(768, 2304), (1280, 1792, 1024), (3072, 3072, 768), (640, 5120, 2048), (1900, 1300, 4100),
    ],
    "unused-test": [
        *cubes(896, 2176), (1664, 1152, 1408), (3584, 2560, 512), (5120, 768, 2304), (1500, 2100, 3700),
    ],
}  # fmt: skip
SM_PARTITIONS = (32, 72, 104)


def case(experiment: str, shape: Shape, name: str, power: bool = False, **problem: Any) -> Case:
    """In the config's own dtype, unless one is given."""
    config = parse_config(name)
    problem.setdefault("dtype", config.usual_dtype)
    return Case(Problem(*shape, **problem), config, power, experiment)


def tile() -> Iterator[Case]:
    for side in range(1, 33):
        oblongs = _OBLONGS if side > 2 else []
        for shape in cubes(128, 256, 512, 1024, 2048) + oblongs:
            yield case("tile", shape, f"tiled-{side}", power=shape in cubes(512, 1024, 2048))
    for side in (4, 8, 12, 16, 20, 24, 28, 32):
        yield case("tile", (4096,) * 3, f"tiled-{side}", power=True)
    for side in (1, 8, 16, 32):
        yield case("tile", (8192,) * 3, f"tiled-{side}")


def unused() -> Iterator[Case]:
    shapes = cubes(512, 1024, 1536, 2048) + _OBLONGS
    for shape, side, size in product(shapes, (8, 12, 16, 24, 32), UNUSED_BYTES):
        power = side in (8, 16, 32) and shape in (*cubes(1024, 2048), _OBLONGS[0])
        yield case("unused", shape, f"tiled-{side}-unused{size}", power)


def more_unused() -> Iterator[Case]:
    for experiment, shapes in _MORE_SHAPES.items():
        for shape, side, size in product(shapes, (8, 12, 16, 24, 32), UNUSED_BYTES):
            yield case(experiment, shape, f"tiled-{side}-unused{size}")
    for shape, side, size in product(_near_the_l2(), (8, 12, 16, 24, 32), (0, *UNUSED_BYTES[-5:])):
        yield case("unused", shape, f"tiled-{side}-unused{size}")


def _near_the_l2() -> Iterator[Shape]:
    """Where waits depend most on what the L2 keeps. None is near a test shape."""
    random, count = Random(7), 0
    while count < 24:
        m, n, k = (64 * round(8 * 12 ** random.random()) - pick(random, (0, 0, 0, 20)) for _ in range(3))
        near = any(
            np.abs(np.log2(np.divide((m, n, k), test))).max() < 0.5 for test in _MORE_SHAPES["unused-test"]
        )
        if 22e6 < 4 * (m * k + k * n + m * n) < 90e6 and not near:
            count += 1
            yield m, n, k


def needs_repacking_for_tma(planned: Case) -> bool:
    """Such cases belong to the `gemm` study."""
    return planned.config.family.uses_tma and any(planned.problem.row_bytes(matrix) % 16 for matrix in "ab")


def fewer_sms() -> Iterator[Case]:
    """Each case also runs on the whole GPU, as the control."""
    shapes = [*cubes(256, 512, 768, 1024, 1536, 2048, 3072), *_OBLONGS, (1536, 2816, 1024), (512, 512, 8192)]
    shapes += [(8, 4096, 4096), (64, 14336, 4096), (256, 4096, 4096), (8192, 8192, 128)]
    names = ["coalesced", "tiled-16", "tiled-32", "register", "pipelined", "pipelined-64x128x16-8x8-s3"]
    names += ["cutlass", "mma", "wgmma", "wgmma-64x128x64-s8"]
    kernels = [(name, parse_config(name).usual_dtype) for name in names]
    kernels += [("cublas", dtype) for dtype in ("float32", "float16", "bfloat16")]
    for shape, (name, dtype), sms in product(shapes, kernels, (*SM_PARTITIONS, 0)):
        planned = case("sms", shape, name, power=shape == (1536,) * 3, dtype=dtype)
        if not planned.config.family.uses_tma or not any(side % 8 for side in shape):
            yield replace(planned, sm_partition=sms)


def students_kernels() -> Iterator[Case]:
    """Each style is an experiment. `loops` is the coalesced rung with and without plain loops."""
    from gemmviz.kernels.coalesced import coalesced
    from gemmviz.sweeps.students import Student, students

    for student in students():
        yield from _student_cases(student)
    for detail in ("plain", "numba"):
        yield from _student_cases(Student("loops", detail, coalesced, (32, 32), (32, 32)), detail == "plain")


def students_test() -> Iterator[Case]:
    from gemmviz.sweeps.students import students_set_aside

    for student in students_set_aside():
        yield from _student_cases(student)


def _student_cases(student: "Student", plain_loops: bool = True) -> Iterator[Case]:
    from gemmviz.gpu.own import launched, own_kernel

    own = replace(own_kernel(student.name, student.kernel), plain_loops=plain_loops)
    for shape in ((2048, 2048, 2048), (1000, 1500, 700), (384, 512, 4096)):
        config = launched(own, shape, *student.launch(*shape), student.shared_bytes)
        yield Case(Problem(*shape), config, shape[0] == 2048, student.style, counters=True)


def course() -> Iterator[Case]:
    """Each exercise's starting kernel and solution, and the ladder at the shapes where they are timed."""
    from gemmviz.gpu.own import launched, own_kernel

    for contest in CONTESTS.values():
        problem = Problem(*contest.shape, layout=contest.layout)
        for name, kernel in contest.kernels.items():
            own = own_kernel(name, kernel.load())
            config = launched(own, contest.shape, kernel.grid(contest.shape), kernel.block)
            yield Case(problem, config, True, "exercises", counters=True)
    for shape, layout in dict.fromkeys((contest.shape, contest.layout) for contest in CONTESTS.values()):
        yield from (case("ladder", shape, name, layout=layout) for name in LADDER)


def padding() -> Iterator[Case]:
    for shape, side, pad, layout in product(cubes(512, 1024, 2048), (8, 16, 32), (0, 1, 4), LAYOUTS):
        yield case("padding", shape, f"tiled-{side}-pad{pad}", side == 32 and shape[0] == 2048, layout=layout)


def waves() -> Iterator[Case]:
    """12 rows of tiles, so a wave on 132 SMs ends with a whole column. Past an edge, +8 stays aligned."""
    for edge, past in product(range(128, 6145, 128), (0, 1, 8)):
        for name in ("pipelined", "cutlass", "cublas"):
            yield case("waves", (1536, edge + past, 1024), name)
    for edge, past in product(range(32, 1537, 32), (0, 1)):
        yield case("waves", (384, edge + past, 1024), "tiled-32")


def inputs() -> Iterator[Case]:
    kernels = [("float32", name) for name in ("tiled-16", "tiled-32", "register", "pipelined", "cublas")]
    for (dtype, name), values in product([*kernels, ("float16", "wgmma"), ("float16", "cublas")], INPUTS):
        for shape in cubes(1024, 4096):
            yield case("inputs", shape, name, True, dtype=dtype, inputs=values)


def ladder() -> Iterator[Case]:
    for dtype, names in LADDERS.items():
        for name, side in product((*names, "cublas"), (512, 1024, 2048, 4096, 8192)):
            config = parse_config(name)
            too_slow = side == 8192 and config.family.teaching and not config.stages
            if not too_slow:
                yield case("ladder", (side,) * 3, name, side < 8192, dtype=dtype)
