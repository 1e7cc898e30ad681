"""A module's products by PyTorch's dispatch, against its own FLOP counter and against `transformer_products`.

They need PyTorch and transformers, so `.ci/torch` runs them.
"""

from collections import OrderedDict

import pytest

import gemmviz as gv
from gemmviz.models.advice import size_advice
from gemmviz.transformer.architecture import read_architecture
from gemmviz.transformer.memory import memory_of
from gemmviz.transformer.model_types import MODEL_TYPES
from gemmviz.transformer.products import parse_pass

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
nn = torch.nn
SMALL = {
    "num_hidden_layers": 4,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "vocab_size": 99,
    "pad_token_id": 0,
}
LLAMA = SMALL | {"num_key_value_heads": 2, "intermediate_size": 96, "head_dim": 16}
MIXTURE = LLAMA | {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
LATENT = MIXTURE | {
    "num_key_value_heads": 4,
    "n_routed_experts": 8,
    "kv_lora_rank": 24,
    "n_group": 1,
    "topk_group": 1,
}
LATENT |= {"qk_nope_head_dim": 8, "qk_rope_head_dim": 16, "v_head_dim": 12, "first_k_dense_replace": 1}
MODELS = {
    "gpt2": SMALL,
    "gpt_neox": SMALL | {"intermediate_size": 96},
    "bert": SMALL | {"intermediate_size": 96},
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "phi3"), LLAMA),
    **dict.fromkeys(("mixtral", "minimax_m2"), LLAMA | {"num_local_experts": 8, "num_experts_per_tok": 2}),
    **dict.fromkeys(("qwen3_moe", "qwen2_moe"), MIXTURE | {"num_experts": 8}),
    "glm4_moe": MIXTURE | {"n_routed_experts": 8},
    "deepseek_v3": LATENT | {"q_lora_rank": 40},
    "deepseek_v2": LATENT | {"q_lora_rank": None},
}


def totals(products):
    """The weights, their multiply-adds, and those of attention."""
    sizes = products.n * products.k * products.batch * products["count"]
    is_attention = products.name.str.startswith("attention")
    return sizes[~is_attention].sum(), *(
        (sizes * products.m)[rows].sum() for rows in (~is_attention, is_attention)
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_has_the_products_of_its_config(name):
    config, tokens = transformers.AutoConfig.for_model(name, **MODELS[name]), torch.zeros(3, 21, dtype=int)
    if name == "bert":
        found = gv.torch_products(transformers.BertModel(config, add_pooling_layer=False), tokens)
    else:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        found = gv.torch_products(model, tokens, attention_mask=tokens + 1, logits_to_keep=1)
    assert totals(found) == totals(gv.transformer_products(config, tokens=21, sequences=3))


@pytest.mark.parametrize(
    "changes", [{}, {"interleave_moe_layer_step": 2, "num_local_experts": 128}], ids=["Scout", "Maverick"]
)
def test_llama_4_has_the_weights_of_the_real_model(changes):
    config = transformers.Llama4TextConfig(**changes)
    with torch.device("meta"):
        weights = [
            each.numel()
            for name, each in transformers.Llama4ForCausalLM(config).named_parameters()
            if each.dim() > 1 and "embed" not in name
        ]
    assert totals(gv.transformer_products(config, sequences=10**5))[0] == sum(weights)


@pytest.mark.parametrize(
    "name", sorted({*MODELS, *(x for x, kind in MODEL_TYPES.items() if kind.tied or kind.positions)})
)
def test_the_memory_is_that_of_the_real_models_matrices(name):
    if name == "qwen3_vl_moe_text":
        pytest.skip("transformers has no class for it alone")
    config = transformers.AutoConfig.for_model(name, **MODELS.get(name, {}))
    is_encoder, values = not MODEL_TYPES[name].decoder, config.to_dict()
    values.pop("tie_word_embeddings", None)  # as a saved config may
    with torch.device("meta"):
        model = (transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM).from_config(
            config
        )
    weights = sum(x.numel() for key, x in model.named_parameters() if x.dim() > 1 and "pooler" not in key)
    found, _ = memory_of(read_architecture(values), parse_pass(1, 1, 1, 1), item=2)
    assert found == pytest.approx(2 * weights, abs=4 * config.hidden_size)  # two rows, for BERT's segments


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.picture = nn.Conv2d(4, 6, 3, groups=2)
        self.layers = nn.TransformerEncoderLayer(36, 2, 50, batch_first=True)
        self.left, self.vector = nn.Parameter(torch.ones(7, 6)), nn.Parameter(torch.ones(36))

    def forward(self, x, scale):
        x = self.layers(self.picture(x).flatten(2)) * scale
        return self.left @ x[0], x @ self.vector


def test_any_module_has_the_flops_that_pytorch_counts_and_stays_as_it_was():
    from torch.utils.flop_counter import FlopCounterMode

    module, x = Mixed().eval(), torch.ones(5, 4, 8, 8)
    found = gv.torch_products(module, x, scale=2)
    assert module.left.sum() == 42 and found.set_index("name").loc["picture"].tolist() == [180, 3, 18, 2, 1]
    with FlopCounterMode(display=False) as counter:
        module.to("meta")(x.to("meta"), 2)
    assert (
        2 * sum(totals(found)[1:]) == counter.get_total_flops() + 2 * 5 * 6 * 36
    )  # which leaves out x @ vector
    assert found.set_index("name").loc["Mixed"].to_numpy().tolist() == [[36, 7, 6, 1, 1], [30, 1, 36, 1, 1]]


def test_a_module_that_reads_its_values_is_refused():
    class Choosy(nn.Module):
        def forward(self, x):
            return x @ x if x.sum() > 0 else x

    with pytest.raises(ValueError, match="hold no values"):
        gv.torch_products(Choosy(), torch.ones(2, 2))


def test_a_recurrent_layer_is_listed_and_a_module_with_no_product_is_empty():
    assert totals(gv.torch_products(nn.LSTM(8, 16), torch.ones(5, 2, 8)))[1] == 5 * 2 * 4 * 16 * (8 + 16)
    assert size_advice(gv.torch_products(nn.ReLU(), torch.ones(2)), "H200").empty


def test_a_layer_that_is_called_attention_still_has_weights():
    module = nn.Sequential(OrderedDict(attention=nn.Linear(4, 6)))
    assert totals(gv.torch_products(module, torch.ones(2, 4))) == (24, 48, 0)
