"""Prompt banks: make rows, and stack them into one prompt."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctc.backbones.layout import lay_out
from ctc.encoder.network import Network, Prompt


def new_prompt(network: Network, rows: int, *, generator: torch.Generator) -> Prompt:
    """Rows that start from random vocabulary tokens, never from a user's text."""
    words = network.backbone.encoder.get_input_embeddings().weight
    vocabulary = min(len(words), len(network.backbone.checkpoint.tokenizer))
    ids = torch.randint(vocabulary, (rows,), generator=generator).to(words.device)
    if network.prompts == "input":
        return words.detach()[None, None, ids]
    keys = _states_entering_prompted_layers(network, ids)
    return torch.stack([keys, torch.zeros_like(keys)], dim=1)


def stack(*prompts: Float[Tensor, "layers parts _length embedding"]) -> Prompt:
    return torch.cat(prompts, dim=2)


def _states_entering_prompted_layers(network: Network, ids: Int[Tensor, " rows"]) -> Float[Tensor, "layers rows dim"]:
    adapter, encoder = network.backbone.checkpoint.adapter, network.backbone.encoder
    if not len(ids):
        return torch.zeros(network.depth - network.split, 0, encoder.config.hidden_size, device=ids.device)
    # Each token is a text of its own, so that rows differ and no window limits their number.
    layout = lay_out(np.ones(len(ids), dtype=np.int64), np.zeros(len(ids), dtype=np.int64), ids.device)
    states = [adapter.embed(encoder, ids, torch.zeros_like(ids), torch.ones_like(ids))]
    for index in range(network.depth - 1):
        states.append(adapter.layer(encoder, index, states[-1], layout, None))
    return torch.stack(states[network.split :])
