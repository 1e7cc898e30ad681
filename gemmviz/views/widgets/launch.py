"""One launch: the grid of blocks over C, a block's warps, and the SMs that run the blocks."""

from ipywidgets import IntSlider

from gemmviz.checker.machine import Dim3
from gemmviz.devices import WARP_SIZE
from gemmviz.views.drawing.cells import Cells
from gemmviz.views.drawing.colours import BLUE, CARD, FAINT, GREEN, INK, MUTED, ORANGE, PAPER, SKY
from gemmviz.views.drawing.markup import WIDTH, Content, rect, svg, tag, text
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.drawing.panel import Panel, move, named, slider
from gemmviz.views.widgets.listing import listing
from gemmviz.views.words import count, shape_name

_BLOCK_SHAPES = ((4, 4), (8, 4), (8, 8), (16, 4), (16, 8), (16, 16))
_SMS, _BLOCKS_PER_SM = 3, 2
_PLACES = _SMS * _BLOCKS_PER_SM
_TOP, _SIDE = 66, 256  # of the three drawings
_GPU_LEFT, _CHIP = 540, 32
_MOST_WAITING = 4  # that are drawn


def launch(size: int = 20, block_shape: tuple[int, int] = (8, 8)) -> Panel:
    """Draws a launch with one thread for each cell of C: its grid, its warps and its SMs.

    Parameters
    ----------
    size
        The side of C, from 8 to 24.
    block_shape
        The threads of a block, along x and y.

    Examples
    --------
    >>> from gemmviz import views
    >>> "9 blocks of 64 threads" in views.launch(size=20, block_shape=(8, 8)).text
    True
    """
    sizes = IntSlider(8, 8, 24, description="Size of C")
    move(sizes, "size", size)
    shapes = slider("Block shape", named(_BLOCK_SHAPES, shape_name), block_shape)
    block, thread = IntSlider(description="Block"), IntSlider(description="Thread")

    def follow(_: str, wishes: dict[str, int]) -> None:
        sides = Dim3(*shapes.value)
        block.max, thread.max = _grid(sizes.value, sides).size - 1, sides.size - 1
        block.value, thread.value = wishes["block"], wishes["thread"]  # a slider stops at its end

    follow("", {"block": 1, "thread": 11})
    return Panel(_draw, follow, size=sizes, block_shape=shapes, block=block, thread=thread)


