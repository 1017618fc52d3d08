"""Checkpoints, opened in two steps: what is cheap to know, then the weights."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ctc.backbones import ADAPTERS
from ctc.backbones.adapter import Adapter, Config, Module
from ctc.backbones.generic import GENERIC
from ctc.core.quiet import quiet_transformers
from ctc.errors import CtcError, first_line
from ctc.spec import located

_EXAMPLES = "such as bert-base-uncased, roberta-base or sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: Config
    tokenizer: Any
    adapter: Adapter

    @property
    def depth(self) -> int:
        return self.adapter.depth(self.config)

    @property
    def window(self) -> int:
        return self.adapter.window(self.config)


@dataclass(frozen=True)
class Backbone:
    checkpoint: Checkpoint
    encoder: Module
    # The encoder under its masked-word head, if the checkpoint has a trained one.
    word_model: Module | None
    fingerprint: str


def open_checkpoint(name: str, adapters: Mapping[str, Adapter] = ADAPTERS) -> Checkpoint:
    """The config, tokenizer and adapter of a Hub name or a folder. No weights are read."""
    from transformers import AutoConfig, AutoTokenizer

    try:
        with quiet_transformers():
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            _require_encoder(name, config)
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except CtcError:
        raise
    except Exception as error:  # Loaders and Hub clients share no base class.
        raise _unloadable(name, error) from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise CtcError(f"Backbone '{name}' has no vocabulary. Save its tokenizer in the same folder.")
    return Checkpoint(located(name), config, tokenizer, adapters.get(config.model_type, GENERIC))


def load_backbone(checkpoint: Checkpoint, device: torch.device) -> Backbone:
    """The frozen weights, on `device`."""
    from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModel, AutoModelForMaskedLM

    has_head = type(checkpoint.config) in MODEL_FOR_MASKED_LM_MAPPING
    try:
        # Missing weights are drawn at random, which must not move the caller's random state.
        with quiet_transformers(), torch.random.fork_rng(devices=[]):
            model, report = (AutoModelForMaskedLM if has_head else AutoModel).from_pretrained(
                checkpoint.name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
    except Exception as error:
        raise _unloadable(checkpoint.name, error) from error
    encoder, missing = model.base_model, [key for key in report["missing_keys"] if "pooler" not in key]
    lacking = sorted(key for key in missing if not has_head or key.startswith(f"{model.base_model_prefix}."))
    if lacking:
        raise CtcError(f"Backbone '{checkpoint.name}' lacks weights such as {lacking[0]}. Download it again.")
    if "inputs_embeds" not in inspect.signature(encoder.forward).parameters:
        raise CtcError(f"Backbone '{checkpoint.name}' cannot take prompts. Use a text encoder, {_EXAMPLES}.")
    fingerprint = _fingerprint(encoder)
    model.requires_grad_(False).eval().to(device)
    return Backbone(checkpoint, encoder, model if has_head and not missing else None, fingerprint)


def word_logits(word_model: Module, states: Float[Tensor, "rows dim"]) -> Float[Tensor, "rows vocabulary"]:
    """The masked-word head on given states. Each family names its head differently, hence the hook."""

    def substitute(module: Module, inputs: Any, output: Any) -> Any:
        output.last_hidden_state = states[None]
        return output

    with word_model.base_model.register_forward_hook(substitute):
        return word_model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=states.device)).logits[0]


def _require_encoder(name: str, config: Config) -> None:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
    if getattr(config, "is_encoder_decoder", False):
        raise CtcError(f"Backbone '{name}' is an encoder-decoder model. Use an encoder, {_EXAMPLES}.")
    if causal or getattr(config, "is_decoder", False):
        raise CtcError(f"Backbone '{name}' is a decoder-only model. Use an encoder, {_EXAMPLES}.")


def _unloadable(name: str, error: Exception) -> CtcError:
    return CtcError(
        f"Cannot load backbone '{name}' ({first_line(error)}). Check the name and the connection, "
        "or give a folder written by save_pretrained."
    )


def _fingerprint(encoder: Module) -> str:
    """A digest of the weights, blind to their names and order, which change between versions of transformers."""
    weights = (weight for name, weight in encoder.named_parameters() if "pooler" not in name)
    digests = sorted(sha256(weight.detach().contiguous().numpy().data).digest() for weight in weights)
    return sha256(b"".join(digests)).hexdigest()
