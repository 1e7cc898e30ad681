"""All threads of a block walk along k, and copy an operand's tiles from global to shared memory."""

from typing import Any

from numba import cuda, int32, int64

from gemmviz.kernels.compiler import inlined, unrolled


def make_tile_copy(
    *,
    side: int,
    tile_k: int,
    k_contiguous: bool,
    item_bytes: int,
    threads: int,
    move: Any,
    width: int,
    span: int,
    place: Any,
) -> tuple[Any, Any]:
    """Gives `seek`, which makes a thread's cursor, and `copy`, which copies a tile and moves the cursor on.

    `move(inside, to, from)` copies `width` elements. Neighbouring threads cover up to `span` elements of a
    stored row, and `place(row, col)` is the byte where a cell of the stored tile goes. Cells outside the
    matrix become 0, so the arithmetic needs no bounds checks. A tile can be copied in several `parts`,
    with arithmetic between them.
    """
    rows, cols = (side, tile_k) if k_contiguous else (tile_k, side)
    across = min(cols // width, span // width, threads)
    down = threads // across
    row_turns, col_turns = max(rows // down, 1), cols // (across * width)

    @inlined
    def my_cell() -> Any:
        return cuda.threadIdx.x // across, cuda.threadIdx.x % across * width

    @inlined
    def seek(matrix: Any, ld: Any, corner: Any, extent: Any, start: Any, stop: Any) -> Any:
        top, bottom, left, right = (
            (corner, extent, start, stop) if k_contiguous else (start, stop, corner, extent)
        )
        row, col = my_cell()
        source = matrix + item_bytes * (int64(top + row) * ld + left + col)
        return source, int32(bottom - top - row), int32(right - left - col)

    @inlined
    def copy(tile: Any, cursor: Any, ld: Any, part: Any, parts: int) -> Any:
        source, rows_left, cols_left = cursor
        row, col = my_cell()
        if down <= rows or row < rows:
            line = source
            for i in unrolled(row_turns):
                for j in unrolled(col_turns):
                    lower, further = i * down, j * across * width
                    inside = (lower < rows_left) & (further < cols_left)
                    if (i * col_turns + j) * parts // (row_turns * col_turns) == part:
                        move(inside, tile + place(row + lower, col + further), line + item_bytes * further)
                line += item_bytes * down * ld
        if part < parts - 1:
            return cursor
        if k_contiguous:
            return source + item_bytes * tile_k, rows_left, int32(cols_left - tile_k)
        return source + item_bytes * tile_k * ld, int32(rows_left - tile_k), cols_left

    return seek, copy
