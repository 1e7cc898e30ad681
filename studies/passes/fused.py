"""The work between a layer's products, with one Triton kernel for each step."""

from typing import Any

import torch
import triton
import triton.language as tl

_BLOCK = 1024


@triton.jit
def _add_and_norm(
    stream: tl.tensor,
    change: tl.tensor,
    scale: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    total = tl.load(stream + at, inside, 0).to(tl.float32) + tl.load(change + at, inside, 0)
    tl.store(stream + at, total, inside)
    normed = total * tl.rsqrt(tl.sum(total * total) / width + 1e-6)
    tl.store(out + at, normed * tl.load(scale + column, inside), inside)


def add_and_norm(stream: Any, change: Any, scale: Any) -> Any:
    """Adds to the residual stream in place, and gives its RMS norm."""
    out, (rows, width) = torch.empty_like(stream), stream.shape
    _add_and_norm[(rows,)](stream, change, scale, out, width, triton.next_power_of_2(width), num_warps=8)
    return out


@triton.jit(do_not_specialize=["tokens", "context"])
def _rotate_and_store(
    qkv: tl.tensor,
    angles: tl.tensor,
    cache: tl.tensor,
    sizes: tl.tensor,
    tokens: tl.tensor,
    context: tl.tensor,
    PADDED: tl.constexpr,
) -> None:
    heads, kv_heads, half = sizes
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1) * 8 + tl.arange(0, 8)[:, None]
    pair, position = tl.arange(0, PADDED)[None, :], context - tokens + row % tokens
    inside = (pair < half) & (head < heads + 2 * kv_heads)
    source = qkv + (row * (heads + 2 * kv_heads) + head) * 2 * half + pair
    x, y = tl.load(source, inside).to(tl.float32), tl.load(source + half, inside).to(tl.float32)
    table, turns = angles + position * 2 * half + pair, head < heads + kv_heads
    cos = tl.where(turns, tl.load(table, pair < half), 1.0)
    sin = tl.where(turns, tl.load(table + half, pair < half), 0.0)
    x, y = x * cos - y * sin, y * cos + x * sin
    kept = cache + ((row // tokens * 2 * kv_heads + head - heads) * context + position) * 2 * half + pair
    tl.store(source, x, inside & (head < heads))
    tl.store(source + half, y, inside & (head < heads))
    tl.store(kept, x, inside & (head >= heads))
    tl.store(kept + half, y, inside & (head >= heads))


def rotate_and_store(qkv: Any, angles: Any, cache: Any, heads: int) -> Any:
    """Applies RoPE, puts the new keys and values at the end of the cache, and gives the queries."""
    sequences, both, context, size = cache.shape
    tokens, grid = len(qkv) // sequences, (len(qkv), triton.cdiv(heads + both, 8))
    sizes, padded = (heads, both // 2, size // 2), triton.next_power_of_2(size // 2)
    _rotate_and_store[grid](qkv, angles, cache, sizes, tokens, context, padded, num_warps=2)
    return qkv.view(sequences, tokens, -1, size)[:, :, :heads].transpose(1, 2)


@triton.jit
def _gate(both: tl.tensor, out: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    source, inside = both + 2 * row * width + column, column < width
    gate = tl.load(source, inside).to(tl.float32)
    tl.store(out + row * width + column, gate * tl.sigmoid(gate) * tl.load(source + width, inside), inside)


def gate(both: Any) -> Any:
    out = both.new_empty(len(both), both.shape[1] // 2)
    _gate[(len(both), triton.cdiv(out.shape[1], _BLOCK))](both, out, out.shape[1], _BLOCK)
    return out


@triton.jit
def _mix(
    rows: tl.tensor,
    places: tl.tensor,
    shares: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    EACH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    token, column = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for pick in tl.static_range(EACH):
        row = tl.load(rows + tl.load(places + token * EACH + pick) * width + column, column < width)
        total += row.to(tl.float32) * tl.load(shares + token * EACH + pick)
    tl.store(out + token * width + column, total, column < width)


def mix(rows: Any, places: Any, shares: Any) -> Any:
    """Each token's weighted sum of its experts' rows."""
    (tokens, each), width = shares.shape, rows.shape[1]
    out = rows.new_empty(tokens, width)
    _mix[(tokens, triton.cdiv(width, _BLOCK))](rows, places, shares, out, width, each, _BLOCK)
    return out


def verify(device: str, dtype: Any) -> None:
    """Against PyTorch's own operations."""

    def random(*shape: int) -> Any:
        return torch.randn(shape, device=device, dtype=dtype)

    def agree(found: Any, right: Any) -> None:
        torch.testing.assert_close(found.float(), right.float(), rtol=0.03, atol=0.05)

    stream, change, scale, both = random(5, 1200), random(5, 1200), random(1200), random(5, 2400)
    total = stream + change
    agree(add_and_norm(stream, change, scale), torch.nn.functional.rms_norm(total, (1200,), scale))
    agree(stream, total)
    agree(gate(both), torch.nn.functional.silu(both[:, :1200]) * both[:, 1200:])
    places, shares = torch.randperm(4, device=device).view(2, 2), random(2, 2)
    agree(mix(change, places, shares), (change[places] * shares[..., None]).sum(1))
    qkv, angles, cache = random(6, 10 * 96), random(7, 96), random(2, 4, 7, 96)
    heads = qkv.view(2, 3, 10, 96).transpose(1, 2).clone()
    (x, y), (cos, sin) = heads.chunk(2, -1), angles[4:].chunk(2, -1)
    turned = torch.cat([x * cos - y * sin, y * cos + x * sin], -1)
    agree(rotate_and_store(qkv, angles, cache, 6), turned[:, :6])
    agree(cache[:, :, 4:], torch.cat([turned[:, 6:8], heads[:, 8:]], 1))
