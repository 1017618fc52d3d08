"""MPNet: BERT's layers, with one bias for relative positions that they all share."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from ctc.backbones import distilbert
from ctc.backbones.adapter import Ids, LayerPrompt, Module, Packed
from ctc.backbones.attention import prompt_attention
from ctc.backbones.bert import BERT
from ctc.backbones.biased import Bias, biased_attention, biased_readout_attention
from ctc.backbones.layout import Layout

# Positions start just past the padding index, which is 1 whatever the config says.
_FIRST_POSITION = 2


def embed(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    return distilbert.embed(module, ids, segments, positions + _FIRST_POSITION)


def _bias(module: Module, layout: Layout) -> Bias:
    return module.encoder.compute_position_bias(layout.filled[:1])[0]


def _after_attention(
    block: Module, context: Packed, queries: Packed, hidden: Packed, prompt: LayerPrompt | None
) -> Packed:
    attention = block.attention.attn
    if prompt is not None:
        context = context + prompt_attention(queries, attention.k(prompt[0]), prompt[1], attention.num_attention_heads)
    attended = block.attention.LayerNorm(block.attention.dropout(attention.o(context)) + hidden)
    return block.output(block.intermediate(attended), attended)


def layer(module: Module, index: int, hidden: Packed, layout: Layout, prompt: LayerPrompt | None) -> Packed:
    block, heads = module.encoder.layer[index], module.config.num_attention_heads
    attention = block.attention.attn
    queries, keys, values = attention.q(hidden), attention.k(hidden), attention.v(hidden)
    context = biased_attention(queries, keys, values, layout, heads, _bias(module, layout))
    return _after_attention(block, context, queries, hidden, prompt)


def last_layer(
    module: Module, hidden: Packed, layout: Layout, prompt: LayerPrompt | None
) -> tuple[Float[Tensor, "batch dim"], Packed]:
    block, heads = module.encoder.layer[-1], module.config.num_attention_heads
    attention, readouts = block.attention.attn, hidden.index_select(0, layout.readouts)
    queries, keys, values = attention.q(readouts), attention.k(hidden), attention.v(hidden)
    context = biased_readout_attention(queries, keys, values, layout, heads, _bias(module, layout))
    return _after_attention(block, context, queries, readouts, prompt), hidden


MPNET = replace(
    BERT,
    name="mpnet",
    # Its attention goes by the tokens' order too.
    place=None,
    window=lambda config: config.max_position_embeddings - _FIRST_POSITION,
    embed=embed,
    layer=layer,
    last_layer=last_layer,
    attention_output="encoder.layer.{}.attention.attn.o",
)
