"""The products of one forward pass on one GPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from gemmviz.shapes import parse_size
from gemmviz.transformer.architecture import Architecture, Experts, Mlp, read_architecture
from gemmviz.transformer.config import ConfigSource

_LARGEST_SIZE = 2**40


class Product(NamedTuple):
    name: str
    m: int
    n: int
    k: int
    batch: int  # products in one launch
    launches: int


@dataclass(frozen=True)
class Pass:
    tokens: int
    sequences: int
    context: int
    gpus: int

    @property
    def rows(self) -> int:
        return self.tokens * self.sequences

    def share(self, size: int, key: str) -> int:
        """One GPU's part of a size."""
        if size % self.gpus:
            raise ValueError(f"tensor_parallel={self.gpus} does not divide {key}, which is {size}.")
        return size // self.gpus


def transformer_products(
    config: ConfigSource,
    tokens: int = 1,
    sequences: int = 1,
    context: int | None = None,
    tensor_parallel: int = 1,
) -> pd.DataFrame:
    """Lists the matrix products that one GPU runs in one forward pass of a Transformer.

    The columns are name, m, n, k, batch and count. A row stands for `count` launches of `batch` products
    each. Its n×k operand is a weight, unless its name starts with "attention".

    Parameters
    ----------
    config
        A Hugging Face style config: a dict, a config.json or its folder.
    tokens
        The new tokens of each sequence: 1 for decode, and the prompt's length for prefill.
    sequences
        The sequences in the pass.
    context
        The tokens that are attended to, the new ones included. By default these are the new ones alone.
    tensor_parallel
        The GPUs that share each layer.

    Examples
    --------
    >>> gpt2 = dict(model_type="gpt2", n_layer=12, n_embd=768, n_head=12, vocab_size=50257)
    >>> gv.transformer_products(gpt2, tokens=16).set_index("name").loc["qkv_proj"].tolist()
    [16, 2304, 768, 1, 12]
    """
    return products_of(read_architecture(config), parse_pass(tokens, sequences, context, tensor_parallel))


def parse_pass(tokens: int, sequences: int, context: int | None, tensor_parallel: int) -> Pass:
    tokens, sequences = parse_size("tokens", tokens), parse_size("sequences", sequences)
    context = tokens if context is None else parse_size("context", context)
    if context < tokens:
        raise ValueError(f"context includes the new tokens, so it must be at least {tokens}, not {context}.")
    return Pass(tokens, sequences, context, parse_size("tensor_parallel", tensor_parallel))


def products_of(model: Architecture, step: Pass) -> pd.DataFrame:
    products = [product for product in _products(model, step) if product.launches]
    if large := next((product for product in products if max(product[1:]) > _LARGEST_SIZE), None):
        raise ValueError(f"{large.name} would have a size over 2**40: check the config and the arguments.")
    return pd.DataFrame(products).rename(columns={"launches": "count"})


def _products(model: Architecture, step: Pass) -> Iterator[Product]:
    yield from (_latent_attention if model.latent else _attention)(model, step)
    if model.mlp:
        dense_layers = model.layers - (model.experts.layers if model.experts else 0)
        yield from _mlp("", model, model.mlp, step, step.rows, 1, dense_layers)
    if model.experts:
        yield from _experts(model, model.experts, step)
    if model.vocab_size:
        # Only a sequence's last token is scored. Servers pad the vocabulary until it divides.
        yield Product("lm_head", step.sequences, -(-model.vocab_size // step.gpus), model.hidden_size, 1, 1)


def _attention(model: Architecture, step: Pass) -> Iterator[Product]:
    heads = step.share(model.heads, "num_attention_heads")
    replicated = step.gpus % model.kv_heads == 0
    kv_heads = 1 if replicated else step.share(model.kv_heads, "num_key_value_heads")
    size, layers = model.head_dim, model.layers
    yield Product("qkv_proj", step.rows, (heads + 2 * kv_heads) * size, model.hidden_size, 1, layers)
    # The query heads that share a KV head go together, so its keys are read once.
    queries, batch = step.tokens * heads // kv_heads, step.sequences * kv_heads
    sliding = model.window_layers if model.window < step.context else 0
    for ending, keys, launches in (("", step.context, layers - sliding), ("_window", model.window, sliding)):
        yield Product(f"attention_scores{ending}", queries, keys, size, batch, launches)
        yield Product(f"attention_values{ending}", queries, size, keys, batch, launches)
    yield Product("o_proj", step.rows, model.hidden_size, heads * size, 1, layers)


def _latent_attention(model: Architecture, step: Pass) -> Iterator[Product]:
    """The cache holds one short row for all heads. Prefill widens those, and decode narrows its query."""
    (of_query, rank, plain, turned, value), hidden, layers = model.latent, model.hidden_size, model.layers
    heads, rows, keys = step.share(model.heads, "num_attention_heads"), step.rows, step.context
    yield Product("qkv_a_proj", rows, of_query + rank + turned, hidden, 1, layers)
    yield Product("q_b_proj", rows, heads * (plain + turned), of_query or hidden, 1, layers)
    if step.tokens == 1:
        yield Product("k_b_proj", rows, rank, plain, heads, layers)
        yield Product("attention_scores", heads, keys, rank + turned, rows, layers)
        yield Product("attention_values_latent", heads, rank, keys, rows, layers)
        yield Product("v_b_proj", rows, value, rank, heads, layers)
    else:
        yield Product("kv_b_proj", step.sequences * keys, heads * (plain + value), rank, 1, layers)
        yield Product("attention_scores", step.tokens, keys, plain + turned, step.sequences * heads, layers)
        yield Product("attention_values", step.tokens, value, keys, step.sequences * heads, layers)
    yield Product("o_proj", rows, hidden, heads * value, 1, layers)


def _mlp(
    prefix: str, model: Architecture, mlp: Mlp, step: Pass, rows: int, batch: int, layers: int
) -> Iterator[Product]:
    width = step.share(mlp.width, mlp.key)
    name, outputs = ("gate_up_proj", 2 * width) if model.gated else ("up_proj", width)
    yield Product(prefix + name, rows, outputs, model.hidden_size, batch, layers)
    yield Product(prefix + "down_proj", rows, model.hidden_size, width, batch, layers)


def _experts(model: Architecture, experts: Experts, step: Pass) -> Iterator[Product]:
    yield Product("router", step.rows, experts.total, model.hidden_size, 1, experts.layers)
    # The expected number of experts in use, if each token picks its own uniformly at random.
    unused = (1 - experts.per_token / experts.total) ** min(step.rows, _LARGEST_SIZE)
    in_use = round(experts.total * (1 - unused))
    # Some get one token more than the rest, which keeps the FLOPs exact.
    rows, busier = divmod(step.rows * experts.per_token, in_use)
    yield from _mlp("experts_", model, experts.mlp, step, rows, in_use - busier, experts.layers)
    if busier:
        yield from _mlp("busier_experts_", model, experts.mlp, step, rows + 1, busier, experts.layers)
    if experts.shared_has_router:
        yield Product("shared_router", step.rows, 1, model.hidden_size, 1, experts.layers)
    if experts.shared:
        yield from _mlp("shared_", model, experts.shared, step, step.rows, 1, experts.layers)
