"""Fits the costs in gemmviz/main_loops.py to the bundled counters, and prints them. Needs no GPU.

python benchmarks/family_counts.py
"""

import numpy as np
from scipy.optimize import nnls

import gemmviz as gv
from gemmviz import main_loops
from gemmviz.models.cases import cases_of, take
from gemmviz.models.counts.staged import counted, main_loops_of
from gemmviz.models.evaluation import is_reserved
from gemmviz.models.launch import is_hidden, on_gpu, with_tiles

COUNTERS = {"instructions": "instructions", "shared": "shared_wavefronts", "global_": "global_wavefronts"}


def main():
    runs = gv.load("h200")
    runs = runs.isel(run=(runs.instructions > 0).values)
    cases = cases_of(runs) | {name: runs[name].values for name in COUNTERS.values()}
    cases = with_tiles(on_gpu(take(cases, ~is_hidden(cases) & ~is_reserved(cases)), gv.device("H200")))
    cases = take(cases, ~cases["teaching"])
    loops, index = main_loops_of(cases)
    for name, loop in vars(main_loops).items():
        if isinstance(loop, main_loops.MainLoop):
            own = take(cases, np.array([each is loop for each in loops])[index])
            print(f"{name}, from {len(own['m'])} rows")
            for field, count in counted(own).items():
                wavefronts = own["shared_wavefronts"] + own["global_wavefronts"]
                scale = own["instructions"] if field == "instructions" else wavefronts
                wanted = (own[COUNTERS[field]] - count.exact) / scale
                # A slight ridge keeps a cost that hardly any row pays from taking a wild value.
                ridge = np.eye(count.times.shape[1]) * (1e-5 if field == "instructions" else 1e-2)
                times = np.vstack([count.times / scale[:, None], ridge])
                costs = nnls(times, np.append(wanted, np.zeros(len(ridge))))[0]
                figures = ", ".join(f"{cost:.3g}" for cost in costs.round(2))
                print(f"    {type(getattr(loop, field)).__name__}({figures}),")


if __name__ == "__main__":
    main()
