"""The call that read a dataset from a file, so that it can be made again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import xarray as xr

from gemmviz.datasets.files import PathLike

_KEY = "gemmviz_origin"


@dataclass(frozen=True)
class Origin:
    function: Literal["load", "read"]
    source: str  # a full path, or a bundled name
    keywords: dict[str, Any] = field(default_factory=dict)


def full_path(path: PathLike) -> str:
    return str(Path(path).expanduser().absolute())


def with_origin(runs: xr.Dataset, origin: Origin) -> xr.Dataset:
    """It goes where xarray notes a dataset's own file: that is neither saved nor compared."""
    runs.encoding[_KEY] = origin
    return runs


def origin_of(runs: xr.Dataset) -> Origin | None:
    """Filtered and edited runs keep their origin, so it does not prove that they are the file's."""
    return runs.encoding.get(_KEY)
