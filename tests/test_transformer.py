"""A Transformer's products, against published parameter counts and the rules of sharing them out."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import gemmviz as gv

pytestmark = pytest.mark.filterwarnings("error")


def config(model_type, layers, hidden, heads, kv_heads, mlp, vocab, **more):
    keys = (
        "num_hidden_layers hidden_size num_attention_heads num_key_value_heads intermediate_size vocab_size"
    )
    sizes = dict(zip(keys.split(), (layers, hidden, heads, kv_heads, mlp, vocab), strict=True))
    return {"model_type": model_type, **sizes, **more}


LLAMA = config("llama", 32, 4096, 32, 8, 14336, 128256)
MISTRAL = config("mistral", 32, 4096, 32, 8, 14336, 32000, sliding_window=4096)
MIXTRAL = config("mixtral", 32, 4096, 32, 8, 14336, 32000, num_local_experts=8, num_experts_per_tok=2)
QWEN = config("qwen2", 28, 3584, 28, 4, 18944, 152064, sliding_window=1024, use_sliding_window=False)
QWEN_MOE = config(
    "qwen2_moe", 24, 2048, 16, 16, 5632, 151936, num_experts=60, num_experts_per_tok=4,
    moe_intermediate_size=1408, shared_expert_intermediate_size=5632,
)  # fmt: skip
GEMMA = config("gemma2", 26, 2304, 8, 4, 9216, 256000, head_dim=256, sliding_window=4096)
GPT2 = {
    "model_type": "gpt2",
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_inner": None,
    "vocab_size": 50257,
}
FALCON = {"model_type": "falcon", "n_layer": 32, "hidden_size": 4544, "n_head": 71, "vocab_size": 65024}
DEEPSEEK = config(
    "deepseek_v3",
    61,
    7168,
    128,
    128,
    18432,
    129280,
    n_routed_experts=256,
    num_experts_per_tok=8,
    n_shared_experts=1,
    moe_intermediate_size=2048,
    first_k_dense_replace=3,
    q_lora_rank=1536,
    kv_lora_rank=512,
    qk_nope_head_dim=128,
    qk_rope_head_dim=64,
    v_head_dim=128,
)
SCOUT = config(
    "llama4_text",
    48,
    5120,
    40,
    8,
    8192,
    202048,
    num_local_experts=16,
    num_experts_per_tok=1,
    intermediate_size_mlp=16384,
    attention_chunk_size=8192,
)
MAVERICK = SCOUT | {"num_local_experts": 128, "interleave_moe_layer_step": 2}
BERT = config("bert", 12, 768, 12, 12, 3072, 30522)


def without(values, key):
    return {name: value for name, value in values.items() if name != key}


def rows(values, **arguments):
    """m, n, k, batch and count by name."""
    products = gv.transformer_products(values, **arguments).set_index("name")
    assert products.index.is_unique
    return {name: tuple(row) for name, *row in products.itertuples()}


def flops(products):
    return int((2 * products.m * products.n * products.k * products.batch * products["count"]).sum())


def with_weights(products):
    return products[~products.name.str.startswith("attention")]


def weights(products):
    return flops(with_weights(products).assign(m=1)) // 2


# The checkpoints' parameters, and those of them that no product uses: untied embeddings, norms and biases.
@pytest.mark.parametrize(
    ("values", "published", "unmultiplied"),
    [
        (LLAMA, 8_030_261_248, (128256 + 65) * 4096),
        (MISTRAL, 7_241_732_096, (32000 + 65) * 4096),
        (MIXTRAL, 46_702_792_704, (32000 + 65) * 4096),
        (QWEN, 7_615_616_512, (152064 + 57) * 3584 + 28 * 4608),
        (QWEN_MOE, 14_315_784_192, (151936 + 49 + 24 * 3) * 2048),
        (DEEPSEEK, 671_026_404_352, (129280 + 123) * 7168 + 61 * 2048),
        (GEMMA, 2_614_341_888, 105 * 2304),
        (GPT2, 124_439_808, (1024 + 2 + 12 * 13) * 768),
        (FALCON, 6_921_720_704, 66 * 4544),
        (BERT, 109_482_240, (30522 + 512 + 2 + 2 + 12 * 13 + 769) * 768),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_the_weights_are_the_published_parameters(values, published, unmultiplied):
    products = gv.transformer_products(values, sequences=1000)
    assert weights(products) + unmultiplied == published
    if "num_experts_per_tok" not in values:
        assert flops(with_weights(products)) == 2 * 1000 * (published - unmultiplied)


@pytest.mark.parametrize(("values", "active"), [(MIXTRAL, 12.9e9), (QWEN_MOE, 2.7e9)])
@pytest.mark.parametrize("sequences", [1, 2, 3, 7, 50, 4097])
def test_each_token_uses_the_published_active_parameters(values, active, sequences):
    one, many = (with_weights(gv.transformer_products(values, sequences=count)) for count in (1, sequences))
    assert weights(one) + values["vocab_size"] * values["hidden_size"] == pytest.approx(active, abs=0.05e9)
    assert flops(many) == 2 * sequences * weights(one)


@pytest.mark.parametrize(
    ("values", "total", "active"), [(DEEPSEEK, 671, 37), (SCOUT, 109, 17), (MAVERICK, 400, 17)]
)
@pytest.mark.parametrize("tokens", [1, 2])
def test_current_models_have_their_makers_billions_of_parameters(values, total, active, tokens):
    """Llama 4's totals include an encoder of pictures, of about a billion."""
    embeddings, nested = (
        values["vocab_size"] * values["hidden_size"],
        {"model_type": "outer", "text_config": values},
    )
    products = gv.transformer_products(nested, tokens, 10**4)
    assert (weights(products) + embeddings) / 1e9 == pytest.approx(total, abs=1.3)
    in_layers = flops(with_weights(products)[lambda rows: rows.name != "lm_head"]) / (2 * tokens * 10**4)
    assert (in_layers + 2 * embeddings) / 1e9 == pytest.approx(active, abs=0.6)


