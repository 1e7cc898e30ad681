"""Drives real JupyterLab, started by `gemmviz lab`, in a real Chromium."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

from gemmviz.cli.lab import FIRST_NOTEBOOK

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
NO_CHROMIUM = "no Chromium on PATH: get it with `sudo apt-get install chromium`"
PATIENCE_MS = 60_000

IMPORTS = "import gemmviz as gv\nfrom gemmviz import views"
TILED = "__import__('gemmviz.kernels.tiled').kernels.tiled.make_tiled(16)"  # a cell is one expression
# The cell that opens each widget but the dashboard, and a slider of it.
WIDGETS = {
    "launch": ("views.launch()", "Thread"),
    "tiling": ("views.tiling()", "Step"),
    "machine_code": (f"views.machine_code({TILED}, 512, (32, 32), (16, 16))", "Line"),
    "warp": ("views.warp()", "Lane"),
    "banks": ("views.banks()", "Row padding"),
    "compare": ("views.compare(['naive', 'tiled-16', 'cublas'], size=1024)", "m = n = k"),
    "occupancy": ("views.occupancy()", "Registers"),
    "roofline": ("views.roofline()", "Shape"),
    "waves": ("views.waves()", "n"),
    "pareto": ("views.pareto()", "Shape"),
    "power_trace": ("views.power_trace()", "Start (s)"),
    "waterfall": ("views.waterfall()", "m = n = k"),
}


class Lab:
    def __init__(self, page, folder, server):
        self.page, self.folder, self.server = page, folder, server
        self.errors = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.on(
            "console", lambda m: m.type == "error" and self.errors.append(f"{m.text} at {m.location['url']}")
        )

    def command(self, name, **arguments):
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments])

    def run(self, *cells):
        """Runs these cells as a new notebook."""
        name = f"cells-{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)
        return self.open_and_run(name)

    def open_and_run(self, name):
        self.command("docmanager:open", path=name)
        self.wait_for(name)
        return self.run_all()

    def wait_for(self, name):
        """Until this notebook is in front, and its kernel is ready."""
        self.page.wait_for_function(
            """name => {
                const session = window.jupyterapp?.shell.currentWidget?.sessionContext?.session;
                return session?.path === name && session.kernel?.status === "idle";
            }""",
            arg=name,
        )

    def run_all(self):
        """Runs the notebook in front, and gives the locator of its widgets."""
        self.command("notebook:run-all-cells")
        assert self.page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []
        front = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        panels = self.page.locator(f"[id='{front}'] .gv-panel")
        panels.locator(".gv-picture").first.wait_for(state="attached")
        return panels

    def save(self):
        """Saves the notebook in front, and gives its file."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return self.folder / self.page.evaluate("jupyterapp.shell.currentWidget.context.path")

    def reopen(self):
        """Saves the notebook in front, and loads it in a new page."""
        name = self.save().name
        address = urlsplit(self.page.url)._replace(path=f"/lab/tree/{name}", query="reset")
        self.page.goto(address.geturl())
        self.wait_for(name)

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


def slider_handle(panel, label):
    return panel.locator(f".widget-slider:has(> label:text-is('{label}')) .noUi-handle")


def press(panel, control, key):
    """Presses a key on a control, and waits until the picture is another."""
    picture = panel.locator(".gv-picture")
    before = picture.inner_html()
    control.press(key)
    expect(picture).not_to_have_js_property("innerHTML", before, timeout=PATIENCE_MS / 4)


def projector_faults(panel):
    """What keeps a panel, as it stands, from being read whole on a projector. The window is 1280x720."""
    panel.scroll_into_view_if_needed()
    return panel.evaluate(Path(__file__).with_name("projector_faults.js").read_text())


@contextmanager
def open_lab(scratch, width=1400, height=1000, scale=1):
    """JupyterLab at the address that `gemmviz lab` gives, with its files and settings under `scratch`."""
    (scratch / "jupyter_server_config.json").write_text('{"LabApp": {"expose_app_in_browser": true}}')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token, folder = secrets.token_hex(16), scratch / "notebooks"
    environment = os.environ | {
        "PATH": os.defpath,  # as if the virtual environment had never been activated
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(scratch),
        "JUPYTER_DATA_DIR": str(scratch / "data"),
        "JUPYTERLAB_SETTINGS_DIR": str(scratch / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(scratch / "workspaces"),
    }
    command = [sys.executable, "-m", "gemmviz", "lab", folder, "--no-browser", f"--port={port}"]
    log = scratch / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while f"127.0.0.1:{port}/" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
            lab = Lab(page, folder, server)
            page.goto(f"http://127.0.0.1:{port}/?token={token}")
            lab.wait_for(FIRST_NOTEBOOK)
            yield lab
    finally:
        server.terminate()
        server.wait(30)
