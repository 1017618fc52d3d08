"""InfoCL's supervised contrastive loss."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize, softplus

# As good as minus infinity, but with a finite gradient where a row has no negative.
_ABSENT = -1e4


def contrastive(
    queries: Float[Tensor, "rows width"],
    candidates: Float[Tensor, "candidates width"],
    alike: Bool[Tensor, "rows candidates"],
    temperature: float,
) -> Float[Tensor, ""]:
    """Each candidate of a row's class against all those of other classes. Candidate i is row i's own, and left out."""
    scores = normalize(queries) @ normalize(candidates).T / temperature
    positive = alike & ~torch.eye(*alike.shape, dtype=torch.bool, device=alike.device)
    negatives = scores.masked_fill(alike, _ABSENT).logsumexp(dim=1, keepdim=True)
    return ((softplus(negatives - scores) * positive).sum(dim=1) / positive.sum(dim=1).clamp(min=1)).mean()
