"""The blocks and grids for which a student's kernel may be written."""

import math
import re

from gemmviz.checker.launch import Launch, tile_side
from gemmviz.checker.machine import Dim3
from gemmviz.checker.source import globals_read
from gemmviz.compiling.cuda_c import CudaFunction
from gemmviz.devices import MAX_THREADS_PER_BLOCK
from gemmviz.shapes import Shape

Sides = tuple[int, ...]
_USUAL_SIDE = 16
_USUAL_ROW = 64
_OTHER_BLOCKS = ((8, 8), (32, 32), (4, 4), (64,), (128,))
_MOST_PADDING = 4
_IN_C = {"atomic": "atomicAdd", "local": r"(?m)^\s*float\w* \w+\["}  # how those words of Numba's show


class Geometry:
    """`probe` is any launch of the kernel. A block or a grid that was stated is the only one tried."""

    def __init__(self, probe: Launch, block: Sides | None, grid: Sides | None) -> None:
        self.names = {name for code in probe.program.codes for name in code.co_names}
        if isinstance(probe.function, CudaFunction):
            self.names = {*re.findall(r"\w+", code := probe.function.code)}
            self.names |= {word for word, pattern in _IN_C.items() if re.search(pattern, code)}
        literals = {literal for code in probe.program.codes for literal in code.co_consts}
        self.may_use_y = "y" in self.names or bool(literals & {2, 3})  # as in cuda.grid(2)
        self.constants = _whole_constants(probe.function)
        static = [b.shape for b in probe.program.buffers if b.space == "shared" and not b.is_dynamic]
        self.tiles = [shape[-2:] if len(shape) > 1 else (math.isqrt(shape[0]),) * 2 for shape in static]
        self.given_grid, self.known_block = grid, block
        self.parts = 1  # blocks along z, as in the student's own launch
        uneven = "local" in self.names or any(max(tile) > min(tile) + _MOST_PADDING for tile in self.tiles)
        # A thread may then compute several cells, so that the tiles do not give the block away.
        self.block_in_doubt = uneven and not block
        self.blocks = [block] if block else self._likely_blocks()

    def _likely_blocks(self) -> list[Sides]:
        """A tile's shorter side is its true one, since the longer may be padded."""
        sides = [s for s in (*map(min, self.tiles[:1]), *self.constants, _USUAL_SIDE) if 1 < s <= 32]
        squares, row = [(side, side) for side in sides], (sides[0] ** 2,)
        blocks = [*squares, row] if self.may_use_y else [row, *squares]
        cubes = [(8, 8, 8)] if "atomic" in self.names else []
        return list(dict.fromkeys([*blocks, *cubes, *(_OTHER_BLOCKS if self.block_in_doubt else ())]))

    def launches(self, shape: Shape, blocks: list[Sides]) -> list[tuple[Sides, Sides]]:
        return [(grid, block) for block in blocks for grid in self._grids(shape, Dim3(*block))]

    def _grids(self, shape: Shape, block: Dim3) -> list[Sides]:
        """A thread for each cell: x along either side of C, one cell after another, or covering k too."""
        if self.given_grid:
            return [self.given_grid]
        m, n, k = shape
        x, y = block[:2] if block.y > 1 else (tile_side(block),) * 2
        depth = -(-k // block.z) if block.z > 1 else self.parts
        grids: list[Sides] = [(-(-n // x), -(-m // y), depth), (-(-m // x), -(-n // y), depth)]
        if block.y == 1:
            grids.insert(0, (-(-m * n // block.x),))
        if block.y == 1 and self.known_block:  # with a guessed block, these would hide a missing guard
            grids += [(-(-n // block.x), m), (-(-m // block.x), n)]
        if "gridDim" in self.names:
            grids.append((-(-max(shape) // x), -(-max(shape) // y)))
        return list(dict.fromkeys(grids))

    def whole_block_launches(self, shape: Shape) -> list[tuple[Sides, Sides]]:
        """(grid, block) with a block for each row, column or cell of C. Any shape gives them in one order."""
        m, n, _ = shape
        if self.given_grid:
            return []
        if self.known_block:
            blocks = [self.known_block] if Dim3(*self.known_block).y == 1 else []
        elif self.names & {"threadIdx", "blockDim", "grid"}:
            row = min(max(_USUAL_ROW, 1 << (max(m, n) - 1).bit_length()), MAX_THREADS_PER_BLOCK)
            blocks = [(threads,) for threads in (*self.constants, row)]
        else:
            blocks = [(1,)]
        return [(grid, block) for block in blocks for grid in ((m,), (n,), (m, n), (n, m))]


def _whole_constants(kernel: object) -> list[int]:
    values = globals_read(kernel).values()
    return [value for value in values if type(value) is int and 4 <= value <= MAX_THREADS_PER_BLOCK]