@pytest.mark.parametrize(("name", "like"), [("kimi_k2", DEEPSEEK), ("qwen3_vl_moe_text", QWEN_MOE)])
def test_a_mixture_inside_a_multimodal_config_is_read(name, like):
    assert rows({"model_type": "outer", "text_config": like | {"model_type": name}}) == rows(like)


def test_a_decode_step_of_llama():
    products = gv.transformer_products(LLAMA, sequences=8, context=4096)
    assert list(products.columns) == ["name", "m", "n", "k", "batch", "count"]
    assert set(products.dtypes[1:]) == {np.dtype("int64")}
    assert rows(LLAMA, sequences=8, context=4096) == {
        "qkv_proj": (8, 6144, 4096, 1, 32),
        "attention_scores": (4, 4096, 128, 64, 32),
        "attention_values": (4, 128, 4096, 64, 32),
        "o_proj": (8, 4096, 4096, 1, 32),
        "gate_up_proj": (8, 28672, 4096, 1, 32),
        "down_proj": (8, 4096, 14336, 1, 32),
        "lm_head": (8, 128256, 4096, 1, 1),
    }


def test_a_prefill_attends_to_itself_and_scores_only_its_last_token():
    found = rows(GPT2, tokens=100, sequences=2)
    assert found["up_proj"] == (200, 3072, 768, 1, 12)
    assert found["attention_scores"] == (100, 100, 64, 24, 12)
    assert found["lm_head"] == (2, 50257, 768, 1, 1)


