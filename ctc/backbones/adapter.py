"""The seam between ctc and a family of encoders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from jaxtyping import Float, Int
from torch import Tensor

from ctc.backbones.layout import Layout

# A transformers model, or its config. Their attributes differ by family, which is why adapters exist.
Module: TypeAlias = Any
Config: TypeAlias = Any

Ids: TypeAlias = Int[Tensor, " tokens"]
Packed: TypeAlias = Float[Tensor, "tokens dim"]
# One layer's key rows, then its value rows.
LayerPrompt: TypeAlias = Float[Tensor, "2 length dim"]


def _as_they_are(module: Module, depth: int, hidden: Packed) -> Packed:
    return hidden


@dataclass(frozen=True)
class Adapter:
    """Pure functions of the encoder's module, which comes first in each."""

    name: str
    # How many layers can be run one at a time.
    depth: Callable[[Config], int]
    # The longest sequence that the encoder takes.
    window: Callable[[Config], int]
    # (ids, segments, positions) to the first layer's input.
    embed: Callable[[Module, Ids, Ids, Ids], Packed]
    # Rows in word-embedding space to the first layer's input.
    embed_prompt: Callable[[Module, Tensor], Tensor]
    # Layer i on every token.
    layer: Callable[[Module, int, Packed, Layout, LayerPrompt | None], Packed]
    # The last layer on the read-out tokens alone, and every token's state just below it.
    last_layer: Callable[[Module, Packed, Layout, LayerPrompt | None], tuple[Tensor, Packed]]
    # The name of layer {}'s output projection in attention, if `layer` and `last_layer` call it on packed tokens.
    attention_output: str | None = "encoder.layer.{}.attention.output.dense"
    takes_layer_prompts: bool = True
    takes_half_precision: bool = True
    # What `layer` gives after this many layers, made fit to read, as `last_layer`'s results already are.
    # Only a family whose layers do not end in a norm needs it.
    normalised: Callable[[Module, int, Packed], Packed] = _as_they_are
    # What `embed` adds to a word's embedding at these positions in the first segment. None if that is not its way.
    place: Callable[[Module, Ids], Packed] | None = None
