"""The lessons' exercises."""

from dataclasses import replace
from typing import Any, NamedTuple

from gemmviz.course import functions
from gemmviz.course.exercise import Exercise
from gemmviz.course.goals import loads_each_tile_once, reuses_registers, shares_out_k, shares_the_work
from gemmviz.course.hints import HINTS


class Tiles(NamedTuple):
    """A launch with a block for each tile of C."""

    block: tuple[int, ...]
    tile: tuple[int, ...]  # the cells of C that a block computes, along x and along y
    parts: int = 1  # blocks along z, which share the sum

    def __call__(self, m: int, n: int, k: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        blocks = -(-n // self.tile[0]), -(-m // self.tile[1])
        return (*blocks, self.parts) if self.parts > 1 else blocks, self.block


def _kernel(number: str, shapes: list, launch: Tiles, *goals: Any, **more: Any) -> Exercise:
    """Its first shape is of whole tiles, so that a first try need not guard its edges."""
    return Exercise(f"exercise_{number}", shapes, launch, goals=(*goals, shares_the_work), **_TIMED | more)


_TIMED: Any = {"timed": (4096, 4096, 4096)}
_SQUARES, _ONE_TILE = Tiles((16, 16), (16, 16)), [(16, 16, 32), (18, 21, 35)]
_COALESCED, _IN_REGISTERS = ["uncoalesced"], (reuses_registers, loads_each_tile_once)
_ALL = (
    _kernel("0", [(32, 32, 1), (21, 37, 1)], _SQUARES, timed=(2048, 2048, 1)),
    _kernel("1", [(32, 32, 16), (11, 37, 9)], Tiles((32, 8), (32, 8)), forbidden=_COALESCED),
    _kernel("2", _ONE_TILE, _SQUARES, loads_each_tile_once, forbidden=_COALESCED),
    _kernel(
        "3", _ONE_TILE, _SQUARES, loads_each_tile_once, forbidden=[*_COALESCED, "bank-conflict"], layout="nt"
    ),
    Exercise("exercise_4", judge=functions.blocks_on_a_t4),
    _kernel("5", _ONE_TILE, Tiles((8, 8), (16, 16)), *_IN_REGISTERS),
    _kernel("5b", [(64, 64, 32), (66, 69, 5)], Tiles((16, 16), (64, 64)), *_IN_REGISTERS),
    _kernel("6", [(8, 8, 32), (9, 11, 23)], Tiles((8, 8), (8, 8), 4), shares_out_k, timed=(64, 64, 8192)),
    Exercise("exercise_7", judge=functions.greenest_in_time),
    Exercise("exercise_8", judge=functions.holds_out_whole_shapes),
    Exercise("exercise_11", **_TIMED),
)
EXERCISES = {each.name: replace(each, hints=HINTS[each.name]) for each in _ALL}
NUMBERS = tuple(name.removeprefix("exercise_") for name in EXERCISES)
