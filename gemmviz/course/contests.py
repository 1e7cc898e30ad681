"""The kernel that each exercise starts from, and its solution, to be measured beside the ladder.

The study reads them from the notebooks, so the code that is measured is the code that students see.
"""

from dataclasses import dataclass, replace

from gemmviz.shapes import Shape

LADDER = ("naive", "coalesced", "tiled-16", "register", "pipelined", "cublas")
_CUBE = (4096, 4096, 4096)


@dataclass(frozen=True)
class LessonKernel:
    notebook: str
    name: str
    block: tuple[int, int]
    tile: tuple[int, int]  # the cells of C that a block computes, along x and along y
    parts: int = 1  # blocks along z, which share the sum
    x_is_row: bool = False

    def grid(self, shape: Shape) -> tuple[int, ...]:
        m, n, _ = shape
        along_x, along_y = (m, n) if self.x_is_row else (n, m)
        blocks = -(-along_x // self.tile[0]), -(-along_y // self.tile[1])
        return (*blocks, self.parts) if self.parts > 1 else blocks


@dataclass(frozen=True)
class Contest:
    """Where an exercise is timed, and against what."""

    number: str
    start: LessonKernel
    solution: LessonKernel
    shape: Shape = _CUBE
    layout: str = "nn"

    @property
    def kernels(self) -> dict[str, LessonKernel]:
        """By the names of their rows."""
        return {f"start-{self.number}": self.start, f"solution-{self.number}": self.solution}


_TABLE = LessonKernel("solutions/00-what-is-a-gpu", "exercise_0", (16, 16), (16, 16))
_COALESCED = LessonKernel("solutions/01-coalescing", "exercise_1", (32, 8), (32, 8))
_TILED = LessonKernel("solutions/02-tiles", "exercise_2", (16, 16), (16, 16))
_PADDED = LessonKernel("solutions/03-banks", "exercise_3", (16, 16), (16, 16))
_FOUR_CELLS = LessonKernel("solutions/05-registers", "exercise_5", (8, 8), (16, 16))
_SIXTEEN_CELLS = LessonKernel("solutions/05-registers", "exercise_5b", (16, 16), (64, 64))
_SPLIT = LessonKernel("solutions/06-waves", "exercise_6", (8, 8), (8, 8), parts=4)
_TO_BEAT = LessonKernel("solutions/11-challenge", "fastest", (16, 16), (128, 128))

CONTESTS = {
    contest.number: contest
    for contest in (
        Contest(
            "0", LessonKernel("00-what-is-a-gpu", "one_thread", (1, 1), (2048, 2048)), _TABLE, (2048, 2048, 1)
        ),
        Contest("1", LessonKernel("01-coalescing", "naive", (32, 8), (32, 8), x_is_row=True), _COALESCED),
        Contest("2", _COALESCED, _TILED),
        Contest("3", replace(_PADDED, notebook="03-banks"), _PADDED, layout="nt"),
        Contest("5", _TILED, _FOUR_CELLS),
        Contest("5b", _FOUR_CELLS, _SIXTEEN_CELLS),
        Contest("6", replace(_COALESCED, block=(8, 8), tile=(8, 8)), _SPLIT, (64, 64, 8192)),
        Contest("11", replace(_TILED, notebook="11-challenge", name="fastest"), _TO_BEAT),
    )
}
