"""JupyterLab's server, set up so that sliders answer quickly and terminals keep the PATH."""

import os

from jupyterlab.labapp import LabApp


def serve(options: list[str]) -> None:
    # Jupyter may otherwise start a login shell, which resets PATH. The user's config files override this.
    terminals = {"shell_command": [os.environ.get("SHELL") or "sh"]} if os.name == "posix" else {}
    server = LabApp.initialize_server(options, terminado_settings=terminals)
    # JupyterLab would redraw its busy marks, and fetch its tab's icon, twice for each move of a slider.
    page = server.web_app.settings.setdefault("page_config_data", {})
    page["untracked_message_types"] = [*page.get("untracked_message_types", ()), "comm_msg"]
    server.start()
