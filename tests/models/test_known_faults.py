"""Questions that once had a wrong answer, or two answers."""

import numpy as np
import pandas as pd
import pytest
from models.test_properties import scripted_runs

import gemmviz as gv
from gemmviz.cli import main
from gemmviz.devices import DEVICES
from gemmviz.families import KERNEL_DTYPES
from gemmviz.matmul.choice import candidates, choose_config, rounded_rows
from gemmviz.models.evaluation import compared
from gemmviz.models.evidence import in_words
from gemmviz.problem import Problem

CUBE, LARGE = (2048, 2048, 2048), (8192, 8192, 8192)


@pytest.fixture(scope="module")
def h200():
    return gv.model_for("H200")


def test_one_watt_less_changes_nothing_much(h200):
    case = ([16, 4096], 4096, 4096, "cublas", [["fp8"], ["bf16"], ["fp32"]], "nt")
    changed = gv.model_for(gv.device("H200", power_limit=699)).predict(*case)
    np.testing.assert_allclose(changed.time, h200.predict(*case).time, rtol=0.01)
    assert (changed.basis == "runs").all()


def test_fp8_is_the_product_alone_on_every_gpu(h200):
    older, newer = (each.predict(16, 4096, 4096, "cublas", "fp8") for each in (h200, gv.model_for("B200")))
    assert older.time < 8e-6 and 0.5 < newer.time / older.time < 1.2
    assert 5e-6 < older.quantising_time < 2e-5 and 5e-6 < newer.quantising_time < 2e-5
    assert h200.predict(*CUBE, "cublas", "bf16").quantising_time == 0


def test_a_what_if_applies_on_top_of_ones_own_runs():
    runs, case = scripted_runs("RTX 4070", 24), (4096, 4096, 4096, "cublas")
    usual, slow, capped = (
        gv.model_for(gv.device("RTX 4070", **changes), runs).predict(*case)
        for changes in ({}, {"clock": 1.2e9}, {"power_limit": 150})
    )
    assert 1.8 < slow.time / usual.time < 2.1 and capped.power <= 150 < usual.power
    assert slow.basis == "calibrated" and usual.time_tested and not slow.time_tested


def test_runs_that_were_measured_on_a_changed_gpu_are_not_changed_twice():
    slow = gv.device("RTX 4070", clock=1.2e9)
    found = gv.model_for(slow, scripted_runs(slow, 24)).predict(*CUBE, "cublas")
    assert found.time / gv.model_for(slow).predict(*CUBE, "cublas").time == pytest.approx(1.3, rel=0.12)


@pytest.mark.parametrize(("gpu", "published"), [("L4", 54e12), ("RTX 4090", 155e12)])
def test_the_power_limit_counts_once(gpu, published):
    found = gv.model_for(gpu).predict(*LARGE, "cublas", "float16")
    assert 2 * np.prod(LARGE) / found.sustained_time == pytest.approx(published, rel=0.15)


@pytest.mark.parametrize("gpu", ["A40", "RTX A6000", "RTX 3090"])
def test_a_long_launch_is_nearly_as_slow_in_a_burst_as_sustained(gpu):
    found = gv.model_for(gpu).predict(*LARGE, "cublas", "float16")
    assert 1 <= found.sustained_time / found.time < 1.2


def test_a_limit_that_the_tiled_kernel_does_not_reach_leaves_it_alone():
    usual, capped = (
        gv.model_for(gv.device("RTX 4070", power_limit=x)).predict(*CUBE, "tiled-16") for x in (200, 150)
    )
    assert capped.time == usual.time and abs(capped.energy / usual.energy - 1) < 0.01
    just_above = gv.model_for(gv.device("RTX 4070", power_limit=usual.power.item() + 1))
    assert just_above.predict(*CUBE, "tiled-16").energy == usual.energy


