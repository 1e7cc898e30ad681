"""A user's own kernel as a case, from a trace of its launch."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gemmviz.devices import Device
from gemmviz.families import OWN
from gemmviz.models.busy import SCHEDULERS, l2_bandwidth
from gemmviz.models.cases import Cases, cases_from
from gemmviz.problem import parse_cache

if TYPE_CHECKING:
    from gemmviz.checker.profiling import LaunchTrace

COSTLY_LINES = 5
_GEOMETRY = ("threads", "registers", "shared_bytes", "tile_m", "tile_n")


def traced_case(trace: "LaunchTrace", device: Device, cache: str) -> Cases:
    problem, profile = trace.problem, trace.profile
    if np.ndim(cache):
        raise ValueError("A kernel is predicted for one cache state: call once for each.")
    if profile.shared_bytes[0] > (most := device.architecture.shared_per_block):
        raise ValueError(
            f"{trace.name} needs {profile.shared_bytes[0]:,.0f} bytes of shared memory a block, and "
            f"{device.name} allows {most:,}: use smaller tiles."
        )
    tiles = np.ceil(problem.m / profile.tile_m) * np.ceil(problem.n / profile.tile_n)
    split = np.maximum(np.round(profile.blocks / tiles), 1)
    given = vars(problem) | {"cache": parse_cache(cache), "kernel": OWN.name, "config": trace.name}
    del given["inputs"]
    case = {name: np.array([x], object if isinstance(x, str) else float) for name, x in given.items()}
    case |= {name: getattr(profile, name) for name in _GEOMETRY} | {"profile": np.array([profile], object)}
    case |= {"split_k": split, "tile_k": problem.k / split / max(trace.totals["steps"], 1)}
    case |= {"stages": 1.0 * (profile.barriers > 0), "spill_bytes": np.full(1, trace.totals["spill_bytes"])}
    return cases_from(case | {"registers_estimated": np.array([trace.counted_from == "source"])})


def costly_lines(trace: "LaunchTrace", gpu: Device) -> pd.DataFrame:
    """The lines that keep a unit busy longest, with that unit and its seconds."""
    lines, cycle = trace.lines, 1 / (gpu.sms * gpu.clock)
    busy = pd.DataFrame({"instructions": lines.instructions / SCHEDULERS * cycle})
    busy["shared memory"] = lines.shared_wavefronts * cycle
    busy["global memory"] = np.maximum(lines.global_wavefronts * cycle, lines.l2_bytes / l2_bandwidth(gpu))
    ranked = lines.assign(cause=busy.idxmax(axis=1), busy_time=busy.max(axis=1))
    return ranked.nlargest(COSTLY_LINES, "busy_time").reset_index(drop=True)


def lines_in_words(lines: pd.DataFrame, counted_from: str) -> str:
    first = lines.iloc[0]
    quoted = f": {first.source.strip()}" if first.source.strip() else "."
    return f"By its {counted_from}, line {first.line} costs most, in {first.cause}{quoted}"
