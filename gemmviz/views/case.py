"""The one GEMM and config that a picture predicts or explains."""

from typing import NotRequired, TypedDict

from gemmviz.problem import Problem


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


def sizes_of(case: Case) -> dict[str, int]:
    return {"m": case["m"], "n": case["n"], "k": case["k"]}


def shortened(name: str, letters: int) -> str:
    """Two names differ most often at their ends."""
    return name if len(name) <= letters else f"{name[: letters // 2 - 1]}…{name[-(letters // 2) :]}"


def problem_of(case: Case) -> Problem:
    return Problem(case["m"], case["n"], case["k"], case["dtype"], case["layout"], batch=case.get("batch", 1))
