"""Each exercise's start and solutions, the ladder at their shapes, and those of lesson 13 and the hints."""

from collections.abc import Iterator

from gemmviz.course.speed import LADDER
from gemmviz.gpu.compiled import compile_kernel
from gemmviz.gpu.own import launched, own_kernel
from gemmviz.problem import Problem
from gemmviz.sweeps.plans import Case, case
from studies.notebook_kernels import CONTESTS, cuda_c_in, make_hinted, numba_in, start_and_solution


def plan() -> Iterator[Case]:
    for contest in CONTESTS.values():
        problem = Problem(*contest.shape, layout=contest.layout)
        for name, kernel in start_and_solution(contest).items():
            own = own_kernel(name, numba_in(kernel))
            config = launched(own, contest.shape, kernel.grid(contest.shape), kernel.block)
            yield Case(problem, config, True, "exercises", counters=True)
        source = cuda_c_in(contest.solution.notebook)[f"exercise_{contest.number}"]
        own = own_kernel(f"c-solution-{contest.number}", compile_kernel(source))
        config = launched(own, contest.shape, contest.solution.grid(contest.shape), contest.solution.block)
        yield Case(problem, config, True, "in-c", counters=True)
    cube, lesson = (4096, 4096, 4096), {name: compile_kernel(x) for name, x in cuda_c_in("13-cuda-c").items()}
    for name, shown, side, block in (
        ("lesson-tiled", lesson["tiled"], 16, (16, 16)),
        ("lesson-squares", lesson["squares"], 128, (256,)),
        ("lesson-warp_tiles", lesson["warp_tiles"], 128, (256,)),
        ("hint-squares", make_hinted(False), 128, (16, 16)),
        ("hint-runs", make_hinted(True), 128, (16, 16)),
    ):
        config = launched(own_kernel(name, shown), cube, (4096 // side,) * 2, block)
        yield Case(Problem(*cube), config, True, name.partition("-")[0], counters=True)
    for shape, layout in dict.fromkeys((contest.shape, contest.layout) for contest in CONTESTS.values()):
        yield from (case("ladder", shape, name, layout=layout) for name in LADDER)
