"""The dashboard's controls, and how each follows the others."""

from ipywidgets import Box, Button, Dropdown, FloatText, IntSlider, IntText, SelectionSlider, ValueWidget
from traitlets import Bunch

from gemmviz.configs import own_config
from gemmviz.dtypes import DEFAULT_DTYPE
from gemmviz.families import FAMILIES, has_trait
from gemmviz.models import KINDS
from gemmviz.models.wording import TARGETS
from gemmviz.problem import CACHES, LAYOUTS
from gemmviz.views.case import Case, sizes_of
from gemmviz.views.dashboard.cards import ALONG, SIZES, UNUSED_STEP
from gemmviz.views.dashboard.sources import RUN, Run, Source
from gemmviz.views.drawing.panel import menu, move, offer, slider
from gemmviz.views.measurements import SHAPE, natural_order, shape_name
from gemmviz.views.versus import MOST_CONFIGS, Versus, versus_menu

_MAX_UNUSED = 232 * 1024  # just past what any GPU allows, so that the limit can be met


class Position(Case):
    """A value for each of the dashboard's controls."""

    gpu: str
    kind: str
    target: str
    versus: Versus
    along: str


class Controls:
    """`home` is the source whose configs are offered, and that stands in for a GPU with no runs."""

    def __init__(self, sources: dict[str, Source], home: Source, gpus: list[str], start: Position) -> None:
        self._sources, self._home = sources, home
        self._chosen = start["config"]
        # Another tool's kernel can also be called tiled, and then it has no sliders.
        self._foreign = set(home.configs.kernel[[not own_config(name) for name in home.configs.config]])
        rivals = [name for name in home.configs.config if "-unused" not in name]
        self.by_name: dict[str, ValueWidget] = {
            **{size: IntText(value, tooltip=f"Type any {size}") for size, value in sizes_of(start).items()},
            "run": Dropdown(description="Measured"),
            "dtype": menu("Type", [start["dtype"]], start["dtype"]),
            "layout": menu("Layout", LAYOUTS, start["layout"]),
            "alpha": FloatText(start["alpha"], step=0.5, description="alpha"),
            "beta": FloatText(start["beta"], step=0.5, description="beta"),
            "batch": IntText(start["batch"], description="Batch", tooltip="Products in one launch"),
            "cache": menu("Cache", CACHES, start["cache"]),
            "kernel": Dropdown(description="Kernel"),
            "config": Dropdown(description="Config"),
            "tile": IntSlider(16, 1, 32, description="Tile"),
            "unused": slider("Unused bytes", [0], 0),
            "pad": IntSlider(0, 0, 4, description="Row padding"),
            "gpu": menu("GPU", [(g if g in sources else f"{g} (no runs)", g) for g in gpus], start["gpu"]),
            "kind": menu("Model", KINDS, start["kind"]),
            "target": menu(
                "Explain", TARGETS if home.rows.power.notna().any() else ["time"], start["target"]
            ),
            "versus": versus_menu(rivals, start["versus"]),
            "along": menu("x axis", ALONG, start["along"]),
        }
        self.choose(start["config"])

    def boxes(self, pin: Button) -> list[Box]:
        c = self.by_name
        groups = (
            [
                *(_sliding(size, c[size]) for size in SHAPE),
                c["run"],
                _pair(c["layout"], c["dtype"]),
                _pair(c["batch"], c["cache"]),
            ],
            [c["kernel"], c["config"], c["tile"], c["unused"], c["pad"], _pair(c["alpha"], c["beta"])],
            [c["gpu"], c["kind"], c["target"], c["along"], c["versus"], pin],
        )
        return [Box(group).add_class("gv-group") for group in groups]

    @property
    def config(self) -> str:
        c = self.by_name
        if not self._tiled:
            return str(c["config"].value)
        extras = (f"-{part}{c[part].value}" for part in ("pad", "unused") if c[part].value)
        return f"{c['kernel'].value}-{c['tile'].value}{''.join(extras)}"

    @property
    def _tiled(self) -> bool:
        kernel = self.by_name["kernel"].value
        return has_trait(kernel, lambda family: family.has_square_tile) and kernel not in self._foreign

    def choose(self, config: str) -> None:
        """Sets the kernel's controls from a config's name."""
        c, own = self.by_name, own_config(config)
        self._chosen, kernel = config, self._home.kernel_of(config)
        present = [*self._home.configs.kernel.unique(), kernel]
        kernels = [name for name in dict.fromkeys([*FAMILIES, *present]) if name in present]
        offer(c["kernel"], [(name or "unnamed", name) for name in kernels], kernel)
        if own and self._tiled:
            c["pad"].max = max(c["pad"].max, own.pad)
            c["tile"].value, c["pad"].value = own.tile_k, own.pad
            self.offer_unused(own.unused)
        self.follow("kernel")

    def offer_unused(self, value: int) -> None:
        measured = self._source.unused_amounts(self.by_name["tile"].value)
        steps = sorted({*range(0, _MAX_UNUSED + 1, UNUSED_STEP), *measured, value})
        offer(self.by_name["unused"], [(f"{step:,}", step) for step in steps], value)

    @property
    def _source(self) -> Source:
        return self._sources.get(self.by_name["gpu"].value, self._home)

    def follow(self, moved: str) -> None:
        """Brings the other controls in line with the one that moved."""
        c = self.by_name
        if moved == "kernel":
            self._offer_configs()
        if moved in ("kernel", "tile", "gpu"):
            self.offer_unused(c["unused"].value)
        if moved in ("kernel", "config", "tile", "unused", "pad", "gpu", "dtype", "cache"):
            self._offer_runs()
        if moved == "run" and c["run"].value:
            for name, value in zip(RUN, c["run"].value, strict=True):
                move(c[name], name, value)
        if moved in ALONG:
            c["along"].value = moved
        here = tuple(c[name].value for name in RUN)
        c["run"].value = here if any(here == run for _, run in c["run"].options) else ()

    def _offer_configs(self) -> None:
        c, table = self.by_name, self._home.configs
        kernel = c["kernel"].value
        names = table.config[table.kernel == kernel].tolist()[:MOST_CONFIGS]
        if self._home.kernel_of(self._chosen) == kernel:
            names.insert(0, self._chosen)
        offer(c["config"], [(name, name) for name in natural_order(names)], names[0])
        for name in ("config", "tile", "unused", "pad"):
            c[name].layout.display = "none" if self._tiled == (name == "config") else None

    def _offer_runs(self) -> None:
        c, own = self.by_name, own_config(self.config)
        measured = sorted(
            set(self._source.of_config(self.config).dtype), key=lambda t: (t != DEFAULT_DTYPE, t)
        )
        dtypes = [own.dtype] if own and own.dtype else measured or [DEFAULT_DTYPE]
        dtype = c["dtype"].value if c["dtype"].value in dtypes else dtypes[0]
        offer(c["dtype"], [(name, name) for name in dtypes], dtype)
        runs = self._source.notable_runs(self.config, dtype=dtype, cache=c["cache"].value)
        prompt = "jump to a run…" if runs else "no such runs"
        offer(c["run"], [(prompt, ()), *((_run_name(run), run) for run in runs)], ())


def _run_name(run: Run) -> str:
    m, n, k, _, layout, beta, batch, _ = run
    words = [shape_name((m, n, k)), layout]
    if batch > 1:
        words.append(f"batch {batch}")
    if beta:
        words.append(f"beta {beta:g}")
    return " ".join(words)


def _sliding(size: str, box: IntText) -> Box:
    """A slider over the usual sizes, beside a box that takes any."""

    def nearest() -> int:
        return min(SIZES, key=lambda step: abs(step - box.value))

    def slid(_: Bunch) -> None:
        if steps.value != nearest():
            box.value = steps.value

    steps = SelectionSlider(description=size, options=SIZES, value=nearest(), readout=False)
    steps.observe(slid, "value")
    box.observe(lambda _: setattr(steps, "value", nearest()), "value")
    return Box([steps, box]).add_class("gv-size")


def _pair(*controls: ValueWidget) -> Box:
    return Box(controls).add_class("gv-pair")
