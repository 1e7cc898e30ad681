"""What a config's `model_type` implies and its keys do not say, as the transformers library builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class ModelType:
    gated: bool = True  # the MLP has a gate's matrix beside its up and down matrices
    decoder: bool = True  # an encoder has no output head, and keeps no keys from earlier passes
    required: tuple[str, ...] = ()  # keys whose absence means something else here than in other types
    experts: bool = False
    tied: bool = False  # unless its config says otherwise, the output head is the table of tokens too
    positions: int = 0  # the usual rows of its table of positions, if it has one
    full_attention_every: int = 0  # layers, among those with a sliding window; 0 for never
    defaults: Mapping[str, object] = field(default_factory=dict)  # of keys that a saved config may omit


_KV = ("num_key_value_heads",)
_KV_AND_EXPERTS = (*_KV, "moe_intermediate_size")
_PLAIN = ModelType(gated=False)
_FOUR_TIMES, _ONE_KV_HEAD = {"mlp_ratio": 4}, {"multi_query": True}
_ENCODER = ModelType(gated=False, decoder=False, positions=512, defaults={"vocab_size": 30522})
_MIXTURE = ModelType(required=_KV, experts=True)
_LATENT = ModelType(required=("kv_lora_rank", "q_lora_rank", "n_shared_experts"), experts=True)
_WINDOW = {"sliding_window": 4096}
_WINDOW_OFF = _WINDOW | {"use_sliding_window": False}
_QWEN = ModelType(required=_KV, defaults=_WINDOW_OFF)
_QWEN3 = ModelType(required=_KV, defaults=_WINDOW_OFF | {"head_dim": 128})
_QWEN3_MIXTURE = ModelType(required=_KV_AND_EXPERTS, experts=True, defaults=_WINDOW_OFF)
_SHARED = {"n_shared_experts": 1}
_GLM_MIXTURE = ModelType(
    required=_KV_AND_EXPERTS, experts=True, defaults=_SHARED | {"first_k_dense_replace": 1}
)
# The multimodal checkpoints leave these out of their text_config.
_GEMMA3 = {"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208}

MODEL_TYPES = {
    "bert": _ENCODER,
    "bloom": ModelType(gated=False, tied=True, defaults=_FOUR_TIMES),
    "cohere": ModelType(tied=True),
    "cohere2": ModelType(tied=True, full_attention_every=4, defaults=_WINDOW),
    "deepseek_v2": _LATENT,
    "deepseek_v3": _LATENT,
    "distilbert": _ENCODER,
    "falcon": ModelType(tied=True, gated=False, defaults=_FOUR_TIMES | _ONE_KV_HEAD),
    "gemma": ModelType(tied=True, required=_KV, defaults={"head_dim": 256}),
    "gemma2": ModelType(
        tied=True, required=_KV, full_attention_every=2, defaults=_WINDOW | {"head_dim": 256}
    ),
    "gemma3_text": ModelType(tied=True, full_attention_every=6, defaults=_WINDOW | _GEMMA3),
    "glm4": ModelType(required=_KV, defaults={"head_dim": 128}),
    "glm4_moe": _GLM_MIXTURE,
    "glm4v_moe_text": _GLM_MIXTURE,
    "gpt2": ModelType(tied=True, positions=1024, gated=False, defaults={"mlp_ratio": 4, "n_positions": 1024}),
    "gpt_bigcode": ModelType(gated=False, tied=True, positions=1024, defaults=_FOUR_TIMES | _ONE_KV_HEAD),
    "gpt_neox": _PLAIN,
    "gpt_oss": ModelType(
        required=_KV, experts=True, full_attention_every=2, defaults={"head_dim": 64, "sliding_window": 128}
    ),
    "gptj": ModelType(gated=False, defaults=_FOUR_TIMES),
    "granite": ModelType(),
    "granitemoe": ModelType(experts=True),
    "kimi_k2": _LATENT,
    "llama": ModelType(),
    "llama4_text": ModelType(required=_KV, experts=True, full_attention_every=4, defaults=_SHARED),
    "minimax_m2": _MIXTURE,
    "ministral": ModelType(required=_KV, defaults=_WINDOW),
    "mistral": ModelType(required=_KV, defaults=_WINDOW),
    "mixtral": _MIXTURE,
    "nemotron": _PLAIN,
    "olmo": ModelType(),
    "olmo2": ModelType(),
    "olmo3": ModelType(full_attention_every=4, defaults=_WINDOW),
    "olmoe": ModelType(experts=True),
    "opt": ModelType(gated=False, tied=True, positions=2048),
    "phi": _PLAIN,
    "phi3": ModelType(),
    "phimoe": _MIXTURE,
    "qwen2": _QWEN,
    "qwen2_5_vl": _QWEN,
    "qwen2_5_vl_text": _QWEN,
    "qwen2_moe": ModelType(
        required=(*_KV_AND_EXPERTS, "shared_expert_intermediate_size"), experts=True, defaults=_WINDOW_OFF
    ),
    "qwen2_vl": _QWEN,
    "qwen2_vl_text": _QWEN,
    "qwen3": _QWEN3,
    "qwen3_moe": _QWEN3_MIXTURE,
    "qwen3_vl_moe_text": replace(_QWEN3_MIXTURE, tied=True),
    "qwen3_vl_text": _QWEN3,
    "roberta": ModelType(gated=False, decoder=False, positions=512, defaults={"vocab_size": 50265}),
    "smollm3": replace(_QWEN, tied=True),
    "stablelm": ModelType(required=_KV),
    "starcoder2": ModelType(tied=True, gated=False, required=_KV),
    "xlm-roberta": _ENCODER,
}

# Keys that mark layers which are not modelled. Each pattern matches a whole key.
UNMODELLED_KEYS = {
    r"index_topk": "sparse attention",
    r"is_encoder_decoder|(num_)?decoder_layers": "an encoder and a decoder",
    r"(add_)?cross_attention(_layers)?": "cross-attention",
    r"(mamba|ssm|linear|lru)_\w+|(d_)?state(_size)?|conv_(kernel|L_cache)": "state-space or recurrent layers",
    r"block_configs|num_kv_shared_layers|per_layer_config": "layers of different shapes",
}
