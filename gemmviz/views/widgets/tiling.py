"""The tiling animation: a kernel's real accesses to A, B, C and shared memory, a line at a time."""

import linecache
from collections.abc import Callable, Sequence
from functools import cache

from ipywidgets import Button, HBox, IntSlider, Play, SelectionSlider, link

from gemmviz.checker import check
from gemmviz.checker.launch import Sides, parse_kernel, parse_sides
from gemmviz.checker.machine import Dim3
from gemmviz.checker.report import definition_of
from gemmviz.compiling.kernels import lines_of
from gemmviz.views.drawing.panel import Panel, move, slider
from gemmviz.views.widgets.listing import kernel_from
from gemmviz.views.widgets.replay import Replay, replay
from gemmviz.views.widgets.replay_picture import draw_step
from gemmviz.views.words import label

LARGEST_SIDE = 32
_PLAIN_BLOCK = 4
_FRAME_MS = 600

_PLAIN = """\
def kernel(A, B, C):
    m, n, k = C.shape[0], C.shape[1], A.shape[1]
    col, row = cuda.grid(2)
    if row < m and col < n:
        total = float32(0)
        for i in range(k):
            total += A[row, i] * B[i, col]
        C[row, col] = total
""".splitlines()
_TILED = """\
def cell_or_zero(M, row, col):
    return M[row, col] if row < M.shape[0] and col < M.shape[1] else float32(0)
def kernel(A, B, C):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    m, n, k = C.shape[0], C.shape[1], A.shape[1]
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, k, TILE):
        tile_a[y, x] = cell_or_zero(A, row, start + x)
        tile_b[y, x] = cell_or_zero(B, start + y, col)
        cuda.syncthreads()
        for i in range(TILE):
            total += tile_a[y, i] * tile_b[i, x]
        cuda.syncthreads()
    if row < m and col < n:
        C[row, col] = total
""".splitlines()

Launch = tuple[Replay, Dim3, Dim3]  # with its grid and block


def tiling(
    kernel: object = None,
    shape: Sequence[int] | None = None,
    grid: Sides | None = None,
    block: Sides | None = None,
) -> Panel:
    """Plays a kernel's accesses to A, B, C and shared memory, a line at a time.

    Parameters
    ----------
    kernel
        One that `gemmviz.check` takes. By default it is the tiled kernel.
    shape
        (m, n, k), or one size for a cube.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.

    Examples
    --------
    >>> from gemmviz import views
    >>> animation = views.tiling()
    >>> animation.set(step=2)
    >>> "step 2 of" in animation.text
    True
    """
    if kernel is None:
        if any(given is not None for given in (shape, grid, block)):
            raise ValueError("shape, grid and block describe a kernel of your own: pass it too.")
        return _player(
            _teaching_launch,
            tile=slider("Tile", [("no tile", 0), *((str(side), side) for side in (2, 3, 4, 8))], 4),
            size=slider(label("size"), range(4, 13), 8),
        )
    if isinstance(shape, tuple | list) and any(isinstance(s, int) and s > LARGEST_SIDE for s in shape):
        raise ValueError(f"The picture has room for sides up to {LARGEST_SIDE}: use a smaller shape.")
    own = _launch(kernel, shape, grid, block)  # type: ignore[arg-type]  # check refuses a None by name
    return _player(lambda: own)


@cache
def _teaching_launch(tile: int, size: int) -> Launch:
    side = tile or _PLAIN_BLOCK
    grid, block = Dim3(-(-size // side), -(-size // side)), Dim3(side, side)
    source = _TILED if tile else _PLAIN
    kernel = kernel_from(source, TILE=tile)
    first = kernel.__code__.co_firstlineno
    report = check(kernel, (size,) * 3, grid, block)
    return replay(report, source, range(first + 1, len(source) + 1), helper=range(first)), grid, block


def _launch(kernel: object, shape: Sequence[int], grid: Sides, block: Sides) -> Launch:
    report, function = check(kernel, shape, grid, block, beta=0), parse_kernel(kernel)
    source = [line.rstrip() for line in linecache.getlines(definition_of(function).file)]
    lines = lines_of(function)
    body = range(lines.start + 1, min(lines.stop, len(source) + 1))
    return replay(report, source, body), parse_sides("grid", grid), parse_sides("block", block)


def _player(launch: Callable[..., Launch], **choices: SelectionSlider) -> Panel:
    step, thread = IntSlider(1, 1, description="Step"), IntSlider(description="Thread")
    play = Play(1, min=1, interval=_FRAME_MS, show_repeat=False)

    def fit_sliders(*_: object) -> None:
        run, _, block = launch(**{name: control.value for name, control in choices.items()})
        step.max = play.max = max(len(run.steps), 1)
        thread.max = max(block.size - 1, 0)

    def button(words: str, change: int) -> Button:
        control = Button(description=words, layout={"width": "auto"})
        control.on_click(lambda _: setattr(step, "value", step.value + change))
        return control

    fit_sliders()
    move(thread, "thread", min(6, thread.max))
    link((step, "value"), (play, "value"))
    panel = Panel(
        lambda step, thread, **choice: draw_step(*launch(**choice), step, thread),
        fit_sliders,
        **choices,
        step=step,
        thread=thread,
    )
    panel.bar.children += (
        HBox([play, button("◂ Back", -1), button("Next step ▸", 1)]).add_class("gv-double"),
    )
    return panel
