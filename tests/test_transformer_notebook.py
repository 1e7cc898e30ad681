"""The Transformer notebook runs, its sums are the model's, and its answers hold."""

import numpy as np
import pytest
from course.cells import NOTEBOOKS, cells, run_cell

import gemmviz as gv
from gemmviz.views.widgets.transformer import product_costs, token_costs, transformer


@pytest.fixture(scope="module")
def notebook():
    scope = {}
    for cell in cells(NOTEBOOKS / "12-transformers.ipynb", "code"):
        run_cell(cell, scope)
    return scope


def seconds(config, **arguments):
    """For a token, on two GPUs that rest on their runs and on their data sheet."""
    return token_costs(config, ["H200", "B200"], **{"context": 1024} | arguments).time.to_numpy()


def test_the_products_costs_are_the_models_predictions(notebook):
    model, products = gv.model_for("L4"), gv.transformer_products(notebook["llama"], 3, 5, 64, 2)
    for row in product_costs(products, "L4", "fp8").to_dict("records"):
        dtype, layout = (
            "fp8" if row["name"].endswith("proj") else "bf16",
            "nn" if "values" in row["name"] else "nt",
        )
        one = model.predict(*map(row.get, "mnk"), "cublas", dtype, layout, batch=row["batch"], cache="cold")
        assert (row["time"], row["energy"]) == pytest.approx(
            (row["count"] * one.time.item(), row["count"] * one.energy.item())
        )


def test_decode_is_bound_by_memory_and_a_prompts_token_is_far_cheaper(notebook):
    decode = product_costs(notebook["decode"], "H200")
    assert set(decode[decode.m == 1].bound) == {"memory"}
    whole = notebook["milliseconds"].loc["all products"]
    assert whole.decode < whole.prefill < 20 * whole.decode
    assert whole.decode / 1000 > 15e9 / gv.device("H200").bandwidth


def test_sequences_share_the_weights_and_not_the_kv_cache(notebook):
    llama = notebook["llama"]
    gain = seconds(llama) / seconds(llama, sequences=32)
    long_gain = seconds(llama, context=16384) / seconds(llama, sequences=32, context=16384)
    assert np.all((gain > 10) & (gain < 32) & (long_gain < gain / 2))


def test_fp8_on_the_h200_gains_less_than_twofold(notebook):
    on_h200, _ = seconds(notebook["llama"]) / seconds(notebook["llama"], dtype="fp8")
    assert 1.1 < on_h200 < 2


def test_few_tokens_fetch_few_experts(notebook):
    one, many = (
        seconds(notebook["mixtral"], sequences=n) / seconds(notebook["llama"], sequences=n) for n in (1, 32)
    )
    assert np.all((one > 1.4) & (one < 2.5) & (many > 3))


def test_each_gpu_says_what_it_rests_on_or_what_it_lacks(notebook):
    rows, words = notebook["rows"], notebook["panel"].text
    assert [rows[gpu, "fp8"]["rests on"] for gpu in ("H200 SXM", "L4", "A100 SXM 80GB")] == [
        "runs",
        "data sheet",
        "lacks float8_e4m3fn",
    ]
    assert "H200 SXM runs H100" in words and "L4 data sheet untested T4 has no bfloat16" in words
    assert "take 16.2 GB" in " ".join(words.split())


def test_every_control_changes_the_picture_and_no_end_breaks_it(notebook):
    panel = transformer({name: notebook[name] for name in ("llama", "mixtral")}, ["B200", "L4"])
    for name, control in panel.controls.items():
        before, start = panel.picture.markup, control.index
        control.index = len(control.options) - 1
        assert panel.error is None and panel.picture.markup != before, name
        control.index = start


def test_a_gpu_that_is_too_small_gets_the_reason_and_no_bar(notebook):
    panel = transformer({"Mixtral": notebook["mixtral"]}, ["H200", "L4"])
    assert "L4 93.4 GB of weights and 0.1 GB of KV cache do not fit: it needs 4 GPUs" in panel.text
    assert panel.text.count("90%:") == 2


def test_it_ends_with_the_gpus_that_fit_by_time_and_joules(notebook):
    fitting = notebook["fitting"]
    assert fitting.time.is_monotonic_increasing and (fitting.energy > 0).all() and "T4" not in fitting.index


def test_its_careless_model_loses_to_alignment_and_to_waves(notebook):
    products = gv.transformer_products(notebook["careless"], sequences=512)
    advice = notebook["size_advice"](products, "A100 SXM 80GB").set_index("name")
    assert advice[["cause", "better_n"]].T.to_dict("list") == {
        "gate_up_proj": ["waves", 108 * 64],
        "lm_head": ["alignment", 50304],
    }


def test_a_panel_with_nothing_to_show_says_why(notebook):
    assert (
        "None of these GPUs can run it. T4: has no bfloat16"
        in transformer({"llama": notebook["llama"]}, ["T4"]).text
    )
    with pytest.raises(ValueError, match="at least one"):
        transformer({})
