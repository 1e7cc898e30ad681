"""Still figures, drawn with seaborn. Each function returns a matplotlib Figure, which a notebook shows."""

import io
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from gemmviz.analysis.occupancy import occupancy
from gemmviz.datasets.schema import device_of
from gemmviz.datasets.selection import power_read_late
from gemmviz.devices import find_device
from gemmviz.families import has_trait, peak_flops
from gemmviz.models import Model
from gemmviz.models.paper import features
from gemmviz.models.runs import cases_of, measurements_of, plain_runs
from gemmviz.views.claims import tile_study
from gemmviz.views.measurements import cubes
from gemmviz.views.paper_gpu import PAPER_GPU
from gemmviz.views.words import UNITS, label

# Okabe and Ito's palette, and three more that stay apart from it.
_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #d55e00 #56b4e9 #000000 #999999 #882255 #bbaa22 #7744dd".split()
_MEASURE_AXES: dict[str, dict[str, object]] = {
    "time": {"ylabel": "Time (ms)", "yscale": "log"},
    "power": {"ylabel": "Power (W)", "ylim": (0, None)},
}
_WARPS = "Resident warps (% of the most)"
_PAPER_TILES = [1, 4, 8, 16, 24, 32]


class _NotebookFigure(Figure):
    """Shows itself in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=90, facecolor="white")
        return image.getvalue()


def _panels(title: str, count: int = 1, height: float = 4.4) -> tuple[Figure, list[Axes]]:
    with sns.axes_style("whitegrid"), sns.plotting_context("notebook"):
        figure = _NotebookFigure((max(8.5, 5.6 * count), height), layout="constrained")
        figure.suptitle(_plain(title), fontweight="bold")
        return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _plain(text: str) -> str:
    """Names from users' files must not be read as mathematics."""
    return text.replace("$", r"\$")


def _by_family(
    axes: Axes, table: pd.DataFrame, x: str, y: str, legend: bool = True, size: float = 12
) -> None:
    """Families keep their colours where some rows are NaN, so that figures of one table agree."""
    table = table.assign(family=table.family.map(_plain))
    names = sorted(set(table.family))
    palette = dict(zip(names, cycle(_COLOURS), strict=False))
    options = {"s": size, "linewidth": 0, "alpha": 0.7, "legend": legend, "ax": axes}
    sns.scatterplot(table, x=x, y=y, hue="family", hue_order=names, palette=palette, **options)
    if legend:
        sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1), title=None, frameon=False, markerscale=2)


def _along(axes: Axes, table: pd.DataFrame, x: str, hue: str | None = None, **place: Any) -> None:
    """Labels an axis of "tile" or "size", and the legend of the other."""
    ticks = [1, *range(4, 33, 4)] if x == "tile" else sorted(set(table[x]))
    axes.set(xlabel=label(x), xscale="linear" if x == "tile" else "log")
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    if hue:
        axes.legend(title=label(hue), ncols=3, columnspacing=0.8, handlelength=1.2, **place)


def _tile_study(runs: xr.Dataset, table: pd.DataFrame, x: str, hue: str) -> Figure:
    """A panel each for time and power, where the runs have them."""
    figures = [name for name in ("time", "power") if table[name].notna().any()]
    late = "\nThe power is not that of the kernel alone" * bool(power_read_late(runs).any())
    figure, panels = _panels(f"The tiled kernel, measured on the {runs.gpu.values[0]}{late}", len(figures))
    table, levels = table.assign(time=1e3 * table.time), sorted(set(table[hue]))
    palette = dict(zip(levels, sns.color_palette("viridis", len(levels)), strict=True))
    for axes, y in zip(panels, figures, strict=True):
        is_first = axes is panels[0]
        sns.lineplot(table, x=x, y=y, hue=hue, palette=palette, marker="o", legend=is_first, ax=axes)
        axes.set(**_MEASURE_AXES[y])
        _along(axes, table, x, hue if is_first else None)
    return figure


def against_tile(runs: xr.Dataset) -> Figure:
    """The tiled kernel's measured time and power against its tile, with a line for each size.

    Parameters
    ----------
    runs
        A dataset of runs.

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.against_tile(gv.load("h200")).savefig("against_tile.png")
    """
    return _tile_study(runs, tile_study(runs), "tile", "size")


def against_size(runs: xr.Dataset) -> Figure:
    """The tiled kernel's measured time and power against the size, with a line for some of the tiles.

    Parameters
    ----------
    runs
        A dataset of runs.

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.against_size(gv.load("h200")).savefig("against_size.png")
    """
    return _tile_study(runs, tile_study(runs).query(f"tile in {_PAPER_TILES}"), "size", "tile")