@pytest.mark.parametrize("tokens", [1, 2, 5, 16, 40, 400])
def test_the_experts_in_use_are_those_of_a_simulated_router(tokens):
    picks = np.random.default_rng(0).random((200, tokens, 60)).argpartition(4)[..., :4]
    simulated = np.mean([len(np.unique(trial)) for trial in picks])
    products = gv.transformer_products(QWEN_MOE, tokens=tokens)
    assert products[products.name.str.endswith("experts_down_proj")].batch.sum() == pytest.approx(
        simulated, abs=1
    )


@pytest.mark.parametrize(
    ("changes", "sparse"),
    [({"decoder_sparse_step": 2, "mlp_only_layers": [0, 1]}, 11), ({"first_k_dense_replace": 3}, 21)],
)
def test_layers_without_experts_have_a_dense_mlp(changes, sparse):
    found = rows(QWEN_MOE | changes)
    assert found["down_proj"] == (1, 2048, 5632, 1, 24 - sparse)
    assert found["experts_down_proj"] == (1, 2048, 1408, 4, sparse)
    assert found["shared_down_proj"][-1] == sparse


@pytest.mark.parametrize(
    ("values", "window", "sliding"),
    [
        (MISTRAL, 4096, 32),
        (MISTRAL | {"sliding_window": None}, None, 0),
        (MISTRAL | {"sliding_window": 20000}, None, 0),
        (GEMMA, 4096, 13),
        (GEMMA | {"model_type": "gemma3_text", "sliding_window": 512}, 512, 22),
        (GEMMA | {"layer_types": ["sliding_attention"] * 3 + ["full_attention"] * 23}, 4096, 3),
        (SCOUT, 8192, 36),
        (QWEN, None, 0),
        (QWEN | {"use_sliding_window": True, "max_window_layers": 21}, 1024, 7),
    ],
)
def test_a_sliding_window_shortens_its_layers_attention(values, window, sliding):
    products = gv.transformer_products(values, context=10000)
    scores = products[products.name.str.startswith("attention_scores")]
    expected = {10000: values["num_hidden_layers"] - sliding, window: sliding}
    assert dict(zip(scores.n, scores["count"], strict=True)) == {n: c for n, c in expected.items() if c}


@pytest.mark.parametrize("values", [LLAMA, MIXTRAL, QWEN_MOE, GEMMA])
@pytest.mark.parametrize("gpus", [2, 4])
def test_the_gpus_together_do_one_gpus_work_and_each_routes(values, gpus):
    whole, part = (gv.transformer_products(values, 3, 5, 5000, count) for count in (1, gpus))
    routing = whole.name.str.endswith("router")
    assert_frame_equal(whole[routing], part[routing])
    assert gpus * flops(part[~routing]) == flops(whole[~routing])
    assert gpus * weights(part[~routing]) == weights(whole[~routing])


def test_kv_heads_are_replicated_and_the_vocabulary_padded():
    found = rows(LLAMA, context=64, tensor_parallel=16)
    assert found["qkv_proj"][1] == (2 + 1 + 1) * 128 and found["attention_scores"] == (2, 64, 128, 1, 32)
    assert rows(GPT2, tensor_parallel=2)["lm_head"][1] == 25129


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_its_folder(tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA, indent=2), encoding)
    assert rows(tmp_path) == rows(str(tmp_path / "config.json")) == rows(LLAMA)


@pytest.mark.parametrize(
    "values",
    [
        {"model_type": "llava", "hidden_size": 1, "text_config": LLAMA},
        {"vocab_size": 128256, "text_config": without(LLAMA, "vocab_size")},
        without(LLAMA, "model_type") | {"architectures": ["LlamaForCausalLM"]},
        LLAMA | {"head_dim": None, "hidden_size": 4096.0, "tie_word_embeddings": True},
        SimpleNamespace(to_dict=lambda: LLAMA),
    ],
)
def test_other_ways_to_say_the_same(values):
    assert rows(values) == rows(LLAMA)


