"""The hidden layer of a two-layer head, which goes by the name of `head.hidden` among a task's tensors."""

from collections.abc import Mapping

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import dropout, linear

from ctc.heads.linear import random_head

WEIGHT, BIAS = "head.hidden.weight", "head.hidden.bias"
DROPOUT = 0.1


def random_hidden_layer(width: int, device: torch.device, *, generator: torch.Generator) -> dict[str, Tensor]:
    layer = random_head(width, width, device, generator=generator)
    return {WEIGHT: layer.weight, BIAS: layer.bias}


def hidden_layer_of(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensors[name] for name in (WEIGHT, BIAS) if name in tensors}


def head_logits(
    tensors: Mapping[str, Tensor], features: Float[Tensor, "rows width"], *, drop: bool = False
) -> Float[Tensor, "rows classes"]:
    """The logits of the tensors' head, of one layer or two. With `drop`, dropout comes before each."""
    if WEIGHT in tensors:
        features = linear(dropout(features, DROPOUT, drop), tensors[WEIGHT], tensors[BIAS]).tanh()
    return linear(dropout(features, DROPOUT) if drop else features, tensors["head.weight"], tensors["head.bias"])