def test_a_lower_clock_or_cap_can_save_energy_and_is_marked_untested(h200):
    usual = h200.predict(*LARGE, "cublas")
    for changes in ({"clock": 1.5e9}, {"power_limit": 450}):
        found = gv.model_for(gv.device("H200", **changes)).predict(*LARGE, "cublas")
        assert found.energy < 0.95 * usual.energy and found.sustained_time > 1.1 * usual.sustained_time
        assert "time and power are untested" in in_words(found)
    with pytest.raises(ValueError, match="idles at about 12. W"):
        gv.model_for(gv.device("H200", power_limit=100))


@pytest.mark.parametrize(
    ("figure", "value", "unit"),
    [("clock", 2475, "hertz"), ("clock", 2.475, "hertz"), ("bandwidth", 504, "bytes a second"),
     ("fp16_flops", 58.3, "FLOP/s"), ("l2_bytes", 36, "bytes"), ("memory", 12, "bytes")],
)  # fmt: skip
def test_a_figure_in_another_unit_is_refused(figure, value, unit):
    with pytest.raises(ValueError, match=f"{figure} is in {unit}"):
        gv.device("RTX 4070", **{figure: value})


def test_the_h100s_two_16_bit_types_are_alike_and_its_two_names_are_equal(capsys):
    half, brain = (
        gv.model_for("H100").predict(8, 4096, 4096, "cublas", ["fp16", "bf16"], cache="cold").time.values
    )
    assert half == pytest.approx(brain, rel=0.02) and half > 2 * 4096**2 / DEVICES["H100 SXM"].bandwidth
    printed = []
    for route in (["h100"], ["--gpu", "H100"], ["h100", "--gpu", "H100"]):
        main(["predict", *route, "--shapes", "4096", "--config", "cublas", "--dtype", "bf16"])
        printed.append(capsys.readouterr().out)
    assert len(set(printed)) == 1 and "cublas" in printed[0]


def test_the_bound_is_the_busiest_unit_or_waiting(h200):
    assert h200.predict(*CUBE, ["tiled-16-unused100000", "wgmma"]).bound.values.tolist() == [
        "waiting",
        "compute",
    ]
    found = h200.predict([[64], [512], [4096]], 2048, 2048, list(h200.configs[::5]))
    pipe = found.shared_busy + found.global_busy
    units = np.fmax.reduce([found.issue_busy, found.tensor_busy, pipe, found.l2_busy, found.dram_busy])
    bound = found.bound.values
    assert (units[bound == "waiting"] < 0.6).all()
    assert (pipe.values == units)[bound == "shared memory"].all()
    assert (np.fmax.reduce([pipe, found.l2_busy, found.dram_busy]) >= 0.3)[bound == "memory"].all()


def test_an_explanation_names_the_limit_waiting_and_alignment(h200):
    held = gv.model_for("T4").explain(4096, 4096, 4096, "cublas")
    assert "The power limit of 70 W lowers the clock" in held.sentence and "power limit" in held.feature_names
    assert "time waiting" in h200.explain(*CUBE, "tiled-16-unused100000", "tiled-16").sentence
    odd = h200.explain(4096, 10922, 4096, "cublas", dtype="bf16")
    assert "alignment" in odd.sentence and "n from 10,922 to 10,944" in odd.sentence
    assert h200.explain(*CUBE, "tiled-16").remarks == []


def test_a_recommendation_names_a_nearby_size_that_is_faster(h200):
    found = h200.recommend(8192, [50257, 50304], 768, dtype="float16")
    assert found.nearby_n.values.tolist() == [50304, 50304] and "n from 50,257 to 50,304" in found.nearby
    np.testing.assert_allclose(found.nearby_time, found.time.values[1, 0])
    assert found.nearby_config[0] == found.config[1, 0] and found.time[0, 0] > 1.15 * found.nearby_time[0]
    assert "nearby" not in h200.recommend(*CUBE).attrs
    with pytest.warns(UserWarning, match="power_cap"):  # what the cap costs is not put down to alignment
        assert "nearby" not in h200.recommend(999, 999, 999, power_cap=300).attrs


@pytest.fixture
def foreign(tmp_path):
    """Made-up times of kernels that are up to 500 times slower than cuBLAS."""
    speeds = {"cpu_loop": 4e9, "plain": 2e11, "blocked": 3e11, "vendor": 2e12}
    rows = [
        (name, size, size, size, size**3 / speed)
        for size in (300, 1200, 3600)
        for name, speed in speeds.items()
    ]
    return pd.DataFrame(rows, columns=["kernel", "m", "n", "k", "time_s"])


