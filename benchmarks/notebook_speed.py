"""Times the first notebook and every widget in real JupyterLab, and fails if a limit is passed.

Run it alone on two cores, with the dev extra and Chromium: python benchmarks/notebook_speed.py
`--picture docs/dashboard.png` also saves the dashboard as the first notebook opens it.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import expect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from views.browser import CHROMIUM, IMPORTS, NO_CHROMIUM, PATIENCE_MS, WIDGETS, open_lab, slider_handle

TO_AND_FRO = ["ArrowRight", "ArrowRight", "ArrowLeft", "ArrowLeft"] * 5
# From a key's press until the browser has painted another picture.
TIME_A_KEY = """(handle, key) => new Promise(resolve => {
    const start = performance.now();
    const painted = () => setTimeout(() => resolve(performance.now() - start));
    new MutationObserver((_, observer) => { observer.disconnect(); requestAnimationFrame(painted); })
        .observe(handle.closest(".gv-panel").querySelector(".gv-picture"), {childList: true});
    handle.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true}));
})"""


def latency(panel, label, keys=TO_AND_FRO):
    handle, times = slider_handle(panel, label), []
    handle.scroll_into_view_if_needed()
    for key in keys:
        time.sleep(0.15)  # ipywidgets holds a move back until the kernel has finished the last
        times.append(handle.evaluate(TIME_A_KEY, key))
    return statistics.median(times)


def peak_megabytes(server):
    """The sum of the server's and the kernels' own peaks, as Linux reports them."""
    processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
    reports = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports) * 1024 / 1e6


def choose(dashboard, fold, label, option, shown):
    menu = dashboard.get_by_label(label, exact=True)
    if not menu.is_visible():
        dashboard.get_by_role("button", name=fold).click()
    menu.select_option(option)
    expect(dashboard.locator(".gv-picture")).to_contain_text(shown, timeout=PATIENCE_MS)


def measure(lab, picture):
    start = time.perf_counter()
    dashboard = lab.run_all().first
    yield "first notebook, all cells", time.perf_counter() - start, 20, "s"
    yield "  peak memory, with the server", peak_megabytes(lab.server), 1000, "MB"
    if picture:
        dashboard.screenshot(path=picture)
    for label in ("Tile", "Unused bytes", "m"):
        yield f"dashboard with SHAP, {label}", latency(dashboard, label), 250, "ms"
    dashboard.get_by_role("button", name="What if").click()
    yield "  SMs, to a new GPU each time", latency(dashboard, "SMs", ["ArrowLeft"] * 7), 250, "ms"
    yield "  Tile, on that GPU", latency(dashboard, "Tile"), 250, "ms"
    dashboard.get_by_role("button", name="Reset").click()
    choose(dashboard, "Compare", "Versus", "the average run", "the average run:")
    yield "  against the average run", latency(dashboard, "Tile"), 250, "ms"
    choose(dashboard, "Setup", "Model", "forest", "SHAP, forest model")
    yield "  with the forest", latency(dashboard, "Tile"), 250, "ms"
    choose(dashboard, "Setup", "GPU", "H100 SXM", re.compile("predicted for .*H100"))
    yield "  peak memory with three models", peak_megabytes(lab.server), 1000, "MB"
    panels = lab.run(IMPORTS, *(cell for cell, _ in WIDGETS.values()))
    for place, (name, (_, label)) in enumerate(WIDGETS.items()):
        yield name, latency(panels.nth(place), label), 250 if name == "waterfall" else 100, "ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path)
    picture, over = parser.parse_args().picture, False
    if CHROMIUM is None:
        return NO_CHROMIUM
    with tempfile.TemporaryDirectory() as scratch, open_lab(Path(scratch), 1280, 720) as lab:
        for name, value, limit, unit in measure(lab, picture):
            over |= value >= limit
            print(f"{name:<36}{value:>7.1f} {unit:<3} {'OVER' if value >= limit else 'within'} {limit:,}")
    return over


if __name__ == "__main__":
    sys.exit(main())
