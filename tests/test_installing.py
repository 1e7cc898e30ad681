"""The advice on what to install. `.ci/resolve` and `.ci/wheel` do the installing."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from course.cells import code_cells
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import gemmviz as gv
from gemmviz.analysis.roofline import roofline
from gemmviz.cli import main
from gemmviz.gpu import availability, extras
from gemmviz.gpu.extras import Driver

ROOT = Path(__file__).parents[1]
T4, V100 = Driver(13, (7, 5)), Driver(13, (7, 0))


@pytest.mark.parametrize(
    ("driver", "installed", "extra", "why"),
    [
        (T4, {}, "cu13", "nothing here needs"),
        (T4, {"cuda-bindings": "13.0.3", "nvidia-nccl-cu12": "2.27"}, "cu13", "nothing here needs"),
        (T4, {"cuda-bindings": "12.9.7"}, "cu12", "such as cuda-bindings"),
        (T4, {"nvidia-cublas-cu12": "12.8.4.1"}, "cu12", "such as nvidia-cublas-cu12"),
        (T4, {"cupy-cuda12x": "14.0.1"}, "cu12", "such as cupy-cuda12x"),
        (Driver(12, (8, 0)), {}, "cu12", "driver is too old"),
        (V100, {}, "cu12", "dropped compute capability 7.0"),
    ],
)
def test_doctor_and_errors_name_the_extra_that_fits(monkeypatch, capsys, driver, installed, extra, why):
    monkeypatch.setattr(extras, "find_driver", lambda: driver)
    monkeypatch.setattr(extras, "installed_versions", lambda: installed)
    monkeypatch.setattr(availability, "find_spec", lambda module: None)
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(ValueError, match=rf'CuPy.*pip install "\.\[{extra}\]"'):
        gv.gemm(np.ones((4, 4), "float32"), np.ones((4, 4), "float32"))
    assert main(["doctor"]) == 0
    assert re.search(rf"The extra {extra} fits this machine, since .*{why}", capsys.readouterr().out)


def test_what_needs_no_gpu_works_beside_a_broken_cuda_package(tmp_path):
    pytest.importorskip("numba_cuda")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['cuda.core'] = None")
    lesson = "\n".join([code_cells(2)[0], *code_cells(2, "solutions")])
    (tmp_path / "lesson.py").write_text(
        f"{lesson}\nassert course.grade(exercise_2).speed and animation.error is None"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    assert run("-c", "from numba import cuda").returncode == 1
    ran = run(tmp_path / "lesson.py")
    assert ran.returncode == 0 and "see `gemmviz doctor`" in ran.stderr, ran.stderr
    assert ",passed," in run("-m", "gemmviz", "check", tmp_path / "lesson.py").stdout


def test_no_command_has_quotes_that_cmd_exe_keeps():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    for path in [*pages, *ROOT.glob("gemmviz/**/*.py")]:
        assert not re.search(r"pip install [^`\n]*'[^`\n]*\[", path.read_text("utf-8")), path


@pytest.mark.parametrize("extra", ["cu12", "cu13"])
def test_the_extras_bring_the_library_behind_cupys_random_numbers(extra):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    assert any(line.startswith("nvidia-curand") for line in listed)


# The blocks of 128 threads, and those with 40 KiB of shared memory, that an SM holds.
@pytest.mark.parametrize(
    ("capability", "by_threads", "by_shared"),
    [("8.7", 12, 4), ("10.3", 16, 5), ("11.0", 12, 5), ("12.1", 12, 2)],
)
def test_the_capabilities_of_jetsons_and_later_blackwells_work(capability, by_threads, by_shared):
    assert gv.occupancy(capability, 128, 32, 0).blocks_per_sm == by_threads
    assert gv.occupancy(capability, 128, 32, 40 * 1024).blocks_per_sm == by_shared
    gpu = gv.Device("mine", capability, 16, clock=1.3e9, bandwidth=200e9)
    assert gv.model_for(gpu).predict(1024, 1024, 1024, "tiled-16").time > 0


def test_the_rtx_4070_has_a_roofline_in_fp16():
    assert roofline("RTX 4070", 8192, 8192, 8192, "float16").attainable == pytest.approx(58.3e12)


PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", ["cu12", "cu13", "compile"])
def test_an_extra_with_numba_cuda_caps_numba(extra):
    (numba,) = (r for r in map(Requirement, PROJECT["optional-dependencies"][extra]) if r.name == "numba")
    assert "0.68.1" in numba.specifier and "0.69" not in numba.specifier


def test_the_stated_pythons_are_those_that_ci_resolves():
    allowed = [
        f"3.{minor}" for minor in range(8, 30) if f"3.{minor}" in SpecifierSet(PROJECT["requires-python"])
    ]
    assert f"for python in {allowed[0]} {allowed[-1]};" in (ROOT / ".ci" / "resolve").read_text()
    for name in ("README.md", "docs/installing.md", "Makefile"):
        assert f"Python {allowed[0]} to {allowed[-1]}" in (ROOT / name).read_text(), name


def test_a_students_own_kernel_compiles_in_a_lesson_under_a_numpy_with_no_row_stack():
    """A launch compiles in the same way. Every lesson that imports Numba has imported the course before."""
    pytest.importorskip("numba_cuda")
    for path in ROOT.glob("notebooks/**/*.ipynb"):
        before, numba, _ = path.read_text("utf-8").partition('"from numba import cuda')
        assert not numba or re.search(r'"from gemmviz import .*course', before), path
    program = """
import numpy
vars(numpy).pop("row_stack", None)
from gemmviz import course
from numba import cuda, float32

def kernel(C):
    C[cuda.grid(1)] = 1

assert ".entry" in cuda.compile_ptx(kernel, (float32[::1],), cc=(9, 0))[0]
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