@pytest.mark.parametrize("gpu", ["T4", "H200", "a GPU of my own"])
def test_a_kernel_of_any_speed_is_fitted(foreign, gpu):
    runs = gv.read(foreign, gpu=gpu)
    ratio = gv.fit(runs).predict(runs.m, runs.n, runs.k, runs.config).time / runs.time
    assert abs(np.log(ratio)).max() < 0.3 and abs(np.log(ratio)).median() < 0.05


@pytest.mark.parametrize("gpu", ["T4", "H200"])
def test_a_rival_that_the_runs_lack_is_the_stored_fits_or_refused(foreign, gpu):
    why = gv.fit(gv.read(foreign, gpu=gpu)).explain(*CUBE, "plain", versus="cublas")
    assert np.exp(why.base_values) == pytest.approx(
        gv.model_for(gpu).predict(*CUBE, "cublas").time.item(), rel=1e-6
    )
    with pytest.raises(ValueError, match="hold no cublas float32 kernel"):
        gv.fit(gv.read(foreign, gpu="a GPU of my own")).explain(*CUBE, "plain", versus="cublas")


@pytest.mark.filterwarnings("ignore:The power of")
def test_the_papers_runs_give_one_power_which_is_untested(shared_data):
    runs = gv.read(shared_data / "gpperf" / "results.csv.gz")
    one, other = (
        model.predict(*CUBE, runs.config.values[0])
        for model in (gv.fit(runs), gv.model_for("RTX 4070", runs))
    )
    assert (
        (one.time, one.power) == (other.time, other.power) and not one.power_tested and not other.power_tested
    )


def test_the_rungs_power_is_measured_on_one_board_and_predicted_on_its_scale(h200):
    rungs = [
        "naive",
        "coalesced",
        "tiled-16",
        "register-128x128x16-8x16",
        "pipelined-128x128x8-8x16-s4",
        "cublas",
    ]
    again = gv.load("h200").to_dataframe().query("experiment == 'energy'")
    assert again.board.nunique() == 1
    again = again.query("m == n == k == 4096 and dtype == 'float32' and inputs == 'random'").set_index(
        "config"
    )
    np.testing.assert_allclose(h200.measured(4096, 4096, 4096, rungs).power, again.power[rungs])
    rows = (
        gv.load("h200").to_dataframe().query("experiment == 'energy' and inputs == 'random' and power < 650")
    )
    found = h200.predict(*(rows[name].to_numpy() for name in ("m", "n", "k", "config", "dtype", "layout")))
    bias = (found.power.values / rows.power).groupby(rows.kernel).median()
    assert len(bias) >= 7 and bias.between(0.98, 1.02).all(), bias


def test_a_guessed_tensor_peak_is_untested_and_wide_and_no_tensor_cores_are_refused():
    a40 = DEVICES["A40"]
    stated = {name: getattr(a40, name) for name in ("clock", "bandwidth", "l2_bytes", "power_limit")}
    found = gv.model_for(gv.Device("mine", "8.6", a40.sms, **stated)).predict(*LARGE, "cublas", "float16")
    assert (
        not found.time_tested and found.time_low < gv.model_for(a40).predict(*LARGE, "cublas", "float16").time
    )
    assert found.time_high > 2 * found.time
    with pytest.raises(ValueError, match="GTX 1650 has no tensor cores"):
        gv.model_for("GTX 1650").predict(*CUBE, "cublas", "float16")


def test_runs_that_describe_their_gpu_suffice():
    mine = gv.Device("a new card", "8.6", 50, clock=1.7e9, bandwidth=5e11, power_limit=220)
    assert gv.model_for("a new card", scripted_runs(mine, 12)).predict(*CUBE, "cublas").basis == "calibrated"


