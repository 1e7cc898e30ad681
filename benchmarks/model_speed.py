"""Times the default models, and fails if a limit is passed.

Run it alone on two cores: python benchmarks/model_speed.py
"""

import sys
import time

import numpy as np

import gemmviz as gv


def seconds(call, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def main():
    importing = seconds(lambda: gv.model_for)
    first_sheet = seconds(lambda: gv.model_for("RTX 4070").predict(1000, 2000, 3000, ["tiled-16", "cublas"]))
    next_sheet = seconds(lambda: gv.model_for("T4").predict(1000, 2000, 3000, ["tiled-16", "cublas"]))
    fitting = seconds(lambda: gv.model_for("H200").predict(1000, 2000, 3000, "tiled-16"))
    model, rng = gv.model_for("H200"), np.random.default_rng(0)
    every_family = seconds(lambda: model.explain_all(count=1))
    from gemmviz.kernels.tiled import make_tiled  # only now, since it imports much of the same

    m, n, k = 8 * np.exp2(rng.uniform(1, 11, (3, 100_000))).astype(int)
    configs, tiled = rng.choice(model.configs, 100_000), make_tiled(16)  # which is lesson 2's solution
    results = [
        ("import xarray and the models", importing, 5),
        ("a GPU with no runs, and predict once", first_sheet, 1),
        ("another such GPU", next_sheet, 1),
        ("load, fit and predict once", fitting, 5),
        ("grow the other families' trees", every_family, 5),
        ("one prediction", seconds(lambda: model.predict(1000, 2000, 3000, "tiled-16"), 200), 0.01),
        ("one prediction of cuBLAS", seconds(lambda: model.predict(1000, 2000, 3000, "cublas"), 200), 0.01),
        ("100,000 predictions, all configs", seconds(lambda: model.predict(m, n, k, configs), 3), 2),
        (
            "one explanation, against a config",
            seconds(lambda: model.explain(999, 999, 999, "tiled-8", "tiled-32"), 30),
            0.1,
        ),
        (
            "one of energy, against the average",
            seconds(lambda: model.explain(999, 999, 999, "mma", target="energy"), 30),
            0.1,
        ),
        (
            "predict_kernel, tiles of 16 at 2048³",
            seconds(lambda: model.predict_kernel(tiled, (2048, 2048, 2048), (128, 128), (16, 16)), 3),
            3,
        ),
    ]
    for name, taken, limit in results:
        verdict = "within" if taken < limit else "OVER"
        print(f"{name:<38}{1e3 * taken:>9,.1f} ms  {verdict} {1e3 * limit:,.0f} ms")
    return any(taken >= limit for _, taken, limit in results)


if __name__ == "__main__":
    sys.exit(main())
