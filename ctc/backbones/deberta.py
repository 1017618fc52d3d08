"""DeBERTa v1 and v2/v3. Relative attention runs on the padded grid, and the rest on packed tokens."""

from dataclasses import replace

from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from ctc.backbones.adapter import Adapter, Ids, LayerPrompt, Module, Packed
from ctc.backbones.attention import prompt_attention
from ctc.backbones.bert import after_attention
from ctc.backbones.layout import Layout, pack, unpack


def embed(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    segments = segments.clamp(max=max(module.config.type_vocab_size - 1, 0))
    return module.embeddings(ids[None], token_type_ids=segments[None], position_ids=positions[None])[0]


def embed_prompt(module: Module, rows: Float[Tensor, "rows embedding"]) -> Float[Tensor, "rows dim"]:
    table = module.embeddings
    return table.LayerNorm(rows if table.embed_proj is None else table.embed_proj(rows))


def _queries_and_keys(attention: Module, hidden: Packed, rows: Tensor) -> tuple[Packed, Tensor]:
    if hasattr(attention, "query_proj"):
        return attention.query_proj(hidden), attention.key_proj(rows)
    # v1 fuses its three projections, head by head.
    query, key, _ = rearrange(
        attention.in_proj.weight,
        "(heads part size) dim -> part dim (heads size)",
        heads=attention.num_attention_heads,
        part=3,
    )
    return hidden @ query + attention.q_bias, rows @ key


def _context(module: Module, index: int, hidden: Packed, layout: Layout, prompt: LayerPrompt | None) -> Packed:
    encoder, padded = module.encoder, unpack(hidden, layout)
    attention = encoder.layer[index].attention.self
    attended, _ = attention(
        padded,
        encoder.get_attention_mask(layout.filled.long()),
        relative_pos=encoder.get_rel_pos(padded),
        rel_embeddings=encoder.get_rel_embedding(),
    )
    context = pack(attended, layout)
    if prompt is None:
        return context
    queries, keys = _queries_and_keys(attention, hidden, prompt[0])
    return context + prompt_attention(queries, keys, prompt[1], attention.num_attention_heads)


def _convolves(module: Module, index: int) -> bool:
    return index == 0 and getattr(module.encoder, "conv", None) is not None


def layer(module: Module, index: int, hidden: Packed, layout: Layout, prompt: LayerPrompt | None) -> Packed:
    output = after_attention(module.encoder.layer[index], _context(module, index, hidden, layout, prompt), hidden)
    if not _convolves(module, index):
        return output
    # The convolution reaches into the padding, which must be zero, and fails on a boolean mask.
    padded = unpack(hidden, layout) * layout.filled[..., None]
    return pack(module.encoder.conv(padded, unpack(output, layout), layout.filled.long()), layout)


def last_layer(
    module: Module, hidden: Packed, layout: Layout, prompt: LayerPrompt | None
) -> tuple[Float[Tensor, "batch dim"], Packed]:
    index = len(module.encoder.layer) - 1
    if _convolves(module, index):
        return layer(module, index, hidden, layout, prompt)[layout.readouts], hidden
    context = _context(module, index, hidden, layout, prompt)
    return after_attention(module.encoder.layer[index], context[layout.readouts], hidden[layout.readouts]), hidden


DEBERTA_V2 = Adapter(
    name="deberta-v2",
    depth=lambda config: config.num_hidden_layers,
    window=lambda config: config.max_position_embeddings,
    embed=embed,
    embed_prompt=embed_prompt,
    layer=layer,
    last_layer=last_layer,
)
# v1 masks its attention scores with a value that half precision cannot hold.
DEBERTA = replace(DEBERTA_V2, name="deberta", takes_half_precision=False)
