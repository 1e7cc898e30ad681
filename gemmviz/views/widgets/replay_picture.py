"""One step of a replayed launch: global memory, the code with its line at work, and shared memory."""

import math
from typing import Any

import numpy as np

from gemmviz.checker.machine import READ, Dim3
from gemmviz.views.drawing.cells import MATRIX_COLOURS, Cells
from gemmviz.views.drawing.colours import INK, MUTED
from gemmviz.views.drawing.markup import WIDTH, Content, line, svg, tag, text
from gemmviz.views.drawing.page import alert, caption, heading
from gemmviz.views.widgets.listing import letters_in, listing
from gemmviz.views.widgets.replay import Replay, Step

_MAX_SHARED_ARRAYS, _MAX_SHARED_CELLS = 4, 4096  # that are drawn
_CODE_LEFT, _CODE_LINES = 344, 9
_CODE_WIDTH = WIDTH - _CODE_LEFT
_SHARED_TOP, _HEIGHT = 246, 348
_DIGIT_WIDTH = 10
_PALE = 0.3


def draw_step(run: Replay, grid: Dim3, block: Dim3, number: int, thread: int) -> Content:
    report = run.report
    error = None if report.ok else alert(f"Line {report.findings[0].line}: {report.findings[0].message}")
    if not run.steps:
        return error
    step = run.steps[number - 1]
    past, now = run.accesses[: step.stop], run.accesses[step.start : step.stop]
    grids, marks = _place(run), []
    for array, cells in grids.items():
        shared = array > 2
        marks.append(_shared(run, step, array, cells) if shared else _global(past, now, array, cells))
    followed = now[now.thread == thread]
    spots = [(grids[a.array], a.cell) for a in followed if a.array in grids and a.cell < _MAX_SHARED_CELLS]
    marks += [cells.outline([cell]) for cells, cell in spots]
    if len(spots) == 2 and followed.operation[1] != READ:  # a copy
        (x1, y1), (x2, y2) = (cells.centre(cell) for cells, cell in spots)
        marks.append(line(x1, y1, x2, y2, INK, stroke_width=2, stroke_dasharray="5 4"))

    reads = past.operation == READ
    most = np.bincount(past.cell[reads & (past.array == 0)], minlength=1).max()
    title = f"Block {grid.label(step.block)} {_describe_accesses(run, now)}"
    shared_title = "This block's shared memory" if len(grids) > 3 else "This kernel uses no shared memory."
    code, cut_line = _code(run, step)
    return [
        error,
        heading(title, f"step {number} of {len(run.steps):,}, derived"),
        svg(
            WIDTH,
            _HEIGHT,
            text(0, 12, "Global memory", fill=MUTED),
            code,
            text(_CODE_LEFT + _CODE_WIDTH / 2, _SHARED_TOP - 38, shared_title, "middle", MUTED),
            marks,
            label=title,
        ),
        cut_line,
        caption(
            tag(
                "b",
                f"{np.sum(reads & ~past.shared):,} global and {np.sum(reads & past.shared):,} shared reads",
            ),
            f" so far. Numbers count a cell's reads: at most {most} in A.",
        ),
        caption(f"Thread {block.label(thread)} {_describe_thread(run, followed)}."),
    ]


def _code(run: Replay, step: Step) -> tuple[Content, Content]:
    """The lines around the one at work, and that line in full if it is too long for its place."""
    at = step.line or next(s.line for s in run.steps if s.line and s.start >= step.start)
    if at > len(run.source):
        return listing(_CODE_LEFT, 2, _CODE_WIDTH, [f"line {at}"], 0), None
    body = run.body if at in run.body else range(1, len(run.source) + 1)
    # Of a kernel's lines, those that reach memory matter most, and they come last.
    first = max(min(body.stop - _CODE_LINES, at - 1), body.start)
    lines = run.source[first - 1 : min(first + _CODE_LINES, body.stop) - 1]
    code = listing(_CODE_LEFT, 2, _CODE_WIDTH, lines, at - first if step.line else None)
    indent = min(len(row) - len(row.lstrip()) for row in lines if row.strip())
    whole = run.source[at - 1]
    is_cut = step.line and len(whole) - indent > letters_in(_CODE_WIDTH)
    return code, caption(tag("span", whole.strip(), class_="gv-listing")) if is_cut else None


