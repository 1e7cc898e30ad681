import numpy as np
import pytest

import gemmviz as gv
from gemmviz.gpu.bench import measure_kernel

pytestmark = pytest.mark.gpu


def test_what_passes_the_checker_is_right_on_the_gpu(tmp_path):
    from kernels.own_kernels import KERNELS, launch

    kernels = {name: (kernel, launch) for name, kernel in KERNELS.items()}
    shapes = [(33, 17, 40), (131, 259, 77), (1, 2**20 + 1, 2)]  # the last is too long for 32-bit arithmetic
    runs = gv.sweep(shapes, None, tmp_path / "runs.nc", kernels=kernels, layouts="nn,tt").to_dataframe()
    assert (runs.status == "ok").all(), runs[runs.status != "ok"][["config", "n", "reason"]].to_string()
    assert len(runs) == 6 * len(KERNELS) and (runs.registers > 0).all()


def test_a_kernel_that_is_wrong_or_does_not_compile_gets_no_time_and_another_launch_is_measured_again(
    tmp_path,
):
    from kernels.own_kernels import always_reads_c, launch

    def refused(A, B, C):
        C[0, 0] = {}

    path, too_few = tmp_path / "runs.nc", lambda m, n, k: (1, (16, 8))
    runs = gv.sweep(64, None, path, kernels={"mine": (always_reads_c, too_few), "refused": (refused, launch)})
    assert runs.sortby("config").status.values.tolist() == ["wrong", "failed"]
    runs = gv.sweep(64, None, path, kernels={"mine": (always_reads_c, launch)})
    assert runs.status.values[runs.config == "mine"].tolist() == ["stale", "ok"]


def test_a_race_takes_the_parameters_in_the_checkers_roles():
    from kernels.own_kernels import launch, result_first

    table = measure_kernel(result_first, (200, 300, 100), *launch(200, 300, 100))
    assert table.note["yours"] == "" and table.time["yours"] > 0


def test_flat_arrays_and_scalars_reach_the_gpu(tmp_path):
    from kernels.own_kernels import flat_with_scalars, launch

    shape = (200, 300, 100)
    table = measure_kernel(flat_with_scalars, shape, *launch(*shape), half=0.5)
    assert table.note["yours"] == "" and table.time["yours"] > 0
    keywords = dict(zip(("grid", "block"), launch(*shape), strict=True))
    kernels = {f"by {h}": (flat_with_scalars, lambda *_, h=h: keywords | {"half": h}) for h in (0.5, 1.0)}
    runs = gv.sweep([shape], None, tmp_path / "runs.nc", kernels=kernels)
    assert runs.sortby("config").status.values.tolist() == ["ok", "wrong"]


@pytest.mark.parametrize("language", ["c", "numba"])
def test_a_compiled_kernel_launches_on_any_arrays_and_is_the_code_that_is_measured(language, tmp_path):
    import cupy as cp

    from gemmviz.checker.launch import parse_launch
    from gemmviz.kernels.tiled import make_tiled
    from studies.cuda_kernels import cuda_students

    tiled = next(each for each in cuda_students() if each.name == "c-tiled-16")
    kernel = tiled.kernel if language == "c" else gv.compile_kernel(make_tiled(16))
    shape = m, n, k = 70, 45, 37
    launch = parse_launch(kernel, shape, *tiled.launch(*shape))
    a, b = (np.random.default_rng(0).random(sides, np.float32) for sides in ((m, k), (k, n)))
    for library in (np, cp):
        c = library.zeros((m, n), np.float32)
        values = {"A": library.asarray(a), "B": library.asarray(b), "C": c, "alpha": 1.0, "beta": 0.0}
        kernel[tiled.launch(*shape)](
            *((values | dict(zip("mnk", shape, strict=True)))[x] for x in launch.roles)
        )
        np.testing.assert_allclose(cp.asnumpy(c), a.astype(float) @ b, rtol=1e-5)
    runs = gv.sweep([shape], None, tmp_path / "runs.nc", kernels={"mine": (kernel, tiled.launch)})
    assert runs.status.item() == "ok" and runs.kernel_hash.item().startswith(launch.binary().kernel_hash)
    assert runs.registers.item() == kernel.registers
    assert measure_kernel(kernel, shape, *tiled.launch(*shape)).note["yours"] == ""


def test_a_compiled_numba_kernel_takes_any_arguments():
    from numba import cuda

    @cuda.jit
    def shifted(x, out, by):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = x[i + by]

    x, out = np.arange(2**21 + 5), np.zeros(2**21 + 5, int)
    gv.compile_kernel(shifted)[-(-x.size // 256), 256](x, out, -2)
    assert (out == np.roll(x, 2)).all()
