"""The claims of arXiv 2411.16954, each beside what a set of runs shows."""

import pandas as pd
import xarray as xr

from gemmviz.models.cases import PROBLEM_COLUMNS, cases_of, distinct, plain_runs
from gemmviz.models.evaluation import scores
from gemmviz.models.paper import paper_recipe

PUBLISHED = "Published (RTX 4070)"
BASELINES = (1, 4, 8, 16, 32)  # tiles that the best one is compared with


def tile_study(runs: xr.Dataset) -> pd.DataFrame:
    """The plain tiled kernel on square nn products, at the sizes that were measured with many tiles."""
    rows = pd.DataFrame(distinct(cases_of(plain_runs(runs))))
    square = (rows.m == rows.n) & (rows.m == rows.k) & rows.layout.isin(["nn", ""]) & ~rows.reads_c
    rows = rows[square & rows.config.str.fullmatch(r"tiled-\d+")]
    if rows.empty:
        raise ValueError("These runs hold no square product by a tiled kernel: sweep with the paper preset.")
    rows = rows.assign(size=rows.m.astype(int), tile=rows.tile_k.astype(int))
    tiles = rows.groupby("size").tile.transform("size")
    return rows[tiles >= tiles.max() / 2].sort_values(["size", "tile"])


def tile_claims(runs: xr.Dataset) -> pd.DataFrame:
    """At the largest size that has every tile."""
    study = tile_study(runs)
    counts = study.groupby("size").tile.size()
    size = counts[counts == counts.max()].index.max()
    tiles = study[study["size"] == size].set_index("tile")
    best = int(tiles.time.idxmin())
    time, power = tiles.time / tiles.time[best], tiles.power[best] / tiles.power - 1
    rivals = [tile for tile in BASELINES if tile in tiles.index and tile != best]
    fastest = study.loc[study.groupby("size").time.idxmin()]
    rows = {
        "The fastest tile": (
            "16×16",
            "; ".join(f"{t}×{t} at {s}³" for s, t in zip(fastest["size"], fastest.tile, strict=True)),
        ),
        "Speed that it gains": (
            "up to 3.2×",
            f"at {size}³, " + "; ".join(f"{time[tile]:,.2f}× over tile {tile}" for tile in rivals),
        ),
        "Its change in power": (
            "-22%",
            f"at {size}³, "
            + "; ".join(
                f"{power[tile]:+.0%} against tile {tile}" for tile in rivals if pd.notna(power[tile])
            ),
        ),
    }
    return pd.DataFrame(rows, [PUBLISHED, f"Measured ({runs.gpu.values[0]})"]).T


def model_claims(runs: xr.Dataset, held_out: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The paper's scores, its recipe's on these runs, and those of tables from `evaluation.held_out`."""
    recipe = paper_recipe(runs)
    columns = {
        PUBLISHED: (0.98, 15.57, 0.78, 5.42),
        "The paper's recipe on these runs": (
            *recipe.loc["time", ["r2", "mean"]],
            *recipe.loc["power", ["r2", "median"]],
        ),
    }
    for title, table in held_out.items():
        columns[title] = tuple(scores(table).loc["all", ["time R²", "time mean", "power R²", "power median"]])
    names = ["Time, R²", "Time, mean error (%)", "Power, R²", "Power, median error (%)"]
    return pd.DataFrame(columns, names).round(2)


def repeats(runs: xr.Dataset) -> str:
    """How many of the runs are different operations."""
    rows = pd.DataFrame(cases_of(plain_runs(runs)))
    operations, shapes = (len(rows.drop_duplicates(by)) for by in ([*PROBLEM_COLUMNS, "config"], list("mnk")))
    return (
        f"The {len(rows):,} runs hold {operations:,} different operations, "
        f"on {shapes:,} shapes. {rows.power.count():,} runs have power."
    )
