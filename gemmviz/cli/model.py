"""`gemmviz predict`, `gemmviz recommend` and `gemmviz evaluate`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gemmviz as gv
from gemmviz.cli import Commands
from gemmviz.cli._messages import keywords_as_options
from gemmviz.datasets.files import check_output
from gemmviz.problem import CACHES
from gemmviz.shapes import parse_shapes

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gemmviz.models import Model

_KINDS = ("physics", "forest", "linear")
_DATA = "a bundled name, or a file from gemmviz sweep or gemmviz import"
_SIZES = ("m", "n", "k")
_ESTIMATES = [f"{name}{end}" for name in ("time", "power", "energy") for end in ("", "_low", "_high")]
_PROBLEM = ("dtype", "layout", "alpha", "beta", "batch", "cache")
_ANSWERS = [
    *_ESTIMATES,
    "sustained_time",
    "quantising_time",
    "tflops",
    "bound",
    "occupancy",
    "registers_estimated",
]
_EVIDENCE = ("outside", "basis", "time_tested", "power_tested", "fits_in_memory")


def add_commands(commands: Commands) -> None:
    predict = commands.add_parser(
        "predict",
        help="predict time, power and energy, as CSV in seconds, watts and joules",
        epilog="example: gemmviz predict --shapes 1024,512x512x4096 --config tiled-16",
    )
    _add_query(predict)
    predict.add_argument("--config", help="such as tiled-16; not needed if the runs hold only one")
    predict.set_defaults(run=_predict)

    recommend = commands.add_parser(
        "recommend",
        help="rank the configs for each shape, as CSV",
        epilog="example: gemmviz recommend --shapes 4096 --objective energy --families numba",
    )
    _add_query(recommend)
    add = recommend.add_argument
    add("--objective", default="time", choices=("time", "energy", "energy-delay"), help="default: time")
    add("--power-cap", type=float, metavar="WATTS", help="leave out configs predicted to draw more")
    add("--families", metavar="NAME,...", help="such as tiled,cutlass or numba (default: all)")
    add("--top", type=int, default=5, metavar="COUNT", help="configs for each shape (default: 5)")
    recommend.set_defaults(run=_recommend)

    evaluate = commands.add_parser("evaluate", help="print the models' errors on runs that they never saw")
    evaluate.add_argument("data", nargs="?", default="h200", help=f"{_DATA} (default: h200)")
    add = evaluate.add_argument
    add("--kind", action="append", choices=_KINDS, help="may be repeated (default: all)")
    splits = ("shapes", "random", "largest", "configs")
    add("--split", action="append", choices=splits, help="may be repeated (default: all)")
    evaluate.set_defaults(run=_evaluate)


def _add_query(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        help=f"{_DATA} (default: h200, or none with --gpu). h200 and h100 bring their GPU's other studies",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--shapes", metavar="MxNxK,...", help="one size stands for a cube")
    about = "a table of shapes, read as by gemmviz import; its columns override the options below"
    source.add_argument("--input", metavar="FILE", help=about)
    add = parser.add_argument
    add("--gpu", metavar="NAME", help="any listed GPU, such as T4. Runs given with it calibrate its model")
    add("--output", metavar="FILE", help="the CSV to write (default: print it)")
    add("--force", action="store_true", help="replace an output that is no earlier CSV")
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', if the input could be read either way")
    add("--sheet", help="if the input is a workbook with several tables")
    add("--kind", default="physics", choices=_KINDS, help="default: physics")
    add("--dtype", help="such as float16 (default: the config's own)")
    add("--layout", help="nn, nt, tn or tt (default: nn)")
    add("--alpha", type=float, default=1.0, help="default: 1")
    add("--beta", type=float, default=0.0, help="default: 0")
    add("--batch", type=int, default=1, help="products in one launch (default: 1)")
    add("--cache", default="warm", choices=CACHES, help="cold: the operands come from DRAM (default: warm)")


def _query(arguments: Namespace, options: tuple[str, ...]) -> tuple[dict[str, Any], pd.DataFrame]:
    """The model's arguments as columns, and the input's other columns, which pass through."""
    import pandas as pd

    from gemmviz.datasets.readers.queries import read_queries

    if arguments.input is None:
        stated, others = pd.DataFrame(parse_shapes(arguments.shapes), columns=_SIZES), pd.DataFrame()
        if stated.empty:
            raise ValueError("--shapes is empty: give MxNxK, or one size for a cube.")
    else:
        with keywords_as_options():
            stated, others = read_queries(arguments.input, arguments.decimal, arguments.sheet)
    if "config" in options and arguments.input:
        others = others.drop(columns="config", errors="ignore")
        if arguments.config is None:
            stated["config"] = stated["config"].where(stated["config"].notna(), stated["kernel"])
    query = {}
    for name in (*_SIZES, *options):
        cells = stated[name].tolist() if name in stated else [None] * len(stated)
        query[name] = [vars(arguments).get(name) if pd.isna(cell) else cell for cell in cells]
    return query, others


def _model(arguments: Namespace) -> Model:
    inputs = [Path(name).resolve() for name in (arguments.data, arguments.input) if name]
    if arguments.output and Path(arguments.output).resolve() in inputs:
        raise ValueError(f"{arguments.output} is an input, and would be lost: name another --output.")
    check_output(arguments.output, arguments.force or _is_a_table(arguments.output))
    from gemmviz.models.stored import STUDIES

    if arguments.gpu is not None and arguments.kind != "physics":
        raise ValueError(f"A {arguments.kind} model knows only its runs: leave out --gpu or --kind.")
    if arguments.data is None and arguments.kind == "physics":
        return gv.model_for(arguments.gpu or "H200")
    runs = gv.load(data := "h200" if arguments.data is None else arguments.data)
    # The main study of a bundled GPU stands for all of its studies.
    bundled = next((gpu for gpu, studies in STUDIES.items() if data.lower() == studies[0]), None)
    if bundled and arguments.kind == "physics" and gv.device(arguments.gpu or bundled).name == bundled:
        return gv.model_for(bundled)
    return gv.fit(runs, arguments.kind) if arguments.gpu is None else gv.model_for(arguments.gpu, runs)


def _is_a_table(output: str | None) -> bool:
    """Whether it may be an earlier output, under any name. A dataset or a workbook is not text."""
    path = Path(output or "").expanduser()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return b"\0" not in start and path.suffix.lower() not in (".py", ".ipynb", ".journal")


def _write(table: pd.DataFrame, model: Model, arguments: Namespace) -> None:
    from gemmviz.datasets.export import write_csv

    for name in (*_ESTIMATES, "tflops", "sustained_time", "quantising_time"):
        table[name] = table[name].map("{:.5g}".format).astype(float)
    table = table.assign(gpu=model.gpu, source=f"predicted ({model.kind})")
    write_csv(table, arguments.output, arguments.force or _is_a_table(arguments.output))


def _predict(arguments: Namespace) -> None:
    query, others = _query(arguments, ("config", *_PROBLEM))
    model = _model(arguments)
    table = (answer := model.predict(**query)).to_dataframe()[[*query, *_ANSWERS, *_EVIDENCE]]
    _write(_beside(table, others, table.index), model, arguments)
    _remark(answer)


def _remark(answer: xr.Dataset) -> None:
    for words in filter(None, map(answer.attrs.get, ("too_large", "nearby"))):
        print(words, file=sys.stderr)


def _recommend(arguments: Namespace) -> None:
    if arguments.top < 1:
        raise ValueError(f"--top must be at least 1, not {arguments.top}.")
    query, others = _query(arguments, _PROBLEM)
    model = _model(arguments)
    families = arguments.families and [name.strip() for name in arguments.families.split(",")]
    ranking = model.recommend(
        **query, objective=arguments.objective, power_cap=arguments.power_cap, families=families
    )
    table = ranking.isel(rank=slice(arguments.top)).to_dataframe(["shape", "rank"]).reset_index()
    table = table[table.config != ""].assign(rank=table["rank"] + 1)
    shown = table[[*query, "rank", "config", *_ANSWERS, "pareto", *_EVIDENCE]]
    _write(_beside(shown, others, table["shape"]), model, arguments)
    energy = f" and {float(ranking.total_energy):.4g} J" if model.has_power else ""
    total = f"{float(ranking.total_time):.4g} s{energy}"
    print(f"Predicted total with the best configs on the {model.gpu}: {total}.", file=sys.stderr)
    _remark(ranking)


def _beside(table: pd.DataFrame, others: pd.DataFrame, rows: Iterable[int]) -> pd.DataFrame:
    """Puts the input's own columns first. One named like an answer gets a prefix."""
    table = table.copy()
    for place, name in enumerate(others):
        taken = name in table or name in ("gpu", "source")
        table.insert(place, f"input_{name}" if taken else name, others[name].to_numpy()[list(rows)])
    return table


def _evaluate(arguments: Namespace) -> None:
    from tqdm import tqdm

    from gemmviz.cli._evaluation_report import report

    for text in report(gv.load(arguments.data), arguments.kind, arguments.split):
        tqdm.write(text)
