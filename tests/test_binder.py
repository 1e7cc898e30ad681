import json
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from gemmviz.cli.lab import FIRST_NOTEBOOK

ROOT = Path(__file__).parents[1]


def test_every_dependency_is_pinned_to_a_version_that_the_package_accepts():
    lines = (ROOT / "binder" / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for line in (*project["dependencies"], *project["optional-dependencies"]["compile"]):
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate({"sys_platform": "linux"}):
            continue
        assert wanted.name in pins and pins[wanted.name] in wanted.specifier, (
            f"{line} is not pinned: run the command at the top of binder/requirements.txt"
        )


def test_the_workspace_opens_the_first_notebook():
    data = json.loads((ROOT / "binder" / "workspace.json").read_text())["data"]
    front = data["layout-restorer:data"]["main"]["current"]
    assert ROOT / data[front]["data"]["path"] == ROOT / "notebooks" / FIRST_NOTEBOOK
