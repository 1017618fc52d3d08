"""DistilBERT: BERT's layers under other names, and no segments."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from ctc.backbones.adapter import Ids, LayerPrompt, Module, Packed
from ctc.backbones.attention import prompt_attention, readout_attention, self_attention
from ctc.backbones.bert import BERT
from ctc.backbones.layout import Layout


def embed(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    table = module.embeddings
    return table.dropout(table.LayerNorm(table.word_embeddings(ids) + table.position_embeddings(positions)))


def _after_attention(
    block: Module, context: Packed, queries: Packed, hidden: Packed, prompt: LayerPrompt | None
) -> Packed:
    attention = block.attention
    if prompt is not None:
        context = context + prompt_attention(queries, attention.k_lin(prompt[0]), prompt[1], attention.n_heads)
    attended = block.sa_layer_norm(attention.out_lin(context) + hidden)
    return block.output_layer_norm(block.ffn(attended) + attended)


def layer(module: Module, index: int, hidden: Packed, layout: Layout, prompt: LayerPrompt | None) -> Packed:
    block = module.transformer.layer[index]
    attention, queries = block.attention, block.attention.q_lin(hidden)
    context = self_attention(queries, attention.k_lin(hidden), attention.v_lin(hidden), layout, attention.n_heads)
    return _after_attention(block, context, queries, hidden, prompt)


def last_layer(
    module: Module, hidden: Packed, layout: Layout, prompt: LayerPrompt | None
) -> tuple[Float[Tensor, "batch dim"], Packed]:
    block, readouts = module.transformer.layer[-1], hidden.index_select(0, layout.readouts)
    attention, queries = block.attention, block.attention.q_lin(readouts)
    context = readout_attention(queries, hidden, attention.k_lin, attention.v_lin, layout, attention.n_heads)
    return _after_attention(block, context, queries, readouts, prompt), hidden


DISTILBERT = replace(
    BERT,
    name="distilbert",
    embed=embed,
    layer=layer,
    last_layer=last_layer,
    attention_output="transformer.layer.{}.attention.out_lin",
    place=lambda module, positions: module.embeddings.position_embeddings(positions),
)
