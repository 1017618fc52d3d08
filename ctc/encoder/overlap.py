"""How much of each field the other fields repeat.

A frozen encoder hides this in its attention, where a linear head cannot find it with few
examples, and it is most of what paraphrase and inference tasks turn on.
"""

from collections.abc import Sequence
from itertools import permutations

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from ctc.data.templates import Sequenced
from ctc.encoder.network import Network, is_bare_cls


def overlap(network: Network, texts: Sequence[Sequenced]) -> Float[Tensor, "texts pairs"]:
    """For each ordered pair of fields, the mean cosine from a token of one to its nearest in the other."""
    words = network.backbone.encoder.get_input_embeddings().weight
    if is_bare_cls(network) or len(texts[0].fields) < 2:
        return words.new_zeros(len(texts), 0)
    return torch.stack([_pairs([normalize(words[ids]) for ids in text.fields]) for text in texts])


def _pairs(fields: Sequence[Float[Tensor, "_tokens dim"]]) -> Float[Tensor, " pairs"]:
    return torch.stack(
        [
            (one @ other.T).amax(dim=1).mean() if len(one) and len(other) else one.new_zeros(())
            for one, other in permutations(fields, 2)
        ]
    )
