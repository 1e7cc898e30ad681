"""A GPU's predictions for cases that it may not all be able to run, and the words that go with them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from gemmviz.configs import own_config
from gemmviz.devices import Device
from gemmviz.dtypes import DTYPES
from gemmviz.problem import Problem
from gemmviz.views.case import Case

if TYPE_CHECKING:
    from gemmviz.models import Model

Gpu: TypeAlias = "str | Device | Model"
_EVIDENCE = ("basis", "time_tested", "power_tested", "time", "power", "fits_in_memory")
_FIGURES = [
    *(target + end for target in ("time", "power", "energy") for end in ("", "_low", "_high")),
    "sustained_time",
    "occupancy",
    "blocks_per_sm",
]


def model_of(gpu: Gpu) -> "Model":
    from gemmviz.models import Model, model_for  # a widget that shows only measurements does without these

    model = gpu if isinstance(gpu, Model) else model_for(gpu)
    if model.device is None:
        raise ValueError(f"The figures of {model.gpu} are not known: read its runs with gpu=gv.Device(...).")
    return model


def refusal(model: "Model", case: Case) -> str | None:
    """Why the GPU's rules do not allow the case, if they do not."""
    config = own_config(case["config"])
    if config is None or model.device is None or case.get("dtype") not in DTYPES:
        return None
    shape, batch = (case["m"], case["n"], case["k"]), case.get("batch", 1)
    return config.refusal(Problem(*shape, case["dtype"], case["layout"], batch=batch), model.device)


def query_of(cases: Sequence[Case]) -> dict[str, list]:
    return {name: [dict(case)[name] for case in cases] for name in cases[0]}


def predictions(model: "Model", cases: Sequence[Case]) -> pd.DataFrame:
    """A row for each case. One that the GPU cannot run has NaN for its figures, and a `refusal`."""
    refusals = np.array([refusal(model, case) or "" for case in cases], object)
    figures, evidence = np.full((len(cases), len(_FIGURES)), np.nan), np.full(len(cases), "", object)
    batches = [np.flatnonzero(refusals == "")]
    while batches:
        if not len(rows := batches.pop()):
            continue
        try:
            found = model.predict(**query_of([cases[row] for row in rows.tolist()]))
        except ValueError as error:  # it refuses a whole batch for one case
            if len(rows) == 1:
                refusals[rows] = str(error)
            else:
                batches += np.array_split(rows, 2)
        else:
            figures[rows] = np.column_stack([found.variables[name].values for name in _FIGURES])
            evidence[rows] = evidence_of({str(name): each.values for name, each in found.variables.items()})
    return pd.DataFrame(figures, columns=_FIGURES).assign(refusal=refusals, evidence=evidence)


def evidence_of(found: Mapping[str, Any]) -> str:
    """What one prediction rests on, or the least tested of several."""
    from gemmviz.models.evidence import in_words

    columns = {name: np.atleast_1d(found[name]) for name in _EVIDENCE}
    row = np.argmin(4 * columns["fits_in_memory"] + 2 * columns["time_tested"] + columns["power_tested"])
    return in_words({name: values[row] for name, values in columns.items()})


def origin(model: "Model", table: pd.DataFrame) -> str:
    """Of a table from `predictions`, such as "predicted for T4 from its data sheet; power is untested"."""
    return f"predicted for {model.gpu} {max(table.evidence, key=len)}".strip()