def predicted_tiles(study: pd.DataFrame, theirs: pd.DataFrame | None = None) -> Figure:
    """Draws the tile study as it is predicted for the paper's GPU.

    Parameters
    ----------
    study
        The table from `paper_gpu.predicted_study`.
    theirs
        The table from `paper_gpu.authors_times`, which is drawn as dots.

    Examples
    --------
    >>> from gemmviz.views import figures, paper_gpu
    >>> figures.predicted_tiles(paper_gpu.predicted_study()).savefig("predicted_tiles.png")
    """
    title = f"The tiled kernel, predicted for the {PAPER_GPU} {study.evidence.iloc[0]}"
    figure, (by_tile, by_size) = _panels(title, 2, 4.8)
    dots = None if theirs is None else cubes(theirs)
    _with_intervals(by_tile, study, dots, "tile", "size")
    _with_intervals(by_size, study[study.tile.isin([1, 4, 8, 16, 32])], dots, "size", "tile")
    key = "Lines are predicted, and bands are their 90% intervals."
    if theirs is not None:
        key += "\nDots are the authors' measurements, and hollow where their floor matters."
    figure.supxlabel(key, fontsize=12)
    return figure


def _with_intervals(axes: Axes, study: pd.DataFrame, dots: pd.DataFrame | None, x: str, hue: str) -> None:
    for (level, rows), colour in zip(study.groupby(hue), _COLOURS, strict=False):
        axes.plot(rows[x], 1e3 * rows.time, color=colour, linewidth=2, label=str(level))
        axes.fill_between(rows[x], 1e3 * rows.time_low, 1e3 * rows.time_high, color=colour, alpha=0.2, lw=0)
        if dots is not None and len(own := dots[dots[hue] == level]):
            faces = [colour if clear else "white" for clear in own.clear]
            axes.scatter(own[x], 1e3 * own.time, 55, faces, edgecolors=colour, linewidths=2, zorder=3)
    axes.set(**_MEASURE_AXES["time"])
    axes.set_ylim(top=10 * axes.get_ylim()[1])  # room for the legend
    _along(axes, study, x, hue, loc="upper right" if x == "tile" else "upper left")


def tile_occupancy(runs: xr.Dataset, other_gpu: str = "RTX 4070") -> Figure:
    """Draws the measured tiled kernels' occupancy, on their GPU and on another.

    Parameters
    ----------
    runs
        A dataset of runs.
    other_gpu
        A listed GPU's name.

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.tile_occupancy(gv.load("h200"), "T4").savefig("tile_occupancy.png")
    """
    kernels = tile_study(runs).groupby("tile")[["threads", "registers", "shared_bytes"]].max().fillna(0)
    figure, panels = _panels("Occupancy of the tiled kernel, derived from each GPU's limits", 2)
    for gpu, colour in zip((device_of(runs), find_device(other_gpu)), _COLOURS, strict=False):
        resident = occupancy(gpu, *kernels.to_numpy().T)
        for axes, y in zip(panels, (100 * resident.fraction, resident.shared_per_sm / 1024), strict=True):
            sns.lineplot(x=kernels.index, y=y, color=colour, marker="o", label=_plain(gpu.name), ax=axes)
    for axes, words in zip(panels, (_WARPS, "Shared memory in use (KiB an SM)"), strict=True):
        axes.set(ylabel=words, ylim=(0, None))
        _along(axes, kernels, "tile")
    return figure


def _table(runs: xr.Dataset) -> pd.DataFrame:
    cases, measured = cases_of(runs := plain_runs(runs)), measurements_of(runs)
    table = pd.DataFrame(features(cases) | {name: measured[name] for name in ("time", "power", "energy")})
    return table.assign(tflops=table.flops / table.time / 1e12, family=cases.family, dtype=cases.dtype)


def correlations(runs: xr.Dataset) -> Figure:
    """Pearson's r between the paper's features and its four targets.

    Parameters
    ----------
    runs
        A dataset of runs.

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.correlations(gv.load("h100")).savefig("correlations.png")
    """
    table = _table(runs).drop(columns=["family", "dtype"])
    table = table.loc[:, table.nunique() > 1]
    figure, (axes,) = _panels(f"Correlations among runs measured on the {runs.gpu.values[0]}", height=3.6)
    targets = [name for name in ("time", "power", "energy", "tflops") if name in table]
    options = {"annot": True, "fmt": ".2f", "annot_kws": {"size": 9}, "cbar_kws": {"label": "Pearson's r"}}
    sns.heatmap(table.corr().loc[targets], vmin=-1, vmax=1, cmap="vlag", ax=axes, **options)
    axes.tick_params(axis="y", rotation=0)
    return figure


def roofline(runs: xr.Dataset) -> Figure:
    """Draws every run under its GPU's rated roofs.

    Parameters
    ----------
    runs
        A dataset of runs.

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.roofline(gv.load("h100")).savefig("roofline.png")
    """
    table, gpu = _table(runs), device_of(runs)
    figure, (axes,) = _panels(f"Runs measured on the {gpu.name}, under its rated roofs", height=5)
    _by_family(axes, table, "intensity", "tflops", size=8)
    intensity = np.geomspace(table.intensity.min(), table.intensity.max(), 200)
    peaks = {
        kernel if has_trait(kernel, lambda x: x.splits_floats) else dtype: peak_flops(gpu, dtype, kernel)
        for dtype, kernel in sorted(set(zip(table.dtype, plain_runs(runs).kernel.values, strict=True)))
    }
    for name, peak in pd.Series(peaks).dropna().items():
        roof = np.minimum(peak, intensity * gpu.bandwidth) / 1e12
        axes.plot(intensity, roof, color="black")
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
        words = axes.text(intensity[-1], 1.15 * roof[-1], f"{name} roof", ha="right", va="bottom")
        words.set(bbox=backing, zorder=0.9)  # behind the dots
    axes.set(xscale="log", yscale="log", xlabel=label("intensity"), ylabel="TFLOP/s")
    return figure


