"""p-info (Eq. 5) ties the private prompt to the head, averaged over pairs of a class and a prompt row."""

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize


def printed(
    head: Float[Tensor, "classes width"], w1: Float[Tensor, "width dim"], prompt: Float[Tensor, "rows dim"]
) -> Float[Tensor, ""]:
    """-headᵀ W1 Pᵀ. It has no lower bound."""
    return -(head @ w1 @ prompt.T).mean()


def cosine(
    head: Float[Tensor, "classes width"], w1: Float[Tensor, "width dim"], prompt: Float[Tensor, "rows dim"]
) -> Float[Tensor, ""]:
    return -(normalize(head @ w1) @ normalize(prompt).T).mean()
