"""Times gemmviz.check, and fails if a limit is passed.

Run it alone: python benchmarks/check_speed.py
"""

import os
import statistics
import sys
import time

from gemmviz import check
from gemmviz.kernels.coalesced import coalesced
from gemmviz.kernels.tiled import make_tiled


def passes(kernel, side):
    assert check(kernel, (side,) * 3, (side // 16,) * 2, (16, 16)).ok


def is_refused(kernel, side):
    try:
        passes(kernel, side)
    except ValueError:
        return
    raise AssertionError(f"{side}³ was not refused")


def main():
    tiled, over = make_tiled(16), False
    for name, outcome, kernel, side, limit in (
        ("tiled-16 at 32³", passes, tiled, 32, 0.05),
        ("coalesced at 32³", passes, coalesced, 32, 0.05),
        ("tiled-16 at 64³", passes, tiled, 64, 0.13),
        ("refusing 1024³", is_refused, tiled, 1024, 0.05),
    ):
        times = []
        for _ in range(7):
            start = time.perf_counter()
            outcome(kernel, side)
            times.append(time.perf_counter() - start)
        median = statistics.median(times)
        over |= median >= limit
        verdict = "within" if median < limit else "OVER"
        print(f"{name:<20}{1e3 * median:>9,.1f} ms  {verdict} {1e3 * limit:,.0f} ms")
    print(f"Medians of 7, on {os.cpu_count()} cores with a load average of {os.getloadavg()[0]:.1f}.")
    return over


if __name__ == "__main__":
    sys.exit(main())
