"""Why n + 1 can cost more than n: the measured staircase beside the waves that cause it."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.analysis.waves import Quantisation, quantisation
from gemmviz.configs import Config, own_config, parse_config
from gemmviz.datasets.schema import device_of
from gemmviz.devices import Device
from gemmviz.dtypes import item_bytes
from gemmviz.views.case import Case
from gemmviz.views.drawing.chart import Axis, Chart
from gemmviz.views.drawing.markup import (
    BLUE,
    DERIVED,
    FAINT,
    INK,
    MEASURED,
    MUTED,
    PAPER,
    PREDICTED,
    PURPLE,
    RED,
    SKY,
    WIDTH,
    Content,
    caption,
    count,
    heading,
    join,
    legend,
    quantity,
    rect,
    svg,
    tag,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, offer, slider
from gemmviz.views.measurements import (
    given_or_bundled,
    good_rows,
    natural_order,
    short_name,
    usual,
    with_cache_state,
)
from gemmviz.views.predictions import model_of, origin, predictions, with_interval
from gemmviz.views.widgets.linked import LinkedPanel
from gemmviz.views.widgets.occupancy import resident

if TYPE_CHECKING:
    from gemmviz.models import Model
    from gemmviz.views.predictions import Gpu

_FIXED = ["m", "k", "dtype", "layout", "beta"]
_MIN_STEPS = 8
_MAX_WAVES = 60  # that are told apart in the picture
_HEIGHT, _SIDE = 324, WIDTH / 2 - 14  # of the drawings, and the width of the one on the right


@dataclass(frozen=True)
class _Staircase:
    """One config's measured times along n, and what does not change with n."""

    config: Config
    m: int
    k: int
    blocks_per_sm: int
    times: dict[int, float]
    aligned: set[int]  # the values of n at which rows start on multiples of 16 bytes


def waves(
    runs: xr.Dataset | None = None, config: str | None = None, n: int | None = None, gpu: "Gpu | None" = None
) -> Panel:
    """Time as n steps over the edges of tiles and waves, for the configs that were measured that way.

    It starts at the foot of the steepest stair. `gpu` puts another GPU's predicted stairs beside the measured
    ones: a listed name, a Device or a Model.
    """
    model = None if gpu is None else model_of(gpu)
    runs = given_or_bundled(runs)
    device, rows = device_of(runs), good_rows(runs).dropna(subset=["threads", "registers", "shared_bytes"])
    device = replace(device, name=with_cache_state(device.name, rows))
    rows = rows[rows.config.isin(list(filter(own_config, rows.config.unique())))]  # whose tiles are known
    stepped = rows.groupby(["config", *_FIXED], dropna=False).n.transform("nunique")
    series = {
        str(name): usual(own, _FIXED, "n") for name, own in rows[stepped >= _MIN_STEPS].groupby("config")
    }
    if not series:
        raise ValueError(
            f"No config of known tiles was measured at {_MIN_STEPS} values of n with m and k fixed: "
            "sweep one so, or load h200."
        )
    names = natural_order(list(series))
    configs = menu(
        "Config",
        [(short_name(name), name) for name in names],
        names[0] if config is None else parse_config(config).name,
    )

    widths = {name: sorted(set(own.n.tolist())) for name, own in series.items()}

    @cache
    def picture(name: str) -> tuple[_Staircase, Chart, Content]:
        stairs = _staircase(device, series[name])
        # Configs share an axis where they can, so that closer stairs look closer.
        spans = [
            span for span in widths.values() if span[0] <= widths[name][-1] and span[-1] >= widths[name][0]
        ]
        low, high = min(span[0] for span in spans), max(span[-1] for span in spans)
        x = Axis("n", low - 0.03 * (high - low), high + 0.03 * (high - low))
        chart = Chart(x, Axis.around("Time", list(stairs.times.values()), "s"), WIDTH / 2, _HEIGHT, right=14)
        return stairs, chart, join(_marks(device, stairs, chart))

    @cache
    def predicted(model: "Model", name: str) -> _Predicted:
        return _Predicted(model, series[name].iloc[0], *picture(name)[:2])

    def draw(config: str, n: int) -> Content:
        if model is None:
            return _draw(device, *picture(config), n)
        return _draw_both(device, *picture(config), predicted(model, config), n)

    def offer_widths() -> None:
        nearest = min(widths[configs.value], key=lambda width: abs(width - steps.value))
        offer(steps, [(str(width), width) for width in widths[configs.value]], nearest)

    times = series[configs.value].groupby("n").time.median()
    steps = slider("n", widths[configs.value], int((times.shift(-1) / times).idxmax()) if n is None else n)
    return LinkedPanel(draw, offer_widths, {}, config=configs, n=steps)


