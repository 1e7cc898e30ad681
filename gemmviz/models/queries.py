"""The arguments that name a case, and the case that it is compared with."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from gemmviz.datasets.schema import UNNAMED_CONFIG
from gemmviz.families import has_trait
from gemmviz.models.cases import Columns

Query = dict[str, Any]  # by ARGUMENTS, in their order
ARGUMENTS = ("m", "n", "k", "config", "dtype", "layout", "alpha", "beta", "batch", "cache")


def query_of(*values: object) -> Query:
    return dict(zip(ARGUMENTS, values, strict=True))


def aligned(query: Query) -> tuple[Query, xr.DataArray | None]:
    """The query with its DataArrays broadcast by their dimensions' names, and one of them as the grid."""
    named = {name: value for name, value in query.items() if isinstance(value, xr.DataArray) and value.ndim}
    if not named:
        return query, None
    try:
        arrays = xr.broadcast(*xr.align(*named.values(), join="exact"))
    except ValueError as error:
        raise ValueError(f"The DataArrays for {', '.join(named)} do not broadcast: {error}") from None
    return query | dict(zip(named, arrays, strict=True)), arrays[0]


def rival_query(query: Query, case: Columns, versus: object) -> Query:
    """`versus` is a config, or the arguments that change. A library keeps the case's type."""
    changes = dict(versus) if isinstance(versus, Mapping) else {"config": versus}
    if unknown := changes.keys() - set(ARGUMENTS):
        raise ValueError(
            f"versus cannot change {min(map(str, unknown))!r}: use any of {', '.join(ARGUMENTS)}."
        )
    if has_trait(str(changes.get("config")), lambda family: not family.dtypes):
        query = query | {"dtype": case["dtype"][0]}
    return query | changes


def config_in_words(config: object) -> str:
    return "your kernel" if config == UNNAMED_CONFIG else str(config)


def names_of(case: Columns, rival: Columns) -> tuple[str, str]:
    """Each side's config, with the arguments in which the two differ."""
    differing = [name for name in ARGUMENTS if name != "config" and case[name][0] != rival[name][0]]

    def name(side: Columns) -> str:
        values = ((each, side[each][0]) for each in differing)
        settings = [
            f"{each}={value if isinstance(value, str) else f'{value:.15g}'}" for each, value in values
        ]
        config = config_in_words(side["config"][0])
        return f"{config} at {', '.join(settings)}" if settings else config

    return name(case), name(rival)
