"""Attention over packed tokens."""

import torch
from einops import einsum, rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ctc.backbones.adapter import Packed
from ctc.backbones.layout import Layout, pack, unpack


def _attend(
    queries: Float[Tensor, "batch asking dim"],
    keys: Float[Tensor, "batch asked dim"],
    values: Float[Tensor, "batch asked dim"],
    heads: int,
    mask: Tensor | None = None,
) -> Float[Tensor, "batch asking dim"]:
    split = "batch seq (heads size) -> batch heads seq size"
    context = scaled_dot_product_attention(
        rearrange(queries, split, heads=heads),
        rearrange(keys, split, heads=heads),
        rearrange(values, split, heads=heads),
        attn_mask=mask,
    )
    return rearrange(context, "batch heads seq size -> batch seq (heads size)")


def self_attention(queries: Packed, keys: Packed, values: Packed, layout: Layout, heads: int) -> Packed:
    if layout.lengths is None:
        mask = rearrange(layout.filled, "batch width -> batch 1 1 width")
        padded = _attend(unpack(queries, layout), unpack(keys, layout), unpack(values, layout), heads, mask)
        return pack(padded, layout)
    texts = zip(*(part[None].split(layout.lengths, dim=1) for part in (queries, keys, values)), strict=True)
    return torch.cat([_attend(query, key, value, heads) for query, key, value in texts], dim=1).squeeze(0)


def prompt_attention(
    queries: Packed, keys: Float[Tensor, "rows dim"], values: Float[Tensor, "rows dim"], heads: int
) -> Packed:
    """What a layer prompt adds: a softmax of its own, so zero value rows change nothing."""
    return _attend(queries[None], keys[None], values[None], heads).squeeze(0)


def readout_attention(
    queries: Float[Tensor, "batch dim"], hidden: Packed, key: nn.Linear, value: nn.Linear, layout: Layout, heads: int
) -> Float[Tensor, "batch dim"]:
    """Self-attention for one query a text, without projecting any token.

    The key projection moves onto the query, where its bias cancels in the softmax, and the value
    projection is applied after the tokens have been mixed.
    """
    by_head = "(heads size) dim -> heads size dim"
    key_weight, value_weight = (rearrange(linear.weight, by_head, heads=heads) for linear in (key, value))
    query = rearrange(queries, "batch (heads size) -> batch heads size", heads=heads)
    states = unpack(hidden, layout)
    probes = einsum(query * query.shape[-1] ** -0.5, key_weight, "batch heads size, heads size dim -> batch heads dim")
    scores = einsum(probes, states, "batch heads dim, batch width dim -> batch heads width")
    weights = scores.masked_fill(~layout.filled[:, None], -torch.inf).softmax(dim=-1)
    mixed = einsum(weights, states, "batch heads width, batch width dim -> batch heads dim")
    context = einsum(mixed, value_weight, "batch heads dim, heads size dim -> batch heads size")
    return rearrange(context, "batch heads size -> batch (heads size)") + value.bias
