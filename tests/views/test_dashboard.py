import math
import random
import re

import numpy as np
import pytest
from views.made_up import imported
from views.reading import attributions, open_widgets

import gemmviz as gv
from gemmviz import views
from gemmviz.datasets.schema import from_rows
from gemmviz.devices import ARCHITECTURES
from gemmviz.models.estimator import GROUPS
from gemmviz.views.dashboard.reopening import data_of
from gemmviz.views.words import quantity

pytestmark = pytest.mark.usefixtures("few_trees")
START = {"config": "tiled-16", "m": 2048, "n": 2048, "k": 2048, "layout": "nn", "alpha": 1.0, "beta": 0.0}
START |= {"kind": "physics", "target": "time", "versus": None, "along": "tile", "batch": 1, "cache": "warm"}
START |= {"tab": "why"}
UNCHANGED = {"gpu": "H200 SXM", "sms": None, "bandwidth": None, "shared_per_sm": None, "power_limit": None}


@pytest.fixture(scope="module")
def model():
    return gv.model_for("H200")


@pytest.fixture(scope="module")
def made(model):
    return gv.explore(model)


@pytest.fixture
def dashboard(made):
    made.set(**UNCHANGED, **START)
    return made


@pytest.fixture(scope="module")
def at_the_start(made):
    made.set(**UNCHANGED, **START)
    return made.text, made.code


def reopened(panel, **names):
    """What the copied line opens in a notebook that has only these names."""
    return eval(panel.code, {"gv": gv, **names})


def test_it_shows_the_runs_own_numbers_beside_the_models(dashboard, model):
    rows = model.runs.to_dataframe().query(
        "config == 'tiled-16' and m == n == k == 2048 and layout == 'nn' and beta == 0 "
        "and cache == 'warm' and sm_partition == 0 and experiment != 'reference'"
    )
    rows["power"] = rows.power.where(rows.experiment == "energy")  # on the one board that the lessons compare
    p = model.predict(2048, 2048, 2048, "tiled-16")
    for target, unit in (("time", "s"), ("power", "W")):
        assert f"predicted {quantity(float(p[target]), unit)}" in dashboard.text
        assert f"measured {quantity(rows[target].median(), unit)}" in dashboard.text
    dashboard.set(m=2047, n=2049)
    assert dashboard.text.count("not run here") == 3


def test_the_bars_lead_from_the_rival_to_the_prediction(dashboard, model):
    for target in ("time", "power", "energy"):
        dashboard.set(tile=8, versus="tiled-32", target=target)
        own, rival = model.predict(2048, 2048, 2048, ["tiled-8", "tiled-32"])[target].values
        assert sum(attributions(dashboard).values()) == pytest.approx(math.log(own / rival), abs=1e-4)


def test_unused_shared_memory_lowers_the_occupancy(dashboard):
    dashboard.set(unused=100_000)  # 228 KiB hold two blocks of 101 KiB, and each has 8 of the 64 warps
    assert "Occupancy 25% : 2 blocks" in dashboard.text and "Unused shared memory (KiB)" in dashboard.text


@pytest.mark.parametrize(
    "move",
    [
        {"m": 512}, {"n": 512}, {"k": 512}, {"tile": 8}, {"unused": 65536}, {"pad": 1}, {"layout": "tn"},
        {"alpha": 2.0}, {"beta": 1.0}, {"kernel": "cublas"}, {"kind": "forest"}, {"kind": "linear"},
        {"gpu": "RTX 4070"}, {"target": "energy"}, {"versus": "naive"}, {"along": "size"},
        {"cache": "cold"}, {"sms": 66},
    ],
    ids=str,
)  # fmt: skip
def test_every_control_changes_the_picture_and_the_line_of_python(at_the_start, dashboard, move):
    [(name, value)], before = move.items(), at_the_start
    assert dashboard.code == before[1]
    dashboard.controls[name].value = value
    assert "gv-error" not in dashboard.picture.markup
    assert dashboard.text != before[0] and dashboard.code != before[1]
    if name != "kind":  # which would fit again
        assert reopened(dashboard).text == dashboard.text


def test_a_measured_run_can_be_chosen_for_any_config(dashboard):
    for kernel in [name for _, name in dashboard.controls["kernel"].options]:
        dashboard.set(kernel=kernel)
        dashboard.controls["run"].index = len(dashboard.controls["run"].options) - 1
        assert re.search(r"Time predicted .{0,45} measured [\d.]+ .?s fit", dashboard.text), dashboard.text


