"""`model_for` on GPUs that have no runs, or only a few."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from models.gpus import EACH_GPU

import gemmviz as gv
from gemmviz.analysis.roofline import roofline
from gemmviz.devices import DEVICES
from gemmviz.dtypes import DTYPES
from gemmviz.models.evidence import in_words
from gemmviz.models.queries import query_of
from studies.notebook_kernels import CONTESTS, numba_in

CUBE = (2048, 2048, 2048)
H100_TWIN = replace(gv.device("H100"), name="an H100 with no runs")


def errors(model, runs):
    rows = runs.to_dataframe().query("status == 'ok' and inputs == 'random' and experiment != 'reference'")
    found = model.predict(*(rows[name].to_numpy() for name in "m n k config dtype layout alpha beta".split()))
    return pd.DataFrame({name: np.abs(found[name].values / rows[name] - 1) for name in ("time", "power")})


@pytest.mark.parametrize("name", EACH_GPU)
def test_no_prediction_or_interval_beats_the_roofline_for_its_cache_state(name):
    model, gpu, rng = gv.model_for(name), DEVICES[name], np.random.default_rng(len(name))
    m, n, k = 16 * np.exp2(rng.uniform(0, 10, (3, 40))).astype(int)
    m[:8] = 1
    ours = [config for config in ("naive", "tiled-16", "register", "pipelined", "mma") if gpu.cc >= (8, 0)]
    kernels = [("cublas", dtype.name) for dtype in DTYPES.values() if gpu.cc >= dtype.capability]
    kernels += [(config, "float16" if config == "mma" else "float32") for config in ours or ["tiled-16"]]
    for config, dtype in kernels if gpu.fp16_flops > 0 else [("cublas", "float32"), ("tiled-16", "float32")]:
        beta = rng.integers(2, size=40)
        roof, peak = roofline(gpu, m, n, k, dtype, beta), gpu.peak_flops(dtype)
        cold, warm = (
            model.predict(m, n, k, config, dtype, "nt", beta=beta, cache=c) for c in ("cold", "warm")
        )
        slack = 1 if cold.basis[0] == "data sheet" else 0.99  # a board states its own figures
        past_the_l2 = (2 * m * n * k / roofline(gpu, m, n, k, dtype).intensity - gpu.l2_bytes) / gpu.bandwidth
        assert (cold.time_low >= 0.999999 * slack * roof.time).all(), (config, dtype)
        assert (warm.time_low >= 0.999999 * slack * np.maximum(2 * m * n * k / peak, past_the_l2)).all()
        for found in (cold, warm):
            assert ((found.time_low <= found.time) & (found.time < found.time_high)).all()
            assert ((0 < found.power) & (found.power <= 1.03 * gpu.power_limit) & (found.energy > 0)).all()


def test_each_answer_says_what_it_rests_on_and_what_was_tested():
    expected = {
        ("H200", "tiled-16", None): "from its runs",
        ("H100", "cublas", "float16"): "from its runs",
        ("H100", "cublas", "bfloat16"): "from its runs",
        ("H100", "cublas", "tfloat32"): "from its data sheet; power is untested",
        ("RTX 4070", "cublas", "bfloat16"): "from its data sheet; power is untested",
        ("RTX 4070", "tiled-16", None): "from its data sheet; power is untested",
        ("RTX 4070", "register", None): "from its data sheet; time and power are untested",
        ("T4", "tiled-16", None): "from its data sheet; power is untested",
        ("B200", "tiled-16", None): "from its data sheet; time and power are untested",
    }
    assert {case: in_words(gv.model_for(case[0]).predict(*CUBE, *case[1:])) for case in expected} == expected
    cold = gv.model_for("H200").predict(*CUBE, ["tiled-16", "wgmma"], cache="cold")
    assert cold.time_tested.values.tolist() == [False, True]  # only the fast rungs have cold runs
    assert "time and power are untested" in in_words(cold.isel(case=0))
    mixed = gv.model_for("H100").predict(*CUBE, "cublas", ["float16", "tfloat32", "float32"])
    assert mixed.basis.values.tolist() == ["runs", "data sheet", "runs"]


def test_fp8_from_a_data_sheet_and_its_quantising_add_up_to_what_others_measured(shared_data):
    runs = gv.read(next((shared_data / "aiconfigurator").glob("b200*fp8*"))).isel(run=slice(0, None, 60))
    found = gv.model_for("B200").predict(
        runs.m.values, runs.n.values, runs.k.values, "cublas", "fp8", cache="cold"
    )
    alone, whole = (
        abs(time.values / runs.time.values - 1) for time in (found.time, found.time + found.quantising_time)
    )
    assert whole.mean() < 0.13 < 0.3 < alone.mean()


def test_intervals_widen_as_the_evidence_thins():
    def width(gpu):
        found = gv.model_for(gpu).predict(*CUBE, "tiled-16")
        return float(found.time_high / found.time)

    widths = list(
        map(width, ["H200", gv.device("H200", sms=72), "RTX 3090", gv.Device("mine", "8.6", sms=82)])
    )
    assert widths == sorted(set(widths))


def test_a_device_with_only_its_sms_borrows_figures_and_says_which():
    found = gv.model_for(gv.Device("mine", "8.6", sms=68)).predict(*CUBE, "cublas", "bfloat16")
    listed = gv.model_for("RTX 3080").predict(*CUBE, "cublas", "bfloat16")
    assert "bandwidth" in found.guessed and "fp8" not in found.guessed and "guessed" not in listed.attrs
    assert found.time_low < listed.time < found.time_high
    future = gv.Device("next", "13.0", sms=200, limits=DEVICES["B200"].architecture)
    assert gv.model_for(future).predict(*CUBE, ["cublas", "tiled-16"]).energy.min() > 0


@pytest.mark.parametrize(
    ("gpu", "config", "dtype", "words"),
    [
        ("T4", "cublas", "bfloat16", "bfloat16 needs compute capability 8.0 or newer, and T4 is 7.5"),
        ("A100 SXM 80GB", "cublas", "fp8", "needs compute capability 8.9"),
        ("RTX 4090", "wgmma", None, "needs a Hopper GPU"),
        ("V100 PCIe 32GB", "pipelined", None, "needs compute capability 8.0"),
        ("RTX 4070", "tiled-16-unused200000", None, "RTX 4070 allows 101,376"),
        (gv.device("H200", shared_per_sm=32768), "tiled-16-unused34000", None, "allows 31,744"),
    ],
)
def test_what_the_gpu_lacks_is_refused_and_never_recommended(gpu, config, dtype, words):
    model = gv.model_for(gpu)
    with pytest.raises(ValueError, match=words):
        model.predict(*CUBE, config, dtype)
    if dtype is None:
        assert not [name for name in model.configs if name.startswith(config)]
    assert model.predict(*CUBE, model.recommend(*CUBE).config.values).time.min() > 0


def test_explanations_add_up_and_name_the_known_cause():
    model = gv.model_for("RTX 4070")
    for versus, target in ((None, "time"), ("tiled-16", "energy"), ("tiled-16", "time")):
        why = model.explain(*CUBE, "tiled-16-unused52000", versus, target)
        predicted = model.predict(*CUBE, "tiled-16-unused52000")[target]
        assert np.exp(why.base_values + why.values.sum()) == pytest.approx(float(predicted))
    assert "(from its data sheet)" in why.sentence and "because of occupancy" in why.sentence
    assert why.measured is None and np.isnan(model.measured(*CUBE, "tiled-16").time)
    assert model.explain_all(count=3).values.shape == (3, 6) and model.runs.sizes["run"] == 0


@pytest.mark.parametrize("gpu", ["T4", "RTX 4070", "B200"])
def test_a_users_tiled_kernel_is_predicted_like_our_own(gpu):
    model, kernel = gv.model_for(gpu), CONTESTS["2"].solution
    launch = numba_in(kernel), CUBE, kernel.grid(CUBE), kernel.block
    ratio = model.predict_kernel(*launch).time / model.predict(*CUBE, "tiled-16").time
    assert 0.8 < ratio < 1.25 and "global memory" in model.explain_kernel(*launch, versus="naive").sentence


@pytest.mark.parametrize("gpu", ["H200", "H100", "RTX 4070"])
def test_a_cold_cache_widens_the_interval_of_a_users_kernel(gpu):
    model, kernel = gv.model_for(gpu), CONTESTS["2"].solution
    launch = numba_in(kernel), CUBE, kernel.grid(CUBE), kernel.block
    warm, cold = (model.predict_kernel(*launch, cache=cache) for cache in ("warm", "cold"))
    assert cold.time_high / cold.time > 1.01 * warm.time_high / warm.time


@pytest.mark.parametrize("gpu", ["T4", "V100 PCIe 32GB", "RTX 3060", "RTX 5090"])
def test_every_config_on_offer_can_be_explained(gpu):
    model = gv.model_for(gpu)
    assert np.isfinite(model.explain_all(count=2).values).all()
    found = model.estimator.estimate(
        model.catalogue.cases(query_of(*CUBE, model.configs, None, None, 1, 0, 1, "warm"))[0], True
    )
    assert all(np.isfinite(found[name]).all() for names in model.estimator.groups.values() for name in names)


def test_each_figure_of_the_data_sheet_has_its_effect():
    def ratio(target, case, **changes):
        changed, same = (gv.model_for(gv.device("H200", **c)) for c in (changes, {"name": "twin"}))
        return float(changed.predict(*case, cache="cold")[target] / same.predict(*case, cache="cold")[target])

    large, skinny = (4096, 4096, 4096, "pipelined"), (1, 16384, 16384, "cublas")
    assert ratio("time", large, sms=66) == pytest.approx(2, rel=0.1)
    assert ratio("time", large, bandwidth=2.4e12) < 1.1 < 1.6 < ratio("time", skinny, bandwidth=2.4e12)
    assert ratio("time", (*CUBE, "tiled-16-unused34000"), shared_per_sm=65536) > 2
    assert ratio("time", (64, 64, 64, "tiled-16"), power_limit=350.0) < 1.03
    assert 1.25 < ratio("sustained_time", large, power_limit=350.0) < 2.2
    assert ratio("power", large, power_limit=350.0) < 0.6


@pytest.mark.parametrize("gpu", ["T4", "L4", "L40S", "RTX 4070", "A100 SXM 80GB"])
def test_a_power_limit_holds_our_fastest_kernel_back_as_it_does_cublas(gpu):
    ours, library = gv.model_for(gpu).predict(4096, 4096, 4096, ["register", "cublas"]).time
    assert 0.75 < ours / library < 1.5


@pytest.mark.parametrize("sms", [32, 72, 104])
def test_our_kernels_on_fewer_sms(sms):
    """These runs are in the stored fit. `make validate` has a test that leaves them out."""
    runs = gv.load("h200-sms")
    runs = runs.isel(run=(runs.sm_partition == sms) & (runs.kernel != "cublas"))
    assert errors(gv.model_for(gv.device("H200", sms=sms)), runs).time.mean() < 0.08


def test_the_papers_tiles_on_the_rtx_4070(shared_data):
    table = pd.read_csv(shared_data / "gpperf" / "execution_times_all.csv")
    table = table.query("M == N == K and M >= 8192 and `Tile Size` >= 4")
    configs = [f"tiled-{tile}" for tile in table["Tile Size"]]
    found = gv.model_for("RTX 4070").predict(table.M, table.N, table.K, configs).to_pandas()
    assert len(found) == 8 and np.median(np.abs(1e3 * found.time / table["Execution Time"].values - 1)) < 0.3
    assert set(found.config[found.groupby("m").time.idxmin()]) == {"tiled-16"}


class TestCalibration:
    @pytest.fixture(scope="class")
    @classmethod
    def split(cls):
        """The H100's runs, as a slower board that draws less would give them."""
        runs = gv.load("h100")
        runs = runs.isel(run=runs.status == "ok").assign(
            gpu=("run", [H100_TWIN.name] * (runs.status == "ok").sum().item())
        )
        runs = runs.assign(time=1.6 * runs.time, power_time=1.6 * runs.power_time, power=0.6 * runs.power)
        shapes = (runs.m + 3 * runs.n + 7 * runs.k).values // 8 % 4 == 0
        few = np.random.default_rng(0).permutation(
            np.flatnonzero(shapes & ((runs.power > 0) & (runs.inputs == "random")).values)
        )[:40]
        return runs.isel(run=few), runs.isel(run=np.flatnonzero(~shapes))

    def test_a_few_runs_correct_time_and_power_on_other_shapes(self, split):
        few, rest = split
        before, after = (errors(gv.model_for(H100_TWIN, runs), rest).median() for runs in (None, few))
        assert after.time < 0.1 < 0.3 < before.time and after.power < 0.12 < before.power

    def test_the_answer_says_so_and_the_runs_are_kept(self, split):
        model = pickle.loads(pickle.dumps(gv.model_for(H100_TWIN, split[0])))
        row = model.runs.isel(run=0)
        assert model.runs.sizes["run"] > 35
        case = [row[name].item() for name in "m n k config dtype layout alpha beta".split()]
        assert in_words(model.predict(*case)) == "calibrated by your runs"
        assert model.measured(*case).time.item() == pytest.approx(
            row.time.item(), rel=0.02
        ) and f"{model.runs.sizes['run']} runs" in repr(model)

    def test_one_run_is_enough_and_moves_a_bundled_gpu_too(self):
        runs = gv.load("h200")
        one = runs.isel(run=[int(np.argmax(((runs.config == "tiled-16") & (runs.m == 2048)).values))])
        slower = gv.model_for("H200", one.assign(time=1.2 * one.time))
        case = one.m.item(), one.n.item(), one.k.item(), "tiled-16"
        assert 1.005 < slower.predict(*case).time / gv.model_for("H200").predict(*case).time < 1.25

    def test_a_typed_table_corrects_cublas_and_another_kernel_in_it_is_fitted(self, tmp_path):
        sizes, model = np.array([1024, 2048, 3072, 4096]), gv.model_for("RTX 3070")
        times = 1.5e3 * model.predict(sizes, sizes, sizes, "cublas").time.values
        rows = [f"{size},{size},{size},cublas,{time}" for size, time in zip(sizes, times, strict=True)]
        (tmp_path / "mine.csv").write_text("\n".join(["m,n,k,kernel,time_ms", *rows, "64,64,64,mine,1"]))
        mine = gv.model_for("RTX 3070", gv.read(tmp_path / "mine.csv", gpu="RTX 3070"))
        after, before = (each.predict(2560, 2560, 2560, "cublas").time.item() for each in (mine, model))
        assert after / before == pytest.approx(1.5, rel=0.1)
        assert mine.predict(64, 64, 64, "mine").time == pytest.approx(1e-3, rel=0.2)

    def test_runs_that_cannot_correct_it_are_refused(self):
        runs = gv.load("h100").isel(run=slice(50))
        foreign = runs.assign(
            config=xr.full_like(runs.config, "mine"), kernel=xr.full_like(runs.kernel, "mine")
        )
        for gpu, given, words in (
            ("L4", runs, "H100 80GB HBM3, and the model is of L4"),
            (H100_TWIN, xr.concat([runs, gv.load("h200").isel(run=slice(9))], "run"), "H100.*H200"),
            (H100_TWIN, foreign.isel(run=slice(7)), "Others need 8 runs"),
            (H100_TWIN, runs.isel(run=[]), "No run here"),
            (H100_TWIN, "mine.nc", "gemmviz.load"),
            (replace(DEVICES["T4"], name="mine"), gv.load("h100"), "capability 9.0"),
        ):
            with pytest.raises(ValueError, match=words):
                gv.model_for(gpu, given)


def test_a_data_sheet_needs_neither_scikit_learn_nor_numba():
    code = "import sys, gemmviz as gv; gv.model_for('L4').predict(64, 64, 64, ['cublas', 'naive'])\n"
    code += "assert not {'sklearn', 'numba', 'shap'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
