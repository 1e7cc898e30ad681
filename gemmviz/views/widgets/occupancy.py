"""Occupancy, and the resource that limits it, on any GPU."""

import math

import numpy as np
from ipywidgets import IntSlider
from markupsafe import Markup

from gemmviz.analysis import occupancy as analysis
from gemmviz.analysis.counts import round_up
from gemmviz.devices import (
    DEVICES,
    MAX_REGISTERS_PER_THREAD,
    MAX_THREADS_PER_BLOCK,
    REGISTERS_PER_SM,
    WARP_SIZE,
    Device,
    find_device,
)
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.colours import CARD, DERIVED, FAINT, INK, RED
from gemmviz.views.drawing.markup import WIDTH, Content, rect, svg, text
from gemmviz.views.drawing.page import beside, caption, heading
from gemmviz.views.drawing.panel import Panel, menu, named, slider
from gemmviz.views.words import count

_NAMES = {"warps": "warp slots", "registers": "registers", "shared": "shared memory", "blocks": "block slots"}
_KIB = 1024
_SHARED_STEPS = (*range(0, 16 * _KIB, _KIB), *range(16 * _KIB, 233 * _KIB, 4 * _KIB))
_UNROUND_SHARED = (100, 5000, 34_000, 52_000, 100_000, 200_000)  # on which the rounding shows
_LINE = 21


def occupancy(
    gpu: str | Device = "H200", threads: int = 256, registers: int = 32, shared_bytes: int = 2048
) -> Panel:
    """The blocks that fit an SM, as the block's threads, registers and shared memory change.

    Parameters
    ----------
    gpu
        A listed GPU's name, or a `Device`.
    threads, registers, shared_bytes
        The threads of a block, the registers of a thread, and the shared memory of a block.

    Examples
    --------
    >>> from gemmviz import views
    >>> "Occupancy 67%" in views.occupancy("RTX 4070", threads=256, registers=64).text
    True
    """
    device = find_device(gpu)
    devices = DEVICES | {device.name: device}
    analysis.occupancy(device, threads, registers, shared_bytes)  # refuses what is not a count
    shared_steps = named(sorted({*_SHARED_STEPS, *_UNROUND_SHARED, shared_bytes}), "{:,}".format)
    return Panel(
        lambda gpu, **launch: _draw(devices[gpu], **launch),
        gpu=menu("GPU", devices, device.name),
        threads=slider("Threads", sorted({*range(32, 1057, 32), threads}), threads),
        registers=IntSlider(registers, 0, max(MAX_REGISTERS_PER_THREAD, registers), description="Registers"),
        shared_bytes=slider("Shared bytes", shared_steps, shared_bytes).add_class("gv-double"),
    )


def resident(device: Device, threads: int, registers: int, shared_bytes: int) -> analysis.Occupancy:
    """The occupancy of a launch that is possible; otherwise an error that names the broken limit."""
    o = analysis.occupancy(device, threads, registers, shared_bytes)
    most_shared = device.architecture.shared_per_block
    if threads > MAX_THREADS_PER_BLOCK:
        fault = f"it has {threads:,} threads, and the limit is {MAX_THREADS_PER_BLOCK:,}. Use fewer"
    elif shared_bytes > most_shared:
        fault = (
            f"it needs {shared_bytes:,} bytes of shared memory, and the limit is {most_shared:,}. Use less"
        )
    elif registers > MAX_REGISTERS_PER_THREAD:
        fault = (
            f"a thread needs {registers} registers, and the limit is {MAX_REGISTERS_PER_THREAD}. Use fewer"
        )
    elif not o.blocks_per_sm:
        fault = (
            f"{threads:,} threads of {registers} registers, handed out a warp at a time, do not fit the "
            f"limit of {REGISTERS_PER_SM:,} registers an SM. Use fewer threads or registers"
        )
    else:
        return o
    raise ValueError(f"This block cannot launch on {device.name}: {fault}.")


def _limited_by(o: analysis.Occupancy) -> str:
    return " and ".join(_NAMES[name] for name in o.limiters)


