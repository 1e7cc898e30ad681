"""A token's cost, against measured passes, the GPUs' limits and the bytes of real checkpoints."""

import numpy as np
import pytest
from models.gpus import EACH_GPU
from test_transformer import DEEPSEEK, GPT2, LLAMA, MIXTRAL, config

import gemmviz as gv
from studies.fits.passes import STUDIES, scores

QWEN_32B = config("qwen2", 64, 5120, 40, 8, 27648, 152064)
AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}


def costs(values, gpu="H200", **arguments):
    return gv.token_costs(values, gpu, **arguments).iloc[0]


@pytest.mark.parametrize("gpu", STUDIES)
def test_the_passes_of_models_that_were_set_aside(gpu):
    table = scores(gpu)
    assert table.time["mean"] < 10 and table.time["worst"] < 25 and table.energy["mean"] < 12
    assert (table.loc["covered"] >= 75).all()


@pytest.mark.parametrize("name", EACH_GPU)
def test_joules_over_seconds_never_pass_the_power_limit(name):
    small, limit = MIXTRAL | {"num_hidden_layers": 1}, gv.device(name).power_limit
    dtype = "float16" if gv.device(name).fp16_flops > 0 else "float32"
    for tokens in (1, 8192):
        found = costs(small | {"intermediate_size": 2048}, name, dtype=dtype, tokens=tokens, context=8192)
        assert 0 < found.energy <= limit * found.time and found.energy_high <= limit * found.time_high
        assert found.time_low < found.time < found.time_high and 0 < found.products_time < found.time


@pytest.mark.parametrize(
    ("values", "gpu", "arguments", "reason", "fewest"),
    [
        (QWEN_32B, "L4", {}, "65.5 GB of weights", 4),
        (LLAMA, "H200", {"sequences": 256, "context": 32768}, "1,099.5 GB of KV cache", 8),
        (LLAMA, "L4", {"sequences": 256, "context": 32768}, "needs 47 GPUs", 47),
        (GPT2, "H200", {"context": 1025}, "only 1,024 positions", 1),
        (QWEN_32B, "L4", {"tensor_parallel": 4}, "exchange between GPUs", 4),
    ],
)
def test_what_cannot_run_gets_no_time_but_the_reason(values, gpu, arguments, reason, fewest):
    found = costs(values, gpu, **arguments)
    assert (
        np.isnan([found.time, found.energy]).all() and reason in found.reason and found.fewest_gpus == fewest
    )


def test_scaled_rope_reaches_past_the_stated_positions():
    short = LLAMA | {"max_position_embeddings": 8192}
    scaled = short | {
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
    }
    assert [
        costs(*each, context=n).time > 0
        for *each, n in ((short, 8192), (short, 8193), (scaled, 32768), (scaled, 32769))
    ] == [True, False, True, False]


def test_the_bytes_are_those_of_the_checkpoints():
    assert costs(LLAMA).memory == pytest.approx(2 * 8_030_261_248, rel=1e-3)
    assert costs(LLAMA | AWQ).memory == pytest.approx(5.73e9, rel=0.01)
    gpt_oss = config("gpt_oss", 24, 2880, 64, 8, 2880, 201088, num_local_experts=32, num_experts_per_tok=4)
    assert costs(gpt_oss | {"quantization_config": {"quant_method": "mxfp4"}}).memory == pytest.approx(
        13.76e9, rel=0.01
    )
    growth = costs(DEEPSEEK, context=1001).memory - costs(DEEPSEEK, context=1).memory
    assert growth == pytest.approx(1000 * 61 * (512 + 64) * 2)


@pytest.mark.parametrize(
    ("values", "parameters"),
    [
        (config("bert", 12, 768, 12, 12, 3072, 30522), 108_891_648),  # without its pooler
        (config("xlm-roberta", 12, 768, 12, 12, 3072, 250002), 277_453_056),
        (GPT2, 124_439_808),
        (config("gemma", 18, 2048, 8, 1, 16384, 256000), 2_506_172_416),
    ],
    ids=["BERT", "XLM-R", "GPT-2", "Gemma 2B"],
)
def test_embeddings_are_counted_once(values, parameters):
    assert costs(values).memory == pytest.approx(2 * parameters, rel=2e-3)


def test_quantised_weights_speed_decode_and_not_a_long_prefill_and_are_untested():
    nested = {"text_config": LLAMA} | AWQ
    decode, prefill = (costs(LLAMA, tokens=n).time / costs(nested, tokens=n).time for n in (1, 8192))
    assert 1.8 < decode < 16 / 4.2 and prefill == pytest.approx(1, abs=0.05)
    assert costs(LLAMA).time_tested and not costs(nested).time_tested and costs(QWEN_32B | AWQ, "L4").time > 0
    with pytest.raises(ValueError, match="'quanto' cannot be costed"):
        costs(LLAMA | {"quantization_config": {"quant_method": "quanto"}})


@pytest.mark.parametrize(
    ("values", "arguments"),
    [
        (DEEPSEEK | {"num_hidden_layers": 4}, {"context": 4096}),
        (DEEPSEEK | {"num_hidden_layers": 4}, {"tokens": 4096}),
        (LLAMA, {"dtype": "fp8"}),
        (LLAMA, {"gpu": "L40S"}),
        (LLAMA | {"sliding_window": 512}, {"context": 4096}),
        (GPT2, {}),
    ],
)
def test_what_was_not_measured_is_marked_and_has_a_wider_interval(values, arguments):
    found, usual = costs(values, **arguments), costs(LLAMA)
    assert (
        not (found.time_tested or found.power_tested)
        and found.time_high / found.time > 1.1 * usual.time_high / usual.time
    )