def test_an_unknown_type_with_llamas_activation_is_read_with_a_warning():
    with pytest.warns(UserWarning, match="'mine' is not known"):
        assert rows(LLAMA | {"model_type": "mine", "hidden_act": "silu"}) == rows(LLAMA)


@pytest.mark.parametrize("key", [key for key in MIXTRAL if key != "num_local_experts"])
@pytest.mark.parametrize("value", [..., -1, 2.5, "8", True, [8], {}, float("nan")])
def test_a_missing_or_senseless_key_is_named(key, value):
    with pytest.raises(ValueError, match=key):
        gv.transformer_products(without(MIXTRAL, key) if value is ... else MIXTRAL | {key: value})


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (without(DEEPSEEK, "v_head_dim"), "v_head_dim"),
        (DEEPSEEK | {"index_topk": 2048}, "sparse attention"),
        ({"model_type": "mamba", "hidden_size": 768, "state_size": 16}, "mamba.*state-space"),
        ({"model_type": "t5", "d_model": 512, "is_encoder_decoder": True}, "t5.*is_encoder_decoder"),
        (LLAMA | {"model_type": "mine", "hidden_act": "gelu"}, "'mine'.*gated"),
        (MIXTRAL | {"model_type": "mine", "hidden_act": "silu"}, "'mine'.*num_local_experts"),
        (without(MIXTRAL, "num_local_experts"), "num_experts"),
        (without(QWEN_MOE, "moe_intermediate_size"), "moe_intermediate_size"),
        (MIXTRAL | {"num_experts_per_tok": 9}, "num_experts_per_tok"),
        (LLAMA | {"layer_types": ["linear_attention"] * 32}, "linear_attention"),
        (LLAMA | {"layer_types": ["full_attention"]}, "layer_types"),
        (LLAMA | {"num_key_value_heads": 5}, "num_key_value_heads"),
        (LLAMA | {"hidden_size": 4100}, "head_dim"),
        (LLAMA | {"num_hidden_layers": 10**12}, "num_hidden_layers"),
        (LLAMA | {"vocab_size": 10**30}, "lm_head"),
        (GPT2 | {"activation_function": "swiglu"}, "swiglu"),
        (GPT2 | {"word_embed_proj_dim": 512}, "word_embed_proj_dim"),
        (QWEN_MOE | {"use_sliding_window": True}, "layer_types"),
        (FALCON | {"multi_query": "no"}, "multi_query"),
        ({"text_config": "llama"}, "text_config"),
        ([LLAMA], "dict"),
        ("meta-llama/Meta-Llama-3-8B", "no file"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(values, cause):
    with pytest.raises(ValueError, match=cause):
        gv.transformer_products(values)


@pytest.mark.parametrize("contents", [b"", b'{"a": ', b"[1]", b"\x80\x02}q", b"[" * 100_000], ids=len)
def test_a_file_that_is_no_config_is_named(tmp_path, contents):
    (tmp_path / "mine.json").write_bytes(contents)
    with pytest.raises(ValueError, match=r"mine\.json"):
        gv.transformer_products(tmp_path / "mine.json")


@pytest.mark.parametrize(
    ("values", "arguments", "cause"),
    [
        (LLAMA, {"tensor_parallel": 3}, "num_attention_heads"),
        (QWEN, {"tensor_parallel": 7}, "num_key_value_heads"),
        (LLAMA | {"intermediate_size": 1001}, {"tensor_parallel": 2}, "intermediate_size"),
        (QWEN_MOE | {"moe_intermediate_size": 1001}, {"tensor_parallel": 2}, "moe_intermediate_size"),
        (LLAMA, {"tensor_parallel": 0}, "tensor_parallel"),
        (LLAMA, {"tokens": 1.5}, "tokens"),
        (LLAMA, {"sequences": None}, "sequences"),
        (LLAMA, {"tokens": 9, "context": 8}, "context"),
    ],
)
def test_bad_arguments_are_named(values, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gv.transformer_products(values, **arguments)
