"""One warp of the tiled kernel at the 32 banks of shared memory."""

from functools import cache

import numpy as np
from ipywidgets import IntSlider

from gemmviz.analysis.wavefronts import BANK_BYTES, BANKS
from gemmviz.checker import check
from gemmviz.checker.machine import READ, WRITE
from gemmviz.devices import WARP_SIZE
from gemmviz.problem import parse_layout
from gemmviz.views.drawing.cells import Cells
from gemmviz.views.drawing.colours import BLUE, FAINT, MUTED, PAPER, RED, YELLOW
from gemmviz.views.drawing.markup import WIDTH, Content, rect, svg, tag, text
from gemmviz.views.drawing.page import caption, heading, legend
from gemmviz.views.drawing.panel import Panel, menu, move, named, slider
from gemmviz.views.widgets.listing import kernel_from, listing
from gemmviz.views.words import LAYOUT_NAMES, count

_ACCESSES = {
    "store to tile_a": ("tile_a", WRITE),
    "store to tile_b": ("tile_b", WRITE),
    "read of tile_a": ("tile_a", READ),
    "read of tile_b": ("tile_b", READ),
}
_SOURCE = """\
def kernel(A, B, C):
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    top, left = row - y, col - x
    total = float32(0)
    tile_a = cuda.shared.array((TILE, WIDTH), float32)
    tile_b = cuda.shared.array((TILE, WIDTH), float32)
    for start in range(0, A.shape[1], TILE):
        {copy_a}
        {copy_b}
        cuda.syncthreads()
        for i in range(TILE):
            total += tile_a[y, i] * tile_b[i, x]
        cuda.syncthreads()
    C[row, col] = total
"""
_SHOWN = slice(5, 13)
# x must follow memory, so it runs down a transposed matrix.
_COPY_A = {"n": "tile_a[y, x] = A[row, start + x]", "t": "tile_a[x, y] = A[top + x, start + y]"}
_COPY_B = {"n": "tile_b[y, x] = B[start + y, col]", "t": "tile_b[x, y] = B[start + x, left + y]"}
_QUEUES_LEFT, _QUEUES_BOTTOM, _BANK_WIDTH, _TURN_HEIGHT = 414, 326, 13, 4


def banks(tile: int = 32, pad: int = 0, layout: str = "nt") -> Panel:
    """The turns that one shared access of the tiled kernel takes, as the tile's rows are padded.

    Parameters
    ----------
    tile
        The tile's side: 8, 16 or 32.
    pad
        The spare floats in each row of a shared tile.
    layout
        "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.

    Examples
    --------
    >>> from gemmviz import views
    >>> "no conflict" in views.banks(tile=32, pad=1).text
    True
    """
    padding = IntSlider(0, 0, 8, description="Row padding")
    move(padding, "pad", pad)
    return Panel(
        _draw,
        pad=padding,
        layout=menu("Layout", named(LAYOUT_NAMES, LAYOUT_NAMES.__getitem__), parse_layout(layout)),
        tile=slider("Tile", (8, 16, 32), tile),
        access=menu("Access", _ACCESSES.keys(), "store to tile_b"),
    )


def _source(layout: str) -> list[str]:
    return _SOURCE.format(copy_a=_COPY_A[layout[0]], copy_b=_COPY_B[layout[1]]).splitlines()