def _grid(size: int, sides: Dim3) -> Dim3:
    return Dim3(-(-size // sides.x), -(-size // sides.y))


def _draw(size: int, block_shape: tuple[int, int], block: int, thread: int) -> Content:
    sides = Dim3(*block_shape)
    grid = _grid(size, sides)
    block_index, thread_index = grid.unravel(block), sides.unravel(thread)
    col, row = (block_index[axis] * sides[axis] + thread_index[axis] for axis in (0, 1))
    sums = [
        f"{name} = blockIdx.{letter} * blockDim.{letter} + threadIdx.{letter}  "
        f"# {block_index[axis]} * {sides[axis]} + {thread_index[axis]} = {value}"
        for axis, (name, letter, value) in enumerate((("col", "x", col), ("row", "y", row)))
    ]
    threads = grid.size * sides.size
    title = f"{count(grid.size, 'block')} of {sides.size} threads: {threads:,} threads for {size**2} cells"
    verdict = f"is inside C, so it computes C[{row}, {col}]."
    if max(row, col) >= size:
        verdict = f"is outside C, whose last row and column are {size - 1}, so it must do nothing."
    return [
        heading(title, f"{threads - size**2} fall outside C (grey); derived"),
        svg(
            WIDTH,
            _TOP + _SIDE + 60,
            listing(0, 2, WIDTH, [f"kernel[grid, block](A, B, C)  # grid = {grid[:2]}, block = {sides[:2]}"]),
            _grid_over_c(size, grid, sides, block, row, col),
            _warps(sides, block, thread),
            _gpu(grid.size, block),
            listing(0, _TOP + _SIDE + 10, WIDTH, sums),
            label=title,
        ),
        caption(tag("b", f"Thread {thread} of block {block} "), f"(orange) {verdict}"),
    ]


def _grid_over_c(size: int, grid: Dim3, sides: Dim3, chosen: int, row: int, col: int) -> Content:
    rows, columns = grid.y * sides.y, grid.x * sides.x
    cells = Cells(2, _TOP, rows, columns, _SIDE / max(rows, columns))
    frames, numbers = [], []
    for block in sorted(range(grid.size), key=lambda block: block == chosen):  # the chosen one on top
        x, y, _ = grid.unravel(block)
        colour, width = (BLUE, 5) if block == chosen else (MUTED, 2)
        frames.append(
            cells.area(y * sides.y, x * sides.x, sides.y, sides.x, "none", stroke=colour, stroke_width=width)
        )
        middle = cells.x + (x + 0.5) * sides.x * cells.side, cells.y + (y + 0.5) * sides.y * cells.side
        numbers.append(text(*middle, str(block), "middle"))
    return [
        cells.draw("The grid of blocks over C", cells.area(0, 0, size, size, GREEN, opacity=0.55)),
        frames,
        tag("g", numbers, class_="gv-halo", font_weight="bold"),
        _thread(cells, row * columns + col),
    ]


def _warps(sides: Dim3, block: int, thread: int) -> Content:
    cells = Cells(286, _TOP, sides.y, sides.x, min(160 / sides.x, 32))
    warps, rows_per_warp = -(-sides.size // WARP_SIZE), min(WARP_SIZE // sides.x, sides.y)
    bands, names = [], []
    for warp in range(warps):
        top = warp * rows_per_warp
        bands.append(cells.area(top, 0, rows_per_warp, sides.x, (BLUE, SKY)[warp % 2]))
        y = cells.y + (top + rows_per_warp / 2) * cells.side
        names.append(text(cells.x + sides.x * cells.side + 7, y, f"warp {warp}"))
    notes = [f"Thread {thread} is in warp {thread // WARP_SIZE}.", f"A warp is {WARP_SIZE} threads."]
    if sides.size % WARP_SIZE:
        notes.append(f"This one has only {sides.size % WARP_SIZE}.")
    return [
        text(cells.x, _TOP - 13, f"Block {block}: {count(warps, 'warp')}", font_weight="bold"),
        cells.draw("", bands),
        names,
        _thread(cells, thread),
        [text(cells.x, cells.bottom + 20 + 22 * line, note) for line, note in enumerate(notes)],
    ]


def _thread(cells: Cells, cell: int) -> Content:
    return cells.fill([cell], ORANGE), cells.outline([cell])


def _gpu(blocks: int, chosen: int) -> Content:
    """The moment at which the chosen block starts, if blocks start and finish in order."""
    finished = max(chosen + 1 - _PLACES, 0)
    running, width = range(finished, min(finished + _PLACES, blocks)), WIDTH - _GPU_LEFT - 2
    waiting = range(running.stop, blocks)
    marks: list[Content] = [
        text(_GPU_LEFT, _TOP - 13, f"A made-up GPU of {_SMS} SMs", font_weight="bold"),
        text(_GPU_LEFT, _TOP + 15, f"{len(waiting)} waiting"),
        [
            _chip(_GPU_LEFT + 98 + place * (_CHIP + 4), _TOP + 15, block, FAINT)
            for place, block in enumerate(waiting[:_MOST_WAITING])
        ],
        text(WIDTH - 52, _TOP + 15, "…") if len(waiting) > _MOST_WAITING else None,
    ]
    for sm in range(_SMS):
        y = _TOP + 36 + 54 * sm
        marks += [
            rect(_GPU_LEFT, y, width, 50, CARD, stroke=MUTED, stroke_width=2, rx=6),
            text(_GPU_LEFT + 8, y + 25, f"SM {sm}", font_weight="bold"),
        ]
        for place, block in enumerate(block for block in running if block % _SMS == sm):
            marks.append(
                _chip(_GPU_LEFT + 64 + place * 40, y + 25, block, BLUE if block == chosen else FAINT)
            )
        for top, memory in ((y + 4, "registers"), (y + 26, "shared memory")):
            marks += [
                rect(WIDTH - 148, top, 140, 20, FAINT, rx=3),
                text(WIDTH - 78, top + 10, memory, "middle"),
            ]
    return [
        marks,
        rect(_GPU_LEFT, _TOP + 200, width, 32, FAINT, stroke=MUTED, stroke_width=2, rx=6),
        text(_GPU_LEFT + width / 2, _TOP + 216, "global memory: A, B and C", "middle"),
        text(_GPU_LEFT, _TOP + 247, f"{count(finished, 'block')} finished"),
    ]


def _chip(x: float, y: float, block: int, colour: str) -> Content:
    return [
        rect(x, y - 14, _CHIP, 28, colour, stroke=MUTED, stroke_width=2, rx=3),
        text(x + _CHIP / 2, y, str(block), "middle", PAPER if colour == BLUE else INK, font_weight="bold"),
    ]