def predicted_against_measured(
    tables: pd.DataFrame | Mapping[str, pd.DataFrame], target: str = "time"
) -> Figure:
    """Draws predictions against the measurements that the model never saw.

    Parameters
    ----------
    tables
        A table from `evaluation.held_out`, or several under their titles.
    target
        "time", "power" or "energy".

    Examples
    --------
    >>> from gemmviz.models.evaluation import held_out
    >>> from gemmviz.views import figures
    >>> table = held_out(gv.load("h100"), "linear", folds=1)
    >>> figures.predicted_against_measured(table).savefig("errors.png")
    """
    named = {"": tables} if isinstance(tables, pd.DataFrame) else tables
    unit = UNITS[target]
    figure, panels = _panels(
        f"Predicted against measured {target}, on runs that the model never saw", len(named), 4.8
    )
    for axes, (title, table) in zip(panels, named.items(), strict=True):
        if table[[target, f"predicted_{target}"]].dropna().empty:
            raise ValueError(f"These runs have no {target} to compare: use target='time'.")
        _by_family(axes, table, target, f"predicted_{target}", legend=axes is panels[-1])
        error = (table[f"predicted_{target}"] / table[target] - 1).abs()
        ends = [table[target].min(), table[target].max()]
        axes.plot(ends, ends, color="black", linewidth=0.8)
        scale = "linear" if target == "power" else "log"
        axes.set(xscale=scale, yscale=scale, xlabel=f"Measured ({unit})", ylabel=f"Predicted ({unit})")
        axes.set_title(
            _plain(f"{title}\nerror: mean {error.mean():,.1%}, median {error.median():,.1%}".strip())
        )
    return figure


def importance(model: Model, target: str = "time") -> Figure:
    """How far each group moves the prediction from the average run's, over a sample of the runs.

    Parameters
    ----------
    model
        A model from `gemmviz.model_for` or `gemmviz.fit`.
    target
        "time", "power" or "energy".

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.importance(gv.model_for("T4")).savefig("importance.png")
    """
    found = model.explain_all(target)
    # A library hides its kernel, and its zeros would pass for groups that do not matter.
    unknown = np.isnan(found.data) & (found.values == 0)
    sizes = pd.DataFrame(np.abs(found.values), columns=found.feature_names).mask(unknown).mean()
    sizes = sizes.fillna(0).sort_values(ascending=False)
    figure, (axes,) = _panels(
        f"What moves the {model.kind} model's predicted {target} on the {model.gpu}", height=3.6
    )
    sns.barplot(x=sizes.to_numpy(), y=sizes.index, color=_COLOURS[0], ax=axes)
    bars = next(drawn for drawn in axes.containers if isinstance(drawn, BarContainer))
    axes.bar_label(bars, [f"×{np.exp(size):.2f}" for size in sizes], padding=4)
    axes.set(
        xlabel="Mean size of the SHAP value (natural log), and its factor",
        ylabel="",
        xlim=(0, 1.15 * sizes.max() or 1),
    )
    return figure


def dependence(model: Model, target: str = "time") -> Figure:
    """The factors that occupancy and shared memory contribute, against their own amounts.

    Parameters
    ----------
    model
        A model from `gemmviz.model_for` or `gemmviz.fit`.
    target
        "time", "power" or "energy".

    Examples
    --------
    >>> from gemmviz.views import figures
    >>> figures.dependence(gv.model_for("T4")).savefig("dependence.png")
    """
    found = model.explain_all(target)
    family = dict(zip(model.runs.config.values, model.runs.kernel.values, strict=True))
    title = f"The {model.kind} model's SHAP values for {target} on the {model.gpu}, against the average run"
    figure, panels = _panels(title, 2)
    labels = {"occupancy": _WARPS, "shared memory": "Shared wavefronts for each 1,000 multiply-adds"}
    for axes, (group, words) in zip(panels, labels.items(), strict=True):
        column = list(found.feature_names).index(group)
        table = pd.DataFrame({"x": found.data[:, column], "y": np.exp(found.values[:, column])})
        table["family"] = [family.get(name, name.partition("-")[0]) for name in found.instance_names]
        if table.x.isna().all():
            axes.text(0.5, 0.5, f"These runs do not reveal {group}.", ha="center", transform=axes.transAxes)
        else:
            _by_family(axes, table.dropna(), "x", "y", legend=axes is panels[-1], size=30)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(xlabel=words, ylabel=f"Factor due to {group}")
    panels[1].set_xscale("symlog", linthresh=0.1, linscale=0.3)
    panels[1].set_xlim(-0.03, 1.5 * panels[1].get_xlim()[1])
    return figure