@cache
def _first_requests(tile: int, pad: int, layout: str) -> dict[str, np.recarray]:
    """A block of one warp makes the same accesses as the first warp of a whole block."""
    kernel = kernel_from(_source(layout), TILE=tile, WIDTH=tile + pad)
    report = check(kernel, (tile,) * 3, 1, (tile, WARP_SIZE // tile), layout=layout)
    table, requests = report.accesses, {}
    for name, (array, operation) in _ACCESSES.items():
        rows = table[(table.array == report.arrays.index(array)) & (table.operation == operation)]
        requests[name] = rows[np.unique(rows.thread, return_index=True)[1]]
    return requests


def _draw(pad: int, layout: str, tile: int, access: str) -> Content:
    lanes, width = _first_requests(tile, pad, layout)[access], tile + pad
    words, first = np.unique(lanes.address // BANK_BYTES, return_index=True)
    bank, cells = words % BANKS, lanes.cell[first]
    served_first = np.isin(np.arange(len(bank)), np.unique(bank, return_index=True)[1])
    queues = np.bincount(bank, minlength=BANKS)
    turns = int(queues.max())

    stored = Cells(2, 26, tile, width, min(320 / tile, 320 / width))
    verdict = (
        f"{'an' if turns in (8, 11, 18) else 'a'} {turns}-way bank conflict" if turns > 1 else "no conflict"
    )
    title = f"The {access} takes {count(turns, 'turn')}: {verdict}"
    broadcast = " Lanes that want the same float get it together." if len(words) < WARP_SIZE else ""
    colours = {"served in the first turn": BLUE, "must wait": RED, f"other cells in bank {bank[0]}": YELLOW}
    return [
        heading(title, "derived"),
        svg(
            WIDTH,
            352,
            stored.draw(
                f"{_ACCESSES[access][0]}: TILE = {tile}, WIDTH = {width}",
                stored.area(0, tile, tile, pad, MUTED, opacity=0.6),
                stored.fill(range(cells[0] % BANKS, tile * width, BANKS), YELLOW),
                stored.fill(cells[served_first], BLUE),
                stored.fill(cells[~served_first], RED),
            ),
            listing(338, 2, WIDTH - 338, _source(layout)[_SHOWN], int(lanes.line[0]) - 1 - _SHOWN.start),
            _queues(queues.tolist()),
            label=title,
        ),
        legend(colours | {"padding": MUTED}),
        caption(
            f"The first warp's {WARP_SIZE} lanes want {count(len(words), 'float')} in "
            f"{count(len(set(bank)), 'bank')}. One row down is {width} floats on, which is "
            f"{width} % {BANKS} = {count(width % BANKS, 'bank')} along.{broadcast}"
        ),
    ]


def _queues(lengths: list[int]) -> Content:
    """A bar for each bank. Short queues are drawn larger, so that a single turn can be seen."""
    left, bottom, height = _QUEUES_LEFT, _QUEUES_BOTTOM, WARP_SIZE * _TURN_HEIGHT
    most = 8 if max(lengths) <= 8 else WARP_SIZE
    turn, bars = height / most, []
    for bank, length in enumerate(lengths):
        x = left + bank * _BANK_WIDTH
        if length:
            bars.append(
                rect(x, bottom - length * turn, _BANK_WIDTH, length * turn, RED if length > 1 else BLUE)
            )
        if length > 1:
            bars.append(rect(x, bottom - turn, _BANK_WIDTH, turn, BLUE))
    gaps = [f"M{left + bank * _BANK_WIDTH},{bottom}v{-height}" for bank in range(1, BANKS)]
    gaps += [f"M{left},{bottom - i * turn:g}h{BANKS * _BANK_WIDTH}" for i in range(1, most)]
    return [
        text(
            left + BANKS * _BANK_WIDTH / 2,
            bottom - height - 13,
            "The queue at each bank",
            "middle",
            font_weight="bold",
        ),
        rect(left, bottom - height, BANKS * _BANK_WIDTH, height, FAINT),
        bars,
        tag("path", d="".join(gaps), stroke=PAPER, stroke_width=0.7),
        [text(left - 6, bottom - (t - 0.5) * turn, f"turn {t}", "end", MUTED) for t in (1, most // 2, most)],
        text(left - 6, bottom + 17, "bank", "end", MUTED),
        [
            text(left + (b + 0.5) * _BANK_WIDTH, bottom + 17, str(b), "middle", MUTED)
            for b in (0, 8, 16, 24, 31)
        ],
    ]
