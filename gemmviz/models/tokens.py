"""What a Transformer's token costs: its products by the one model, and a few terms for the rest of a pass."""

import json
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gemmviz.devices import Device, find_device
from gemmviz.dtypes import DTYPES, parse_dtype
from gemmviz.models.building import model_for
from gemmviz.models.stored import FOLDER, REFERENCE_GPU
from gemmviz.transformer.architecture import Architecture, read_architecture
from gemmviz.transformer.config import ConfigSource
from gemmviz.transformer.memory import (
    NEVER_NARROWED,
    fewest_gpus,
    fits,
    memory_of,
    operand_bytes,
    positions_of,
)
from gemmviz.transformer.products import Pass, parse_pass, products_of

GPUS = ("B200", "H200", "H100", "A100 SXM 80GB", "RTX 4090", "L4", "T4")
FIT_FILE = FOLDER / "passes.json"  # a factor for each term, and a margin
_KERNELS_A_LAYER = 6  # besides its products: two norms, RoPE, the gate, and attention in two parts
_GROUPED, _BYTES_A_CYCLE = 1.4, 18.4  # on the H200: its time over cuBLAS's, and DRAM's bytes for each SM
_UNTESTED = 0.2  # a margin in logs, which is a judgement
_HELD = 0.985  # of its limit, by a board that would draw more
_COLUMNS = "products_time basis time_tested power_tested memory fewest_gpus reason".split()
_AMOUNTS = [f"{figure}{end}" for figure in ("time", "energy") for end in ("", "_low", "_high")]


def product_costs(products: pd.DataFrame, gpu: str | Device, dtype: object = "bfloat16") -> pd.DataFrame:
    """The products, with the predicted seconds and joules of all `count` launches of each by cuBLAS.

    Operands come from DRAM. In FP8, attention, the routers and the output head stay in bfloat16.

    Parameters
    ----------
    products
        A table from `gemmviz.transformer_products`.
    gpu
        A listed GPU's name, or a `Device`.
    dtype
        The number type, such as "float16".

    Examples
    --------
    >>> from gemmviz.models.tokens import product_costs
    >>> gpt2 = dict(model_type="gpt2", n_layer=12, n_embd=768, n_head=12, vocab_size=50257)
    >>> costs = product_costs(gv.transformer_products(gpt2), "L4")
    >>> bool((costs.time > 0).all())
    True
    """
    element = DTYPES[parse_dtype(dtype)]
    wide = element.result if element.bytes < element.result_bytes else element.name
    m, n, k, batch = products[["m", "n", "k", "batch"]].to_numpy().T
    predicted = model_for(gpu).predict(
        m,
        n,
        k,
        config="cublas",
        dtype=np.where(products.name.str.match(NEVER_NARROWED), wide, element.name),
        layout=np.where(products.name.str.startswith("attention_values"), "nn", "nt"),
        batch=batch,
        cache="cold",
    )
    amounts = {name: predicted[name].values * products["count"] for name in (*_AMOUNTS, "sustained_time")}
    labels = {name: predicted[name].values for name in ("bound", "basis", "power_tested")}
    return products.assign(**amounts, **labels)


@cache
def _unit_costs(gpu: Device, dtype: str) -> np.ndarray:
    """Seconds and joules of a multiply-add, a byte and a launch, from a large, thin and tiny product."""
    m, n, k = np.array([(8192, 8192, 8192), (8, 16384, 16384), (16, 64, 64)]).T
    found = model_for(gpu).predict(m, n, k, "cublas", dtype, "nt", cache=["cold", "cold", "warm"])
    units = [8192**3, 16384**2 * DTYPES[dtype].bytes, 1]
    return np.array([found.sustained_time / units, found.energy / units]).T


def terms_of(model: Architecture, step: Pass, costs: pd.DataFrame, gpu: Device, dtype: str) -> pd.DataFrame:
    """The seconds and joules of each term of a pass, before its fitted factor. `costs` are its products'."""
    element, names, m = DTYPES[dtype], costs.name.str, costs.m.to_numpy()
    multiply_add, byte, launch = _unit_costs(gpu, element.result if element.bytes == 1 else dtype)
    work = 1.0 * m * costs.n * costs.k * costs.batch * costs["count"]
    sizes = operand_bytes(model, costs, element.bytes)
    is_attention, is_expert, is_wide = (names.contains(x) for x in ("attention", "experts_", NEVER_NARROWED))
    # Quantised weights arrive sooner, and are then multiplied in the type of the activations.
    saved = np.outer(np.where(is_wide, max(element.bytes, 2), element.bytes) * work / m - sizes, byte)
    own = costs[["sustained_time", "energy"]].to_numpy()
    own = np.maximum(own - saved, arithmetic := np.minimum(own, np.outer(work, multiply_add)))
    # A grouped product is held back by its SMs, which a slower DRAM hides.
    of_dram = np.fmin(gpu.bandwidth / (gpu.sms * gpu.clock) / _BYTES_A_CYCLE, 1)
    grouping = np.maximum(_GROUPED * np.maximum(own * of_dram, arithmetic) - own, 0)
    keys = np.where(names.startswith("attention_scores"), costs.n, costs.k)
    masked = np.maximum(keys - step.context + step.tokens - 1, 0) ** 2.0 / (2 * step.tokens * keys)
    conversions = costs["count"][~is_wide].sum() / _KERNELS_A_LAYER * (element.bytes == 1)
    terms = {
        "products": own[~is_attention].sum(0),
        "grouping": grouping[is_expert].sum(0),
        "attention": (work * (1 - masked * bool(model.vocab_size)))[is_attention].sum() * multiply_add,
        "KV cache": sizes[is_attention].sum() * byte,
        "activations": (work / costs.n + work / costs.k)[~is_attention].sum() * element.result_bytes * byte,
        "launches": (model.layers + conversions) * launch,
        "routing": costs["count"][costs.name == "router"].sum() * launch,
    }
    return pd.DataFrame(terms, ["time", "energy"]).T