def test_more_gpus_are_listed_each_with_its_memory():
    names = "A10G,A40,RTX A6000,L40,H100 NVL,GH200,B300,GTX 1650,RTX 3050,RTX 3070 Ti,RTX 4080 SUPER,RTX 5060"
    assert all(gv.device(name) for name in [*names.split(","), "NVIDIA GeForce RTX 4060 Laptop GPU"])
    assert all(4 * 2**30 <= gpu.memory <= 300 * 2**30 for gpu in DEVICES.values())


def test_an_answer_says_that_the_matrices_do_not_fit(capsys):
    t4, huge = gv.model_for("T4"), (200_000, 200_000, 200_000)
    found = t4.predict([2048, huge[0]], [2048, huge[0]], [2048, huge[0]], "cublas")
    assert found.fits_in_memory.values.tolist() == [True, False]
    assert found.too_large == "Matrices of 447.0 GiB do not fit the 16 GiB of T4."
    assert found.too_large in t4.explain(*huge, "cublas").sentence and t4.recommend(*huge).too_large
    assert "do not fit" in gv.explore(gpu="T4", config="cublas", m=huge[0], n=huge[0], k=huge[0]).text
    main(["predict", "--gpu", "T4", "--shapes", "200000", "--config", "cublas"])
    assert found.too_large in capsys.readouterr().err


def test_too_many_questions_meet_a_stated_limit(h200):
    sizes = np.arange(1, 3001)
    with pytest.raises(ValueError, match="27,000,000,000 cases, and the limit is 4,000,000"):
        h200.predict(sizes[:, None, None], sizes[:, None], sizes, "cublas")


def test_more_shared_memory_offers_larger_tiles(h200):
    larger = "wgmma-128x256x64-s6"
    with pytest.raises(ValueError, match="allows 232,448"):
        h200.predict(*CUBE, larger)
    assert gv.model_for(gv.device("H200", shared_per_sm=2 * 233472)).predict(*CUBE, larger).blocks_per_sm == 1
    assert set(gv.model_for(gv.device("T4", shared_per_sm=131072)).configs) > set(gv.model_for("T4").configs)


@pytest.mark.parametrize("gpu", ["H200", "H100", "RTX 4090"])
def test_gemm_chooses_what_recommend_ranks_first_among_its_candidates(gpu):
    rng, device = np.random.default_rng(0), gv.device(gpu)
    for dtype in np.resize(KERNEL_DTYPES[: 4 if device.cc == (9, 0) else 3], 12):
        sizes = np.exp2(rng.uniform(0, 13, 3)).astype(int) * rng.choice([1, 16])
        sizes[0] = rounded_rows(int(sizes[0]))
        problem = Problem(*sizes, dtype, rng.choice(["nn", "nt", "tn"]))
        ranking = gv.model_for(gpu).recommend(
            *sizes, dtype=dtype, layout=problem.layout, cache="cold", families="numba"
        )
        names = {config.name for config in candidates(dtype, device)}
        assert choose_config(problem, device).name == next(
            name for name in ranking.config.values if name in names
        )


@pytest.mark.parametrize("count", [12, 200], ids=["calibrated", "fitted afresh"])
def test_runs_that_include_quantising_give_the_product_alone(count):
    plain, rng = gv.model_for("L40S"), np.random.default_rng(0)
    m, n, k = 16 * np.exp2(rng.uniform(1, 8, (3, count))).astype(int)
    before = plain.predict(m, n, k, "cublas", "fp8")
    table = pd.DataFrame({"m": m, "n": n, "k": k, "time_s": before.time + before.quantising_time})
    runs = gv.read(table.assign(kernel="cublas", layout="nt"), gpu="L40S", dtype="fp8")
    runs["flags"] = "run", np.full(count, "quantises-input", object)
    model = gv.model_for("L40S", runs)
    assert np.median(before.quantising_time / before.time) > 1
    assert np.median(model.predict(m, n, k, "cublas", "fp8").time / before.time) == pytest.approx(1, abs=0.03)
    table = compared(model, runs, np.arange(count))
    assert (table.predicted_time / table.time).median() == pytest.approx(1, abs=0.03)
    words = gv.explore(runs).text
    assert "with quantising" in words and "fit off by" not in words
