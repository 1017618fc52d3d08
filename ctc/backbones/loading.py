"""Checkpoints, opened in two steps: what is cheap to know, then the weights."""

import inspect
import json
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from safetensors import SafetensorError
from torch import Tensor, nn

from ctc.backbones import ADAPTERS
from ctc.backbones.adapter import Adapter, Config, Module
from ctc.backbones.dense import load_dense
from ctc.backbones.generic import GENERIC
from ctc.backbones.gpt2 import with_linear_layers
from ctc.backbones.lean_bert import lean_bert
from ctc.backbones.refusals import incomplete, require_runnable, unloadable, unsuitable
from ctc.backbones.side_files import local_file
from ctc.backbones.static import STATIC, is_static, static_config, static_table, static_tokenizer
from ctc.core.quiet import quiet_transformers
from ctc.errors import BadInput, CtcError
from ctc.spec import located
from ctc.store.pins import Sentence

# Saved models hold a digest of this pair's ids, so it never changes. Odd spaces and special tokens are left out, as
# versions of transformers disagree on them.
_PROBE = ("The Café's 2 naïve owners paid $1,234.50, unbelievably!", "Привет, 世界: is THIS re-tokenised?")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "vocab.txt")
_IN_A_LAYER = re.compile(r"layer|\bh\.\d")
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Weights:
    model: Module
    has_word_head: bool
    fingerprint: str


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: Config
    tokenizer: Any
    adapter: Adapter
    tokenizer_fingerprint: str
    # The Hub's commit. A folder has none.
    revision: str | None = None
    # Set only if they had to be read early, to tell this checkpoint from another.
    weights: Weights | None = None
    # The sentence-transformers settings that the model uses. None until a plan or a pin has chosen them.
    settled: Sentence | None = None

    @property
    def sentence(self) -> Sentence:
        return self.settled or Sentence()

    @property
    def width(self) -> int:
        """The width of a pooled state, after any Dense layers."""
        return self.sentence.dense[-1].width if self.sentence.dense else self.config.hidden_size

    @property
    def depth(self) -> int:
        return self.adapter.depth(self.config)

    @property
    def window(self) -> int:
        return self.adapter.window(self.config)


@dataclass(frozen=True)
class Backbone:
    checkpoint: Checkpoint
    # Of a language model, the whole of it.
    encoder: Module
    # The encoder under its masked-word head, if the checkpoint has a trained one.
    word_model: Module | None
    fingerprint: str
    # A sentence encoder's Dense layers, if it has any.
    dense: Module


def open_checkpoint(name: str, adapters: Mapping[str, Adapter] = ADAPTERS, revision: str | None = None) -> Checkpoint:
    """The config, tokenizer and adapter of a folder, or of a Hub name's `revision` or latest. No weights are read."""
    return _open(name, name, revision or _latest_revision(name), adapters)


def open_cached(name: str, revision: str, adapters: Mapping[str, Adapter] = ADAPTERS) -> Checkpoint:
    """Open a checkpoint from the cache alone, with no request to the Hub."""
    return _open(name, str(_snapshots(name) / revision), revision, adapters)


def cached_revisions(name: str) -> list[str]:
    """The revisions of a Hub name that the cache holds, the last fetched first."""
    found = sorted(_snapshots(name).glob("*/config.json"), key=lambda path: path.lstat().st_mtime, reverse=True)
    return [path.parent.name for path in found if _is_revision(path.parent.name)]


def with_weights(checkpoint: Checkpoint, *, download: bool) -> Checkpoint:
    """The checkpoint with its weights read, so that `load_backbone` need not read them again."""
    return replace(checkpoint, weights=_weights(checkpoint, download=download))


def with_lean_weights(checkpoint: Checkpoint, fingerprint: str) -> Checkpoint:
    """The checkpoint with weights that are quick to load and can only answer, if this machine has those very ones."""
    file = None if checkpoint.weights else local_file(checkpoint.name, checkpoint.revision, _WEIGHT_FILES[0])
    # The usual way has the message for a damaged file.
    with suppress(SafetensorError, OSError):
        if file and (model := lean_bert(checkpoint.config, file)) and _fingerprint(model) == fingerprint:
            return replace(checkpoint, weights=Weights(model, has_word_head=False, fingerprint=fingerprint))
    return checkpoint


def load_backbone(checkpoint: Checkpoint, device: torch.device, half: torch.dtype | None = None) -> Backbone:
    """The frozen weights on `device`, in fp32. Layers that were saved in the precision `half` stay in that."""
    weights = checkpoint.weights or _weights(checkpoint)
    model = weights.model.requires_grad_(False).eval()
    kept = {id(layer.weight) for layer in layer_products(model) if layer.weight.dtype == half}
    for weight in model.parameters():
        weight.data = weight.data.to(device, half if id(weight) in kept else torch.float32)
    encoder = model.to(device) if checkpoint.adapter.speaker else model.to(device).base_model
    dense = load_dense(checkpoint.name, checkpoint.revision, checkpoint.sentence.dense).to(device)
    return Backbone(checkpoint, encoder, model if weights.has_word_head else None, weights.fingerprint, dense)


def layer_products(model: Module) -> list[nn.Linear]:
    """The linear layers within the model's layers, which hold most of its weights."""
    return [each for name, each in model.named_modules() if type(each) is nn.Linear and _IN_A_LAYER.search(name)]


def word_logits(word_model: Module, states: Float[Tensor, "rows dim"]) -> Float[Tensor, "rows vocabulary"]:
    """The masked-word head on given states. Each family names its head differently, hence the hook."""

    def substitute(module: Module, inputs: Any, output: Any) -> Any:
        output.last_hidden_state = states[None]
        return output

    with word_model.base_model.register_forward_hook(substitute):
        return word_model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=states.device)).logits[0]


