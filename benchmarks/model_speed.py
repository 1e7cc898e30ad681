"""Times the default model on the bundled H200 runs, and fails if a limit is passed.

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
    models = []
    cold = seconds(lambda: models.append(gv.fit(gv.load("h200"))))
    model, rng = models[0], np.random.default_rng(0)
    m, n, k = 8 * np.exp2(rng.uniform(1, 11, (3, 100_000))).astype(int)
    configs = rng.choice(model.configs, 100_000)
    model.explain(2048, 2048, 2048, "tiled-8")
    results = [
        ("import, load and fit", cold, 5),
        ("load and fit again", seconds(lambda: gv.fit(gv.load("h200"))), 5),
        ("one prediction", seconds(lambda: model.predict(1000, 2000, 3000, "tiled-16"), 200), 0.01),
        ("100,000 predictions, all configs", seconds(lambda: model.predict(m, n, k, configs), 3), 2),
        ("100,000 predictions, cuBLAS", seconds(lambda: model.predict(m, n, k, "cublas"), 3), 2),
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
    ]
    for name, taken, limit in results:
        verdict = "within" if taken < limit else "OVER"
        print(f"{name:<36}{1e3 * taken:>9,.1f} ms  {verdict} {1e3 * limit:,.0f} ms")
    return any(taken >= limit for _, taken, limit in results)


if __name__ == "__main__":
    sys.exit(main())
