"""What the compiler made of a kernel: its lines beside their instructions, with what each costs."""

import linecache
from collections.abc import Sequence
from typing import Any

import pandas as pd

from gemmviz.checker.launch import Sides
from gemmviz.checker.profiling import LaunchTrace, trace_launch
from gemmviz.checker.report import definition_of
from gemmviz.compiling.toolkit import require_compiler
from gemmviz.devices import WARP_SIZE
from gemmviz.views.drawing.colours import MUTED, SKY
from gemmviz.views.drawing.markup import WIDTH, Content, rect, svg, tag, text
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.widgets.listing import LINE_HEIGHT, listing
from gemmviz.views.words import shape_name

_COUNTS = ["executed", "wavefronts", "conflicts"]
_ROWS, _KINDS = 14, 5
_LEFT, _RIGHT, _TOP = 84, 490, 24  # where the source and the instructions start


def machine_code(kernel: object, shape: Sequence[int], grid: Sides, block: Sides, **options: Any) -> Panel:
    """Shows a kernel's lines beside their machine code, with what an average warp spends on each.

    Parameters
    ----------
    kernel
        One that `gemmviz.check` takes, in either language. It needs the extra `compile`.
    shape
        (m, n, k), or one size for a cube.
    grid, block
        The launch: the blocks of the grid, and the threads of a block.
    **options
        Those of `gemmviz.check`, such as `shared_bytes`.

    Examples
    --------
    >>> from gemmviz import views
    >>> from gemmviz.kernels.tiled import make_tiled
    >>> "FFMA" in views.machine_code(make_tiled(16), 1024, grid=(64, 64), block=(16, 16)).text
    True
    """
    require_compiler()
    trace = trace_launch(kernel, shape, grid, block, **options)
    if not trace.launch.program.instructions:
        trace.launch.binary()  # which says why, if Numba refuses it
        raise ValueError(f"{trace.name} compiles to machine code that the checker cannot run.")
    table = _instructions(trace)
    by_line = table.groupby("line")[_COUNTS].sum()
    return Panel(
        lambda line, count: _draw(trace, table, by_line[count], line),
        line=slider("Line", by_line.index.tolist(), int(by_line.executed.idxmax())),
        count=menu("Bars", _COUNTS, _COUNTS[0]),
    )


def _instructions(trace: LaunchTrace) -> pd.DataFrame:
    """Those that run, with their counts for a warp. One from another file stands at its call."""
    launch, rows = trace.launch, []
    for at, each in enumerate(launch.program.instructions):
        site, cost = each.site, lambda name, at=at: trace.costs[at, name]
        while site.file != definition_of(launch.function).file and site.caller:
            site = site.caller
        shared, fewest = cost("shared_wavefronts"), cost("shared_requests") * max(each.width // 4, 1)
        conflicts = max(shared - fewest, 0) if fewest else 0
        counts = cost("instructions"), shared + cost("global_wavefronts"), conflicts
        rows.append((site.line, (each.name, each.width), each.text, *counts))
    table = pd.DataFrame(rows, columns=["line", "kind", "text", *_COUNTS]).query("executed > 0")
    table[_COUNTS] /= launch.grid.size * -(-launch.block.size // WARP_SIZE)
    return table


def _draw(trace: LaunchTrace, table: pd.DataFrame, bars: pd.Series, line: int) -> Content:
    source, own = linecache.getlines(definition_of(trace.launch.function).file), table[table.line == line]
    first = max(min(line - _ROWS // 2, len(source) - _ROWS + 1), 1)
    marks: list = [text(0, 10, str(bars.name), fill=MUTED), text(_RIGHT, 10, "What it became", fill=MUTED)]
    marks.append(listing(_LEFT, _TOP, _RIGHT - _LEFT - 10, source[first - 1 :][:_ROWS], line - first))
    for at, count in bars.loc[first : first + _ROWS - 1].items():
        y, length = _TOP + 4 + (at - first) * LINE_HEIGHT, (_LEFT - 4) * count / (bars.max() or 1)
        marks.append(rect(0, y + 1, length, LINE_HEIGHT - 2, SKY, opacity=0.6))
        marks.append(text(_LEFT - 8, y + LINE_HEIGHT / 2, f"{count:,.0f}", "end"))
    kinds = own.sort_values("executed", ascending=False, kind="stable").groupby("kind")
    made = kinds[_COUNTS].sum().assign(text=kinds.text.first(), copies=kinds.size())
    for place, (_, kind) in enumerate(made.nlargest(_KINDS, "executed").iterrows()):
        counts = ", ".join(f"{kind[name]:,.0f} {name}" for name in _COUNTS if kind[name] >= 0.5)
        marks.append(listing(_RIGHT, y := _TOP + 56 * place, WIDTH - _RIGHT, [f"{kind.copies}× {kind.text}"]))
        marks.append(text(_RIGHT + 6, y + 40, counts or "few warps execute it"))
    registers, spilled = (trace.totals[name] for name in ("registers", "spill_bytes"))
    share, shape = own.executed.sum() / table.executed.sum(), shape_name(trace.launch.sizes)
    return [
        heading(f"Line {line} executes {share:.0%} of the instructions.", f"derived for an H200, at {shape}"),
        svg(WIDTH, _TOP + _ROWS * LINE_HEIGHT + 10, marks, label="The source beside its machine code"),
        caption(tag("span", "".join(source[line - 1 : line]).strip()[:160], class_="gv-listing")),
        caption(
            f"Counts are of an average warp. A thread has {registers} registers, and spills {spilled} bytes. "
            f"This line has {len(made)} kinds of instruction, and the busiest are shown, one of each."
        ),
    ]
