"""What must hold for every GPU, changed or not, and with or without runs of one's own."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from models.gpus import EACH_GPU

import gemmviz as gv
from gemmviz.datasets.schema import config_fields, device_fields, from_rows
from gemmviz.devices import DEVICES
from gemmviz.dtypes import DTYPES
from gemmviz.models.ordering import MOST_BATCH_LOSS

ANSWERS = [f"{name}{end}" for name in ("time", "power", "energy") for end in ("", "_low", "_high")]
ANSWERS += ["sustained_time", "tflops", "quantising_time"]
TIMES = ("time", "sustained_time")
# Each listed GPU, and then some with scripted runs: a few, which calibrate it, and many, which are fitted.
MODELS = [*EACH_GPU, "T4 with 24", "unlisted"]
MODELS += [
    pytest.param(name, marks=pytest.mark.validation)
    for name in ("RTX 4070 with 24", "H200 SXM with 24", "RTX 3090 with 400")
]
SLACK = 1 + 1e-9


def products(model, count=120, seed=0):
    """Random configs in every type that the GPU has, from one element up, ragged, batched, warm and cold."""
    rng, gpu = np.random.default_rng(seed), model.device
    library = [("cublas", name) for name in DTYPES if gpu.peak_flops(name) > 0]
    ours = [
        gv.configs.parse_config(name) for name in model.configs if not name.startswith(("cublas", "cutlass"))
    ]
    families = {config.kernel for config in ours}
    kernels = []
    for family in rng.choice(sorted(families), count // 2):
        config = rng.choice([config for config in ours if config.kernel == family])
        kernels.append((config.name, config.dtype))
    kernels += [library[at] for at in rng.integers(len(library), size=count - len(kernels))]
    config, dtype = np.array(kernels, object).T
    fp8, plain = (
        dtype == "float8_e4m3fn",
        np.array([not gv.configs.parse_config(name).family.batched for name in config]),
    )
    sizes = np.exp2(rng.uniform(rng.choice([0, 9], count), 14, (3, count))).astype(int)
    m, n, k = np.where(fp8 | (rng.random(count) < 0.6), -(-sizes // 16) * 16, sizes)
    layout = np.where(fp8, "nt", rng.choice(["nn", "nt", "tn", "tt"], count))
    batch, cache = np.where(plain, 1, rng.choice([1, 1, 2, 24], count)), rng.choice(["warm", "cold"], count)
    return dict(
        zip(
            "m n k config dtype layout batch cache".split(),
            (m, n, k, config, dtype, layout, batch, cache),
            strict=True,
        )
    )


def scripted_runs(gpu, count):
    """Of a board that is a third slower than the model expects, and draws less."""
    model, rng = gv.model_for(gpu), np.random.default_rng(1)
    config = np.resize(["cublas", "tiled-16"], count)
    m, n, k = 16 * np.exp2(rng.uniform(2, 8, (3, count))).astype(int)
    found = model.predict(m, n, k, config)
    noise = 1.3 * rng.lognormal(0, 0.05, count)
    measured = zip(
        m,
        n,
        k,
        found.time.values * noise,
        found.sustained_time.values * noise,
        0.9 * found.power.values,
        strict=True,
    )
    rows = [dict(zip(("m", "n", "k", "time", "power_time", "power"), row, strict=True)) for row in measured]
    fixed = {"layout": "nn", "alpha": 1, "beta": 0} | device_fields(model.device)
    return from_rows(
        row | fixed | config_fields(gv.configs.parse_config(name))
        for row, name in zip(rows, config, strict=True)
    )


@pytest.fixture(scope="module", params=MODELS)
def subject(request):
    """The model, some products, and a function that gives their answers with some figures scaled."""
    name, _, count = request.param.partition(" with ")
    gpu = replace(gv.device("RTX 3080"), name=name) if name == "unlisted" else gv.device(name)
    model = gv.model_for(gpu, scripted_runs(gpu, int(count)) if count else None)
    asked = products(model)

    def answers(**scales):
        changed = gv.device(gpu, **{figure: getattr(gpu, figure) * scale for figure, scale in scales.items()})
        return model.on(changed).predict(**asked)

    return model, asked, answers


def test_a_small_change_has_a_small_effect(subject):
    *_, answers = subject
    for figure in ("clock", "bandwidth", "power_limit"):
        for start in (1, 0.7):
            usual, moved = answers(**{figure: start}), answers(**{figure: start * 0.997})
            for name in ANSWERS:
                np.testing.assert_allclose(moved[name], usual[name], rtol=0.01, err_msg=f"{figure}, {name}")


def test_more_bandwidth_or_power_never_slows_a_product(subject):
    *_, answers = subject
    for figure in ("bandwidth", "power_limit"):
        found = [answers(**{figure: scale}) for scale in (0.5, 0.9, 1, 1.003, 2)]
        for name in TIMES:
            times = np.array([each[name] for each in found])
            assert (times[1:] <= SLACK * times[:-1]).all() and (times[0] > 1.05 * times[-1]).any()


def test_a_warm_cache_never_slows_a_product_and_a_batch_lies_between_one_and_many(subject):
    model, asked, _ = subject
    warm, cold = (model.predict(**asked | {"cache": cache}) for cache in ("warm", "cold"))
    many, one = model.predict(**asked), model.predict(**asked | {"batch": 1})
    for name in TIMES:
        assert (warm[name].values <= SLACK * cold[name].values).all()
        assert (one[name].values <= SLACK * many[name].values).all()
        assert (many[name].values <= SLACK * MOST_BATCH_LOSS * asked["batch"] * one[name].values).all()
    assert (cold.time.values > 1.05 * warm.time.values).any() and (
        many.time.values > 2 * one.time.values
    ).any()


def test_a_limit_above_the_draw_changes_nothing_and_power_never_passes_the_limit(subject):
    model, _, answers = subject
    unlimited = answers(power_limit=100)
    for scale in (0.6, 1):
        found, limit = answers(power_limit=scale), scale * model.device.power_limit
        assert (found.power <= found.power_high).all() and (found.power_high <= SLACK * limit).all()
        under = unlimited.power.values <= limit
        for name in ("time", "sustained_time", "power", "energy"):
            np.testing.assert_allclose(found[name].values[under], unlimited[name].values[under], rtol=1e-9)
    assert under.any()


def test_every_route_gives_the_same_number(subject):
    model, asked, answers = subject
    gpu, runs, usual = model.device, model.own_runs, answers()
    same = [gv.device(gpu, name="mine"), gv.device(gpu, sms=gpu.sms)]
    routes = [gv.model_for(each, runs) for each in (gpu, *same)]
    routes += [gv.model_for(gpu.name, runs)] if gpu.name in DEVICES else []
    routes += [pickle.loads(pickle.dumps(model))] if runs or gpu.name == "T4" else []
    for other in routes:
        np.testing.assert_allclose(
            other.predict(**asked)[ANSWERS].to_dataarray(), usual[ANSWERS].to_array(), rtol=1e-12
        )
    slower = gv.device(gpu, bandwidth=0.8 * gpu.bandwidth)
    np.testing.assert_allclose(gv.model_for(slower, runs).predict(**asked).time, answers(bandwidth=0.8).time)
    row = {name: values[-1] for name, values in asked.items()}
    why = model.explain(**row, versus={"cache": "warm"})
    for alone in (model.predict(**row).time.item(), np.exp(why.base_values + why.values.sum())):
        assert alone == pytest.approx(usual.time.values[-1], rel=1e-6)


@pytest.mark.parametrize(("gpu", "count"), [("RTX 4070", 24), ("RTX 3090", 400)])
def test_fit_and_model_for_agree_on_the_same_runs(gpu, count):
    runs = scripted_runs(gpu, count)
    fitted, corrected = gv.fit(runs), gv.model_for(gpu, runs)
    sizes = 16 * np.exp2(np.random.default_rng(2).uniform(2, 8, (3, 50))).astype(int)
    for config in ("cublas", "tiled-16", "naive"):
        one, other = (each.predict(*sizes, config) for each in (fitted, corrected))
        np.testing.assert_allclose(one[["time", "power"]].to_dataarray(), other[["time", "power"]].to_array())
    slower = corrected.predict(*sizes, "cublas").time / gv.model_for(gpu).predict(*sizes, "cublas").time
    assert slower.median() == pytest.approx(1.3, rel=0.1)


@pytest.mark.validation
def test_a_bundled_gpus_stored_fit_is_what_fit_gives_for_its_runs():
    """Other versions of scikit-learn may grow other trees, which are as good."""
    stored = gv.model_for("H100")
    rows = {name: stored.runs[name].values[::7] for name in "m n k config dtype layout batch cache".split()}
    ratio = gv.fit(stored.runs).predict(**rows).time / stored.predict(**rows).time
    assert abs(ratio - 1).median() < 0.01
