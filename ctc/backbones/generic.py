"""Any other encoder that takes `inputs_embeds`, run whole and padded, as if it were one layer."""

from typing import Any

from jaxtyping import Float
from torch import Tensor

from ctc.backbones.adapter import Adapter, Config, Ids, LayerPrompt, Module, Packed
from ctc.backbones.layout import Layout, pack, unpack


def window(config: Config) -> int:
    # Some families, such as MPNet, spend two positions as RoBERTa does.
    return getattr(config, "max_position_embeddings", 514) - 2


def embed(module: Module, ids: Ids, segments: Ids, positions: Ids) -> Packed:
    """The module adds positions and the first segment's vector itself."""
    words = module.get_input_embeddings()(ids)
    types = getattr(getattr(module, "embeddings", None), "token_type_embeddings", None)
    if types is None:
        return words
    return words + types(segments.clamp(max=types.num_embeddings - 1)) - types.weight[0]


def _forward(module: Module, hidden: Tensor, layout: Layout) -> Any:
    padded = unpack(hidden, layout) * layout.filled[..., None]
    return module(inputs_embeds=padded, attention_mask=layout.filled.long(), output_hidden_states=True)


def layer(
    module: Module, index: int, hidden: Float[Tensor, "tokens embedding"], layout: Layout, prompt: LayerPrompt | None
) -> Packed:
    return pack(_forward(module, hidden, layout).last_hidden_state, layout)


def last_layer(
    module: Module, hidden: Float[Tensor, "tokens embedding"], layout: Layout, prompt: LayerPrompt | None
) -> tuple[Float[Tensor, "batch dim"], Packed]:
    output = _forward(module, hidden, layout)
    return pack(output.last_hidden_state, layout)[layout.readouts], pack(output.hidden_states[-2], layout)


GENERIC = Adapter(
    name="generic",
    depth=lambda config: 1,
    window=window,
    embed=embed,
    embed_prompt=lambda module, rows: rows,
    layer=layer,
    last_layer=last_layer,
    attention_output=None,
    takes_layer_prompts=False,
)
