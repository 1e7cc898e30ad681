"""What each stored fit was made from, so that a test can tell when it is stale.

A stamp holds checksums of the fit's data and script, and a summary of what the package then answered with it.
A change of a formula, or of an earlier fit, moves those answers. Renaming or moving code does not.
"""

import ast
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import gemmviz as gv
from gemmviz.checker.profiling import LaunchTrace
from gemmviz.models.cases import QUERY_COLUMNS
from gemmviz.models.model import predict_trace
from gemmviz.models.runs import usable
from gemmviz.models.stored import STUDIES
from gemmviz.resources import bundled
from studies.fits.measured import kernels
from studies.fits.trace_counts import from_source
from studies.passes.architectures import FITTED
from studies.student_kernels import students

STAMPS_FILE = Path(__file__).with_name("stamps.json")
TOLERANCE = 1e-4  # of a mean of logs; other versions of NumPy round differently


def _sample(runs: xr.Dataset) -> xr.Dataset:
    return runs.isel(run=slice(None, None, runs.sizes["run"] // 300))


def _predicted(gpu: str, study: str, of_cublas: bool) -> xr.Dataset:
    runs = usable(gv.load(study))
    runs = _sample(runs.isel(run=((runs.kernel == "cublas") == of_cublas) & (runs.experiment != "reference")))
    return gv.model_for(gpu).predict(**{name: runs[name].values for name in QUERY_COLUMNS})


def _traces() -> list[LaunchTrace]:
    shape, one_of_each_style = (256, 192, 64), {student.style: student for student in students()}.values()
    return [from_source(each, shape) for each in one_of_each_style]


def _counts() -> list[Any]:
    found = [_predicted("H200", study, of_cublas=False) for study in STEPS["family_counts"].studies]
    return [x for each in found for x in (each.instructions, each.shared_wavefronts + each.global_wavefronts)]


def _gpus() -> list[Any]:
    asked = (("H200", "h200-gemm"), ("H200", "h200-bf16x6"), ("H200", "h200"), ("H100", "h100"))
    found = [_predicted(gpu, study, of_cublas) for gpu, study in asked for of_cublas in (False, True)]
    return [each[name] for each in found for name in ("time", "time_high", "power")]


def _traced() -> list[Any]:
    found = [predict_trace(gv.model_for("H200"), trace) for trace in _traces()]
    return [[float(each[name]) for each in found] for name in ("time", "time_high", "power")]


def _compiled() -> list[Any]:
    """Of two kernels, as each takes a second to compile."""
    model, shape, found = gv.model_for("H200"), (512, 384, 256), []
    for each in (kernels()[name] for name in ("c-tiled-16", "c-spills-128x128-8x8-3")):
        found.append(model.predict_kernel(each.kernel, shape, *each.launch(*shape)))
    return [[float(each[name]) for each in found] for name in ("time", "time_high", "power")]


def _library() -> list[Any]:
    found = _predicted("L40S", "h200-sides", of_cublas=True)
    return [found.time, found.time_high, found.power]


def _passes() -> list[Any]:
    found = [gv.token_costs(FITTED["OLMoE 1B-7B"], "H200", tokens=x, context=2048) for x in (1, 2048)]
    return [[each[name].item() for each in found] for name in ("time", "time_high", "energy")]


class Step(NamedTuple):
    studies: tuple[str, ...]
    answers: Callable[[], list[Any]]
    also: tuple[str, ...] = ()  # files of this folder that it uses, besides its own script


# In the order in which they must be made: each may use those before it.
STEPS = {
    "family_counts": Step(("h200", "h200-gemm", "h200-bf16x6"), _counts),
    "trace_counts": Step(
        ("h200", "h200-students"),
        lambda: [[t.profile.instructions for t in _traces()]],
        ("unfitted_launches.csv",),
    ),
    "gpus": Step(sum(STUDIES.values(), ()), _gpus),
    "traced": Step(("h200", "h200-students"), _traced),
    "compiled": Step(("h200", "h200-students", "h200-compiled"), _compiled, ("traced.py",)),
    "scores": Step((), lambda: [*_compiled(), *_traced()]),
    "library": Step(
        ("h200", "h200-layers", "h200-sides", "h100"), _library, ("library_tables.py", "reference.csv")
    ),
    "passes": Step(("h200-passes",), _passes),
}


def _checksum(path: Path) -> str:
    """Of a script, only its numbers and operations count, and not its names or its words."""
    if path.suffix != ".py":
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    parts = [
        repr(node.value) if isinstance(node, ast.Constant) else type(node).__name__
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.operator | ast.cmpop | ast.Call)
        or (isinstance(node, ast.Constant) and not isinstance(node.value, str))
    ]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def stamp(name: str) -> dict[str, Any]:
    step = STEPS[name]
    files = [bundled("data") / f"{study}.nc" for study in step.studies]
    files += [Path(__file__).with_name(file) for file in (f"{name}.py", *step.also)]
    logs = [np.log(np.ravel(values)) for values in step.answers()]
    summary = [round(float(moment(each)), 6) for each in logs for moment in (np.mean, np.std)]
    return {"inputs": {file.name: _checksum(file) for file in files}, "answers": summary}


def stale(name: str) -> list[str]:
    """What has changed since the fit was made."""
    then, now = json.loads(STAMPS_FILE.read_text())[name], stamp(name)
    changed = [file for file, checksum in now["inputs"].items() if then["inputs"].get(file) != checksum]
    same_answers = np.allclose(then["answers"], now["answers"], rtol=0, atol=TOLERANCE)
    return changed if same_answers else [*changed, "the package's answers"]


def record(names: list[str]) -> None:
    stamps = json.loads(STAMPS_FILE.read_text()) | {name: stamp(name) for name in names}
    STAMPS_FILE.write_text(json.dumps(stamps, indent=1) + "\n")
