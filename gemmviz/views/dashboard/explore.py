"""`gemmviz.explore`: shape, kernel, GPU and model in one dashboard."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, cast

import xarray as xr

from gemmviz.configs import own_config
from gemmviz.datasets.schema import UNNAMED_CONFIG
from gemmviz.devices import Device
from gemmviz.dtypes import DEFAULT_DTYPE, parse_dtype
from gemmviz.models import Model
from gemmviz.models.queries import config_in_words
from gemmviz.problem import parse_cache
from gemmviz.shapes import parse_size
from gemmviz.views.case import Case
from gemmviz.views.dashboard import bar
from gemmviz.views.dashboard.controls import Controls, usable_layout
from gemmviz.views.dashboard.gpus import Gpus, gpu_name
from gemmviz.views.dashboard.overview import TABS, overview
from gemmviz.views.dashboard.reopening import data_of, line_of
from gemmviz.views.dashboard.series import curves_through
from gemmviz.views.dashboard.sources import RUN, USUAL, SheetSource, Source
from gemmviz.views.dashboard.what_if import FIGURES
from gemmviz.views.drawing.markup import Content, join, words_of
from gemmviz.views.drawing.page import caption
from gemmviz.views.versus import Comparison, Versus, parse_argument, parse_versus

# A kernel opens on its best config, so it is set after the problem and before its own controls.
_AFTER_THE_PROBLEM = {"kernel": 1, "dtype": 2, "tile": 3, "pad": 3, "unused": 3, "run": 3, "along": 4}
_DEFAULTS = {"alpha": 1.0, "batch": 1, "cache": "warm", "target": "time", "versus": "", "along": "tile"}


def explore(
    runs: xr.Dataset | Model | None = None,
    *,
    m: int | None = None,
    n: int | None = None,
    k: int | None = None,
    config: str | None = None,
    dtype: str | None = None,
    layout: str | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    batch: int = 1,
    cache: str = "warm",
    gpu: str | Device | None = None,
    kind: str | None = None,
    target: str = "time",
    versus: str | Mapping[str, object] | None = None,
    along: str = "tile",
    sms: int | None = None,
    clock: float | None = None,
    bandwidth: float | None = None,
    shared_per_sm: int | None = None,
    power_limit: float | None = None,
) -> "Dashboard":
    """Opens the dashboard: predicted and measured time, power and energy, with occupancy and SHAP.

    The keywords set the controls. What is left out starts at a measured run.

    Parameters
    ----------
    runs
        A dataset of runs, or a model. By default it is the bundled H200's.
    m, n, k
        The sizes. C is m×n, and the sum runs over k.
    config
        A config's name, such as "tiled-16".
    dtype
        The number type, such as "float16".
    layout
        "nn", "nt", "tn" or "tt". A "t" marks an operand that is stored transposed.
    alpha, beta
        The scalars of C = alpha·A·B + beta·C.
    batch
        The number of products in one launch.
    cache
        "warm", or "cold" if the operands come from DRAM.
    gpu
        A listed GPU's name, or a `Device`.
    kind
        The model: "physics", "forest" or "linear".
    target
        What SHAP explains: "time", "power" or "energy".
    versus
        The rival: a config, or a dict of the arguments that differ. By default it is the average run.
    along
        What the charts vary: "tile", "unused", "size", "m", "n", "k" or "work".
    sms, clock, bandwidth, shared_per_sm, power_limit
        Changed figures of the GPU, in SI units.

    Examples
    --------
    >>> dashboard = gv.explore(config="tiled-8", versus="tiled-16")
    >>> dashboard.set(tile=16, unused=100_000)
    >>> "Occupancy 25%" in dashboard.text
    True
    """
    gpus = Gpus(runs, gpu)
    home = gpus.home
    if config is None:
        is_usual = home.rows.empty or len(home.of_config("tiled-16"))
        config = "tiled-16" if is_usual else home.configs.config.iloc[0]
    config = home.name_of(config)

    if dtype is not None and dtype not in set(home.configs.dtype):
        dtype = parse_dtype(dtype)
    own = own_config(config)
    if own and dtype and (typed := own.in_dtype(dtype)) != own:
        own, config = typed, typed.name
    given = {"m": m, "n": n, "k": k, "layout": layout, "alpha": alpha, "beta": beta}
    stated = {name: parse_argument(name, value) for name, value in given.items() if value is not None}
    wanted = {"batch": parse_size("batch", batch), "cache": parse_cache(cache)}
    wanted |= {"dtype": dtype} if dtype else {}
    unmeasured = (*USUAL[:3], own and own.dtype or DEFAULT_DTYPE, *USUAL[4:])
    start: dict[str, Any] = dict(zip(RUN, home.typical_run(config, **wanted) or unmeasured, strict=True))
    start |= wanted
    start |= {"config": config, "layout": usable_layout(config, start["dtype"], start["layout"])} | stated
    start |= {"gpu": gpus.start, "kind": kind or (runs.kind if isinstance(runs, Model) else "physics")}
    start |= {"target": target, "versus": _named(home, parse_versus(versus)), "along": along}
    shape, is_placed = (start["m"], start["n"], start["k"]), (m, n, k) != (None, None, None)
    if along == "tile" and not is_placed and home.stands_alone(config, shape, start["dtype"]):
        start["along"] = "work"
    controls = Controls(gpus, start)
    if (possible := controls.by_name["dtype"].value) != start["dtype"]:
        raise ValueError(f"{config} does not compute in {start['dtype']} here: use {possible}.")
    for name, value in zip(FIGURES, (sms, clock, bandwidth, shared_per_sm, power_limit), strict=True):
        controls.what_if.move(name, value)
    return Dashboard(controls, gpus, runs)


@lru_cache(maxsize=64)
def _changed(source: Source, gpu: Device) -> Source:
    model = source.model("physics").on(gpu)
    changed = SheetSource(model.runs, model)
    changed.measured_as = source
    changed.rows = source.rows[:0]  # quicker than finding that it has none
    return changed


def _named(source: Source, versus: Versus) -> Versus:
    """With its config's full name. An unknown config is refused."""
    if isinstance(versus, str):
        return versus and source.name_of(versus)
    return versus | {"config": source.name_of(str(versus["config"]))} if "config" in versus else versus