def _snapshots(name: str) -> Path:
    """Where the Hub's cache keeps a folder for each revision. Given such a folder, transformers makes no request."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "snapshots")


def _is_revision(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", text))


def _latest_revision(name: str) -> str | None:
    from transformers.utils import cached_file

    if Path(name).is_dir():
        return None
    try:
        with quiet_transformers():
            snapshot = Path(cached_file(name, "config.json") or "").parent.name
    except Exception as error:
        raise unloadable(name, name, None, error) from error
    return snapshot if _is_revision(snapshot) else None


def _open(name: str, source: str, revision: str | None, adapters: Mapping[str, Adapter]) -> Checkpoint:
    from transformers import AutoConfig, AutoTokenizer

    try:
        with quiet_transformers():
            if is_static(source, revision):
                return _open_static(name, source, revision)
            config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
            adapter = adapters.get(config.model_type, GENERIC)
            require_runnable(name, config, adapter)
            tokenizer = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise BadInput(f"Backbone '{name}' has no vocabulary. Save its tokenizer in the same folder.")
            fingerprint = _tokenizer_fingerprint(tokenizer)
    except CtcError:
        raise
    except Exception as error:  # Loaders and Hub clients share no base class.
        raise unloadable(name, source, revision, error, _TOKENIZER_FILES) from error
    return Checkpoint(located(name), config, tokenizer, adapter, fingerprint, revision)


def _open_static(name: str, source: str, revision: str | None) -> Checkpoint:
    config, tokenizer = static_config(source, revision), static_tokenizer(source, revision)
    fingerprint, mean = _tokenizer_fingerprint(tokenizer), Sentence(pooling="mean")
    return Checkpoint(located(name), config, tokenizer, STATIC, fingerprint, revision, settled=mean)


def _weights(checkpoint: Checkpoint, *, download: bool = True) -> Weights:
    if checkpoint.revision and (snapshot := _snapshots(checkpoint.name) / checkpoint.revision).is_dir():
        with suppress(CtcError) if download else nullcontext():
            return _read_weights(checkpoint, str(snapshot))
    return _read_weights(checkpoint, checkpoint.name)


def _read_weights(checkpoint: Checkpoint, source: str) -> Weights:
    from transformers import MODEL_FOR_MASKED_LM_MAPPING

    has_head, speaker = type(checkpoint.config) in MODEL_FOR_MASKED_LM_MAPPING, checkpoint.adapter.speaker
    try:
        if checkpoint.adapter is STATIC:
            table = static_table(source, checkpoint.revision, checkpoint.config, checkpoint.tokenizer)
            return Weights(table, has_word_head=False, fingerprint=_fingerprint(table))
        # Missing weights are drawn at random, which must not move the caller's random state.
        with quiet_transformers(), torch.random.fork_rng(devices=[]):
            model, report = _loader(checkpoint, has_head).from_pretrained(
                source,
                # The one that was checked against the pin, whatever its file says by now.
                config=checkpoint.config,
                revision=checkpoint.revision,
                # A language model may be too large to hold in fp32, even for a moment.
                dtype="auto" if speaker else torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
            )
    except Exception as error:
        raise unloadable(checkpoint.name, source, checkpoint.revision, error, _WEIGHT_FILES) from error
    encoder, missing = model.base_model, [key for key in report["missing_keys"] if "pooler" not in key]
    if speaker:
        return _language_model(checkpoint, model, missing)
    lacking = sorted(key for key in missing if not has_head or key.startswith(f"{model.base_model_prefix}."))
    if lacking:
        raise incomplete(checkpoint.name, checkpoint.config, lacking[0])
    if "inputs_embeds" not in inspect.signature(encoder.forward).parameters:
        raise unsuitable(checkpoint.name, "cannot take prompts")
    return Weights(model, has_head and not missing, _fingerprint(encoder))


def _loader(checkpoint: Checkpoint, masked: bool) -> Any:
    import transformers

    if not checkpoint.adapter.speaker:
        return transformers.AutoModelForMaskedLM if masked else transformers.AutoModel
    if checkpoint.adapter.causal:
        return transformers.AutoModelForCausalLM
    half = any(each.endswith("EncoderModel") for each in checkpoint.config.architectures or ())
    return transformers.AutoModelForTextEncoding if half else transformers.AutoModelForSeq2SeqLM


def _language_model(checkpoint: Checkpoint, model: Module, missing: list[str]) -> Weights:
    """An embedder that was made from one may have been saved without its word head."""
    if lacking := sorted(key for key in missing if not key.startswith("lm_head.")):
        raise incomplete(checkpoint.name, checkpoint.config, lacking[0])
    if missing:
        model.set_output_embeddings(None)
    with_linear_layers(model)
    return Weights(model, has_word_head=False, fingerprint=_fingerprint(model))


def _tokenizer_fingerprint(tokenizer: Any) -> str:
    """A digest of what the tokenizer does, blind to its class and files, which change between versions."""
    facts = [sorted(tokenizer.get_vocab().items()), tokenizer(*_PROBE)["input_ids"], tokenizer.mask_token_id]
    return sha256(json.dumps(facts).encode()).hexdigest()


def _fingerprint(encoder: Module) -> str:
    """A digest of the weights, blind to their names and order, which change between versions of transformers."""
    weights = (weight for name, weight in encoder.named_parameters() if "pooler" not in name)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        digests = sorted(
            pool.map(lambda each: sha256(each.detach().float().contiguous().numpy().data).digest(), weights)
        )
    return sha256(b"".join(digests)).hexdigest()
