"""What `gemmviz evaluate` prints: each kind of model's errors, and what its recommendations lose."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from gemmviz.families import FAMILIES
from gemmviz.models import KINDS
from gemmviz.models.evaluation import PROBLEM, SPLITS, SplitError, held_out, scores

LEAST_CHOICES = 5  # configs that a problem needs for a recommendation to be scored on it


def _toolkit_of(kernel: str) -> str:
    """The kernels that a recommendation chooses among."""
    family = FAMILIES.get(kernel)
    if family is None or family.is_library:
        return kernel
    return "Numba" if family.in_numba else "CUTLASS"


def recommendation_losses(table: pd.DataFrame) -> pd.DataFrame:
    """How much worse than the measured best, in %, the predicted best is, and the best single config is.

    The single config is chosen with hindsight, one for each dtype, among those that ran on the most problems.
    """
    table = table[table.experiment == "grid"] if (table.experiment == "grid").any() else table
    among = table.kernel.map(_toolkit_of)
    found = {}
    for name, rows in table.groupby(among):
        for target in ("time", "energy"):
            values = [target, f"predicted_{target}"]
            choices = (
                rows.dropna(subset=values).groupby([*PROBLEM, "config"], as_index=False)[values].median()
            )
            choices = choices[choices.groupby(PROBLEM).config.transform("size") >= LEAST_CHOICES]
            if choices.empty:
                continue
            problems = choices.groupby(PROBLEM)
            loss = 100 * (choices[target] / problems[target].transform("min") - 1)
            single = loss.groupby([choices.dtype, choices.config]).agg(["size", "mean"])
            single = single.sort_values(["size", "mean"], ascending=[False, True]).groupby("dtype").head(1)
            found[f"{name}, {target}"] = {
                "problems": problems.ngroups,
                "recommended": loss[problems[values[1]].idxmin()].mean(),
                "one config": np.average(single["mean"], weights=single["size"]),
            }
    return pd.DataFrame(found).T


def report(runs: xr.Dataset, kinds: Sequence[str] = (), splits: Sequence[str] = ()) -> Iterator[str]:
    """The tables as text, each as soon as it is ready. With no kinds or no splits, it takes them all."""
    jobs = [(split, kind) for split in splits or SPLITS for kind in kinds or KINDS]
    for split, kind in tqdm(jobs, "Evaluating", leave=False, disable=None, unit="table"):
        try:
            table = held_out(runs, kind, split)
        except SplitError as error:
            yield f"{SPLITS[split]}, {kind} model: {error}\n"
            continue
        yield f"{SPLITS[split]}, {kind} model of {runs.gpu.values[0]}; errors in %\n{_text(scores(table))}\n"
        if split == "shapes" and not (losses := recommendation_losses(table)).empty:
            yield f"Mean loss against the measured best config, {kind} model, in %\n{_text(losses)}\n"


def _text(table: pd.DataFrame) -> str:
    places = {name: 0 if name in ("runs", "problems") else 3 if "R²" in name else 1 for name in table.columns}
    return table.to_string(
        na_rep="-", formatters={name: f"{{:,.{count}f}}".format for name, count in places.items()}
    )
