"""The bytes of a Transformer's weights and KV cache, and whether a pass fits a GPU."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.transformer.architecture import Architecture
from gemmviz.transformer.products import Pass, products_of

NEVER_NARROWED = "attention|.*router|lm_head"
_USABLE = 15 / 16  # of a GPU's stated memory, which leaves room for its driver and for activations
_MOST_GPUS = 64


def stored_bits(model: Architecture, names: pd.Series) -> np.ndarray:
    """Of each product's weights, with their scales. NaN where the config does not narrow them."""
    stated = model.config.part("quantization_config")
    if not stated.values:
        return np.full(len(names), np.nan)
    method, group = str(stated.get("quant_method")).lower(), stated.get("group_size")
    known = {"fp8": 8, "fbgemm_fp8": 8, "mxfp4": 4.25}
    known["bitsandbytes"] = 8 if stated.get("load_in_8bit") else 4.5
    if method in ("awq", "gptq"):  # a group has a 16-bit scale and a zero. -1 makes a whole row one group
        bits, group = stated.size("bits"), math.inf if group == -1 else stated.size("group_size")
        known[method] = bits + (16 + bits) / group
    if method not in known:
        raise ValueError(f"The quant_method {method!r} cannot be costed: only awq, gptq, {', '.join(known)}.")
    narrowed = names.str.contains("experts_") if method == "mxfp4" else ~names.str.match(NEVER_NARROWED)
    return np.where(narrowed, known[method], np.nan)


def operand_bytes(model: Architecture, products: pd.DataFrame, item: int) -> Any:
    """Of each product's weights or cache. `item` is the bytes of a number that is not quantised."""
    unquantised = np.where(products.name.str.match(NEVER_NARROWED), max(item, 2), item)
    each = np.fmin(stored_bits(model, products.name) / 8, unquantised)
    each *= products.name.to_numpy() != "attention_values_latent"  # those are the keys
    return each * products.n * products.k * products.batch * products["count"]


def memory_of(model: Architecture, step: Pass, item: int) -> tuple[float, float]:
    """The bytes of the weights, and of the KV cache, on one GPU."""
    products = products_of(model, replace(step, tokens=1, sequences=(many := 2**20)))  # with every expert
    sizes, is_cache = operand_bytes(model, products, item), products.name.str.startswith("attention")
    embeddings = max(item, 2) * model.hidden_size * model.embeddings / step.gpus
    cache = sizes[is_cache].sum() * step.sequences / many if model.vocab_size else 0  # an encoder keeps none
    return sizes[~is_cache].sum() + embeddings, cache


def fits(size: float, memory: float) -> bool:
    return not size > _USABLE * memory  # so a memory that is not known holds anything


def fewest_gpus(model: Architecture, step: Pass, item: int, memory: float) -> int:
    """That can share each layer, or else that have enough memory between them."""
    least = math.ceil(np.fmax(sum(memory_of(model, replace(step, gpus=1), item)) / (_USABLE * memory), 1))
    for gpus in range(least, _MOST_GPUS + 1):
        with suppress(ValueError):  # they do not divide a size
            if fits(sum(memory_of(model, replace(step, gpus=gpus), item)), memory):
                return gpus
    return least


def positions_of(model: Architecture) -> float:
    """Scaled RoPE can reach past the stated limit."""
    config = model.config
    rope = config.part(config.key_for("rope_scaling") or "rope_parameters")
    stated, factor = config.count("max_position_embeddings") or math.inf, rope.get("factor")
    trained = rope.count("original_max_position_embeddings")
    return max(stated, trained * factor) if isinstance(factor, int | float) else stated
