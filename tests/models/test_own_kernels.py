"""`predict_kernel` and `explain_kernel`, against kernels that were measured and never fitted."""

import numpy as np
import pytest
from models.toy import toy_runs
from numba import cuda, float32

import gemmviz as gv
from gemmviz.kernels.naive import naive
from gemmviz.kernels.tiled import make_tiled
from studies.student_kernels import students_set_aside

CUBE = (2048, 2048, 2048)


@pytest.fixture(scope="module")
def h200():
    return gv.model_for("H200")


@pytest.mark.validation
def test_styles_that_were_set_aside(h200):
    measured = gv.load("h200-students-test").to_dataframe().query("m == 2048").set_index("config").time
    errors, covered = [], []
    for student in students_set_aside():
        found = h200.predict_kernel(
            student.kernel, CUBE, *student.launch(*CUBE), shared_bytes=student.shared_bytes
        )
        errors.append(100 * abs(float(found.time) / measured[student.name] - 1))
        covered.append(found.time_low < measured[student.name] < found.time_high)
    assert len(errors) > 20 and np.median(errors) < 12 and np.mean(errors) < 18 and np.mean(covered) > 0.8


@pytest.mark.parametrize(("gpu", "side"), [("H100", 2048), *(("H200", side) for side in (128, 512, 2048))])
def test_a_traced_rung_takes_its_measured_time(gpu, side):
    model, shape = gv.model_for(gpu), (side, side, side)
    found = model.predict_kernel(make_tiled(16), shape, (side // 16, side // 16), (16, 16))
    assert found.time == pytest.approx(float(model.measured(*shape, "tiled-16").time), rel=0.15)
    assert (
        found.energy == pytest.approx(float(found.power * found.sustained_time)) and found.config == "tiled"
    )


def test_the_explanation_names_the_cause_and_the_line(h200):
    why = h200.explain_kernel(naive, CUBE, (64, 64), (32, 32), versus="coalesced")
    found = h200.predict_kernel(naive, CUBE, (64, 64), (32, 32))
    assert why.base_values + why.values.sum() == pytest.approx(np.log(float(found.time)))
    assert "because of global memory" in why.sentence and why.measured is None
    assert "A[row, i] * B[i, col]" in why.lines.source[0] and why.lines.cause[0] == "global memory"
    assert found.attrs["costliest"] in why.sentence


@cuda.jit
def unguarded(A, B, C):
    col, row = cuda.grid(2)
    total = float32(0)
    for i in range(A.shape[1]):
        total += A[row, i] * B[i, col]
    C[row, col] = total


def test_a_kernel_that_faults_gets_no_time(h200):
    assert h200.predict_kernel(unguarded, CUBE, (128, 128), (16, 16)).time > 0
    with pytest.raises(ValueError, match="but its shape is"):
        h200.predict_kernel(unguarded, (2040, 2048, 2048), (128, 128), (16, 16))


def test_a_bad_question_is_named(h200):
    launch = unguarded, CUBE, (128, 128), (16, 16)
    with pytest.raises(ValueError, match="Only the physics model"):
        gv.fit(toy_runs(16), "linear").predict_kernel(*launch)
    with pytest.raises(ValueError, match="Unknown cache"):
        h200.predict_kernel(*launch, cache="hot")
    with pytest.raises(ValueError, match="config="):
        h200.explain_kernel(*launch, versus={"n": 1024})
