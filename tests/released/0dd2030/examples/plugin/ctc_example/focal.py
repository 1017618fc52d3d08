"""A loss: cross-entropy that weighs a row less, the surer the model is of it (Lin et al. 2017)."""

from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy


def focal(logits: Float[Tensor, "rows classes"], labels: Int[Tensor, " rows"]) -> Float[Tensor, " rows"]:
    surprise = cross_entropy(logits, labels, reduction="none")
    return (1 - (-surprise).exp()).square() * surprise
