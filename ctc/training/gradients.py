"""Gradients as named tensors, for objectives that transform them."""

import torch
from jaxtyping import Float
from torch import Tensor

from ctc.state import Tensors


def gradients_of(loss: Float[Tensor, ""], tensors: Tensors) -> Tensors:
    """The loss's gradient for each of the tensors that it depends on."""
    slopes = torch.autograd.grad(loss, [*tensors.values()], allow_unused=True)
    return {name: slope for name, slope in zip(tensors, slopes, strict=True) if slope is not None}


def clipped(gradients: Tensors, longest: float) -> Tensors:
    factor = (longest / torch.nn.utils.get_total_norm([*gradients.values()])).clamp(max=1)
    return {name: gradient * factor for name, gradient in gradients.items()}