class Dashboard(Comparison):
    """Made by `explore`."""

    def __init__(self, controls: Controls, gpus: Gpus, given: xr.Dataset | Model | None) -> None:
        self._controls, self._gpus, self._home = controls, gpus, gpus.home
        self._given = given
        super().__init__(lambda tab, **_: self._picture(tab), self._moved, **controls.by_name)
        self.bar.children = bar.rows(self.controls, pin=self.pin, reset=controls.what_if.reset)
        controls.what_if.reset.on_click(lambda _: self.set(**dict.fromkeys(FIGURES)))
        self.add_class("gv-dashboard")

    @property
    def case(self) -> Case:
        """This position, as the arguments of `model.predict`."""
        values = self.values | {"config": self._controls.config}
        return cast(Case, {name: values[name] for name in Case.__annotations__})

    @property
    def model(self) -> Model:
        """The chosen kind of model, of the chosen GPU with any changed figures."""
        return self._sources()[0].model(self.values["kind"])

    def _sources(self) -> tuple[Source, Source | None]:
        """The GPU in the picture, and if its figures were changed, the one that it is compared with."""
        source, changed = self._gpus[self.values["gpu"]], self._controls.what_if.gpu
        return (_changed(source, changed), source) if changed else (source, None)

    @property
    def code(self) -> str:
        """The line of Python that opens the dashboard at this position."""
        state = dict(self.case) | {name: self.values[name] for name in ("gpu", "kind", *_DEFAULTS)}
        state["gpu"] = self._gpus.devices.get(self.values["gpu"], state["gpu"])
        state |= self._controls.what_if.changes
        if set(self._home.configs.config) == {UNNAMED_CONFIG} == {state["config"]}:
            del state["config"]
        return line_of(*self._data, {name: v for name, v in state.items() if _DEFAULTS.get(name, ...) != v})

    @cached_property
    def _data(self) -> tuple[str, str]:
        return data_of(self._given)

    @property
    def text(self) -> str:
        """The words and numbers in the picture, with those of every tab."""
        if self.error:
            return super().text
        return words_of(join(self._picture(*TABS)))

    def set(self, **values: Any) -> None:
        """Moves several controls. `config` takes any config's name, and `unused` any number of bytes.

        A GPU's figures take any number in SI units, or None for its own.
        """
        with self.moving():
            if values.keys() - self.controls.keys():
                super().set(**values)  # which refuses them, and moves nothing
            if "gpu" in values:  # first, since it decides what the others offer
                super().set(gpu=gpu_name(values.pop("gpu")))
            if "versus" in values:
                values["versus"] = _named(self._home, parse_versus(values["versus"]))
            if "config" in values:
                with self.following():
                    self._controls.choose(self._home.name_of(values.pop("config")))
            if "kernel" in values:
                values = dict(sorted(values.items(), key=lambda item: _AFTER_THE_PROBLEM.get(item[0], 0)))
            for name, value in values.items():
                if name in FIGURES:
                    with self.following():
                        self._controls.what_if.move(name, value)
                    continue
                if name == "unused" and value:
                    self._controls.offer_unused(parse_size("unused", value))
                super().set(**{name: value})

    def _moved(self, name: str, _: object) -> None:
        gpu, kind = self.values["gpu"], self.values["kind"]
        source = self._gpus[gpu]
        if kind not in source.models and len(source.rows) and not self._controls.what_if.changes:
            self.picture.markup = str(caption(f"Fitting the {kind} model to the runs of {gpu}…"))
        self._controls.follow(name)

    def _picture(self, *tabs: str) -> Content:
        case, values = self.case, self.values
        self._home.name_of(case["config"])  # an impossible one names its limit
        for name in ("m", "n", "k", "batch"):
            parse_size(name, values[name])
        source, before = self._sources()
        model, unchanged = source.model(values["kind"]), before.model(values["kind"]) if before else None
        if not own_config(case["config"]) and case["config"] not in model.configs:
            raise ValueError(
                f"Nothing is known of {config_in_words(case['config'])} but its runs, so it cannot be "
                f"predicted for {model.gpu}: choose another kernel, or the GPU that it ran on."
            )
        curves = curves_through(source, model, unchanged, case, values["along"])
        return overview(source, case, curves, values, lambda: self.code, *tabs)
