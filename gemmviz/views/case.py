"""The one GEMM and config that a picture predicts or explains."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from gemmviz.dtypes import DEFAULT_DTYPE


class Case(TypedDict):
    """The arguments of `Model.predict` and `Model.explain`."""

    config: str
    m: int
    n: int
    k: int
    dtype: NotRequired[str]
    layout: NotRequired[str]
    alpha: NotRequired[float]
    beta: NotRequired[float]
    batch: NotRequired[int]
    cache: NotRequired[str]


def case_of(config: str, shape: Sequence[int], dtype: str = DEFAULT_DTYPE, layout: str = "nn") -> Case:
    m, n, k = map(int, shape)
    return {"config": config, "m": m, "n": n, "k": k, "dtype": dtype, "layout": layout}
