"""Fits the main loops' costs to the bundled counters, and writes gemmviz/models/counts/costs.json.

The reserved shapes are left out, so that the tests can judge the counts on them.
"""

import json

import numpy as np
import xarray as xr
from scipy.optimize import nnls

import gemmviz as gv
from gemmviz.models.counts.staged import COSTS_FILE, Counted, counted, main_loops_of
from gemmviz.models.evaluation import is_reserved
from gemmviz.models.launch import Launch
from gemmviz.models.records import Columns, members, take
from gemmviz.models.runs import cases_of, measurements_of, usable


def fitted(name: str, count: Counted, counters: Columns) -> dict[str, float]:
    """Least squares of the relative errors. A slight ridge tames a cost that hardly any row pays."""
    wavefronts = counters["shared_wavefronts"] + counters["global_wavefronts"]
    scale, ridge = (counters[name], 1e-5) if name == "instructions" else (wavefronts, 3e-3)
    times = np.vstack([(np.array(list(count.times.values())) / scale).T, ridge * np.eye(len(count.times))])
    wanted = np.append((counters[name] - count.exact) / scale, np.zeros(len(count.times)))
    return dict(zip(count.times, nnls(times, wanted)[0].round(2), strict=True))


def main() -> None:
    runs = usable(xr.concat([gv.load(name) for name in ("h200", "h200-gemm", "h200-bf16x6")], "run"))
    runs = runs.isel(run=(runs.instructions > 0) & ~cases_of(runs).hidden & ~is_reserved(cases_of(runs)))
    launch = Launch(cases_of(runs), gv.device("H200"))
    staged = ~launch.teaching & ~launch.gemv
    launch, counters = launch[staged], take(measurements_of(runs), staged)
    loops, index = main_loops_of(launch)
    costs = {
        loop: {
            name: fitted(name, count, take(counters, rows)) for name, count in counted(launch[rows]).items()
        }
        for loop, rows in sorted(members(np.array([loop.name for loop in loops], object)[index]).items())
    }
    COSTS_FILE.write_text(json.dumps(costs, indent=1) + "\n")


if __name__ == "__main__":
    main()
