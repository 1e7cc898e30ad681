"""A Hugging Face style config from a dict or a file, and its values under their various names."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from gemmviz.shapes import parse_size

ConfigSource = Mapping[str, object] | str | os.PathLike[str]

_LARGEST_FILE = 2**24  # bytes, so that a file of weights is refused unread
_NESTS = ("text_config", "llm_config", "language_config")
_SYNONYMS = {
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "n_kv_heads"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size", "hidden_dim"),
    "hidden_act": ("hidden_activation", "activation_function", "activation"),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
    "sliding_window": ("attention_chunk_size",),  # which is the most that a token attends to
    "sliding_window_pattern": ("_sliding_window_pattern", "no_rope_layer_interval"),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
    "max_position_embeddings": ("n_positions",),
}


class Config:
    """A key that is null counts as left out."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = values

    def key_for(self, key: str) -> str | None:
        """The name under which this config states it."""
        names = (key, *_SYNONYMS.get(key, ()))
        return next((name for name in names if self.values.get(name) is not None), None)

    def get(self, key: str) -> object:
        name = self.key_for(key)
        return self.values[name] if name else None

    def size(self, key: str, default: int | None = None) -> int:
        if name := self.key_for(key):
            return parse_size(f"The config's {name}", self.values[name])
        if default is None:
            raise ValueError(f"The config has no {key}: add it.")
        return default

    def count(self, key: str, default: int | None = 0) -> int:
        """As `size`, but it may be 0."""
        return 0 if self.get(key) == 0 else self.size(key, default)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        if value not in (None, True, False):
            raise ValueError(f"The config's {key} must be true or false, not {value!r}.")
        return default if value is None else bool(value)

    def part(self, key: str) -> "Config":
        if not isinstance(value := self.get(key) or {}, Mapping):
            raise ValueError(f"The config's {key} must hold keys and values, not {value!r}.")
        return Config(value)

    def listed(self, key: str) -> list[object]:
        value = self.get(key)
        if not isinstance(value, list | tuple | None):
            raise ValueError(f"The config's {key} must be a list, not {value!r}.")
        return list(value or ())


def language_model(source: ConfigSource) -> Mapping[str, object]:
    """The keys of the language model, which a multimodal config nests."""
    values = _values(source)
    nest = next((key for key in _NESTS if values.get(key) is not None), None)
    if nest is None:
        return values
    inherited = (
        "model_type",
        "vocab_size",
        "is_encoder_decoder",
        "quantization_config",
        "tie_word_embeddings",
    )
    return {key: values[key] for key in inherited if key in values} | dict(Config(values).part(nest).values)


def _values(source: object) -> Mapping[str, object]:
    if isinstance(source, str | os.PathLike):
        return _read(Path(source).expanduser())
    values = source.to_dict() if hasattr(source, "to_dict") else source
    if not isinstance(values, Mapping):
        raise ValueError(f"config must be a dict or the path of a config.json, not {type(source).__name__}.")
    return values


def _read(path: Path) -> Mapping[str, object]:
    if os.path.isdir(path):
        path /= "config.json"
    if not os.path.isfile(path):
        raise ValueError(
            f"There is no file {str(path)[:200]}: download the model's config.json, or pass a dict."
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is too large for a config: name the model's config.json.")
    try:
        values = json.loads(path.read_bytes())  # from bytes, it tells UTF-8, -16 and -32 and skips a BOM
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({error}): name the model's config.json.") from None
    if not isinstance(values, dict):
        raise ValueError(f"{path} holds no keys and values: name the model's config.json.")
    return values
