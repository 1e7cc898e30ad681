"""A few configs side by side: what they measured on one problem, and their occupancy."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.analysis.occupancy import occupancy as derive_occupancy
from gemmviz.configs import parse_config
from gemmviz.datasets.schema import device_of
from gemmviz.dtypes import DEFAULT_DTYPE, parse_dtype
from gemmviz.families import has_trait
from gemmviz.problem import parse_layout
from gemmviz.views.case import Case
from gemmviz.views.drawing.markup import (
    DERIVED,
    MEASURED,
    MUTED,
    WIDTH,
    Content,
    caption,
    digits,
    heading,
    join,
    quantity,
    rect,
    svg,
    text,
)
from gemmviz.views.drawing.panel import Panel, menu, slider
from gemmviz.views.measurements import LAYOUT_NAMES, given_or_bundled, good_rows, with_cache_state
from gemmviz.views.predictions import model_of, predictions
from gemmviz.views.widgets.compare_gpus import both_gpus

if TYPE_CHECKING:
    from gemmviz.views.predictions import Gpu

_ROW, _LETTER = 50, 10
_UNITS = {"time": "s", "power": "W", "energy": "J", "occupancy": "%"}
_SLOWED = 1.05  # beyond this, a reader who multiplies power by time would find a mismatch
_BEST = {"time": "fastest", "energy": "least"}


def compare(
    configs: Sequence[str],
    size: int = 2048,
    layout: str = "nn",
    runs: xr.Dataset | None = None,
    occupancy: bool | None = None,
    gpu: "Gpu | None" = None,
) -> Panel:
    """Bars of the configs' time, power and energy, where m, n and k are all `size`.

    Unless `occupancy` says otherwise, it gets bars too where the configs differ in it more than twofold.
    `gpu` adds the predicted bars of another GPU: a listed name, a Device or a Model.
    """
    runs = given_or_bundled(runs)
    table = _cubes(runs, configs)
    name, ran_as = table.attrs["gpu"], table.attrs["ran_as"]
    if (size, layout) == (2048, "nn"):  # the defaults, which other people's runs may lack
        size, layout = _nearest(table, size, layout)
    model = None if gpu is None else model_of(gpu)
    _at(table, size, layout)
    if occupancy is None:
        occupancy = table.occupancy.max() > 2 * table.occupancy.min()
    figures = [name for name in _UNITS if occupancy or name != "occupancy"]
    complete = table.groupby(["size", "layout"]).size().loc[lambda found: found == found.max()].index
    sizes, layouts = {size, *complete.unique("size")}, {parse_layout(layout), *complete.unique("layout")}
    controls = {"size": slider("m = n = k", sorted(map(int, sizes)), size)}
    if len(layouts) > 1:
        options = [(words, name) for name, words in LAYOUT_NAMES.items() if name in layouts]
        controls["layout"] = menu("Layout", options, parse_layout(layout))

    @cache
    def draw(size: int, layout: str = layout) -> Content:
        stored = "" if layouts == {"nn"} else f", layout {layout}"
        here, where = _at(table, size, layout), f"at size {size}{stored}"
        if model is None:
            return join(_draw(here, figures, f"measured on {name} {where}"))
        predicted = predictions(model, [_case(ran_as[config], size, layout) for config in here.index])
        units = {figure: _UNITS[figure] for figure in figures}
        picture = both_gpus(name, here, model, predicted.set_axis(here.index), units, where)
        return join(picture, caption(note) if (note := _types_note(ran_as)) else None)

    return Panel(draw, **controls)


def _nearest(table: pd.DataFrame, size: int, layout: str) -> tuple[int, str]:
    problems = [(int(side), name) for side, name in table.index.droplevel("config").unique()]
    return min(problems, key=lambda it: (abs(it[0] - size), it[1] != layout), default=(size, layout))


def _case(ran_as: tuple[str, str], size: int, layout: str) -> Case:
    config, dtype = ran_as
    return {
        "config": config,
        "m": size,
        "n": size,
        "k": size,
        "dtype": dtype,
        "layout": parse_layout(layout),
    }


def measured(
    configs: Sequence[str], size: int = 2048, layout: str = "nn", runs: xr.Dataset | None = None
) -> pd.DataFrame:
    """The numbers behind `compare`, in SI units: a row for each config, under the name that was given."""
    table = _at(_cubes(given_or_bundled(runs), configs), size, layout)
    if missing := table.index[table.time.isna()].tolist():
        raise ValueError(f"{missing[0]} was not measured at {size}³ in layout {layout}: choose another size.")
    return table


def _cubes(runs: xr.Dataset, configs: Sequence[str]) -> pd.DataFrame:
    """The medians for each size, layout and config. cuBLAS is in float32, unless named like cublas-f16."""
    device, measured_rows, parts = device_of(runs), good_rows(runs), []
    rows = measured_rows[measured_rows.beta.fillna(0) == 0].query("m == n == k")
    names = list(dict.fromkeys([configs] if isinstance(configs, str) else map(str, configs)))
    if not names:
        raise ValueError("There are no configs to compare: name some, such as ['naive', 'tiled-16'].")
    ran_as = {name: _config_and_dtype(name, measured_rows) for name in names}
    for name, (config, dtype) in ran_as.items():
        parts.append(rows[(rows.config == config) & (rows.dtype == dtype)].assign(config=name))
    rows = pd.concat(parts).rename(columns={"m": "size"}).replace({"layout": {"": "nn"}})
    figures = ["time", "power", "energy", "threads", "registers", "shared_bytes"]
    table = rows.groupby(["size", "layout", "config"])[figures].median()
    launch = table[figures[3:]].dropna()
    fractions = derive_occupancy(device, *np.ceil(launch.to_numpy().T)).fraction if len(launch) else []
    table["occupancy"] = pd.Series(fractions, launch.index, float)
    table.attrs = {"configs": names, "ran_as": ran_as, "gpu": with_cache_state(device.name, measured_rows)}
    return table


def _config_and_dtype(name: str, rows: pd.DataFrame) -> tuple[str, str]:
    """A name that the runs hold is taken as it is, in float32 if it ran in that."""
    if dtypes := rows.dtype[rows.config == name].value_counts().index.tolist():
        return name, DEFAULT_DTYPE if DEFAULT_DTYPE in dtypes else dtypes[0]
    family, _, ending = name.partition("-")
    if ending and has_trait(family, lambda record: not record.dtypes):
        return parse_config(family).name, parse_dtype(ending)
    try:
        config = parse_config(name)
    except ValueError as error:
        raise ValueError(f"{error} These runs hold {', '.join(rows.config.unique()[:6])}.") from None
    return config.name, config.usual_dtype


def _at(table: pd.DataFrame, size: int, layout: str) -> pd.DataFrame:
    problems = table.index.droplevel("config").unique()
    if (size, parse_layout(layout)) not in problems:
        known = ", ".join(f"{side} {name}" for side, name in problems[:8]) or "other configs"
        raise ValueError(f"These configs were not measured at {size}³ in layout {layout}: try {known}.")
    return table.loc[size, parse_layout(layout)].reindex(table.attrs["configs"])


def _draw(table: pd.DataFrame, figures: list[str], source: str) -> Content:
    names, times = table.index.tolist(), table.time.to_numpy()
    left = 16 + _LETTER * max(map(len, names))
    room = (WIDTH - left) / len(figures)
    marks: list[Content] = [text(left - 12, 58 + _ROW * row, name, "end") for row, name in enumerate(names)]
    marks += [
        _bars(name, table[name].to_numpy(), left + i * room, room - 14) for i, name in enumerate(figures)
    ]
    fastest, slowest = np.nanargmin(times), np.nanargmax(times)
    ratio = times[slowest] / times[fastest]
    title = f"{names[fastest]} is fastest, {digits(ratio)} times as fast as {names[slowest]}"
    if fastest == slowest:
        title = f"{names[fastest]} takes {quantity(times[fastest], 's')}"
    return [
        heading(title, source),
        svg(WIDTH, 32 + _ROW * len(names), marks, label=title),
        caption(_energy_verdict(table), _types_note(table.attrs["ran_as"])),
    ]


def _bars(figure: str, values: np.ndarray, x: float, room: float) -> Content:
    derived, known = figure == "occupancy", values[~np.isnan(values)]
    label = "Occupancy, derived" if derived else figure.capitalize()
    marks = [text(min(x, WIDTH - _LETTER * len(label) + 16), 14, label, fill=MUTED)]
    for row, value in enumerate(values):
        y = 44 + _ROW * row
        if np.isnan(value):
            marks.append(text(x, y + 14, "not known" if derived else "not measured", fill=MUTED))
            continue
        best = figure in _BEST and len(known) > 1 and value == known.min()
        words = f"{value:.0%}" if derived else quantity(value, _UNITS[figure])
        length = max(room * value / (1 if derived else known.max()), 2)
        marks += [
            text(x, y, f"{words}, {_BEST[figure]}" if best else words, font_weight="bold" if best else None),
            rect(x, y + 11, length, 20, DERIVED if derived else MEASURED, rx=2),
        ]
    return marks


def _energy_verdict(table: pd.DataFrame) -> str:
    names = table.index.to_numpy()
    time, power, energy = (table[name].to_numpy() for name in ("time", "power", "energy"))
    known = ~np.isnan(energy)
    if not known.any():
        return "Power was not measured at this size, so the energy is not known."
    sentences = []
    if lacking := ", ".join(names[~known & ~np.isnan(time)]):
        sentences.append(f"Power was not measured for {lacking}.")
    if known.sum() > 1:
        sentences.append(
            f"{'Of the rest, ' if lacking else ''}{names[np.nanargmin(energy)]} uses the least energy."
        )
    if slowed := ", ".join(names[energy > _SLOWED * power * time]):
        sentences.append(f"Energy is from a long run, in which {slowed} ran slower than shown.")
    return " ".join(sentences)


def _types_note(ran_as: dict[str, tuple[str, str]]) -> str:
    by_dtype: dict[str, list[str]] = {}
    for name, (_, dtype) in ran_as.items():
        by_dtype.setdefault(dtype, []).append(name)
    usual, *others = by_dtype
    exceptions = "; ".join(f"{' and '.join(by_dtype[dtype])} in {dtype}" for dtype in others)
    return f" These ran in {usual}, except {exceptions}." if others else ""
