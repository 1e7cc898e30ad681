"""CUDA C kernels as courses and blogs write them, in many styles: runs to test a model of kernels against."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from gemmviz.gpu.compiled import CompiledKernel, compile_kernel

Grid = Callable[[int, int], tuple[int, ...]]  # from m and n
Launch = tuple[tuple[int, ...], tuple[int, ...]]  # the grid and the block


@dataclass(frozen=True)
class CudaStudent:
    style: str  # also the stem of its file
    detail: str
    entry: str  # what names the kernel in C++
    block: tuple[int, ...]
    grid: Grid
    shared_bytes: int | None = None  # dynamic
    multiple: int = 1  # of which m, n and k must be multiples: 1 if the kernel guards its edges

    @property
    def name(self) -> str:
        return f"c-{self.style}-{self.detail}"

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.style}.cu")

    @cached_property
    def kernel(self) -> CompiledKernel:
        return compile_kernel(self.path, self.entry)

    def launch(self, m: int, n: int, k: int) -> Launch:
        return self.grid(m, n), self.block


def _sides(*sides: int) -> str:
    return "x".join(map(str, sides))


def _tiles(rows: int, cols: int, *parts: int) -> Grid:
    """A block computes rows×cols of C, with x along the rows, and any `parts` of the reduction along z."""
    return lambda m, n: (-(-n // cols), -(-m // rows), *parts)


def _tiles_down_rows(rows: int, cols: int) -> Grid:
    return lambda m, n: (-(-m // rows), -(-n // cols))


def _flat_tiles(rows: int, cols: int) -> Grid:
    return lambda m, n: (-(-m // rows) * -(-n // cols),)


def _fixed(blocks: int) -> Grid:
    return lambda m, n: (blocks,)


def _instance(
    style: str,
    detail: str,
    arguments: tuple[int | str, ...],
    block: tuple[int, ...],
    grid: Grid,
    shared_bytes: int | None = None,
    multiple: int = 1,
) -> CudaStudent:
    """A variant of the template that is named after its style."""
    entry = f"{style}<{', '.join(str(argument).lower() for argument in arguments)}>"
    return CudaStudent(style, detail, entry, block, grid, shared_bytes, multiple)


def _register_tile(
    style: str, tile: tuple[int, ...], *more: int, suffix: str = "", guarded: bool = True
) -> CudaStudent:
    """A flat block on a tile of rows×cols×depth, with down×across cells a thread."""
    rows, cols, depth, down, across = tile
    detail = f"{_sides(rows, cols, depth)}-{_sides(down, across)}{suffix}"
    block, multiple = (rows * cols // (down * across),), 1 if guarded else max(tile)
    return _instance(style, detail, (*tile, *more), block, _tiles(rows, cols), multiple=multiple)


def _without_shared_memory() -> Iterator[CudaStudent]:
    for x, y in ((8, 32), (16, 16), (32, 32)):
        yield CudaStudent("naive", _sides(x, y), "naive", (x, y), _tiles_down_rows(x, y))
    for x, y in ((8, 8), (16, 16), (32, 32), (128, 2)):
        yield CudaStudent("coalesced", _sides(x, y), "coalesced", (x, y), _tiles(y, x))
    for rows, warps in ((1, 8), (4, 8), (8, 4)):
        yield _instance("shuffle", _sides(rows, warps), (rows,), (32, warps), _tiles(rows * warps, 32))
    for blocks, in_memory in ((132, False), (1056, False), (1056, True)):
        detail = f"{blocks}-{'memory' if in_memory else 'register'}"
        yield _instance("stride", detail, (in_memory,), (256,), _fixed(blocks))


def _with_square_tiles() -> Iterator[CudaStudent]:
    for side in (8, 16, 32):
        block, grid = (side, side), _tiles(side, side)
        yield _instance("tiled", str(side), (side,), block, grid)
        yield CudaStudent("dynamic", str(side), "dynamic_tiles", block, grid, 2 * side * side * 4)
    for side, pad in product((16, 32), (0, 1)):
        yield _instance("conflicts", f"{side}-pad{pad}", (side, pad), (side, side), _tiles(side, side))
    for side, kind in ((16, "float"), (16, "double"), (32, "float")):
        yield _instance("doubles", f"{side}-{kind}", (side, kind), (side, side), _tiles(side, side))
    for cells, parts in ((1, 4), (2, 16), (4, 8)):
        side = 16 * cells
        yield _instance("split", f"{side}-{parts}", (cells,), (16, 16), _tiles(side, side, parts))


def _with_register_tiles() -> Iterator[CudaStudent]:
    for side, strip in ((32, 4), (64, 8), (64, 16)):
        block, grid = (side * side // strip,), _tiles(side, side)
        yield _instance("strips", _sides(side, strip), (side, strip), block, grid, multiple=side)
    for tile in ((32, 32, 16, 2, 2), (64, 64, 16, 4, 4), (64, 64, 8, 8, 8), (128, 128, 8, 8, 8)):
        yield _register_tile("cells", tile)
    for tile in ((64, 64, 16, 4, 4), (128, 64, 16, 8, 4), (128, 128, 8, 8, 8), (128, 128, 32, 8, 8)):
        yield _register_tile("vectors", tile, guarded=False)
    for arguments in (
        (64, 64, 16, 32, 32, 4),
        (128, 64, 16, 32, 64, 3),
        (128, 128, 16, 32, 64, 2),
        (128, 128, 16, 64, 64, 2),
        (128, 256, 16, 64, 64, 1),
    ):
        rows, cols, depth, tall, wide, _ = arguments
        detail, block = (
            f"{_sides(rows, cols, depth)}-{_sides(tall, wide)}",
            (32 * rows * cols // (tall * wide),),
        )
        yield _instance("warps", detail, arguments, block, _tiles(rows, cols), multiple=max(rows, cols))


def _with_early_loads() -> Iterator[CudaStudent]:
    for tile, early in product(
        ((32, 32, 8, 2, 2), (64, 64, 16, 4, 4), (128, 64, 16, 8, 4), (128, 128, 8, 8, 8)), (False, True)
    ):
        yield _register_tile("prefetch", tile, early, suffix="-on" if early else "-off")
    for tile, resident in (
        ((64, 64, 16, 4, 4), 2),
        ((128, 128, 8, 8, 8), 2),
        ((128, 128, 16, 8, 8), 1),
        ((128, 256, 8, 8, 16), 1),
    ):
        yield _register_tile("buffered", tile, resident, guarded=False)
    for side, depth, stages in ((64, 16, 2), (64, 16, 4), (128, 8, 4), (128, 16, 3)):
        detail, shared_bytes = f"{_sides(side, side, depth)}-{stages}", stages * 2 * side * depth * 4
        yield _instance("ring", detail, (side, depth, stages), (256,), _tiles(side, side), shared_bytes, side)
    for cells, stages in ((1, 4), (4, 3), (8, 2)):
        side = 16 * cells
        yield _instance("copies", f"{side}-{stages}", (cells, stages), (16, 16), _tiles(side, side))


def _with_local_memory() -> Iterator[CudaStudent]:
    # The launch bounds leave a thread 65,536 / (16 · tall · resident) registers, and at most 255.
    for tall, cells, resident in (
        *((16, 8, 3), (16, 8, 4), (8, 8, 7), (8, 12, 3)),
        *((16, 12, 2), (16, 16, 1), (8, 16, 3), (8, 16, 4)),
    ):
        rows, cols = tall * cells, 16 * cells
        detail = f"{_sides(rows, cols)}-{_sides(cells, cells)}-{resident}"
        yield _instance("spills", detail, (tall, cells, resident), (16, tall), _tiles(rows, cols))
    for down, across in ((2, 4), (4, 4), (8, 8)):
        yield _instance(
            "rolled", _sides(down, across), (down, across), (16, 16), _tiles(16 * down, 16 * across)
        )


def _with_wide_loads() -> Iterator[CudaStudent]:
    for cols, x, y in ((1, 32, 8), (2, 16, 16), (4, 8, 16), (4, 32, 4)):
        yield _instance(
            "fibres", f"{cols}-{_sides(x, y)}", (cols,), (x, y), _tiles(y, cols * x), multiple=128
        )
    for x, y, down in ((32, 8, False), (16, 16, False), (8, 8, False), (8, 32, True)):
        grid = _tiles_down_rows(2 * x, 2 * y) if down else _tiles(2 * y, 2 * x)
        yield _instance("couples", _sides(x, y) + "-down" * down, (down,), (x, y), grid, multiple=2)
    for rows, threads in ((4, 64), (8, 32), (16, 64)):
        detail, grid = _sides(rows, 4 * threads), _tiles(rows, 4 * threads)
        yield _instance("streamed", detail, (rows, threads), (threads,), grid, multiple=4 * threads)
    for tile, each, group in ((32, 2, 1), (64, 4, 8), (64, 8, 4), (128, 16, 8)):
        block, grid = (tile * tile // (4 * each),), _flat_tiles(tile, tile)
        yield _instance("swizzled", _sides(tile, each), (tile, each, group), block, grid, multiple=tile)
    for cells, parts in ((2, 4), (4, 4), (8, 2)):
        grid = _tiles(8 * cells, 8 * cells)
        yield _instance("slices", _sides(8 * cells, parts), (cells, parts), (8, 8, parts), grid)


def cuda_students() -> list[CudaStudent]:
    return [
        *_without_shared_memory(),
        *_with_square_tiles(),
        *_with_register_tiles(),
        *_with_early_loads(),
        *_with_local_memory(),
        *_with_wide_loads(),
    ]


def cuda_students_set_aside() -> list[CudaStudent]:
    """Styles that are set aside as a test. Nothing may be fitted or tuned on their runs."""
    return list(_set_aside())


def _set_aside() -> Iterator[CudaStudent]:
    for lanes in (2, 4, 16):
        yield _instance("teams", str(lanes), (lanes,), (lanes, 256 // lanes), _tiles(1, 256 // lanes))
    for rows, x, y in ((1, 32, 8), (2, 16, 16), (4, 32, 4), (8, 16, 8)):
        detail, grid = f"{rows}-{_sides(x, y)}", _tiles(rows * y, 4 * x)
        yield _instance("quads", detail, (rows,), (x, y), grid, multiple=max(rows, 4))
    for rows, depth, cols in ((8, 8, 64), (16, 16, 64), (32, 8, 128), (32, 16, 256)):
        yield _instance("panel", _sides(rows, cols, depth), (rows, depth, cols), (cols,), _tiles(rows, cols))
    for down, quads, resident in ((8, 2, 3), (8, 2, 5), (8, 4, 3), (8, 4, 4), (16, 4, 1)):
        rows, cols = 16 * down, 32 * quads
        detail, grid = f"{_sides(rows, cols)}-{resident}", _tiles(rows, cols)
        yield _instance("crowded", detail, (down, quads, resident), (8, 16), grid, multiple=max(rows, cols))
    for side, cells in ((16, 2), (32, 4), (64, 4), (64, 8), (128, 8)):
        block, grid = (side // cells, side // cells), _tiles(side, side)
        yield _instance("lookahead", _sides(side, cells), (side, cells), block, grid, multiple=side)
    for tile in ((32, 32, 16), (32, 128, 8), (64, 64, 16), (64, 128, 16), (128, 128, 8)):
        yield _instance("pingpong", _sides(*tile), tile, (256,), _flat_tiles(*tile[:2]))


def cuda_students_blind() -> Iterator[CudaStudent]:
    """Styles that no rule of the machine or the model has seen."""
    for rows, x, y in ((2, 32, 8), (4, 64, 2), (8, 32, 4), (16, 128, 1)):
        yield _instance("stack", f"{rows}-{_sides(x, y)}", (rows,), (x, y), _tiles(rows * y, x))
    for threads, chunk in ((64, 64), (128, 256), (32, 128)):
        grid = _tiles(2, 4 * threads)
        yield _instance("rows", _sides(threads, chunk), (threads, chunk), (threads,), grid, multiple=4)
    for rows, cols, depth in ((64, 64, 8), (64, 128, 16), (128, 128, 8), (128, 128, 16)):
        block, grid = (cols // 8, rows // 8), _tiles(rows, cols)
        yield _instance("corners", _sides(rows, cols, depth), (rows, cols, depth), block, grid, multiple=128)
    for side, blocks in ((32, 528), (64, 264), (64, 792)):
        yield _instance(
            "workers", f"{side}-{blocks}", (side,), (side * side // 16,), _fixed(blocks), multiple=side
        )
    for x, y, parts in ((32, 8, 2), (16, 16, 8), (64, 2, 4)):
        yield CudaStudent("partial", _sides(x, y, parts), "partial", (x, y), _tiles(2 * y, x, parts))
