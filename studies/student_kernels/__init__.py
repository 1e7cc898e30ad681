"""Plain kernels as students write them, in many styles: runs to test a model of any kernel against."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from studies.student_kernels import (
    blind,
    direct,
    habits,
    large_set_aside,
    large_tiles,
    mixed,
    set_aside,
    shared,
)

Launch = tuple[tuple[int, ...], tuple[int, int]]  # the grid and the block
_WHOLE_ROW = 2**31  # columns


@dataclass(frozen=True)
class Student:
    style: str
    detail: str
    kernel: Any
    block: tuple[int, int]
    cells: tuple[int, int] = (1, 1)  # the rows and columns of C that a block computes
    x_down_rows: bool = False
    parts: int = 1  # blocks along z, which share the reduction
    grid: Callable[[int, int], tuple[int, ...]] | None = None  # from m and n, where `cells` cannot give it
    shared_bytes: int | None = None  # dynamic

    @property
    def name(self) -> str:
        return f"{self.style}-{self.detail}"

    def launch(self, m: int, n: int, k: int) -> Launch:
        if self.grid:
            return self.grid(m, n), self.block
        down, across = -(-m // self.cells[0]), -(-n // self.cells[1])
        return (down, across, self.parts) if self.x_down_rows else (across, down, self.parts), self.block


def _sides(*sides: int) -> str:
    return "x".join(map(str, sides))


def _thread_a_cell(style: str, kernel: object, x: int, y: int, swapped: bool) -> Student:
    detail = f"{_sides(x, y)}-swapped" if swapped and style != "swapped" else _sides(x, y)
    return Student(style, detail, kernel, (x, y), (x, y) if swapped else (y, x), swapped)


def _square(
    style: str, detail: str, kernel: object, side: int, swapped: bool = False, parts: int = 1
) -> Student:
    return Student(style, detail, kernel, (side, side), (side, side), swapped, parts)


def _without_shared_memory() -> Iterator[Student]:
    for x, y in ((4, 4), (8, 8), (16, 16), (32, 8), (32, 32), (8, 32), (4, 64), (128, 2), (256, 1), (20, 20)):
        yield _thread_a_cell("blocks", direct.make_direct(False), x, y, False)
    for x, y in ((8, 8), (16, 16), (32, 8), (8, 32), (4, 64), (2, 128), (1, 256)):
        yield _thread_a_cell("swapped", direct.make_direct(True), x, y, True)
    for (x, y), swapped in product(((8, 8), (16, 16), (32, 8), (32, 32)), (False, True)):
        yield _thread_a_cell("memory", direct.make_sum_in_memory(swapped), x, y, swapped)
    for rows, cols in ((1, 2), (2, 1), (2, 2), (4, 1), (4, 4), (8, 2)):
        yield Student(
            "strips", _sides(rows, cols), direct.make_strips(rows, cols), (32, 8), (8 * rows, 32 * cols)
        )
    for warps in (2, 8, 32):
        yield Student("shuffle", f"share-{warps}", direct.share_by_shuffle, (32, warps), (warps, 32))
    for warps in (4, 8, 16):
        yield Student("shuffle", f"sum-{warps}", direct.sum_by_shuffle, (32, warps), (1, warps))
    for parts in (2, 4, 8, 16):
        yield Student("split", f"direct-{parts}", direct.split_k, (32, 8), (8, 32), parts=parts)


def _with_shared_memory() -> Iterator[Student]:
    for side in (8, 16, 32):
        yield _square("swapped", f"tile-{side}", shared.make_swapped(side), side, swapped=True)
    for side, turned, pad in product((16, 32), ("a", "b", "ab"), (0, 1)):
        kernel = shared.make_turned_tiles(side, "a" in turned, "b" in turned, pad)
        yield _square("conflicts", f"{side}-{turned}-pad{pad}", kernel, side)
    makers: dict[str, Callable[[int], object]] = {"a": shared.make_a_tiled, "b": shared.make_b_tiled}
    for side, operand in product((8, 16, 32), makers):
        yield _square("operand", f"{operand}-{side}", makers[operand](side), side)
    for side, parts in ((16, 2), (16, 8), (32, 4), (32, 16)):
        yield _square("split", f"tile-{side}-{parts}", shared.make_split_k(side), side, parts=parts)
    for rows, cols, depth in (
        *((8, 32, 8), (8, 32, 32), (32, 8, 16), (16, 32, 16), (16, 16, 64)),
        *((16, 16, 4), (4, 64, 16), (16, 64, 32), (32, 32, 8), (32, 16, 64)),
    ):
        kernel = shared.make_cells(rows, cols, depth, 1, 1, False)
        yield Student("rectangle", _sides(rows, cols, depth), kernel, (cols, rows), (rows, cols))
    for (rows, cols, depth, down, across), spread in product(
        (
            *(
                (16, 16, 16, 2, 2),
                (32, 32, 16, 2, 2),
                (32, 32, 32, 4, 1),
                (32, 32, 8, 1, 4),
                (64, 64, 8, 8, 1),
            ),
            *(
                (64, 64, 16, 4, 4),
                (32, 64, 16, 2, 4),
                (64, 64, 8, 8, 8),
                (128, 64, 8, 8, 4),
                (128, 128, 8, 8, 8),
            ),
        ),
        (False, True),
    ):
        kernel = shared.make_cells(rows, cols, depth, down, across, spread)
        detail = f"{_sides(rows, cols, depth)}-{_sides(down, across)}-{'spread' if spread else 'adjacent'}"
        yield Student("cells", detail, kernel, (cols // across, rows // down), (rows, cols))


def _with_other_habits() -> Iterator[Student]:
    yield _square("float64", "direct-16", habits.float64_direct, 16)
    yield _square("while", "direct-16", habits.while_direct, 16)
    for side in (16, 32):
        yield _square("float64", f"tile-{side}", habits.make_if_guarded(side, True), side)
        yield _square("guards", f"tile-{side}", habits.make_if_guarded(side, False), side)
        yield _square("while", f"tile-{side}", habits.make_while_tiled(side), side)
        dynamic = _square("dynamic", f"tile-{side}", habits.dynamic_tiles, side)
        yield replace(dynamic, shared_bytes=2 * side * side * 4)
    yield Student("lines", "row", habits.thread_a_row, (32, 1), grid=lambda m, n: (-(-m // 32),))
    yield Student("lines", "column", habits.thread_a_column, (64, 1), grid=lambda m, n: (-(-n // 64),))
    yield Student("stride", "square", habits.grid_stride, (16, 16), grid=lambda m, n: (32, 32))
    yield Student("stride", "flat", habits.flat_grid_stride, (256, 1), grid=lambda m, n: (528,))
    for detail, down_columns in (("rows", False), ("columns", True)):
        kernel = habits.make_flat(down_columns)
        yield Student("flat", detail, kernel, (256, 1), grid=lambda m, n: (-(-m * n // 256),))
    for side, depth, each in ((64, 8, 4), (128, 16, 8)):
        kernel = habits.make_outer_product(side, depth, each)
        yield Student("outer", _sides(side, depth, each), kernel, (16, 16), (side, side))
    yield Student("unrolled", "direct", habits.unrolled_direct, (32, 8), (8, 32))
    yield Student("unrolled", "square", habits.unrolled_square, (16, 16), (32, 32))


def students() -> list[Student]:
    return [*_without_shared_memory(), *_with_shared_memory(), *_with_other_habits()]


def students_set_aside() -> Iterator[Student]:
    for side in (8, 16, 32):
        yield _square("buffered", f"tile-{side}", set_aside.make_double_buffered(side), side)
    for side in (16, 32):
        yield _square("prefetched", f"tile-{side}", set_aside.make_prefetched(side), side)
    for cols, levels in ((32, 3), (16, 4), (8, 4)):
        kernel = set_aside.make_block_reduction(cols, levels)
        yield Student("reduction", _sides(cols, 2**levels), kernel, (cols, 2**levels), (1, cols))
    for tall, wide, down, across in ((4, 2, 4, 4), (2, 2, 8, 4), (4, 2, 8, 8)):
        kernel, cells = (
            set_aside.make_warp_tiled(tall, wide, down, across),
            (tall * 4 * down, wide * 8 * across),
        )
        yield Student(
            "warps", f"{_sides(*cells)}-{_sides(down, across)}", kernel, (32 * tall * wide, 1), cells
        )
    for threads in (64, 256):
        yield Student("row", str(threads), set_aside.make_shared_row(threads), (threads, 1), (1, threads))
    for side, factor in ((16, 2), (16, 4), (32, 4)):
        kernel = set_aside.make_coarsened(side, factor)
        yield Student("coarsened", _sides(side, factor), kernel, (side, side), (side, side * factor))
    for side, each in ((32, 4), (64, 8), (64, 16)):
        kernel = set_aside.make_column_of_cells(side, each)
        yield Student("column", _sides(side, each), kernel, (side * side // each, 1), (side, side))
    for x, y in ((256, 1), (32, 4)):
        yield Student("ikj", _sides(x, y), set_aside.row_updates, (x, y), (y, _WHOLE_ROW))


def large_students() -> Iterator[Student]:
    """Each with and without prefetching. The largest spill."""
    for (side, depth, down, across), prefetches in product(
        ((64, 16, 4, 4), (64, 8, 8, 4), (128, 8, 8, 8), (192, 8, 12, 12), (128, 16, 16, 8), (128, 8, 16, 16)),
        (False, True),
    ):
        kernel = large_tiles.make_large_tile(side, depth, down, across, prefetches)
        detail = f"{_sides(side, depth)}-{_sides(down, across)}-{'ahead' if prefetches else 'plain'}"
        yield Student("large", detail, kernel, (side // across, side // down), (side, side))


def large_students_set_aside() -> Iterator[Student]:
    for down, across in ((4, 4), (8, 8), (16, 8), (16, 14)):
        kernel = large_set_aside.make_large_buffered(down, across)
        yield Student("alternating", _sides(down, across), kernel, (128, 1), (8 * down, 16 * across))


def mixed_students() -> Iterator[Student]:
    for width, tall, rows in ((32, 8, 2), (32, 4, 8), (64, 4, 4)):
        kernel, cells = mixed.make_band(width, tall, rows), (tall * rows, width)
        yield Student("band", _sides(*cells), kernel, (width, tall), cells)
    for side in (8, 16, 32):
        yield _square("skewed", f"tile-{side}", mixed.make_skewed(side), side)
    for each in (2, 4, 8):
        yield Student(
            "resident", str(16 * each), mixed.make_resident(each), (16, 16), grid=lambda m, n: (264,)
        )


def students_blind() -> Iterator[Student]:
    for x, y, each in ((32, 8, 2), (16, 16, 4), (64, 4, 1)):
        yield Student("half", _sides(x, y, each), blind.make_half_staged(x, y, each), (x, y), (y, x * each))
    for side, depth in ((8, 32), (16, 32), (16, 64)):
        kernel, cells = blind.make_deep_pairs(side, depth), (2 * side, side)
        yield Student("pairs", _sides(side, depth), kernel, (side, side), cells)
    for each in (2, 4, 6):
        yield Student("clamped", str(each), blind.make_clamped(each), (16, 8), (8 * each, 16 * each))