def _staircase(device: Device, rows: pd.DataFrame) -> _Staircase:
    first, times = rows.iloc[0], rows.groupby("n").time.median().to_dict()
    o = resident(device, int(first.threads), int(first.registers), int(first.shared_bytes))
    aligned = {n for n in times if n * item_bytes(first["dtype"]) % 16 == 0}
    return _Staircase(parse_config(first.config), int(first.m), int(first.k), o.blocks_per_sm, times, aligned)


def _wave_edges(device: Device, stairs: _Staircase, chart: Chart) -> Content:
    config, times = stairs.config, stairs.times
    edges = np.arange(min(times) + -min(times) % config.tile_n, max(times), config.tile_n)

    def wave_ends(blocks_per_sm: int) -> np.ndarray:
        before, after = (
            quantisation(device, config, stairs.m, edges + i, blocks_per_sm).waves for i in (0, 1)
        )
        return edges[after > before][:_MAX_WAVES]

    # Only the first wave finds the GPU empty. Later blocks start wherever a place comes free.
    doubled = wave_ends(1)
    doubled = doubled[quantisation(device, config, stairs.m, doubled + 1, stairs.blocks_per_sm).waves == 1]
    return [
        [chart.rule(edge, DERIVED, stroke_width=2, stroke_dasharray="6 5") for edge in doubled],
        [chart.rule(edge, DERIVED) for edge in wave_ends(stairs.blocks_per_sm)],
    ]


def _marks(device: Device, stairs: _Staircase, chart: Chart) -> Content:
    times, aligned = stairs.times, sorted(stairs.aligned)
    return [
        _wave_edges(device, stairs, chart),
        [
            chart.dot(n, time, PURPLE, r=4, stroke=None)
            for n, time in times.items()
            if n not in stairs.aligned
        ],
        chart.curve(aligned, map(times.__getitem__, aligned), MEASURED),
    ]


def _draw(device: Device, stairs: _Staircase, chart: Chart, marks: Content, n: int) -> Content:
    config, times = stairs.config, stairs.times
    q = quantisation(device, config, stairs.m, n, stairs.blocks_per_sm)
    across = config.tiles(stairs.m, n)[1]
    column, tail = q.blocks // across, q.blocks - (q.waves - 1) * q.blocks_per_wave
    step = ""
    if previous := max((width for width in times if width <= (across - 1) * config.tile_n), default=0):
        fewer = q.blocks - column * config.tiles(stairs.m, previous)[1]
        growth = times[n] / times[previous] - 1
        step = f", {growth:+.1%} from n = {previous}, which has {count(fewer, 'block')} fewer"
    title = f"{count(q.blocks, 'block')} in {count(q.waves, 'wave')}"
    blocks = [
        _tiles(config, stairs.m, n, q, max(times)),
        _sms(device.sms, stairs.blocks_per_sm, tail, column),
    ]
    return [
        heading(title, f"derived; times measured on {device.name} at m = {stairs.m}, k = {stairs.k}"),
        legend(
            {
                "time": MEASURED,
                "rows not aligned to 16 bytes": PURPLE,
                "full wave": BLUE,
                "part-filled wave": RED,
            }
        ),
        tag(
            "div",
            chart.draw(marks, chart.ring(n, times[n], INK)),
            svg(WIDTH / 2, _HEIGHT, tag("g", blocks, transform="translate(12)"), label=title),
            class_="gv-beside",
        ),
        caption(
            tag("b", f"n = {n} took {quantity(times[n], 's')}"),
            f"{step}. {q.tile_efficiency:.1%} of the tiles' area lies inside C. ",
            f"A wave is {device.sms} SMs × {count(stairs.blocks_per_sm, 'block')}, and the last one fills "
            f"{tail:,} of its {q.blocks_per_wave:,} places. A column of tiles (outlined) is "
            f"{count(column, 'block')}, so a new wave starts every "
            f"{q.blocks_per_wave * config.tile_n / column:,.0f} in n (solid lines).",
            " Dashed: an SM gets one more block of the first wave." if stairs.blocks_per_sm > 1 else None,
        ),
    ]


def _in_waves(device: Device, stairs: _Staircase, n: int) -> str:
    waves = quantisation(device, stairs.config, stairs.m, n, stairs.blocks_per_sm).waves
    return f"{count(waves, 'wave')} of {device.sms} SMs × {count(stairs.blocks_per_sm, 'block')}"


class _Predicted:
    """Another GPU's stairs, at the measured values of n. They have a time axis of their own."""

    def __init__(self, model: "Model", run: pd.Series, measured: _Staircase, beside: Chart) -> None:
        fixed: Case = {
            "config": run.config,
            "m": measured.m,
            "n": 1,
            "k": measured.k,
            "dtype": run["dtype"],
            "layout": run.layout or "nn",
        }
        self.model, widths = model, list(measured.times)
        self.table = table = predictions(model, [fixed | {"n": n} for n in widths]).set_axis(widths)
        self.chart = replace(beside, y=Axis.around("Time", table.time_high, "s"))
        line = table[table.index.isin(measured.aligned)].dropna(subset="time")
        self.stairs = replace(measured, blocks_per_sm=int(table.blocks_per_sm.fillna(1).max()))
        self.marks = join(
            _wave_edges(model.device, self.stairs, self.chart) if model.device else None,
            self.chart.band(line.index, line.time_low, line.time_high, PREDICTED),
            self.chart.curve(line.index, line.time, PREDICTED),
        )


