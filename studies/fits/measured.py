"""The users' kernels that were measured, in both languages, and their rows."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import gemmviz as gv
from studies.compiled import measured
from studies.cuda_kernels import cuda_students_blind, cuda_students_set_aside
from studies.student_kernels import large_students_set_aside, students, students_blind, students_set_aside


@cache
def kernels() -> dict[str, Any]:
    set_aside = *cuda_students_set_aside(), *large_students_set_aside(), *students_set_aside()
    everyone: list[Any] = [*measured(), *students(), *set_aside, *cuda_students_blind(), *students_blind()]
    return {each.name: each for each in everyone}


def rows_of(*studies: str) -> pd.DataFrame:
    rows = pd.concat([gv.load(study).to_dataframe() for study in studies])
    rows = rows[rows.config.isin(kernels()) & (rows.status == "ok")].sort_values("config", kind="stable")
    language = np.where(rows.config.str.startswith("c-"), "CUDA C", "Numba")
    return rows.assign(language=language, style=language + " " + rows.experiment).reset_index(drop=True)