@pytest.mark.parametrize(
    ("position", "limit"),
    [
        ({"tile": 32, "unused": 229_376}, "H200 SXM allows 232,448"),
        ({"gpu": "T4", "unused": 65_536}, "T4 allows 65,536"),
        ({"gpu": "RTX 4070", "config": "wgmma"}, "needs a Hopper GPU"),
        ({"config": "cutlass-128x256x32-64x64-s4-f16", "k": 1001}, "a multiple of 8"),
        ({"batch": 2}, "use register."),
        ({"m": 0}, "m must be a whole number of at least 1"),
    ],
)
def test_an_impossible_position_names_its_limit(dashboard, position, limit):
    dashboard.set(**position)
    assert limit in dashboard.text and "<svg" not in dashboard.picture.markup


def test_a_rival_that_cannot_run_gives_way_to_the_average(dashboard):
    dashboard.set(versus="tiled-16", config="mma")
    assert "The average run stands in" in dashboard.picture.markup
    assert "The average run stands in for tiled-16" in dashboard.text and set(GROUPS) <= set(
        attributions(dashboard)
    )


def test_the_bundled_gpu_opens_on_the_model_that_model_for_gives(model):
    assert gv.explore().model is model


def test_a_config_opens_in_another_type_of_its_family(model):
    panel = gv.explore(model, config="skinny", dtype="bf16")
    assert panel.controls["config"].value == "skinny-16x64x64-s10-bf16" and "bfloat16" in panel.text


def test_the_rival_can_be_another_shape_and_the_line_reopens_it(model):
    case = {"m": 8192, "n": 50257, "k": 768, "config": "cublas", "dtype": "bfloat16", "layout": "nt"}
    panel = gv.explore(model, **case, versus={"n": np.int64(50304)})
    odd, rounded = model.predict(**case | {"n": [50257, 50304]}).time.values
    assert sum(attributions(panel).values()) == pytest.approx(math.log(odd / rounded), abs=1e-4)
    assert "unattributed" in attributions(panel) and "cublas at n=50304" in panel.text
    assert reopened(panel).text == panel.text


def test_a_pinned_position_stays_the_rival(dashboard, model):
    dashboard.pin.click()
    entries = len(dashboard.controls["versus"].options)
    dashboard.set(n=1024)
    dashboard.pin.click()
    dashboard.set(n=4096, tile=8)
    own, pinned = model.predict(2048, [4096, 1024], 2048, ["tiled-8", "tiled-16"]).time.values
    assert sum(attributions(dashboard).values()) == pytest.approx(math.log(own / pinned), abs=1e-4)
    assert len(dashboard.controls["versus"].options) == entries
    assert reopened(dashboard).text == dashboard.text


def test_cublas_offers_its_cold_and_batched_runs_in_each_type(dashboard, model):
    dashboard.set(config="cublas", dtype="float8_e4m3fn", cache="cold")
    jump = dashboard.controls["run"]
    jump.label = next(label for label, _ in jump.options if "batch" in label)
    case = dashboard.case
    assert case["batch"] > 1 and f"batch of {case['batch']:,}" in dashboard.text
    assert "(float8_e4m3fn, cold cache)" in dashboard.text
    assert f"measured {quantity(float(model.measured(**case).time), 's')}" in dashboard.text


@pytest.mark.parametrize(
    ("tab", "words"),
    [
        ("why", "Why this time?"),
        ("power", "Least energy"),
        ("busy", "How busy is each unit?"),
        ("sm", "Inside one SM"),
        ("summary", "gv.explore("),
    ],
)
def test_a_tab_is_drawn_only_when_shown_and_is_always_in_the_text(dashboard, tab, words):
    dashboard.set(tab="sm" if tab == "why" else "why")
    assert words not in dashboard.picture.markup and words in dashboard.text
    dashboard.set(tab=tab)
    dashboard.set(tile=8)
    assert words in dashboard.picture.markup


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [("cutlass", "float16"), ("cutlass", "float32"), ("wgmma", "float16"), ("tiled", "float32")],
)
def test_a_kernel_keeps_the_type_and_opens_on_its_best_config(dashboard, model, kernel, dtype):
    dashboard.set(config="cublas", dtype=dtype, m=4096, n=4096, k=4096)
    dashboard.controls["kernel"].value = kernel
    runs = model.runs.to_dataframe().query("kernel == @kernel and dtype == @dtype")
    configs = [name for name in runs.config.unique() if not re.search("pad|unused", name)]
    assert f"({dtype}, warm cache)" in dashboard.text and len(configs) > 5
    assert dashboard.case["config"] == configs[model.predict(4096, 4096, 4096, configs).time.values.argmin()]


