"""Fits a factor to each term of a Transformer's pass, and tests them on the models that are set aside."""

import json

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import gemmviz as gv
from gemmviz.models.tokens import FIT_FILE, product_costs, terms_of, totals_of
from gemmviz.transformer.architecture import read_architecture
from gemmviz.transformer.products import Pass, products_of
from studies.passes.architectures import CONFIGS, FITTED, SET_ASIDE

H200, FIGURES = gv.device("H200"), ["time", "energy"]
STUDIES = {"H200 SXM": "h200-passes", "H100 SXM": "h100-passes"}  # nothing is fitted to the H100's


def passes_of(study: str, models: dict) -> pd.DataFrame:
    rows = gv.load(study).to_dataframe()
    return rows[rows.model.isin(models)].assign(energy=rows.time * rows.power).reset_index(drop=True)


def _terms(name: str, tokens: int, sequences: int, context: int) -> pd.DataFrame:
    model, step = read_architecture(CONFIGS[name]), Pass(tokens, sequences, context, 1)
    return terms_of(model, step, product_costs(products_of(model, step), H200), H200, "bfloat16")


def _errors(factors: np.ndarray, terms: np.ndarray, measured: np.ndarray) -> np.ndarray:
    return np.log(np.transpose(totals_of(terms, factors.reshape(-1, 2), H200.power_limit)) / measured)


def _fitted(terms: np.ndarray, measured: np.ndarray) -> np.ndarray:
    start = np.ones(terms[0].size)
    return least_squares(lambda x: _errors(x, terms, measured).ravel(), start, bounds=(0, np.inf)).x


def store() -> None:
    """The margins cover nine in ten of the passes of a model that was left out."""
    rows = passes_of("h200-passes", FITTED)
    tables = [_terms(*sizes) for sizes in rows[["model", "tokens", "sequences", "context"]].to_numpy()]
    terms, measured, errors = np.array(tables), rows[FIGURES].to_numpy(), np.zeros((len(rows), 2))
    for own in (rows.model.to_numpy() == name for name in FITTED):
        errors[own] = _errors(_fitted(terms[~own], measured[~own]), terms[own], measured[own])
    print("Each fitted model left out, mean errors:", (100 * abs(np.expm1(errors)).mean(0)).round(1))
    factors = pd.DataFrame(_fitted(terms, measured).reshape(-1, 2), tables[0].index, FIGURES).round(3)
    margins = dict(zip(FIGURES, np.quantile(abs(errors), 0.9, axis=0).round(3), strict=True))
    fit = {"factors": factors.to_dict(), "margins": margins, "gpus": [*STUDIES]}
    FIT_FILE.write_text(json.dumps(fit, indent=1) + "\n")


def scores(gpu: str, models: dict = SET_ASIDE) -> pd.DataFrame:
    """In percent. A pass that is not said to fit is an error."""
    rows = passes_of(STUDIES[gpu], models)
    asked = rows[["model", "tokens", "sequences", "context"]].to_numpy()
    found = pd.concat([gv.token_costs(CONFIGS[name], gpu, "bfloat16", *sizes) for name, *sizes in asked])
    found, table = found.reset_index(), {}
    for figure in FIGURES:
        real = rows[figure] / (rows.tokens * rows.sequences)
        errors, covered = (
            abs(found[figure] / real - 1),
            real.between(found[f"{figure}_low"], found[f"{figure}_high"]),
        )
        table[figure] = {"mean": errors.mean(skipna=False), "worst": errors.max(), "covered": covered.mean()}
    return 100 * pd.DataFrame(table)


if __name__ == "__main__":
    store()
    for name in STUDIES:
        print(name, scores(name).round(1), sep="\n")
    print("The fitted models on the H100", scores("H100 SXM", FITTED).round(1), sep="\n")