def warp_slots(device: Device, o: analysis.Occupancy, width: float = 480, rows: int = 4) -> Markup:
    """A cell for each warp that an SM can hold. Neighbouring blocks differ in shade."""
    slots, warps_per_block = (
        device.architecture.threads_per_sm // WARP_SIZE,
        o.warps_per_sm // o.blocks_per_sm,
    )
    step, cells = width / (slots // rows), []
    for slot in range(slots):
        block, filled = slot // warps_per_block, slot < o.warps_per_sm
        x, y = slot // rows * step, slot % rows * 17
        colour, tip = (DERIVED, f"block {block}") if filled else (FAINT, "idle")
        cells.append(
            rect(x, y, step - 3, 14, colour, tip, rx=3, opacity=0.55 if filled and block % 2 else None)
        )
    return svg(width, 17 * rows, cells, label=f"{o.warps_per_sm} of {slots} warp slots are filled")


def _draw(device: Device, threads: int, registers: int, shared_bytes: int) -> Content:
    o = resident(device, threads, registers, shared_bytes)
    sm = device.architecture
    all_registers = np.arange(MAX_REGISTERS_PER_THREAD + 1)
    all_shared = np.arange(0, sm.shared_per_block + 1, _KIB // 2)
    by_registers = analysis.occupancy(device, threads, all_registers, shared_bytes).fraction
    by_shared = analysis.occupancy(device, threads, registers, all_shared).fraction
    return [
        heading(
            f"Occupancy {o.fraction:.0%}: {count(o.blocks_per_sm, 'block')} an SM, "
            f"limited by {_limited_by(o)}",
            f"derived for {device.name}",
        ),
        limits_table(o, _sums(device, threads, registers, shared_bytes), WIDTH),
        caption(
            f"The least wins, so {o.warps_per_sm} of {sm.threads_per_sm // WARP_SIZE} warp slots are filled:"
        ),
        warp_slots(device, o, WIDTH, rows=1),
        beside(
            _steps("Registers a thread", all_registers, by_registers, registers, o.fraction),
            _steps("Shared KiB a block", all_shared / _KIB, by_shared, shared_bytes / _KIB, o.fraction),
        ),
    ]


def _sums(device: Device, threads: int, registers: int, shared_bytes: int) -> dict[str, list[str]]:
    """For each resource, the arithmetic that leads to the blocks that it has room for."""
    sm, warps = device.architecture, math.ceil(threads / WARP_SIZE)
    slots = sm.threads_per_sm // WARP_SIZE
    sums = {
        "warps": [
            f"{threads:,} threads are {count(warps, 'warp')}; "
            f"an SM's {slots} slots // {warps} = {slots // warps}"
        ],
        "registers": ["none are asked for"],
        "shared": ["none is asked for"],
        "blocks": [f"an SM has {sm.blocks_per_sm}"],
    }
    if registers:
        unit, quarters = analysis.REGISTER_UNIT // WARP_SIZE, analysis.REGISTER_PARTITIONS
        given = int(round_up(np.array(registers), unit))
        fitting = REGISTERS_PER_SM // (given * WARP_SIZE)
        usable = fitting // quarters * quarters
        sums["registers"] = [
            f"{registers} rounded up to a multiple of {unit} is {given}; "
            f"a warp takes {WARP_SIZE} × {given} = {given * WARP_SIZE:,}",
            f"an SM's {REGISTERS_PER_SM:,} registers // {given * WARP_SIZE:,} = {fitting} warps",
            f"rounded down to a multiple of {quarters} is {usable}; {usable} // {warps} = {usable // warps}",
        ]
    if asked := shared_bytes + sm.shared_reserved:
        given = int(round_up(np.array(asked), sm.shared_unit))
        reserved = (
            f" + {sm.shared_reserved:,} that the system takes = {asked:,}" if sm.shared_reserved else ""
        )
        sums["shared"] = [
            f"{shared_bytes:,}{reserved} bytes",
            f"rounded up to a multiple of {sm.shared_unit} is {given:,}; "
            f"{sm.shared_per_sm:,} // {given:,} = {sm.shared_per_sm // given}",
        ]
    return sums


def limits_table(o: analysis.Occupancy, sums: dict[str, list[str]], width: float) -> Markup:
    """The blocks that each resource alone would allow, each after the lines that `sums` has for it."""
    marks, y, limiters = [], 0, o.limiters
    for name, blocks in o.limits.items():
        lines = sums.get(name, [""])
        height, limits = _LINE * len(lines) + 4, name in limiters
        last, weight = y + height - 2 - _LINE / 2, "bold" if limits else None
        answer = count(int(blocks), "block") if math.isfinite(blocks) else "any number"
        marks += [
            rect(0, y, width, height, RED if limits else CARD, opacity=0.25 if limits else None, rx=4),
            text(6, y + 2 + _LINE / 2, _NAMES[name], font_weight=weight),
            [text(156, y + 2 + _LINE * (row + 0.5), words) for row, words in enumerate(lines)],
            text(width - 6, last, answer, "end", font_weight=weight),
        ]
        y += height + 3
    return svg(width, y, marks, label=f"Limited by {_limited_by(o)}")


def _steps(label: str, xs: np.ndarray, fractions: np.ndarray, x: float, fraction: float) -> Markup:
    share = Axis("Occupancy", 0, 1.1, "%", marks=(0, 0.5, 1))
    chart = Chart(Axis(label, 0, xs[-1]), share, WIDTH / 2, 176, left=76, right=20)
    corners = np.r_[True, fractions[:-2] != fractions[2:], True]  # the curve only falls
    return chart.draw(chart.curve(xs[corners], fractions[corners], DERIVED), chart.ring(x, fraction, INK))
