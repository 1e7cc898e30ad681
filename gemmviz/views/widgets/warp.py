"""One warp of the simplest kernel: the cells that its lanes touch, and the sectors that must move."""

from functools import cache

import numpy as np
from ipywidgets import IntSlider

from gemmviz.checker import check
from gemmviz.devices import SECTOR_BYTES, WARP_SIZE
from gemmviz.views.drawing.cells import MATRIX_COLOURS, Cells
from gemmviz.views.drawing.colours import MUTED
from gemmviz.views.drawing.markup import WIDTH, Content, rect, svg, text
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.widgets.listing import kernel_from, listing
from gemmviz.views.words import count

_SOURCE = """\
def kernel(A, B, C):
    x, y = cuda.grid(2)
    row, col = {mapping}
    if row < C.shape[0] and col < C.shape[1]:
        total = float32(0)
        for i in range(A.shape[1]):
            total += A[row, i] * B[i, col]
        C[row, col] = total
"""
_SOURCES = {
    name: _SOURCE.format(mapping=mapping).splitlines()
    for name, mapping in (("naive", "x, y"), ("coalesced", "y, x"))
}
_SIDE, _DEPTH, _THREADS = 32, 16, 256
_SECTOR_CELLS = SECTOR_BYTES // 4
# A beside C and B above it, so that a row and a column meet at their cell.
_MATRICES = (
    Cells(464, 146, _SIDE, _DEPTH, 7.5),
    Cells(598, 2, _DEPTH, _SIDE, 7.5),
    Cells(598, 146, _SIDE, _SIDE, 7.5),
)


def warp(kernel: str = "naive") -> Panel:
    """The addresses of one warp of the naive or the coalesced kernel, at one step of its loop.

    Parameters
    ----------
    kernel
        "naive" or "coalesced".

    Examples
    --------
    >>> from gemmviz import views
    >>> "moves 5 sectors" in views.warp("coalesced").text
    True
    """
    return Panel(
        _draw,
        kernel=menu("Kernel", _SOURCES.keys(), kernel),
        block=slider("Block shape", [(f"{x}×{_THREADS // x}", x) for x in (8, 16, 32)], 32),
        warp=IntSlider(0, 0, _THREADS // WARP_SIZE - 1, description="Warp"),
        lane=IntSlider(5, 0, WARP_SIZE - 1, description="Lane"),
        step=IntSlider(3, 0, _DEPTH - 1, description="Loop step i"),
    )


@cache
def _accesses(kernel: str, width: int) -> tuple[list[np.ndarray], int]:
    """For A, B and C, the cell that each thread of the first block touches at each visit; and A's line."""
    table = check(
        kernel_from(_SOURCES[kernel]), (_SIDE, _SIDE, _DEPTH), 1, (width, _THREADS // width)
    ).accesses
    table = table[np.argsort(table.thread, kind="stable")].view(np.recarray)
    return [table.cell[table.array == array].reshape(_THREADS, -1) for array in range(3)], int(table.line[0])


def _draw(kernel: str, block: int, warp: int, lane: int, step: int) -> Content:
    lanes = slice(warp * WARP_SIZE, (warp + 1) * WARP_SIZE)
    (a, b, c), line = _accesses(kernel, block)
    touched = (a[lanes, step], b[lanes, step], c[lanes, 0])
    deeds = ("Reading A[row, i]", "Reading B[i, col]", "At the end, writing C[row, col]")
    marks, moved, own = [], [], []
    for place, (cells, grid, colour) in enumerate(zip(touched, _MATRICES, MATRIX_COLOURS, strict=True)):
        sectors, used = np.unique(cells // _SECTOR_CELLS), np.unique(cells)
        starts = (divmod(sector * _SECTOR_CELLS, grid.columns) for sector in sectors.tolist())
        carried = [grid.area(row, col, 1, _SECTOR_CELLS, colour, opacity=0.35) for row, col in starts]
        y = 178 + 54 * place
        marks += [
            grid.draw("ABC"[place] if place != 1 else "", carried, grid.fill(used, colour)),
            grid.outline([cells[lane]]),
            rect(0, y - 9, 14, 40, colour, rx=3),
            text(22, y, f"{deeds[place]}: {count(len(sectors), 'sector')}", font_weight="bold"),
            text(22, y + 22, f"{SECTOR_BYTES * len(sectors):,} bytes moved, {4 * len(used)} used"),
        ]
        moved.append(len(sectors))
        own.append(f"{'ABC'[place]}{list(divmod(int(cells[lane]), grid.columns))}")
    y, x = divmod(warp * WARP_SIZE + lane, block)
    title = f"Each step of the loop moves {count(moved[0] + moved[1], 'sector')} for this warp"
    return [
        heading(title, "derived by running this code"),
        svg(
            WIDTH,
            388,
            listing(0, 2, 440, _SOURCES[kernel][1:], line - 2),
            marks,
            text(588, 62, "B", "end", font_weight="bold"),
            text(0, 350, "Strong cells: the warp's lanes want them.", fill=MUTED),
            text(0, 372, f"Pale cells: the rest of their {SECTOR_BYTES}-byte sectors.", fill=MUTED),
            label=title,
        ),
        caption(
            f"Lane {lane} (outlined): x = {x}, y = {y}; {own[0]} at byte {4 * touched[0][lane]:,} and "
            f"{own[1]} at byte {4 * touched[1][lane]:,}."
        ),
    ]
