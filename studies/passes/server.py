"""A Transformer with random weights in BF16, and one pass through it."""

from typing import Any

import torch
from torch.nn import functional

from studies.passes import fused


def _random(*shape: int, spread: float = 1) -> Any:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(std=spread)


def _weight(*shape: int) -> Any:
    return _random(*shape, spread=shape[-1] ** -0.5)


def _mlp(hidden: int, width: int, *experts: int) -> tuple[Any, Any]:
    return _weight(*experts, 2 * width, hidden), _weight(*experts, hidden, width)


class Layer:
    def __init__(self, model: Any) -> None:
        hidden, size, experts = model.hidden_size, model.head_dim, model.experts
        self.heads, self.scale = model.heads, torch.ones(hidden, dtype=torch.bfloat16)
        self.qkv = _weight((model.heads + 2 * model.kv_heads) * size, hidden)
        self.out, dense = _weight(hidden, model.heads * size), experts.shared if experts else model.mlp
        self.dense = _mlp(hidden, dense.width) if dense else None
        self.router: Any = _weight(experts.total, hidden) if experts else None
        self.experts = _mlp(hidden, experts.mlp.width, experts.total) if experts else ()

    def __call__(self, stream: Any, change: Any, angles: Any, cache: Any, routing: Any) -> Any:
        qkv = fused.add_and_norm(stream, change, self.scale) @ self.qkv.T
        attended = attend(fused.rotate_and_store(qkv, angles, cache, self.heads), cache)
        x = fused.add_and_norm(stream, attended @ self.out.T, self.scale)
        dense = fused.gate(x @ self.dense[0].T) @ self.dense[1].T if self.dense else None
        if not self.experts:
            return dense
        sources, places, ends = routing
        shares = (x @ self.router.T).topk(places.shape[1], sorted=False).values.softmax(-1)
        both = torch._grouped_mm(x.index_select(0, sources), self.experts[0].mT, ends)
        mixed = fused.mix(torch._grouped_mm(fused.gate(both), self.experts[1].mT, ends), places, shares)
        return mixed if dense is None else mixed + dense


def attend(queries: Any, cache: Any) -> Any:
    sequences, _, tokens, _ = queries.shape
    out = functional.scaled_dot_product_attention(
        queries, *cache.chunk(2, 1), is_causal=tokens > 1, enable_gqa=True
    )
    return out.transpose(1, 2).reshape(sequences * tokens, -1)


def _routing(rows: int, experts: Any) -> tuple[Any, Any, Any]:
    """Drawn beforehand and uniformly, since a random router favours a few experts."""
    picks = torch.rand(rows, experts.total).topk(experts.per_token).indices.flatten()
    order, ends = picks.argsort(), picks.bincount(minlength=experts.total).cumsum(0).int()
    return order // experts.per_token, order.argsort().view(rows, -1), ends


class Server:
    def __init__(self, model: Any) -> None:
        self.model, self.layers = model, [Layer(model) for _ in range(model.layers)]
        self.embeddings = _random(model.vocab_size, model.hidden_size)
        self.head = _weight(model.vocab_size, model.hidden_size)

    def pass_of(self, tokens: int, sequences: int, context: int) -> Any:
        """A function that runs it, from the tokens' numbers to the next ones'."""
        model, rows = self.model, tokens * sequences
        caches = [_random(sequences, 2 * model.kv_heads, context, model.head_dim) for _ in self.layers]
        routings = [model.experts and _routing(rows, model.experts) for _ in self.layers]
        turns = torch.rand(context, model.head_dim // 2) * 2 * torch.pi
        angles, numbers = torch.cat([turns.cos(), turns.sin()], 1), torch.randint(model.vocab_size, (rows,))
        nothing = torch.zeros(rows, model.hidden_size, dtype=torch.bfloat16)

        def run() -> Any:
            stream, change = self.embeddings.index_select(0, numbers), nothing
            for layer, cache, routing in zip(self.layers, caches, routings, strict=True):
                change = layer(stream, change, angles, cache, routing)
            scores = fused.add_and_norm(stream, change, layer.scale)[tokens - 1 :: tokens] @ self.head.T
            return scores, scores.argmax(-1)

        return run