def _draw_both(
    device: Device, stairs: _Staircase, chart: Chart, marks: Content, other: _Predicted, n: int
) -> Content:
    row, gpu = other.table.loc[n], other.model.gpu
    blocks = math.prod(stairs.config.tiles(stairs.m, n)) * stairs.config.split_k
    key = {f"measured on {device.name}": MEASURED, "rows not aligned": PURPLE, "a new wave, derived": DERIVED}
    if row.refusal or other.model.device is None:
        blank = text(WIDTH / 4, _HEIGHT / 2, f"{gpu} cannot run it", "middle", MUTED)
        words, right = row.refusal, svg(WIDTH / 2, _HEIGHT, blank, label=row.refusal)
    else:
        key[origin(other.model, other.table)] = PREDICTED
        in_waves = _in_waves(other.model.device, other.stairs, n)
        words = f"On {gpu} they make {in_waves}, and should take {with_interval(row)}."
        right = other.chart.draw(other.marks, other.chart.ring(n, row.time, INK))
    took = quantity(stairs.times[n], "s")
    return [
        heading(
            f"{count(blocks, 'block')} at n = {n}",
            f"m = {stairs.m}, k = {stairs.k}; each GPU has its own time axis",
        ),
        legend(key),
        tag("div", chart.draw(marks, chart.ring(n, stairs.times[n], INK)), right, class_="gv-beside"),
        caption(
            f"On {device.name} they make {_in_waves(device, stairs, n)}, and took {took}. ",
            tag("b", words),
        ),
    ]


def _tiles(config: Config, m: int, n: int, q: Quantisation, widest: int) -> Content:
    """C's tiles, coloured by wave as if blocks started column by column."""
    down, across = config.tiles(m, n)
    width, height, top = _SIDE / config.tiles(m, widest)[1], 104 / down, 26
    full = q.blocks // q.blocks_per_wave
    starts = [wave * q.blocks_per_wave for wave in range(full)] if full <= _MAX_WAVES else [0]
    edges = [start // config.split_k for start in (*starts, full * q.blocks_per_wave, q.blocks)]
    paths = dict.fromkeys((BLUE, SKY, RED), "")
    for wave, (begin, end) in enumerate(pairwise(edges)):
        colour = RED if wave == len(starts) else (BLUE, SKY)[wave % 2]
        for column in range(begin // down, -(-end // down)):
            first, stop = max(begin - column * down, 0), min(end - column * down, down)
            paths[colour] += _box(column * width, top + first * height, width, (stop - first) * height)
    lines = [f"M{column * width:.1f},{top}v104" for column in range(across) if width > 4]
    lines += [f"M0,{top + row * height:.1f}h{across * width:.1f}" for row in range(down) if height > 4]
    return [
        text(0, 12, f"C as {down} × {across} tiles of {config.tile_m}×{config.tile_n}", font_weight="bold"),
        [tag("path", d=path, fill=colour, shape_rendering="crispEdges") for colour, path in paths.items()],
        tag("path", d="".join(lines), stroke=PAPER),
        rect((across - 1) * width, top, width, 104, "none", stroke=INK, stroke_width=2),
    ]


def _sms(sms: int, places: int, blocks: int, newest: int) -> Content:
    """The last wave's blocks, dealt to the SMs in turn. An SM is a stack of its places."""
    top, height = 164, 138
    across = math.ceil(math.sqrt(sms * _SIDE / height))
    across = next((even for even in range(across, across * 4 // 3) if sms % even == 0), across)
    width, tall = _SIDE / across, height / math.ceil(sms / across)
    layer = 0.75 * tall / places
    gap = min(1, layer / 8)

    def boxes(chosen: range) -> str:
        corners = ((block % sms % across, block % sms // across, block // sms) for block in chosen)
        return "".join(
            _box(x * width, top + y * tall + (places - 1 - z) * layer, 0.75 * width, layer - gap)
            for x, y, z in corners
        )

    idle = max(sms - blocks, 0)
    return [
        text(0, top - 14, f"The last wave on the {sms} SMs: {idle} idle", font_weight="bold"),
        tag("path", d=boxes(range(blocks, sms * places)), fill=FAINT),
        tag("path", d=boxes(range(blocks)), fill=RED if blocks < sms * places else BLUE),
        tag("path", d=boxes(range(max(blocks - newest, 0), blocks)), fill="none", stroke=INK, stroke_width=2),
        text(0, _HEIGHT - 12, "Dealt in turn; the GPU chooses the real order.", fill=MUTED),
    ]


def _box(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:.1f},{y:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z"
