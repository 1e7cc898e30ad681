"""Ranks configs for a shape, or for each of a list of shapes."""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gemmviz.analysis.pareto import pareto_front
from gemmviz.dtypes import DEFAULT_DTYPE
from gemmviz.families import NUMBA_FAMILIES
from gemmviz.models.cases import PROBLEM_COLUMNS, Columns
from gemmviz.models.catalogue import Catalogue

OBJECTIVES = ("time", "energy", "energy-delay")


def check_goal(objective: str, power_cap: object, has_power: bool) -> None:
    if objective not in OBJECTIVES:
        raise ValueError(f"Unknown objective {objective!r}: use one of {', '.join(OBJECTIVES)}.")
    if power_cap is not None and not (isinstance(power_cap, Real) and float(power_cap) > 0):
        raise ValueError(f"power_cap must be a positive number of watts, not {power_cap!r}.")
    if not has_power and (objective != "time" or power_cap is not None):
        raise ValueError(
            "These runs have too few power readings for energy or a power cap: rank by time alone."
        )


def candidates(
    catalogue: Catalogue, problem: tuple[Any, ...], families: str | Iterable[str] | None
) -> tuple[Columns, tuple[int, ...]]:
    """Every measured config of the families on every shape. Configs run along the last axis."""
    m, n, k, dtype, *others = problem
    if any(np.ndim(value) > 1 for value in problem):
        raise ValueError("recommend takes one shape or flat lists of sizes: flatten the arrays.")
    measured = sorted({entry.kernel for entry in catalogue.entries.values()})
    asked = measured if families is None else [families] if isinstance(families, str) else list(families)
    kernels: set[str] = set()
    for name in asked:
        meant = (
            {name}
            if name in measured
            else set(NUMBA_FAMILIES)
            if str(name).lower() == "numba"
            else {str(name).lower()}
        )
        if not meant & set(measured):
            raise ValueError(f"The runs hold no family {name!r}: use some of {', '.join(measured)}.")
        kernels |= meant
    entries = [entry for entry in catalogue.entries.values() if entry.kernel in kernels]
    if not entries:
        raise ValueError(f"families is empty: use some of {', '.join(measured)}.")
    # Unused shared memory is there for experiments, and never helps.
    names = {entry.name for entry in entries}
    entries = [entry for entry in entries if entry.name.rpartition("-unused")[0] not in names]
    usual = min((entry.dtypes[0] for entry in entries), key=lambda name: name != DEFAULT_DTYPE)
    dtype = np.asarray(dtype, object)
    dtype = np.where(pd.isna(dtype), np.array(usual, object), dtype)
    dtypes = {catalogue.dtype(name) for name in dtype.flat}
    entries = [entry for entry in entries if dtypes & set(entry.dtypes)]
    if dtypes and not entries:
        raise ValueError(
            f"The runs hold no {' or '.join(dtypes)} config of {', '.join(asked)}: choose another dtype."
        )
    m, n, k, *others = (
        np.asarray(value)[:, None] if np.ndim(value) else value for value in (m, n, k, dtype, *others)
    )
    return catalogue.cases(m, n, k, [entry.name for entry in entries], *others)


def ranked(
    table: Columns, refusals: np.ndarray, shape: tuple[int, ...], objective: str, power_cap: float | None
) -> xr.Dataset:
    """Sorts each shape's configs. A shape with fewer possible configs than another ends in blanks."""
    table = {name: values.reshape(-1, shape[-1]) for name, values in table.items()}
    refusals = refusals.reshape(-1, shape[-1])
    possible = refusals == ""
    allowed = possible if power_cap is None else possible & (table["power"] <= power_cap)
    for row in np.flatnonzero(~allowed.any(1)):
        sizes = "×".join(f"{table[size][row, 0]:.0f}" for size in "mnk")
        if not possible[row].any():
            raise ValueError(f"No config of these families can run {sizes}. {refusals[row, 0]}")
        least = table["power"][row, possible[row]].min()
        raise ValueError(
            f"No config stays under the power cap of {power_cap:g} W at {sizes}: the least prediction is "
            f"{least:.0f} W, so raise the cap to at least {np.ceil(least):.0f} W."
        )

    score = table["energy"] * table["time"] if objective == "energy-delay" else table[objective]
    table["pareto"] = pareto_front(
        np.where(allowed, table["time"], np.inf), np.where(allowed, table["energy"], np.inf)
    )
    order = np.argsort(np.where(allowed, score, np.inf), axis=1, kind="stable")[:, : allowed.sum(1).max()]
    kept = np.take_along_axis(allowed, order, 1)
    blanks: dict[str, str | float] = {"O": "", "b": False, "f": np.nan}
    ranking = xr.Dataset(
        {
            name: (
                ("shape", "rank"),
                np.where(kept, np.take_along_axis(values, order, 1), blanks[values.dtype.kind]),
            )
            for name, values in table.items()
            if name not in PROBLEM_COLUMNS
        },
        {
            name: (
                "shape",
                table[name][:, 0].astype(np.int64 if name in ("m", "n", "k", "batch") else table[name].dtype),
            )
            for name in PROBLEM_COLUMNS
        },
    )
    # Imported configs can each have their own layout.
    ranking.coords["layout"] = (("shape", "rank"), np.take_along_axis(table["layout"], order, 1))
    if power_cap is not None:
        best = np.where(possible, score, np.inf).min(1)
        loss = (np.take_along_axis(score, order, 1)[:, 0] / best).max()
        ranking.attrs["note"] = (
            f"power_cap leaves out the configs that draw over {power_cap:g} W, which makes the best "
            f"{objective} {loss:.3g} times as large. A real cap would leave out none: it would slow the "
            "clock instead."
        )
        if round(loss, 2) > 1:
            warnings.warn(ranking.attrs["note"], stacklevel=3)
    if len(shape) == 1:
        return ranking.isel(shape=0)
    return ranking.assign({f"total_{name}": ranking[name].values[:, 0].sum() for name in ("time", "energy")})
