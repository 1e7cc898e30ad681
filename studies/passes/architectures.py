"""The sizes of the models whose passes are measured, from their published configs, and the passes."""

from typing import Any


def _config(model_type: str, *sizes: int, **more: int) -> dict[str, Any]:
    keys = (
        "num_hidden_layers hidden_size num_attention_heads num_key_value_heads intermediate_size vocab_size"
    )
    return {"model_type": model_type, **dict(zip(keys.split(), sizes, strict=True)), **more}


def _experts(total: int, per_token: int, width: int) -> dict[str, int]:
    return {"num_experts": total, "num_experts_per_tok": per_token, "moe_intermediate_size": width}


FITTED = {
    "Llama 3.2 1B": _config("llama", 16, 2048, 32, 8, 8192, 128256),
    "OLMoE 1B-7B": _config("olmoe", 16, 2048, 16, 16, 1024, 50304, **_experts(64, 8, 1024)),
    "Llama 3 8B": _config("llama", 32, 4096, 32, 8, 14336, 128256),
    "Qwen2.5 0.5B": _config("qwen2", 24, 896, 14, 2, 4864, 151936),
    "Phi-3 mini": _config("phi3", 32, 3072, 32, 32, 8192, 32064),
    "Qwen2.5 14B": _config("qwen2", 48, 5120, 40, 8, 13824, 152064),
    "Mixtral 8x7B": _config("mixtral", 32, 4096, 32, 8, 14336, 32000, **_experts(8, 2, 14336)),
    "Qwen3 30B-A3B": _config(
        "qwen3_moe", 48, 2048, 32, 4, 6144, 151936, head_dim=128, **_experts(128, 8, 768)
    ),
}
# Nothing may be fitted or tuned on their passes.
SET_ASIDE = {
    "Qwen2.5 1.5B": _config("qwen2", 28, 1536, 12, 2, 8960, 151936),
    "Mistral NeMo 12B": _config("llama", 40, 5120, 32, 8, 14336, 131072, head_dim=128),
    "Qwen1.5-MoE A2.7B": _config(
        "qwen2_moe",
        24,
        2048,
        16,
        16,
        5632,
        151936,
        shared_expert_intermediate_size=5632,
        **_experts(60, 4, 1408),
    ),
}
CONFIGS = FITTED | SET_ASIDE
# Tokens, sequences and context.
_DECODE = ((1, 128), (1, 16384), (4, 4096), (8, 1024), (16, 16384), (32, 512), (64, 128), (64, 4096))
_PREFILL = ((1, 128), (1, 512), (1, 4096), (64, 128), (1, 16384))
PASSES = [(1, *each) for each in _DECODE] + [(tokens, count, tokens) for count, tokens in _PREFILL]
