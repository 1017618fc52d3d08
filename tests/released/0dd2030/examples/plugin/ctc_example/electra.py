"""A backbone adapter. ELECTRA has BERT's layers, and may project narrower embeddings up to them."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor, nn

from ctc.plugin import BERT


def project(module: nn.Module, embedded: Float[Tensor, "tokens embedding"]) -> Float[Tensor, "tokens dim"]:
    return module.embeddings_project(embedded) if hasattr(module, "embeddings_project") else embedded


ELECTRA = replace(
    BERT,
    name="electra",
    embed=lambda module, *tokens: project(module, BERT.embed(module, *tokens)),
    embed_prompt=lambda module, prompt: project(module, BERT.embed_prompt(module, prompt)),
)