def test_the_type_changes_only_where_a_menu_says_so(dashboard):
    dashboard.set(dtype="float16", kernel="cutlass")
    assert dashboard.case["config"].endswith("-f16")
    assert all(name.endswith("-f16") for name, _ in dashboard.controls["config"].options)
    assert {("tiled (float32)", "tiled"), ("cublas", "cublas")} <= set(dashboard.controls["kernel"].options)
    dashboard.controls["dtype"].value = "float32"
    assert dashboard.values["kernel"] == "cutlass" and not dashboard.case["config"].endswith("-f16")
    dashboard.set(tile=5, unused=1234, kernel="tiled")
    assert dashboard.case["config"] == "tiled-5-unused1234"


def test_the_charts_along_tile_name_the_best(dashboard, model):
    tiles = [f"tiled-{tile}" for tile in range(1, 33)]
    found = model.measured(2048, 2048, 2048, tiles)
    for target, words in (("time", "Fastest"), ("energy", "Least energy")):
        assert f"{words}: {tiles[np.nanargmin(found[target])]} (predicted and measured)" in dashboard.text
    dashboard.set(m=100, n=100, k=101, along="tile")
    best = tiles[model.predict(100, 100, 101, tiles).time.values.argmin()]
    assert best != "tiled-32" and f"Fastest: {best} (predicted) Power" in dashboard.text
    dashboard.set(along="m")
    assert "Fastest" not in dashboard.text


def test_a_large_family_is_drawn_with_its_best_configs():
    times, powers = np.linspace(2e-3, 3e-3, 200), np.full(200, 60.0)
    times[101], powers[57] = 1e-3, 15.0
    rows = (imported(f"c{i}", (512,) * 3, times[i], power=powers[i]) for i in range(200))
    words = gv.explore(from_rows(rows)).text
    assert words.startswith("c101 at ") and re.search(r"\b4\d of 200 configs", words)
    assert re.search(r"Fastest: (\S+ \(predicted\), )?c101 \((predicted and )?measured", words)
    assert re.search(r"Least energy: (\S+ \(predicted\), )?c57 \((predicted and )?measured", words)


@pytest.fixture
def table(tmp_path):
    """Shapes that share no sizes, smallest first, in a file that needs several of read's arguments."""
    shapes = np.exp(np.random.default_rng(0).uniform(3, 9, (300, 3))).astype(int).tolist()
    lines = (f"{m},{n},{k},{5 + m * n * k / 2e6:.3f}\n" for m, n, k in sorted(shapes, key=math.prod))
    path = tmp_path / "it's mine.csv"
    path.write_text("m,n,k,took\n" + "".join(lines))
    return path


def read(table, gpu="T4"):
    return gv.read(table, gpu=gpu, unit="us", time_column="took", dtype=np.float16)


def test_scattered_runs_are_all_drawn_and_open_on_a_typical_one(table):
    runs = read(table)
    panel = gv.explore(runs)
    assert "unknown" not in panel.text and panel.text.startswith("your kernel at ")
    time = float(panel.model.measured(**panel.case).time)
    assert runs.time.quantile(0.35) < time < runs.time.quantile(0.65)
    offered = [math.prod(run[:3]) for _, run in panel.controls["run"].options[1:]]
    assert max(offered) == (runs.m * runs.n * runs.k).max()
    panel.set(m=777)
    assert "300 measured, of any shape" in panel.text and panel.picture.markup.count("h0") > 40


def test_the_6458_rows_of_a_real_file_are_drawn(shared_data):
    panel = gv.explore(gv.read(shared_data / "neusight/train_linear_Tesla_T4.csv"))
    assert "6,458 measured" in panel.text and min(panel.case[size] for size in "mnk") > 500


@pytest.mark.parametrize(
    "given",
    [
        lambda table: read(table.name),
        lambda table: read(table, gv.device("T4", sms=20)),
        lambda table: read(table, gv.Device("mine", "13.0", 9, limits=ARCHITECTURES["9.0"])),
        lambda table: gv.fit(read(table), "linear"),
        lambda table: gv.save(read(table), "saved.nc") or gv.load("saved.nc"),
    ],
    ids=["read", "changed GPU", "own GPU", "model", "load"],
)
def test_the_line_reopens_a_file_from_any_folder(table, given, monkeypatch):
    monkeypatch.chdir(table.parent)
    panel = gv.explore(given(table))
    monkeypatch.chdir(table.parent.parent)
    assert reopened(panel).text == panel.text


def test_the_line_names_bundled_data_and_describes_a_gpu_that_is_not_listed(dashboard):
    assert dashboard.code.startswith("gv.explore(gv.model_for('H200 SXM'), ")
    assert data_of(gv.load("H100"))[0] == "gv.load('h100')"
    panel = gv.explore(gpu=gv.device("T4", sms=20))
    assert "sms=20" in panel.code and reopened(panel).text == panel.text


