"""How each exercise is launched, and where it is timed."""

from dataclasses import dataclass

from gemmviz.shapes import Shape

LADDER = ("naive", "coalesced", "tiled-16", "register", "pipelined", "cublas")
_CUBE, _SQUARE = (4096, 4096, 4096), (16, 16)


@dataclass(frozen=True)
class LessonKernel:
    notebook: str
    name: str
    block: tuple[int, int]
    tile: tuple[int, int]  # the cells of C that a block computes, along x and along y
    parts: int = 1  # blocks along z, which share the sum

    def grid(self, shape: Shape) -> tuple[int, ...]:
        blocks = -(-shape[1] // self.tile[0]), -(-shape[0] // self.tile[1])
        return (*blocks, self.parts) if self.parts > 1 else blocks


@dataclass(frozen=True)
class Contest:
    """Where an exercise is timed."""

    number: str
    solution: LessonKernel
    shape: Shape = _CUBE
    layout: str = "nn"


_ALL = (
    Contest("0", LessonKernel("solutions/00-what-is-a-gpu", "exercise_0", _SQUARE, _SQUARE), (2048, 2048, 1)),
    Contest("1", LessonKernel("solutions/01-coalescing", "exercise_1", (32, 8), (32, 8))),
    Contest("2", LessonKernel("solutions/02-tiles", "exercise_2", _SQUARE, _SQUARE)),
    Contest("3", LessonKernel("solutions/03-banks", "exercise_3", _SQUARE, _SQUARE), layout="nt"),
    Contest("5", LessonKernel("solutions/05-registers", "exercise_5", (8, 8), _SQUARE)),
    Contest("5b", LessonKernel("solutions/05-registers", "exercise_5b", _SQUARE, (64, 64))),
    Contest("6", LessonKernel("solutions/06-waves", "exercise_6", (8, 8), (8, 8), parts=4), (64, 64, 8192)),
    Contest("11", LessonKernel("solutions/11-challenge", "fastest", _SQUARE, (128, 128))),
)
CONTESTS = {contest.number: contest for contest in _ALL}
