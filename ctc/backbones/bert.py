"""BERT, RoBERTa and XLM-R: the same layers, run on packed tokens."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from ctc.backbones.adapter import Adapter, Ids, LayerPrompt, Module, Packed
from ctc.backbones.attention import prompt_attention, readout_attention, self_attention
from ctc.backbones.layout import Layout


def embed(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    table = module.embeddings
    types = table.token_type_embeddings(segments.clamp(max=module.config.type_vocab_size - 1))
    return table.dropout(table.LayerNorm(table.word_embeddings(ids) + types + table.position_embeddings(positions)))


def embed_roberta(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    """RoBERTa counts positions from just past its padding index, and was trained on one segment."""
    return embed(module, ids, segments * 0, positions + module.config.pad_token_id + 1)


def embed_prompt(module: Module, rows: Float[Tensor, "rows dim"]) -> Float[Tensor, "rows dim"]:
    return module.embeddings.dropout(module.embeddings.LayerNorm(rows))


def place(module: Module, positions: Ids) -> Packed:
    return module.embeddings.position_embeddings(positions) + module.embeddings.token_type_embeddings.weight[0]


def after_attention(block: Module, context: Packed, hidden: Packed) -> Packed:
    attended = block.attention.output(context, hidden)
    return block.output(block.intermediate(attended), attended)


def _with_prompt(context: Packed, queries: Packed, attention: Module, prompt: LayerPrompt | None) -> Packed:
    if prompt is None:
        return context
    keys, values = prompt.unbind()
    return context + prompt_attention(queries, attention.key(keys), values, attention.num_attention_heads)


def layer(module: Module, index: int, hidden: Packed, layout: Layout, prompt: LayerPrompt | None) -> Packed:
    block = module.encoder.layer[index]
    attention = block.attention.self
    queries, keys, values = attention.query(hidden), attention.key(hidden), attention.value(hidden)
    context = self_attention(queries, keys, values, layout, attention.num_attention_heads)
    return after_attention(block, _with_prompt(context, queries, attention, prompt), hidden)


def last_layer(
    module: Module, hidden: Packed, layout: Layout, prompt: LayerPrompt | None
) -> tuple[Float[Tensor, "batch dim"], Packed]:
    block = module.encoder.layer[-1]
    attention = block.attention.self
    readouts = hidden.index_select(0, layout.readouts)
    queries = attention.query(readouts)
    heads = attention.num_attention_heads
    context = readout_attention(queries, hidden, attention.key, attention.value, layout, heads)
    return after_attention(block, _with_prompt(context, queries, attention, prompt), readouts), hidden


BERT = Adapter(
    name="bert",
    depth=lambda config: config.num_hidden_layers,
    window=lambda config: config.max_position_embeddings,
    embed=embed,
    embed_prompt=embed_prompt,
    layer=layer,
    last_layer=last_layer,
    place=place,
)
ROBERTA = replace(
    BERT,
    name="roberta",
    window=lambda config: config.max_position_embeddings - config.pad_token_id - 1,
    embed=embed_roberta,
    place=lambda module, positions: place(module, positions + module.config.pad_token_id + 1),
)
