"""The sizes of a Transformer's layers, read from its config. What cannot be modelled is refused here."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from gemmviz.transformer.config import Config, ConfigSource, language_model
from gemmviz.transformer.model_types import MODEL_TYPES, UNMODELLED_KEYS, ModelType

_GLU_ACTIVATIONS = ("swiglu", "geglu", "reglu")
_GATED_ACTIVATIONS = ("silu", "swish", *_GLU_ACTIVATIONS)
_LAYER_TYPES = ("full_attention", "sliding_attention", "chunked_attention")
_LATENT_SIZES = ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
_MOST_LAYERS = 100_000


@dataclass(frozen=True)
class Mlp:
    width: int
    key: str  # that states the width, for messages


@dataclass(frozen=True)
class Experts:
    layers: int
    total: int
    per_token: int
    mlp: Mlp
    shared: Mlp | None  # which every token passes through as well
    shared_has_router: bool


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden_size: int
    heads: int
    kv_heads: int
    head_dim: int
    window: int
    window_layers: int
    gated: bool
    mlp: Mlp | None  # of the layers without experts
    experts: Experts | None
    vocab_size: int | None  # None for an encoder, which has no output head
    embeddings: int  # the rows of its tables of tokens and positions that are not the output head's too
    latent: tuple[int, ...]  # the query's rank or 0, and the _LATENT_SIZES; empty for ordinary attention
    config: Config


def read_architecture(source: ConfigSource) -> Architecture:
    stated = language_model(source)
    name = _type_name(Config(stated))
    _refuse_unmodelled(stated, name)
    kind = MODEL_TYPES.get(name) or _like_llama(Config(stated), name)
    config = Config({**kind.defaults, **stated})
    layers, hidden_size, heads = map(config.size, ("num_hidden_layers", "hidden_size", "num_attention_heads"))
    if layers > _MOST_LAYERS:
        raise ValueError(f"The config's num_hidden_layers must be at most {_MOST_LAYERS:,}, not {layers:,}.")
    _check_against_type(config, kind, name)
    experts = _experts(config, layers) if kind.experts or config.get("num_experts") else None
    window_layers, is_latent = _window_layers(config, kind, name, layers), config.get("kv_lora_rank")
    architecture = Architecture(
        layers=layers,
        hidden_size=hidden_size,
        heads=heads,
        kv_heads=_kv_heads(config, heads),
        head_dim=_head_dim(config, hidden_size, heads),
        window=config.size("sliding_window") if window_layers else 0,
        window_layers=window_layers,
        gated=kind.gated,
        mlp=None if experts and experts.layers == layers else _dense_mlp(config, hidden_size),
        experts=experts if experts and experts.layers else None,
        vocab_size=config.size("vocab_size") if kind.decoder else None,
        embeddings=_embeddings(config, kind),
        latent=(config.count("q_lora_rank"), *map(config.size, _LATENT_SIZES)) if is_latent else (),
        config=config,
    )
    if name not in MODEL_TYPES:
        warnings.warn(
            f"{_unknown(name)}. Its activation suggests a gated MLP, so its layers are taken to be Llama's.",
            stacklevel=3,
        )
    return architecture


def _type_name(config: Config) -> str:
    """As stated, or from a class such as Qwen2MoeForCausalLM."""
    if config.get("model_type"):
        return str(config.get("model_type"))
    by_class = {re.sub(r"[_-]|text$", "", name): name for name in reversed(MODEL_TYPES)}
    classes = (re.split("For|LMHead|Model", str(name))[0].lower() for name in config.listed("architectures"))
    return next((by_class[name] for name in classes if name in by_class), "")


def _unknown(name: str) -> str:
    return f"The model_type {name!r} is not known" if name else "The config has no model_type"


def _refuse_unmodelled(stated: Mapping[str, object], name: str) -> None:
    for pattern, what in UNMODELLED_KEYS.items():
        for key, value in stated.items():
            if re.fullmatch(pattern, str(key)) and value:
                model = f"This {name} model" if name else "This model"
                raise ValueError(f"{model} has {what} (its config sets {key}), which cannot be modelled.")


def _like_llama(config: Config, name: str) -> ModelType:
    remedy = 'if it is built like a known type, such as "llama", "mixtral" or "gpt2", set model_type to that'
    for key, value in config.values.items():
        if re.search("expert|moe", str(key)) and value:
            raise ValueError(f"{_unknown(name)}, so its {key} cannot be read: {remedy}.")
    if config.get("hidden_act") not in _GATED_ACTIVATIONS:
        raise ValueError(
            f"{_unknown(name)}, and hidden_act does not tell whether its MLP is gated: {remedy}."
        )
    return ModelType()


def _check_against_type(config: Config, kind: ModelType, name: str) -> None:
    for key in kind.required:
        if key not in config.values and config.get(key) is None:
            raise ValueError(f"The config has no {key}, which a {name} model needs: add it.")
    if not kind.gated and (activation := config.get("hidden_act")) in _GLU_ACTIVATIONS:
        raise ValueError(f"The MLP of a {name} model has no gate, so its activation cannot be {activation}.")
    if config.get("word_embed_proj_dim") not in (None, config.get("hidden_size")):
        raise ValueError("The config's word_embed_proj_dim projects the embeddings, which is not modelled.")


def _embeddings(config: Config, kind: ModelType) -> int:
    in_head = kind.decoder and config.flag("tie_word_embeddings", default=kind.tied)
    positions = kind.positions and config.count("max_position_embeddings", kind.positions)
    return config.count("vocab_size", None) * (not in_head) + positions


def _kv_heads(config: Config, heads: int) -> int:
    if config.flag("multi_query") and not config.flag("new_decoder_architecture"):
        return 1
    kv_heads = config.size("num_key_value_heads", heads)
    if heads % kv_heads:
        raise ValueError(f"num_key_value_heads, {kv_heads}, must divide num_attention_heads, {heads}.")
    return kv_heads


def _head_dim(config: Config, hidden_size: int, heads: int) -> int:
    if config.get("head_dim") is None and hidden_size % heads:
        raise ValueError(
            f"num_attention_heads, {heads}, does not divide hidden_size, {hidden_size}: add head_dim."
        )
    return config.size("head_dim", hidden_size // heads)


def _window_layers(config: Config, kind: ModelType, name: str, layers: int) -> int:
    """How many layers attend to a sliding window alone."""
    if config.get("layer_types") is not None:
        types = config.listed("layer_types")
        if other := [layer for layer in types if layer not in _LAYER_TYPES]:
            raise ValueError(f"The config's layer_types has {other[0]!r}, which cannot be modelled.")
        if len(types) != layers:
            raise ValueError(f"The config's layer_types lists {len(types)} layers, and it has {layers}.")
        return layers - types.count("full_attention")
    if not config.get("sliding_window") or not config.flag("use_sliding_window", default=True):
        return 0
    if name in ("qwen2_moe", "qwen3_moe", "smollm3"):  # each picks its layers by a rule of its own
        raise ValueError(f"use_sliding_window does not say which layers of {name} slide: add layer_types.")
    if "use_sliding_window" in kind.defaults:
        return max(layers - config.count("max_window_layers", None), 0)
    every = config.size("sliding_window_pattern", kind.full_attention_every)
    return layers - layers // every if every else layers


def _mlp(config: Config, key: str, copies: int = 1) -> Mlp:
    return Mlp(copies * config.size(key), config.key_for(key) or key)


def _dense_mlp(config: Config, hidden_size: int) -> Mlp:
    if config.get("intermediate_size") is None and config.get("mlp_ratio"):
        return Mlp(config.size("mlp_ratio") * hidden_size, "intermediate_size")
    return _mlp(config, config.key_for("intermediate_size_mlp") or "intermediate_size")


def _experts(config: Config, layers: int) -> Experts | None:
    total = config.count("num_experts", None)
    if not total:
        return None
    per_token = config.size("num_experts_per_tok")
    if per_token > total:
        raise ValueError(f"num_experts_per_tok, {per_token}, is more than the {total} experts.")
    step, dense = config.size("decoder_sparse_step", 1), config.listed("mlp_only_layers")
    candidates = range(config.count("first_k_dense_replace"), layers)
    sparse = sum((layer + 1) % step == 0 and layer not in dense for layer in candidates)
    sparse = len(config.listed("moe_layers")) or sparse
    own_width = config.get("moe_intermediate_size") is not None
    width_key = "moe_intermediate_size" if own_width else "intermediate_size"
    shared, routed = None, bool(config.count("shared_expert_intermediate_size"))
    if routed:
        shared = _mlp(config, "shared_expert_intermediate_size")
    elif copies := config.count("n_shared_experts"):
        shared = _mlp(config, width_key, copies)
    return Experts(sparse, total, per_token, _mlp(config, width_key), shared, routed)