def totals_of(terms: np.ndarray, factors: np.ndarray, limit: float) -> tuple[Any, Any]:
    """Seconds and joules, from a row for each term. Where the limit binds, the pass draws just that."""
    seconds, joules = np.moveaxis((terms * factors).sum(-2), -1, 0)
    return seconds, np.fmin(joules, _HELD * limit * seconds)


def _is_like_the_measured(model: Architecture, step: Pass) -> bool:
    is_unusual = model.latent or model.config.get("quantization_config") or 0 < model.window < step.context
    return model.gated and not is_unusual and step.tokens in (1, step.context)


def _on_one_gpu(model: Architecture, step: Pass, gpu: Device, dtype: str) -> dict[str, Any]:
    item, fit = DTYPES[dtype].bytes, json.loads(FIT_FILE.read_bytes())
    (weights, cache), fewest = memory_of(model, step, item), fewest_gpus(model, step, item, gpu.memory)
    row: dict[str, Any] = {"basis": "", "memory": weights + cache, "fewest_gpus": fewest}
    row |= dict.fromkeys(("time_tested", "power_tested"), False)
    if gpu.cc < DTYPES[dtype].capability:
        return row | dict.fromkeys(("basis", "reason"), f"lacks {dtype}")
    if step.context > (most := positions_of(model)):
        return row | {"reason": f"the model has only {most:,.0f} positions"}
    if not fits(weights + cache, gpu.memory):
        held = f"{weights / 1e9:,.1f} GB of weights and {cache / 1e9:,.1f} GB of KV cache"
        return row | {"reason": f"{held} do not fit: it needs {fewest:,} GPUs"}
    costs = product_costs(products_of(model, step), gpu, dtype)
    terms, factors = terms_of(model, step, costs, gpu, dtype) / step.rows, pd.DataFrame(fit["factors"])
    row["products_time"] = (terms * factors).time[["products", "grouping"]].sum()
    row["basis"] = costs.basis.iloc[0] if costs.basis.nunique() == 1 else "partly runs"
    if step.gpus > 1:
        return row | {"reason": "the exchange between GPUs is not modelled"}
    is_tested = dtype == "bfloat16" and gpu.name in fit["gpus"] and _is_like_the_measured(model, step)
    totals = totals_of(terms.to_numpy(), factors.loc[terms.index].to_numpy(), gpu.power_limit)
    for figure, value in zip(("time", "energy"), totals, strict=True):
        # The fit's own margin holds the products' errors on its GPU.
        widening = 1 if gpu.name == REFERENCE_GPU else costs[f"{figure}_high"].sum() / costs[figure].sum()
        margin = np.exp(math.hypot(fit["margins"][figure], np.log(widening), _UNTESTED * (not is_tested)))
        row |= {figure: value, f"{figure}_low": value / margin, f"{figure}_high": value * margin}
    row["energy_high"] = np.fmin(row["energy_high"], gpu.power_limit * row["time_high"])
    return row | {"time_tested": is_tested, "power_tested": is_tested, "reason": ""}


def token_costs(
    config: ConfigSource,
    gpus: Sequence[str | Device] = GPUS,
    dtype: object = "bfloat16",
    tokens: int = 1,
    sequences: int = 1,
    context: int | None = None,
    tensor_parallel: int = 1,
) -> pd.DataFrame:
    """Predicts the seconds and joules of each new token, in whole passes under steady load, on each GPU.

    `products_time` is the part of `time` in products with weights. Where there is no time, `reason` says why.
    `memory` is the bytes of the weights and the KV cache, and `fewest_gpus` is how many would hold those.

    Parameters
    ----------
    config
        A Hugging Face style config: a dict, a config.json or its folder.
    gpus
        Listed GPUs' names, or `Device`s.
    dtype
        The number type, such as "float16".
    tokens
        The new tokens of each sequence: 1 for decode, and the prompt's length for prefill.
    sequences
        The sequences in the pass.
    context
        The tokens that are attended to, the new ones included. By default these are the new ones alone.
    tensor_parallel
        The GPUs that share each layer. Several get no total, since their exchange is not modelled.

    Examples
    --------
    >>> gpt2 = dict(model_type="gpt2", n_layer=12, n_embd=768, n_head=12, vocab_size=50257)
    >>> gv.token_costs(gpt2, ["L4", "T4"]).basis.tolist()
    ['data sheet', 'lacks bfloat16']
    """
    model, step = read_architecture(config), parse_pass(tokens, sequences, context, tensor_parallel)
    devices = map(find_device, [gpus] if isinstance(gpus, str | Device) else gpus)
    rows = {gpu.name: _on_one_gpu(model, step, gpu, parse_dtype(dtype)) for gpu in devices}
    return pd.DataFrame([*rows.values()], [*rows], [*_AMOUNTS, *_COLUMNS])
