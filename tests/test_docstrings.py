"""Each function that the manual or a notebook shows has its parameters described, and a true example."""

import doctest
import inspect
import re
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import pytest
from sweeps.scripted_meter import ScriptedMeter

import gemmviz as gv
from gemmviz import course, views
from gemmviz.models import Model

ROOT = Path(__file__).parents[1]
NEED_A_GPU = ("gemmviz:gemm", "gemmviz:PowerSampler", "bench:measure_kernel", "availability:require_gpu")


def public_names():
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    shown = "\n".join(file.read_text("utf-8") for file in files)
    names = {f"{module.__name__}:{name}" for module in (gv, views, course) for name in module.__all__}
    names |= {f"gemmviz.models:Model.{name}" for name in vars(Model) if not name.startswith("_")}
    for module, imported in re.findall(r"from (gemmviz\.[\w.]+) import ([\w, ]+)", shown):
        names |= {f"{module}:{name.strip()}" for name in imported.split(",")}
    names |= {
        f"gemmviz.views.{m}:{f}" for m, f in re.findall(r"\b(claims|figures|paper_gpu)\.(\w+)\(", shown)
    }
    names -= {
        "gemmviz.course:Verdict",
        "gemmviz.views:claims",
        "gemmviz.views:figures",
        "gemmviz.views:paper_gpu",
    }
    return sorted(name for name in names if callable(resolve_name(name)))


PUBLIC = public_names()


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    function = resolve_name(name)
    section = inspect.getdoc(function).partition("Parameters\n----------\n")[2].partition("\n\nExamples")[0]
    described = re.findall(r"\w+", " ".join(re.findall(r"^(\S.*)\n    \S", section, re.MULTILINE)))
    assert sorted(described) == sorted(inspect.signature(function).parameters.keys() - {"self"})


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.gpu] * name.endswith(NEED_A_GPU)) for name in PUBLIC]
)
def test_the_example_runs(name, tmp_path, monkeypatch):
    if name.endswith("torch_products"):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gemmviz.sweeps.sweep.gpu_meter", ScriptedMeter())
    monkeypatch.setattr("gemmviz.course.grading._hints_asked", Counter())
    text, report = inspect.getdoc(resolve_name(name)), []
    examples = doctest.DocTestParser().get_doctest(text, {"gv": gv, "__name__": "__main__"}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    assert attempted and not failed, "".join(report)