def _describe_thread(run: Replay, accesses: np.recarray) -> str:
    deeds = []
    for access in accesses[:3]:
        array, shape = run.report.arrays[access.array], run.report.shapes[access.array]
        index = list(divmod(int(access.cell), shape[1])) if len(shape) == 2 else [int(access.cell)]
        deeds.append(f"{'reads' if access.operation == READ else 'writes'} {array}{index}")
    return f"{' and '.join(deeds)}, outlined" if deeds else "touches no cell in this step"


def _describe_accesses(run: Replay, now: np.recarray) -> str:
    if not len(now):
        return "waits at a barrier"
    read, written = (
        " and ".join(run.report.arrays[array] for array in np.unique(now.array[chosen]))
        for chosen in (now.operation == READ, now.operation != READ)
    )
    actions = []
    if read:
        actions.append(f"reads {read}")
    if written:
        actions.append(f"writes {written}")
    return ", then ".join(actions)


def _place(run: Replay) -> dict[int, Cells]:
    """A beside C and B above it, so that a row and a column meet at their cell; then the tiles."""
    (m, k), (_, n) = run.report.shapes[:2]
    side = min(294 / (k + n), 294 / (k + m), 40)
    x, y = 18 + k * side, 52 + k * side
    grids = {0: Cells(2, y, m, k, side), 1: Cells(x, 26, k, n, side), 2: Cells(x, y, m, n, side)}
    shared = np.unique(run.accesses.array[run.accesses.shared])[:_MAX_SHARED_ARRAYS].tolist()
    for place, array in enumerate(shared):
        shape, room = run.report.shapes[array], _CODE_WIDTH / len(shared)
        used = min(int(run.accesses.cell[run.accesses.array == array].max()) + 1, _MAX_SHARED_CELLS)
        columns = shape[-1] if len(shape) > 1 else math.ceil(math.sqrt(used))
        rows = -(-used // columns)
        side = min((room - 16) / columns, (_HEIGHT - _SHARED_TOP - 2) / rows, 40)
        left = _CODE_LEFT + (place + 0.5) * room - columns * side / 2
        grids[array] = Cells(left, _SHARED_TOP, rows, columns, side)
    return grids


def _global(past: Any, now: Any, array: int, cells: Cells) -> Content:
    colour, own = MATRIX_COLOURS[array], past[past.array == array]
    seen, reads = np.unique(own.cell[own.operation == READ], return_counts=True)
    numbers = (
        text(*cells.centre(cell), str(times), "middle") for cell, times in zip(seen, reads, strict=True)
    )
    legible = cells.side >= max(15, _DIGIT_WIDTH * len(str(reads.max(initial=0))))
    return [
        cells.draw(
            "ABC"[array],
            cells.fill(np.unique(own.cell), colour, opacity=_PALE),
            cells.fill(np.unique(now.cell[now.array == array]), colour),
        ),
        tag("g", numbers, class_="gv-halo gv-thin") if legible else None,
    ]


def _shared(run: Replay, step: Step, array: int, cells: Cells) -> Content:
    """Each cell has the colour of the matrix that it was copied from; grey if of none, such as a zero."""
    past = run.accesses[: step.stop]
    own = (past.array == array) & (past.block == step.block) & (past.cell < _MAX_SHARED_CELLS)
    stores = np.flatnonzero(own & (past.operation != READ))
    held = dict(zip(past.cell[stores].tolist(), run.origin[stores].tolist(), strict=True))
    active = set(past.cell[step.start :][own[step.start :]].tolist())
    fills = []
    for origin in set(held.values()):
        colour, same = (*MATRIX_COLOURS, MUTED)[origin], {cell for cell in held if held[cell] == origin}
        fills += [cells.fill(same, colour, opacity=_PALE), cells.fill(same & active, colour)]
    return cells.draw(run.report.arrays[array], fills)
