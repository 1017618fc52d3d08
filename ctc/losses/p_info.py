"""p-info (Eq. 5) ties the private prompt to the head."""

import torch
from einops import einsum
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

TEMPERATURE = 0.1


def printed(
    head: Float[Tensor, "classes width"], w1: Float[Tensor, "width dim"], prompt: Float[Tensor, "rows dim"]
) -> Float[Tensor, ""]:
    """-headᵀ W1 Pᵀ, averaged over pairs of a class and a row. It has no lower bound, and sees only the mean class."""
    return -(head @ w1 @ prompt.T).mean()


def cosine(
    head: Float[Tensor, "classes width"], w1: Float[Tensor, "width dim"], prompt: Float[Tensor, "rows dim"]
) -> Float[Tensor, ""]:
    return -(normalize(head @ w1) @ normalize(prompt).T).mean()


def classes(
    head: Float[Tensor, "classes width"], w1: Float[Tensor, "width dim"], prompt: Float[Tensor, "rows dim"]
) -> Float[Tensor, ""]:
    """The prompt's rows are dealt out to the classes, and each is to pick its own from among them by cosine.

    The head is centred, so this sees just what softmax does.
    """
    cosines = normalize(prompt) @ normalize((head - head.mean(dim=0)) @ w1).T
    turns = torch.arange(max(cosines.shape), device=head.device)
    return cross_entropy(cosines.index_select(0, turns % len(prompt)) / TEMPERATURE, turns % len(head))


def infonce(
    head: Float[Tensor, "classes width"],
    w1: Float[Tensor, "width dim"],
    prompt: Float[Tensor, "rows dim"],
    words: Float[Tensor, "texts tokens dim"],
    filled: Bool[Tensor, "texts tokens"],
) -> Float[Tensor, ""]:
    """InfoPrompt's head loss (Wu et al. 2023): the mean class is to pick the mean row from among each text's words.

    Their code caps it at 2, where a text of seven words or more starts with no gradient. This has no cap.
    """
    query = head.mean(dim=0) @ w1 * prompt.shape[1] ** -0.5
    positive, negatives = prompt.mean(dim=0) @ query, einsum(words, query, "texts tokens dim, dim -> texts tokens")
    return (negatives.masked_fill(~filled, -torch.inf).logsumexp(dim=1).logaddexp(positive) - positive).mean()