@pytest.mark.parametrize("change", ["filtered", "edited", "overwritten", "deleted"])
def test_the_line_names_no_file_that_holds_other_runs(table, change):
    runs = read(table)
    if change == "filtered":
        runs = runs.isel(run=runs.m > 100)
    elif change == "edited":
        runs.time.values[7] *= 2
    elif change == "overwritten":
        table.write_text("".join(table.read_text().splitlines(True)[:50]))
    else:
        table.unlink()
    panel = gv.explore(runs)
    assert (
        "gv.read" not in panel.code and f"these {runs.sizes['run']} runs differ from the file" in panel.code
    )
    assert reopened(panel, changed_runs=runs).text == panel.text


def wander(panel, moves, skip=()):
    """Moves controls at random. A position may be refused only for a limit, and makes no new widget."""
    rng, widgets = random.Random(0), len(open_widgets())
    controls = [control for name, control in panel.controls.items() if name not in skip]
    for control in rng.choices(controls, k=moves):
        if hasattr(control, "options"):
            control.index = rng.randrange(len(control.options))
        elif hasattr(control, "max"):
            control.value = rng.uniform(control.min, control.max)
        else:
            control.value = rng.choice([1, 2, 17, 1000, 4096, 10**6])
        assert not re.search(r"\b(nan|inf)\b", panel.picture.markup), panel
        for message in re.findall(r'role="alert">([^<]*)', panel.picture.markup):
            assert re.search(r"limit|allows|needs|cap of|power readings|choose|widen|: use ", message), panel
    assert len(open_widgets()) <= widgets


def test_no_position_of_the_dashboard_fails(dashboard):
    wander(dashboard, 60, skip=["gpu", "batch"])  # which only cuBLAS takes
    wander(dashboard, 40, skip=["batch"])


@pytest.mark.parametrize("name", ["occupancy", "roofline", "waves", "pareto", "power_trace", "waterfall"])
def test_no_position_of_a_widget_fails(name, model):
    panel = views.waterfall(model) if name == "waterfall" else getattr(views, name)()
    assert panel.error is None
    wander(panel, 25)


def test_a_librarys_times_alone_are_enough():
    shapes = np.random.default_rng(0).integers(100, 3000, (40, 3)).tolist()
    panel = gv.explore(from_rows(imported("library", s, 5e-6 + math.prod(s) / 2e12) for s in shapes))
    assert (
        f"measured {quantity(5e-6 + math.prod(panel.case[size] for size in 'mnk') / 2e12, 's')}" in panel.text
    )
    assert "Power is not predicted" in panel.text and "Occupancy is not known" in panel.text
    wander(panel, 25, skip=["kind"])


@pytest.mark.parametrize(
    ("file", "arguments", "shown"),
    [
        ("neusight/train_linear_Tesla_T4.csv", {}, "Power is not predicted"),
        ("cutlass_profiler/v4.0_sm90_512.gemm.csv", {"gpu": "H100"}, "at 512×512×512"),
        ("kernel_tuner/A100_xgemm_energy_unclosed.json", {"shape": (4096,) * 3}, "Energy predicted"),
        ("gpperf/results.csv.gz", {}, "predicted for RTX 4070"),
    ],
)
def test_other_tools_files_open_on_a_measured_run(shared_data, file, arguments, shown):
    panel = gv.explore(gv.read(shared_data / file, **arguments))
    assert shown in panel.text and re.search(r"measured [\d.]+ .?s fit", panel.text)
    wander(panel, 15, skip=["kind"])


def test_one_shape_on_an_unknown_gpu_with_names_that_look_like_markup():
    rows = [imported(f"<img src={i}>", (64, 64, 64), 1e-3 * (1 + i), gpu="<b>'mine'") for i in range(20)]
    runs = from_rows(rows)
    panel = gv.explore(runs, config="<img src=3>")
    assert panel.text.startswith("<img src=3> at 64×64×64 ") and "measured 4 ms" in panel.text
    assert "predicted for <b>'mine' from its runs" in panel.text
    assert "<img" not in panel.picture.markup and "these 20 runs were made in memory" in panel.code
    assert reopened(panel, runs=runs).text == panel.text
    wander(panel, 25, skip=["kind"])


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"m": 1.5}, "whole number"),
        ({"config": "tiled-33"}, "the limit is 1,024"),
        ({"gpu": "A10M"}, "Unknown GPU"),
        ({"kind": "neural"}, "physics, forest, linear"),
        ({"dtype": "fp16"}, "use float32"),
        ({"cache": "hot"}, "warm, cold"),
        ({"versus": {"width": 3}}, "cannot change 'width'"),
        ({"versus": {"n": [1, 2]}}, "whole number"),
        ({"versus": {"config": "tiled-33"}}, "the limit is 1,024"),
    ],
)
def test_bad_arguments_are_refused(model, arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        gv.explore(model, **arguments)
