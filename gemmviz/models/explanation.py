"""SHAP values of a whole prediction, for a few groups of features.

A group is one player: all of its inputs come from the explained case, or all from the other one. Every
coalition is evaluated, so the values are exact, and the order of the columns cannot matter.
"""

from typing import TYPE_CHECKING

import numpy as np

from gemmviz.devices import Device
from gemmviz.models import wording
from gemmviz.models.cases import Columns, take
from gemmviz.models.estimator import GROUPS, UNATTRIBUTED, Estimator
from gemmviz.models.launch import is_hidden
from gemmviz.models.wording import TARGETS

if TYPE_CHECKING:
    import shap

BACKGROUND = 24
_DRAWN_FROM = 6000  # runs at most
PLAYERS = (*GROUPS, UNATTRIBUTED)
# The groups that can be told of a kernel which is hidden: against another such, and against a known one.
_KNOWN_OF_BOTH = ("problem size", "tiles and waves", "global memory", "instructions")
_KNOWN_OF_ONE = ("problem size", "tiles and waves")


def check_target(target: str, has_power: bool) -> None:
    if target not in TARGETS:
        raise ValueError(f"Unknown target {target!r}: use one of {', '.join(TARGETS)}.")
    if target != "time" and not has_power:
        raise ValueError(f"These runs have too few power readings to explain {target}: use target='time'.")


def background(estimator: Estimator, cases: Columns) -> Columns:
    """A few runs that stand for all: one from each slice of the times, drawn so as to keep the averages."""
    rng = np.random.default_rng(0)
    cases = take(cases, rng.permutation(len(cases["m"]))[:_DRAWN_FROM])
    logs = estimator.logs(estimator.inputs(cases), estimator.has_power)
    values = np.array([logs[name] for name in ("time", "power") if name in logs])
    slices = np.array_split(np.argsort(values[0], kind="stable"), min(BACKGROUND, len(values[0])))
    draws = np.column_stack([rng.choice(rows, 1000) for rows in slices])
    gaps = np.abs(values[:, draws].mean(2) - values.mean(1, keepdims=True)).sum(0)
    return take(cases, draws[np.argmin(gaps)])


def shapley_values(
    estimator: Estimator, own: Columns, others: Columns, target: str
) -> tuple[np.ndarray, float]:
    """The PLAYERS' values for one case's inputs against the mean over the others', and that mean."""
    import shap

    count = len(next(iter(others.values())))
    player = {name: PLAYERS.index(group) for group, names in estimator.groups.items() for name in names}
    both = {name: np.concatenate([others[name], own[name]]) for name in own}
    differs = np.zeros((1, len(PLAYERS)))
    for name in own:
        differs[0, player[name]] += not np.allclose(others[name], own[name], rtol=1e-12, atol=0)

    def worth(present: np.ndarray) -> np.ndarray:
        rows = np.where(present.T[:, :, None] > 0, count, np.arange(count)).reshape(len(PLAYERS), -1)
        logs = estimator.logs({name: both[name][rows[player[name]]] for name in both}, target != "time")
        found = logs["sustained_time"] + logs["power"] if target == "energy" else logs[target]
        return np.asarray(found.reshape(-1, count).mean(1))

    # A group that is the same on both sides is left out by the explainer, and so gets exactly 0.
    explainer = shap.KernelExplainer(worth, np.zeros_like(differs))
    values = explainer.shap_values(differs[0], nsamples=2 ** len(PLAYERS), l1_reg=False, silent=True)
    return values, float(explainer.expected_value)


def attributed(
    values: np.ndarray, estimator: Estimator, case: Columns, others: Columns
) -> tuple[np.ndarray, float | None]:
    """The six groups' values, and what is left over where a kernel is hidden.

    Between known kernels, what no count accounts for is shared out in proportion to the values.
    """
    groups, rest = values[:-1], values[-1]
    sides = [case, others] if len(others["m"]) == 1 else [case]
    hidden = [UNATTRIBUTED in estimator.groups and bool(is_hidden(side)[0]) for side in sides]
    if not any(hidden) and (groups.any() or not rest):
        return groups + rest * np.abs(groups) / (np.abs(groups).sum() or 1), None
    known = _KNOWN_OF_BOTH if all(hidden) and is_hidden(others).all() else _KNOWN_OF_ONE
    kept = groups * np.isin(GROUPS, known)
    return kept, float(values.sum() - kept.sum())


def explain_cases(
    estimator: Estimator, device: Device | None, cases: Columns, others: Columns, target: str
) -> "shap.Explanation":
    """What is unattributed in a case goes to its base value, so that all cases have the same six columns."""
    import shap

    own, rest, values, bases = estimator.inputs(cases), estimator.inputs(others), [], []
    for row in range(len(cases["m"])):
        found, base = shapley_values(estimator, take(own, [row]), rest, target)
        groups, left = attributed(found, estimator, take(cases, [row]), others)
        values.append(groups)
        bases.append(base + (left or 0))
    return shap.Explanation(
        values=np.array(values),
        base_values=np.array(bases),
        data=wording.group_numbers(wording.figures(cases, estimator.estimate(cases), device)),
        feature_names=list(GROUPS),
        instance_names=list(cases["config"]),
    )


def explain_case(
    estimator: Estimator,
    device: Device | None,
    case: Columns,
    others: Columns,
    of_others: tuple[Columns, Columns],
    names: tuple[str, str],
    target: str,
    measured: tuple[float, float] | None,
) -> "shap.Explanation":
    """`of_others` are their inputs and estimate, and `names` are what the sentence calls the two sides."""
    import shap

    inputs, estimates = zip(estimator.inputs_and_estimate(case), of_others, strict=True)
    players, base = shapley_values(estimator, inputs[0], inputs[1], target)
    values, left = attributed(players, estimator, case, others)
    sides = [
        wording.figures(side, estimate, device)
        for side, estimate in zip((case, others), estimates, strict=True)
        if len(side["m"]) == 1
    ]
    numbers, labels = (
        wording.group_numbers(sides[0])[0],
        wording.group_labels(sides, list(inputs[: len(sides)]), values),
    )
    if left is not None:
        values, numbers, labels = np.append(values, left), np.append(numbers, np.nan), [*labels, "not known"]
    groups = list(PLAYERS[: len(values)])
    found = shap.Explanation(values, base, numbers, np.array(labels, object), feature_names=groups)
    found.measured, found.correction, found.versus = measured, float(players[-1]), names[1]
    by_group = dict(zip(groups, values, strict=True)), dict(zip(groups, labels, strict=True))
    found.sentence = wording.sentence(*names, target, base, *by_group, found.correction, measured)
    return found
