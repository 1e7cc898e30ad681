"""The first step of the model: what each family's launches ask of the GPU, by formula."""

from dataclasses import fields

import numpy as np

from gemmviz.analysis.profile import KernelProfile
from gemmviz.models.cases import Columns, take
from gemmviz.models.counts.gemv import gemv_profile
from gemmviz.models.counts.plain import direct_profile, tiled_profile
from gemmviz.models.counts.staged import staged_profile


def profile_of(launch: Columns) -> KernelProfile:
    """For cases from `with_tiles`. Traced kernels bring their own."""
    if "profile" in launch:
        return KernelProfile(*np.hstack([list(vars(profile).values()) for profile in launch["profile"]]))
    plain, shared = launch["teaching"] & (launch["tile_k"] <= 32), launch["stages"] > 0
    counts = {field.name: np.empty(len(plain)) for field in fields(KernelProfile)}
    for rows, count in (
        (~shared, direct_profile),
        (plain & shared, tiled_profile),
        (~plain & shared & ~launch["gemv"], staged_profile),
        (launch["gemv"], gemv_profile),
    ):
        if rows.any():
            for name, values in vars(count(take(launch, rows))).items():
                counts[name][rows] = values
    return KernelProfile(**counts)
